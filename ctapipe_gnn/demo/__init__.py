"""A sample of the shower library, written as DL1, and the demo that runs on it."""

from importlib import import_module
from typing import Any

# The showers and their noise need NumPy alone, so ctapipe loads only with the writer.
_EXPORTS = {
    "sample_runs": "showers",
    "write_dl1": "writer",
    "write_observed": "observing",
    "sky_position": "observing",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)
