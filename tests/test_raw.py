"""Raw input gives the events and images that ctapipe-process gives."""

import json
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import AltAz
from astropy.table import Table
from ctapipe.core import Provenance
from ctapipe.io import DataWriter, EventSource, read_table, write_table
from ctapipe.tools.process import ProcessorTool
from helpers import (
    IMAGES,
    SMALL,
    START,
    STEREO,
    TRIGGER,
    assert_refused,
    assert_same_scores,
    edited,
    make_observed,
    run_command,
    stage_arguments,
    subarray_events,
)
from raw_source import tracked, write_raw

import ctapipe_gnn
from ctapipe_gnn import InputError, apply_file, score_file
from ctapipe_gnn.config.settings import TASKS
from ctapipe_gnn.tools.apply import ApplyGNNTool

LOCAL = {"CameraCalibrator": {"image_extractor_type": "LocalPeakWindowSum"}}


def trained(folder, name, gammas, protons, config):
    files = [write_raw(folder / path.stem, path, n_events=150) for path in (gammas, protons)]
    options = dict(SMALL, allowed_tels=STEREO, tasks=list(TASKS), max_epochs=1, config=config)
    ctapipe_gnn.train(*files, path := folder / f"{name}.safetensors", overwrite=True, **options)
    return path


@pytest.fixture(scope="module")
def raw_model(folder, gammas, protons):
    return trained(folder, "raw", gammas, protons, {})


def process(source, config, *options):
    Path("config.json").write_text(json.dumps(config))
    arguments = ["-i", source, "-o", "process.h5", "-c", "config.json", "--overwrite"]
    assert run_command(ProcessorTool, *arguments, "--write-images", *options) == 0
    return "process.h5"


def test_three_interfaces_and_the_output_agree(raw_model, run):
    expected = score_file(raw_model, raw := write_raw("run", run))
    assert run_command(ApplyGNNTool, "-m", raw_model, "-i", raw, "-o", "tool.h5") == 0
    assert run_command(ProcessorTool, *stage_arguments(raw_model, raw, "stage.h5")) == 0
    for found in (*map(subarray_events, ("tool.h5", "stage.h5")), score_file(raw_model, "tool.h5")):
        assert_same_scores(found, expected)


def test_trigger_and_filter_act_as_in_ctapipe_process(raw_model, run):
    config = {
        "SoftwareTrigger": {
            "min_telescopes": 2,
            "min_telescopes_of_type": [["type", "*", 0], ["type", "MST*", 3]],
        },
        "EventTypeFilter": {"allowed_types": ["SUBARRAY"]},
    }
    raw = write_raw("run", run, observed=True, pedestal_every=7)
    apply_file(raw_model, raw, "out.h5", config=config)
    found, expected = (read_table(path, TRIGGER) for path in ("out.h5", process(raw, config)))
    assert 5 < len(found) < 40
    for name in ("event_id", "tels_with_trigger"):
        assert np.array_equal(found[name], expected[name])
    images = [read_table(path, f"{IMAGES}/tel_002")["image"] for path in ("out.h5", "process.h5")]
    assert np.array_equal(*images)
    # ctapipe-process leaves only the observation block to tell the pointing.
    assert_same_scores(score_file(raw_model, "process.h5"), subarray_events("out.h5"))
    with pytest.raises(InputError, match="SoftwareTrigger has no effect on DL1"):
        score_file(raw_model, run, config=config)


def test_the_model_brings_its_calibration_and_trigger(folder, gammas, protons, run, capsys):
    config = LOCAL | {
        "SoftwareTrigger": {"min_telescopes": 3},
        "LocalPeakWindowSum": {"window_width": 5},
    }
    model, raw = trained(folder, "local", gammas, protons, config), write_raw("run", run)
    expected = score_file(model, process(raw, config))
    assert len(expected) < 50
    assert_same_scores(score_file(model, raw), expected)

    other = {"LocalPeakWindowSum": {"window_width": 6}}
    with pytest.raises(InputError, match="window_width is .*6.*the model was trained with .*5"):
        score_file(model, raw, config=other)
    stage = [*stage_arguments(model, raw, "stage.h5"), "--overwrite"]
    assert_refused(capsys, run_command(ProcessorTool, *stage), "LocalPeakWindowSum", code_is=2)
    assert run_command(ProcessorTool, *stage, "-c", "config.json") == 0
    assert_same_scores(subarray_events("stage.h5"), expected)


def test_observed_data_with_two_gains_get_their_pointing_written(raw_model, run):
    raw = write_raw("run", run, observed=True, pedestal_every=4)
    apply_file(raw_model, raw, "out.h5")
    found = subarray_events("out.h5")
    assert len(found) == 60 and not found["GNN_is_valid"][3::4].any()
    assert_same_scores(score_file(raw_model, "out.h5"), found)
    with EventSource("out.h5") as source:
        target, place = tracked(source.subarray), source.subarray.reference_location
        for event in list(source)[::10]:
            expected = target.transform_to(AltAz(obstime=event.trigger.time, location=place))
            pointing = event.monitoring.tel[event.trigger.tels_with_trigger[0]].pointing
            assert abs(pointing.altitude - expected.alt) < 1e-4 * u.deg
            assert abs((expected.az - pointing.azimuth).wrap_at("180d")) < 1e-3 * u.deg


def test_a_monitoring_file_gives_raw_data_their_pointing(raw_model, run):
    with edited(run, "monitoring.h5") as file:
        make_observed(file)
        log = dict(time=START + [-1, 60] * u.s, azimuth=[5, 5] * u.deg, altitude=[71, 71] * u.deg)
        for tel_id in range(1, 6):
            write_table(Table(log), file, f"/dl0/monitoring/telescope/pointing/tel_{tel_id:03d}")
    raw = write_raw("run", run, observed=True, n_events=20)
    found, plain = (score_file(raw_model, raw, monitoring=m) for m in (file.filename, ()))
    assert np.nanmedian(found["GNN_alt"] - plain["GNN_alt"]) == pytest.approx(1, abs=0.1)


def test_a_stream_that_ends_early_is_an_absent_telescope(raw_model, run):
    whole, raw = (
        write_raw("whole", run, observed=True),
        write_raw("cut", run, observed=True, stream_ends=[2, 20]),
    )
    apply_file(raw_model, raw, "out.h5")
    found = score_file(raw_model, "out.h5")
    assert_same_scores(found, subarray_events("out.h5"))
    had_triggered = read_table(run, TRIGGER)["tels_with_trigger"][:, 1] & (np.arange(60) >= 20)
    without = score_file(raw_model, whole, allowed_tels=[1, 3, 4])
    assert_same_scores(found[had_triggered], without[had_triggered])


def test_a_fault_in_writing_leaves_no_output_and_no_provenance(raw_model, run, monkeypatch):
    def fail(*args):
        raise OSError("No space left")

    raw, before = write_raw("run", run), Provenance().as_json()
    monkeypatch.setattr(DataWriter, "__call__", fail)
    with pytest.raises(OSError, match="Is the disk full"):
        apply_file(raw_model, raw, "out.h5")
    assert [path.name for path in Path().iterdir()] == [raw.name]
    assert Provenance().as_json() == before


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (FileNotFoundError(2, "No such file", "drive.txt"), "needs another file.*drive.txt"),
        (UnicodeDecodeError("ascii", b"\xe9", 0, 1, "bad"), "cannot decode the text of its header"),
        (ValueError("drive_report_path must be given"), "drive_report_path.*Check the options"),
    ],
)
def test_a_sources_complaint_is_not_called_damage(raw_model, run, monkeypatch, error, words):
    def fail(*args):
        raise error

    monkeypatch.setattr("raw_source._sampled", fail)
    with pytest.raises(InputError, match=words) as caught:
        score_file(raw_model, write_raw("run", run))
    assert "damaged" not in str(caught.value).partition("':")[2]


def test_a_wrong_option_value_is_named(raw_model, run):
    with pytest.raises(InputError, match="option for reading it is wrong.*wide"):
        config = {"NeighborPeakWindowSum": {"window_width": "wide"}}
        score_file(raw_model, write_raw("run", run), config=config)
