import matplotlib.pyplot as plt
import numpy as np
import pytest
from ctapipe.io import EventSource

from ctapipe_gnn import event_graphs, load_model
from ctapipe_gnn.evaluation import pictures


@pytest.fixture(scope="module")
def event(run, scores):
    with EventSource(run) as source:
        yield next(e for e in source if scores["GNN_is_valid"][e.count]), source.subarray
    plt.close("all")


@pytest.mark.parametrize("name", ["stereo", "edgeconv"])
def test_pictures_show_the_models_graphs(models, event, name):
    graphs = {n: g for n, g in event_graphs(*event, models(name)).items() if g.num_nodes > 1}
    figure = pictures.plot_event_graphs(*event, models(name))
    for axes, graph in zip(figure.axes, graphs.values()):
        assert len(axes.collections[-2].get_segments()) == graph.num_edges
        np.testing.assert_allclose(axes.collections[-1].get_offsets(), graph.pos, atol=1e-6)

    importance = pictures.pixel_importance(*event, models(name))
    assert list(importance) == list(graphs)
    for tel_id, graph in graphs.items():
        assert importance[tel_id].any()
        assert set(np.flatnonzero(importance[tel_id])) <= set(graph.pixel.tolist())
    shown = pictures.plot_pixel_importance(*event, models(name)).axes[0].collections[0].get_array()
    np.testing.assert_allclose(shown, next(iter(importance.values())))


def test_training_curves(model):
    line = pictures.plot_training_curves(model).axes[0].lines[1]
    assert list(line.get_ydata()) == [
        r["validation_loss"] for r in load_model(model).record["history"]
    ]
