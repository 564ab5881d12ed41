"""Scores that wait for their output file, which is being copied or written meanwhile."""

import pickle
from collections.abc import Iterator
from typing import IO

from ..io.reader import Columns
from ..scorer import Scores
from .predictions import joined

#: More events than this wait on disk.
_BATCH_EVENTS = 50_000

Batch = tuple[Columns, Columns | None]


class Spool:
    """Takes scores chunk by chunk, and gives them back in batches. ``file`` is its own."""

    def __init__(self, file: IO[bytes]):
        self._file, self._n_stored = file, 0
        self._waiting: list[Batch] = []
        self.n_events = self.n_scored = 0

    def add(self, scores: Scores) -> None:
        if self.n_events >= (self._n_stored + 1) * _BATCH_EVENTS:
            pickle.dump(self._batch(), self._file)
            self._waiting, self._n_stored = [], self._n_stored + 1
        self._waiting.append((scores.by_event, scores.by_image))
        self.n_events += len(scores.by_event["is_valid"])
        self.n_scored += int(scores.by_event["is_valid"].sum())

    def __iter__(self) -> Iterator[Batch]:
        self._file.seek(0)
        for _ in range(self._n_stored):
            yield pickle.load(self._file)
        yield self._batch()

    def _batch(self) -> Batch:
        of_images = [by_image for _, by_image in self._waiting if by_image is not None]
        of_events = [by_event for by_event, _ in self._waiting]
        return joined(of_events), joined(of_images) if of_images else None
