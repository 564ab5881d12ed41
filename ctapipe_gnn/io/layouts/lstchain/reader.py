"""Reading lstchain's DL1: one table of parameters and one of images, with a row for each image."""

from functools import cached_property
from pathlib import Path

import numpy as np
import tables
from astropy.time import Time
from ctapipe.containers import EventType

from ....data.events import blank_records
from ....errors import InputError
from ...alignment import ID_COLUMNS, ids_of
from ...images import ImageTable
from ...monitoring import monitoring_files
from ...reader import TRUTH, Batches, Copy, Input, no_images, set_event_types
from ...rows import Rows
from ...table_reader import TableReader, check_no_filters
from ...tracks import checked, to_seconds
from . import content, to_ctapipe, to_lstchain

_TIMES = ("dragon_time", "trigger_time")
_INDEX = (*ID_COLUMNS, "tel_id", "event_type", "alt_tel", "az_tel", *_TIMES)


class LstchainReader(TableReader):
    """Neighbouring rows with equal ids and different telescopes are one event."""

    output_formats = ("ctapipe", "lstchain")

    @classmethod
    def open(cls, given: Input) -> LstchainReader | None:
        if (file := given.hdf5) is None or not (content.PARAMETERS in file or content.DL2 in file):
            return None
        if content.IMAGES not in file or content.PARAMETERS not in file:
            raise no_images()
        check_no_filters(given.config)
        if monitoring_files(given.config):
            raise InputError("lstchain's DL1 has its own pointing. Leave out --monitoring.")
        return cls(file)

    def __init__(self, file: tables.File):
        self.file, self.path = file, Path(file.filename)
        truth_columns = [column for column, _ in content.TRUTH_COLUMNS.values()]
        #: the needed columns of the parameters
        self.rows = rows = Rows(file.get_node(content.PARAMETERS)).columns(
            [*_INDEX, *truth_columns]
        )
        self.subarray = content.read_subarray(file, np.unique(rows["tel_id"]).tolist())
        self.is_simulation = "mc_energy" in self._names

        is_first = np.ones(len(rows), bool)
        is_first[1:] = np.diff(ids_of(rows), axis=0).any(axis=1) | (np.diff(rows["tel_id"]) == 0)
        self.event_of_row, self.first_rows = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
        self.n_events = len(self.first_rows)
        triggered = np.zeros((self.n_events, self.subarray.n_tels), bool)
        triggered[self.event_of_row, self.subarray.tel_ids_to_indices(rows["tel_id"])] = True
        if triggered.sum() < len(rows):
            raise InputError("It has an image twice in one event. Merge its parts again.")
        self.trigger_bits = np.packbits(triggered, axis=1)
        self._rows_of = {n: np.flatnonzero(rows["tel_id"] == n) for n in self.subarray.tel}
        self._events_of = {n: self.event_of_row[own] for n, own in self._rows_of.items()}

        self.records = blank_records(self.n_events)
        set_event_types(self.records, self.event_types)
        for name in ID_COLUMNS:
            self.records[name] = rows[name][self.first_rows]
        truth = content.truth_table(rows[self.first_rows]).columns
        for name, (field, _) in TRUTH.items():
            if self.is_simulation and f"true_{name}" in truth:
                self.records[field] = truth[f"true_{name}"]

    @property
    def _names(self) -> tuple[str, ...]:
        return self.rows.dtype.names or ()

    @property
    def event_types(self) -> np.ndarray:
        if "event_type" not in self._names:
            return np.full(len(self.first_rows), EventType.SUBARRAY.value)
        return self.rows["event_type"][self.first_rows]

    @cached_property
    def times(self) -> np.ndarray:
        unix = self.rows[next(name for name in _TIMES if name in self._names)][self.first_rows]
        is_known = np.isfinite(unix) & (unix > 0)
        if not is_known.any():
            return np.zeros(len(unix))
        # One conversion for each minute; leap seconds come at a minute's end.
        minutes, member = np.unique(np.where(is_known, unix, 0) // 60 * 60, return_inverse=True)
        leap_seconds = np.round(to_seconds(Time(minutes, format="unix")) - minutes)
        return np.where(is_known, unix + leap_seconds[member], 0)

    def image_table(self, tel_id: int, n_pixels: int) -> ImageTable:
        table, triggered = self.file.get_node(content.IMAGES), self.triggered_by(tel_id)
        return ImageTable(table, n_pixels, self.records, triggered, self._rows_of[tel_id], tel_id)

    def pointing(self, tel_id: int, events: np.ndarray) -> np.ndarray:
        rows = self._rows_of[tel_id][np.searchsorted(self._events_of[tel_id], events)]
        if "alt_tel" not in self._names:
            return np.full((len(events), 2), np.nan)
        angles = [self.rows[name][rows] for name in ("alt_tel", "az_tel")]
        return checked(np.column_stack(angles).astype(float))

    def complete_copy(self, copy: Copy) -> None:
        to_ctapipe.convert(self, copy)

    def write_own_dl2(self, path: Path, batches: Batches, prefix: str, meta: dict) -> None:
        to_lstchain.write_dl2(self, path, batches, meta | {content.PREFIX_ATTRIBUTE: prefix})
