"""A batch's parts on a thread each, which uses a CPU's cores better than sharing each operation.

The result is that of the whole batch, for a network whose events do not affect each other.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import torch
from torch import Tensor

from ..networks.base import Inputs, Network, Outputs


def forward_in_parts(network: Network, parts: Sequence[Inputs], pool: Executor) -> Outputs:
    """``network(batch)``. The backward pass uses the threads too."""
    in_bfloat16 = torch.is_autocast_enabled("cpu")  # each thread has its own setting

    def forward(inputs: Inputs) -> Outputs:
        with torch.autocast("cpu", torch.bfloat16, in_bfloat16):
            return network(inputs)

    outputs = list(pool.map(forward, parts))
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    joined = _Join.apply([list(each.values()) for each in outputs], pool, *learning)
    return dict(zip(outputs[0], joined))


class _Join(torch.autograd.Function):
    """Concatenates the parts' outputs, and sums their gradients in a fixed order."""

    @staticmethod
    def forward(ctx: Any, parts: list[list[Tensor]], pool: Executor, *parameters: Tensor) -> Any:
        ctx.parts, ctx.pool, ctx.parameters = parts, pool, parameters
        return tuple(map(torch.cat, zip(*parts)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        def backward(outputs: list[Tensor], own: Sequence[Tensor]) -> Sequence[Tensor]:
            return torch.autograd.grad(outputs, ctx.parameters, own, materialize_grads=True)

        n_events = [len(outputs[0]) for outputs in ctx.parts]
        by_part = zip(*(gradient.split(n_events) for gradient in gradients))
        by_parameter = zip(*ctx.pool.map(backward, ctx.parts, by_part))
        return None, None, *(sum(others, first) for first, *others in by_parameter)
