"""Other projects' files, through the tools. Skipped where they are absent."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import angular_separation
from ctapipe.io import EventSource, TableLoader, read_table
from ctapipe.tools.process import ProcessorTool
from helpers import SCORES, SMALL, assert_refused, assert_same_scores, run_command

import ctapipe_gnn
from ctapipe_gnn import InputError, score_file
from ctapipe_gnn.configuration import to_config
from ctapipe_gnn.graphs.builder import GraphBuilder
from ctapipe_gnn.graphs.sky import to_alt_az, to_vectors
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.settings import GraphSettings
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


@pytest.mark.parametrize("name", [GAMMAS, "gamma_hess_20tel.simhess.gz"])
def test_sign_conventions_on_real_gammas(real_files, name):
    """Directions start from where the axes cross, and the ground frame must fit the sky's."""
    with open_input(real_files / name, to_config(None, "EQUIVALENT")) as reader:
        [chunk] = reader.chunks(layouts_of(reader.subarray)[0])
    builder = GraphBuilder("lattice", False, GraphSettings())
    inspected = builder.inspect(chunk.events)
    graphs = builder.build(inspected, inspected.selection.passed)
    truth = chunk.events.records[inspected.selection.passed]
    alt, az = to_alt_az(
        to_vectors(graphs.sky_axes, graphs.per_graph["frame"][graphs.graph_ptr[:-1], 0])
    )
    miss = angular_separation(
        az * u.rad, alt * u.rad, truth["az_deg"] * u.deg, truth["alt_deg"] * u.deg
    )
    assert np.median(miss) < 0.3 * u.deg
    # An image lies from the source in the direction in which the core lies from its telescope.
    assert np.mean(graphs.per_graph["image_x"][:, 16] > 0) > 0.8
