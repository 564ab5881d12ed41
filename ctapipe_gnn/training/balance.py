"""Weighting the classes alike at each pointing, so that the pointing says nothing of the class."""

import numpy as np
from scipy.spatial import cKDTree

from ..data.sky import SAME_AIRMASS, log_airmass
from .store.dataset import Dataset

#: Pointings count as one within `SAME_AIRMASS` and this angle on the sky, in rad.
_SAME_PLACE = 0.25


def signal_shares(data: Dataset, events: np.ndarray | slice = slice(None)) -> np.ndarray:
    """For each of `Dataset.pointings`, the share of signal among these events at or near it."""
    n, is_signal = len(data.pointings), data.is_signal[events]
    if data.lacks_pointing:
        return np.full(n, is_signal.mean())
    alt, az = np.deg2rad(data.pointings).T
    on_sky = np.cos(alt) * [np.cos(az), np.sin(az)] / _SAME_PLACE
    places = np.column_stack([log_airmass(alt) / SAME_AIRMASS, *on_sky])
    pointing = data.pointing_of[events]
    counts = np.array([np.bincount(pointing, weights, n) for weights in (is_signal, None)]).T
    near = cKDTree(places).query_ball_point(places, 1, p=np.inf)
    signal, total = np.array([counts[rows].sum(axis=0) for rows in near]).T
    return signal / np.maximum(total, 1)


def class_weights(data: Dataset, events: np.ndarray) -> np.ndarray:
    """(n_pointings, 2) of background and signal in the loss; 0 where one class is alone."""
    share = signal_shares(data, events)[:, None]
    shares, is_mixed = np.hstack([1 - share, share]), (share > 0) & (share < 1)
    return 0.5 / np.maximum(shares, 1e-9) * (is_mixed | ~is_mixed.any())
