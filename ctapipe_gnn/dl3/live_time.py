"""When a run could record a gamma and have it scored."""

import warnings

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..errors import InputError, MismatchWarning
from ..io.tracks import PAUSE_GAPS
from .runs import Run

_LEAST_LIVE_SHARE = 0.3
#: This share of the gaps may be shorter than the dead time, by faults of the clock.
_SHORT_GAPS = 1e-3
#: Lost events are dead time, up to this share of so many in a row. Beyond it the time is left out,
#: since the loss may depend on the shower, and the IRFs know nothing of it.
_MOST_LOST, _WINDOW = 0.1, 200


def good_times(run: Run, dead_time_s: float | None) -> tuple[np.ndarray, float]:
    """(n, 2) starts and stops, and the share of their time that counts as live.

    An event is lost if it has no time or no pointing, or if the model has refused it.
    """
    showers = run.showers
    is_known, gaps = np.isfinite(showers["pointing"][:, 0]), np.diff(showers["time"])
    if not gaps[_between(is_known)].any():
        raise InputError("Its events have no times or no pointing. Give observed runs with both.")
    is_good = _nearby_share_lost(showers) <= _MOST_LOST
    if not gaps[_between(is_good & is_known)].any():
        raise InputError(
            f"Over {_MOST_LOST:.0%} of its events lack a time, a pointing or a score throughout, "
            "so no IRF holds for it. Mend what ctapipe-apply-gnn warns of, or leave the run out."
        )
    if not is_good.all():
        warnings.warn(
            f"{np.mean(~is_good):.1%} of run {run.obs_id} is left out, where over "
            f"{_MOST_LOST:.0%} of the events lack a time, a pointing or a score.",
            MismatchWarning,
            stacklevel=3,
        )
    is_live = _between(is_good)
    is_live &= gaps < PAUSE_GAPS * gaps[is_live].mean()
    ends = np.flatnonzero(np.diff(is_live, prepend=False, append=False))
    if dead_time_s is None:
        dead_time_s = np.quantile(gaps[is_live & _between(is_known)], _SHORT_GAPS)
    live_share = 1 - dead_time_s / gaps[is_live].mean()
    if live_share < _LEAST_LIVE_SHARE:
        raise InputError(
            f"It would be live for {live_share:.0%} of its time. Give its --dead-time."
        )
    for _, is_lost in _losses(showers[1:][is_live]):
        live_share *= 1 - is_lost.mean()
    return showers["time"][ends].reshape(-1, 2), float(live_share)


def _between(is_marked: np.ndarray) -> np.ndarray:
    """Of each gap, whether the showers at both its ends are marked."""
    return is_marked[1:] & is_marked[:-1]


def _losses(showers: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each way to lose an event: the rows that could be lost so, and which of them are."""
    is_unknown = np.isnan(showers["pointing"][:, 0])
    selected = np.flatnonzero(showers["is_selected"] & ~is_unknown)
    losses = [(np.arange(len(showers)), is_unknown), (selected, showers["is_refused"][selected])]
    return [(rows, is_lost) for rows, is_lost in losses if len(rows)]


def _nearby_share_lost(showers: np.ndarray) -> np.ndarray:
    shares = [
        np.interp(np.arange(len(showers)), rows, uniform_filter1d(is_lost.astype(float), _WINDOW))
        for rows, is_lost in _losses(showers)
    ]
    return np.sum(shares, axis=0)
