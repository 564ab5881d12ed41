"""Files as users really have them give the scores of a clean one, or one clear refusal."""

import copy
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
import tables
from astropy.coordinates import Angle
from astropy.table import Table
from astropy.time import Time
from ctapipe.containers import EventType
from ctapipe.coordinates import EngineeringCameraFrame
from ctapipe.image import dilate, tailcuts_clean
from ctapipe.instrument import SubarrayDescription
from ctapipe.io import EventSource, TableLoader, read_table, write_table
from helpers import (
    IMAGES,
    SCORES,
    SHOWERS,
    SMALL,
    TRIGGER,
    assert_refused,
    assert_same_scores,
    change_images,
    change_subarray,
    edited,
    event_tables,
    fill,
    rewrite,
    run_command,
)

import ctapipe_gnn
from ctapipe_gnn import InputError, apply_file, score_file
from ctapipe_gnn.inference import spool
from ctapipe_gnn.io.rows import Rows
from ctapipe_gnn.tools.apply import ApplyGNNTool


def apply(model, path, *options):
    return run_command(ApplyGNNTool, "-m", model, "-i", path, "-o", "out.h5", *options)


@pytest.mark.parametrize("seed", [0, 1])
def test_every_table_in_an_order_of_its_own(model, run, scores, seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(scores))
    with edited(run) as file:
        for table in event_tables(file):
            by_event = table._v_pathname in (TRIGGER, SHOWERS)
            rewrite(
                table, lambda rows, same=by_event: rows[order] if same else rng.permutation(rows)
            )
    assert_same_scores(score_file(model, file.filename, chunk_size=9), scores[order])


@pytest.mark.parametrize("cores", [1, 16])
def test_a_table_that_leaves_its_order_only_near_the_end(model, run, scores, cores, monkeypatch):
    monkeypatch.setattr("ctapipe_gnn.scoring.available_cores", lambda: cores)
    with edited(run) as file:
        rewrite(file.get_node(f"{IMAGES}/tel_002"), lambda rows: np.r_[rows[:-5], rows[:-6:-1]])
    assert_same_scores(score_file(model, file.filename, chunk_size=4), scores)


def test_an_image_found_too_late_is_not_passed_over(model, run):
    trigger = read_table(run, TRIGGER)
    silent = trigger[~trigger["tels_with_trigger"][:, 1]][0]
    with edited(run) as file:
        table = file.get_node(f"{IMAGES}/tel_002")
        for name in ("obs_id", "event_id"):
            table.colinstances[name][table.nrows - 3] = silent[name]
    with pytest.raises(InputError, match="did not trigger"):
        score_file(model, file.filename, chunk_size=4)


@pytest.mark.parametrize("name", ["stereo", "mono"])
def test_scores_that_wait_on_disk_give_the_same_tables(models, run, name, monkeypatch):
    counts = apply_file(models(name), run, "at_once.h5", chunk_size=7)
    monkeypatch.setattr(spool, "_BATCH_EVENTS", 10)
    assert apply_file(models(name), run, "in_parts.h5", chunk_size=7) == counts
    with tables.open_file("at_once.h5") as whole, tables.open_file("in_parts.h5") as parts:
        for table in whole.walk_nodes("/dl2", "Table"):
            assert parts.get_node(table._v_pathname)[:].tobytes() == table[:].tobytes()


def test_a_file_merged_twice(models, run):
    with edited(run) as file:
        for table in event_tables(file):
            table.append(table[:])
    for model in (models("stereo"), models("mono")):
        once = score_file(model, run)
        assert_same_scores(score_file(model, file.filename), once[np.tile(range(len(once)), 2)])


def test_one_id_for_all_events_is_refused_only_if_ambiguous(model, run, scores):
    with edited(run) as file:
        for table in event_tables(file):
            fill(table, "event_id", 7)
    assert_same_scores(score_file(model, file.filename), scores)
    with edited(file.filename, "gap.h5") as file:
        file.get_node(f"{IMAGES}/tel_002").remove_row(3)
    with pytest.raises(InputError, match="cannot be paired"):
        score_file(model, file.filename)


@pytest.mark.parametrize(
    "table", [TRIGGER, SHOWERS, f"{IMAGES}/tel_003", "/dl1/event/telescope/trigger"]
)
def test_tables_of_unequal_length(model, run, table, capsys):
    with edited(run) as file:
        rewrite(file.get_node(table), lambda rows: rows[:-4])
    assert_refused(capsys, apply(model, file.filename), "unequal lengths", "edited.dl1.h5")
    assert not Path("out.h5").exists()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "damaged, incomplete"),
        (lambda data: b"obs_id,event_id\n1,2\n", "No installed EventSource"),
    ],
)
def test_unreadable_files(model, run, damage, words, capsys):
    Path("bad.h5").write_bytes(damage(run.read_bytes()))
    assert_refused(capsys, apply(model, "bad.h5"), words, "bad.h5")


def test_a_flipped_bit_in_an_image_is_noticed(model, run):
    with tables.open_file(run) as file:
        chunk = file.get_node(f"{IMAGES}/tel_001").chunk_info((22,))
    data = bytearray(run.read_bytes())
    data[chunk.offset + chunk.size // 2] ^= 4
    Path("bad.h5").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        score_file(model, "bad.h5")


@pytest.mark.parametrize("complib", ["blosc:zstd", "blosc:lz4", "blosc2:zstd", "zlib"])
@pytest.mark.parametrize("checksum", [True, False])
def test_rows_equal_pytables(complib, checksum):
    rows = np.zeros(103, [("id", "u8"), ("flag", "?"), ("image", "i2", 77)])
    rows["image"][:60] = np.random.default_rng(0).integers(-30000, 30000, (60, 77))
    with tables.open_file("rows.h5", "w") as file:
        filters = tables.Filters(3, complib, fletcher32=checksum)
        table = file.create_table("/", "t", rows, filters=filters, chunkshape=(10,))
        assert np.concatenate(list(Rows(table))).tobytes() == rows.tobytes()


def test_a_triggered_telescope_without_an_image_is_absent(models, run):
    model, trigger = models("hybrid"), read_table(run, TRIGGER)
    rows = np.flatnonzero(trigger["tels_with_trigger"][:, 0])
    without, expected = score_file(model, run, allowed_tels=[2, 3, 4, 5]), score_file(model, run)
    with edited(run) as file:
        file.get_node(f"{IMAGES}/tel_001").remove_rows(2, 12)
    expected[rows[2:12]] = without[rows[2:12]]
    assert_same_scores(score_file(model, file.filename), expected)
    with edited(run) as file:
        file.remove_node(f"{IMAGES}/tel_001")
    assert_same_scores(score_file(model, file.filename)[rows], without[rows])


def test_a_run_without_triggers(model, run):
    with edited(run) as file:
        file.remove_node("/dl1", recursive=True)
        file.remove_node("/simulation/event", recursive=True)
    assert apply(model, file.filename) == 0
    with TableLoader("out.h5") as loader:
        events = loader.read_subarray_events()
    assert len(events) == len(read_table("out.h5", SCORES)) == 0


def test_observed_data_with_calibration_events(model, run, scores):
    kinds = np.resize(
        [32, EventType.SKY_PEDESTAL.value, 32, EventType.FLATFIELD.value], len(scores)
    )
    with edited(run) as file:
        for group in ("/simulation", "/configuration/simulation", "/configuration/telescope"):
            file.remove_node(group, recursive=True)
        file.get_node(TRIGGER).cols.event_type[:] = kinds
        fill(file.root.configuration.observation.observation_block, "subarray_pointing_lat", np.nan)
    with pytest.raises(InputError, match="no telescope pointing.*--monitoring"):
        score_file(model, file.filename)

    start = read_table(run, TRIGGER)["time"][0]
    track = dict(
        time=Time(start + [-1, 1] * u.s), azimuth=[359, 1] * u.deg, altitude=[69, 71] * u.deg
    )
    with edited(file.filename, "tracking.h5") as file:
        for tel_id in range(1, 6):
            write_table(Table(track), file, f"/dl0/monitoring/telescope/pointing/tel_{tel_id:03d}")
    assert apply(model, file.filename) == 0
    found = score_file(model, "out.h5", prefix="GNN")
    assert not found["GNN_is_valid"][kinds != 32].any()
    assert_same_scores(found[kinds == 32], scores[kinds == 32])


@pytest.mark.parametrize("version", ["v4.0.0", "v5.0.0"])
def test_older_data_models_with_their_pointing_tables(model, run, scores, version):
    time = read_table(run, TRIGGER)["time"][:1]
    with edited(run) as file:
        file.root._v_attrs["CTA PRODUCT DATA MODEL VERSION"] = version
        file.remove_node("/configuration/telescope", recursive=True)
        fill(file.root.configuration.observation.observation_block, "subarray_pointing_lat", np.nan)
        pointing = Table(dict(time=time, azimuth=[0] * u.rad, altitude=([70] * u.deg).to(u.rad)))
        for tel_id in range(1, 6):
            write_table(pointing, file, f"/dl1/monitoring/telescope/pointing/tel_{tel_id:03d}")
        for path in [table._v_pathname for table in event_tables(file)]:
            table = read_table(file, path)
            table["obs_id"], table["event_id"] = (
                np.int32(table["obs_id"]),
                np.int64(table["event_id"]),
            )
            write_table(table, file, path, overwrite=True, time_format="mjd")
    assert apply(model, file.filename) == 0
    with TableLoader("out.h5") as loader:
        assert_same_scores(loader.read_subarray_events(), scores)


@pytest.mark.parametrize("name", ["stereo", "tagconv"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e30])
def test_a_bad_pixel_counts_as_a_dead_one(models, run, name, bad):
    def spoil(value):
        def change(table, tel_id):
            pixels = np.random.default_rng(tel_id).random(table["image"].shape) < 0.02
            table["image"][pixels] = value
            table["peak_time"][np.roll(pixels, 1)] = bad

        with edited(run) as file:
            change_images(file, change)
        return score_file(models(name), file.filename)

    found = spoil(bad)
    assert_same_scores(found, spoil(0), 0)
    assert found["GNN_is_valid"].sum() >= score_file(models(name), run)["GNN_is_valid"].sum() - 2


@pytest.mark.filterwarnings("ignore::ctapipe_gnn.errors.MismatchWarning")
@pytest.mark.parametrize("name", ["stereo", "edgeconv"])
def test_fully_lit_cameras(models, run, name):
    with edited(run) as file:
        change_images(file, lambda table, _: table["image"].fill(500))
    found = score_file(models(name), file.filename, allow_mismatch=True)
    stereo = read_table(run, TRIGGER)["tels_with_trigger"][:, :4].sum(axis=1) >= 2
    assert np.array_equal(found["GNN_is_valid"], stereo)
    assert np.isfinite(found["GNN_prediction"][stereo]).all()


def test_plain_floats_no_truth_and_shifted_times_change_nothing(model, run, scores):
    def shift(table, tel_id):
        table["peak_time"] += np.float32(np.arange(len(table))[:, None] * tel_id - 40)

    with edited(run) as file:
        change_images(file, shift)
        file.remove_node("/simulation", recursive=True)
    assert_same_scores(score_file(model, file.filename), scores)


def test_files_without_times(model, gammas, protons, run):
    def timeless(path, change):
        with edited(path, f"timeless_{path.name}") as file:
            change_images(file, lambda table, _: change(table))
        return file.filename

    constant = timeless(run, lambda table: table["peak_time"].fill(0))
    with pytest.raises(InputError, match="no usable peak times, and the model needs them"):
        score_file(model, constant)
    files = [timeless(path, lambda t: t.remove_column("peak_time")) for path in (gammas, protons)]
    blind = ctapipe_gnn.train(*files, **SMALL)
    assert_same_scores(score_file(blind, constant), score_file(blind, run), 0)


def test_data_volume_reduction(models, gammas, protons, run):
    def reduced(rings):
        subarray = SubarrayDescription.from_hdf(run)

        def reduce(table, tel_id):
            geometry = subarray.tel[tel_id].camera.geometry
            for row in table:
                mask = tailcuts_clean(geometry, row["image"], 7, 4)
                for _ in range(rings):
                    mask = dilate(geometry, mask)
                row["image"][~mask] = row["peak_time"][~mask] = 0

        with edited(run, f"reduced_{rings}.h5") as file:
            change_images(file, reduce)
        return file.filename

    near = ctapipe_gnn.train(gammas, protons, faint_light=False, rings=3, **SMALL)
    wide, narrow = reduced(4), reduced(2)
    for model in (models("tagconv"), near):
        assert_same_scores(score_file(model, wide), score_file(model, run), 0)
    for model, path in [(models("tagconv"), narrow), (near, narrow), (models("stereo"), wide)]:
        with pytest.raises(InputError, match="data volume reduction"):
            score_file(model, path)


def rotated(geometry):
    geometry = copy.deepcopy(geometry)
    geometry.rotate(17 * u.deg)
    return geometry


def with_stated_rotation(geometry):
    geometry = rotated(geometry)
    geometry.cam_rotation = Angle(-17 * u.deg)
    return geometry


def test_a_turned_geometry_is_ambiguous(model, run):
    with edited(run) as file:
        change_subarray(file, geometry=rotated)
    with pytest.raises(InputError, match="mounted so or only described in another frame"):
        score_file(model, file.filename)


def in_engineering_frame(geometry):
    return geometry.transform_to(EngineeringCameraFrame(focal_length=geometry.frame.focal_length))


@pytest.mark.parametrize("name", ["stereo", "tagconv"])
@pytest.mark.parametrize("change", [with_stated_rotation, in_engineering_frame])
def test_geometry_in_another_frame(models, run, name, change):
    with edited(run) as file:
        change_subarray(file, geometry=change)
    assert_same_scores(score_file(models(name), file.filename), score_file(models(name), run))


def test_no_effective_focal_length(model, run, scores, capsys):
    def forget(optics):
        optics.effective_focal_length = np.nan * u.m
        return optics

    with edited(run) as file:
        change_subarray(file, optics=forget)
    option = "--EventSource.focal_length_choice=EQUIVALENT"
    assert_refused(capsys, apply(model, file.filename), option)
    assert apply(model, file.filename, option) == 0
    assert_same_scores(read_table("out.h5", SCORES), scores)


def test_files_without_images(model, run, capsys):
    with edited(run) as file:
        file.remove_node(IMAGES, recursive=True)
    assert_refused(capsys, apply(model, file.filename), "no camera images", "--write-images")
    with tables.open_file("lstchain.h5", "w") as file:
        file.create_array(
            "/dl1/event/telescope/image", "LST_LSTCam", np.ones(3), createparents=True
        )
    assert_refused(capsys, apply(model, "lstchain.h5"), "not in ctapipe's layout", "--write-images")


def test_paths_with_spaces_accents_and_brackets(model, run, scores):
    source = Path("nuit d'été [1]") / "run #1 é.dl1.h5"
    source.parent.mkdir()
    source.write_bytes(run.read_bytes())
    output = source.with_name("résultat 2.h5")
    assert run_command(ApplyGNNTool, "-m", model, "-i", source, "-o", output) == 0
    with EventSource(output.absolute()) as events:
        assert len(events) == len(scores)
