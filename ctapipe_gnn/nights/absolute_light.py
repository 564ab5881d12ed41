"""The light of a run over that of the simulations, which the images' shapes do not tell."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tables
from ctapipe.io.hdf5dataformat import DL1_TEL_MUON_GROUP

from ..data.events import Events
from ..data.sky import SAME_AIRMASS, log_airmass
from ..errors import InputError
from ..graphs.cleaning import Cleaning, clean
from ..io.tracks import EARLIEST_TIME, PAUSE_GAPS
from .state import Estimate

_MUON_COLUMN, _MIN_MUONS = "muonefficiency_optical_efficiency", 20
#: The median of a Gaussian is known this much less well than its mean.
_MEDIAN_ERROR = 1.253
#: Rates are compared above the light that this share of the reference's showers exceeds, far from
#: the trigger's threshold.
_BRIGHT_SHARE, _MIN_BRIGHT = 0.25, 100


def muon_efficiency(
    paths: Iterable[Path], tel_ids: Collection[int], obs_id: int | None = None
) -> Estimate:
    """The mean over telescopes of the median optical efficiency of ctapipe's muon fits."""
    found: dict[int, list[np.ndarray]] = {}
    for path in (path for path in paths if tables.is_hdf5_file(str(path))):
        with tables.open_file(str(path)) as file:
            for tel_id in tel_ids:
                if (where := f"{DL1_TEL_MUON_GROUP}/tel_{tel_id:03d}") in file:
                    rows = file.get_node(where).read()
                    is_good = rows[_MUON_COLUMN] > 0
                    if "muonefficiency_is_valid" in rows.dtype.names:
                        is_good &= rows["muonefficiency_is_valid"]
                    is_good &= obs_id is None or rows["obs_id"] == obs_id
                    found.setdefault(tel_id, []).append(rows[_MUON_COLUMN][is_good])
    rings = [each for each in map(np.concatenate, found.values()) if len(each) >= _MIN_MUONS]
    if not rings:
        return Estimate()
    errors = [_MEDIAN_ERROR * each.std() / np.sqrt(len(each)) for each in rings]
    mean = np.mean([np.median(each) for each in rings])
    return Estimate(float(mean), float(np.linalg.norm(errors)) / len(rings))


def ratio(one: Estimate, other: Estimate) -> Estimate:
    value = one.value / other.value
    return Estimate(
        value, value * float(np.hypot(one.error / one.value, other.error / other.value))
    )


def brightest_light(events: Events, cleaning: Cleaning) -> np.ndarray:
    """Of each shower, the most light in any image's mask and one ring; 0 for other events."""
    light = np.zeros(len(events))
    if len(events.telescope):
        cleaned = clean(events, cleaning._replace(rings=1, whole_camera=False))
        own = np.add.reduceat(events.charge * (cleaned.ring <= 1), events.images.ptr[:-1])
        np.maximum.at(light, events.event_of_image, own)
    return light * events.records["is_shower"]


class Showers(NamedTuple):
    """Of a run."""

    light: np.ndarray
    seconds: float
    altitude: float


def seconds_observed(times: np.ndarray) -> float:
    gaps = np.diff(np.sort(times[times > EARLIEST_TIME]))
    return float(gaps[gaps < PAUSE_GAPS * gaps.mean()].sum()) if gaps.any() else 0.0


def light_by_rate(run: Showers, reference: Showers) -> Estimate:
    """The ratio of the thresholds above which both see cosmic rays at the same rate."""
    if not min(run.seconds, reference.seconds) > 0:
        raise InputError("A rate needs the events' times, in DL1 files. Or give --light.")
    if np.ptp(log_airmass(np.array([run.altitude, reference.altitude]))) > SAME_AIRMASS:
        raise InputError(
            "The reference run is at another zenith angle, where cosmic rays come at another rate. "
            "Give one within 3 % in airmass, or --light."
        )
    n_reference = _BRIGHT_SHARE * np.count_nonzero(reference.light)
    n_run = n_reference * run.seconds / reference.seconds
    if min(n_reference, n_run) < _MIN_BRIGHT or 2 * n_run > np.count_nonzero(run.light):
        raise InputError("There are too few showers to compare the rates. Give --light.")

    def threshold(light: np.ndarray, n: float) -> Estimate:
        counts = n + np.sqrt(n) * np.array([2, 0, -2])
        low, middle, high = np.quantile(light, 1 - counts / len(light))
        return Estimate(float(middle), float(high - low) / 4)

    return ratio(threshold(run.light, n_run), threshold(reference.light, n_reference))
