"""BatchNorm's statistics for the weights as they are, not as they were some steps ago."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ..networks.base import Inputs, Network

#: A channel with less than this share of ``eps`` as its variance is left unscaled.
_NEVER_FIRED = 0.1


def batch_norms(network: nn.Module) -> list[nn.BatchNorm1d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm1d)]


@torch.no_grad()
def estimate_statistics(network: Network, batches: Iterable[Inputs]) -> None:
    """The mean over these batches, without dropout. Leaves the network ready to score.

    ``torch.optim.swa_utils.update_bn`` would keep dropout on, which widens what follows it.

    In training, a value widens its own batch's variance, which bounds it. A channel that rarely
    fires has no such bound in scoring. So no variance may be less than a single value made it.
    """
    layers = batch_norms(network.eval())
    floors = {layer: torch.zeros_like(layer.bias) for layer in layers}

    def raise_floor(layer: nn.BatchNorm1d, inputs: tuple[Tensor]) -> None:
        x = inputs[0].float()
        floors[layer] = floors[layer].maximum((x - x.mean(0)).square().amax(0) / len(x))

    momenta = [layer.train().momentum for layer in layers]
    hooks = [layer.register_forward_pre_hook(raise_floor) for layer in layers]
    try:
        for number, inputs in enumerate(batches, 1):
            for layer in layers:
                layer.momentum = 1 / number
            network(inputs)
    finally:
        for layer, momentum, hook in zip(layers, momenta, hooks):
            layer.eval().momentum = momentum
            hook.remove()
    for layer, floor in floors.items():
        variance = floor.maximum(layer.get_buffer("running_var"))
        layer.running_var = variance.where(variance > _NEVER_FIRED * layer.eps, 1.0)
