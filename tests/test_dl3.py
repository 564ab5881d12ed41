"""From observed runs to files that Gammapy reads, at one pointing and between two."""

from importlib.resources import files

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import QTable
from ctapipe.core import run_tool
from ctapipe.tools.compute_irf import IrfTool
from ctapipe.tools.optimize_event_selection import EventSelectionOptimizer
from gammapy.data import DataStore
from helpers import (
    START,
    TRIGGER,
    assert_refused,
    change_images,
    edited,
    run_command,
    set_times,
    subarray_events,
)
from pyirf.cuts import calculate_bin_indices

from ctapipe_gnn import InputError, apply_file, write_dl3
from ctapipe_gnn.demo import sample_runs, sky_position, write_dl1, write_observed
from ctapipe_gnn.errors import MismatchWarning
from ctapipe_gnn.tools.dl3 import GNNDL3Tool

CONFIGS = files("ctapipe_gnn") / "resources" / "irf"


def make_irfs(folder, name, config=CONFIGS / "gnn.yaml"):
    cuts, irf = folder / f"{name}.cuts.fits", folder / f"{name}.irf.fits"
    common = [f"--config={config}", f"--config={CONFIGS / 'library.yaml'}", "--gamma-file=gamma.h5"]
    run_tool(EventSelectionOptimizer(), [*common, f"--output={cuts}"], cwd=folder)
    run_tool(
        IrfTool(), [*common, f"--cuts={cuts}", f"--output={irf}", "--no-do-background"], cwd=folder
    )
    return cuts, irf


@pytest.fixture(scope="module")
def made(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("dl3")
    gammas = write_dl1(sample_runs("gamma")[1:], folder / "g.h5", events=slice(500, 3000))
    apply_file(model, gammas, folder / "gamma.h5", write_images=False)
    parts = [
        write_dl1(sample_runs(p)[-1:], folder / f"{p}.h5", events=slice(500, 1100))
        for p in ("source", "proton")
    ]
    apply_file(model, write_observed(parts, folder / "run.dl1.h5", 30, obs_id=7), folder / "run.h5")
    return folder, *make_irfs(folder, "all")


def test_gammapy_finds_the_source_where_it_is(made):
    folder, cuts, irf = made
    given = "-i", folder / "run.h5", "--cuts", cuts, "--irf", irf, "--zenith=20", "-o", "dl3"
    assert run_command(GNNDL3Tool, *given, "--dead-time=0.001", "--target=Mä 1") == 0
    [run] = DataStore.from_dir("dl3").get_observations(required_irf="point-like")
    assert run.obs_id == 7 and run.rad_max is not None
    assert run.pointing.fixed_icrs.separation(sky_position(70, 0)).deg < 1e-3
    assert run.gti.time_sum.to_value(u.s) == pytest.approx(30, abs=0.2)
    assert run.observation_live_time_duration.to_value(u.s) == pytest.approx(30 - 1.2, abs=0.2)
    assert abs(run.events.time.max() - run.events.time.min()).sec > 20
    assert np.median(run.events.radec.separation(sky_position(69.3, 0)).deg) < 0.2

    dl2, table = subarray_events(folder / "run.h5"), QTable.read(cuts, "GH_CUTS")
    index, is_inside = calculate_bin_indices(
        dl2["GNN_energy"].quantity, np.append(table["low"], table["high"][-1])
    )
    passes = is_inside & (dl2["GNN_prediction"] >= np.array(table["cut"]).take(index, mode="clip"))
    assert run.events.table["EVENT_ID"].tolist() == dl2["event_id"][passes].tolist()


def test_a_pause_is_no_observation_time(made):
    folder, cuts, irf = made
    with edited(folder / "run.h5") as file:
        seconds = np.sort(np.random.default_rng(0).uniform(-10, 0, file.get_node(TRIGGER).nrows))
        set_times(file, seconds + 10 * (seconds > -5))
    [path] = write_dl3(file.filename, "dl3", cuts, irf)
    assert len(QTable.read(path, "GTI")) == 2
    assert fits.getheader(path, "EVENTS")["LIVETIME"] == pytest.approx(10, abs=0.1)


def test_a_repeated_time_does_not_hide_the_dead_time(made):
    folder, cuts, irf = made
    with edited(folder / "run.h5") as file:
        gaps = 0.002 + np.random.default_rng(0).exponential(0.008, file.get_node(TRIGGER).nrows)
        gaps[500] = 0
        set_times(file, np.cumsum(gaps) - 6)
    [path] = write_dl3(file.filename, "dl3", cuts, irf)
    assert fits.getheader(path, "EVENTS")["DEADC"] == pytest.approx(0.8, abs=0.02)


def scored_without_times(made, model, is_affected):
    """The model refuses events whose images have no peak times."""

    def blank(table, _):
        table["peak_time"][is_affected(table["event_id"])] = np.nan

    with edited(made[0] / "run.dl1.h5") as file:
        change_images(file, blank)
    with pytest.warns(MismatchWarning, match="stay unscored"):
        apply_file(model, file.filename, "refused.h5")
    return "refused.h5"


def test_time_in_which_the_model_refused_the_events_is_left_out(made, model):
    folder, cuts, irf = made
    source = scored_without_times(made, model, lambda event_id: event_id >= 600)
    with pytest.warns(MismatchWarning, match="of run 7 is left out"):
        [path] = write_dl3(source, "dl3", cuts, irf, dead_time_s=0)
    [whole] = write_dl3(folder / "run.h5", "whole", cuts, irf, dead_time_s=0)
    [(start, stop)], header = fits.getdata(path, "GTI"), fits.getheader(path, "EVENTS")
    assert 8 < stop - start < 15 and header["LIVETIME"] == pytest.approx(stop - start)
    expected = fits.getdata(whole, "EVENTS")
    expected = expected["EVENT_ID"][expected["TIME"] <= stop]
    assert len(np.setxor1d(fits.getdata(path, "EVENTS")["EVENT_ID"], expected)) < len(expected) / 20


def test_scattered_refusals_are_dead_time(made, model):
    folder, cuts, irf = made
    source = scored_without_times(made, model, lambda event_id: event_id % 25 == 0)
    [path] = write_dl3(source, "dl3", cuts, irf, dead_time_s=0)
    n_scored = [subarray_events(each)["GNN_is_valid"].sum() for each in (source, folder / "run.h5")]
    header = fits.getheader(path, "EVENTS")
    assert header["ONTIME"] == pytest.approx(30, abs=0.2) and header["DEADC"] < 0.98
    assert header["DEADC"] == pytest.approx(np.divide(*n_scored), abs=0.005)


@pytest.mark.parametrize("every", [20, 4])
def test_scattered_events_without_a_time_are_dead_time(made, every):
    folder, cuts, irf = made
    with edited(folder / "run.h5") as file:
        rows = np.arange(file.get_node(TRIGGER).nrows)
        set_times(file, np.where(rows % every == 1, -START.unix_tai, rows / 100 - 6))
    if every == 4:
        with pytest.raises(InputError, match="Over 10% of its events lack a time"):
            write_dl3(file.filename, "dl3", cuts, irf)
        return
    [path] = write_dl3(file.filename, "dl3", cuts, irf, dead_time_s=0.001)
    assert len(fits.getdata(path, "GTI")) == 1
    assert fits.getheader(path, "EVENTS")["LIVETIME"] == pytest.approx(12 * 0.9 * 0.95, abs=0.02)
    assert not (fits.getdata(path, "EVENTS")["EVENT_ID"] % every == 1).any()


def test_cuts_and_irfs_are_interpolated_in_airmass(made):
    folder, cuts, irf = made
    with fits.open(cuts) as other_cuts, fits.open(irf) as other_irf:
        other_cuts["GH_CUTS"].data["cut"] *= 0
        other_irf["EFFECTIVE AREA"].data["EFFAREA"] *= 4
        other_cuts.writeto("cuts.fits")
        other_irf.writeto("irf.fits")
    far = np.rad2deg(np.arccos(np.cos(np.deg2rad(20)) ** 2))  # 20 is half-way from 0
    given = folder / "run.h5", "dl3", ["cuts.fits", cuts], ["irf.fits", irf]
    [path] = write_dl3(*given, [far, 0])
    area, known = (fits.getdata(each, "EFFECTIVE AREA")["EFFAREA"] for each in (path, irf))
    np.testing.assert_allclose(area[known > 1], 2 * known[known > 1], 0.01)
    for name, column in (("ENERGY DISPERSION", "MATRIX"), ("PSF", "RPSF")):
        found, known = (fits.getdata(each, name)[column] for each in (path, irf))
        found, known = (each[0, :, 0] if name == "PSF" else each[0, 0] for each in (found, known))
        has_events = found.any(axis=0) & known.any(axis=0)
        centres = [
            np.arange(len(each)) @ each[:, has_events] / each.sum(axis=0)[has_events]
            for each in (found, known)
        ]
        assert has_events.sum() >= 6 and np.median(np.abs(np.subtract(*centres))) < 0.5
    [plain] = write_dl3(folder / "run.h5", "plain", cuts, irf)
    assert len(fits.getdata(path, "EVENTS")) > len(fits.getdata(plain, "EVENTS"))
    with pytest.raises(InputError, match="zenith angle of 20.0 deg"):
        write_dl3(*given, [30, 40], overwrite=True)


def test_event_types_part_the_events_by_their_sharpness(made):
    folder, source = made[0], sky_position(69.3, 0)
    assert run_command(GNNDL3Tool, "--event-types=2", "-i", folder / "gamma.h5", "-o", folder) == 0
    lists = []
    for name in ("type_1", "type_2"):
        [path] = write_dl3(
            folder / "run.h5", name, *make_irfs(folder, name, folder / f"{name}.yaml")
        )
        lists.append(QTable.read(path, "EVENTS"))
    assert not set(lists[0]["EVENT_ID"]) & set(lists[1]["EVENT_ID"])
    sharp, wide = (np.median(SkyCoord(t["RA"], t["DEC"]).separation(source).deg) for t in lists)
    assert sharp < wide


def test_bad_input_gets_one_message(made, capsys):
    folder, cuts, irf = made
    for source, given, word in (
        ("run.h5", ("--cuts", irf, "--irf", irf), "no cuts"),
        ("run.h5", ("--cuts", cuts, "--irf", cuts), "no IRFs"),
        ("run.h5", ("--cuts", cuts, "--irf", irf, "--energy-prefix=BDT"), "['GNN']"),
        ("run.dl1.h5", ("--cuts", cuts, "--irf", irf), "no DL2"),
        ("gamma.h5", ("--cuts", cuts, "--irf", irf), "no times"),
    ):
        assert_refused(
            capsys, run_command(GNNDL3Tool, "-i", folder / source, *given, "-o", "dl3"), word
        )
