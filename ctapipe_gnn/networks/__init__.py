"""The graph networks, and how to add one."""

from .base import Network
from .custom import PyGNetwork
from .registry import build_network, network_class, register_network

__all__ = ["Network", "PyGNetwork", "build_network", "network_class", "register_network"]
