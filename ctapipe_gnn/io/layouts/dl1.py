"""ctapipe's DL1 files."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import tables
from ctapipe.instrument import FocalLengthKind, SubarrayDescription
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import read_table

from ...data.events import blank_records
from ...errors import InputError
from ..alignment import ID_COLUMNS, ids_of, truncated
from ..dl2 import check_prefix
from ..header import check_finished, is_ctapipes
from ..images import ImageTable
from ..monitoring import open_monitoring
from ..pointing import Pointings, read_times, write_drive_logs
from ..reader import TRUTH, Copy, Input, no_images, set_event_types
from ..rows import Rows
from ..table_reader import TableReader, check_no_filters, source_option
from ..tracks import Fixed

_ROWS_PER_READ = 50_000


class DL1Reader(TableReader):
    """Checks that the tables fit together before it gives the first event."""

    @classmethod
    def open(cls, given: Input) -> DL1Reader | None:
        if (file := given.hdf5) is None or not is_ctapipes(file):
            return None
        if paths.R1_TEL_GROUP in file and paths.DL1_TEL_IMAGES_GROUP not in file:
            return None
        check_no_filters(given.config)
        choice = source_option(given.config, "focal_length_choice", "EFFECTIVE")
        if str(getattr(choice, "name", choice)).upper() not in FocalLengthKind.__members__:
            raise InputError(f"focal_length_choice is {choice!r}; choose EFFECTIVE or EQUIVALENT.")
        return cls(file, choice, open_monitoring(given.config, given.stack, for_raw_data=False))

    def __init__(
        self,
        file: tables.File,
        focal_length_choice: FocalLengthKind | str,
        monitoring: Sequence[tables.File] = (),
    ):
        self.file, self.path = file, Path(file.filename)
        self.subarray = SubarrayDescription.from_hdf(file, focal_length_choice)
        self.n_events = n = self._length(paths.DL1_SUBARRAY_TRIGGER_TABLE) or 0
        if n and not self._tables(paths.DL1_TEL_IMAGES_GROUP):
            raise no_images()
        self._check_lengths()
        check_finished(file)
        self.records = blank_records(n)
        self.trigger_bits = np.zeros((n, -(-self.subarray.n_tels // 8)), np.uint8)
        for start in range(0, n, _ROWS_PER_READ):
            self._read_events(slice(start, start + _ROWS_PER_READ))
        self._pointings = Pointings(
            file, monitoring, self.subarray.reference_location, lambda n: self.times[self.runs[n]]
        )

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
        trigger = self.file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE)[rows]
        records = self.records[rows]
        triggered = trigger["tels_with_trigger"].reshape(len(records), self.subarray.n_tels)
        self.trigger_bits[rows] = np.packbits(triggered, axis=1)
        set_event_types(records, trigger["event_type"])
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
            if (column := truth.columns.get(f"true_{name}")) is not None:
                records[field] = column.quantity.to_value(unit) if unit else column

    @cached_property
    def times(self) -> np.ndarray:
        return read_times(self.file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE))

    def image_table(self, tel_id: int, n_pixels: int) -> ImageTable | None:
        name, triggered = f"/tel_{tel_id:03d}", self.triggered_by(tel_id)
        if not (n_images := self._length(path := paths.DL1_TEL_IMAGES_GROUP + name)):
            return None
        images = ImageTable(self.file.get_node(path), n_pixels, self.records, triggered)
        # A telescope's stream may end early, but then its other tables end with it.
        if len(images.events) and triggered[images.events[-1] + 1 :].any():
            for group in (paths.DL1_TEL_PARAMETERS_GROUP, paths.SIMULATION_IMAGES_GROUP):
                if (length := self._length(group + name) or 0) > n_images:
                    raise truncated(f"{path} has {n_images} rows, and {group}{name} has {length}")
        return images

    def pointing(self, tel_id: int, events: np.ndarray) -> np.ndarray:
        found, obs_ids = np.empty((len(events), 2)), self.records["obs_id"][events]
        for obs_id in np.unique(obs_ids).tolist():
            track, rows = self._pointings.track(tel_id, obs_id), obs_ids == obs_id
            found[rows] = (
                track.angles if isinstance(track, Fixed) else track(self.times[events[rows]])
            )
        return found

    def check_prefix_is_free(self, prefix: str) -> None:
        check_prefix(prefix, self.file)

    def written_anew(self, with_images: bool) -> str:
        return paths.DL2_GROUP if with_images else "/"

    def complete_copy(self, copy: Copy) -> None:
        if paths.SIMULATION_GROUP in self.file:
            return
        tel_ids = self.subarray.tel_ids.tolist()
        if not all(self._pointings.is_stored(n, obs_id) for n in tel_ids for obs_id in self.runs):
            with tables.open_file(str(copy.path), "a") as file:
                write_drive_logs(file, self.event_pointings())

    def check_in_step(self, tel_ids: np.ndarray) -> None:
        """Refuse a file that ctapipe's own source, which ignores the ids, would misread."""
        ids = ids_of(self.records)
        for tel_id in tel_ids:
            path = f"{paths.DL1_TEL_IMAGES_GROUP}/tel_{tel_id:03d}"
            rows = Rows(self.file.get_node(path)) if path in self.file else ()
            row_ids = np.concatenate([ids[:0], *map(ids_of, rows)])
            if not np.array_equal(row_ids, ids[self.triggered_by(tel_id)]):
                raise InputError(
                    f"The images of telescope {tel_id} do not follow its triggers row by row, so "
                    "ctapipe-process would give them to the wrong events. Use ctapipe-apply-gnn."
                )


READER = DL1Reader
