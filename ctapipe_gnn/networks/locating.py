"""The direction of an event, from where each of its images places the source."""

import torch
from torch import Tensor

from .base import Inputs
from .ops import multiply

#: An image misplaces the source about five times less across its axis than along it.
_ACROSS_PER_ALONG = 0.2
_MAX_LOG_WEIGHT = 4


def locate(estimates: Tensor, inputs: Inputs) -> Tensor:
    """The mean of the images' source positions, weighted along and across each one's axis.

    Parameters
    ----------
    estimates : torch.Tensor
        (n_images, 4) the shift from the stereo fit, and its log weight, along and across the axis.
    inputs : dict
        With the ``frame`` of each image, and the ``event_mean`` over them.
    """
    anchor, axes = inputs["frame"][:, 0], inputs["frame"][:, 1:]
    shift, log_weight = estimates.chunk(2, dim=1)
    offset = shift * torch.linspace(1, _ACROSS_PER_ALONG, 2, device=estimates.device)
    point = anchor + (offset[..., None] * axes).sum(dim=1)
    weighted = (
        torch.exp(_MAX_LOG_WEIGHT * torch.tanh(log_weight / _MAX_LOG_WEIGHT))[..., None] * axes
    )
    precision = (weighted[..., None] * axes[:, :, None]).sum(dim=1)
    pull = (precision * point[:, None]).sum(dim=2)
    totals = multiply(inputs["event_mean"], torch.cat([precision.flatten(1), pull], dim=1))
    a, b, _, d, x, y = totals.unbind(dim=1)
    return torch.stack([d * x - b * y, a * y - b * x], dim=1) / (a * d - b * b)[:, None]
