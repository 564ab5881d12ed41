"""Where the telescopes of a DL1 file pointed, found in the order in which ctapipe looks."""

from functools import cache

import astropy.units as u
import numpy as np
import tables
from astropy.time import Time
from ctapipe.containers import CoordinateFrameType
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import read_table
from ctapipe.monitoring import PointingInterpolator


class Pointings:
    """Altitude and azimuth in rad; NaN where the file does not tell."""

    def __init__(self, file: tables.File):
        self.file = file
        self._interpolator = PointingInterpolator(h5file=file, bounds_error=False)
        self._read = cache(self._read_angles)

    @property
    def need_times(self) -> bool:
        return paths.DL0_TEL_POINTING_GROUP in self.file or (
            paths.DL1_TEL_POINTING_GROUP in self.file
            and paths.FIXED_POINTING_GROUP not in self.file
        )

    def __call__(self, tel_id: int, obs_ids: np.ndarray, times: Time | None) -> np.ndarray:
        """An (n, 2) array for n events."""
        name, found = f"/tel_{tel_id:03d}", np.full((len(obs_ids), 2), np.nan)
        if paths.DL0_TEL_POINTING_GROUP + name in self.file:
            found[:] = u.Quantity(self._interpolator(tel_id, times)).to_value(u.rad).T
        elif (fixed := paths.FIXED_POINTING_GROUP + name) in self.file:
            found = self._by_obs_id(fixed, "telescope_pointing_{}", "altitude", "azimuth", obs_ids)
        elif times is not None and (legacy := paths.DL1_TEL_POINTING_GROUP + name) in self.file:
            moments, angles = self._read(legacy, "time", "altitude", "azimuth")
            found = angles[np.searchsorted((moments[1:] + moments[:-1]) / 2, times.tai.mjd)]
        unknown = np.isnan(found).any(axis=1)
        if unknown.any() and paths.OBSERVATION_BLOCK_TABLE in self.file:
            found[unknown] = self._by_obs_id(
                paths.OBSERVATION_BLOCK_TABLE,
                "subarray_pointing_{}",
                "lat",
                "lon",
                obs_ids[unknown],
            )
        return found

    def _by_obs_id(
        self, path: str, pattern: str, alt: str, az: str, obs_ids: np.ndarray
    ) -> np.ndarray:
        known, angles = self._read(path, "obs_id", pattern.format(alt), pattern.format(az))
        if not len(known):
            return np.full((len(obs_ids), 2), np.nan)
        rows = np.minimum(np.searchsorted(known, obs_ids), len(known) - 1)
        return np.where((known[rows] == obs_ids)[:, None], angles[rows], np.nan)

    def _read_angles(self, path: str, key: str, alt: str, az: str) -> tuple[np.ndarray, np.ndarray]:
        table = read_table(self.file, path)
        if "subarray_pointing_frame" in table.colnames:
            table = table[table["subarray_pointing_frame"] == CoordinateFrameType.ALTAZ.value]
        keys = table[key].tai.mjd if key == "time" else np.asarray(table[key], np.uint64)
        angles = np.column_stack([table[name].quantity.to_value(u.rad) for name in (alt, az)])
        order = np.argsort(keys, kind="stable")
        return keys[order], angles[order].astype(float)
