"""What the layouts have in common that keep their images in HDF5 tables."""

import operator
import shutil
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tables
from traitlets.config import Config

from ..core.files import flush_to_disk
from ..core.parallel import map_ahead
from ..core.ragged import pointers, slices_within
from ..data.absence import switched_off
from ..data.events import Events
from ..data.layout import Layout
from ..errors import InputError
from .dl2 import copy_without_images, quiet_pytables
from .faults import reading
from .images import PIXEL_COLUMNS, ImageTable
from .reader import CHUNK_PIXELS, Chunk, Chunks, Copy, Reader
from .unusable_pixels import UnusablePixels

_MAX_CHUNK_EVENTS = 4096
#: With fewer cores, the thread that reads the file keeps up with the others by itself.
_CORES_PER_UNPACKER = 4


def source_option(config: Config, name: str, default: Any = None) -> Any:
    """An option of ctapipe's own DL1 source, from its section or its base's."""
    sections = [config.get(section, {}) for section in ("HDF5EventSource", "EventSource")]
    return next((section[name] for section in sections if name in section), default)


def check_no_filters(config: Config) -> None:
    given = [f"EventSource.{n}" for n in ("max_events", "allowed_tels") if source_option(config, n)]
    for name in given + [n for n in ("SoftwareTrigger", "EventTypeFilter") if config.get(n)]:
        raise InputError(
            f"{name} has no effect on DL1 files, which are read as whole tables. Remove it, or "
            "apply it with ctapipe-process; --allowed-tels chooses telescopes."
        )


class TableReader(Reader):
    """A subclass reads the index of all events when it opens the file, and finds their images."""

    file: tables.File
    #: `events.RECORD` of all events
    records: np.ndarray
    #: for each event, a bit for each telescope; large arrays would else take most of the index
    trigger_bits: np.ndarray

    def image_table(self, tel_id: int, n_pixels: int) -> ImageTable | None:
        raise NotImplementedError

    def pointing(self, tel_id: int, events: np.ndarray) -> np.ndarray:
        """(n, 2) altitude and azimuth in rad, NaN where unknown, for these indices of events."""
        raise NotImplementedError

    @cached_property
    def times(self) -> np.ndarray:
        """Of all events; see `io.tracks`."""
        raise NotImplementedError

    def complete_copy(self, copy: Copy) -> None:
        """Turn a copy of the file, with or without its images, into ctapipe's layout."""
        raise NotImplementedError

    def triggered_by(self, tel_id: int) -> np.ndarray:
        byte, bit = divmod(self.subarray.tel_indices[tel_id], 8)
        return self.trigger_bits[:, byte] & (128 >> bit) > 0

    @cached_property
    def runs(self) -> dict[int, np.ndarray]:
        """The indices of the events, by obs_id."""
        order = np.argsort(self.records["obs_id"], kind="stable").astype(np.int32)
        obs_ids, starts = np.unique(self.records["obs_id"][order], return_index=True)
        return dict(zip(obs_ids.tolist(), np.split(order, starts[1:])))

    def off_bits(self, layout: Layout) -> np.ndarray:
        """For each event, a bit for each telescope of the layout that was switched off."""
        bits = np.zeros((len(self.records), -(-len(layout) // 8)), np.uint8)
        columns = self.subarray.tel_ids_to_indices(layout.tel_ids)
        for events in self.runs.values():
            showers = events[self.records["is_shower"][events]]
            triggered = self.triggered(showers)[:, columns]
            bits[showers] = np.packbits(switched_off(triggered, layout.design_index), axis=1)
        return bits

    def triggered(self, events: slice | np.ndarray) -> np.ndarray:
        """For each of these events, a mask over the subarray."""
        return np.unpackbits(self.trigger_bits[events], 1, self.subarray.n_tels).view(bool)

    def chunks(self, layout: Layout, chunk_size: int | None = None, n_threads: int = 1) -> Chunks:
        with reading():
            found = map(self.image_table, layout.tel_ids.tolist(), layout.n_pixels)
            sources = {index: table for index, table in enumerate(found) if table is not None}
            off, unusable = self.off_bits(layout), UnusablePixels(self.file)
            parts = deque(self._parts(layout, sources, chunk_size))
            while parts:
                jobs = (self._fetch(part, layout, sources, off, unusable) for part in list(parts))
                unpacked = map_ahead(operator.call, jobs, n_threads // _CORES_PER_UNPACKER)
                with closing(unpacked):
                    for result in unpacked:
                        if isinstance(result, ImageTable):
                            result.align(parts[0].start)
                            break  # what was fetched ahead has the wrong rows too
                        parts.popleft()
                        yield result

    def chunks_copied(self, layout: Layout, chunk_size: int | None, copy: Copy) -> Chunks:
        with ThreadPoolExecutor(1) as pool:
            # Byte for byte, so that nothing is compressed again.
            copied = copy.with_images and pool.submit(_copy_file, self.path, copy.path)
            yield from self.chunks(layout, chunk_size, copy.n_threads)
            if copied:
                copied.result()
            else:
                copy_without_images(self.file, copy.path)
        with quiet_pytables():
            self.complete_copy(copy)

    def event_pointings(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For `pointing.write_drive_logs`."""
        events = {n: np.flatnonzero(self.triggered_by(n)) for n in self.subarray.tel_ids.tolist()}
        return {n: (self.times[rows], self.pointing(n, rows)) for n, rows in events.items()}

    def _parts(
        self, layout: Layout, sources: dict[int, ImageTable], chunk_size: int | None
    ) -> list[slice]:
        if chunk_size:
            return slices_within(np.arange(len(self.records) + 1), chunk_size)
        n_pixels = np.full(len(self.records), CHUNK_PIXELS // _MAX_CHUNK_EVENTS)
        for index, source in sources.items():
            n_pixels[source.events] += layout.n_pixels[index]
        return slices_within(pointers(n_pixels), CHUNK_PIXELS)

    def _fetch(
        self,
        part: slice,
        layout: Layout,
        sources: dict[int, ImageTable],
        off: np.ndarray,
        unusable: UnusablePixels,
    ) -> Callable[[], Chunk | ImageTable]:
        """Do what needs HDF5, which bears only one thread, and give a function for the rest.

        In place of the chunk, that may give a table that must be aligned first.
        """
        records, triggered = self.records[part], self.triggered(part)
        has_image = np.zeros((len(records), len(layout)), bool)
        for index, source in sources.items():
            has_image[source.events_in(part) - part.start, index] = True
        event, telescope = map(np.ascontiguousarray, np.nonzero(has_image))
        silent = ~triggered[:, self.subarray.tel_ids_to_indices(layout.tel_ids)] & ~has_image
        silent &= ~np.unpackbits(off[part], 1, len(layout)).view(bool)

        ptr, pointing = pointers(layout.n_pixels[telescope]), np.empty((len(event), 2))
        fetched, flagged = [], [np.zeros(0, np.int64)]
        for index in np.unique(telescope):
            images, tel_id = np.flatnonzero(telescope == index), int(layout.tel_ids[index])
            mine = part.start + event[images]
            fetched.append((sources[index], mine, sources[index].fetch(mine), ptr[images]))
            pointing[images] = self.pointing(tel_id, mine)
            if unusable:
                image, pixel = unusable(tel_id, self.times[mine])
                flagged.append(ptr[images[image]] + pixel)

        def unpack() -> Chunk | ImageTable:
            pixels = {name: np.full(ptr[-1], np.nan, np.float32) for name in PIXEL_COLUMNS}
            for source, mine, blocks, starts in fetched:
                if not source.decode(mine, blocks, starts, pixels):
                    return source
            for values in pixels.values():
                values[np.concatenate(flagged)] = np.nan
            images = pointers(has_image.sum(axis=1)), telescope, pointing, *pixels.values()
            events = Events(layout, records, silent, *images)
            if (is_idle := ~(records["is_shower"] | records["is_pedestal"])[event]).any():
                events = events.without_images(is_idle)
            return Chunk(events, triggered)

        return unpack


def _copy_file(source: Path, target: Path) -> None:
    flush_to_disk(shutil.copyfile(source, target))
