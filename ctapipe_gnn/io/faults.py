"""Naming the real cause of what ctapipe, eventio and HDF5 raise about a file."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path

import tables
from ctapipe.core import ToolConfigurationError
from traitlets import TraitError

from ..errors import InputError

_OF_DAMAGE = (tables.HDF5ExtError, EOFError, struct.error, zlib.error, BadGzipFile)
_WORDS_OF_DAMAGE = ("truncated", "eoferror", "decompress", "sync marker", "wrong size")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before every `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"'{path}': {error}") from error


@contextmanager
def reading() -> Iterator[None]:
    """Turn whatever is raised into an `InputError`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(_diagnosis(error)) from error


def _diagnosis(error: Exception) -> str:
    text = str(error).strip()
    cause = (text.splitlines() or [type(error).__name__])[-1]
    if "effective focal length" in text:
        return (
            "It has no effective focal length. Use the nominal one with "
            "--EventSource.focal_length_choice=EQUIVALENT "
            "(in Python: focal_length_choice='EQUIVALENT')."
        )
    if "unable to lock file" in text or "already opened" in text:
        return (
            "It is locked: a program has it open for writing. Wait for that, or close it there. "
            "On a file system without locks, set HDF5_USE_FILE_LOCKING=FALSE."
        )
    if isinstance(error, TraitError | ToolConfigurationError):
        return f"An option for reading it is wrong: {cause} Correct the option."
    if isinstance(error, FileNotFoundError | PermissionError):
        return f"Reading it needs another file ({cause}). Give its path in the source's options."
    if isinstance(error, UnicodeError):
        return (
            f"ctapipe cannot decode the text of its header ({cause}). The events may be whole: "
            "try a newer ctapipe, or write the header in ASCII."
        )
    if isinstance(error, _OF_DAMAGE) or any(word in text.lower() for word in _WORDS_OF_DAMAGE):
        return (
            f"It is damaged, incomplete or not an event file ({cause}). Copy or produce it again."
        )
    return (
        f"It cannot be read as it is ({type(error).__name__}: {cause}). Check the options of its "
        "event source, and whether ctapipe-process reads it."
    )
