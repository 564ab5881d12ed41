"""Batches of events as flat arrays: what readers give and graph builders take."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..core.ragged import copy_spans, owners, pointers, spans
from .layout import Layout

#: What is known of an event beside its images. None of it reaches a network.
RECORD = np.dtype(
    [
        ("obs_id", "u8"),
        ("event_id", "u8"),
        ("is_shower", "?"),
        ("is_pedestal", "?"),
        ("primary_id", "i4"),
        ("energy_tev", "f4"),
        ("alt_deg", "f4"),
        ("az_deg", "f4"),
        ("h_first_int_m", "f4"),
    ]
)
NO_PRIMARY = np.iinfo(np.int32).min
_BLANK = np.array((0, 0, True, False, NO_PRIMARY, np.nan, np.nan, np.nan, np.nan), RECORD)


class Images(NamedTuple):
    """Images as kernels read them: image ``i`` has the pixels ``ptr[i]:ptr[i + 1]``."""

    telescope: np.ndarray
    ptr: np.ndarray
    charge: np.ndarray
    time: np.ndarray


@dataclass(frozen=True)
class Events:
    """Events and their uncleaned images, ordered by event and then by telescope."""

    layout: Layout
    records: np.ndarray
    #: (n_events, n_telescopes): was observing, and did not trigger
    silent: np.ndarray
    #: event ``e`` has the images ``image_ptr[e]:image_ptr[e + 1]``
    image_ptr: np.ndarray
    #: of each image, an index into the layout
    telescope: np.ndarray
    #: (n_images, 2) altitude and azimuth in rad
    pointing: np.ndarray
    #: all pixels of all images as float32, in p.e. and ns; a missing time is NaN
    charge: np.ndarray
    time: np.ndarray
    #: once they are mended, each image's `nights.changes.CAMERA`; None on the training's night
    night: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def images(self) -> Images:
        ptr = pointers(self.layout.n_pixels[self.telescope])
        return Images(self.telescope, ptr, self.charge, self.time)

    @cached_property
    def event_of_image(self) -> np.ndarray:
        return owners(self.image_ptr)

    @cached_property
    def has_image(self) -> np.ndarray:
        """(n_events, n_telescopes)"""
        found = np.zeros(self.silent.shape, bool)
        found[self.event_of_image, self.telescope] = True
        return found

    def take(self, events: np.ndarray) -> Events:
        """The events with these indices."""
        counts = np.diff(self.image_ptr)[events]
        return replace(
            self._with_images(spans(self.image_ptr[events], counts)),
            records=self.records[events],
            silent=self.silent[events],
            image_ptr=pointers(counts),
        )

    def without_images(self, unwanted: np.ndarray) -> Events:
        """The same events, had the telescopes of these images (a mask) been absent."""
        kept = self._with_images(np.flatnonzero(~unwanted))
        return replace(kept, image_ptr=pointers(~unwanted)[self.image_ptr])

    def without_telescopes(self, absent: np.ndarray) -> tuple[Events, np.ndarray]:
        """Had these (n_events, n_telescopes) been switched off; and a mask of the images left."""
        is_gone = absent[self.event_of_image, self.telescope]
        return replace(self.without_images(is_gone), silent=self.silent & ~absent), ~is_gone

    def seen_by(self, layout: Layout) -> Events:
        """A copy with the images of another layout, all of whose telescopes this one has."""
        columns = self.layout.tel_ids.argsort()
        columns = columns[self.layout.tel_ids.searchsorted(layout.tel_ids, sorter=columns)]
        index = np.full(len(self.layout), -1)
        index[columns] = np.arange(len(layout))
        kept = np.flatnonzero(index[self.telescope] >= 0)
        kept = kept[np.lexsort((index[self.telescope[kept]], self.event_of_image[kept]))]
        own = self._with_images(kept)
        image_ptr = pointers(np.bincount(self.event_of_image[kept], minlength=len(self)))
        silent = np.ascontiguousarray(self.silent[:, columns])
        return replace(
            own, layout=layout, silent=silent, image_ptr=image_ptr, telescope=index[own.telescope]
        )

    def without_calibration_images(self) -> Events:
        unwanted = ~self.records["is_shower"][self.event_of_image]
        return self.without_images(unwanted) if unwanted.any() else self

    def as_mono(self) -> Events:
        """Each image as an event of its own, which knows of no other telescope."""
        n_images = len(self.telescope)
        return replace(
            self,
            records=self.records[self.event_of_image],
            silent=np.zeros((n_images, len(self.layout)), bool),
            image_ptr=np.arange(n_images + 1),
        )

    def _with_images(self, images: np.ndarray) -> Events:
        starts, counts = self.images.ptr[images], self.layout.n_pixels[self.telescope[images]]
        return replace(
            self,
            telescope=self.telescope[images],
            pointing=self.pointing[images],
            charge=copy_spans(self.charge, starts, counts),
            time=copy_spans(self.time, starts, counts),
            night=None if self.night is None else self.night[images],
        )


def blank_records(n_events: int) -> np.ndarray:
    """Records of showers about which no truth is known."""
    return _BLANK.repeat(n_events)


@kernel
def shower_keys(records: np.ndarray) -> np.ndarray:
    """A number that all reuses and copies of one shower share, in whichever file they are."""
    keys = np.zeros(len(records), np.uint64)
    for row in range(len(records)):
        event = records[row]
        if np.isnan(event.energy_tev):
            keys[row] = scramble(event.obs_id) + event.event_id
        for value in (event.energy_tev, event.h_first_int_m, event.alt_deg, event.az_deg):
            if not np.isnan(value):
                keys[row] += np.float32(value).view(np.uint32)
            keys[row] = scramble(keys[row])
    return keys


@kernel
def scramble(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64: a fixed, well-mixed permutation of the 64-bit integers."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))
