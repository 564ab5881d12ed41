"""Each pixel's noise, bias, gain and delay, from the sums over its camera's images."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from .changes import DEAD_NOISE, hole_share, unchanged_pixels
from .state import Estimate
from .sums import SkySums

#: With fewer images of the sky, or lit pixels for each of the camera's, nothing is estimated.
_MIN_SKY_IMAGES, _MIN_LIT = 15, 10
#: Gaussian noise is this multiple of its mean step, which is known to 1 over the root of the steps.
_NOISE_PER_STEP = np.sqrt(np.pi) / 2
#: A pixel is unlike the others if it differs by this many errors, and by these shares of the noise.
_SIGNIFICANCE, _STAR_NOISE, _LEAST_BIAS = 5, 1.25, 0.5
#: The noise has long tails, which matter with about this few images.
_FEW = 25
#: The mean of two pixels has 0.71 of their noise.
_RIM_NOISE = 0.85
#: A pixel that is quiet in less than this share of the images makes islands of its own.
_HOT_SHARE = 0.02


class PixelEstimates:
    """Fills `pixels` (`changes.PIXEL`) and `values`: from the sky first, then from the showers."""

    def __init__(self, sky: SkySums, neighbours: np.ndarray):
        self.pixels, self.values = unchanged_pixels(len(neighbours)), dict[str, Estimate]()
        self._neighbours, self._width = neighbours, np.zeros(len(neighbours))
        number = np.maximum(sky.number, 2).astype(float)
        noise, bias = _NOISE_PER_STEP * sky.step / (number - 1), sky.charge / number
        if np.median(sky.number) < _MIN_SKY_IMAGES or not noise.any():
            return
        usual, usual_bias = np.median(noise[noise > 0]), np.median(bias[noise > 0])
        ratio, error = noise / usual, _SIGNIFICANCE / np.sqrt(number) + _FEW / number
        is_hot = sky.number < _HOT_SHARE * np.median(sky.number)
        is_dead = (ratio < np.minimum(DEAD_NOISE, np.exp(-error))) | is_hot
        is_calm = ratio < np.minimum(_RIM_NOISE, np.exp(-error))
        is_dead = _with_rims(is_dead, is_calm, sky, neighbours)
        has_star = (ratio > np.maximum(_STAR_NOISE, np.exp(error))) & ~is_dead
        is_biased = np.abs(bias - usual_bias) > np.maximum(_LEAST_BIAS, error) * np.maximum(
            noise, usual
        )
        self.pixels["noise"] = np.where(has_star, ratio, 1)
        self.pixels["noise"][is_dead] = np.minimum(ratio * ~is_hot, DEAD_NOISE / 2)[is_dead]
        self.pixels["bias"] = np.where(is_biased & ~is_dead, bias - usual_bias, 0)
        self._width = np.where(is_dead | has_star, 0, ratio - 1)
        scatter = usual / np.sqrt(number.sum())
        self.values.update(
            noise=Estimate(usual, scatter),
            bias=Estimate(usual_bias, scatter),
            dead=Estimate(is_dead.mean(), 0),
            holes=Estimate(float(hole_share(is_dead, neighbours)), 0),
            stars=Estimate(np.mean(has_star | (is_biased & ~is_dead)), 0),
        )

    @property
    def is_sound(self) -> np.ndarray:
        """Of each pixel, whether it has a full ring of neighbours, and all are like the others."""
        is_plain, listed = self.pixels["noise"] == 1, self._neighbours >= 0
        is_inside = listed.sum(axis=1) == listed.sum(axis=1).max()
        return is_plain & is_inside & (is_plain[self._neighbours] | ~listed).all(axis=1)

    def add_showers(self, gain: np.ndarray, delay: np.ndarray) -> None:
        """From the sums of `sums.ShowerSums`."""
        if (found := _excesses(delay, self._neighbours)) is not None:
            response, excess = found
            power = (response.data**2).sum()
            spread = np.sqrt(max(excess @ excess - len(excess), 0) / power)
            error = np.sqrt(spread**2 + np.sqrt(2 * len(excess)) / power) - spread
            self.values["time_spread"] = Estimate(spread, error)
            if spread > 0:
                self.pixels["delay"] = lsqr(response, excess, 1 / spread, 1e-3, 1e-3)[0]
        # A pixel's noise follows its gain, and is known far better than its share of the showers'
        # light. But it follows the sky too; the showers tell how much of it is gain.
        if (found := _excesses(gain, self._neighbours)) is not None and self._width.any():
            expected, width = found[0] @ self._width, self._width.std()
            power = max(expected @ expected, 1e-9)
            share = np.clip(expected @ found[1] / power, 0, 1)
            self.pixels["gain"] = 1 + share * self._width
            self.values["gain_spread"] = Estimate(share * width, width / np.sqrt(power))


def _with_rims(
    is_dead: np.ndarray, is_calm: np.ndarray, sky: SkySums, neighbours: np.ndarray
) -> np.ndarray:
    """At the rim of a dead patch, a pixel is the mean of two neighbours, or the copy of one."""
    listed = neighbours >= 0
    is_dead = is_dead | (is_calm & (is_dead[neighbours] & listed).any(axis=1))
    n_dead = (is_dead[neighbours] & listed).sum(axis=1)
    is_equal = sky.latest[neighbours] == sky.latest[:, None]
    is_equal |= (sky.before[neighbours] == sky.before[:, None]) & (sky.before[:, None] != 0)
    has_source = (is_equal & listed & ~is_dead[neighbours]).any(axis=1)
    return is_dead | (has_source & (2 * n_dead >= listed.sum(axis=1)) & (n_dead > 1))


def _excesses(sums: np.ndarray, neighbours: np.ndarray) -> tuple[sparse.sparray, np.ndarray] | None:
    """The lit pixels' mean excess over their neighbours, and how the pixels' offsets make it.

    Both are scaled so that each excess has an error of 1.
    """
    seen, n_pixels = np.flatnonzero(sums[0]), len(neighbours)
    number, total, squares = sums[:, seen]
    if (
        number.sum() < _MIN_LIT * n_pixels
        or not (scatter := (squares - total**2 / number).sum()) > 0
    ):
        return None
    listed = neighbours[seen] >= 0
    row, column = np.nonzero(listed)
    mean = sparse.csr_array(
        (1 / listed.sum(axis=1)[row], (row, neighbours[seen][row, column])), (len(seen), n_pixels)
    )
    weight = np.sqrt(number * (number - 1).sum() / scatter)
    response = sparse.diags_array(weight) @ (sparse.eye_array(n_pixels, format="csr")[seen] - mean)
    return response, weight * (total / number - total.sum() / number.sum())
