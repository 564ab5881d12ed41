"""BatchNorm's statistics for the weights as they are, not as they were some steps ago."""

from collections.abc import Iterable

import torch
from torch import nn

from ..networks.base import Inputs, Network


def batch_norms(network: nn.Module) -> list[nn.BatchNorm1d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm1d)]


@torch.no_grad()
def estimate_statistics(network: Network, batches: Iterable[Inputs]) -> None:
    """The mean over these batches, without dropout. Leaves the network ready to score.

    ``torch.optim.swa_utils.update_bn`` would keep dropout on, which widens what follows it.
    """
    layers = batch_norms(network.eval())
    momenta = [layer.train().momentum for layer in layers]
    try:
        for number, inputs in enumerate(batches, 1):
            for layer in layers:
                layer.momentum = 1 / number
            network(inputs)
    finally:
        for layer, momentum in zip(layers, momenta):
            layer.eval().momentum = momentum
