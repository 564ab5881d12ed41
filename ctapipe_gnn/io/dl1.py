"""ctapipe's DL1 files, read in chunks of table rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tables
from ctapipe.instrument import FocalLengthKind, SubarrayDescription
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import read_table
from ctapipe.io.hdf5tableio import get_column_attrs

from ..compiled import kernel
from ..errors import InputError
from ..events import Events, blank_records, pointers, slices_within
from ..layout import Layout
from .alignment import events_of_rows, truncated
from .pointing import Pointings
from .reader import CHUNK_PIXELS, TRUTH, Chunk, Reader, is_shower, no_images, reading
from .rows import Rows

_ID_COLUMNS = ("obs_id", "event_id")
_ROWS_PER_READ = 50_000
_MAX_CHUNK_EVENTS = 4096


class _ImageTable(NamedTuple):
    rows: Rows
    #: the events that have an image here, rising, and the row of each
    events: np.ndarray
    row: np.ndarray
    #: for each pixel column: scale, offset and the integers that stand for NaN and infinity
    codings: dict[str, np.ndarray]


class DL1Reader(Reader):
    """Checks that the tables fit together before it gives the first event."""

    def __init__(self, file: tables.File, focal_length_choice: FocalLengthKind | str):
        self.file, self.path = file, Path(file.filename)
        self.subarray = SubarrayDescription.from_hdf(file, focal_length_choice)
        self.n_events = n = self._length(paths.DL1_SUBARRAY_TRIGGER_TABLE) or 0
        if n and not self._tables(paths.DL1_TEL_IMAGES_GROUP):
            raise no_images()
        self._check_lengths()
        self.records = blank_records(n)
        self.triggered = np.zeros((n, self.subarray.n_tels), bool)
        for start in range(0, n, _ROWS_PER_READ):
            self._read_events(slice(start, start + _ROWS_PER_READ))

    def _length(self, path: str) -> int | None:
        return int(self.file.get_node(path).nrows) if path in self.file else None

    def _tables(self, group: str) -> list[tables.Table]:
        return list(self.file.walk_nodes(group, "Table")) if group in self.file else []

    def _check_lengths(self) -> None:
        by_event = [table._v_pathname for table in self._tables(paths.DL2_SUBARRAY_GROUP)]
        for path in [paths.SIMULATION_SHOWER_TABLE, *by_event]:
            if (length := self._length(path)) not in (None, self.n_events):
                raise truncated(f"{path} has {length} rows for {self.n_events} events")
        images = {table.name: table.nrows for table in self._tables(paths.DL1_TEL_IMAGES_GROUP)}
        least = {f"{paths.DL1_TEL_PARAMETERS_GROUP}/{name}": n for name, n in images.items()}
        for path, n_images in {paths.DL1_TEL_TRIGGER_TABLE: sum(images.values()), **least}.items():
            if (length := self._length(path)) is not None and length < n_images:
                raise truncated(f"{path} has {length} rows for {n_images} images")

    def _read_events(self, rows: slice) -> None:
        trigger, records = (
            self.file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE)[rows],
            self.records[rows],
        )
        self.triggered[rows] = trigger["tels_with_trigger"].reshape(len(records), -1)
        records["is_shower"] = is_shower(trigger["event_type"])
        for name in _ID_COLUMNS:
            records[name] = trigger[name]
        if paths.SIMULATION_SHOWER_TABLE not in self.file:
            return
        truth = read_table(self.file, paths.SIMULATION_SHOWER_TABLE, rows.start, rows.stop)
        if not np.array_equal(_ids(truth), _ids(records)):
            raise InputError(
                "Its simulated showers are not in the order of its trigger table, so events "
                "would get the wrong truth. Produce the file again."
            )
        for name, (field, unit) in TRUTH.items():
            column = truth[f"true_{name}"]
            records[field] = column.quantity.to_value(unit) if unit else column

    def check_in_step(self, tel_ids: np.ndarray) -> None:
        """Refuse a file that ctapipe's own source, which ignores the ids, would misread."""
        ids = _ids(self.records)
        for tel_id, column in zip(tel_ids, self.subarray.tel_ids_to_indices(tel_ids)):
            path = f"{paths.DL1_TEL_IMAGES_GROUP}/tel_{tel_id:03d}"
            rows = Rows(self.file.get_node(path)) if path in self.file else ()
            row_ids = np.concatenate([ids[:0], *map(_ids, rows)])
            if not np.array_equal(row_ids, ids[self.triggered[:, column]]):
                raise InputError(
                    f"The images of telescope {tel_id} do not follow its triggers row by row, so "
                    "ctapipe-process would give them to the wrong events. Use ctapipe-apply-gnn."
                )

    def chunks(self, layout: Layout, chunk_size: int | None = None) -> Iterator[Chunk]:
        with reading():
            columns = self.subarray.tel_ids_to_indices(layout.tel_ids)
            ids, pointings = _ids(self.records), Pointings(self.file)
            sources = {
                index: self._open_table(path, layout.n_pixels[index], ids, columns[index])
                for index, tel_id in enumerate(layout.tel_ids)
                if self._length(path := f"{paths.DL1_TEL_IMAGES_GROUP}/tel_{tel_id:03d}")
            }
        n_pixels = np.full(len(ids), CHUNK_PIXELS // _MAX_CHUNK_EVENTS)
        for index, source in sources.items():
            n_pixels[source.events] += layout.n_pixels[index]
        if chunk_size:
            parts = slices_within(np.arange(len(ids) + 1), chunk_size)
        else:
            parts = slices_within(pointers(n_pixels), CHUNK_PIXELS)
        for part in parts:
            with reading():
                events = self._read_chunk(part, layout, columns, sources, pointings)
            yield Chunk(events, self.triggered[part])

    def _open_table(self, path: str, n_pixels: int, ids: np.ndarray, column: int) -> _ImageTable:
        table = self.file.get_node(path)
        if "image" not in table.colnames:
            raise no_images()
        attributes, codings = get_column_attrs(table), {}
        for name in {"image", "peak_time"}.intersection(table.colnames):
            if table.dtype[name].shape != (n_pixels,):
                raise InputError(
                    f"{path} has images of shape {table.dtype[name].shape} for a camera of "
                    f"{n_pixels} pixels. Produce the file again, with gain selection."
                )
            markers = [
                attributes[name].get(f"{m}_VALUE", np.nan) for m in ("NAN", "POSINF", "NEGINF")
            ]
            scale = attributes[name].get("TRANSFORM_SCALE", 1)
            offset = attributes[name].get("TRANSFORM_OFFSET", 0)
            codings[name] = np.array([scale, offset, *markers], float)
        # Reading every id also verifies every checksum before the work starts.
        rows = Rows(table)
        row_ids = np.concatenate([_ids(chunk) for chunk in rows])
        events = events_of_rows(ids, self.triggered[:, column], row_ids, path)
        order = np.argsort(events, kind="stable")
        return _ImageTable(rows, events[order], order, codings)

    def _read_chunk(
        self,
        part: slice,
        layout: Layout,
        columns: np.ndarray,
        sources: dict[int, _ImageTable],
        pointings: Pointings,
    ) -> Events:
        records = self.records[part]
        row_of = np.full((len(records), len(layout)), -1)
        for index, source in sources.items():
            first, last = np.searchsorted(source.events, [part.start, part.stop])
            row_of[source.events[first:last] - part.start, index] = source.row[first:last]
        row_of[~records["is_shower"]] = -1
        event, telescope = map(np.ascontiguousarray, np.nonzero(row_of >= 0))

        times = None
        if pointings.need_times:
            trigger = read_table(self.file, paths.DL1_SUBARRAY_TRIGGER_TABLE, part.start, part.stop)
            times = trigger["time"]
        ptr, pointing = pointers(layout.n_pixels[telescope]), np.empty((len(event), 2))
        pixels = {name: np.full(ptr[-1], np.nan, np.float32) for name in ("image", "peak_time")}
        for index in np.unique(telescope):
            images, source = np.flatnonzero(telescope == index), sources[index]
            mine, starts = event[images], ptr[images]
            pointing[images] = pointings(
                layout.tel_ids[index],
                records["obs_id"][mine],
                None if times is None else times[mine],
            )
            for chunk, within, places in source.rows.blocks(row_of[mine, index]):
                for name, coding in source.codings.items():
                    _decode(
                        np.require(chunk[name], None, ["C", "A", "W"]),
                        within,
                        coding,
                        starts[places],
                        pixels[name],
                    )
        silent = ~self.triggered[part][:, columns] & (row_of < 0)
        image_ptr = pointers((row_of >= 0).sum(axis=1))
        return Events(layout, records, silent, image_ptr, telescope, pointing, *pixels.values())


def _ids(rows: np.ndarray) -> np.ndarray:
    return np.column_stack([np.asarray(rows[name]).astype(np.uint64) for name in _ID_COLUMNS])


@kernel
def _decode(
    stored: np.ndarray, rows: np.ndarray, coding: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    """Undo ctapipe's fixed-point transform, which is the identity for plain floats."""
    scale, offset, nan, high, low = coding
    for number in range(len(rows)):
        row, target = stored[rows[number]], out[starts[number] :]
        for pixel in range(len(row)):
            value = float(row[pixel])
            is_marker = (value == nan) | (value == high) | (value == low)
            target[pixel] = np.nan if is_marker else (value - offset) / scale
