"""ctapipe's DL1 files, read in chunks of table rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tables
from ctapipe.instrument import FocalLengthKind, SubarrayDescription
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import read_table

from ...core.ragged import pointers, slices_within
from ...data.events import Events, blank_records
from ...data.layout import Layout
from ...errors import InputError
from ..alignment import ID_COLUMNS, ids_of, truncated
from ..images import PIXEL_COLUMNS, ImageTable
from ..pointing import Pointings
from ..reader import CHUNK_PIXELS, TRUTH, Chunk, Reader, is_shower, no_images, reading
from ..rows import Rows

_ROWS_PER_READ = 50_000
_MAX_CHUNK_EVENTS = 4096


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
        # A bit for each telescope, as large arrays would else take most of the index.
        self._triggered = np.zeros((n, -(-self.subarray.n_tels // 8)), np.uint8)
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
        triggered = trigger["tels_with_trigger"].reshape(len(records), self.subarray.n_tels)
        self._triggered[rows] = np.packbits(triggered, axis=1)
        records["is_shower"] = is_shower(trigger["event_type"])
        for name in ID_COLUMNS:
            records[name] = trigger[name]
        if paths.SIMULATION_SHOWER_TABLE not in self.file:
            return
        truth = read_table(self.file, paths.SIMULATION_SHOWER_TABLE, rows.start, rows.stop)
        if not np.array_equal(ids_of(truth), ids_of(records)):
            raise InputError(
                "Its simulated showers are not in the order of its trigger table, so events "
                "would get the wrong truth. Produce the file again."
            )
        for name, (field, unit) in TRUTH.items():
            column = truth[f"true_{name}"]
            records[field] = column.quantity.to_value(unit) if unit else column

    def _triggered_by(self, column: int) -> np.ndarray:
        return self._triggered[:, column // 8] & (128 >> int(column) % 8) > 0

    def check_in_step(self, tel_ids: np.ndarray) -> None:
        """Refuse a file that ctapipe's own source, which ignores the ids, would misread."""
        ids = ids_of(self.records)
        for tel_id, column in zip(tel_ids, self.subarray.tel_ids_to_indices(tel_ids)):
            path = f"{paths.DL1_TEL_IMAGES_GROUP}/tel_{tel_id:03d}"
            rows = Rows(self.file.get_node(path)) if path in self.file else ()
            row_ids = np.concatenate([ids[:0], *map(ids_of, rows)])
            if not np.array_equal(row_ids, ids[self._triggered_by(column)]):
                raise InputError(
                    f"The images of telescope {tel_id} do not follow its triggers row by row, so "
                    "ctapipe-process would give them to the wrong events. Use ctapipe-apply-gnn."
                )

    def chunks(self, layout: Layout, chunk_size: int | None = None) -> Iterator[Chunk]:
        columns, sources = self.subarray.tel_ids_to_indices(layout.tel_ids), {}
        with reading():
            pointings = Pointings(self.file)
            for index, tel_id in enumerate(layout.tel_ids):
                if self._length(path := f"{paths.DL1_TEL_IMAGES_GROUP}/tel_{tel_id:03d}"):
                    table, triggered = self.file.get_node(path), self._triggered_by(columns[index])
                    n_pixels = layout.n_pixels[index]
                    sources[index] = ImageTable(table, n_pixels, self.records, triggered)
        for part in self._parts(layout, sources, chunk_size):
            with reading():
                chunk = self._read_chunk(part, layout, columns, sources, pointings)
            yield chunk

    def _parts(
        self, layout: Layout, sources: dict[int, ImageTable], chunk_size: int | None
    ) -> list[slice]:
        if chunk_size:
            return slices_within(np.arange(len(self.records) + 1), chunk_size)
        n_pixels = np.full(len(self.records), CHUNK_PIXELS // _MAX_CHUNK_EVENTS)
        for index, source in sources.items():
            n_pixels[source.events] += layout.n_pixels[index]
        return slices_within(pointers(n_pixels), CHUNK_PIXELS)

    def _read_chunk(
        self,
        part: slice,
        layout: Layout,
        columns: np.ndarray,
        sources: dict[int, ImageTable],
        pointings: Pointings,
    ) -> Chunk:
        records = self.records[part]
        has_image = np.zeros((len(records), len(layout)), bool)
        for index, source in sources.items():
            has_image[source.events_in(part) - part.start, index] = True
        event, telescope = map(np.ascontiguousarray, np.nonzero(has_image))

        times = None
        if pointings.need_times:
            trigger = read_table(self.file, paths.DL1_SUBARRAY_TRIGGER_TABLE, part.start, part.stop)
            times = trigger["time"]
        ptr, pointing = pointers(layout.n_pixels[telescope]), np.empty((len(event), 2))
        pixels = {name: np.full(ptr[-1], np.nan, np.float32) for name in PIXEL_COLUMNS}
        for index in np.unique(telescope):
            images = np.flatnonzero(telescope == index)
            mine = event[images]
            if not sources[index].read(part.start + mine, ptr[images], pixels):
                sources[index].align(part.start)
                return self._read_chunk(part, layout, columns, sources, pointings)
            pointing[images] = pointings(
                layout.tel_ids[index],
                records["obs_id"][mine],
                None if times is None else times[mine],
            )
        triggered = np.unpackbits(self._triggered[part], 1, self.subarray.n_tels).view(bool)
        silent = ~triggered[:, columns] & ~has_image
        image_ptr = pointers(has_image.sum(axis=1))
        events = Events(layout, records, silent, image_ptr, telescope, pointing, *pixels.values())
        if (of_calibration := ~records["is_shower"][event]).any():
            events = events.without_images(of_calibration)
        return Chunk(events, triggered)
