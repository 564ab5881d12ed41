"""Linear layers for a number of rows that changes with every batch.

On the CPU, oneDNN runs the bfloat16 products of training, and is twice as fast as torch's default
for the float32 ones of scoring on AMD processors with AVX-512; without that, it is slower.
It compiles and keeps a kernel for each new shape, a millisecond each time. So rows are padded to
one of a few counts.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .silu import silu

Activation = Literal["relu", "silu"] | None
_FUSED = {None: "none", "relu": "relu", "silu": "swish"}
USES_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
#: With fewer rows, as of a single event, one plain product is fastest.
_MIN_LONG_ROWS = 512
#: Up to here, copying all rows costs less than a second product for the last few.
_MAX_COPIED_ROWS = 4096


def dense(
    x: Tensor | Sequence[Tensor],
    weight: Tensor,
    bias: Tensor | None = None,
    activation: Activation = None,
) -> Tensor:
    """``activation(x @ weight.T + bias)`` for a two-dimensional ``x``, or blocks of its columns."""
    blocks = [x] if isinstance(x, Tensor) else x
    on_cpu = weight.is_cpu and not torch.compiler.is_exporting()
    is_long = on_cpu and blocks[0].shape[0] >= _MIN_LONG_ROWS
    if on_cpu and torch.is_autocast_enabled("cpu"):
        x = _Linear.apply(_joined(blocks).bfloat16(), weight, bias)
    elif is_long and USES_ONEDNN and not torch.is_grad_enabled():
        # torch has no public way to ask for oneDNN in float32.
        product, x = torch.ops.mkldnn._linear_pointwise, _joined(blocks)
        return product(_padded(x), weight.contiguous(), bias, _FUSED[activation], [], "")[: len(x)]
    elif is_long and len(blocks) > 1:
        # A product for each block costs less than copying them together.
        weights = weight.split([block.shape[1] for block in blocks], dim=1)
        x = F.linear(blocks[0], weights[0], bias)
        for block, own in zip(blocks[1:], weights[1:]):
            x.addmm_(block, own.T)
    else:
        x = F.linear(_joined(blocks), weight, bias)
    if activation == "relu":
        return F.relu(x, inplace=not x.requires_grad)
    return silu(x) if activation else x


class Dense(nn.Linear):
    """`dense` as a module."""

    def __init__(self, n_in: int, n_out: int, activation: Activation = None, bias: bool = True):
        super().__init__(n_in, n_out, bias)
        self.activation = activation

    def forward(self, input: Tensor | Sequence[Tensor]) -> Tensor:
        return dense(input, self.weight, self.bias, self.activation)


def _joined(blocks: Sequence[Tensor]) -> Tensor:
    return torch.cat(list(blocks), dim=1) if len(blocks) > 1 else blocks[0]


def _granule(n_rows: int) -> int:
    return max(32, 1 << max(n_rows.bit_length() - 4, 0))


def _padded(x: Tensor, granule: int | None = None) -> Tensor:
    n_missing = -len(x) % (granule or _granule(len(x)))
    return torch.cat([x, x.new_zeros(n_missing, x.shape[1])]) if n_missing else x


def _pieces(x: Tensor) -> list[Tensor]:
    """The rows of ``x`` and some zero rows, in one or two tensors of the usual heights."""
    granule = _granule(len(x))
    n_whole = len(x) // granule * granule
    if len(x) <= _MAX_COPIED_ROWS or n_whole == len(x):
        return [_padded(x)]
    return [x[:n_whole], _padded(x[n_whole:], granule)]


def _product(pieces: list[Tensor], matrix: Tensor, bias: Tensor | None, n_rows: int) -> Tensor:
    heights = [len(piece) for piece in pieces]
    result = matrix.new_empty(sum(heights), matrix.shape[1])
    for piece, out in zip(pieces, result.split(heights)):
        if bias is None:
            torch.mm(piece, matrix, out=out)
        else:
            torch.addmm(bias.to(matrix.dtype), piece, matrix, out=out)
    return result[:n_rows]


class _Linear(torch.autograd.Function):
    """In bfloat16, with float32 weights."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        pieces, weight = _pieces(x), weight.bfloat16()
        ctx.save_for_backward(weight, *pieces)
        return _product(pieces, weight.T, bias, len(x)).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (weight, *inputs), pieces = ctx.saved_tensors, _pieces(gradient)
        for_x, _, for_bias = ctx.needs_input_grad
        of_weight = [(piece.T @ x).float() for piece, x in zip(pieces, inputs)]
        return (
            _product(pieces, weight, None, len(gradient)) if for_x else None,
            sum(of_weight[1:], of_weight[0]),
            gradient.sum(dim=0).float() if for_bias else None,
        )
