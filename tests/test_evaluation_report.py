import astropy.units as u
import numpy as np
import pytest
from astropy.table import QTable, Table, vstack
from evaluation_files import DL2, RUNS, TRIGGER, TRUTH, made_up, without, write
from pyirf import benchmarks, spectral
from pyirf.simulations import SimulatedEventsInfo
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from ctapipe_gnn.demo.headers import library_subarray
from ctapipe_gnn.errors import InputError
from ctapipe_gnn.evaluation.events import read_events
from ctapipe_gnn.evaluation.metrics import passing_limit
from ctapipe_gnn.evaluation.options import Options
from ctapipe_gnn.evaluation.report import evaluate
from ctapipe_gnn.evaluation.weights import spectral_weights

GNN, BDT = f"{DL2}/classification/GNN", f"{DL2}/particle_type/BDT"


@pytest.fixture
def gammas():
    return made_up(0)


@pytest.fixture
def protons():
    return made_up(101)


@pytest.fixture
def judge(tmp_path, gammas, protons):
    def judge(*dropped, **options):
        paths = [
            write(tmp_path / name, without(content, *dropped))
            for name, content in [("gamma.h5", gammas), ("proton.h5", protons)]
        ]
        return evaluate(*paths, options=Options(samples=50, **options))

    return judge


def rows(table, **wanted):
    wanted = {"selection": "all", "subset": "total", "prefix": "GNN", **wanted}
    return table[np.all([table[k] == v for k, v in wanted.items() if k in table.colnames], axis=0)]


def expected_auroc(samples, node, masks=(slice(None), slice(None)), weights=None):
    name = f"{node.rpartition('/')[2]}_prediction"
    scores = [np.nan_to_num(each[node][name][mask], nan=-1) for each, mask in zip(samples, masks)]
    label = np.repeat([1, 0], [len(each) for each in scores])
    return pytest.approx(roc_auc_score(label, np.concatenate(scores), sample_weight=weights))


def test_every_subset_equals_scikit_learn(judge, gammas, protons):
    table, samples = judge(energy_prefix="GNN").tables["classifiers"], (gammas, protons)
    assert set(table["subset"]) == {"total", "band", "bin", "multiplicity"}
    assert set(table["selection"]) == {"all", "preselected"}
    for row in table:
        masks = []
        for each in samples:
            value = each[f"{DL2}/energy/GNN"]["GNN_energy"].value
            if row["subset"] == "multiplicity":
                value = each[TRIGGER]["tels_with_trigger"].sum(axis=1)
            cut = 0.525 if row["selection"] == "preselected" else 1
            outside = (value < row["low"]) | (value >= row["high"])
            masks.append(~outside & (each[GNN]["GNN_local_distance"] <= cut))
        assert (row["n_signal"], row["n_background"]) == tuple(mask.sum() for mask in masks)
        assert row["auroc"] == expected_auroc(
            samples, GNN if row["prefix"] == "GNN" else BDT, masks
        )
    (gnn,), (bdt,) = rows(table), rows(table, prefix="BDT")
    assert abs(gnn["passing_80"] - norm.sf(2 - norm.ppf(0.8))) < 3 * gnn["passing_80_error"]
    assert bdt["auroc_gap"] == pytest.approx(bdt["auroc"] - gnn["auroc"])
    assert 0 < bdt["auroc_gap_error"] < 0.02


def test_classifiers_share_their_events(judge, gammas, protons):
    gammas[GNN]["GNN_is_valid"][:100] = False
    protons[BDT]["BDT_prediction"][:40] = np.nan
    report = judge()
    counts = {(r["role"], r["prefix"]): r["unscored"] for r in report.tables["events"]}
    assert list(counts.values()) == [0, 100, 40, 0]
    masks = slice(100, None), slice(40, None)
    for prefix, node in [("GNN", GNN), ("BDT", BDT)]:
        (row,) = rows(report.tables["classifiers"], prefix=prefix)
        assert row["auroc"] == expected_auroc((gammas, protons), node, masks)


def test_unscored_events_of_another_classifier_count_as_rejected(judge, gammas, protons):
    gammas[BDT]["BDT_prediction"][:300] = np.nan
    (row,) = rows(judge(events_of="GNN").tables["classifiers"], prefix="BDT")
    assert row["auroc"] == expected_auroc((gammas, protons), BDT)
    assert row["passing_50"] > 0
    assert np.isnan(row["passing_80"])


def test_trained_showers_are_left_out_for_all(judge, gammas, protons):
    gammas[GNN]["GNN_trained_on"][:298] = True  # the shower has two more reuses
    report = judge()
    assert "300 of 1,200 signal events were used to train or validate GNN" in report.notes[0]
    (row,) = rows(report.tables["classifiers"], prefix="BDT")
    assert row["auroc"] == expected_auroc((gammas, protons), BDT, (slice(300, None), slice(None)))
    assert rows(report.tables["energy"], prefix="BDT")["n_events"] == 900


def test_no_passing_proton_gives_a_limit(judge, protons):
    protons[GNN]["GNN_prediction"] *= 0.01
    (row,) = rows(judge().tables["classifiers"])
    assert row["passing_50_is_limit"]
    assert row["passing_50"] == pytest.approx(passing_limit(np.arange(400)))


def test_without_energy_it_bins_by_size(judge):
    report = judge("/energy/")
    assert report.axis.column == "size/GNN"
    assert any("no reconstructed energy" in note for note in report.notes)
    assert rows(report.tables["classifiers"], subset="bin")["low"].min() > 10


def test_parts_without_their_columns_are_named(judge):
    report = judge("/energy/", "GNN")
    assert set(report.tables["classifiers"]["subset"]) == {"total", "multiplicity"}
    assert "preselection is left out" in " ".join(report.notes)
    assert "no bins and no bands" in " ".join(report.notes)


def test_classes_of_unlike_size_show(judge, protons):
    protons[GNN]["GNN_size"] /= 10
    size, energy = judge().tables["classes"]
    assert size["auroc"] > 0.9
    assert size["signal_median"] / size["background_median"] == pytest.approx(10, rel=0.2)
    assert energy["auroc"] == pytest.approx(0.5, abs=0.06)


def test_calibration_events_repeated_ids_and_empty_runs(tmp_path, gammas, protons):
    twice = {node: vstack([table, table]) for node, table in gammas.items()}
    twice[TRIGGER]["event_type"][:3] = 2
    twice[TRUTH]["true_energy"][3:6] = 1e-12
    write(tmp_path / "gamma_1.h5", twice)
    write(tmp_path / "gamma_2.h5", {})
    report = evaluate(tmp_path / "gamma*", write(tmp_path / "p.h5", protons))
    assert tuple(report.tables["events"][0]["events", "showers"]) == (2394, 400)


def test_a_classifier_missing_from_some_files_is_named(judge, protons):
    del protons[BDT]
    report = judge()
    assert report.classifiers == ["GNN"]
    assert "BDT is missing from some files" in report.notes[0]


def test_resolutions(tmp_path):
    gammas = made_up(0, n=6000)
    energy = gammas[f"{DL2}/energy/GNN"]
    truth = gammas[TRUTH]["true_energy"].quantity[500:]
    events = Table({"true_energy": truth, "reco_energy": energy["GNN_energy"].quantity[500:]})
    energy["GNN_energy"] = energy["GNN_energy"].to(u.GeV)
    gammas[f"{DL2}/energy/BDT"]["BDT_is_valid"][:500] = False
    tables = evaluate(write(tmp_path / "gamma.h5", gammas)).tables
    assert list(tables) == ["energy", "direction", "migration"]

    binned = rows(tables["energy"], subset="bin")
    edges = np.r_[binned["low"], binned["high"][-1]] * u.TeV
    theirs = benchmarks.energy_bias_resolution(QTable(events), edges)
    np.testing.assert_allclose(binned["bias"], theirs["bias"])
    np.testing.assert_array_equal(binned["n_events"], theirs["n_events"])
    (total,) = rows(tables["energy"])
    assert tuple(total["bias", "resolution"]) == pytest.approx((0.03, 0.104), abs=0.005)
    assert total["coverage"] == pytest.approx(0.68, abs=0.02)
    for prefix, sigma in [("GNN", 0.05), ("BDT", 0.1)]:  # half of them across azimuth 0
        (total,) = rows(tables["direction"], prefix=prefix)
        assert total["resolution"] == pytest.approx(1.515 * sigma, rel=0.03)
        assert total["coverage"] == pytest.approx(0.68, abs=0.02)


def test_weights_equal_pyirf(judge, gammas, protons):
    weights = []
    for each, target, cone in [
        (gammas, spectral.CRAB_HEGRA, 0),
        (protons, spectral.IRFDOC_PROTON_SPECTRUM, 2.5),
    ]:
        info = SimulatedEventsInfo(
            1200, 0.1 * u.TeV, 30 * u.TeV, 350 * u.m, -2, 0 * u.deg, cone * u.deg
        )
        simulated = spectral.PowerLaw.from_simulation(info, 1 * u.h)
        energy = each[TRUTH]["true_energy"].quantity
        weights.append(spectral.calculate_event_weights(energy, target, simulated))
    report = judge(weighted=True)
    np.testing.assert_allclose([each["weight"] for each in report.selected["all"]], weights)
    expected = expected_auroc((gammas, protons), GNN, weights=np.concatenate(weights))
    assert rows(report.tables["classifiers"])[0]["auroc"] == expected


def test_overlapping_productions_add_up_to_one_spectrum(tmp_path):
    contents = [made_up(101, 4000, 1), made_up(101, 4000, 1, 1, (1.0, 30.0)), made_up(1, 4000, 1)]
    paths = [write(tmp_path / f"{i}.h5", without(each, "dl2")) for i, each in enumerate(contents)]
    events = read_events(paths, "background", Options())
    weights, energy = spectral_weights(events, paths), events["true_energy"]
    exposure = np.pi * (350 * u.m) ** 2 * u.h * 2 * np.pi * (1 - np.cos(2.5 * u.deg)) * u.sr
    for primary, target, low, high in [
        (101, spectral.IRFDOC_PROTON_SPECTRUM, 0.1, 1),
        (101, spectral.IRFDOC_PROTON_SPECTRUM, 1, 30),
        (1, spectral.IRFDOC_ELECTRON_SPECTRUM, 0.1, 30),
    ]:
        grid = np.geomspace(low, high, 500) * u.TeV
        rate = (np.trapezoid(target(grid), grid) * exposure).to_value(u.one)
        inside = (events["primary"] == primary) & (energy >= low) & (energy < high)
        assert weights[inside].sum() == pytest.approx(rate, rel=0.04)


@pytest.mark.parametrize(
    ("hillas", "radius"),
    [("hillas", (1 / 15 * u.rad).to(u.deg)), ("camera_frame_hillas", 1 * u.m)],
)
def test_size_and_distance_from_dl1_parameters(tmp_path, hillas, radius):
    content = without(made_up(0, n=3), "GNN")
    for node in content.keys() - {RUNS}:
        content[node]["event_id"] = [7, 7, 3]
    content[TRIGGER]["tels_with_trigger"] = np.tile(np.arange(5) < 3, (3, 1))
    for tel_id, event_ids, sizes, distances_m in [
        (1, [7, 7, 3], [100, 100, np.nan], [0.1, 0.6, np.nan]),
        (2, [7, 7, 3], [200, 59, 70], [0.5, 0.1, 0.2]),
        (3, [3, 7, 7], [80, 300, 10], [0.4, 0.3, 0.1]),
    ]:
        content[f"/dl1/event/telescope/parameters/tel_{tel_id:03d}"] = Table(
            [[1] * len(sizes), event_ids, sizes, distances_m * radius],
            names=["obs_id", "event_id", f"{hillas}_intensity", f"{hillas}_r"],
        )
    path = tmp_path / "gamma.h5"
    library_subarray().to_hdf(path)
    events = read_events([write(path, content)], "signal", Options())
    np.testing.assert_allclose(events["size/"], [600, 100, 150])
    np.testing.assert_allclose(events["local_distance/"], [0.3, np.inf, 0.4])
    mono = read_events([path], "signal", Options(tel_ids=[1]))
    np.testing.assert_allclose(mono["local_distance/"], [0.1, 0.6, np.inf])


def edit(node, column, value):
    def change(gammas, protons):
        protons[node][column][:] = value

    return change


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (edit(TRUTH, "true_shower_primary_id", 0), {}, "proton.h5"),
        (edit(GNN, "GNN_trained_on", True), {}, "All 1200 background events were used to train"),
        (edit(BDT, "event_id", 5), {}, "are not the 1200 events of the trigger"),
        (edit(TRIGGER, "event_type", 0), {}, "no shower event"),
        (edit(RUNS, "max_viewcone_radius", 0), {"weighted": True}, "diffuse background"),
        (edit(RUNS, "energy_range_max", 1), {"weighted": True}, "outside its simulated range"),
        (lambda g, p: p.pop(RUNS), {"weighted": True}, "lacks the simulation settings"),
        (lambda g, p: p[BDT].remove_row(7), {}, "1199 rows"),
        (lambda g, p: p.pop(TRUTH), {}, "--observed"),
        (lambda g, p: None, {"prefixes": ["GNM"]}, r"'GNM'.*\['BDT', 'GNN'\]"),
        (lambda g, p: None, {"energy_prefix": "RF"}, "'RF' has no valid energies"),
    ],
)
def test_bad_input_is_refused(judge, gammas, protons, change, options, message):
    change(gammas, protons)
    with pytest.raises(InputError, match=message):
        judge(**options)


def test_classifiers_without_a_common_event_are_refused(judge, gammas):
    gammas[GNN]["GNN_is_valid"][:600] = gammas[BDT]["BDT_is_valid"][600:] = False
    with pytest.raises(InputError, match="--prefix"):
        judge()


def test_files_without_dl2_are_refused(judge):
    with pytest.raises(InputError, match="nothing to judge"):
        judge("dl2")


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_file_is_refused(tmp_path, gammas, share):
    path = write(tmp_path / "gamma.h5", gammas)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="gamma.h5"):
        evaluate(path)
