"""Networks by name. A model file holds a name, never code or an import path."""

import inspect
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from ..errors import InputError
from ..graphs.features import FeatureNames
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
    """Class decorator that makes a network available as ``architecture=name``.

    Parameters
    ----------
    name : str
        What model files call the network.
    """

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
    name: str,
    n_telescopes: int,
    tasks: Sequence[str],
    options: dict[str, Any],
    features: FeatureNames | None = None,
) -> Network:
    """A new network, unless its options are unknown or its size is past the limits.

    Parameters
    ----------
    name : str
    n_telescopes : int
    tasks : sequence of str
        Those that get a head.
    options : dict
        Further arguments of the network's class.
    features : FeatureNames, optional
        For a class that takes them; by default, those of a new model.

    Returns
    -------
    Network
    """
    cls: Any = network_class(name)
    parameters = inspect.signature(cls).parameters
    known = [option for option in list(parameters)[2:] if option != "features"]
    for option, value in options.items():
        if option not in known:
            raise InputError(f"'{name}' has no option '{option}'. Choose from {known}.")
        default = parameters[option].default
        allowed = (int, float) if type(default) is float else (type(default),)
        if type(default) in (int, bool, float) and type(value) not in allowed:
            raise InputError(f"The option '{option}' is {value!r}; give a value like {default}.")
        limit = _MAX_LAYERS if option.endswith(("layers", "blocks")) else _MAX_OPTION
        if isinstance(value, int | float) and not 0 <= value <= limit:
            raise InputError(f"The option '{option}' is {value}; it must be from 0 to {limit}.")
    if features and "features" in parameters:
        options = options | dict(features=features)
    try:
        with torch.device("meta"):
            weights = cls(n_telescopes, tasks, **options).parameters()
            n_weights = sum(each.numel() for each in weights if not is_lazy(each))
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"Correct the options of '{name}': {error}") from error
    if n_weights > MAX_WEIGHTS:
        raise InputError(
            f"The network would have {n_weights:,} weights; the limit is {MAX_WEIGHTS:,}. "
            "Choose smaller widths or fewer telescopes."
        )
    return cls(n_telescopes, tasks, **options)
