"""What a new model takes over from the model that its training starts from."""

from dataclasses import replace

import torch

from ..data.layout import Layout
from ..errors import InputError
from ..networks import Network
from ..networks.layers import Standardise
from ..nights.baseline import Baseline
from .recipe import Recipe

#: An input keeps the parent's scale, unless its mean has moved by this many of its deviations.
_MOVED = 2.0


def take_weights(network: Network, parent: Network, keeps_scales: bool) -> None:
    """All that have the parent's name and shape. ``network`` has its own inputs' scales."""
    own = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    given = {
        name: tensor.clone()
        for name, tensor in parent.state_dict().items()
        if name in own
        and tensor.shape == own[name].shape
        and (keeps_scales or not name.startswith("sky_correction."))
    }
    if not given.keys() & dict(network.named_parameters()).keys():
        raise InputError("No weight of the model given as --from fits. Keep its network's options.")
    network.load_state_dict(own | given)
    for name, scale in network.named_modules():
        if isinstance(scale, Standardise):
            _adapt_scales(scale, own[f"{name}.mean"], own[f"{name}.scale"])


def _adapt_scales(layer: Standardise, mean: torch.Tensor, scale: torch.Tensor) -> None:
    """Centre what lies far from all that the parent saw, and switch on what it never saw vary."""
    is_new = layer.scale == 0
    is_moved = is_new | ((mean - layer.mean).abs() * layer.scale > _MOVED)
    layer.mean.copy_(torch.where(is_moved, mean, layer.mean))
    layer.scale.copy_(torch.where(is_new, scale, layer.scale))


def inherited_baseline(recipe: Recipe, layout: Layout) -> Baseline | None:
    """The parent's, in training for a night on its telescopes: it has measured that night."""
    parent = recipe.parent
    if recipe.night is None or parent is None or parent.baseline is None:
        return None
    if parent.mono != recipe.mono:
        return None
    known = {telescope.tel_id: n for n, telescope in enumerate(parent.layout.telescopes)}
    for telescope in layout.telescopes:
        like = parent.layout.telescopes[known.get(telescope.tel_id, 0)]
        if (
            like.tel_id != telescope.tel_id
            or like.cuts != telescope.cuts
            or telescope.type.difference(like.type)
        ):
            return None
    rows, baseline = [known[tel_id] for tel_id in layout.tel_ids], parent.baseline
    references, gauges = (
        [each[n] for n in rows] for each in (baseline.references, baseline.gauges)
    )
    return replace(baseline, references=references, gauges=gauges)  # type: ignore[arg-type]
