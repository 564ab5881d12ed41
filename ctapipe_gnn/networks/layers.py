"""The layers of the default network."""

import numpy as np
import torch
from torch import Tensor, nn

from ..core.compiled import kernel
from ..graphs.batch import Nodes
from .dense import Dense
from .ops import Sparse, max_pool, multiply, sparse
from .silu import silu

#: the ptr, column and weight of a sparse matrix
_Rows = tuple[np.ndarray, np.ndarray, np.ndarray]

N_ATTENTION_HEADS = 4
#: A node itself, its neighbours' sum, and their gradients along and across the axis.
_N_MOMENTS = 4
#: These weights keep a typical node's or graph's sums near the size of one term.
_SUM_WEIGHT, _GRADIENT_WEIGHT = 0.25, 0.4
_MASK_WEIGHT, _FAINT_WEIGHT, _FAINT_FLOOR = 0.25, 0.2, 10
_N_SUMS = 3
#: A feature with less spread never varied; one with little is not blown up beyond the floor.
_NO_SPREAD, _SPREAD_FLOOR = 1e-5, 0.1


class Standardise(nn.Module):
    """Features to mean 0 and spread 1. One that never varied in training is switched off.

    Parameters
    ----------
    n_features : int
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, n_features: int):
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("scale", torch.ones(n_features))

    def fit(self, rows: np.ndarray) -> None:
        spread = rows.std(axis=0, dtype=np.float64)
        self.mean.copy_(torch.from_numpy(rows.mean(axis=0, dtype=np.float64)))
        self.scale.copy_(
            torch.from_numpy((spread > _NO_SPREAD) / np.maximum(spread, _SPREAD_FLOOR))
        )

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).mul_(self.scale)


class PixelConv(Dense):
    r"""A residual convolution on the camera's lattice, to first order in the direction.

    .. math:: h_i' = h_i + \mathrm{SiLU}\Big(W_0 h_i + \sum_{j \to i}
        (0.25\, W_1 + 0.4\, a_{ji} W_2 + 0.4\, c_{ji} W_3)\, h_j + b\Big)

    :math:`(a_{ji}, c_{ji})` is the step to the neighbour along and across the image's axis, in
    pixels. The sums come first and are one sparse product, so no value is kept for each edge.

    Parameters
    ----------
    width : int
    n_sent : int
        Only the first so many channels of :math:`h_j` are sent.

    Notes
    -----
    Shapes: ``h`` (n_nodes, width) and the matrix from `operator` give (n_nodes, width).
    """

    def __init__(self, width: int, n_sent: int):
        super().__init__(width + (_N_MOMENTS - 1) * n_sent, width, "silu")
        self.n_sent = n_sent

    @staticmethod
    def operator(nodes: Nodes, directed: bool, training: bool) -> Sparse:
        """The (4 n_nodes, n_nodes) matrix of the four terms, which all layers share."""
        gradient_weight = _GRADIENT_WEIGHT if directed else 0.0
        rows: _Rows = _moments(nodes.edge_ptr, nodes.source, nodes.edge_attr, gradient_weight)
        return sparse(*rows, len(nodes.x), training)

    def forward(self, h: Tensor, operator: Sparse) -> Tensor:  # type: ignore[override]
        n_kept = h.shape[1] - self.n_sent
        sent, *kept = h.split([self.n_sent, n_kept], dim=1) if n_kept else [h]
        return h + super().forward([multiply(operator, sent).view(h.shape[0], -1), *kept])


class ImagePooling(nn.Module):
    r"""Four summaries of each image's nodes, side by side.

    .. math:: \max_i h_i, \quad \frac{0.25}{\sqrt{|M| + 1}} \sum_{i \in M} h_i, \quad
        \frac{\sum_i q_i h_i}{\sum_i q_i}, \quad \frac{0.2}{\sqrt{|F| + 10}} \sum_{i \in F} h_i

    :math:`M` is the mask, :math:`F` the other nodes, and :math:`q` the charge.

    Notes
    -----
    Shapes: ``h`` (n_nodes, width), the matrix from `operator` and ``node_ptr`` (n_images + 1)
    give (n_images, 4 width).
    """

    n_summaries = 1 + _N_SUMS

    @staticmethod
    def operator(
        in_mask: np.ndarray, charge: np.ndarray, node_ptr: np.ndarray, training: bool
    ) -> Sparse:
        """The (3 n_images, n_nodes) matrix of the three sums."""
        rows: _Rows = _sums(in_mask > 0, charge.copy(), node_ptr)
        return sparse(*rows, len(charge), training)

    def forward(self, h: Tensor, operator: Sparse, node_ptr: Tensor) -> Tensor:
        maxima = max_pool(h, node_ptr)
        return torch.cat([maxima, multiply(operator, h).view(maxima.shape[0], -1)], dim=1)


class ImageAttention(nn.Module):
    r"""Each image attends to its partners, itself among them.

    .. math:: m_{ji} = \mathrm{SiLU}(A \bar h_i + B \bar h_j + C p_{ji}), \quad
        u_i = h_i + W \sum_{j \to i} \mathrm{softmax}_j(a\, m_{ji})\, m_{ji}, \quad
        h_i' = u_i + \mathrm{MLP}(\bar u_i)

    A bar is a layer normalisation, and :math:`p` are the pair's features. Each of four heads has
    its own softmax and a quarter of the channels.

    Parameters
    ----------
    width, n_pair_features : int
    dropout : float

    Notes
    -----
    Shapes: ``h`` (n_images, width), ``partner`` (n_images k, n_images), ``pair_x``
    (n_images k, n_pair_features) and ``padding`` (n_images, k, 1) give (n_images, width).
    ``padding`` is 0 for a partner, and very negative where an image has fewer than k.
    """

    def __init__(self, width: int, n_pair_features: int, dropout: float):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.ends = Dense(width, 2 * width)
        self.pair = Dense(n_pair_features, width, bias=False)
        self.attention = Dense(width, N_ATTENTION_HEADS)
        self.out = Dense(width, width)
        self.mix = feed_forward(width, dropout)

    def forward(self, h: Tensor, partner: Sparse, pair_x: Tensor, padding: Tensor) -> Tensor:
        own, other = self.ends(self.norm(h)).chunk(2, dim=1)
        pairs = self.pair(pair_x) + multiply(partner, other)
        message = silu(pairs.view(h.shape[0], -1, h.shape[1]) + own[:, None])
        score = self.attention(message.flatten(0, 1)).view(h.shape[0], -1, N_ATTENTION_HEADS)
        weight = (score + padding).softmax(dim=1).to(message.dtype)
        heard = (message.unflatten(2, (N_ATTENTION_HEADS, -1)) * weight[..., None]).sum(dim=1)
        h = h + self.out(heard.flatten(1))
        return h + self.mix(h)


def feed_forward(width: int, dropout: float) -> nn.Module:
    """A transformer's two-layer block, for (n, width)."""
    return nn.Sequential(
        nn.LayerNorm(width),
        Dense(width, 2 * width, "silu"),
        nn.Dropout(dropout),
        Dense(2 * width, width),
    )


@kernel
def _moments(
    edge_ptr: np.ndarray, source: np.ndarray, direction: np.ndarray, gradient_weight: float
) -> _Rows:
    n_nodes = len(edge_ptr) - 1
    ptr = np.zeros(_N_MOMENTS * n_nodes + 1, np.int64)
    column = np.empty(n_nodes + (_N_MOMENTS - 1) * len(source), np.int64)
    weight = np.empty(len(column), np.float32)
    for node in range(n_nodes):
        row, degree = _N_MOMENTS * node, edge_ptr[node + 1] - edge_ptr[node]
        itself = ptr[row]
        column[itself], weight[itself] = node, 1
        for moment in range(_N_MOMENTS):
            ptr[row + 1 + moment] = itself + 1 + moment * degree
        for offset in range(degree):
            edge, summed = edge_ptr[node] + offset, itself + 1 + offset
            along, across = summed + degree, summed + 2 * degree
            column[summed] = column[along] = column[across] = source[edge]
            weight[summed] = _SUM_WEIGHT
            weight[along] = gradient_weight * direction[edge, 0]
            weight[across] = gradient_weight * direction[edge, 1]
    return ptr, column, weight


@kernel
def _sums(in_mask: np.ndarray, charge: np.ndarray, node_ptr: np.ndarray) -> _Rows:
    ptr = np.zeros(_N_SUMS * (len(node_ptr) - 1) + 1, np.int64)
    column, weight = np.empty(2 * len(charge), np.int64), np.empty(2 * len(charge), np.float32)
    for graph in range(len(node_ptr) - 1):
        start, stop, row = node_ptr[graph], node_ptr[graph + 1], _N_SUMS * graph
        n_mask, total = in_mask[start:stop].sum(), charge[start:stop].sum()
        # The next free entry in each of the graph's three rows.
        masked, weighted = ptr[row], ptr[row] + n_mask
        faint = weighted + stop - start
        ptr[row + 1], ptr[row + 2], ptr[row + 3] = weighted, faint, 2 * stop
        per_mask = _MASK_WEIGHT / np.sqrt(n_mask + 1)
        per_faint = _FAINT_WEIGHT / np.sqrt(stop - start - n_mask + _FAINT_FLOOR)
        for node in range(start, stop):
            column[weighted], weight[weighted] = node, charge[node] / total
            weighted += 1
            if in_mask[node]:
                column[masked], weight[masked] = node, per_mask
                masked += 1
            else:
                column[faint], weight[faint] = node, per_faint
                faint += 1
    return ptr, column, weight
