"""The shards of a training as one labelled set of events, read from disk on demand."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from ..errors import InputError
from ..events import Events, owners, pointers, spans
from ..layout import MAX_TELESCOPES, Kind, Layout, Telescope
from .roles import select_role
from .store import Shard

_BYTES_PER_PIXEL = 4


class _Union:
    """Collects the distinct telescopes of many layouts."""

    def __init__(self) -> None:
        self.kinds: list[Kind] = []
        self.telescopes: dict[tuple[object, ...], Telescope] = {}
        self.numbers: dict[tuple[object, ...], int] = {}

    def add(self, layout: Layout) -> np.ndarray:
        """The union's index of each telescope."""
        shared = {}
        for kind in layout.kinds:
            shared[kind] = next((known for known in self.kinds if known.equals(kind)), kind)
            if shared[kind] is kind:
                self.kinds.append(kind)
        indices: list[int] = []
        for telescope in layout.telescopes:
            key: tuple[object, ...] = (shared[telescope.kind], *np.round(telescope.position, 1))
            if self.numbers.get(key) in indices:  # simulations may put two in one place
                key = (*key, telescope.tel_id)
            self.telescopes.setdefault(key, replace(telescope, kind=shared[telescope.kind]))
            indices.append(self.numbers.setdefault(key, len(self.numbers)))
        return np.array(indices, np.int64)

    def layout(self) -> Layout:
        return Layout(tuple(self.telescopes.values()))


class Dataset:
    """Labelled events. Only their index is in memory, about 130 bytes for each."""

    def __init__(self, shards: Iterable[tuple[Shard, bool]]):
        """Take each shard with whether it is signal."""
        used, ignored = _Union(), _Union()
        self.paths, self.names = [], []
        #: for each shard, the index in `layout` of its telescopes
        self.telescopes_of: list[np.ndarray] = []
        self.tel_ids: set[int] = set()
        columns = []
        for number, (shard, signal) in enumerate(shards):
            records = shard.records
            wanted = select_role(records["primary_id"], records["energy_tev"], signal, shard.name)
            self.paths.append(shard.path)
            self.names.append(shard.name)
            self.telescopes_of.append(used.add(shard.layout))
            ignored.add(shard.ignored)
            self.tel_ids.update(shard.layout.tel_ids.tolist())

            image_ptr, images = pointers(shard.n_images), shard.images
            first_pixel = pointers(shard.layout.n_pixels[images["telescope"]])[image_ptr[:-1]]
            images = images[wanted[owners(image_ptr)]]
            images["telescope"] = self.telescopes_of[-1][images["telescope"]]
            per_event = (records, shard.n_images, first_pixel, np.full(len(records), signal))
            numbers = np.full(wanted.sum(), number, np.int32)
            columns.append(
                (*(column[wanted] for column in per_event), numbers, images, shard.silent[wanted])
            )
        *flat, self._silent = zip(*columns)
        self.records, n_images, self._first_pixel, self.is_signal, self._shard, self.images = map(
            np.concatenate, flat
        )
        self._first_event = pointers(np.array([len(silent) for silent in self._silent]))
        self.image_ptr = pointers(n_images)
        self.layout, self.ignored = used.layout(), ignored.layout()
        if len(self.layout) > MAX_TELESCOPES:
            raise InputError(
                f"The files hold {len(self.layout)} different telescopes; the limit is "
                f"{MAX_TELESCOPES}. Train on fewer arrays."
            )

    def __len__(self) -> int:
        return len(self.records)

    def sizes(self) -> np.ndarray:
        """Each event's summed size, in p.e."""
        return np.add.reduceat(self.images["size"], self.image_ptr[:-1])

    def image_index(self, indices: np.ndarray) -> np.ndarray:
        """The rows of `images` for these events."""
        starts = self.image_ptr[indices]
        return self.images[spans(starts, self.image_ptr[indices + 1] - starts)]

    def events(self, indices: np.ndarray) -> Events:
        """Read these events."""
        images, shard_of = self.image_index(indices), self._shard[indices]
        image_ptr = pointers(self.image_ptr[indices + 1] - self.image_ptr[indices])
        pixel_ptr = pointers(self.layout.n_pixels[images["telescope"]])[image_ptr]
        pixels = np.empty((pixel_ptr[-1], 2), np.float16)
        silent = np.zeros((len(indices), len(self.layout)), bool)
        for shard in np.unique(shard_of):
            rows, columns = np.flatnonzero(shard_of == shard), self.telescopes_of[shard]
            packed = self._silent[shard][indices[rows] - self._first_event[shard]]
            silent[rows[:, None], columns] = np.unpackbits(packed, axis=1, count=len(columns))
            targets = [pixels[pixel_ptr[row] : pixel_ptr[row + 1]] for row in rows]
            self._read(shard, self._first_pixel[indices[rows]], targets)
        charge, time = _split_pixels(torch.from_numpy(pixels).float().numpy())
        return Events(
            self.layout,
            self.records[indices],
            silent,
            image_ptr,
            images["telescope"].astype(np.int64),
            images["pointing"].astype(np.float64),
            charge,
            time,
        )

    def _read(self, shard: int, first_pixels: np.ndarray, targets: Sequence[np.ndarray]) -> None:
        # Not a memory map, whose pages would count against the job's memory.
        with self.paths[shard].open("rb", buffering=0) as file:
            for first, target in zip(first_pixels.tolist(), targets):
                os.preadv(file.fileno(), [target.data], first * _BYTES_PER_PIXEL)


def _split_pixels(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pixels[:, 0].copy(), pixels[:, 1].copy()
