"""SiLU for one thread of a CPU, where torch's exact exponential takes 2.5 times as long."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.compiled import vector_kernel

_ONE = np.float32(1)
#: Beyond this, the sigmoid is within 1e-7 of 0 or 1.
_SATURATED = np.float32(16)
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (120, 24, 6, 2, 1, 1))
#: For fewer values, as of a single event, torch's is faster.
_MIN_VALUES = 2**14


def silu(x: Tensor) -> Tensor:
    """May overwrite ``x``, unless it needs a gradient."""
    is_plain = x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_exporting()
    if not is_plain or x.numel() < _MIN_VALUES or torch.get_num_threads() > 1:
        return F.silu(x, inplace=not x.requires_grad)
    return _SiLU.apply(x.contiguous())


class _SiLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        _forward(_flat(x), _flat(out := torch.empty_like(x)))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        [x] = ctx.saved_tensors
        _backward(_flat(x), _flat(gradient), _flat(out := torch.empty_like(x)))
        return out


def _flat(x: Tensor) -> np.ndarray:
    return x.detach().numpy().ravel()


@vector_kernel
def sigmoid(x: np.float32) -> np.float32:
    """Within 1e-6. numba's ``exp`` takes one value at a time, so this is exp(-x / 16) ** 16."""
    small, power = -min(max(x, -_SATURATED), _SATURATED) / _SATURATED, _TAYLOR[0]
    for term in _TAYLOR[1:]:
        power = power * small + term
    for _ in range(4):
        power *= power
    return _ONE / (_ONE + power)


@vector_kernel
def slope(x: np.float32, its_sigmoid: np.float32) -> np.float32:
    """SiLU's derivative."""
    return its_sigmoid * (_ONE + x - x * its_sigmoid)


@vector_kernel
def _forward(x: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(x)):
        out[n] = x[n] * sigmoid(x[n])


@vector_kernel
def _backward(x: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(x)):
        out[n] = gradient[n] * slope(x[n], sigmoid(x[n]))
