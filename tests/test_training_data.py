"""Which data a training refuses, and the cuts that it derives from them."""

from pathlib import Path
from types import SimpleNamespace

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from ctapipe.image import number_of_islands, tailcuts_clean
from ctapipe.instrument import SubarrayDescription
from ctapipe.io import read_table
from helpers import (
    BLOCKS,
    FIXED_POINTING,
    IMAGES,
    QUICK,
    SHOWERS,
    STEREO,
    assert_refused,
    assert_same_scores,
    change_images,
    edited,
    event_tables,
    fill,
    rewrite,
    run_command,
    train,
    without_pointing,
)

from ctapipe_gnn import InputError, load_model, score_file
from ctapipe_gnn.data.layout import Cuts
from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.errors import MismatchWarning
from ctapipe_gnn.tools.train import TrainGNNTool
from ctapipe_gnn.training import checks
from ctapipe_gnn.training.balance import class_weights


def test_truth_is_checked_against_the_role(gammas, protons):
    with pytest.raises(InputError, match="given as signal.*swapped"):
        train(protons, gammas)
    with pytest.raises(InputError, match="both signal and background"):
        train(gammas, [protons, gammas])
    with edited(protons) as file:
        file.get_node(SHOWERS).cols.true_shower_primary_id[:100] = np.zeros(100)
    with pytest.raises(InputError, match="given as background.*mixed"):
        train(gammas, file.filename)

    with edited(file.filename, "cosmic.h5") as file:
        showers = file.get_node(SHOWERS).cols
        showers.true_energy[:100] = np.full(100, 1e-12)  # flashers
        showers.true_shower_primary_id[100:300] = np.resize([1, 402], 200)  # electrons, helium
    model = train(gammas, file.filename, max_epochs=1)
    selected = [score_file(model, path)["GNN_is_valid"] for path in (gammas, protons)]
    assert sum(model.record["events"].values()) == selected[0].sum() + selected[1][100:].sum()


def test_observed_background_and_a_file_merged_twice(gammas, protons):
    with edited(protons) as file:
        file.remove_node("/simulation", recursive=True)
        for table in event_tables(file):
            table.append(table[:])
    model = train(gammas, file.filename, max_epochs=1)
    first, second = np.split(score_file(model, file.filename)["GNN_trained_on"], 2)
    assert np.array_equal(first, second) and 0 < first.mean() < 1


def test_no_usable_events(gammas, protons, capsys):
    files = ["--signal", gammas, "--background", protons, "--output", "m.safetensors"]
    code = run_command(TrainGNNTool, *files, "--TelescopeCuts.min_size_pe=1e9")
    assert_refused(capsys, code, "No usable events")
    assert_refused(capsys, run_command(TrainGNNTool, *files, "-t", 1, "-t", 9), "telescope 9")
    assert not Path("m.safetensors").exists()


def test_conditions_cannot_give_the_class_away(gammas, protons):
    with edited(protons) as file:
        change_images(file, lambda table, _: table.remove_column("peak_time"))
    assert not train(gammas, file.filename, max_epochs=1).builder.uses_times
    with edited(protons) as file:
        change_images(file, lambda t, _: np.multiply(t["image"], t["image"] > 2, out=t["image"]))
    with pytest.raises(InputError, match="data volume reduction"):
        train(gammas, file.filename)
    bright = write_dl1(sample_runs("proton"), "bright.h5", events=slice(100), nsb=2)
    with pytest.raises(InputError, match="differ in their pixel noise"):
        train(gammas, bright, max_epochs=1)


def test_the_stray_light_of_protons_is_not_taken_for_a_brighter_sky(gammas, protons, recwarn):
    options = dict(architecture="tagconv", network_options=dict(width=4, layers=1), max_epochs=1)
    options["allowed_tels"] = [1, 2, 3, 4]
    train(gammas, protons, **options)
    assert not [w for w in recwarn if "pixel noise" in str(w.message)]
    bright = write_dl1(sample_runs("proton"), "bright.h5", events=slice(100), nsb=2)
    with pytest.raises(InputError, match="differ in their pixel noise"):
        train(gammas, bright, **options)


def test_classes_of_unequal_brightness_are_refused(protons):
    showers = read_table(
        gammas := write_dl1(sample_runs("gamma"), "g.h5", events=slice(2000)), SHOWERS
    )
    bright = set(showers["obs_id", "event_id"][showers["true_energy"] > 0.7].as_array().tolist())
    with edited(gammas) as file:
        for table in event_tables(file):
            rewrite(
                table, lambda r: r[[key in bright for key in r[["obs_id", "event_id"]].tolist()]]
            )
    with pytest.raises(InputError, match="brightness instead of shape"):
        train(file.filename, protons)
    with pytest.warns(MismatchWarning, match="brightness instead of shape"):
        assert train(file.filename, protons, max_epochs=1, allow_mismatch=True).record[
            "allow_mismatch"
        ]


def test_limits_of_the_difference_in_size():
    rng = np.random.default_rng(0)
    signal, background = rng.lognormal(6, 1, (2, 2000))
    checks._check_alike(checks._SIZE, signal, background, False)
    with pytest.warns(MismatchWarning):
        checks._check_alike(checks._SIZE, 1.7 * signal, background, False)
    with pytest.raises(InputError, match="brightness instead of shape.*--allow-mismatch"):
        checks._check_alike(checks._SIZE, 3 * signal, background, False)


def test_coarser_storage_of_one_class_is_refused(gammas, protons):
    with edited(protons) as file:
        change_images(file, lambda t, _: np.round(t["image"], out=t["image"]))
    with pytest.raises(InputError, match="blank pixels"):
        train(gammas, file.filename)


@pytest.mark.parametrize("offsets", [[0.4], [0.5, 1.0, 1.5]])
def test_direction_is_not_learnt_from_rings(gammas, offsets):
    showers = read_table(gammas, SHOWERS)
    lot = np.asarray(showers["event_id"] // 100 + showers["obs_id"], int)
    centre = SkyCoord(0 * u.deg, 70 * u.deg)
    on_ring = centre.directional_offset_by(lot * u.rad, np.take(offsets, lot, mode="wrap") * u.deg)
    with edited(gammas) as file:
        columns = file.get_node(SHOWERS).cols
        columns.true_az[:], columns.true_alt[:] = on_ring.ra.deg, on_ring.dec.deg
    with pytest.raises(InputError, match="ring.*diffuse"):
        train(file.filename, tasks=["direction"])


def test_a_model_that_needs_no_pointing_asks_for_none(gammas, protons, run):
    files = [without_pointing(path, f"lost_{path.name}") for path in (gammas, protons, run)]
    for model in (train(*files[:2], allowed_tels=[5]), train(gammas, protons, allowed_tels=[5])):
        assert_same_scores(score_file(model, files[2]), score_file(model, run), 0)
    with pytest.raises(InputError, match="no telescope pointing"):
        train(*files[:2])


def test_cuts_follow_the_noise(gammas, protons, capsys):
    def island_share(path, cuts):
        geometry = SubarrayDescription.from_hdf(path).tel[5].camera.geometry
        images = read_table(path, f"{IMAGES}/tel_005")["image"]
        truth = read_table(path, "/simulation/event/telescope/images/tel_005")["true_image"]
        n_bad = 0
        for image, light in zip(images, truth):
            mask = tailcuts_clean(
                geometry, image, cuts.picture_threshold_pe, cuts.boundary_threshold_pe
            )
            n_bad += (np.bincount(number_of_islands(geometry, mask)[1], light)[1:] == 0).any()
        return n_bad / len(images)

    assert {tel.cuts for tel in train(gammas, protons, max_epochs=1).layout.telescopes} == {Cuts()}
    files = [
        write_dl1(sample_runs(p), f"{p}.h5", events=slice(500), nsb=3) for p in ("gamma", "proton")
    ]
    arguments = ["--signal", files[0], "--background", files[1], "-o", "m.safetensors", "-t", 5]
    assert run_command(TrainGNNTool, *arguments, *QUICK) == 0
    model, printed = load_model("m.safetensors"), capsys.readouterr().out
    cuts = model.layout.telescopes[0].cuts
    assert island_share(files[0], cuts) < 0.01 < 0.3 < island_share(files[0], Cuts())
    assert f"tailcuts {cuts.picture_threshold_pe:g}/{cuts.boundary_threshold_pe:g}" in printed
    assert f"{score_file(model, files[0])['GNN_is_valid'].sum()} are selected" in printed

    own = train(*files, allowed_tels=[5], max_epochs=1, picture_threshold_pe=9.0)
    assert own.layout.telescopes[0].cuts == Cuts(9, 4, 60)
    options = dict(architecture="tagconv", network_options=dict(width=4, layers=1), max_epochs=1)
    assert train(*files, allowed_tels=[5], **options).layout.telescopes[0].cuts == Cuts(7, 4, 80)


def test_direction_is_not_learnt_from_a_point_source(gammas, protons):
    with edited(gammas) as file:
        file.get_node(SHOWERS).cols.true_alt[:] = np.full(len(read_table(gammas, SHOWERS)), 70.5)
        file.get_node(SHOWERS).cols.true_az[:] *= 0
    with pytest.raises(InputError, match="point source"):
        train(file.filename, tasks=["direction"])
    assert "direction" not in train(file.filename, protons, max_epochs=1).heads


def test_the_classes_weigh_alike_at_each_pointing():
    pointing = np.repeat([0, 0, 1, 1, 2, 3], counts := [90, 10, 20, 60, 20, 7])
    data = SimpleNamespace(
        pointings=np.array([[70.0, 0], [50, 0], [50, 3], [30, 0]]),
        pointing_of=pointing,
        is_signal=np.repeat([True, False, True, False, False, True], counts),
        lacks_pointing=False,
    )
    weight = class_weights(data, np.arange(len(pointing)))[pointing, data.is_signal.astype(int)]
    for place in ([0], [1, 2]):
        here = np.isin(pointing, place)
        assert weight[here & data.is_signal].sum() == pytest.approx(here.sum() / 2)
        assert weight[here & ~data.is_signal].sum() == pytest.approx(here.sum() / 2)
    assert not weight[pointing == 3].any()


def test_unequal_shares_at_two_zenith_angles_teach_nothing(monkeypatch):
    """All files hold protons, so the pointing is the only clue: 5 to 1 at 20 deg, 1 to 5 at 40."""
    files = {"signal": [], "background": []}
    for n, (role, altitude, events) in enumerate(
        [
            ("signal", 70, slice(0, 1000)),
            ("background", 70, slice(1000, 1200)),
            ("signal", 50, slice(1200, 1400)),
            ("background", 50, slice(1400, 2400)),
        ]
    ):
        with edited(write_dl1(sample_runs("proton"), "part.h5", events=events), f"{n}.h5") as file:
            fill(file.get_node(BLOCKS), "subarray_pointing_lat", altitude)
            for table in file.walk_nodes(FIXED_POINTING, "Table"):
                fill(table, "telescope_pointing_altitude", np.deg2rad(altitude))
            fill(file.get_node(SHOWERS), "true_shower_primary_id", 0 if role == "signal" else 101)
        files[role].append(f"{n}.h5")
    options = dict(allowed_tels=STEREO, regression_weight=0, max_epochs=3, allow_mismatch=True)

    def difference():
        model = train(*files.values(), **options)
        low, high = (score_file(model, f"{n}.h5")["GNN_prediction"] for n in (1, 2))
        return np.nanmean(np.array(low)) - np.nanmean(np.array(high))

    assert abs(difference()) < 0.15
    monkeypatch.setattr("ctapipe_gnn.training.initialisation.class_weights", lambda *_: None)
    assert difference() > 0.4
