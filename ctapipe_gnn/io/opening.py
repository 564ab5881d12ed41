"""Choosing the reader for a file."""

import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import tables
from traitlets.config import Config

from ..core.files import PathLike, check_input
from ..errors import InputError
from . import layouts
from .faults import naming, reading
from .header import why_unreadable
from .reader import Input, Reader


@cache
def readers() -> list[type[Reader]]:
    """The ``READER`` of each module in `io.layouts`."""
    names = [module.name for module in pkgutil.iter_modules(layouts.__path__)]
    found = [import_module(f"{layouts.__name__}.{name}").READER for name in names]
    return sorted(found, key=lambda reader: reader.order)


@contextmanager
def open_input(
    path: PathLike, config: Config | None = None, processing: dict[str, Any] | None = None
) -> Iterator[Reader]:
    """A reader, with ctapipe's components set up from ``config`` and else from ``processing``.

    Every `InputError` raised while it is open is prefixed with the file's name.
    """
    path = Path(path)
    with naming(path), ExitStack() as stack:
        check_input(path)
        with reading():
            is_hdf5 = tables.is_hdf5_file(str(path))
            hdf5 = stack.enter_context(tables.open_file(str(path))) if is_hdf5 else None
            given = Input(path, hdf5, config or Config(), processing or {}, stack)
            reader = next(filter(None, (cls.open(given) for cls in readers())), None)
            if reader is None:
                raise InputError(why_unreadable(hdf5))
        yield reader
