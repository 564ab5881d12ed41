"""The networks against plain PyG and plain torch."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import STEREO, assert_same_scores
from plain_pyg import corresponding, plain_copy
from torch_geometric.data import Batch
from torch_geometric.nn import (
    GCNConv,
    MessagePassing,
    global_add_pool,
    global_max_pool,
    global_mean_pool,
)
from torch_geometric.utils import softmax

import ctapipe_gnn
from ctapipe_gnn.config.settings import TASKS, GraphSettings
from ctapipe_gnn.core.hardware import torch_threads
from ctapipe_gnn.graphs.pyg import to_data_list
from ctapipe_gnn.graphs.styles import BUILDERS
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.networks import PyGNetwork, build_network, edge_blocks, register_network
from ctapipe_gnn.networks.base import to_device
from ctapipe_gnn.networks.dense import dense
from ctapipe_gnn.networks.edgeconv import EdgeLayer, mean_of_edges
from ctapipe_gnn.networks.ops import max_pool
from ctapipe_gnn.networks.silu import silu
from ctapipe_gnn.scorer import Scorer
from ctapipe_gnn.training.objective import losses, total_loss
from ctapipe_gnn.training.optimizer import Muon


def graphs_of(path, tel_ids, style="knn"):
    with open_input(path) as reader:
        layout = layouts_of(reader.subarray, tel_ids)[0]
        [chunk] = reader.chunks(layout)
    builder = BUILDERS[style](len(tel_ids) == 1, GraphSettings(rings=4), sigma=0.4)
    inspected = builder.inspect(chunk.events)
    graphs = builder.build(inspected, inspected.selection.passed)
    return graphs, Batch.from_data_list(to_data_list(graphs, layout))


@pytest.mark.parametrize("kind", ["tagconv", "edgeconv"])
@pytest.mark.parametrize("tel_ids", [STEREO, [5]])
def test_outputs_and_gradients_match_plain_pyg(run, kind, tel_ids):
    torch.manual_seed(0)
    graphs, batch = graphs_of(run, tel_ids)
    ours = build_network(kind, len(tel_ids), ["particle_type"], dict(width=12))
    for parameter in ours.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    plain = plain_copy(ours, kind, len(tel_ids))
    label = torch.arange(len(graphs)) % 2

    torch.manual_seed(1)  # the same dropout for both
    logit = ours(ours.inputs(graphs, training=True))["logit"]
    torch.nn.functional.binary_cross_entropy_with_logits(logit, label.float()).backward()
    torch.manual_seed(1)
    classes = plain(batch)
    torch.nn.functional.cross_entropy(classes, label).backward()
    torch.testing.assert_close(logit, classes[:, 1] - classes[:, 0], atol=2e-3, rtol=0)
    for mine, parts in corresponding(plain, ours):
        if mine.requires_grad:
            expected = torch.cat([part.grad for part in parts], dim=-1)
            assert (mine.grad - expected).norm() <= 0.01 * expected.norm() + 1e-5
        else:
            torch.testing.assert_close(mine, parts[0], atol=1e-5, rtol=1e-4)

    expected = plain.eval()(batch).softmax(dim=1)[:, 1].detach()
    found = torch.from_numpy(ours.eval().infer(graphs)["logit"]).sigmoid().float()
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("n_threads, width", [(1, 16), (3, 13)])
def test_edges_in_blocks_are_those_of_torchs_layers(run, monkeypatch, n_threads, width):
    monkeypatch.setattr(edge_blocks, "_BLOCK_SIZE", 20_000)
    torch.manual_seed(0)
    inputs = build_network("edgeconv", 4, TASKS, {}).inputs(graphs_of(run, STEREO)[0], True)
    n_nodes, layer = len(inputs["x"]), EdgeLayer(3, width)
    for parameter in layer.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    ends, upstream = torch.randn(2 * n_nodes, width) + 2, torch.randn(n_nodes, width)

    def results(mean):
        own = deepcopy(layer)
        weights = [linear.weight for linear in own.linears[1:]]
        means = mean(ends.requires_grad_(), weights, own.norms, inputs)
        gradients = torch.autograd.grad(means, [ends, *weights, *own.norms.parameters()], upstream)
        return means, *gradients, *own.norms.buffers()

    with torch_threads(n_threads):
        first, again = results(edge_blocks.mean_in_blocks), results(edge_blocks.mean_in_blocks)
    assert all(map(torch.equal, first, again))
    with torch_threads(2):  # so that SiLU is torch's
        for found, expected in zip(first, results(mean_of_edges), strict=True):
            assert (found - expected).float().norm() <= 1e-4 * expected.float().norm()


def test_the_fast_silu_and_its_gradient_are_torchs():
    x = torch.cat([torch.linspace(-30, 30, 100_001), torch.tensor([1e4, torch.nan])])
    exact = torch.nn.functional.silu(double := x.double().requires_grad_())
    with torch_threads(1):
        fast = silu(x.requires_grad_())
    assert "_SiLU" in fast.grad_fn.name()
    gradients = (torch.autograd.grad(y[:-2].sum(), of)[0] for y, of in [(fast, x), (exact, double)])
    for found, expected in [(fast, exact), gradients]:
        torch.testing.assert_close(found.double(), expected, atol=5e-6, rtol=1e-6, equal_nan=True)


@pytest.mark.parametrize("n_rows", [1, 32, 700, 4096, 5001])
def test_dense_equals_linear_whatever_the_padding(n_rows):
    torch.manual_seed(n_rows)
    x, weight, bias = (torch.randn(*s, requires_grad=True) for s in [(n_rows, 9), (5, 9), (5,)])
    expected, upstream = torch.nn.functional.silu(x @ weight.T + bias), torch.randn(n_rows, 5)
    with torch.no_grad():
        torch.testing.assert_close(dense(x, weight, bias, "silu"), expected)
    with torch.autocast("cpu", torch.bfloat16):
        low = dense(x, weight, bias, "silu").float()
    gradients = (torch.autograd.grad(y, [x, weight, bias], upstream) for y in (low, expected))
    for found, wanted in [(low, expected), *zip(*gradients)]:
        assert (found - wanted).norm() < 0.03 * wanted.norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("training", [True, False])
def test_max_pool_with_values_of_both_signs(dtype, training):
    x = (torch.randn(100, 37, generator=torch.Generator().manual_seed(0)) - 1).to(dtype)
    expected = torch.stack([part.amax(dim=0) for part in x.split([1, 2, 97])])
    assert torch.equal(max_pool(x.requires_grad_(training), torch.tensor([0, 1, 3, 100])), expected)


@pytest.mark.parametrize("name", ["showernet", "tagconv", "edgeconv"])
def test_a_step_on_another_device_never_looks_at_values(run, name, monkeypatch):
    """Meta tensors have none, so whatever would make a GPU wait, or stays behind, raises."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda kind: False)  # it knows no "meta"
    device, network = torch.device("meta"), build_network(name, len(STEREO), TASKS, {})
    graphs = graphs_of(run, STEREO, network.graph_style)[0]
    targets = {key: torch.ones(len(graphs)) for key in ("is_signal", "weight", "known")}
    targets.update(log_energy=torch.ones(len(graphs)), direction=torch.ones(len(graphs), 2))
    batch = to_device(dict(targets=targets, inputs=network.inputs(graphs, True)), device)
    total_loss(losses(network.to(device)(batch["inputs"]), batch["targets"]), 1).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())
    with torch.inference_mode():
        outputs = network.eval()(to_device(network.inputs(graphs), device))
    assert all(values.is_meta and len(values) == len(graphs) for values in outputs.values())


def test_scoring_on_another_device_leaves_the_callers_model_where_it_is(model, run, scores):
    model = ctapipe_gnn.load_model(model)
    with open_input(run) as reader:
        scorer = Scorer(model, reader.subarray, device="meta")
    assert all(weights.is_meta for weights in scorer.network.state_dict().values())
    assert_same_scores(ctapipe_gnn.score_file(model, run, device="cpu"), scores)


@pytest.mark.parametrize("n_parts", [1, 3])
def test_muon_steps_like_torchs(n_parts):
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(16, 40), (40, 16)]]
    theirs = [torch.nn.Parameter(p.detach().clone()) for p in ours]
    reference = torch.optim.Muon(theirs, 0.01, 0.1, adjust_lr_fn="match_rms_adamw")
    optimizers = Muon(ours, 0.01, 0.1, torch.float32, ThreadPoolExecutor(), n_parts), reference
    for _ in range(3):
        for mine, other in zip(ours, theirs):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_a_users_network_trains_and_loads_by_name(gammas, protons, run):
    @register_network("one_gcn")
    class OneGCN(PyGNetwork):
        def __init__(self, n_telescopes, tasks, width=4):
            super().__init__(tasks, width)
            self.layer = GCNConv(3, width)

        def embed_graphs(self, data):
            return global_mean_pool(self.layer(data.x, data.edge_index), data.batch)

    options = dict(architecture="one_gcn", network_options=dict(width=8), max_epochs=1)
    model = ctapipe_gnn.train(gammas, protons, "own.safetensors", **options)
    loaded = ctapipe_gnn.score_file("own.safetensors", run)["GNN_prediction"]
    np.testing.assert_array_equal(loaded, ctapipe_gnn.score_file(model, run)["GNN_prediction"])
    assert np.nanstd(loaded) > 0


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("ctapipe_gnn.tools.train, ctapipe_gnn.tools.apply", "torch"),
        # ctapipe.reco itself imports torch, through scikit-learn's list of estimators.
        ("ctapipe_gnn.reconstructor", "ctapipe_gnn.data.layout"),
        ("ctapipe_gnn.training.fit", "ctapipe_gnn.evaluation"),
        ("ctapipe_gnn.evaluation.report", "ctapipe_gnn.training"),
    ],
)
def test_imports_stay_apart(module, unwanted):
    code = f"import sys, {module}; sys.exit('{unwanted}' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


class PlainPixelConv(MessagePassing):
    def __init__(self, ours):
        super().__init__(aggr="sum")
        self.n_sent = ours.n_sent
        sent, *self.weights, kept = ours.weight.tensor_split(
            [n * ours.n_sent for n in (1, 2, 3, 4)], 1
        )
        self.own = torch.cat([sent, kept], dim=1)
        self.bias = ours.bias

    def forward(self, h, edge_index, edge_attr):
        heard = self.propagate(edge_index, h=h[:, : self.n_sent], edge_attr=edge_attr)
        return h + torch.nn.functional.silu(h @ self.own.T + heard + self.bias)

    def message(self, h_j, edge_attr):
        summed, along, across = (h_j @ weight.T for weight in self.weights)
        return 0.25 * summed + 0.4 * (edge_attr[:, :1] * along + edge_attr[:, 1:] * across)


class PlainImageAttention(MessagePassing):
    def __init__(self, ours):
        super().__init__(aggr="sum")
        self.ours = ours

    def forward(self, h, edge_index, pair_x):
        own, other = self.ours.ends(self.ours.norm(h)).chunk(2, dim=1)
        h = h + self.ours.out(self.propagate(edge_index, own=own, other=other, pair_x=pair_x))
        return h + self.ours.mix(h)

    def message(self, own_i, other_j, pair_x, index):
        message = torch.nn.functional.silu(own_i + other_j + self.ours.pair(pair_x))
        weight = softmax(self.ours.attention(message), index)
        return message * weight.repeat_interleave(message.shape[1] // 4, dim=1)


@pytest.mark.parametrize("message_width", [0, 3])
def test_the_default_layers_match_plain_message_passing(run, message_width):
    torch.manual_seed(0)
    graphs, batch = graphs_of(run, STEREO, "lattice")
    options = dict(pixel_width=8, image_width=16, message_width=message_width)
    network = build_network("showernet", 4, TASKS, options)
    inputs, partner = network.inputs(graphs, training=True), graphs.per_graph["partner"]
    h = torch.randn(batch.num_nodes, 8, requires_grad=True)
    images = torch.randn(batch.num_graphs, 16, requires_grad=True)
    conv, attention = network.pixel_layers[0], network.image_layers[0]
    target, column = np.nonzero(partner >= 0)
    pairs = torch.tensor(np.stack([partner[target, column], target]))
    pair_x = torch.tensor(graphs.per_graph["pair_x"][target, column])

    def total(weight):
        return global_add_pool(
            weight[:, None] * torch.cat([h, h.new_ones(len(h), 1)], 1), batch.batch
        )

    feature = dict(zip(graphs.feature_names, batch.x.T))
    mask, faint, light = map(
        total, (feature["in_mask"], 1 - feature["in_mask"], feature["share_of_peak"])
    )
    pooled = [
        global_max_pool(h, batch.batch),
        0.25 * mask[:, :-1] / (mask[:, -1:] + 1).sqrt(),
        light[:, :-1] / light[:, -1:],
        0.2 * faint[:, :-1] / (faint[:, -1:] + 10).sqrt(),
    ]
    cases = [
        (h, conv(h, inputs["moments"]), PlainPixelConv(conv)(h, batch.edge_index, batch.edge_attr)),
        (h, network.pooling(h, inputs["sums"], inputs["node_ptr"]), torch.cat(pooled, dim=1)),
        (
            images,
            attention(images, inputs["partner"], inputs["pair_x"], inputs["padding"]),
            PlainImageAttention(attention)(images, pairs, pair_x),
        ),
    ]
    for x, *results in cases:
        torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)
        gradients = [torch.autograd.grad(each.square().sum(), x)[0] for each in results]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("activation", [None, "relu", "silu"])
def test_torch_still_has_its_private_onednn_product(monkeypatch, activation):
    """If this fails, replace the call in networks/dense.py before raising the bound on torch."""
    monkeypatch.setattr("ctapipe_gnn.networks.dense.USES_ONEDNN", True)
    x, weight, bias = torch.randn(700, 9), torch.randn(5, 9), torch.randn(5)
    expected = dense(x, weight, bias, activation)
    with torch.no_grad():
        torch.testing.assert_close(dense(x, weight, bias, activation), expected)


def test_muon_leaves_frozen_weights_alone():
    learning, frozen = (torch.nn.Parameter(torch.ones(16, 16), wanted) for wanted in (True, False))
    learning.grad = torch.eye(16)
    Muon([learning, frozen], 0.1, 0.5, torch.float32).step()
    assert (frozen == 1).all() and (learning < 1).all()
