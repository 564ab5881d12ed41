"""Arrays in temporary files, which other processes can read too."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import finalize

import numpy as np

from .files import PathLike


class ScratchArrays:
    """Joins the parts of each array along their first axis. The files go with this object."""

    def __init__(self, parts: Iterable[dict[str, np.ndarray]], parent: PathLike | None = None):
        self._folder = Path(tempfile.mkdtemp(prefix="ctapipe-gnn-", dir=parent))
        finalize(self, _remove, self._folder, os.getpid())
        self._rows: dict[str, np.dtype] = {}
        for part in parts:
            for name, values in part.items():
                self._rows[name] = np.dtype((values.dtype, values.shape[1:]))
                with (self._folder / name).open("ab") as file:
                    file.write(np.ascontiguousarray(values).data)

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """Mapped into memory, and read-only."""
        paths = {name: self._folder / name for name in self._rows}
        return {
            name: np.asarray(np.memmap(paths[name], row, "r"))
            if paths[name].stat().st_size
            else np.empty(0, row)
            for name, row in self._rows.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "arrays"}


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked worker must leave them to its parent
        shutil.rmtree(folder, ignore_errors=True)
