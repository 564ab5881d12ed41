"""ctapipe's IRF tools on the shipped configurations, with DL2 columns of known quality."""

from dataclasses import replace
from importlib.resources import files

import astropy.units as u
import numpy as np
import pytest
from astropy.table import QTable
from ctapipe.core import run_tool
from ctapipe.io import read_table, write_table
from ctapipe.tools.compute_irf import IrfTool
from ctapipe.tools.optimize_event_selection import EventSelectionOptimizer
from scipy.special import expit

from ctapipe_gnn import apply_file, load_model
from ctapipe_gnn.demo import sample_runs, write_dl1

CONFIGS = files("ctapipe_gnn") / "resources" / "irf"
SEPARATION = {"GNN": 2.5, "BDT": 1.0}  # between the classes' scores, in standard deviations
BLUR_DEG = {"GNN": 0.05, "HillasReconstructor": 0.1, "BDTDisp": 0.2}


def write_dl2(path, primary, tables, n_telescopes):
    """The sample's true showers, blurred into a DL2 table for each group and prefix."""
    write_dl1(sample_runs(primary)[:1], path, events=slice(1000))
    truth = QTable(read_table(path, "/simulation/event/subarray/shower"))
    rng, n = np.random.default_rng(list(primary.encode())), len(truth)
    for group, prefix in tables:
        if group == "particle_type":
            shift = SEPARATION[prefix] * (primary == "gamma")
            columns = {"prediction": expit(rng.normal(shift, 1, n))}
        elif group == "energy":
            columns = {"energy": truth["true_energy"] * rng.lognormal(0, 0.15, n)}
        else:
            up, across = rng.normal(0, BLUR_DEG[prefix], (2, n)) * u.deg
            alt, az = truth["true_alt"], truth["true_az"]
            columns = {"alt": alt + up, "az": az + across / np.cos(alt)}
        valid = rng.random(n) > 0.1
        table = truth["obs_id", "event_id"]
        for name, values in columns.items():
            table[f"{prefix}_{name}"] = values * np.where(valid, 1, np.nan)
        table[f"{prefix}_is_valid"] = valid
        table[f"{prefix}_telescopes"] = valid[:, None] & (np.arange(5) < n_telescopes)
        write_table(table, path, f"/dl2/event/subarray/{group}/{prefix}")


def write_folder(folder, tables, n_telescopes):
    for primary in ("gamma", "proton"):
        write_dl2(folder / f"{primary}.h5", primary, tables, n_telescopes)
    return folder


@pytest.fixture(scope="module")
def with_baseline(tmp_path_factory):
    tables = [
        ("particle_type", "GNN"),
        ("particle_type", "BDT"),
        ("energy", "BDTEnergy"),
        ("geometry", "HillasReconstructor"),
        ("geometry", "BDTDisp"),
    ]
    return write_folder(tmp_path_factory.mktemp("with_baseline"), tables, n_telescopes=3)


@pytest.fixture(scope="module")
def mono_gnn_alone(tmp_path_factory):
    tables = [(group, "GNN") for group in ("particle_type", "energy", "geometry")]
    return write_folder(tmp_path_factory.mktemp("gnn_alone"), tables, n_telescopes=1)


def run_irf_tools(folder, name, optimizer=None):
    """The direction cut in degrees, and the sensitivity table, from 0.1 to 1 TeV."""
    common = [f"--config={CONFIGS / name}.yaml", f"--config={CONFIGS / 'library.yaml'}"]
    common += ["--gamma-file=gamma.h5", "--proton-file=proton.h5", "--overwrite"]
    common += ["--DefaultRecoEnergyBins.reco_energy_max=1 TeV"]
    choice = [f"--EventSelectionOptimizer.optimization_algorithm={optimizer}"] if optimizer else []
    run_tool(EventSelectionOptimizer(), [*common, *choice, "--output=cuts.fits"], cwd=folder)
    outputs = ["--output=irf.fits", "--benchmark-output=benchmarks.fits"]
    run_tool(IrfTool(), [*common, "--cuts=cuts.fits", *outputs], cwd=folder)
    theta = QTable.read(folder / "irf.fits", "RAD_MAX")["RAD_MAX"].to_value(u.deg)
    return theta, QTable.read(folder / "benchmarks.fits", "SENSITIVITY")


def containment(prefix):
    """The radius that holds 68 % of a round Gaussian."""
    return pytest.approx(1.51 * BLUR_DEG[prefix], rel=0.15)


def test_the_better_classifier_reaches_fainter_sources(with_baseline):
    (theta, gnn), (_, bdt) = (run_irf_tools(with_baseline, name) for name in ("gnn_hillas", "bdt"))
    assert theta.mean() == containment("HillasReconstructor")
    assert np.all(gnn["FLUX_SENSITIVITY"] < bdt["FLUX_SENSITIVITY"])
    assert gnn["N_BACKGROUND"].sum() < bdt["N_BACKGROUND"].sum() / 3


def test_mono_baseline_takes_the_disp_direction(with_baseline):
    theta, _ = run_irf_tools(with_baseline, "bdt_mono")
    assert theta.mean() == containment("BDTDisp")


def test_gnn_columns_suffice(mono_gnn_alone):
    theta, sensitivity = run_irf_tools(mono_gnn_alone, "gnn")
    assert theta.mean() == containment("GNN")
    assert np.all(sensitivity["FLUX_SENSITIVITY"] > 0)


def test_the_tools_take_a_model_with_two_tasks(model, gammas, protons, tmp_path):
    two = replace(load_model(model), tasks=("particle_type", "energy"))
    for source, name in ((gammas, "gamma.h5"), (protons, "proton.h5")):
        apply_file(two, source, name, write_images=False)
        truth = QTable(read_table(name, "/simulation/event/subarray/shower"))
        table, prefix = truth["obs_id", "event_id"], "HillasReconstructor"
        table[f"{prefix}_alt"], table[f"{prefix}_az"] = (
            truth["true_alt"] + 0.1 * u.deg,
            truth["true_az"],
        )
        table[f"{prefix}_telescopes"] = np.ones((len(table), 5), bool)
        write_table(table, name, f"/dl2/event/subarray/geometry/{prefix}")
    theta, _ = run_irf_tools(tmp_path, "gnn_energy")
    assert theta.min() == pytest.approx(0.1, rel=0.05)


def test_search_for_the_best_cut_takes_gnn_columns(mono_gnn_alone):
    optimizer = "PointSourceSensitivityGhOptimizer"  # the default one asks for two telescopes
    _, sensitivity = run_irf_tools(mono_gnn_alone, "gnn", optimizer)
    assert np.all(sensitivity["FLUX_SENSITIVITY"] > 0)
