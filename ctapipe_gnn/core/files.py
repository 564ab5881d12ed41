"""Finding input files, and writing outputs that are whole or absent."""

import glob
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

PathLike = str | os.PathLike[str]

_EVENT_FILE_SUFFIXES = {".h5", ".hdf5", ".simtel", ".simhess", ".fz"}


def find_files(patterns: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files meant by paths, folders and glob patterns; each once, in a stable order."""
    if isinstance(patterns, str | os.PathLike):
        patterns = [patterns]
    found: dict[Path, Path] = {}
    for pattern in patterns:
        path = Path(pattern).expanduser()
        if path.is_dir():
            matches = [
                file
                for file in path.iterdir()
                if _EVENT_FILE_SUFFIXES.intersection(file.suffixes[-2:])
                and not file.name.startswith(".")
                and file.suffix != ".log"
            ]
        else:
            matches = [path] if path.exists() else [Path(name) for name in glob.glob(str(path))]
        matches = sorted(file for file in matches if file.is_file())
        if not matches:
            raise InputError(f"No input file found at '{pattern}'. Check the path or the pattern.")
        for file in matches:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def check_output(output: PathLike, inputs: Iterable[PathLike], overwrite: bool) -> None:
    """Refuse, before the work starts, an output that would destroy something or cannot be made."""
    output = Path(output)
    if output.is_dir():
        raise InputError(f"The output '{output}' is a folder. Give a file name.")
    if output.exists():
        if any(Path(path).exists() and output.samefile(path) for path in inputs):
            raise InputError(f"The output '{output}' is also an input. Choose another output.")
        if not overwrite:
            raise InputError(f"The output '{output}' exists. Choose another, or pass --overwrite.")
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output.parent, os.W_OK):
        raise InputError(f"The folder '{output.parent}' is not writable. Choose another output.")


def flush_to_disk(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """A hidden name to write to, which becomes ``path`` only if the block succeeds."""
    path = Path(path)
    partial = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
