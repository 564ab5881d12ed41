"""Other projects' files, through the tools. Skipped where they are absent."""

import json
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
import zstandard
from ctapipe.calib import CameraCalibrator
from ctapipe.io import DataWriter, EventSource, TableLoader, read_table
from ctapipe.tools.process import ProcessorTool
from eventio import EventIOFile
from helpers import SCORES, SMALL, TRIGGER, assert_refused, assert_same_scores, run_command

import ctapipe_gnn
from ctapipe_gnn import InputError, score_file
from ctapipe_gnn.config.settings import GraphSettings
from ctapipe_gnn.data.sky import to_offsets
from ctapipe_gnn.graphs.pyg import to_data_list
from ctapipe_gnn.graphs.styles import BUILDERS
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.scoring import graphs_of_event
from ctapipe_gnn.tools.apply import ApplyGNNTool
from ctapipe_gnn.tools.train import TrainGNNTool

GAMMAS = "gamma_diffuse_north_alpha_run10.simtel.zst"
PROTONS = "proton_north_alpha_run1.simtel.zst"
EQUIVALENT = "--EventSource.focal_length_choice=EQUIVALENT"


@pytest.fixture(scope="module")
def north(real_files, folder):
    path = folder / "north.safetensors"
    files = ["--signal", real_files / GAMMAS, "--background", real_files / PROTONS, "-o", path]
    log = f"--provenance-log={folder / 'north.log'}"
    assert run_command(TrainGNNTool, *files, "--max-epochs=2", "--mono", log) == 0
    return path


@pytest.mark.parametrize("name", [GAMMAS, "proton_north_pertel_names_run201.simtel.zst"])
def test_three_interfaces_on_simtel(north, real_files, name):
    expected = score_file(north, real_files / name)
    assert run_command(ApplyGNNTool, "-m", north, "-i", real_files / name, "-o", "tool.h5") == 0
    stage = ["--write-showers", "--reconstructor=GNNReconstructor", "--output=stage.h5"]
    paths = [f"--input={real_files / name}", f"--GNNReconstructor.load_path={north}"]
    assert run_command(ProcessorTool, *[*stage, *paths]) == 0
    for path in ("tool.h5", "stage.h5"):
        assert_same_scores(read_table(path, SCORES), expected)
    assert_same_scores(score_file(north, "tool.h5"), expected)
    with EventSource("tool.h5") as source:
        assert len(list(source)) == len(expected)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_raw_data_keep_the_images_that_ctapipe_calibrates(north, real_files, n_threads):
    ctapipe_gnn.apply_file(north, real_files / GAMMAS, "out.h5", n_threads=n_threads)
    with EventSource(real_files / GAMMAS) as raw, EventSource("out.h5") as written:
        calibrate = CameraCalibrator(raw.subarray)
        for expected, found in zip(raw, written, strict=True):
            calibrate(expected)
            assert found.dl1.tel.keys() == expected.dl1.tel.keys()
            for tel_id, camera in expected.dl1.tel.items():
                assert np.array_equal(found.dl1.tel[tel_id].image, camera.image)


def test_a_fault_on_the_writing_thread_leaves_no_output(north, real_files, monkeypatch):
    def fail(*args):
        raise OSError("No space left")

    monkeypatch.setattr(DataWriter, "__call__", fail)
    with pytest.raises(OSError, match="Is the disk full"):
        ctapipe_gnn.apply_file(north, real_files / GAMMAS, "out.h5", n_threads=2)
    assert not list(Path().iterdir())


def test_raw_data_without_images_draw_no_warning(north, real_files, caplog):
    ctapipe_gnn.apply_file(north, real_files / GAMMAS, "out.h5", write_images=False)
    assert "No processing results" not in caplog.text
    assert read_table("out.h5", SCORES)["GNN_is_valid"].any()


def test_a_run_without_triggers(north, real_files):
    source = real_files / "proton_no_triggers.simtel.zst"
    assert run_command(ApplyGNNTool, "-m", north, "-i", source, "-o", "out.h5") == 0
    with TableLoader("out.h5") as loader:
        assert len(loader.read_subarray_events()) == 0
    with EventSource("out.h5") as events:
        assert not list(events)


@pytest.mark.parametrize("name", [PROTONS, "gamma_hess_20tel.simhess.gz"])
def test_half_a_download(real_files, name):
    data = (real_files / name).read_bytes()
    Path(name).write_bytes(data[: len(data) * 9 // 10])
    with pytest.raises(InputError, match="damaged, incomplete"):
        ctapipe_gnn.train(name, tasks=["energy"], focal_length_choice="EQUIVALENT")


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("gamma_params_only_v1.dl1.h5", [], "--write-images"),
        ("magic_m1_images_custom.h5", [], "--write-images"),
        ("gamma_hess_20tel.simhess.gz", [], EQUIVALENT),
        ("gamma_hess_20tel.simhess.gz", [EQUIVALENT], "UNKNOWN-960PX"),
        ("proton_lst_7987px.simtel.gz", [EQUIVALENT], "7987 pixels"),
    ],
)
def test_refusals(north, real_files, name, options, words, capsys):
    code = run_command(ApplyGNNTool, "-m", north, "-i", real_files / name, "-o", "out.h5", *options)
    assert_refused(capsys, code, words, name)


def test_a_flasher_is_no_gamma(real_files):
    with pytest.raises(InputError, match="No usable events"):
        ctapipe_gnn.train(real_files / "flasher_mst.simtel.zst", tasks=["energy"], mono=True)


def test_a_file_without_true_images(real_files):
    source = real_files / "gamma_hess_20tel.simhess.gz"
    options = dict(focal_length_choice="EQUIVALENT")
    model = ctapipe_gnn.train(source, tasks=["energy"], **options, **SMALL)
    n_events, n_scored = ctapipe_gnn.apply_file(model, source, "out.h5", **options)
    with EventSource("out.h5", **options) as events:
        valid = [event.dl2.stereo.energy["GNN"].is_valid for event in events]
    assert (len(valid), sum(valid)) == (n_events, n_scored) and n_scored > 3


def test_sign_conventions_on_real_gammas(real_files):
    """An image lies from the true source as the true core lies from its telescope."""
    builder, cosines, misses = BUILDERS["lattice"](False, GraphSettings()), [], []
    with EventSource(real_files / GAMMAS) as source:
        calibrate, layout = CameraCalibrator(source.subarray), layouts_of(source.subarray)[0]
        for event in source:
            calibrate(event)
            graphs, shower = graphs_of_event(event, builder, layout), event.simulation.shower
            angles = (np.array([angle.to_value(u.rad)]) for angle in (shower.alt, shower.az))
            [true_source] = to_offsets(graphs.sky_axes, *angles)
            misses.append(np.linalg.norm(graphs.per_graph["frame"][0, 0] - true_source))
            core = [shower.core_x.to_value(u.m), shower.core_y.to_value(u.m), 0]
            for data in to_data_list(graphs, layout):
                telescope = layout.telescopes[layout.tel_ids.tolist().index(data.tel_id)]
                brightest = data.pos[data.x[:, 0].argmax()].numpy()
                seen = np.rad2deg(brightest / telescope.type.focal_length) - true_source
                impact = graphs.sky_axes[0, :2] @ np.subtract(core, telescope.position)
                cosines.append(seen @ impact / np.linalg.norm(seen) / np.linalg.norm(impact))
    assert np.median(cosines) > 0.9
    assert np.median(misses) < 0.3


def test_a_software_trigger_gives_ctapipes_multiplicities(north, real_files):
    stereo = [["type", "*", 0], ["type", "LST*", 2], ["type", "MST*", 3]]
    config = {"SoftwareTrigger": {"min_telescopes": 2, "min_telescopes_of_type": stereo}}
    Path("c.json").write_text(json.dumps(config))
    arguments = ["-i", real_files / PROTONS, "-c", "c.json"]
    assert run_command(ApplyGNNTool, *arguments, "-m", north, "-o", "tool.h5") == 0
    assert run_command(ProcessorTool, *arguments, "-o", "process.h5") == 0
    found, expected = (
        read_table(path, TRIGGER)["tels_with_trigger"] for path in ("tool.h5", "process.h5")
    )
    assert np.array_equal(found, expected) and found.sum() < 15


def test_a_file_cut_between_two_events(north, real_files):
    with EventIOFile(real_files / PROTONS) as file:
        end = [
            each.header.content_address + each.header.content_size
            for each in file
            if each.header.type == 2010
        ][1]
    with zstandard.open(real_files / PROTONS) as whole:
        Path("cut.simtel").write_bytes(whole.read(end))
    with pytest.raises(InputError, match="cut off"):
        score_file(north, "cut.simtel")
