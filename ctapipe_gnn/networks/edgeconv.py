"""The published network of edge convolutions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core.ragged import owners
from ..graphs.batch import Nodes
from .base import Inputs
from .dense import dense
from .edge_blocks import mean_in_blocks
from .ops import group_mean, multiply, sparse
from .published import PublishedNetwork
from .silu import silu


class EdgeLayer(nn.Module):
    """SiLU of the mean over edges j -> i of ``h(x_i, x_j - x_i)``.

    ``h`` is three times Linear, BatchNorm, SiLU. Its first layer ``[A B]`` is applied to the
    nodes, not the edges, as ``(A - B) x_i + B x_j``.

    Parameters
    ----------
    n_in, width : int

    Notes
    -----
    Shapes: ``x`` (n_nodes, n_in), ``inputs["edge_ends"]`` (n_edges, 2 n_nodes) and
    ``inputs["edge_mean"]`` (n_nodes, n_edges) give (n_nodes, width).
    """

    def __init__(self, n_in: int, width: int):
        super().__init__()
        self.linears: Any = nn.ModuleList(
            nn.Linear(n, width, bias=False) for n in (2 * n_in, width, width)
        )
        self.norms: Any = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(3))

    def forward(self, x: Tensor, inputs: Inputs) -> Tensor:
        if self.norms[0].training:
            first, *weights = (linear.weight for linear in self.linears)
            mean = mean_in_blocks if x.is_cpu else mean_of_edges
            return silu(mean(_ends(x, first, None), weights, self.norms, inputs))
        folded = [_fold(linear.weight, norm) for linear, norm in zip(self.linears, self.norms)]
        edges = silu(multiply(inputs["edge_ends"], _ends(x, *folded[0])))
        for weight, bias in folded[1:]:
            edges = dense(edges, weight, bias, "silu")
        return silu(multiply(inputs["edge_mean"], edges))


def mean_of_edges(
    ends: Tensor, weights: Sequence[Tensor], norms: Sequence[Any], inputs: Inputs
) -> Tensor:
    """In training, the mean over each node's edges, after a round for each of ``norms``.

    A round is a Linear, BatchNorm and SiLU. The first adds the edge's two ``ends`` in place of the
    Linear, and the others have ``weights``.
    """
    edges = multiply(inputs["edge_ends"], ends)
    for round_, norm in enumerate(norms):
        if round_:
            edges = dense(edges, weights[round_ - 1])
        running = norm.running_mean, norm.running_var
        edges = silu(F.batch_norm(edges, *running, norm.weight, norm.bias, True, norm.momentum))
    return multiply(inputs["edge_mean"], edges)


def _ends(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The first layer's two terms of each node: as an edge's target, and as its source."""
    own, difference = weight.chunk(2, dim=1)
    both = None if bias is None else torch.cat([bias, torch.zeros_like(bias)])
    return dense(x, torch.cat([own - difference, difference]), both).view(-1, weight.shape[0])


def _fold(weight: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return weight * scale[:, None], norm.bias - norm.running_mean * scale


class EdgeConvNetwork(PublishedNetwork):
    """The published EdgeConv network; see `PublishedNetwork` for the parameters."""

    nodes_per_pass = 1024

    def __init__(
        self,
        n_telescopes: int,
        tasks: Sequence[str],
        width: int = 96,
        layers: int = 6,
        residual_blocks: int = 2,
        dropout: float = 0.5,
    ):
        super().__init__(EdgeLayer, n_telescopes, tasks, width, layers, residual_blocks, dropout)

    def node_inputs(self, nodes: Nodes, per_graph: dict[str, np.ndarray], training: bool) -> Inputs:
        n_edges = len(nodes.source)
        ends = np.column_stack([2 * owners(nodes.edge_ptr), 2 * nodes.source + 1]).ravel()
        two_each, ones = 2 * np.arange(n_edges + 1), np.ones(2 * n_edges, np.float32)
        return dict(
            x=torch.from_numpy(nodes.x),
            node_ptr=torch.from_numpy(nodes.node_ptr),
            edge_ends=sparse(two_each, ends, ones, 2 * len(nodes.x), training),
            edge_mean=group_mean(nodes.edge_ptr, np.arange(n_edges), n_edges, training),
        )
