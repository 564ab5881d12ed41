"""The pixels that lstchain's monitoring tables reject. Our DL2 keeps those tables in place."""

from collections import defaultdict

import numpy as np
import tables
from astropy.time import Time

from .rows import Rows
from .tracks import nearest_rows, to_seconds

_GROUPS = ("/dl1/event/telescope/monitoring", "/dl1/monitoring/telescope/catB")
_FLAGS = (
    "charge_median_outliers",
    "charge_std_outliers",
    "time_median_outliers",
    "unusable_pixels",
)
#: lstchain closes a sub-run with a row made of the events left over, which may be one.
_MIN_EVENTS = 100


class UnusablePixels:
    """For each event, the flags of each table's row that is nearest in time. False if none."""

    def __init__(self, file: tables.File):
        #: by telescope (None for all): the rows' times, rising, and their masks
        self._flags: dict[int | None, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        for group in (group for group in _GROUPS if group in file):
            for table in file.iter_nodes(group, "Table"):
                self._add(table)

    def _add(self, table: tables.Table) -> None:
        about = ["tel_id", "n_events", "calibration_id", "sample_time", "time"]
        rows = Rows(table).columns([*about, *_FLAGS])
        names = rows.dtype.names or ()
        time = next((name for name in ("sample_time", "time") if name in names), None)
        if time is None or not (flags := [name for name in _FLAGS if name in names]):
            return
        if "n_events" in names:
            rows = rows[rows["n_events"] >= _MIN_EVENTS]
        elif "calibration_id" in names:  # the others repeat the outliers of the rows above
            rows = rows[rows["calibration_id"] == 0]
        rows = np.sort(rows[np.isfinite(rows[time])], order=time)
        for tel_id in np.unique(rows["tel_id"]).tolist() if "tel_id" in names else [None]:
            if len(own := rows if tel_id is None else rows[rows["tel_id"] == tel_id]):
                in_either_gain = np.any([own[name] for name in flags], axis=(0, 2))
                times = to_seconds(Time(own[time], format="unix"))
                self._flags[tel_id].append((times, in_either_gain))

    def __bool__(self) -> bool:
        return any(self._flags.values())

    def __call__(self, tel_id: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of events and pixels."""
        found = [np.zeros((2, 0), np.int64)]
        for known, masks in self._flags[tel_id] + self._flags[None]:
            nearest = nearest_rows(known, times)
            pixels = np.flatnonzero(masks[np.unique(nearest)].any(axis=0))
            event, column = np.nonzero(masks[np.ix_(nearest, pixels)])
            found.append(np.stack([event, pixels[column]]))
        event, pixel = np.concatenate(found, axis=1)
        return event, pixel
