"""Simulated events as an observed run: with times, a tracking pointing, and no truth."""

from collections.abc import Sequence
from pathlib import Path

import astropy.units as u
import numpy as np
import tables
from astropy.coordinates import AltAz, SkyCoord
from astropy.table import vstack
from astropy.time import Time
from ctapipe.containers import CoordinateFrameType, PointingMode
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import read_table, write_table

from ..core.files import PathLike, atomic_output
from ..io.dl2 import quiet_pytables
from ..io.tracks import offline
from .headers import library_subarray

_MIDDLE = Time("2020-01-01T22:00:00", scale="tai")
_KEPT = "/configuration/instrument", "/configuration/observation"


def sky_position(alt_deg: float, az_deg: float) -> SkyCoord:
    """Where a direction of the simulations is in the sky, in the middle of the run."""
    frame = AltAz(obstime=_MIDDLE, location=library_subarray().reference_location)
    with offline():
        place = SkyCoord(az_deg * u.deg, alt_deg * u.deg, frame=frame).icrs
    return SkyCoord(place.ra, place.dec)


def write_observed(
    inputs: Sequence[PathLike], output: PathLike, seconds: float, obs_id: int = 1
) -> Path:
    """Mix the events of DL1 or DL2 files of one pointing into a run, at random times.

    The run tracks the `sky_position` of that pointing. Keep it within a minute or two: the sky
    turns in the cameras, and the simulated source does not.
    """
    triggers = [read_table(path, paths.DL1_SUBARRAY_TRIGGER_TABLE) for path in inputs]
    trigger, rng = vstack(triggers, metadata_conflicts="silent"), np.random.default_rng(obs_id)
    numbers = rng.permutation(len(trigger))
    new_ids = dict(zip(zip(trigger["obs_id"].tolist(), trigger["event_id"].tolist()), numbers))
    times = _MIDDLE + np.sort(rng.uniform(-seconds / 2, seconds / 2, len(trigger))) * u.s

    with (
        atomic_output(output) as partial,
        tables.open_file(str(partial), "w") as file,
        quiet_pytables(),
    ):
        with tables.open_file(str(inputs[0])) as first:
            first.root._v_attrs._f_copy(file.root)
            group = file.create_group("/", "configuration")
            for where in _KEPT:
                first.get_node(where)._f_copy(group, recursive=True)
            levels = [level for level in ("/dl1/event", "/dl2/event") if level in first]
            names = [t._v_pathname for level in levels for t in first.walk_nodes(level, "Table")]
        for name in names:
            table = vstack([read_table(path, name) for path in inputs], metadata_conflicts="silent")
            keys = zip(table["obs_id"].tolist(), table["event_id"].tolist())
            rows = np.array([new_ids.get(key, -1) for key in keys], int)
            table, rows = table[rows >= 0], rows[rows >= 0]  # a row of no event is left out
            table["obs_id"][:], table["event_id"][:] = obs_id, rows
            if "time" in table.colnames:
                table["time"][:] = times[rows]
                table["time"].info.meta = dict(NAME="time")
            write_table(table[np.argsort(rows, kind="stable")], file, name)
        _track(file, obs_id)
    return Path(output)


def _track(file: tables.File, obs_id: int) -> None:
    """Make the first blocks the only ones, and those of the run."""
    block, plan = (
        file.get_node(_KEPT[1], f"{name}_block") for name in ("observation", "scheduling")
    )
    row, planned = block[:1], plan[:1]
    target = sky_position(row["subarray_pointing_lat"][0], row["subarray_pointing_lon"][0])
    row["subarray_pointing_lat"], row["subarray_pointing_lon"] = target.dec.deg, target.ra.deg
    row["obs_id"], row["subarray_pointing_frame"] = obs_id, CoordinateFrameType.ICRS.value
    planned["pointing_mode"] = PointingMode.TRACK.value
    for table, rows in ((block, row), (plan, planned)):
        table.truncate(0)
        table.append(rows)
