import numpy as np
import pytest
from helpers import run_command

from ctapipe_gnn import Scorer, load_model
from ctapipe_gnn.export import onnx_inputs
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.tools.export import ExportGNNTool

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("name", ["stereo", "mono", "tagconv", "edgeconv"])
def test_onnxruntime_gives_the_same_scores_for_any_batch(models, run, name):
    assert run_command(ExportGNNTool, "--model", models(name), "--output", "network.onnx") == 0
    model, session = load_model(models(name)), onnxruntime.InferenceSession("network.onnx")
    with open_input(run) as reader:
        [chunk] = reader.chunks(Scorer(model, reader.subarray, device="cpu").layout)
    inspected = model.builder.inspect(chunk.events)
    passed = inspected.selection.passed
    for n_events in (1, 2, 17):
        graphs = model.builder.build(inspected, passed & (np.cumsum(passed) <= n_events))
        expected = model.network.infer(graphs)
        for name, found in zip(expected, session.run(list(expected), onnx_inputs(model, graphs))):
            np.testing.assert_allclose(found, expected[name], atol=1e-4)
