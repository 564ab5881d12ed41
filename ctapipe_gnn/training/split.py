"""Training, validation and test sets that share no shower."""

from typing import NamedTuple

import numpy as np

from ..config.settings import TrainingSettings
from ..data.events import scramble


class Split(NamedTuple):
    """Indices of events."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def split_showers(
    keys: np.ndarray,
    is_signal: np.ndarray,
    settings: TrainingSettings,
    seen_before: np.ndarray | None = None,
) -> tuple[Split, np.ndarray]:
    """Deal out the showers (`events.shower_keys`) of each class, in the order of a seeded hash.

    With very few showers, training is served first, then validation, then the test. Also returns
    the sorted keys of the training and validation showers. Those that a parent model has
    ``seen_before`` are among them, and so never in the test.
    """
    salt, part = scramble(np.array([settings.seed], np.uint64)), np.zeros(len(keys), np.int8)
    for members in (is_signal, ~is_signal):
        part[members] = _deal(scramble(keys[members] ^ salt), settings)
    seen = keys[part < 2]
    if seen_before is not None and len(seen_before):
        part[(part == 2) & np.isin(keys, seen_before)] = 0
        seen = np.concatenate([seen, seen_before])
    indices = np.arange(len(keys), dtype=np.int32)
    return Split(*(indices[part == number] for number in range(3))), _distinct(seen)


def _deal(lots: np.ndarray, settings: TrainingSettings) -> np.ndarray:
    """The lowest lots get 1 for validation, the highest 2 for the test, the others 0."""
    showers, part = _distinct(lots.copy()), np.zeros(len(lots), np.int8)
    n = len(showers)
    if n_validation := min(int(np.ceil(n * settings.validation_share)), max(n - 1, 0)):
        part[lots < showers[n_validation]] = 1
    if n_test := min(int(np.ceil(n * settings.test_share)), max(n - 1 - n_validation, 0)):
        part[lots >= showers[-n_test]] = 2
    return part


def _distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique` in a fraction of its memory. Sorts ``values``."""
    values.sort()
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return values[is_new]
