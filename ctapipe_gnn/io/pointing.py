"""Where the telescopes of ctapipe's files pointed: for each run, at each event's own time."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import astropy.units as u
import numpy as np
import tables
from astropy.coordinates import EarthLocation, SkyCoord
from astropy.table import Table
from ctapipe.containers import CoordinateFrameType, PointingMode
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import read_table, write_table
from ctapipe.io.hdf5tableio import get_column_attrs
from ctapipe.io.tableio import TimeColumnTransform

from .rows import Rows
from .tracks import (
    EARLIEST_TIME,
    SAME_TIME_S,
    DriveLog,
    Fixed,
    SkyTrack,
    Track,
    agreed,
    checked,
    thinned,
    to_seconds,
    to_time,
)

_SKY_FRAMES = {CoordinateFrameType.ICRS: "icrs", CoordinateFrameType.GALACTIC: "galactic"}
#: An event farther than this from the middle of its run has a wrong time.
_HALF_A_NIGHT_S = 6 * 3600


def block_track(
    frame: CoordinateFrameType,
    lat_lon: np.ndarray,
    is_tracking: bool,
    location: EarthLocation,
    span: tuple[float, float] = (EARLIEST_TIME, np.inf),
) -> Track:
    """What an observation block tells, from its latitude and longitude in rad."""
    if frame is CoordinateFrameType.ALTAZ and not is_tracking:
        return Fixed(lat_lon)
    # ctapipe puts an array whose file does not locate it at latitude and longitude 0.
    is_located = location.lat != 0 or location.lon != 0
    if frame in _SKY_FRAMES and is_located and abs(lat_lon[0]) <= np.pi / 2:
        return SkyTrack(SkyCoord(*lat_lon[::-1] * u.rad, frame=_SKY_FRAMES[frame]), location, span)
    return Fixed()


class Pointings:
    """The `Track` of each telescope in each run of a file.

    ``monitoring`` files go before the file's own drive logs. ``times_of`` gives the times of a
    run's events, and is called only where they matter.
    """

    def __init__(
        self,
        file: tables.File,
        monitoring: Sequence[tables.File],
        location: EarthLocation,
        times_of: Callable[[int], np.ndarray],
    ):
        self._file, self._monitoring = file, monitoring
        self._location, self._times_of = location, times_of
        self.track, self._block = cache(self._find_track), cache(self._find_block)
        self._log, self._table = cache(self._read_log), cache(self._read_table)
        self._old_rows = cache(_read_track)

    def is_stored(self, tel_id: int, obs_id: int) -> bool:
        """Whether ctapipe finds this pointing in the file itself."""
        is_external = any(_log_path(tel_id) in file for file in self._monitoring)
        return not is_external and not isinstance(self.track(tel_id, obs_id), SkyTrack)

    def _find_track(self, tel_id: int, obs_id: int) -> Track:
        name, block = f"/tel_{tel_id:03d}", self._block(obs_id)
        if (log := self._log(tel_id)) is not None:
            # An alt-az block beside a log is only where the run began.
            is_logged = np.isfinite(log(self._times_of(obs_id))).any()
            return block if isinstance(block, SkyTrack) and not is_logged else log
        if (fixed := self._table(paths.FIXED_POINTING_GROUP + name)) is not None:
            prefix, own = "telescope_pointing_", fixed[fixed["obs_id"] == obs_id]
            angles = _angles(own, f"{prefix}altitude", f"{prefix}azimuth")
            if len(angles := angles[np.isfinite(angles).all(axis=1)]):
                return Fixed(agreed(angles))
        elif (old := paths.DL1_TEL_POINTING_GROUP + name) in self._file:
            return self._old_track(*self._old_rows(self._file.get_node(old)), obs_id)
        # If other telescopes have logs, the array tracks.
        has_logs = any(
            paths.DL0_TEL_POINTING_GROUP in file for file in (self._file, *self._monitoring)
        )
        return Fixed() if has_logs and isinstance(block, Fixed) else block

    def _old_track(self, times: np.ndarray, angles: np.ndarray, obs_id: int) -> Track:
        """Before ctapipe 0.21, a row was written whenever the pointing changed, without its run."""
        if not len(angles):
            return self._block(obs_id)
        if np.isfinite(only := agreed(angles := checked(angles))).all():
            return Fixed(only)
        if paths.SIMULATION_GROUP not in self._file:
            return DriveLog(times, angles)
        # The times of simulations may overlap, so the block goes first if the table bears it out.
        block = self._block(obs_id)
        if isinstance(block, Fixed) and np.isclose(angles, block.angles, 0, 1e-5).all(axis=1).any():
            return block
        own = self._times_of(obs_id)
        during = (times > own.min() - SAME_TIME_S) & (times < own.max() + SAME_TIME_S)
        return Fixed(agreed(angles[during]))

    def _find_block(self, obs_id: int) -> Track:
        blocks, plans = map(
            self._table, (paths.OBSERVATION_BLOCK_TABLE, paths.SCHEDULING_BLOCK_TABLE)
        )
        if blocks is None or not len(blocks := blocks[blocks["obs_id"] == obs_id]):
            return Fixed()
        frame = CoordinateFrameType(blocks["subarray_pointing_frame"][0])
        lat_lon = agreed(_angles(blocks, "subarray_pointing_lat", "subarray_pointing_lon"))
        modes = (
            [] if plans is None else plans["pointing_mode"][plans["sb_id"] == blocks["sb_id"][0]]
        )
        is_tracking = PointingMode.TRACK.value in modes and paths.SIMULATION_GROUP not in self._file
        if frame not in _SKY_FRAMES:
            return block_track(frame, lat_lon, is_tracking, self._location)
        times = self._times_of(obs_id)
        if not len(times := times[times > EARLIEST_TIME]):
            return Fixed()
        span = np.median(times) - _HALF_A_NIGHT_S, np.median(times) + _HALF_A_NIGHT_S
        return block_track(frame, lat_lon, is_tracking, self._location, span)

    def _read_log(self, tel_id: int) -> DriveLog | None:
        return read_drive_log(self._monitoring, tel_id) or read_drive_log([self._file], tel_id)

    def _read_table(self, path: str) -> Table | None:
        return read_table(self._file, path) if path in self._file else None


def read_drive_log(files: Sequence[tables.File], tel_id: int) -> DriveLog | None:
    """The rows of all files that have one."""
    logs = [
        _read_track(file.get_node(_log_path(tel_id))) for file in files if _log_path(tel_id) in file
    ]
    return DriveLog(*map(np.concatenate, zip(*logs))) if logs else None


def read_times(table: tables.Table) -> np.ndarray:
    """Unlike `read_table`, this takes a time that is NaN, and gives one long ago for it."""
    stored, about = Rows(table).columns(["time"])["time"], get_column_attrs(table)["time"]
    transform = TimeColumnTransform(scale=about["TIME_SCALE"], format=about["TIME_FORMAT"])
    return to_seconds(transform.inverse(np.nan_to_num(stored, posinf=0, neginf=0)))


def _read_track(table: tables.Table) -> tuple[np.ndarray, np.ndarray]:
    about, names = get_column_attrs(table), ("altitude", "azimuth")
    angles = [u.Unit(about[name]["UNIT"]).to(u.rad, table.col(name)) for name in names]
    return read_times(table), np.column_stack(angles).astype(float)


def _log_path(tel_id: int) -> str:
    return f"{paths.DL0_TEL_POINTING_GROUP}/tel_{tel_id:03d}"


def _angles(table: Table, *names: str) -> np.ndarray:
    return np.column_stack([table[name].quantity.to_value(u.rad) for name in names]).astype(float)


def write_drive_logs(
    file: tables.File, events: Mapping[int, tuple[np.ndarray, np.ndarray]]
) -> None:
    """Store each telescope's event times and pointings as ctapipe's monitoring tables."""
    for tel_id, (times, angles) in events.items():
        if not len(rows := thinned(times, angles)):
            continue
        # ctapipe asks at the telescope's own trigger time, and raises beyond the last row.
        rows = np.r_[rows[0], rows, rows[-1]]
        seconds, (altitude, azimuth) = times[rows], angles[rows].T
        seconds[[0, -1]] += [-SAME_TIME_S, SAME_TIME_S]
        # One NaN among the azimuths would spoil ctapipe's unwrapping of all later ones.
        altitude, azimuth = altitude + 0 * azimuth, np.nan_to_num(azimuth)
        table = Table(
            dict(time=to_time(seconds), azimuth=azimuth * u.rad, altitude=altitude * u.rad)
        )
        write_table(table, file, _log_path(tel_id), overwrite=True, time_format="mjd")
