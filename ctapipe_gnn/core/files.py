"""Finding input files, and writing outputs that are whole or absent."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError

PathLike = str | os.PathLike[str]
Files = PathLike | Iterable[PathLike]

_EVENT_FILE_SUFFIXES = {".h5", ".hdf5", ".simtel", ".simhess", ".fz"}
_PARTIAL_FOLDERS: set[Path] = set()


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
                if _EVENT_FILE_SUFFIXES.intersection(map(str.lower, file.suffixes[-2:]))
                and not file.name.startswith(".")
                and file.suffix.lower() != ".log"
            ]
        else:
            matches = [path] if path.exists() else [Path(name) for name in glob.glob(str(path))]
        # A link to nothing stays, so that the user hears of it.
        matches = sorted(file for file in matches if not file.is_dir())
        if not matches:
            raise InputError(f"No input file found at '{pattern}'. Check the path or the pattern.")
        for file in matches:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def check_input(path: Path) -> None:
    """Refuse a file that cannot be read at all, whatever its format."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"It is a link to '{path.readlink()}', which is missing. Mend the link.")
    try:
        with path.open("rb") as file:
            is_empty = not file.read(1)
    except PermissionError as error:
        raise InputError("You have no permission to read it. Ask its owner for that.") from error
    except OSError as error:
        raise InputError(f"It cannot be opened ({error.strerror}). Check the path.") from error
    if is_empty:
        raise InputError("The file is empty. Copy or produce it again.")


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
    """A hidden place to write to, which becomes ``path`` only if the block succeeds."""
    path = Path(path)
    with partial_folder(path) as folder:
        yield (partial := folder / "unfinished")
        flush_to_disk(partial)
        partial.replace(path)


@contextmanager
def partial_folder(output: Path) -> Iterator[Path]:
    """A hidden folder beside ``output``, which goes when the block or the process ends."""
    name = f".{output.name[:100]}.{os.getpid()}.{uuid.uuid4().hex[:8]}.partial"
    _PARTIAL_FOLDERS.add(folder := output.absolute().with_name(name))
    try:
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _PARTIAL_FOLDERS.discard(folder)


def remove_partial_outputs() -> None:
    """Those of this process, although its other threads may still be writing."""
    for folder in list(_PARTIAL_FOLDERS):
        with suppress(OSError):
            # Renamed first, so that no thread can put a new file into it.
            shutil.rmtree(folder.rename(folder.with_suffix(".removed")))


def remove_leftovers(output: Path, pid: int | str = "*") -> None:
    """What a killed process had written towards ``output``."""
    for folder in output.parent.glob(f".{glob.escape(output.name[:100])}.{pid}.*.partial"):
        shutil.rmtree(folder, ignore_errors=True)


def curves_path(model: PathLike) -> Path:
    """Where the curves of a training are written."""
    return Path(f"{str(model).removesuffix('.safetensors')}.curves.ecsv")
