"""Training an EdgeConv layer on a CPU, in blocks of edges that fit its cache.

A batch's edges take 60 MB a tensor, and torch's operations mostly wait for that memory. Here each
block goes from one BatchNorm to the next at once; only the batch's statistics make them all wait.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from ..core.ragged import slices_within
from .base import Inputs
from .edge_kernels import column_sums, gather, norm_backward, scatter, silu, silu_backward

#: edges times channels
_BLOCK_SIZE = 2**18
_thread_pools = cache(ThreadpoolController)


def mean_in_blocks(
    ends: Tensor, weights: Sequence[Tensor], norms: Sequence[nn.BatchNorm1d], inputs: Inputs
) -> Tensor:
    """`edgeconv.mean_of_edges`, always in float32."""
    gains, biases = (torch.stack([getattr(n, name) for n in norms]) for name in ("weight", "bias"))
    return _MeanOfEdges.apply(inputs, norms, ends.float(), torch.stack([*weights]), gains, biases)


class _MeanOfEdges(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Inputs, norms: Sequence[Any], *tensors: Tensor) -> Tensor:
        ends, weights, gains, biases = (x.detach().numpy() for x in tensors)
        ctx.edges = edges = _Edges(inputs, ends, weights)
        means = edges.forward(gains, biases, norms[0].eps)
        for norm, own in zip(norms, edges.norms):
            unbiased = own.variance * own.count / max(own.count - 1, 1)
            norm.running_mean.lerp_(torch.from_numpy(own.mean).float(), norm.momentum)
            norm.running_var.lerp_(torch.from_numpy(unbiased).float(), norm.momentum)
        return torch.from_numpy(means)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        edges = vars(ctx).pop("edges")  # so that its memory is free for the next layer
        gradients = edges.backward(gradient.contiguous().numpy())
        return None, None, *(torch.from_numpy(each).float() for each in gradients)


class _Norm:
    """BatchNorm as ``y = z * scale + shift``, from the sums of ``z`` and of its square."""

    def __init__(
        self, sums: np.ndarray, count: int, gain: np.ndarray, bias: np.ndarray, eps: float
    ):
        self.count, self.mean = count, sums[0] / count
        self.variance = np.maximum(sums[1] / count - self.mean**2, 0)
        self.spread = np.sqrt(self.variance + eps)
        self.scale = gain / self.spread
        self.forward_terms = np.array([self.scale, bias - self.mean * self.scale], np.float32)

    def backward(self, sums: np.ndarray) -> None:
        """From the sums of y's gradient and of its product with ``z``."""
        self.of_bias, self.of_gain = sums[0], (sums[1] - sums[0] * self.mean) / self.spread
        per_z = self.scale * self.of_gain / self.spread / self.count
        offset = self.scale * self.of_bias / self.count - per_z * self.mean
        self.backward_terms = np.array([self.scale, per_z, offset], np.float32)


class _Edges:
    """One batch in one layer. ``of_x`` is the gradient of ``x``."""

    def __init__(self, inputs: Inputs, ends: np.ndarray, weights: np.ndarray):
        self.ends, self.weights, self.last = ends, weights, len(weights)
        self.pairs = inputs["edge_ends"].column.numpy().reshape(-1, 2)
        self.ones = np.ones(len(self.pairs), np.float32)
        self.targets, self.shares = self.pairs[:, :1] // 2, inputs["edge_mean"].weight.numpy()
        # Blocks of whole graphs share no node, so their threads never write to the same row.
        ptr = inputs["edge_mean"].ptr.numpy()[inputs["node_ptr"].numpy()]
        parts = slices_within(ptr, _BLOCK_SIZE // ends.shape[1])
        self.blocks = [slice(ptr[graphs.start], ptr[graphs.stop]) for graphs in parts]
        self.kept = [self._for_each_edge() for _ in weights]
        self.norms: list[_Norm] = []

    def forward(self, gains: np.ndarray, biases: np.ndarray, eps: float) -> np.ndarray:
        for round_, (gain, bias) in enumerate(zip(gains, biases)):
            sums = self._sum_over_blocks(partial(self._up_to_norm, round_))
            self.norms.append(_Norm(sums, len(self.pairs), gain, bias, eps))
        means = np.zeros((len(self.ends) // 2, self.ends.shape[1]), np.float32)
        self._sum_over_blocks(partial(self._add_to_means, means))
        self.kept.pop()  # making it again costs a tenth of the time, and halves the memory
        return means

    def backward(self, of_means: np.ndarray) -> tuple[np.ndarray, ...]:
        """The gradients of the ends, weights, gains and biases."""
        self.of_y = self._for_each_edge()
        self.kept.append(self._for_each_edge())
        of_ends, of_weights = np.zeros_like(self.ends), np.empty_like(self.weights)
        self.norms[-1].backward(self._sum_over_blocks(partial(self._back_from_means, of_means)))
        for round_ in reversed(range(self.last)):
            sums = self._sum_over_blocks(partial(self._back_from_next, round_))
            self.norms[round_].backward(sums[:2])
            of_weights[round_] = sums[2:]
        self._sum_over_blocks(partial(self._add_to_ends, of_ends))
        of_gains, of_biases = np.stack([(n.of_gain, n.of_bias) for n in self.norms], axis=1)
        return of_ends, of_weights, of_gains, of_biases

    def _for_each_edge(self) -> np.ndarray:
        return np.empty((len(self.pairs), self.ends.shape[1]), np.float32)

    def _z(self, round_: int, block: slice) -> np.ndarray:
        if round_:
            return self.kept[round_ - 1][block]
        return gather(self.ends, self.pairs[block], self.ones[block])

    def _activated(self, round_: int, block: slice) -> np.ndarray:
        return silu(self._z(round_, block), *self.norms[round_].forward_terms)

    def _make_z(self, round_: int, block: slice) -> np.ndarray:
        z = self._z(round_, block)
        if round_:
            np.matmul(self._activated(round_ - 1, block), self.weights[round_ - 1].T, out=z)
        return z

    def _up_to_norm(self, round_: int, block: slice) -> np.ndarray:
        z = self._make_z(round_, block)
        return column_sums(z, z)

    def _add_to_means(self, means: np.ndarray, block: slice) -> int:
        edges = self._activated(self.last, block)
        scatter(edges, self.targets[block], self.shares[block], means)
        return 0

    def _back_from_means(self, of_means: np.ndarray, block: slice) -> np.ndarray:
        self._make_z(self.last, block)
        of_edges = gather(of_means, self.targets[block], self.shares[block])
        return self._back_to_norm(self.last, block, of_edges)[1]

    def _back_from_next(self, round_: int, block: slice) -> np.ndarray:
        of_next = self._of_z(round_ + 1, block)
        activated, sums = self._back_to_norm(round_, block, of_next @ self.weights[round_])
        return np.concatenate([sums, of_next.T @ activated])

    def _back_to_norm(
        self, round_: int, block: slice, gradient: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill ``of_y``. Gives the round's result, and the sums for its BatchNorm."""
        z, of_y = self._z(round_, block), self.of_y[block]
        silu_backward(gradient, z, *self.norms[round_].forward_terms, of_y)
        return gradient, column_sums(of_y, z)

    def _of_z(self, round_: int, block: slice) -> np.ndarray:
        terms = self.norms[round_].backward_terms
        return norm_backward(self.of_y[block], self._z(round_, block), *terms)

    def _add_to_ends(self, of_ends: np.ndarray, block: slice) -> int:
        scatter(self._of_z(0, block), self.pairs[block], self.ones[block], of_ends)
        return 0

    def _sum_over_blocks(self, function: Callable[[slice], Any]) -> Any:
        """On as many threads as torch has, each with one core, and in a fixed order."""
        n_threads = torch.get_num_threads()
        shares = [map(function, self.blocks[thread::n_threads]) for thread in range(n_threads)]
        with (
            _thread_pools().limit(limits=1, user_api="blas"),
            ThreadPoolExecutor(n_threads) as pool,
        ):
            return sum(pool.map(sum, shares))
