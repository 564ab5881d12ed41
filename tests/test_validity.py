"""What a model was not trained for is mended, refused or invalid; never valid and wrong."""

from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
from ctapipe.image import dilate
from ctapipe.instrument import CameraGeometry, SubarrayDescription
from ctapipe.io import EventSource, read_table, write_table
from ctapipe.tools.merge import MergeTool
from ctapipe.tools.process import ProcessorTool
from helpers import (
    FIXED_POINTING,
    SHOWERS,
    SMALL,
    STEREO,
    assert_refused,
    assert_same_scores,
    change_images,
    change_subarray,
    edited,
    fill,
    run_command,
    stage_arguments,
    subarray_events,
    switch_off,
)

import ctapipe_gnn
from ctapipe_gnn import GNNReconstructor, InputError, apply_file, load_model, score_file
from ctapipe_gnn.data.absence import switched_off
from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.errors import MismatchWarning
from ctapipe_gnn.tools.apply import ApplyGNNTool


def under_sky(name, nsb, runs=slice(None)):
    return write_dl1(sample_runs("gamma")[runs], name, events=slice(500, 560), nsb=nsb)


@pytest.mark.filterwarnings("ignore:.*scored on request")
def test_a_sky_beyond_the_range_is_refused_unless_asked_for(model, capsys, recwarn):
    assert not score_file(model, under_sky("3.h5", 3))["GNN_mismatch"].any()
    assert not [w for w in recwarn if w.category is MismatchWarning]
    bright = under_sky("6.h5", 6)
    tool = ["-m", model, "-i", bright, "-o", "tool.h5"]
    assert_refused(capsys, run_command(ApplyGNNTool, *tool), "pixel noise", "--allow-mismatch")
    stage = [*stage_arguments(model, bright, "stage.h5"), "--overwrite"]
    assert run_command(ProcessorTool, *stage) == 0
    assert not subarray_events("stage.h5")["GNN_is_valid"].any()

    expected = score_file(model, bright, allow_mismatch=True)
    assert run_command(ApplyGNNTool, *tool, "--allow-mismatch") == 0
    assert run_command(ProcessorTool, *stage, "--GNNReconstructor.allow_mismatch=True") == 0
    for found in map(subarray_events, ("tool.h5", "stage.h5")):
        assert_same_scores(found, expected)
        assert np.array_equal(found["GNN_mismatch"], found["GNN_is_valid"])


@pytest.mark.parametrize("chunk_size", [1, None])
def test_one_bright_run_costs_only_its_events(model, chunk_size):
    parts = under_sky("bright.h5", 6, slice(1)), under_sky("dark.h5", 1, slice(1, 2))
    assert run_command(MergeTool, *parts, "-o", "both.h5") == 0
    with pytest.warns(MismatchWarning, match="stay unscored.*pixel noise"):
        found = score_file(model, "both.h5", chunk_size=chunk_size)
    assert not found["GNN_is_valid"][:60].any()
    is_selected = np.isfinite(found["GNN_local_distance"])
    assert np.array_equal(found["GNN_mismatch"], is_selected & ~found["GNN_is_valid"])
    assert_same_scores(found[60:], score_file(model, "dark.h5"))


@pytest.mark.parametrize(
    ("trained", "zenith", "is_inside"),
    [
        ([20], 23, True),
        ([20], 30, False),
        ([20], 8, False),
        ([20, 40], 30, True),
        ([20, 60], 40, False),
    ],
)
def test_range_of_zenith_angles(model, run, trained, zenith, is_inside):
    loaded = load_model(model)
    loaded.conditions = replace(loaded.conditions, pointings=[[90 - z, 0] for z in trained])
    with edited(run) as file:
        for table in file.get_node(FIXED_POINTING):
            fill(table, "telescope_pointing_altitude", np.deg2rad(90 - zenith))
    if is_inside:
        assert score_file(loaded, file.filename)["GNN_is_valid"].any()
    else:
        with pytest.raises(InputError, match=f"zenith angle of {zenith} deg"):
            score_file(loaded, file.filename)


@pytest.mark.parametrize("off", [slice(400, None), slice(250, 400)], ids=["a run", "a while"])
def test_a_switched_off_telescope_is_absent(models, gammas, off):
    is_off, model = np.zeros(800, bool), models("stereo")
    is_off[off] = True
    path = switch_off(gammas, 2, is_off)
    found = score_file(model, path)
    assert_same_scores(found[is_off], score_file(model, gammas, allowed_tels=[1, 3, 4])[is_off])
    assert_same_scores(found[:240], score_file(model, gammas)[:240])
    with pytest.warns(MismatchWarning, match="lack telescope 2"):
        assert not score_file(models("tagconv"), path)["GNN_is_valid"][is_off].any()


def test_a_switched_off_telescope_in_the_stage(model):
    path = switch_off(
        write_dl1(sample_runs("gamma")[:1], "in.h5", events=slice(80)), 2, np.ones(80, bool)
    )
    expected = score_file(model, "in.h5", allowed_tels=[1, 3, 4])
    assert run_command(ProcessorTool, *stage_arguments(model, path, "stage.h5")) == 0
    found = subarray_events("stage.h5")
    assert_same_scores(found, expected[np.isin(expected["event_id"], found["event_id"])])

    with EventSource(path) as source, pytest.warns(MismatchWarning, match="allowed_tels"):
        stage, energies = GNNReconstructor(source.subarray, load_path=model), {}
        for event in source:
            stage(event)
            energies[event.index.event_id] = event.dl2.stereo.energy["GNN"].energy.value
    late = found[40:]
    np.testing.assert_allclose(
        [energies[n] for n in late["event_id"]], late["GNN_energy"], rtol=1e-3
    )


@pytest.mark.parametrize("seed", range(5))
def test_chance_switches_no_telescope_off(seed):
    rng = np.random.default_rng(seed)
    triggered = rng.random((20_000, 8)) < np.geomspace(0.002, 0.9, 8)
    assert not switched_off(triggered, np.zeros(8, int)).any()


def test_a_symmetric_camera_in_mirrored_order(gammas, run):
    """The images' first pixels on a square camera; it is the same whichever way it is listed."""
    square = CameraGeometry.make_rectangular(30, 30, (-0.6, 0.6), (-0.6, 0.6))
    mirrored = np.arange(900).reshape(30, 30)[::-1].ravel()

    def on_square(source, name, order):
        def listed(old):
            fields = {n: getattr(square, n)[order] for n in ("pix_x", "pix_y", "pix_area")}
            return CameraGeometry(name=old.name, pix_id=np.arange(900), pix_type="square", **fields)

        def crop(table, _):
            for column in ("image", "peak_time"):
                table[column] = table[column][:, order]

        with edited(source, name) as file:
            change_subarray(file, geometry=listed)
            change_images(file, crop)
        return file.filename

    plain = np.arange(900)
    options = dict(SMALL, tasks=["energy", "direction"], allowed_tels=STEREO, max_epochs=1)
    model = ctapipe_gnn.train(on_square(gammas, "g.h5", plain), **options)
    found, expected = (score_file(model, on_square(run, "r.h5", o)) for o in (mirrored, plain))
    assert_same_scores(found, expected, 1e-3)


def test_effective_focal_lengths_are_compared(model, run, protons):
    def with_effective(length):
        def change(optics):
            optics.effective_focal_length = optics.equivalent_focal_length * length
            return optics

        with edited(run) as file:
            change_subarray(file, optics=change)
        return file.filename

    with pytest.raises(InputError, match="effective focal length of 15.70 m.*15.00 m"):
        score_file(model, with_effective(1.0467))
    with pytest.raises(InputError, match="effective focal lengths of 15.70 and 15.00 m"):
        ctapipe_gnn.train(with_effective(1.0467), protons)
    # The same optics as the model's, in a file that does not know their effective focal length.
    loaded = load_model(model)
    longer = {
        each: replace(each, focal_length=1.0467 * each.focal_length) for each in loaded.layout.types
    }
    telescopes = tuple(replace(tel, type=longer[tel.type]) for tel in loaded.layout.telescopes)
    loaded.layout = replace(loaded.layout, telescopes=telescopes)
    expected = score_file(loaded, with_effective(1.0467))
    assert_same_scores(
        score_file(loaded, with_effective(np.nan), focal_length_choice="EQUIVALENT"), expected
    )


def test_the_published_networks_take_a_built_array(models, run):
    rng = np.random.default_rng(0)
    with edited(run) as file:
        change_subarray(file, position=lambda p: p + ([6, -3, 7] + rng.uniform(-1.5, 1.5, 3)) * u.m)
    assert_same_scores(
        score_file(models("tagconv"), file.filename), score_file(models("tagconv"), run)
    )


def test_a_charge_rounded_to_zero_is_a_charge(model, run, scores):
    with edited(run) as file:
        change_images(file, lambda t, _: np.copyto(t["image"], 1e-6, where=t["image"] == 0))
    assert_same_scores(score_file(model, file.filename), scores)


@pytest.mark.parametrize("mark", [np.nan, 0])
def test_faint_pixels_without_times_are_refused(model, run, mark):
    with edited(run) as file:
        change_images(file, lambda t, _: np.copyto(t["peak_time"], mark, where=t["image"] < 4))
    with pytest.raises(InputError, match="peak times.*faint pixels"):
        score_file(model, file.filename)


def reduced(source, threshold, pedestal):
    """As LST-1's archive, after which ctapipe subtracts each pixel's pedestal."""
    subarray = SubarrayDescription.from_hdf(source)

    def reduce(table, tel_id):
        geometry = subarray.tel[tel_id].camera.geometry
        blank = np.random.default_rng(tel_id).normal(-pedestal, pedestal / 2, geometry.n_pixels)
        for row in table:
            dropped = ~dilate(geometry, row["image"] > threshold)
            row["image"][dropped], row["peak_time"][dropped] = blank[dropped], 3

    with edited(source, "reduced.h5") as file:
        change_images(file, reduce)
    return file.filename


@pytest.mark.parametrize("pedestal", [0, 1.6])
def test_a_model_for_reduced_data_scores_them_as_full_ones(models, run, pedestal):
    path = reduced(run, 8, pedestal)
    assert load_model(models("reducing")).builder.settings.reduction_threshold_pe == 8
    assert_same_scores(score_file(models("reducing"), path), score_file(models("reducing"), run), 0)
    with pytest.raises(InputError, match="data volume reduction.*reduction_threshold_pe"):
        score_file(models("stereo"), path)


def test_a_harsher_reduction_than_the_models_is_refused(models, gammas):
    with pytest.raises(InputError, match="data volume reduction"):
        score_file(models("reducing"), reduced(gammas, 25, 1.6))


def test_a_model_of_reduced_files_refuses_full_ones(gammas, run):
    model = ctapipe_gnn.train(reduced(gammas, 8, 0), tasks=["energy"], **SMALL)
    assert score_file(model, reduced(run, 8, 0))["GNN_is_valid"].sum() > 20
    with pytest.raises(InputError, match="full images"):
        score_file(model, run)


def test_the_leftover_of_an_interrupted_process(model, run, monkeypatch):
    arguments = [f"--input={run}", "--write-images", "--overwrite"]
    assert run_command(ProcessorTool, *arguments, "--output=whole.h5") == 0
    assert score_file(model, "whole.h5")["GNN_is_valid"].any()
    start = ProcessorTool.start

    def interrupted(tool):
        tool.event_source.max_events = 20
        start(tool)
        raise KeyboardInterrupt

    monkeypatch.setattr(ProcessorTool, "start", interrupted)
    assert run_command(ProcessorTool, *arguments, "--output=part.h5") == 130
    with pytest.raises(InputError, match="interrupted ctapipe-process"):
        score_file(model, "part.h5")


def test_scoring_nothing_gives_the_reason(model, run):
    with pytest.warns(
        MismatchWarning, match="No event is scored: of 60 events, 60 have too few trig"
    ):
        assert apply_file(model, run, "out.h5", allowed_tels=[1]) == (60, 0)


def test_scoring_needs_no_truth_column(model, run, scores):
    with edited(run) as file:
        showers = read_table(file, SHOWERS)
        showers.remove_column("true_h_first_int")
        write_table(showers, file, SHOWERS, overwrite=True)
    assert_same_scores(score_file(model, file.filename), scores)
