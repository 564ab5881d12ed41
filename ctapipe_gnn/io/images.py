"""One telescope's table of DL1 images."""

import numpy as np
import tables
from ctapipe.io.hdf5tableio import get_column_attrs

from ..core.compiled import kernel
from ..errors import InputError
from .alignment import ID_COLUMNS, events_of_rows, ids_of
from .reader import no_images
from .rows import Block, Rows

PIXEL_COLUMNS = ("image", "peak_time")


class ImageTable:
    """The images of the events ``records``, of which ``triggered`` marks the telescope's.

    The rows' ids are packed with their pixels. So a table with a row for each trigger is taken to
    follow the triggers, and `decode` checks that as it goes; any other is aligned at once.
    A table that other telescopes share needs ``tel_id``, and the ``rows`` expected to be its.
    """

    def __init__(
        self,
        table: tables.Table,
        n_pixels: int,
        records: np.ndarray,
        triggered: np.ndarray,
        rows: np.ndarray | None = None,
        tel_id: int | None = None,
    ):
        self._codings, self._tel_id = _codings(table, n_pixels), tel_id
        self._rows, self._records, self._triggered = Rows(table), records, triggered
        #: the events that have an image here, rising
        self.events = np.flatnonzero(triggered)
        #: the row of each, unless that is its place in `events`
        self._row = rows
        expected = len(self.events) if rows is None else rows.max(initial=-1) + 1
        if table.nrows < expected or (rows is None and table.nrows > expected):
            self.align()

    def align(self, n_done: int = 0) -> None:
        """Pair rows and events by their ids. The first ``n_done`` events have been read."""
        ids, name = self._rows.columns([*ID_COLUMNS, "tel_id"]), self._rows.table._v_pathname
        own = np.arange(len(ids))
        if self._tel_id is not None:
            own = own[ids["tel_id"] == self._tel_id]
        events = events_of_rows(ids_of(self._records), self._triggered, ids_of(ids[own]), name)
        if np.count_nonzero(events < n_done) != np.count_nonzero(self.events < n_done):
            raise InputError(
                f"{name} is out of order, lacks images, and has others for events that the "
                "telescope did not trigger in. Produce the file again."
            )
        order = np.argsort(events, kind="stable")
        self.events, self._row = events[order], own[order]

    def events_in(self, part: slice) -> np.ndarray:
        """Those of `events` that lie in ``part``."""
        return self.events[slice(*np.searchsorted(self.events, [part.start, part.stop]))]

    def fetch(self, events: np.ndarray) -> list[Block]:
        """The events' images, still packed."""
        rows = np.searchsorted(self.events, events)
        return list(self._rows.blocks(rows if self._row is None else self._row[rows]))

    def decode(
        self,
        events: np.ndarray,
        blocks: list[Block],
        starts: np.ndarray,
        pixels: dict[str, np.ndarray],
    ) -> bool:
        """Move the images from ``blocks`` to ``starts`` in ``pixels``; False if `align` is due."""
        found = np.empty((len(events), 2), np.uint64)
        while blocks:  # each is freed once done: rows out of order may take a block each
            unpack, within, places = blocks.pop()
            found[places] = ids_of(chunk := unpack())[within]
            for name, coding in self._codings.items():
                stored = np.require(chunk[name], None, ["C", "A", "W"])
                _decode(stored, within, coding, starts[places], pixels[name])
        return np.array_equal(found, ids_of(self._records[events]))


def _codings(table: tables.Table, n_pixels: int) -> dict[str, np.ndarray]:
    """For each pixel column: scale, offset and the integers that stand for NaN and infinity."""
    if "image" not in table.colnames:
        raise no_images()
    attributes, codings = get_column_attrs(table), {}
    for name in set(PIXEL_COLUMNS).intersection(table.colnames):
        if table.dtype[name].shape != (n_pixels,):
            raise InputError(
                f"{table._v_pathname} has images of shape {table.dtype[name].shape} for a camera "
                f"of {n_pixels} pixels. Produce the file again, with gain selection."
            )
        markers = [attributes[name].get(f"{m}_VALUE", np.nan) for m in ("NAN", "POSINF", "NEGINF")]
        scale = attributes[name].get("TRANSFORM_SCALE", 1)
        offset = attributes[name].get("TRANSFORM_OFFSET", 0)
        codings[name] = np.array([scale, offset, *markers], float)
    return codings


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
