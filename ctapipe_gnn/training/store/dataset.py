"""The shards of a training as one labelled set of events, read from disk on demand."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ...core.ragged import owners, pointers
from ...data.events import RECORD, Events, shower_keys
from ...data.layout import MAX_TELESCOPES, Layout, Telescope, TelescopeType
from ...data.roles import select_role
from ...errors import InputError
from .disk_rows import DiskRows
from .shard import IMAGE, Shard

_BYTES_PER_PIXEL = 4
#: an event's record, and where its pixels, images and silent telescopes are
_EVENT = np.dtype(
    [
        ("record", RECORD),
        ("shard", "i4"),
        ("first_pixel", "i8"),
        ("first_image", "i8"),
        ("first_silent", "i8"),
        ("n_images", "i2"),
    ]
)


class _Union:
    """Collects the distinct telescopes of many layouts."""

    def __init__(self) -> None:
        self.types: list[TelescopeType] = []
        self.telescopes: dict[tuple[object, ...], Telescope] = {}
        self.numbers: dict[tuple[object, ...], int] = {}

    def add(self, layout: Layout) -> np.ndarray:
        """The union's index of each telescope."""
        shared = {}
        for tel_type in layout.types:
            shared[tel_type] = next(
                (known for known in self.types if known.equals(tel_type)), tel_type
            )
            if shared[tel_type] is tel_type:
                self.types.append(tel_type)
        indices: list[int] = []
        for telescope in layout.telescopes:
            key: tuple[object, ...] = (shared[telescope.type], *np.round(telescope.position, 1))
            if self.numbers.get(key) in indices:  # simulations may put two in one place
                key = (*key, telescope.tel_id)
            self.telescopes.setdefault(key, replace(telescope, type=shared[telescope.type]))
            indices.append(self.numbers.setdefault(key, len(self.numbers)))
        return np.array(indices, np.int64)

    def layout(self) -> Layout:
        return Layout(tuple(self.telescopes.values()))


class Index(NamedTuple):
    """What is known of some events without their pixels."""

    records: np.ndarray
    is_signal: np.ndarray
    #: event ``e`` has the rows ``image_ptr[e]:image_ptr[e + 1]`` of ``images``
    image_ptr: np.ndarray
    images: np.ndarray


class Dataset:
    """Labelled events. Their index is in scratch files beside the shards."""

    def __init__(self, shards: Iterable[tuple[Shard, bool]]):
        """Take each shard with whether it is signal."""
        used, ignored = _Union(), _Union()
        self.paths: list[Path] = []
        self.names: list[str] = []
        #: for each shard, the index in `layout` of its telescopes
        self.telescopes_of: list[np.ndarray] = []
        self.tel_ids: set[int] = set()
        self._pointings: list[np.ndarray] = []
        self.lacks_pointing = False
        #: by whether they are signal: `selection.count_cuts` of all events
        self.cut_counts: dict[bool, np.ndarray] = {}
        #: `Reader.processing` of the raw files, if there are any
        self.processing: dict[str, Any] | None = None
        #: of each shard: whether it is signal, and its selected events
        self.roles: list[bool] = []
        self.n_events: list[int] = []
        for shard, signal in shards:
            if not self.paths:
                self._events, self._images, self._silent = (
                    DiskRows(dtype, shard.path.parent) for dtype in (_EVENT, IMAGE, np.dtype("u1"))
                )
            records = shard.records
            wanted = select_role(records["primary_id"], records["energy_tev"], signal, shard.name)
            self.paths.append(shard.path)
            self.names.append(shard.name)
            self.telescopes_of.append(used.add(shard.layout))
            ignored.add(shard.ignored)
            self.tel_ids.update(shard.layout.tel_ids.tolist())
            self._add(shard, wanted)
            self.cut_counts[signal] = self.cut_counts.get(signal, 0) + shard.cut_counts
            if shard.processing is not None:
                self.processing = (self.processing or {}) | shard.processing
            self.roles.append(signal)
            self.n_events.append(int(np.count_nonzero(wanted)))
        self.is_signal = np.repeat(self.roles, self.n_events)
        pointings, index = np.unique(np.concatenate(self._pointings), return_inverse=True)
        #: (n, 2) altitude and azimuth of the events' first images in whole degrees; each one's row
        self.pointings = np.column_stack(np.divmod(pointings, 360)).astype(float)
        self.pointing_of, self._pointings = index.astype(np.int32), []
        self._telescopes = np.concatenate(self.telescopes_of)
        self._first_telescope = pointers(np.array(list(map(len, self.telescopes_of))))
        self.layout, self.ignored = used.layout(), ignored.layout()
        if len(self.layout) > MAX_TELESCOPES:
            raise InputError(
                f"The files hold {len(self.layout)} different telescopes; the limit is "
                f"{MAX_TELESCOPES}. Train on fewer arrays."
            )

    def _add(self, shard: Shard, wanted: np.ndarray) -> None:
        """Enter the wanted events of the shard that was listed last."""
        image_ptr, silent = pointers(shard.n_images), shard.silent[wanted]
        first_pixel = pointers(shard.layout.n_pixels[shard.images["telescope"]])[image_ptr[:-1]]
        images, kept_ptr = shard.images[wanted[owners(image_ptr)]], pointers(shard.n_images[wanted])
        images["telescope"] = self.telescopes_of[-1][images["telescope"]]
        self.lacks_pointing |= not np.isfinite(images["pointing"]).all()
        degrees = np.round(np.rad2deg(images["pointing"][kept_ptr[:-1]]))
        self._pointings.append((np.nan_to_num(degrees) % 360 @ [360, 1]).astype(np.int32))

        rows = np.empty(len(silent), _EVENT)
        rows["record"], rows["n_images"] = shard.records[wanted], shard.n_images[wanted]
        rows["shard"], rows["first_pixel"] = len(self.paths) - 1, first_pixel[wanted]
        rows["first_image"] = len(self._images) + kept_ptr[:-1]
        rows["first_silent"] = len(self._silent) + np.arange(len(rows)) * silent.shape[1]
        self._events.append(rows)
        self._images.append(images)
        self._silent.append(silent.ravel())

    def __len__(self) -> int:
        return len(self._events)

    def shower_keys(self) -> np.ndarray:
        """`events.shower_keys` of all events."""
        keys, filled = np.empty(len(self), np.uint64), 0
        for rows in self._events.blocks():
            keys[filled : filled + len(rows)] = shower_keys(rows["record"].copy())
            filled += len(rows)
        return keys

    def sample(self, n_per_class: int) -> Index:
        """All events, or of a class with more, that many at random."""
        rng, parts = np.random.default_rng(0), []
        for members in map(np.flatnonzero, (self.is_signal, ~self.is_signal)):
            parts.append(rng.choice(members, min(len(members), n_per_class), replace=False))
        return self.index(np.sort(np.concatenate(parts)))

    def index(self, indices: np.ndarray) -> Index:
        return self._index(indices, self._events[indices])

    def _index(self, indices: np.ndarray, rows: np.ndarray) -> Index:
        images = self._images.spans(rows["first_image"], rows["n_images"])
        records = np.ascontiguousarray(rows["record"])
        return Index(records, self.is_signal[indices], pointers(rows["n_images"]), images)

    def read(self, indices: np.ndarray) -> tuple[Events, Index]:
        """These events, and their index."""
        rows = self._events[indices]
        records, _, image_ptr, images = index = self._index(indices, rows)
        pixel_ptr = pointers(self.layout.n_pixels[images["telescope"]])[image_ptr]
        pixels = np.empty((pixel_ptr[-1], 2), np.float16)
        for shard in np.unique(rows["shard"]):
            # Not a memory map, whose pages would count against the job's memory.
            with self.paths[shard].open("rb", buffering=0) as file:
                for row in np.flatnonzero(rows["shard"] == shard):
                    target = pixels[pixel_ptr[row] : pixel_ptr[row + 1]].data
                    os.preadv(file.fileno(), [target], rows["first_pixel"][row] * _BYTES_PER_PIXEL)
        charge, time = _split_pixels(torch.from_numpy(pixels).float().numpy())
        telescope, pointing = images["telescope"].astype(np.int64), images["pointing"].astype(float)
        if self.lacks_pointing:  # a network that needs none then sees the same in all events
            pointing[:] = np.pi / 2, 0
        silent = self._read_silent(rows)
        events = Events(self.layout, records, silent, image_ptr, telescope, pointing, charge, time)
        return events, index

    def _read_silent(self, rows: np.ndarray) -> np.ndarray:
        """Each shard has a bit for each of its own telescopes."""
        n_bytes = (np.diff(self._first_telescope)[rows["shard"]] + 7) // 8
        bits = np.flatnonzero(np.unpackbits(self._silent.spans(rows["first_silent"], n_bytes)))
        event = owners(byte_ptr := pointers(n_bytes))[bits // 8]
        listed = self._first_telescope[rows["shard"][event]] + bits - 8 * byte_ptr[event]
        silent = np.zeros((len(rows), len(self.layout)), bool)
        silent[event, self._telescopes[listed]] = True
        return silent


def _split_pixels(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pixels[:, 0].copy(), pixels[:, 1].copy()
