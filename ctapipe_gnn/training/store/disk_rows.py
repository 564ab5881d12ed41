"""Arrays that grow with the number of events, and so stay on disk.

A memory map would do, but batch systems count its pages against the job: 2.5 GB for the index of
20 million events.
"""

import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from ...core.ragged import pointers

_ROWS_PER_BLOCK = 100_000


class DiskRows:
    """A one-dimensional array in a nameless file of ``folder``. Threads may read side by side."""

    def __init__(self, dtype: np.dtype, folder: Path):
        self._dtype, self._n_rows = dtype, 0
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._n_rows

    def append(self, rows: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(rows, self._dtype).view(np.uint8).data)
        self._file.flush()
        self._n_rows += len(rows)

    def spans(self, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The rows ``start:start + count``, joined."""
        out = np.empty(counts.sum(), self._dtype)
        target, size = out.view(np.uint8).data, self._dtype.itemsize
        begins = np.ones(len(starts), bool)  # spans that follow each other are read as one
        begins[1:] = starts[1:] != (starts + counts)[:-1]
        bounds = [*(pointers(counts)[:-1][begins] * size).tolist(), len(target)]
        for start, first, last in zip(starts[begins].tolist(), bounds, bounds[1:]):
            os.preadv(self._file.fileno(), [target[first:last]], start * size)
        return out

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        return self.spans(indices, np.ones(len(indices), np.int64))

    def blocks(self) -> Iterator[np.ndarray]:
        """All rows, some at a time."""
        for start in range(0, len(self), _ROWS_PER_BLOCK):
            yield self.spans(np.array([start]), np.array([min(_ROWS_PER_BLOCK, len(self) - start)]))
