"""Reading configurations as people save them."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from traitlets.config import Config

from ..core.files import PathLike
from ..errors import InputError
from .checking import Job, check_config

CONFIGURATIONS = Path(__file__).parents[1] / "resources" / "configs"
ConfigLike = Mapping[str, Any] | PathLike | None


def _once_each(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """YAML and JSON let the second of two equal keys replace the first."""
    found: dict[Any, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"'{key}' is given twice, so the first would be lost. Join the two.")
        found[key] = value
    return found


class _Loader(yaml.SafeLoader):
    """YAML in which ``1e-3`` is a number, and no key stands twice."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        _once_each((key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


PARSERS: dict[str, Callable[[bytes], Any]] = {
    ".yaml": partial(yaml.load, Loader=_Loader),
    ".yml": partial(yaml.load, Loader=_Loader),
    ".json": partial(json.loads, object_pairs_hook=_once_each),
    ".toml": lambda content: tomllib.loads(content.decode("utf-8-sig")),
}


def shipped_config(architecture: str, mono: bool) -> Config:
    """The settings that a network starts from, where they differ from the defaults."""
    path = CONFIGURATIONS / f"{architecture}_{'mono' if mono else 'stereo'}.yaml"
    return read_config(path) if path.is_file() else Config()


def read_config(path: PathLike) -> Config:
    """A YAML, JSON or TOML file."""
    path = Path(path)
    if path.suffix.lower() not in PARSERS:
        raise InputError(f"The configuration '{path}' must end in one of {list(PARSERS)}.")
    try:
        return _sections(PARSERS[path.suffix.lower()](path.read_bytes()) or {})
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"Correct the configuration '{path}': {error}") from error


def _sections(content: Any) -> Config:
    if not isinstance(content, Mapping):
        raise InputError("It must hold sections of 'option: value'.")
    config = Config()
    for name, value in content.items():
        if not str(name)[:1].isupper():
            config[str(name)] = deepcopy(value)
        elif isinstance(value, Mapping | None):
            config[name] = _sections(value or {})
        else:
            raise InputError(f"The section '{name}' must hold 'option: value', not {value!r}.")
    return config


def to_config(
    config: ConfigLike,
    job: Job,
    focal_length_choice: str | None = None,
    monitoring: Iterable[PathLike] = (),
) -> Config:
    """A checked, flat copy of a dictionary, or of the content of a file."""
    is_file = not isinstance(config, Mapping | None)
    result = read_config(config) if is_file else _sections(config or {})  # type: ignore[arg-type]
    result = check_config(result, job)
    if focal_length_choice:
        result.EventSource.focal_length_choice = focal_length_choice
    if files := [str(path) for path in monitoring]:
        result.HDF5MonitoringSource.input_files = files
    return result
