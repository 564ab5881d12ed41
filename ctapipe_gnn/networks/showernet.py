"""The default network: messages between pixels, then attention between images."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.compiled import kernel
from ..core.ragged import owners
from ..errors import InputError
from ..graphs import lattice, stereo
from ..graphs.batch import Graphs, Nodes
from ..graphs.builder import N_IMAGE_FEATURES
from .base import Heads, Inputs, Network, Outputs, in_float32
from .dense import Dense
from .ops import group_mean, max_pool, multiply, sparse

#: the ptr, column and weight of a sparse matrix
Rows = tuple[np.ndarray, np.ndarray, np.ndarray]

_N_MOMENTS = 4
_N_SUMS = 3
_N_HEADS = 4


class Standardise(nn.Module):
    """Features to mean 0 and spread 1. One that never varied in training is switched off."""

    mean: Tensor
    scale: Tensor

    def __init__(self, n_features: int):
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("scale", torch.ones(n_features))

    def fit(self, rows: np.ndarray) -> None:
        spread = rows.std(axis=0, dtype=np.float64)
        self.mean.copy_(torch.from_numpy(rows.mean(axis=0, dtype=np.float64)))
        self.scale.copy_(torch.from_numpy((spread > 1e-5) / np.maximum(spread, 0.1)))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).mul_(self.scale)


class ImageLayer(nn.Module):
    """Each image attends to its partners; a message depends on both and on their geometry."""

    def __init__(self, width: int, dropout: float):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.ends = Dense(width, 2 * width)
        self.pair = Dense(stereo.N_PAIR_FEATURES, width, bias=False)
        self.attention = Dense(width, _N_HEADS)
        self.out = Dense(width, width)
        self.mix = _feed_forward(width, dropout)

    def forward(self, h: Tensor, inputs: Inputs) -> Tensor:
        own, other = self.ends(self.norm(h)).chunk(2, dim=1)
        pairs = self.pair(inputs["pair_x"]) + multiply(inputs["partner"], other)
        message = F.silu(pairs.view(h.shape[0], -1, h.shape[1]) + own[:, None])
        score = self.attention(message.flatten(0, 1)).view(h.shape[0], -1, _N_HEADS)
        weight = (score + inputs["padding"]).softmax(dim=1).to(message.dtype)
        heard = (message.unflatten(2, (_N_HEADS, -1)) * weight[..., None]).sum(dim=1)
        h = h + self.out(heard.flatten(1))
        return h + self.mix(h)


def _feed_forward(width: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width),
        Dense(width, 2 * width, "silu"),
        nn.Dropout(dropout),
        Dense(2 * width, width),
    )


class ShowerNet(Network):
    """The default network. It takes any number of telescopes, of any kinds, in any places."""

    graph_style = "lattice"
    auxiliary_tasks = ("energy", "direction")

    def __init__(
        self,
        n_telescopes: int,
        tasks: Sequence[str],
        pixel_width: int = 48,
        pixel_layers: int = 5,
        image_width: int = 128,
        image_layers: int = 2,
        dropout: float = 0.0,
        directed: bool = True,
    ):
        super().__init__()
        if image_width % _N_HEADS or not image_width * pixel_width:
            raise InputError(f"Give widths above 0, and image_width as a multiple of {_N_HEADS}.")
        self.directed = directed
        self.node_scale = Standardise(lattice.N_FEATURES)
        self.image_scale = Standardise(N_IMAGE_FEATURES)
        self.node_in = Dense(lattice.N_FEATURES, pixel_width)
        self.context = nn.Sequential(
            Dense(N_IMAGE_FEATURES, image_width, "silu"), Dense(image_width, pixel_width)
        )
        self.pixel_layers = nn.ModuleList(
            Dense(_N_MOMENTS * pixel_width, pixel_width, "silu") for _ in range(pixel_layers)
        )
        self.image_in = nn.Sequential(
            Dense((_N_SUMS + 1) * pixel_width + N_IMAGE_FEATURES, image_width, "silu"),
            nn.Dropout(dropout),
            Dense(image_width, image_width),
        )
        self.image_layers = nn.ModuleList(
            ImageLayer(image_width, dropout) for _ in range(image_layers)
        )
        self.image_norm = nn.LayerNorm(image_width)
        self.event_in = Dense(2 * image_width, image_width)
        self.event_mix = _feed_forward(image_width, dropout)
        self.heads = Heads(image_width, tasks)
        self.source = nn.Linear(image_width, 4) if "direction" in tasks else None

    def fit_normalisation(self, samples: Iterable[Graphs]) -> None:
        rows = [(graphs.nodes.x[::8].copy(), graphs.per_graph["image_x"]) for graphs in samples]
        for scale, parts in zip((self.node_scale, self.image_scale), zip(*rows)):
            scale.fit(np.concatenate(parts))

    def node_inputs(self, nodes: Nodes, per_graph: dict[str, np.ndarray], training: bool) -> Inputs:
        n_nodes, n_graphs = len(nodes.x), len(nodes.node_ptr) - 1
        moments: Rows = _moments(
            nodes.edge_ptr, nodes.source, nodes.edge_attr, float(self.directed)
        )
        sums: Rows = _sums(nodes.x, nodes.node_ptr)
        graph, ones = owners(nodes.node_ptr), np.ones(n_nodes, np.float32)
        return dict(
            x=torch.from_numpy(nodes.x),
            image_x=torch.from_numpy(per_graph["image_x"]),
            node_ptr=torch.from_numpy(nodes.node_ptr),
            graph_of_node=sparse(np.arange(n_nodes + 1), graph, ones, n_graphs, training),
            moments=sparse(*moments, n_nodes, training),
            sums=sparse(*sums, n_nodes, training),
        )

    def event_inputs(self, graphs: Graphs, training: bool) -> Inputs:
        partner, ptr = graphs.per_graph["partner"], graphs.graph_ptr
        n_graphs, listed = len(partner), partner.ravel() >= 0
        return dict(
            partner=sparse(
                np.arange(partner.size + 1), partner.ravel() * listed, listed, n_graphs, training
            ),
            pair_x=torch.from_numpy(graphs.per_graph["pair_x"]).flatten(0, 1),
            padding=torch.from_numpy((partner[..., None] < 0) * np.float32(-1e4)),
            frame=torch.from_numpy(graphs.per_graph["frame"]),
            log_light=torch.from_numpy(graphs.per_graph["image_x"][:, :1].copy()),
            graph_ptr=torch.from_numpy(ptr),
            event_mean=group_mean(ptr, np.arange(n_graphs), n_graphs, training),
        )

    def embed(self, inputs: Inputs) -> Tensor:
        image_x = self.image_scale(inputs["image_x"])
        context = multiply(inputs["graph_of_node"], self.context(image_x))
        h = F.silu(self.node_in(self.node_scale(inputs["x"])) + context)
        for layer in self.pixel_layers:
            h = h + layer(multiply(inputs["moments"], h).view(h.shape[0], -1))
        sums = multiply(inputs["sums"], h).view(image_x.shape[0], -1)
        pooled = [max_pool(h, inputs["node_ptr"]), sums, image_x.to(h.dtype)]
        return self.image_in(torch.cat(pooled, dim=1))

    def predict(self, embedded: Tensor, inputs: Inputs) -> Outputs:
        h = embedded.float()
        for layer in self.image_layers:
            h = layer(h, inputs)
        h = self.image_norm(h)
        pooled = [multiply(inputs["event_mean"], h), max_pool(h, inputs["graph_ptr"])]
        event = self.event_in(torch.cat(pooled, dim=1)).float()
        outputs = self.heads(event + self.event_mix(event), inputs.get("tasks"))
        if "log_energy" in outputs:
            light = multiply(inputs["event_mean"], inputs["log_light"])[:, 0]
            outputs["log_energy"] = outputs["log_energy"] + light - 1
        if self.source is not None and "direction" in outputs:
            # The head's own offset has no frame to be in; the images locate the source.
            with in_float32(h):
                outputs["direction"] = _locate(self.source(h), inputs)
        return outputs


def _locate(estimates: Tensor, inputs: Inputs) -> Tensor:
    """The mean of the images' source positions, weighted along and across each one's axis."""
    anchor, axes = inputs["frame"][:, 0], inputs["frame"][:, 1:]
    offset = estimates[:, :2] * torch.linspace(1, 0.2, 2, device=estimates.device)
    point = anchor + (offset[..., None] * axes).sum(dim=1)
    weighted = torch.exp(4 * torch.tanh(estimates[:, 2:] / 4))[..., None] * axes
    precision = (weighted[..., None] * axes[:, :, None]).sum(dim=1)
    pull = (precision * point[:, None]).sum(dim=2)
    totals = multiply(inputs["event_mean"], torch.cat([precision.flatten(1), pull], dim=1))
    a, b, _, d, x, y = totals.unbind(dim=1)
    return torch.stack([d * x - b * y, a * y - b * x], dim=1) / (a * d - b * b)[:, None]


@kernel
def _moments(
    edge_ptr: np.ndarray, source: np.ndarray, direction: np.ndarray, directed: float
) -> Rows:
    """Rows for each node: itself, its neighbours' sum, their gradients along and across."""
    n_nodes = len(edge_ptr) - 1
    ptr = np.zeros(_N_MOMENTS * n_nodes + 1, np.int64)
    column = np.empty(n_nodes + (_N_MOMENTS - 1) * len(source), np.int64)
    weight = np.empty(len(column), np.float32)
    for node in range(n_nodes):
        row, degree = _N_MOMENTS * node, edge_ptr[node + 1] - edge_ptr[node]
        start = ptr[row] + 1
        column[start - 1], weight[start - 1] = node, 1
        for moment in range(_N_MOMENTS):
            ptr[row + 1 + moment] = start + moment * degree
        for offset in range(degree):
            edge, entry = edge_ptr[node] + offset, start + offset
            column[entry] = column[entry + degree] = column[entry + 2 * degree] = source[edge]
            weight[entry] = 0.25
            weight[entry + degree] = 0.4 * directed * direction[edge, 0]
            weight[entry + 2 * degree] = 0.4 * directed * direction[edge, 1]
    return ptr, column, weight


@kernel
def _sums(x: np.ndarray, node_ptr: np.ndarray) -> Rows:
    """Rows for each graph: the mask's sum, the charge-weighted mean, the faint nodes' sum."""
    ptr = np.zeros(_N_SUMS * (len(node_ptr) - 1) + 1, np.int64)
    column, weight = np.empty(2 * len(x), np.int64), np.empty(2 * len(x), np.float32)
    for graph in range(len(node_ptr) - 1):
        start, stop, row = node_ptr[graph], node_ptr[graph + 1], _N_SUMS * graph
        n_mask, charge = 0, 0.0
        for node in range(start, stop):
            n_mask += x[node, 1] > 0
            charge += x[node, 2]
        ptr[row + 1], ptr[row + 3] = 2 * start + n_mask, 2 * stop
        ptr[row + 2] = ptr[row + 1] + stop - start
        per_mask = 0.25 / np.sqrt(n_mask + 1)
        per_faint = 0.2 / np.sqrt(stop - start - n_mask + 10)
        in_mask, faint = ptr[row], ptr[row + 2]
        for node in range(start, stop):
            entry = ptr[row + 1] + node - start
            column[entry], weight[entry] = node, x[node, 2] / charge
            if x[node, 1] > 0:
                column[in_mask], weight[in_mask] = node, per_mask
                in_mask += 1
            else:
                column[faint], weight[faint] = node, per_faint
                faint += 1
    return ptr, column, weight
