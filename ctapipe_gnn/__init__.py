"""Gamma/hadron separation with graph neural networks, as a ctapipe plugin."""

from importlib import import_module
from typing import Any

__version__ = "0.8.0"

# Every ctapipe tool imports this package, so nothing heavy loads before it is asked for.
_EXPORTS = {
    "InputError": "errors",
    "Model": "model",
    "load_model": "model_file",
    "Scorer": "scorer",
    "score_file": "scoring",
    "event_graphs": "scoring",
    "EventDataset": "dataset",
    "layout_for": "inference.matching",
    "apply_file": "applying",
    "match_night": "matching",
    "describe_night": "matching",
    "load_night": "nights.night_file",
    "write_dl3": "dl3",
    "train": "trainer",
    "GNNTrainer": "trainer",
    "GNNReconstructor": "reconstructor",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)
