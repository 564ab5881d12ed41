"""Refusing settings that would do nothing. traitlets skips them without a word."""

import difflib
from collections.abc import Iterator
from copy import deepcopy
from importlib import import_module
from typing import Any, NamedTuple

from ctapipe.core import Component, Tool
from ctapipe.core.plugins import detect_and_import_plugins
from traitlets.config import Config, Configurable

from ..errors import InputError


class Job(NamedTuple):
    """Which sections count. Base classes stand for their subclasses."""

    name: str
    #: sections whose inner ones count as if they stood at the top; the outermost first
    holders: tuple[str, ...]
    used: tuple[str, ...] = ()


#: The sections that ctapipe's components make others from.
_INSIDE = {
    "EventSource": ("GainSelector",),
    "CameraCalibrator": ("ImageExtractor", "DataVolumeReducer", "InvalidPixelHandler"),
    "TailCutsDataVolumeReducer": ("ImageExtractor", "TailcutsImageCleaner"),
    "DataWriter": ("Contact", "Instrument"),
}
_READING = (
    *("EventSource", *_INSIDE["EventSource"], "CameraCalibrator", *_INSIDE["CameraCalibrator"]),
    *("SoftwareTrigger", "EventTypeFilter", "MonitoringSource"),
)
TRAINING = Job(
    "training",
    ("Tool", "TrainGNNTool", "GNNTrainer"),
    (*_READING, "GNNTrainer", "Settings", "TelescopeCuts"),
)
APPLYING = Job(
    "applying", ("Tool", "ApplyGNNTool"), (*_READING, "DataWriter", *_INSIDE["DataWriter"])
)
MATCHING = Job("matching", ("Tool", "MatchGNNTool"), _READING)

_HINTS = {
    "training": "The cleaning and the cuts are set in TelescopeCuts.",
    "applying": "The model file decides the cleaning, the cuts and the graphs.",
}


def check_config(config: Config, job: Job) -> Config:
    """Refuse what is misspelt or idle; give a copy with the holders' sections moved to the top."""
    classes = _known_classes(config)
    _check_names(config, classes)
    flat = Config({name: deepcopy(config[name]) for name in config if config[name]})
    # Raw input is read as ctapipe-process reads it.
    shared = _inner(flat.get("ProcessorTool", {}))
    flat.merge(Config({n: v for n, v in shared.items() if _is(classes[n], _READING)}))
    for holder in job.holders:
        flat.merge(Config({name: flat[holder].pop(name) for name in _inner(flat.get(holder, {}))}))

    cleans_raw = "TailCutsDataVolumeReducer" in repr(flat)
    used = (*job.used, "TailcutsImageCleaner") if cleans_raw else job.used
    for name, section in flat.items():
        # One file may configure a chain of tools, each under its name.
        if any(issubclass(Tool, cls) or issubclass(cls, Tool) for cls in classes[name]):
            continue
        if not _is(classes[name], used):
            raise InputError(
                f"The section '{name}' has no effect in {job.name}. Remove it, or move it under "
                f"the name of the tool that it is for. {_HINTS.get(job.name, '')}"
            )
        _check_nesting(name, section, classes)
    return flat


def check_name(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        close = difflib.get_close_matches(str(name), known, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else "--help-all lists them."
        raise InputError(f"Unknown {kind} '{name}'. {hint}")


def _check_names(config: Any, classes: dict[str, list[Any]]) -> None:
    for section, options in config.items():
        check_name("configuration section", section, list(classes))
        known = [
            name
            for cls in classes[section]
            for each in ([cls, *_subclasses(cls)] if issubclass(cls, Component) else [cls])
            for name in each.class_trait_names(config=True)
        ]
        _check_names(inner := _inner(options), classes)
        for name in options.keys() - inner.keys():
            check_name(f"{section} option", name, known)


def _check_nesting(name: str, section: Config, classes: dict[str, list[Any]]) -> None:
    made = [
        inner for base, each in _INSIDE.items() if _is(classes[name], (base,)) for inner in each
    ]
    for inner, options in _inner(section).items():
        if options and not (made and _is(classes[inner], tuple(made))):
            raise InputError(
                f"The section '{inner}' has no effect under '{name}'. Move it to the top level."
            )
        _check_nesting(inner, options, classes)


def _inner(section: Any) -> dict[str, Config]:
    return {name: value for name, value in section.items() if name[:1].isupper()}


def _is(classes: list[Any], bases: tuple[str, ...]) -> bool:
    """Also true for the components of plugins, of which nothing is known here."""
    return any(
        cls.__module__.partition(".")[0] not in ("ctapipe", "ctapipe_gnn")
        or any(base.__name__ in bases for base in cls.__mro__)
        for cls in classes
    )


def _known_classes(config: Config) -> dict[str, list[Any]]:
    """Imports no more than the configuration's sections need, since tools are slow to import."""
    wanted = set(_section_names(config))
    steps = [f"ctapipe_gnn.tools.{name}" for name in ("train", "apply", "evaluate", "match", "dl3")]
    for module in (*steps, "ctapipe.tools.process", "ctapipe_gnn.reconstructor"):
        if wanted <= {cls.__name__ for cls in _subclasses(Configurable)}:
            break
        import_module(module)
        detect_and_import_plugins("ctapipe_io")
    if "EventSource" in wanted:  # it may hold the options of any plugin
        import_module("ctapipe.io")
        detect_and_import_plugins("ctapipe_io")
    classes: dict[str, list[Any]] = {}
    for cls in _subclasses(Configurable):
        classes.setdefault(cls.__name__, []).append(cls)
    return classes


def _section_names(config: Any) -> Iterator[str]:
    for name, section in _inner(config).items():
        yield name
        yield from _section_names(section)


def _subclasses(cls: Any) -> Iterator[Any]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
