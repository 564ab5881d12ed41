"""A model on arrays and pointings other than its training's."""

import copy
from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import AltAz, angular_separation
from ctapipe.coordinates import CameraFrame
from ctapipe.io import read_table
from helpers import (
    SHOWERS,
    SMALL,
    STEREO,
    TRIGGER,
    assert_same_scores,
    change_subarray,
    edited,
    fill,
)

import ctapipe_gnn
from ctapipe_gnn import InputError, score_file
from ctapipe_gnn.data.sky import pointing_axes, to_offsets
from ctapipe_gnn.errors import MismatchWarning
from ctapipe_gnn.io import instrument


def renamed(geometry):
    geometry = copy.deepcopy(geometry)
    geometry.name = f"Other{geometry.n_pixels}"
    return geometry


def longer(optics):
    optics.equivalent_focal_length = optics.effective_focal_length = (
        1.1 * optics.effective_focal_length
    )
    return optics


def turned(path, degrees, name):
    """The array, its pointing and the showers, turned east about the vertical."""
    cos, sin = np.cos(np.deg2rad(degrees)), np.sin(np.deg2rad(degrees))
    with edited(path, name) as file:
        change_subarray(
            file, position=lambda p: np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) @ p
        )
        for table in file.root.configuration.telescope.pointing:
            fill(table, "telescope_pointing_azimuth", np.deg2rad(degrees))
        file.get_node(SHOWERS).cols.true_az[:] += degrees
    return file.filename


@pytest.mark.parametrize("name", ["stereo", "hybrid", "mono", "tagconv"])
def test_other_ids_and_names(models, run, name):
    with edited(run) as file:
        change_subarray(file, geometry=renamed, ids={1: 40, 2: 7, 3: 19, 4: 8, 5: 2})
    found, expected = score_file(models(name), file.filename), score_file(models(name), run)
    assert_same_scores(found, expected)
    assert np.array_equal(found["GNN_telescopes"], expected["GNN_telescopes"][:, [4, 1, 3, 2, 0]])


def test_an_absent_telescope_is_not_a_silent_one(models, run, scores):
    with edited(run) as file:
        change_subarray(file, ids={1: 1, 2: 2, 3: 3})
    found = score_file(models("stereo"), file.filename)
    assert_same_scores(found, score_file(models("stereo"), run, allowed_tels=[1, 2, 3]))
    was_silent = ~read_table(run, TRIGGER)["tels_with_trigger"][:, 3] & found["GNN_is_valid"]
    assert was_silent.any()
    assert (found["GNN_prediction"] != scores["GNN_prediction"])[was_silent].all()
    with pytest.raises(InputError, match="needs its telescope 4"):
        score_file(models("tagconv"), file.filename)


def test_a_mono_model_scores_every_telescope_of_its_kind(gammas, protons, run):
    model = ctapipe_gnn.train(gammas, protons, allowed_tels=[2], **SMALL)
    assert model.mono
    assert score_file(model, run)["GNN_telescopes"].any(axis=0).tolist() == [True] * 4 + [False]


def test_unknown_telescopes_are_refused_with_the_difference(models, run):
    with pytest.raises(
        InputError, match="telescope 5 with the camera HESS-II.*2048 pixels, not 960"
    ):
        score_file(models("stereo"), run, allowed_tels=[1, 5])
    with edited(run) as file:
        change_subarray(file, optics=longer)
    with pytest.raises(InputError, match="camera HESS-I.*focal length of 16.50 m, not 15.00 m"):
        score_file(models("stereo"), file.filename)
    with edited(run) as file:
        change_subarray(file, position=lambda p: 2 * p)
    with pytest.raises(InputError, match="does not know telescope 1"):
        score_file(models("tagconv"), file.filename)
    assert score_file(models("stereo"), file.filename)["GNN_is_valid"].any()


def test_training_on_different_arrays_and_pointings(gammas, protons, run, recwarn):
    east = turned(protons, 70, "east.h5")
    with pytest.warns(UserWarning, match="50% of one class have none of the other"):
        model = ctapipe_gnn.train(gammas, [protons, east], **SMALL)
    assert len(model.layout) == 9 and model.conditions.pointings == [[70, 0], [70, 70]]
    score_file(model, turned(run, 70, "run_east.h5"))
    assert not [w for w in recwarn if "pointing" in str(w.message)]
    with pytest.raises(InputError, match="different arrays"):
        ctapipe_gnn.train(gammas, east, architecture="tagconv", allowed_tels=STEREO)


@pytest.mark.parametrize("name", ["stereo", "mono"])
@pytest.mark.parametrize("degrees", [113, 358])
def test_directions_turn_with_the_array(models, run, name, degrees, recwarn):
    expected = score_file(models(name), run)
    found = score_file(models(name), turned(run, degrees, "turned.h5"))
    assert_same_scores(found, expected)
    valid = found["GNN_is_valid"]
    turn = (found["GNN_az"] - expected["GNN_az"] - degrees + 180) % 360 - 180
    np.testing.assert_allclose(turn[valid], 0, atol=1e-3)
    assert ((found["GNN_az"][valid] >= 0) & (found["GNN_az"][valid] < 360)).all()
    far = [w for w in recwarn if w.category is MismatchWarning and "pointing" in str(w.message)]
    assert len(far) == (degrees == 113)


def test_directions_and_energies_are_near_the_truth(scores, run):
    valid = scores["GNN_is_valid"]
    found, truth = scores[valid], read_table(run, SHOWERS)[valid]
    angles = [found["GNN_az"], found["GNN_alt"], truth["true_az"], truth["true_alt"]]
    assert np.median(angular_separation(*(a.quantity for a in angles))) < 0.25 * u.deg
    assert np.median(np.abs(np.log(found["GNN_energy"] / truth["true_energy"]))) < 0.4


@pytest.mark.parametrize(("alt", "az"), [(70, 0), (30, 200), (89, 359)])
def test_sky_offsets_follow_ctapipes_camera_frame(alt, az):
    pointing = AltAz(alt=alt * u.deg, az=az * u.deg)
    xy = np.random.default_rng(0).uniform(-0.3, 0.3, (5, 2))
    camera = CameraFrame(*xy.T * u.m, focal_length=15 * u.m, telescope_pointing=pointing)
    sky = camera.transform_to(AltAz())
    axes = pointing_axes(*np.deg2rad(np.tile([alt, az], (5, 1))).T)
    np.testing.assert_allclose(
        to_offsets(axes, sky.alt.rad, sky.az.rad), np.rad2deg(xy / 15), atol=2e-3
    )


def test_silent_telescopes_add_no_graphs(model, run):
    from ctapipe_gnn.io.opening import open_input

    loaded = ctapipe_gnn.load_model(model)
    with open_input(run) as reader:
        [chunk] = reader.chunks(ctapipe_gnn.Scorer(loaded, reader.subarray).layout)
    small = chunk.events
    far = [replace(small.layout.telescopes[0], position=(2000.0 + n, 0, 0)) for n in range(96)]
    large = replace(
        small,
        layout=replace(small.layout, telescopes=(*small.layout.telescopes, *far)),
        silent=np.pad(small.silent, ((0, 0), (0, 96)), constant_values=True),
    )
    outputs = []
    for events in (small, large):
        inspected = loaded.builder.inspect(events)
        graphs = loaded.builder.build(inspected, inspected.selection.passed)
        outputs.append((len(graphs.telescope), loaded.network.infer(graphs)["logit"].tolist()))
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_PIXELS", "960 pixels"), ("MAX_TELESCOPES", "5 tel")]
)
def test_arrays_past_the_limits(model, run, monkeypatch, limit, words):
    monkeypatch.setattr(instrument, limit, 4)
    with pytest.raises(InputError, match=f"{words}.*the limit"):
        score_file(model, run)
