"""Training, validation and test sets that share no shower."""

from typing import NamedTuple

import numpy as np

from ..events import scramble
from ..settings import TrainingSettings


class Split(NamedTuple):
    """Indices of events."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_showers(keys: np.ndarray, is_signal: np.ndarray, settings: TrainingSettings) -> Split:
    """Deal out the showers (`events.shower_keys`) of each class, in the order of a seeded hash.

    With very few showers, training is served first, then validation, then the test.
    """
    lots = scramble(keys ^ scramble(np.array([settings.seed], np.uint64)))
    part = np.zeros(len(keys), np.int8)
    for members in (is_signal, ~is_signal):
        showers, rank = np.unique(lots[members], return_inverse=True)
        n = len(showers)
        n_validation = min(int(np.ceil(n * settings.validation_share)), max(n - 1, 0))
        n_test = min(int(np.ceil(n * settings.test_share)), max(n - 1 - n_validation, 0))
        part[members] = np.select([rank < n_validation, rank >= n - n_test], [1, 2], 0)
    return Split(*(np.flatnonzero(part == number) for number in range(3)))
