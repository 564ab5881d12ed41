"""What a training does to its batches: views, parts, and BatchNorm's statistics."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import STEREO

from ctapipe_gnn.config.settings import TASKS, GraphSettings
from ctapipe_gnn.data.layout import Layout
from ctapipe_gnn.data.sky import to_offsets
from ctapipe_gnn.graphs.styles import BUILDERS
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.networks import build_network
from ctapipe_gnn.training.batch_norm import batch_norms, estimate_statistics
from ctapipe_gnn.training.parts import forward_in_parts


@pytest.fixture(scope="module")
def events(run):
    with open_input(run) as reader:
        [chunk] = reader.chunks(layouts_of(reader.subarray, STEREO)[0])
    return chunk.events


def build(events, style, view=0):
    builder = BUILDERS[style](False, GraphSettings(rings=2))
    inspected = builder.inspect(events)
    return builder.build(inspected, inspected.selection.passed, np.full(len(events), view))


@pytest.mark.parametrize("view", range(1, 8))
def test_a_view_turns_cameras_array_and_sky_alike(events, view):
    plain, turned = build(events, "knn"), build(events, "knn", view)
    source = np.full((2, len(plain)), [[1.21], [0.02]])
    matrix = np.diag([1, -1 if view % 2 else 1]) @ np.linalg.matrix_power(
        [[0, 1], [-1, 0]], view // 2
    )
    np.testing.assert_allclose(
        to_offsets(turned.sky_axes, *source), to_offsets(plain.sky_axes, *source) @ matrix, 1e-5
    )
    places = events.layout.arrays.position @ plain.sky_axes[0, :2].T
    images = [np.split(each.nodes.x, each.nodes.node_ptr[1:-1]) for each in (plain, turned)]
    for graph, tel in enumerate(plain.telescope):
        nearest = np.linalg.norm(places - places[tel] @ matrix, axis=1).argmin()
        before, after = images[0][graph], images[1][graph - tel + nearest]
        np.testing.assert_allclose(after, np.hstack([before[:, :2] @ matrix, before[:, 2:]]))


def test_an_array_without_symmetry_is_not_turned(events):
    first, *others = events.layout.telescopes
    moved = replace(first, position=np.add(first.position, [50, 20, 0]))
    events = replace(events, layout=Layout((moved, *others)))
    for view in range(1, 8):
        assert np.array_equal(build(events, "knn", view).nodes.x, build(events, "knn").nodes.x)


@pytest.mark.parametrize("n_parts", [2, 5, 1000])
def test_parts_give_the_outputs_and_gradients_of_the_whole_batch(events, n_parts):
    torch.manual_seed(0)
    graphs, network = build(events, "lattice"), build_network("showernet", 4, TASKS, {})
    network.node_in.requires_grad_(False)
    learning = [each for each in network.parameters() if each.requires_grad]
    parts = [network.inputs(part, True) for part in graphs.split(n_parts)]
    assert 1 < len(parts) <= n_parts
    results = []
    with ThreadPoolExecutor(2) as pool:
        for outputs in (
            network(network.inputs(graphs, True)),
            forward_in_parts(network, parts, pool),
        ):
            loss = sum(values.square().mean() for values in outputs.values())
            results.append((outputs, torch.autograd.grad(loss, learning)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["tagconv", "edgeconv"])
def test_statistics_are_those_of_the_batches_without_dropout(events, name):
    torch.manual_seed(0)
    network = build_network(name, 4, TASKS, dict(width=8, layers=2))
    batches = [network.inputs(part) for part in build(events, "knn").split(2)]
    for layer in batch_norms(network):
        layer.running_mean.fill_(100)
    last, seen = batch_norms(network)[-1], []
    last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    estimate_statistics(network, batches)
    torch.testing.assert_close(last.running_mean, (seen[0].mean(0) + seen[1].mean(0)) / 2)
    assert (last.running_var >= 0.999 * (seen[0].var(0) + seen[1].var(0)) / 2).all()
    for layer in batch_norms(network):
        assert layer.running_mean.max() < 10 and layer.momentum == 0.1 and not layer.training
    estimate_statistics(network.train(), batches)
    assert torch.equal(seen[0], seen[2])


def test_a_channel_that_rarely_fires_is_not_blown_up():
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(3))
    batches = torch.randn(50, 100, 3, generator=torch.Generator().manual_seed(0))
    batches[..., 1:] = 0
    batches[7, 0, 1] = 5
    estimate_statistics(network, batches)
    assert network[0].running_var[0].item() == pytest.approx(1, abs=0.05)
    assert network(torch.full((1, 3), 5.0)).max() < 1.05 * 100**0.5
