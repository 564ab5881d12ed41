"""Moving values between nodes, edges, graphs and events."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.ragged import owners


class Sparse(NamedTuple):
    """A CSR matrix. Training also needs its transpose, so that gradients are gathers too."""

    ptr: Tensor
    column: Tensor
    weight: Tensor
    transposed: Sparse | None = None


def sparse(
    ptr: np.ndarray, column: np.ndarray, weight: np.ndarray, n_columns: int, training: bool
) -> Sparse:
    """The matrix whose row ``r`` has the entries ``ptr[r]:ptr[r + 1]``."""
    weight, transposed = weight.astype(np.float32, copy=False), None
    if training:
        other = scipy.sparse.csr_array((weight, column, ptr), (len(ptr) - 1, n_columns)).tocsc()
        transposed = sparse(other.indptr, other.indices, other.data, len(ptr) - 1, False)
    ptr, column = ptr.astype(np.int64, copy=False), column.astype(np.int64, copy=False)
    return Sparse(
        torch.from_numpy(ptr), torch.from_numpy(column), torch.from_numpy(weight), transposed
    )


def multiply(matrix: Sparse, x: Tensor) -> Tensor:
    """``matrix @ x``."""
    if torch.compiler.is_exporting():
        rows = _owners(matrix.ptr, matrix.column.shape[0])[:, None].expand(-1, x.shape[1])
        terms = x[matrix.column] * matrix.weight[:, None]
        return x.new_zeros(matrix.ptr.shape[0] - 1, x.shape[1]).scatter_add(0, rows, terms)
    if matrix.transposed is not None:
        return _Multiply.apply(x, matrix)
    return _gather_sum(matrix, x)


def _gather_sum(matrix: Sparse, x: Tensor) -> Tensor:
    return F.embedding_bag(
        matrix.column,
        x.contiguous(),
        matrix.ptr,
        mode="sum",
        per_sample_weights=matrix.weight.to(x.dtype),
        include_last_offset=True,
    )


class _Multiply(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Sparse) -> Tensor:
        ctx.transposed = matrix.transposed
        return _gather_sum(matrix, x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _gather_sum(ctx.transposed, gradient), None


def max_pool(x: Tensor, ptr: Tensor) -> Tensor:
    """The largest value of each channel in each group of rows ``ptr[g]:ptr[g + 1]``."""
    if x.requires_grad and not torch.compiler.is_exporting():
        # This remembers the rows, so its backward pass takes a quarter of scatter's.
        rows = torch.arange(len(x), device=x.device)
        values = x if x.is_cpu else x.float()  # CUDA lacks this backward pass in bfloat16
        return F.embedding_bag(rows, values, ptr, mode="max", include_last_offset=True).to(x.dtype)
    groups = _owners(ptr, x.shape[0])[:, None].expand_as(x)
    return x.new_full((ptr.shape[0] - 1, x.shape[1]), -1e30).scatter_reduce(0, groups, x, "amax")


def _owners(ptr: Tensor, n_members: Any) -> Tensor:
    """`ragged.owners` with a length known ahead, so that a GPU need not report it."""
    starts = ptr.new_zeros(n_members + 1).scatter_add(0, ptr[1:], torch.ones_like(ptr[1:]))
    return starts.cumsum(0)[:-1]


def group_mean(ptr: np.ndarray, column: np.ndarray, n_columns: int, training: bool) -> Sparse:
    """The matrix that averages the rows ``column[ptr[g]:ptr[g + 1]]``."""
    weight = (1 / np.maximum(np.diff(ptr), 1)).astype(np.float32)[owners(ptr)]
    return sparse(ptr, column, weight, n_columns, training)
