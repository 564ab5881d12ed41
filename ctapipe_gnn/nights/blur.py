"""Measuring blur from the contrast between neighbouring pixels, whatever the particles.

Blur takes from bright pixels and fills the dark ones beside them. But protons have other contrasts
than gammas, and faint showers other ones than bright showers. So training finds the combination of
contrasts that follows an imposed blur, and is the same for all of those.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .state import Estimate

#: Keeps the shares of a range finite that has next to no pixels.
_LEAST_SHARE = 1e-3
#: Penalties on the weights' squares, and on the squared bias of each kind of shower.
_RIDGE, _UNLIKE = 0.05, 30.0
#: The reuses of a shower, and a real camera's patterns, make errors larger than chance does.
_ERROR_FACTOR = 1.3
_SIGNIFICANCE = 3


def contrast_terms(counts: np.ndarray, noise: float) -> np.ndarray:
    """From `sums.ShowerSums.contrast`, and the noise in picture thresholds."""
    totals = counts.sum(axis=-1, keepdims=True) + _LEAST_SHARE * counts.sum() + 1e-9
    return np.r_[(counts / totals).ravel(), noise, noise**2]


class Gauge(NamedTuple):
    """Blur as a linear function of `contrast_terms`, for one design of telescope."""

    weights: list[float]
    offset: float
    #: the error for counts that sum to 1
    scatter: float
    #: stands in for the last two terms where no image shows the sky
    usual_noise: float

    def __call__(self, terms: np.ndarray, weight: float) -> Estimate:
        if not weight:
            return Estimate()
        if np.isnan(terms[-1]):
            terms = np.r_[terms[:-2], self.usual_noise, self.usual_noise**2]
        return Estimate(terms @ self.weights + self.offset, self.scatter / np.sqrt(weight))


def fit_gauge(terms: np.ndarray, weight: np.ndarray, blur: np.ndarray, kind: np.ndarray) -> Gauge:
    """From sets of images: a row of each argument for each set, ``kind`` numbering its showers."""
    mean, spread = terms.mean(axis=0), terms.std(axis=0) + _LEAST_SHARE
    x, y = (terms - mean) / spread, blur - blur.mean()
    response = y @ x / (y @ y)
    rest = x - np.outer(y, response)
    unlike = np.array([rest[kind == number].mean(axis=0) for number in np.unique(kind)])
    cost = rest.T @ rest / len(x) + _UNLIKE * unlike.T @ unlike / len(unlike)
    weights = np.linalg.solve(cost + _RIDGE * np.eye(len(cost)), response)
    weights /= weights @ response
    scatter = _ERROR_FACTOR * np.sqrt(np.mean((rest @ weights) ** 2 * weight))
    offset = blur.mean() - mean @ (weights / spread)
    usual_noise = np.quantile(terms[:, -2], 0.25)
    return Gauge((weights / spread).tolist(), float(offset), float(scatter), float(usual_noise))


def pooled(blurs: Mapping[int, Estimate]) -> dict[int, Estimate]:
    """The mean of like telescopes, which is known better, for each that agrees with it."""
    blurs = {tel: blur for tel, blur in blurs.items() if blur.error > 0}
    if not blurs:
        return {}
    values, errors = np.array(list(blurs.values())).T
    is_alike = np.abs(values - np.median(values)) <= _SIGNIFICANCE * errors
    if not is_alike.any():
        return blurs
    weights = errors[is_alike] ** -2
    mean = Estimate(np.average(values[is_alike], weights=weights), weights.sum() ** -0.5)
    return {tel: mean if alike else blurs[tel] for tel, alike in zip(blurs, is_alike)}
