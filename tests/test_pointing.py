"""An event gets its own run's pointing at its own time, or is invalid."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import AltAz, SkyCoord
from astropy.table import Table
from ctapipe.instrument import SubarrayDescription
from ctapipe.io import EventSource, read_table, write_table
from ctapipe.tools.process import ProcessorTool
from helpers import (
    BLOCKS,
    FIXED_POINTING,
    START,
    TRIGGER,
    assert_same_scores,
    edited,
    fill,
    make_observed,
    run_command,
    set_times,
    stage_arguments,
    subarray_events,
)
from raw_source import tracked

from ctapipe_gnn import InputError, apply_file, score_file
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.io.tracks import DriveLog, thinned
from ctapipe_gnn.tools.apply import ApplyGNNTool

pytestmark = pytest.mark.filterwarnings("ignore:.*stay unscored")
LOGS = "/dl0/monitoring/telescope/pointing"
SECONDS = np.arange(60) * 10.0 + 0.5


def write_logs(file, seconds, alt, az, group=LOGS):
    log = Table(dict(time=START + seconds * u.s, azimuth=(az + 0 * seconds) * u.deg))
    log["altitude"] = (alt + 0 * seconds) * u.deg
    for tel_id in range(1, 6):
        write_table(log, file, f"{group}/tel_{tel_id:03d}")


def pointings(path):
    """Altitude and azimuth in degrees, of each event's first image."""
    with open_input(path) as reader:
        [(events, _)] = reader.chunks(layouts_of(reader.subarray)[0])
    return np.rad2deg(events.pointing[events.image_ptr[:-1]])


@pytest.mark.parametrize("frame", ["icrs", "galactic"])
def test_a_block_in_the_sky_is_tracked_and_written(model, run, frame):
    subarray = SubarrayDescription.from_hdf(run)
    target = tracked(subarray).transform_to(frame)
    is_lost = np.arange(60) % 20 == 5
    with edited(run) as file:
        make_observed(file)
        set_times(file, np.where(is_lost, -START.unix_tai, SECONDS))
        block = file.get_node(BLOCKS)
        fill(block, "subarray_pointing_frame", 1 if frame == "icrs" else 2)
        fill(block, "subarray_pointing_lat", target.spherical.lat.deg)
        fill(block, "subarray_pointing_lon", target.spherical.lon.deg)
    horizon = AltAz(obstime=START + SECONDS * u.s, location=subarray.reference_location)
    apply_file(model, file.filename, "out.h5")
    for path in (file.filename, "out.h5"):
        alt, az = pointings(path).T * u.deg
        assert np.array_equal(np.isnan(alt), is_lost)
        miss = SkyCoord(az, alt, frame=horizon).separation(target.transform_to(horizon))
        assert miss[~is_lost].max() < 1e-4 * u.deg
    if frame == "galactic":  # which ctapipe's own source refuses
        return
    with EventSource("out.h5") as source:
        found = [next(iter(event.monitoring.tel.values())).pointing.altitude for event in source]
    np.testing.assert_allclose(u.Quantity(found).to(u.deg), alt, atol=1e-6)
    assert run_command(ProcessorTool, *stage_arguments(model, file.filename, "stage.h5")) == 0
    assert_same_scores(subarray_events("stage.h5"), subarray_events("out.h5"))


def test_a_monitoring_file(model, run, scores):
    with edited(run, "drive.h5") as file:
        write_logs(file, np.arange(0.0, 700, 2), 70, 0)
    with edited(run) as file:
        make_observed(file)
        set_times(file, SECONDS)
        fill(file.root.configuration.observation.scheduling_block, "pointing_mode", 0)
    with pytest.raises(InputError, match="no telescope pointing"):
        score_file(model, file.filename)
    arguments = ["-m", model, "-i", file.filename, "-o", "out.h5", "--monitoring=drive.h5"]
    assert run_command(ApplyGNNTool, *arguments, "--no-images") == 0
    assert_same_scores(subarray_events("out.h5"), scores)
    np.testing.assert_allclose(read_table("out.h5", f"{LOGS}/tel_001")["altitude"], np.deg2rad(70))
    with pytest.raises(InputError, match="run.dl1.h5.*pointing tables"):
        score_file(model, file.filename, monitoring=run)


@pytest.mark.parametrize("chunk_size", [3, None])
def test_events_outside_the_log_cost_only_themselves(model, run, scores, chunk_size):
    with edited(run) as file:
        make_observed(file)
        set_times(file, SECONDS)
        write_logs(file, np.arange(400.0, 560, 2), 70, 0)
    found, inside = (
        score_file(model, file.filename, chunk_size=chunk_size),
        (SECONDS > 400) & (SECONDS < 558),
    )
    assert not found["GNN_is_valid"][~inside].any()
    assert_same_scores(found[inside], scores[inside])


def test_a_row_without_a_time_and_a_telescope_without_a_log(model, run, scores):
    with edited(run) as file:
        make_observed(file)
        set_times(file, SECONDS)
        write_logs(file, np.arange(0.0, 700, 2), 70, 0)
        write_table(
            read_table(file, f"{LOGS}/tel_001"),
            file,
            f"{LOGS}/tel_001",
            overwrite=True,
            time_format="mjd",
        )
        file.get_node(f"{LOGS}/tel_001").cols.time[5] = np.nan
        file.remove_node(f"{LOGS}/tel_002")
    found, is_touched = score_file(model, file.filename), scores["GNN_telescopes"][:, 1]
    assert not found["GNN_is_valid"][is_touched].any()
    assert_same_scores(found[~is_touched], scores[~is_touched])


@pytest.mark.parametrize("damage", ["nan", "zeros", "spike", "conflict", "slew", "repeat"])
def test_damaged_rows_cost_only_the_events_they_touch(damage):
    rows, times = np.arange(0.0, 100, 2), np.arange(0.5, 98)
    angles = np.deg2rad(np.c_[70 + rows / 400, (359.9 + rows / 300) % 360])
    expected = np.deg2rad(70 + times / 400)
    touched = (times > 38) & (times < 42)
    if damage in ("conflict", "repeat"):
        rows, angles = np.r_[rows, 40], np.r_[angles, [angles[20] + 0.01 * (damage == "conflict")]]
        touched &= damage == "conflict"
    elif damage == "slew":  # to the next run's wobble position
        angles[21:, 0], expected[times > 42] = angles[21:, 0] + 0.014, expected[times > 42] + 0.014
        touched = (times > 40) & (times < 42)
    else:
        angles[20] = dict(nan=np.nan, zeros=0, spike=1.0)[damage]
    found = DriveLog(rows, angles)(times)
    assert np.array_equal(np.isnan(found).any(axis=1), touched)
    np.testing.assert_allclose(found[~touched, 0], expected[~touched])
    np.testing.assert_allclose(np.rad2deg(found[~touched, 1]), 359.9 + times[~touched] / 300)


@pytest.mark.parametrize("seed", range(3))
def test_a_thinned_log_gives_every_events_pointing(seed):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0, 20, 5000) + 300 * (run := rng.integers(0, 2, 5000))
    angles = np.deg2rad(np.c_[60 + times / 300 + run, 100 + times / 300])
    angles[(times > 5) & (times < 7.3)] = np.nan
    rows = thinned(times, angles)
    found = DriveLog(times[rows], angles[rows])(times)
    known = np.isfinite(angles[:, 0])
    assert len(rows) < 100 and np.isnan(found[(times > 5.02) & (times < 7.28)]).all()
    np.testing.assert_allclose(found[known], angles[known], atol=1e-9)


@pytest.mark.parametrize("has_blocks", [True, False])
def test_old_tables_of_merged_simulations(model, run, has_blocks):
    is_second = read_table(run, TRIGGER)["obs_id"] == read_table(run, BLOCKS)["obs_id"][1]
    with edited(run) as file:
        file.remove_node(FIXED_POINTING, recursive=True)
        set_times(file, SECONDS)
        file.get_node(BLOCKS).cols.subarray_pointing_lon[:] = (
            [0, 15] if has_blocks else [np.nan] * 2
        )
        write_logs(
            file, SECONDS[[0, 30]], 70, np.array([0, 15]), "/dl1/monitoring/telescope/pointing"
        )
    np.testing.assert_allclose(pointings(file.filename)[:, 1], 15 * is_second, atol=1e-5)
    assert run_command(ProcessorTool, *stage_arguments(model, file.filename, "stage.h5")) == 0
    found, expected = subarray_events("stage.h5"), score_file(model, file.filename)
    np.testing.assert_allclose(found["GNN_az"], expected["GNN_az"], atol=1e-3)


def test_two_pointings_for_one_run_cost_that_run(run):
    with edited(run) as file:
        for table in file.get_node(FIXED_POINTING):
            other = table[:1]
            other["telescope_pointing_azimuth"] += 0.3
            table.append(other)
    assert np.array_equal(np.isnan(pointings(file.filename)[:, 0]), np.arange(60) < 30)
