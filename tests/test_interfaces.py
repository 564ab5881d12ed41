"""The tool, the stage and the library give one result, which ctapipe reads."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import tables
from ctapipe.io import EventSource, TableLoader, read_table
from ctapipe.reco import ReconstructionProperty, StereoMeanCombiner
from ctapipe.tools.merge import MergeTool
from ctapipe.tools.process import ProcessorTool
from helpers import (
    IMAGES,
    SCORES,
    TRIGGER,
    assert_refused,
    assert_same_scores,
    edited,
    run_command,
    stage_arguments,
    subarray_events,
)

from ctapipe_gnn import GNNReconstructor, apply_file, load_model, score_file
from ctapipe_gnn.config.settings import TASKS
from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.tools.apply import ApplyGNNTool


def tables_of(path, where="/"):
    with tables.open_file(path) as file:
        return {table._v_pathname: table[:] for table in file.walk_nodes(where, "Table")}


@pytest.mark.parametrize("name", ["stereo", "hybrid", "mono", "tagconv", "edgeconv"])
def test_tool_stage_and_library_agree(models, run, name):
    expected = score_file(models(name), run)
    assert (
        run_command(ApplyGNNTool, "-m", models(name), "-i", run, "-o", "tool.h5", "--chunk-size=7")
        == 0
    )
    # The stage runs behind ctapipe's default cleaning, which is not the model's.
    assert run_command(ProcessorTool, *stage_arguments(models(name), run, "stage.h5")) == 0
    for path in ("tool.h5", "stage.h5"):
        assert_same_scores(found := subarray_events(path), expected)
        for column in ("event_id", "GNN_telescopes", "GNN_trained_on", "GNN_size"):
            np.testing.assert_allclose(found[column], expected[column])
    tool, stage = tables_of("tool.h5", "/dl2/event"), tables_of("stage.h5", "/dl2/event")
    assert set(tool) == {path for path in stage if "/GNN" in path and "service" not in path}
    for path, rows in tool.items():
        assert rows.dtype == stage[path].dtype
        for column in rows.dtype.names:
            np.testing.assert_allclose(rows[column], stage[path][column], rtol=1e-3, atol=1e-3)


def test_rejected_events_have_a_row_and_no_score(scores, run):
    assert np.array_equal(scores["event_id"], read_table(run, TRIGGER)["event_id"])
    valid = scores["GNN_is_valid"]
    assert 0 < valid.sum() < len(valid)
    assert scores["GNN_prediction"].dtype == np.float64
    assert np.array_equal(np.isfinite(scores["GNN_prediction"]), valid)
    assert np.array_equal(scores["GNN_telescopes"].sum(axis=1) >= 2, valid)
    assert not scores["GNN_telescopes"][:, 4].any()


@pytest.mark.parametrize("name", ["hybrid", "mono", "tagconv", "edgeconv"])
@pytest.mark.parametrize("chunk_size", [1, 13])
def test_scores_do_not_depend_on_the_other_events(models, run, name, chunk_size):
    found = score_file(models(name), run, chunk_size=chunk_size)
    assert_same_scores(found, score_file(models(name), run), 1e-5)


@pytest.mark.parametrize("name", ["stereo", "tagconv", "edgeconv"])
def test_bfloat16_changes_scores_a_little(models, run, name):
    low, exact = (score_file(models(name), run, precision=p) for p in ("bfloat16", "float32"))
    assert 0 < np.nanmax(np.abs(low["GNN_prediction"] - exact["GNN_prediction"])) < 0.05


def test_everything_in_the_input_stays(model, run):
    with tables.open_file(run_copy := Path("in.h5"), "w") as file, tables.open_file(run) as source:
        source.root._v_attrs._f_copy(file.root)
        source.root._f_copy_children(file.root, recursive=True)
        file.create_table("/", "users_own", np.zeros(3, [("a", "f4")]))
    apply_file(model, run_copy, "full.h5")
    assert (
        run_command(ApplyGNNTool, "-m", model, "-i", run_copy, "-o", "slim.h5", "--no-images") == 0
    )
    full, slim = tables_of("full.h5"), tables_of("slim.h5")
    for path, rows in tables_of(run_copy).items():
        assert full[path].tobytes() == rows.tobytes()
        assert (path in slim) != path.startswith(IMAGES)
        for column in set(rows.dtype.names) - {"true_image"} if path in slim else ():
            assert slim[path][column].tobytes() == rows[column].tobytes()
    assert Path("slim.h5").stat().st_size < Path("full.h5").stat().st_size / 2
    assert_same_scores(subarray_events("slim.h5"), subarray_events("full.h5"), 0)


@pytest.mark.parametrize(("name", "images"), [("stereo", True), ("mono", True), ("mono", False)])
def test_event_source_and_merge_read_the_output(models, name, images):
    outputs, expected = ["a.h5", "b.h5"], []
    for sample, output in zip(sample_runs("proton"), outputs):
        source = write_dl1([sample], "in.h5", events=slice(20))
        apply_file(models(name), source, output, write_images=images)
        expected += score_file(models(name), source)["GNN_prediction"].tolist()
    assert run_command(MergeTool, *[*outputs, "--output=merged.h5"]) == 0
    with EventSource("merged.h5") as source:
        found = [event.dl2.stereo.particle_type["GNN"].prediction for event in source]
    np.testing.assert_array_equal(found, expected)


def test_mono_has_telescope_tables_and_ctapipes_combination(models, run):
    apply_file(models("mono"), run, "mono.h5")
    with TableLoader("mono.h5") as loader:
        images = loader.read_telescope_events()
    assert len(images) == read_table(run, TRIGGER)["tels_with_trigger"].sum()
    assert set(images["tel_id"][images["GNN_tel_is_valid"]]) == {1, 2, 3, 4}
    combiner = StereoMeanCombiner(prefix="GNN", property=ReconstructionProperty.PARTICLE_TYPE)
    assert_same_scores(read_table("mono.h5", SCORES), combiner.predict_table(images), 1e-12)


def test_a_second_model_goes_beside_the_first_under_another_prefix(models, run, capsys):
    apply_file(models("stereo"), run, "first.h5")
    arguments = ["-m", models("tagconv"), "-i", "first.h5", "-o", "second.h5"]
    assert_refused(
        capsys, run_command(ApplyGNNTool, *arguments), "prefix 'GNN' already", "--prefix"
    )
    assert not Path("second.h5").exists()
    assert run_command(ApplyGNNTool, *arguments, "--prefix=TAG") == 0
    assert {"GNN_prediction", "TAG_prediction"} <= set(subarray_events("second.h5").colnames)
    assert "second.h5" in Path("ctapipe-apply-gnn.provenance.log").read_text()


def test_stage_refuses_without_a_traceback(model, run, capsys):
    apply_file(model, run, "scored.h5")
    assert run_command(ProcessorTool, *[f"--input={run}", "--output=parameters.h5"]) == 0
    with edited(run, "gap.h5") as file:
        file.get_node(f"{IMAGES}/tel_002").remove_row(3)
    cases = [
        (model, "gap.h5", "Use ctapipe-apply-gnn"),
        (model, "parameters.h5", "--write-images"),
        (model, "scored.h5", "prefix 'GNN' already"),
        ("nothing.safetensors", run, "no model file"),
    ]
    for path, source, words in cases:
        code = run_command(ProcessorTool, *stage_arguments(path, source, "out.h5"), "--overwrite")
        assert_refused(capsys, code, words, code_is=2)


@pytest.mark.parametrize("name", ["stereo", "mono"])
@pytest.mark.parametrize("tasks", [TASKS, *combinations(TASKS, 2)])
def test_any_set_of_tasks_loads_without_numbered_columns(models, run, name, tasks):
    apply_file(replace(load_model(models(name)), tasks=tasks), run, "out.h5")
    with TableLoader("out.h5") as loader:
        names = {*loader.read_subarray_events().colnames, *loader.read_telescope_events().colnames}
    assert {"GNN_is_valid", "GNN_telescopes", "GNN_size"} <= names
    assert not [name for name in names if name.startswith("GNN") and name[-1].isdigit()]


@pytest.mark.filterwarnings("ignore:No event is scored")
def test_a_run_without_triggers_merges_in_first_place(model, run, scores):
    with edited(run) as file:
        file.remove_node("/dl1", recursive=True)
        file.remove_node("/simulation/event", recursive=True)
        for table in file.walk_nodes("/", "Table"):
            if "obs_id" in table.colnames:
                table.cols.obs_id[:] += 50_000
    apply_file(model, file.filename, "empty.h5")
    apply_file(model, run, "full.h5")
    assert run_command(MergeTool, "empty.h5", "full.h5", "--output=merged.h5") == 0
    merged, alone = subarray_events("merged.h5"), subarray_events("full.h5")
    assert_same_scores(merged, scores, 0)
    for name in ("true_energy", "true_alt", "event_type", "time"):
        assert (merged[name] == alone[name]).all()


def test_the_stage_takes_any_n_jobs(model, run, scores):
    with EventSource(run) as source:
        stage, found = GNNReconstructor(source.subarray, load_path=model, n_jobs=-1), []
        for event in source:
            stage(event)
            found.append(event.dl2.stereo.energy["GNN"].is_valid)
    assert found == scores["GNN_is_valid"].tolist()
