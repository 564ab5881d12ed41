"""The published network of edge convolutions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..events import owners
from ..graphs.batch import Nodes
from .base import Inputs
from .dense import dense
from .ops import group_mean, multiply, sparse
from .published import PublishedNetwork


class EdgeLayer(nn.Module):
    """SiLU of the mean over edges j -> i of ``h(x_i, x_j - x_i)``.

    ``h`` is three times Linear, BatchNorm, SiLU. Its first layer ``[A B]`` is applied to the
    nodes, not the edges, as ``(A - B) x_i + B x_j``.
    """

    def __init__(self, n_in: int, width: int):
        super().__init__()
        self.linears: Any = nn.ModuleList(
            nn.Linear(n, width, bias=False) for n in (2 * n_in, width, width)
        )
        self.norms: Any = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(3))

    def forward(self, x: Tensor, inputs: Inputs) -> Tensor:
        weights = [linear.weight for linear in self.linears]
        mean = partial(multiply, inputs["edge_mean"])
        if self.training:
            edges = _first_layer(x, weights[0], None, inputs)
            following = [partial(dense, weight=weight) for weight in weights[1:]]
            for norm, then in zip(self.norms, [*following, mean]):
                edges = _normalise_and(then, edges, norm)
            return F.silu(edges)
        folded = [_fold(weight, norm) for weight, norm in zip(weights, self.norms)]
        edges = F.silu(_first_layer(x, *folded[0], inputs), inplace=True)
        for weight, bias in folded[1:]:
            edges = dense(edges, weight, bias, "silu")
        return F.silu(mean(edges))


def _first_layer(x: Tensor, weight: Tensor, bias: Tensor | None, inputs: Inputs) -> Tensor:
    own, difference = weight.chunk(2, dim=1)
    both = None if bias is None else torch.cat([bias, torch.zeros_like(bias)])
    ends = dense(x, torch.cat([own - difference, difference]), both)
    return multiply(inputs["edge_ends"], ends.view(-1, weight.shape[0]))


def _fold(weight: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return weight * scale[:, None], norm.bias - norm.running_mean * scale


def _normalise_and(then: Callable[[Tensor], Tensor], edges: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """``then(SiLU(norm(edges)))``, keeping a third of the memory for the backward pass."""
    # The backward pass runs this again, and must not count the batch a second time.
    running = [(None, None), (norm.running_mean, norm.running_var)]

    def step(edges: Tensor) -> Tensor:
        mean, variance = running.pop()
        if mean is None:
            mean, variance = torch.zeros_like(norm.bias), torch.ones_like(norm.bias)
        normalised = F.batch_norm(edges, mean, variance, norm.weight, norm.bias, True)
        return then(F.silu(normalised))

    return checkpoint(step, edges, use_reentrant=False, preserve_rng_state=False)


class EdgeConvNetwork(PublishedNetwork):
    """The published EdgeConv network."""

    nodes_per_pass = 1024

    def __init__(
        self,
        n_telescopes: int,
        tasks: Sequence[str],
        width: int = 96,
        layers: int = 6,
        residual_blocks: int = 2,
    ):
        super().__init__(EdgeLayer, n_telescopes, tasks, width, layers, residual_blocks)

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
