"""A pointing against time. Times are TAI seconds since 1970; angles are altitude and azimuth in
rad, as (n, 2) arrays with NaN for unknown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import astropy.units as u
import numpy as np
from astropy.coordinates import AltAz, EarthLocation, SkyCoord, angular_separation
from astropy.time import Time
from astropy.utils import iers

from ..data.sky import pointing_axes, to_alt_az

Track = Callable[[np.ndarray], np.ndarray]

MJD_OF_1970, _DAY_S = 40587, 86400
#: Clocks that have lost their time count from 1970 or from MJD 0.
EARLIEST_TIME = 10 * 365 * _DAY_S
#: A pause of this many mean gaps between events is no observation time.
PAUSE_GAPS = 50
#: An event this close to a row of a log has that row's pointing.
SAME_TIME_S = 0.01
_SAME_ANGLE = np.deg2rad(0.001)
_SIDEREAL_RATE = 2 * np.pi / 86164
_DRIVE_JITTER = np.deg2rad(0.02)
#: Across this time, a straight line misses a track by about a thousandth of a degree.
_LONGEST_GAP_S = 120
#: A step of a log may be this many times as long, and as fast, as its usual one.
_UNUSUAL = 3
#: A place in the sky is turned to the horizon for each second, this many at a time.
_BLOCK_S = 128


@contextmanager
def offline() -> Iterator[None]:
    """Batch nodes have no network. astropy's bundled tables cost 0.004 deg at most, however old."""
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        yield


def to_seconds(time: Time) -> np.ndarray:
    return (time.tai.mjd - MJD_OF_1970) * _DAY_S


def to_time(seconds: np.ndarray | float) -> Time:
    return Time(seconds, format="unix_tai", scale="tai")


def nearest_rows(rising: np.ndarray, times: np.ndarray) -> np.ndarray:
    """For each time, the index of the closest in ``rising``."""
    return np.searchsorted((rising[1:] + rising[:-1]) / 2, times)


def _in_order(times: np.ndarray) -> np.ndarray:
    """The indices of the known times, from the earliest on."""
    return np.argsort(times, kind="stable")[: np.isfinite(times).sum()]


def checked(angles: np.ndarray) -> np.ndarray:
    """NaN in place of what cannot be a pointing, such as the zeros of a blank row."""
    altitude, azimuth = angles.T
    is_sane = (altitude > 0) & (altitude < np.pi) & (np.abs(azimuth) <= 4 * np.pi)
    return np.where(is_sane[:, None], angles, np.nan)


def separation(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return angular_separation(*one.T[::-1], *other.T[::-1])


def agreed(angles: np.ndarray) -> np.ndarray:
    """The pointing that all rows give; NaN if there are none, or they differ."""
    is_one = len(angles) and (separation(angles, angles[:1]) < _SAME_ANGLE).all()
    return angles[0] if is_one else np.full(2, np.nan)


class Fixed:
    """The track of a telescope that stands still."""

    def __init__(self, angles: np.ndarray | float = np.nan):
        self.angles = checked(np.broadcast_to(angles, (1, 2)))

    def __call__(self, times: np.ndarray) -> np.ndarray:
        return self.angles.repeat(len(times), axis=0)


class DriveLog:
    """Interpolates as ctapipe does, but not across damaged rows, slews or long gaps."""

    def __init__(self, times: np.ndarray, angles: np.ndarray):
        order = _in_order(times)
        times, angles = times[order], checked(angles[order])
        self.times, first, row = np.unique(times, return_index=True, return_inverse=True)
        self._angles = angles[first]
        self._angles[row[~(separation(angles, self._angles[row]) < _SAME_ANGLE)]] = np.nan
        known = np.isfinite(self._angles[:, 1])
        self._angles[known, 1] = np.unwrap(self._angles[known, 1])
        #: for each place that a time can be sorted to: whether the rows around it are joined
        self._is_joined = np.r_[False, self._smooth_steps(), False]

    def _smooth_steps(self) -> np.ndarray:
        times, angles = self.times, self._angles
        if len(times) < 2:
            return np.zeros(0, bool)
        duration, move = np.diff(times), separation(angles[:-1], angles[1:])
        # Over two steps, so that the alternating rows of two logs do not look like a fast track.
        lag = min(2, len(times) - 1)
        rates = separation(angles[:-lag], angles[lag:]) / (times[lag:] - times[:-lag])
        rate = max(
            _SIDEREAL_RATE, _UNUSUAL * np.quantile(np.nan_to_num(rates), 0.5, method="lower")
        )
        longest = max(_LONGEST_GAP_S, _UNUSUAL * np.quantile(duration, 0.5, method="lower"))
        is_tracking = (duration <= longest) & (move <= rate * duration + _DRIVE_JITTER)
        return is_tracking | (move < _SAME_ANGLE)

    def __call__(self, times: np.ndarray) -> np.ndarray:
        if not len(self.times):
            return Fixed()(times)
        found = np.column_stack([np.interp(times, self.times, each) for each in self._angles.T])
        found[~self._is_joined[np.searchsorted(self.times, times)]] = np.nan
        nearest = nearest_rows(self.times, times)
        at_row = np.isnan(found[:, 0]) & (np.abs(self.times[nearest] - times) < SAME_TIME_S)
        found[at_row] = self._angles[nearest[at_row]]
        return found


class SkyTrack:
    """The track of a place in the sky, without refraction, between two times."""

    def __init__(
        self,
        target: SkyCoord,
        location: EarthLocation,
        span: tuple[float, float] = (EARLIEST_TIME, np.inf),
    ):
        self._target, self._location, self._span = target, location, span
        self._block = lru_cache(64)(self._vectors_of_block)

    def __call__(self, times: np.ndarray) -> np.ndarray:
        found = np.full((len(times), 2), np.nan)
        is_sane = (times >= self._span[0]) & (times <= self._span[1])
        blocks, seconds = np.divmod(np.where(is_sane, times, 0), _BLOCK_S)
        for block in np.unique(blocks[is_sane]):
            rows, knots = is_sane & (blocks == block), np.arange(_BLOCK_S + 1)
            vectors = [np.interp(seconds[rows], knots, each) for each in self._block(block).T]
            found[rows] = np.column_stack(to_alt_az(np.column_stack(vectors)))
        return checked(found)

    def _vectors_of_block(self, block: float) -> np.ndarray:
        times = to_time(block * _BLOCK_S + np.arange(_BLOCK_S + 1))
        with offline():
            horizon = self._target.transform_to(AltAz(obstime=times, location=self._location))
        return pointing_axes(horizon.alt.to_value(u.rad), horizon.az.to_value(u.rad))[:, 2]


def thinned(times: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The events, in order of time, that a `DriveLog` needs to give the pointing of all."""
    order = _in_order(times)
    times, angles = times[order], angles[order]
    is_known = np.isfinite(angles).all(axis=1)
    is_break = (
        (np.diff(np.floor(times)) != 0)
        | (np.diff(is_known) != 0)
        | (separation(angles[:-1], angles[1:]) > _DRIVE_JITTER)
    )
    return order[(np.r_[True, is_break] | np.r_[is_break, True])[: len(order)]]
