"""Choosing the reader for a file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import tables
from ctapipe.core import Component, non_abstract_children
from ctapipe.core.plugins import detect_and_import_plugins
from ctapipe.io import EventSource, HDF5EventSource
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io.hdf5eventsource import COMPATIBLE_DATA_MODEL_VERSIONS
from traitlets.config import Config

from ..core.files import PathLike
from ..errors import InputError
from .layouts.dl1 import DL1Reader
from .layouts.event_source import SourceReader
from .reader import Reader, naming, reading

_VERSION = "CTA PRODUCT DATA MODEL VERSION"
_HOW_TO = "Make a DL1 file from the raw data with ctapipe-process --write-images."


@contextmanager
def open_input(path: PathLike, config: Config | None = None) -> Iterator[Reader]:
    """A reader, with ctapipe's components set up from ``config``.

    Every `InputError` raised while it is open is prefixed with the file's name.
    """
    path = Path(path)
    with naming(path), ExitStack() as stack:
        with reading():
            reader = _open(path, Component(config=config or Config()), stack)
        yield reader


def _source_option(config: Config, name: str, default: Any = None) -> Any:
    """An option of ctapipe's own DL1 source, from its section or its base's."""
    sections = [config.get(section, {}) for section in ("HDF5EventSource", "EventSource")]
    return next((section[name] for section in sections if name in section), default)


def _open(path: Path, parent: Component, stack: ExitStack) -> Reader:
    if not path.is_file():
        raise InputError("There is no such file. Check the path.")
    if path.stat().st_size == 0:
        raise InputError("The file is empty. Copy or produce it again.")
    complaint = f"No installed EventSource can read it. {_HOW_TO}"
    if tables.is_hdf5_file(str(path)):
        file = stack.enter_context(tables.open_file(str(path)))
        version = getattr(file.root._v_attrs, _VERSION, None)
        if version in COMPATIBLE_DATA_MODEL_VERSIONS:
            if paths.DL1_TEL_IMAGES_GROUP in file or paths.R1_TEL_GROUP not in file:
                return _open_dl1(file, parent.config)
            return SourceReader(stack.enter_context(HDF5EventSource(path, parent=parent)), parent)
        complaint = _not_dl1(file, version)
    detect_and_import_plugins(EventSource.plugin_entry_point)
    for cls in non_abstract_children(EventSource):
        if cls is not HDF5EventSource and _can_read(cls, path):
            return SourceReader(stack.enter_context(cls(input_url=path, parent=parent)), parent)
    raise InputError(complaint)


def _open_dl1(file: tables.File, config: Config) -> DL1Reader:
    for name in ("max_events", "allowed_tels"):
        if _source_option(config, name) is not None:
            raise InputError(
                f"EventSource.{name} has no effect on DL1 files, which are read as whole tables. "
                "Remove it; --allowed-tels chooses telescopes."
            )
    choice = _source_option(config, "focal_length_choice", "EFFECTIVE")
    return DL1Reader(file, choice)


def _can_read(cls: type[EventSource], path: Path) -> bool:
    try:
        return bool(cls.is_compatible(path))
    except Exception:  # as in ctapipe: one plugin's failure must not hide the others
        return False


def _not_dl1(file: tables.File, version: str | None) -> str:
    if version:
        return (
            f"It has the data model {version}, and the installed ctapipe reads "
            f"{COMPATIBLE_DATA_MODEL_VERSIONS[0]} to {COMPATIBLE_DATA_MODEL_VERSIONS[-1]}. "
            f"{_HOW_TO} For a newer model, upgrade ctapipe."
        )
    if "/configuration/observation" in file:
        return "It lacks ctapipe's closing header, as after a killed job. Produce it again."
    return f"It is HDF5, but not in ctapipe's layout (lstchain's is another one). {_HOW_TO}"
