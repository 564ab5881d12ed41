"""Reading configurations as people save them, and naming what is misspelt."""

import difflib
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from ctapipe.core import Component
from ctapipe.core.plugins import detect_and_import_plugins
from traitlets.config import Config, Configurable

from .errors import InputError
from .files import PathLike

ConfigLike = Mapping[str, Any] | PathLike | None


class _Loader(yaml.SafeLoader):
    """YAML in which ``1e-3`` is a number."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_yaml(path: PathLike) -> Config:
    return Config(yaml.load(Path(path).read_bytes(), _Loader) or {})


def to_config(config: ConfigLike, focal_length_choice: str | None = None) -> Config:
    """A checked copy of a dictionary, or the content of a YAML file."""
    if config is None or isinstance(config, Mapping):
        result = Config(deepcopy(dict(config or {})))
    else:
        result = read_yaml(config)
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
    if not config:
        return
    for module in (
        "ctapipe.calib",
        "ctapipe.io",
        "ctapipe_gnn.tools.apply",
        "ctapipe_gnn.tools.train",
    ):
        import_module(module)  # their classes are the sections
    detect_and_import_plugins("ctapipe_io")

    classes: dict[str, list[Any]] = {}
    for cls in _subclasses(Configurable):
        classes.setdefault(cls.__name__, []).append(cls)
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


def _subclasses(cls: Any) -> Iterator[Any]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
