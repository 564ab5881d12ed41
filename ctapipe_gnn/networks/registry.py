"""Networks by name. A model file holds a name, never code or an import path."""

import inspect
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from typing import Any

import torch

from ..errors import InputError
from .base import Network
from .edgeconv import EdgeConvNetwork
from .showernet import ShowerNet
from .tagconv import TAGConvNetwork

ENTRY_POINT_GROUP = "ctapipe_gnn.networks"
MAX_WEIGHTS = 100_000_000
_MAX_LAYERS, _MAX_OPTION = 64, 8192

_NETWORKS: dict[str, type[Network]] = {
    "showernet": ShowerNet,
    "tagconv": TAGConvNetwork,
    "edgeconv": EdgeConvNetwork,
}


def register_network(name: str) -> Callable[[type[Network]], type[Network]]:
    """Class decorator that makes a network available as ``architecture=name``."""

    def register(cls: type[Network]) -> type[Network]:
        _NETWORKS[name] = cls
        return cls

    return register


def network_class(name: str) -> type[Network]:
    """The network built in, registered or installed under this name."""
    if name in _NETWORKS:
        return _NETWORKS[name]
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        raise InputError(
            f"Unknown architecture '{name}'. Choose from {[*_NETWORKS, *installed.names]}, "
            "or register or install the network first."
        )
    return installed[name].load()


def build_network(
    name: str, n_telescopes: int, tasks: Sequence[str], options: dict[str, Any]
) -> Network:
    """A new network, unless its options are unknown or its size is past the limits."""
    cls: Any = network_class(name)
    parameters = inspect.signature(cls).parameters
    known = list(parameters)[2:]
    for option, value in options.items():
        if option not in known:
            raise InputError(f"'{name}' has no option '{option}'. Choose from {known}.")
        default = parameters[option].default
        if type(default) in (int, bool) and type(value) is not type(default):
            raise InputError(f"The option '{option}' is {value!r}; give a value like {default}.")
        limit = _MAX_LAYERS if option.endswith(("layers", "blocks")) else _MAX_OPTION
        if isinstance(value, int | float) and not 0 <= value <= limit:
            raise InputError(f"The option '{option}' is {value}; it must be from 0 to {limit}.")
    with torch.device("meta"):
        n_weights = sum(p.numel() for p in cls(n_telescopes, tasks, **options).parameters())
    if n_weights > MAX_WEIGHTS:
        raise InputError(
            f"The network would have {n_weights:,} weights; the limit is {MAX_WEIGHTS:,}. "
            "Choose smaller widths or fewer telescopes."
        )
    return cls(n_telescopes, tasks, **options)
