"""Keeping the gamma efficiency of a cut on a night that hides some of the showers' shapes.

An honest network grows less sure of its gammas there, and fewer would pass a fixed cut.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ..graphs.batch import Graphs
from ..graphs.builder import Inspected

#: The cuts that keep these shares of the gammas are held in place; the others follow closely.
_EFFICIENCIES = np.array([0.93, 0.8, 0.55, 0.25])
#: Large values, which bring each term near 1.
_SCALES = dict(blur=0.2, afterpulses=0.002, dead=0.05, holes=0.03, starlit=0.03)
#: An event's log noise ratio scatters this much under the training's sky.
_USUAL_SKY = 0.1
#: Sizes count by their logarithm, from this share of the median to this multiple.
_SIZE_LIMITS = 0.3, 8.0
_N_SIZE_BINS = 12
#: The width of the soft cut that is fitted, as a share of the distance between the outer cuts.
_SOFTNESS = 0.04
_RIDGE = 3e-5


def conditions_of(inspected: Inspected, wanted: np.ndarray, graphs: Graphs) -> np.ndarray:
    """For each wanted event: its size, its sky, and the means over its images of `_SCALES`."""
    images, night = inspected.images_of(wanted), inspected.events.night
    columns = np.zeros((len(graphs), 2 + len(_SCALES)))
    columns[:, 0] = inspected.selection.size[wanted]
    columns[:, 1] = np.maximum(graphs.noise_ratio - _USUAL_SKY, 0)
    if night is not None:
        event = np.unique(inspected.events.event_of_image[images], return_inverse=True)[1]
        for column, (name, scale) in enumerate(_SCALES.items(), 2):
            columns[:, column] = np.bincount(event, night[name][images] / scale) / np.bincount(
                event
            )
    return columns


def _terms(conditions: np.ndarray, usual_size: float) -> np.ndarray:
    size, sky, blur, *others = conditions.T
    size = np.log(np.clip(size / usual_size, *_SIZE_LIMITS))[:, None]
    terms = np.c_[sky, sky**2, blur, blur**2, blur * sky, np.transpose(others)]
    return np.hstack([terms, terms * size])


class Correction(NamedTuple):
    """Moves the logit, by an amount that is 0 on the training's night."""

    #: logits, rising
    cuts: list[float]
    #: for each cut, how far the logits there are moved by each term
    weights: list[list[float]]
    usual_size: float

    def __call__(self, logit: np.ndarray, conditions: np.ndarray) -> np.ndarray:
        shifts = _terms(conditions, self.usual_size) @ np.transpose(self.weights)
        cuts = np.array(self.cuts)
        # The logits that are moved onto the cuts. They keep their order, and so do the events.
        gaps = np.maximum(np.diff(cuts - shifts), np.diff(cuts) / 4)
        lowest = cuts[0] - shifts[:, :1]
        knots = lowest + np.cumsum(gaps, axis=1) - gaps
        passed = np.clip((logit[:, None] - knots) / gaps, 0, 1)
        return logit + shifts[:, 0] + (passed * (np.diff(cuts) - gaps)).sum(axis=1)


def fit_correction(
    usual_logit: np.ndarray, usual_sizes: np.ndarray, logit: np.ndarray, conditions: np.ndarray
) -> Correction | None:
    """From gammas on the training's night and on others: those of one size shall pass alike."""
    cuts = np.quantile(usual_logit, 1 - _EFFICIENCIES)
    if not (np.diff(cuts) > 0).all():
        return None
    softness, usual_size = _SOFTNESS * np.ptp(cuts), float(np.median(usual_sizes))
    terms, bins = (
        _terms(conditions, usual_size),
        np.array_split(usual_sizes.argsort(), _N_SIZE_BINS),
    )
    centres = [np.log(usual_sizes[rows]).mean() for rows in bins]

    def shifts_at(cut: float) -> list[float]:
        passing = [expit((usual_logit[rows] - cut) / softness).mean() for rows in bins]
        wanted = np.interp(np.log(conditions[:, 0]), centres, passing)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            """Of a logistic regression, whose gradient is the excess of passing events."""
            margin = (logit - cut) / softness + terms @ weights
            value = np.mean(np.logaddexp(0, margin) - wanted * margin)
            gradient = (expit(margin) - wanted) @ terms / len(terms)
            return value + _RIDGE * weights @ weights / 2, gradient + _RIDGE * weights

        found = minimize(loss, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B")
        return (softness * found.x).tolist()

    return Correction(cuts.tolist(), [shifts_at(cut) for cut in cuts], usual_size)
