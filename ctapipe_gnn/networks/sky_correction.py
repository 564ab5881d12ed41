"""Keeping the gamma efficiency of a cut when the sky gets brighter."""

import numpy as np
import torch
from torch import Tensor, nn

N_SKIES = 4
#: The cuts that keep these shares of the gammas are held in place; the others follow closely.
_EFFICIENCIES = np.array([0.8, 0.4])


class SkyCorrection(nn.Module):
    """Shifts and stretches the logit, piecewise linearly in the event's log noise ratio.

    Noise hides information, so an honest network grows less sure of its gammas and fewer pass a
    fixed cut. Undoing that changes no ranking within one sky. It is the identity until fitted.
    """

    knots: Tensor
    steps: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Not `arange`: to count the weights on the meta device, that imports torch's compiler.
        self.register_buffer("knots", torch.tensor(range(N_SKIES), dtype=torch.float32))
        self.register_buffer("steps", torch.zeros(N_SKIES - 1, 2))

    def fit(self, noise_ratios: list[float], logits: list[np.ndarray]) -> None:
        """From the same gammas under the training's sky and under brighter ones."""
        cuts = np.array([np.quantile(values, 1 - _EFFICIENCIES) for values in logits])
        widths = cuts[:, 1] - cuts[:, 0]
        if (np.diff(noise_ratios) <= 0).any() or (widths <= 0).any():
            return
        stretch = widths[0] / widths
        terms = np.column_stack([cuts[0, 0] - stretch * cuts[:, 0], stretch])
        self.knots.copy_(torch.tensor(noise_ratios))
        self.steps.copy_(torch.from_numpy(np.diff(terms, axis=0)))

    def forward(self, logit: Tensor, noise_ratio: Tensor) -> Tensor:
        passed = (
            (noise_ratio[:, None] - self.knots[:-1]) / (self.knots[1:] - self.knots[:-1])
        ).clamp(0, 1)
        terms = (passed[..., None] * self.steps).sum(dim=1)
        return logit + terms[:, 0] + terms[:, 1] * logit
