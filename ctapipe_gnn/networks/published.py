"""What the two networks of Glombitza et al. (2023) share: the tower's pooling and the head."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..graphs.features import PUBLISHED_FEATURES
from .base import Heads, Inputs, Network, Outputs
from .ops import max_pool


class ResidualBlock(nn.Module):
    """``SiLU(x + f(x))`` with ``f`` twice Linear, SiLU, BatchNorm."""

    def __init__(self, width: int):
        super().__init__()
        self.f = nn.Sequential()
        for _ in range(2):
            self.f += nn.Sequential(
                nn.Linear(width, width, bias=False), nn.SiLU(), nn.BatchNorm1d(width)
            )

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x + self.f(x))


class PublishedNetwork(Network):
    """One tower of graph layers for all telescopes, whose pooled outputs are concatenated.

    Parameters
    ----------
    layer : callable
        Makes a graph layer from its input and output widths.
    n_telescopes : int
    tasks : sequence of str
    width, layers : int
        Of the tower.
    residual_blocks : int
        Of the head.
    dropout : float
        In the head.
    """

    def __init__(
        self,
        layer: Callable[[int, int], nn.Module],
        n_telescopes: int,
        tasks: Sequence[str],
        width: int,
        layers: int,
        residual_blocks: int,
        dropout: float,
    ):
        super().__init__()
        n_in = len(PUBLISHED_FEATURES)
        self.tower = nn.ModuleList(layer(width if n else n_in, width) for n in range(layers))
        self.n_joined = layers * width * n_telescopes
        self.body = nn.Sequential(
            nn.BatchNorm1d(self.n_joined), nn.Dropout(dropout), nn.Linear(self.n_joined, width)
        )
        for _ in range(residual_blocks):
            self.body += nn.Sequential(ResidualBlock(width), nn.Dropout(dropout))
        self.heads = Heads(width, tasks)

    def embed(self, inputs: Inputs) -> Tensor:
        x, pooled = inputs["x"], []
        for layer in self.tower:
            x = layer(x, inputs)
            pooled.append(max_pool(x, inputs["node_ptr"]))
        return torch.cat(pooled, dim=1)

    def predict(self, embedded: Tensor, inputs: Inputs) -> Outputs:
        return self.heads(self.body(embedded.reshape(-1, self.n_joined)))
