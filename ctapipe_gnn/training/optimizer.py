"""The optimisers."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from ..config.settings import TrainingSettings

_MIN_SIDE = 16
_MOMENTUM = 0.95
#: The usual size of an entry of Adam's step, which the matrices' steps are scaled to.
_ADAM_STEP = 0.2
# Jordan et al. (2024): five such steps bring all singular values near 1.
_NEWTON_SCHULZ = [(3.4445, -4.7750, 2.0315)] * 5


def make_optimizer(
    network: nn.Module, settings: TrainingSettings, dtype: torch.dtype, pool: Executor, n_parts: int
) -> torch.optim.Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimizer == "amsgrad":
        return torch.optim.AdamW(
            network.parameters(), rate, weight_decay=decay, amsgrad=True, fused=True
        )
    return Muon(
        list(network.parameters()), rate, decay, dtype, pool if n_parts > 1 else None, n_parts
    )


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the matrices, Adam for the rest.

    torch's own runs in bfloat16 only. On a CPU without it, that takes 460 ms a step for the default
    network, against 20 ms here. With a ``pool``, its threads share the matrices in ``n_parts``,
    which saves 4 % of a training step on two cores.
    """

    def __init__(
        self,
        parameters: list[nn.Parameter],
        rate: float,
        decay: float,
        dtype: torch.dtype,
        pool: Executor | None = None,
        n_parts: int = 1,
    ):
        groups: dict[Any, list[Tensor]] = defaultdict(list)
        for parameter in parameters:
            is_matrix = parameter.ndim == 2 and min(parameter.shape) >= _MIN_SIDE
            groups[tuple(sorted(parameter.shape)) if is_matrix else None].append(parameter)
        super().__init__(
            [
                dict(params=members, is_matrix=bool(shape), weight_decay=decay * bool(shape))
                for shape, members in groups.items()
            ],
            rate,
            betas=(0.9, 0.98),
            fused=True,
        )
        self.dtype, self._map, self._n_parts = dtype, pool.map if pool else map, n_parts

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if group["is_matrix"]:
                    self._step_matrices(group)
        super().step()
        return loss

    def _step_matrices(self, group: dict[str, Any]) -> None:
        def wide(matrix: Tensor) -> Tensor:
            return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix

        members = group["params"]
        gradient = torch.stack(
            [wide(torch.zeros_like(p) if p.grad is None else p.grad) for p in members]
        )
        state = self.state[members[0]]
        if not state:
            state.update(momentum=torch.zeros_like(gradient), step=torch.zeros(()))
        update = gradient.lerp_(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
        update = (update / (update.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(self.dtype)
        steps = chain.from_iterable(self._map(_orthogonalised, update.chunk(self._n_parts)))
        rate = group["lr"] * _ADAM_STEP * update.shape[2] ** 0.5
        for parameter, step in zip(members, steps):
            if parameter.grad is None:  # frozen, or not used
                continue
            parameter.mul_(1 - group["lr"] * group["weight_decay"])
            wide(parameter).sub_(step, alpha=rate)
            parameter.grad = None


def _orthogonalised(matrices: Tensor) -> Tensor:
    for a, b, c in _NEWTON_SCHULZ:
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices
