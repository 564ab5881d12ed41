"""The pointing of each event of a DL2 file."""

from functools import cache

import numpy as np
import tables
from astropy.coordinates import EarthLocation
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import read_table

from ..io.pointing import Pointings, read_times
from ..io.tracks import Fixed

_LAYOUT = "/configuration/instrument/subarray/layout"


def event_pointings(file: tables.File, trigger: np.ndarray) -> np.ndarray:
    """(n, 2) altitude and azimuth in rad of each event's first telescope; NaN where unknown."""
    found = np.full((len(trigger), 2), np.nan)
    if _LAYOUT not in file:
        return found
    layout = read_table(file, _LAYOUT)
    place = [layout.meta.get(f"reference_itrs_{axis}") for axis in "xyz"]
    location = EarthLocation.from_geocentric(*place, "m") if place[0] else EarthLocation(0, 0)
    times = cache(lambda: read_times(file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE)))
    pointings = Pointings(file, (), location, lambda obs_id: times()[trigger["obs_id"] == obs_id])
    tel_ids = np.asarray(layout["tel_id"])[trigger["tels_with_trigger"].argmax(axis=1)]
    order = np.lexsort((tel_ids, trigger["obs_id"]))
    changes = (np.diff(tel_ids[order]) != 0) | (np.diff(trigger["obs_id"][order]) != 0)
    for rows in np.split(order, np.flatnonzero(changes) + 1):
        track = pointings.track(int(tel_ids[rows[0]]), int(trigger["obs_id"][rows[0]]))
        found[rows] = track.angles if isinstance(track, Fixed) else track(times()[rows])
    return found
