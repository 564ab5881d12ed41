"""Reading configurations as people save them, and naming what is misspelt."""

import difflib
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from ctapipe.core import Component
from ctapipe.core.plugins import detect_and_import_plugins
from traitlets.config import Config, Configurable

from ..core.files import PathLike
from ..errors import InputError

ConfigLike = Mapping[str, Any] | PathLike | None


class _Loader(yaml.SafeLoader):
    """YAML in which ``1e-3`` is a number."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


PARSERS: dict[str, Callable[[bytes], Any]] = {
    ".yaml": partial(yaml.load, Loader=_Loader),
    ".yml": partial(yaml.load, Loader=_Loader),
    ".json": json.loads,
    ".toml": lambda content: tomllib.loads(content.decode("utf-8-sig")),
}


def read_config(path: PathLike) -> Config:
    """A YAML, JSON or TOML file."""
    path = Path(path)
    if path.suffix.lower() not in PARSERS:
        raise InputError(f"The configuration '{path}' must end in one of {list(PARSERS)}.")
    try:
        sections = PARSERS[path.suffix.lower()](path.read_bytes()) or {}
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"Correct the configuration '{path}': {error}") from error
    if not isinstance(sections, dict):
        raise InputError(f"The configuration '{path}' must hold sections of 'option: value'.")
    return Config({name: options or {} for name, options in sections.items()})


def to_config(config: ConfigLike, focal_length_choice: str | None = None) -> Config:
    """A checked copy of a dictionary, or the content of a file."""
    if config is None or isinstance(config, Mapping):
        result = Config(deepcopy(dict(config or {})))
    else:
        result = read_config(config)
    check_names(result)
    if focal_length_choice:
        result.EventSource.focal_length_choice = focal_length_choice
    return result


def flattened(owner: Configurable) -> Config:
    """The configuration, with the sections that stand inside the owner's moved to the top."""
    config = deepcopy(owner.config)
    for holder in filter(None, (owner.parent, owner)):
        nested = holder._find_my_config(owner.config)
        config.merge(Config({k: v for k, v in nested.items() if isinstance(v, Config)}))
    return config


def check_names(config: Config) -> None:
    """traitlets skips sections and options that it does not know; a user must hear of them."""
    classes = _configurables()
    if not config.keys() <= classes.keys() or "EventSource" in config:
        # One file may configure a whole chain of tools, whose classes are slow to import.
        for tool in ("train", "apply", "evaluate"):
            import_module(f"ctapipe_gnn.tools.{tool}")
        if not config.keys() <= _configurables().keys():
            import_module("ctapipe.tools.process")
        detect_and_import_plugins("ctapipe_io")
        classes = _configurables()
    for section, options in config.items():
        check_name("configuration section", section, list(classes))
        if not isinstance(options, dict):
            raise InputError(f"The section '{section}' must hold 'option: value'.")
        known = [
            name
            for cls in classes[section]
            for each in ([cls, *_subclasses(cls)] if issubclass(cls, Component) else [cls])
            for name in each.class_trait_names(config=True)
        ]
        for name, value in options.items():
            if isinstance(value, Config) and name[0].isupper():
                check_names(Config({name: value}))
            else:
                check_name(f"{section} option", name, known)


def check_name(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        close = difflib.get_close_matches(str(name), known, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else "--help-all lists them."
        raise InputError(f"Unknown {kind} '{name}'. {hint}")


def _configurables() -> dict[str, list[Any]]:
    classes: dict[str, list[Any]] = {}
    for cls in _subclasses(Configurable):
        classes.setdefault(cls.__name__, []).append(cls)
    return classes


def _subclasses(cls: Any) -> Iterator[Any]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
