"""Figures of merit of a classifier, from arrays of scores.

``signal`` and ``background`` are the scores of the two classes; higher is more gamma-like.
A NaN is an event without a score, which ranks below all others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.compiled import kernel
from ..errors import InputError

_MIN_POOL = 2**18


class Roc(NamedTuple):
    """The corners of a ROC curve, from (0, 0) to (1, 1)."""

    efficiency: np.ndarray
    """Share of the signal that passes."""
    passing: np.ndarray
    """Share of the background that passes."""

    def area(self) -> float:
        """The area under the curve."""
        return float(np.diff(self.passing) @ (self.efficiency[1:] + self.efficiency[:-1]) / 2)

    def passing_at(self, efficiency: ArrayLike) -> np.ndarray:
        """The share of the background that passes at each gamma efficiency."""
        return np.interp(np.asarray(efficiency), self.efficiency, self.passing)


class Bootstrap(NamedTuple):
    """Figures of each bootstrap sample; NaN where a sample lacks one of the classes."""

    auroc: np.ndarray
    """Shape (samples,)."""
    passing: np.ndarray
    """Shape (efficiencies, samples)."""


def roc_curve(
    signal: ArrayLike,
    background: ArrayLike,
    signal_weight: ArrayLike | None = None,
    background_weight: ArrayLike | None = None,
) -> Roc:
    """The ROC curve. Equal scores of both classes give a straight stretch.

    Parameters
    ----------
    signal, background : array_like
        Scores.
    signal_weight, background_weight : array_like, optional
        A weight for each event.

    Returns
    -------
    Roc
    """
    _, is_signal, weight, corner = _rank(signal, background, signal_weight, background_weight)
    gammas, protons = (
        np.r_[0, np.cumsum(weight * mask)[corner]] for mask in (is_signal, ~is_signal)
    )
    return Roc(gammas / gammas[-1], protons / protons[-1])


def auroc(
    signal: ArrayLike,
    background: ArrayLike,
    signal_weight: ArrayLike | None = None,
    background_weight: ArrayLike | None = None,
) -> float:
    """The area under the ROC curve. The parameters are those of `roc_curve`."""
    return roc_curve(signal, background, signal_weight, background_weight).area()


def passing_at(
    signal: ArrayLike,
    background: ArrayLike,
    efficiency: float,
    signal_weight: ArrayLike | None = None,
    background_weight: ArrayLike | None = None,
) -> float:
    """The share of the background that passes at a gamma efficiency between 0 and 1.

    The other parameters are those of `roc_curve`. Where the result is 0, quote `passing_limit`.
    """
    curve = roc_curve(signal, background, signal_weight, background_weight)
    return float(curve.passing_at(efficiency))


def passing_limit(
    shower: ArrayLike, weight: ArrayLike | None = None, confidence: float = 0.95
) -> float:
    """The upper limit on the share of the background that passes, when no event does.

    Parameters
    ----------
    shower : array_like
        The shower of each background event. The reuses of a shower count as one trial.
    weight : array_like, optional
        A weight for each event. Unequal weights lower the effective number of trials.
    confidence : float
        The confidence level of the binomial limit.

    Returns
    -------
    float
    """
    index = np.unique(shower, return_inverse=True)[1]
    total = np.bincount(index, _weights(weight, len(index)))
    return float(1 - (1 - confidence) ** (total @ total / total.sum() ** 2))


def quality_factor(efficiency: ArrayLike, passing: ArrayLike) -> np.ndarray:
    """The gain in significance from a cut, efficiency / sqrt(passing); NaN where none passes."""
    return np.asarray(efficiency) / np.sqrt(np.where(np.asarray(passing) > 0, passing, np.nan))


def shower_ids(*truth: ArrayLike) -> np.ndarray:
    """A number for each event, equal for the reuses of one shower.

    Parameters
    ----------
    *truth : array_like
        Columns that the reuses share: true energy, altitude and azimuth.

    Returns
    -------
    numpy.ndarray
        Integers from 0, without gaps.
    """
    columns = np.array(truth)
    order = np.lexsort(columns)
    ids = np.zeros(len(order), dtype=np.int64)
    ids[order[1:]] = np.cumsum((np.diff(columns[:, order]) != 0).any(axis=0))
    return ids


def bootstrap(
    signal: ArrayLike,
    background: ArrayLike,
    signal_shower: ArrayLike,
    background_shower: ArrayLike,
    signal_weight: ArrayLike | None = None,
    background_weight: ArrayLike | None = None,
    *,
    efficiencies: Sequence[float] = (0.5, 0.8),
    samples: int = 1000,
    seed: int = 0,
) -> Bootstrap:
    """AUROC and passing background of samples in which whole showers are drawn anew.

    Each shower enters a sample a Poisson-distributed number of times, once on average.
    The draws depend on the showers and the seed alone: the samples of two classifiers on the
    same events are paired, and their difference gives the error of a comparison.

    Parameters
    ----------
    signal, background : array_like
        Scores.
    signal_shower, background_shower : array_like
        The shower of each event, as from `shower_ids`. The two classes are numbered apart.
    signal_weight, background_weight : array_like, optional
        A weight for each event.
    efficiencies : sequence of float
        Gamma efficiencies at which the passing background is wanted.
    samples : int
        The number of samples.
    seed : int
        The seed of the draws.

    Returns
    -------
    Bootstrap
        Its `numpy.nanstd` over the samples is the error.
    """
    order, is_signal, weight, corner = _rank(signal, background, signal_weight, background_weight)
    gammas, protons = (
        np.unique(shower, return_inverse=True)[1] for shower in (signal_shower, background_shower)
    )
    shower = np.r_[gammas, protons + gammas.max() + 1]
    if len(shower) != len(order):
        raise InputError("Scores and showers differ in length. Give a shower for each event.")
    # Each shower reads its draws from a place of its own in one pool, which fits the cache.
    # A table of showers x samples would take a gigabyte for a million showers.
    rng = np.random.default_rng(seed)
    places = max(_MIN_POOL, shower.max() + 1)
    pool = rng.poisson(1, places + samples).astype(np.uint8)
    start = rng.choice(places, shower.max() + 1, replace=False)[shower[order]]
    wanted = np.asarray(efficiencies, dtype=float)
    return Bootstrap(*_resample(is_signal, weight, corner, start, pool, wanted, samples))


def _weights(weight: ArrayLike | None, length: int) -> np.ndarray:
    return np.ones(length) if weight is None else np.asarray(weight, dtype=float)


def _rank(
    signal: ArrayLike,
    background: ArrayLike,
    signal_weight: ArrayLike | None,
    background_weight: ArrayLike | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Events by falling score: their order, class and weight, and where the ROC curve turns."""
    signal, background = np.asarray(signal, dtype=float), np.asarray(background, dtype=float)
    weights = _weights(signal_weight, len(signal)), _weights(background_weight, len(background))
    if not all(weight.sum() > 0 for weight in weights):
        raise InputError("A ROC curve needs both signal and background events, with weights > 0.")
    score = np.nan_to_num(np.r_[signal, background], nan=-np.inf)
    order = np.argsort(-score)
    score, is_signal = score[order], order < len(signal)
    ends = np.flatnonzero(np.r_[score[1:] != score[:-1], True])
    share = np.diff(np.cumsum(is_signal)[ends], prepend=0) / np.diff(ends, prepend=-1)
    straight = (share[:-1] == share[1:]) & (share[1:] % 1 == 0)
    corner = np.zeros(len(score), dtype=bool)
    corner[ends[np.r_[~straight, True]]] = True
    return order, is_signal, np.concatenate(weights)[order], corner


@kernel
def _resample(
    is_signal: np.ndarray,
    weight: np.ndarray,
    corner: np.ndarray,
    start: np.ndarray,
    pool: np.ndarray,
    efficiencies: np.ndarray,
    samples: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Walk along the ROC curve once; the inner loops over the samples are vectorised."""
    all_gammas = np.zeros(samples)
    for gamma in np.flatnonzero(is_signal):
        _add(all_gammas, weight[gamma], pool[start[gamma] :])
    gammas, protons, area = np.zeros(samples), np.zeros(samples), np.zeros(samples)
    up, right = np.zeros(samples), np.zeros(samples)
    passing = np.zeros((len(efficiencies), samples))
    for event in range(len(weight)):
        _add(up if is_signal[event] else right, weight[event], pool[start[event] :])
        if not corner[event]:
            continue
        for index, efficiency in enumerate(efficiencies):
            passed = passing[index]
            for i in range(samples):
                lacking = efficiency * all_gammas[i] - gammas[i]
                share = 1.0 if lacking >= up[i] else (lacking / up[i] if lacking > 0 else 0.0)
                passed[i] += right[i] * share
        for i in range(samples):
            area[i] += right[i] * (gammas[i] + up[i] / 2)
            gammas[i] += up[i]
            protons[i] += right[i]
            up[i] = right[i] = 0.0
    return area / (gammas * protons), passing / np.where(gammas > 0, protons, np.nan)


@kernel
def _add(total: np.ndarray, weight: float, draws: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += weight * draws[i]
