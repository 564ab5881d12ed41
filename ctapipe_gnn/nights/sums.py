"""Sums over many images of one camera, from which its state is estimated."""

from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.events import Images
from ..data.layout import LayoutArrays
from ..graphs.cleaning import BLANK_SHARE, DROPPED, Cleaned

#: Pixels this many rings from the mask, or more, see the sky alone.
QUIET_RING = 4
#: The contrast of a pixel is its charge over the mean of its neighbours. Its distribution is
#: counted at these knots, apart for each range of that mean (in picture thresholds) and of the
#: brightest neighbour over that mean. Stored models depend on all three.
CONTRASTS = np.array([-0.1, 0.05, 0.15, 0.3, 0.55, 0.9, 1.4, 2.5])
BRIGHTNESSES = np.array([0.4, 0.8, 1.6, 4.0])
PEAKS = np.array([0.0, 2.2, 3.2])
_MAX_DELAY_NS = 3.0


class SkySums(NamedTuple):
    """For each pixel, over the images in which it is quiet."""

    number: np.ndarray
    charge: np.ndarray
    #: of the charge from one such image to the next; neither bias nor rare pulses shift it much
    step: np.ndarray
    latest: np.ndarray
    #: the charge in the image before, which a blank pixel repeats
    before: np.ndarray


class ShowerSums(NamedTuple):
    #: (3, n_pixels) number, sum and sum of squares of a lit pixel's excess over its neighbours
    gain: np.ndarray
    delay: np.ndarray
    #: (peaks, brightnesses, contrasts), of the bright images
    contrast: np.ndarray
    #: for each pixel, the lone pulses in it
    tail: np.ndarray


def empty_sums(n_pixels: int) -> tuple[SkySums, ShowerSums]:
    contrast = np.zeros((len(PEAKS), len(BRIGHTNESSES), len(CONTRASTS)))
    sky = SkySums(*np.zeros((5, n_pixels), np.float32))
    gain, delay = np.zeros((2, 3, n_pixels))
    return sky, ShowerSums(gain, delay, contrast, np.zeros(n_pixels, np.int32))


@kernel
def add_sky(
    images: Images,
    cleaned: Cleaned,
    chosen: np.ndarray,
    most: float,
    first_ring: int,
    sums: SkySums,
) -> np.ndarray:
    """Add charges up to ``most``, from ``first_ring`` on.

    Returns which images show the sky, as reduced ones do not.
    """
    number, total, step, latest, before = sums
    limit, is_whole = np.float32(most), np.zeros(len(chosen), np.bool_)
    for row, image in enumerate(chosen):
        start, stop = images.ptr[image], images.ptr[image + 1]
        charge, ring, n_blank = images.charge[start:stop], cleaned.ring[start:stop], 0
        for pixel in range(len(charge)):
            n_blank += (charge[pixel] == before[pixel]) | (charge[pixel] == 0)
            before[pixel] = charge[pixel]
        is_whole[row] = n_blank < BLANK_SHARE * len(charge)
        if not is_whole[row]:
            continue
        for pixel in range(len(charge)):  # sums in place of branches, so that it vectorises
            value, is_quiet = max(-limit, min(charge[pixel], limit)), ring[pixel] >= first_ring
            counts = np.float32(is_quiet)
            step[pixel] += counts * np.float32(number[pixel] > 0) * abs(value - latest[pixel])
            number[pixel] += counts
            total[pixel] += counts * value
            latest[pixel] = value if is_quiet else latest[pixel]
    return is_whole


@kernel
def add_showers(
    layout: LayoutArrays,
    images: Images,
    cleaned: Cleaned,
    chosen: np.ndarray,
    least_size: float,
    tails: np.ndarray,
    is_sound: np.ndarray,
    sums: ShowerSums,
) -> np.ndarray:
    """Add the chosen images, at the pixels that are sound.

    ``tails`` has for each the charge that a lone pulse exceeds, and its neighbours' mean does not.
    Returns the light of each in its mask and one ring, which blur hardly changes.
    """
    light, tail = np.zeros(len(chosen)), sums.tail
    for row, image in enumerate(chosen):
        tel, start, stop = images.telescope[image], images.ptr[image], images.ptr[image + 1]
        charge, time, ring = (
            images.charge[start:stop],
            images.time[start:stop],
            cleaned.ring[start:stop],
        )
        neighbours = layout.neighbours[layout.first_pixel[tel] :]
        for pixel in np.flatnonzero((charge > np.float32(tails[row, 0])) & (ring >= QUIET_RING)):
            tail[pixel] += _mean_and_most(charge, ring, neighbours[pixel])[0] < tails[row, 1]
        lit = np.flatnonzero(ring <= 1)
        # Each image counts by the root of its pixels, so that a few large ones do not decide.
        weight, picture = 1 / np.sqrt(max(len(lit), 1)), layout.picture[tel]
        is_bright = cleaned.size[image] >= least_size
        for pixel in lit:
            light[row] += charge[pixel]
            if not is_sound[pixel]:
                continue
            around = neighbours[pixel]
            mean, most = _mean_and_most(charge, ring, around)
            if mean >= BRIGHTNESSES[0] * picture:
                counts = sums.contrast[_bin(most / mean, PEAKS), _bin(mean / picture, BRIGHTNESSES)]
                _add_contrast(charge[pixel] / mean, weight * is_bright, counts)
                _add_excesses(charge, time, pixel, around, picture, sums.gain, sums.delay)
    return light


@kernel
def _mean_and_most(charge: np.ndarray, ring: np.ndarray, around: np.ndarray) -> tuple[float, float]:
    n, total, most = 0, 0.0, 0.0
    for other in around:
        if other >= 0:
            seen = charge[other] * (ring[other] != DROPPED)
            n, total, most = n + 1, total + seen, max(most, seen)
    return total / n, most


@kernel
def _bin(value: float, lower_edges: np.ndarray) -> int:
    number = 0
    for edge in lower_edges[1:]:
        number += value >= edge
    return number


@kernel
def _add_contrast(contrast: float, weight: float, counts: np.ndarray) -> None:
    contrast = max(CONTRASTS[0], min(contrast, CONTRASTS[-1]))
    knot = _bin(contrast, CONTRASTS[:-1])
    upper = (contrast - CONTRASTS[knot]) / (CONTRASTS[knot + 1] - CONTRASTS[knot])
    counts[knot] += weight * (1 - upper)
    counts[knot + 1] += weight * upper


@kernel
def _add_excesses(
    charge: np.ndarray,
    time: np.ndarray,
    pixel: int,
    around: np.ndarray,
    picture: float,
    gain: np.ndarray,
    delay: np.ndarray,
) -> None:
    n, roots, timed, weighted_time = 0, 0.0, 0.0, 0.0
    for other in around:
        if other >= 0:
            n, roots = n + 1, roots + np.sqrt(max(charge[other], np.float32(0)))
            if charge[other] > picture / 2 and not np.isnan(time[other]):
                timed += charge[other]
                weighted_time += charge[other] * time[other]
    usual = roots / n  # roots, whose Poisson errors are alike
    if usual > np.sqrt(picture):
        root = np.sqrt(max(charge[pixel], np.float32(0)))
        _count(gain, pixel, 4 * (root - usual) / (root + usual))
    if min(charge[pixel], timed / 2) > picture and not np.isnan(time[pixel]):
        late = time[pixel] - weighted_time / timed
        _count(delay, pixel, max(-_MAX_DELAY_NS, min(late, _MAX_DELAY_NS)))


@kernel
def _count(sums: np.ndarray, pixel: int, value: float) -> None:
    sums[0, pixel] += 1
    sums[1, pixel] += value
    sums[2, pixel] += value * value
