"""The published network of topology-adaptive graph convolutions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..graphs.batch import Nodes
from .base import Inputs
from .dense import Dense
from .ops import group_mean, multiply
from .published import PublishedNetwork

_HOPS = 2


class TAGLayer(Dense):
    r""":math:`\mathrm{ReLU}(\sum_{k=0}^{2} (D^{-1/2} A D^{-1/2})^k X W_k + b)`, as one product.

    Parameters
    ----------
    n_in, n_out : int

    Notes
    -----
    Shapes: ``x`` (n_nodes, n_in) and ``inputs["adjacency"]`` (n_nodes, n_nodes) give
    (n_nodes, n_out).
    """

    def __init__(self, n_in: int, n_out: int):
        super().__init__((_HOPS + 1) * n_in, n_out, "relu")
        # Each W_k starts as in PyG.
        torch.nn.init.uniform_(self.weight, -(n_in**-0.5), n_in**-0.5)
        torch.nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, inputs: Inputs) -> Tensor:  # type: ignore[override]
        hops = [x]
        for _ in range(_HOPS):
            hops.append(multiply(inputs["adjacency"], hops[-1]))
        return super().forward(hops)


class TAGConvNetwork(PublishedNetwork):
    """The published TAGConv network; see `PublishedNetwork` for the parameters."""

    nodes_per_pass = 2048

    def __init__(
        self,
        n_telescopes: int,
        tasks: Sequence[str],
        width: int = 150,
        layers: int = 6,
        residual_blocks: int = 2,
        dropout: float = 0.5,
    ):
        super().__init__(TAGLayer, n_telescopes, tasks, width, layers, residual_blocks, dropout)

    def node_inputs(self, nodes: Nodes, per_graph: dict[str, np.ndarray], training: bool) -> Inputs:
        # All nodes of a graph have one degree, so the symmetric normalisation is the mean.
        return dict(
            x=torch.from_numpy(nodes.x),
            node_ptr=torch.from_numpy(nodes.node_ptr),
            adjacency=group_mean(nodes.edge_ptr, nodes.source, len(nodes.x), training),
        )
