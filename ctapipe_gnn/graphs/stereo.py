"""How the images of an event stand to each other and to the silent telescopes.

Everything is expressed along and across each image's own axis, so turning or moving the array
changes nothing. Ground distances are in units of 100 m, at right angles to the pointing.
"""

from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.layout import LayoutArrays
from .features import BAND_WIDTH_M, N_DISTANCE_BANDS, PAIR_FEATURES, record_of
from .shapes import in_frame

#: An image hears from itself and the brightest others, so cost grows linearly with multiplicity.
MAX_PARTNERS = 10
_PAIR = record_of(PAIR_FEATURES)
#: The sums in each band, in the order of `features.SILENT_FEATURES`.
_COUNT, _ALONG, _ACROSS, _NEAR_CORE = range(4)
_UNIT_M = 100.0

# The constants below were chosen by eye, and stored models depend on them.
#: A round image has no axis, but keeps this much elongation so that weights never sum to 0.
_LEAST_ELONGATION = 0.001
#: An image cut off by the camera's edge has a poor axis: 5 % of leakage halve its weight.
_LEAKAGE_PENALTY = 20
#: A weak pull to the lines' anchors, which settles parallel lines.
_ANCHOR_PULL = 0.002
#: Axes within about 3 degrees of each other cross nowhere in particular.
_SQUARED_SINE_FLOOR = 0.003
_SQUARED_BASELINE_FLOOR, _DISTANCE_FLOOR = 0.01, 0.01


class Stereo(NamedTuple):
    """A row for each image."""

    #: (n, partners) images of the same event, padded with -1
    partner: np.ndarray
    #: (n, partners) records of `features.PAIR_FEATURES`, not yet squashed
    pairs: np.ndarray
    #: (n, bands, 4) sums over the silent telescopes
    silent: np.ndarray
    #: (n, 3, 2) in the event's sky plane: where the axes cross, then "along" and "across"
    frame: np.ndarray


@kernel
def relate_images(
    layout: LayoutArrays,
    shapes: np.ndarray,
    graph_ptr: np.ndarray,
    image_axes: np.ndarray,
    event_axes: np.ndarray,
    silent: np.ndarray,
) -> Stereo:
    """Fit each event's geometry, enter it in ``shapes``, and describe pairs and silent ones.

    Parameters
    ----------
    layout : LayoutArrays
    shapes : numpy.ndarray of `shapes.SHAPE`
    graph_ptr : numpy.ndarray
        Event ``e`` has the shapes ``graph_ptr[e]:graph_ptr[e + 1]``.
    image_axes, event_axes : numpy.ndarray
        From `sky.pointing_axes`.
    silent : numpy.ndarray
        (n_events, n_telescopes)

    Returns
    -------
    Stereo
    """
    n, n_partners = len(shapes), 1
    for event in range(len(graph_ptr) - 1):
        n_partners = max(n_partners, min(graph_ptr[event + 1] - graph_ptr[event], MAX_PARTNERS))
    out = Stereo(
        np.full((n, n_partners), -1, np.int64),
        np.zeros((n, n_partners), _PAIR),
        np.zeros((n, N_DISTANCE_BANDS, 4), np.float32),
        np.zeros((n, 3, 2), np.float32),
    )
    cog, axis = np.empty(n, np.complex128), np.empty(n, np.complex128)
    place, weight = np.empty(n, np.complex128), np.empty(n)
    for event in range(len(graph_ptr) - 1):
        start, stop, axes = graph_ptr[event], graph_ptr[event + 1], event_axes[event]
        for i in range(start, stop):
            shape = shapes[i]
            turn = _project(image_axes[i, 0], axes)
            turn = turn / max(abs(turn), 1e-12)
            cog[i] = shape.cog * turn + _project(image_axes[i, 2], axes) * (180 / np.pi)
            axis[i] = shape.axis * turn
            place[i] = _project(layout.position[shape.telescope], axes) / _UNIT_M
            elongation = 1 - shape.width / shape.length + _LEAST_ELONGATION
            weight[i] = shape.size * elongation**2 / (1 + _LEAKAGE_PENALTY * shape.leakage)

        source, core = cog[start], place[start]
        if stop - start > 1:
            source = _crossing(cog[start:stop], axis[start:stop], weight[start:stop])
            core = _crossing(place[start:stop], axis[start:stop], weight[start:stop])
        for i in range(start, stop):
            shape = shapes[i]
            if in_frame(cog[i] - source, axis[i], 1.0).real < 0:
                axis[i], shape.axis = -axis[i], -shape.axis
                shape.skewness, shape.time_slope = -shape.skewness, -shape.time_slope
            shape.source = in_frame(source - cog[i], axis[i], shape.parity)
            shape.impact = in_frame(core - place[i], axis[i], shape.parity)
            for row, vector in enumerate((source, axis[i], axis[i] * 1j * shape.parity)):
                out.frame[i, row, 0], out.frame[i, row, 1] = vector.real, vector.imag

        brightest = _brightest(shapes, start, stop)
        for i in range(start, stop):
            out.partner[i, 0], n_listed = i, 1
            for j in brightest:
                if j != i and n_listed < n_partners:
                    out.partner[i, n_listed] = j
                    _describe_pair(shapes, cog, axis, place, i, j, out.pairs[i, n_listed])
                    n_listed += 1

        for tel in range(silent.shape[1]):
            if silent[event, tel]:
                spot = _project(layout.position[tel], axes) / _UNIT_M
                for i in range(start, stop):
                    _add_silent(
                        in_frame(spot - place[i], axis[i], shapes[i].parity),
                        abs(spot - core),
                        np.sqrt(layout.mirror_area[tel] / layout.mirror_area[shapes[i].telescope]),
                        out.silent[i],
                    )
    return out


@kernel
def _project(vector: np.ndarray, axes: np.ndarray) -> complex:
    x = y = 0.0
    for part in range(3):
        x += vector[part] * axes[0, part]
        y += vector[part] * axes[1, part]
    return complex(x, y)


@kernel
def _crossing(points: np.ndarray, axes: np.ndarray, weights: np.ndarray) -> complex:
    """The point closest to all lines."""
    total, stretch, target = 0.0, 0j, 0j
    for i in range(len(points)):
        # Projecting z across the axis a gives (z - a^2 conj(z)) / 2.
        doubled = (1 - _ANCHOR_PULL) * weights[i] * axes[i] * axes[i]
        total += weights[i]
        stretch += doubled
        target += weights[i] * points[i] - doubled * points[i].conjugate()
    return (total * target + stretch * target.conjugate()) / (total**2 - abs(stretch) ** 2)


@kernel
def _brightest(shapes: np.ndarray, start: int, stop: int) -> np.ndarray:
    order = np.empty(min(stop - start, MAX_PARTNERS), np.int64)
    for i in range(start, stop):
        rank = 0
        for j in range(start, stop):
            rank += shapes[j].size > shapes[i].size or (shapes[j].size == shapes[i].size and j < i)
        if rank < len(order):
            order[rank] = i
    return order


@kernel
def _describe_pair(
    shapes: np.ndarray,
    cog: np.ndarray,
    axis: np.ndarray,
    place: np.ndarray,
    i: int,
    j: int,
    out: np.record,
) -> None:
    parity = shapes[i].parity
    baseline = in_frame(place[j] - place[i], axis[i], parity)
    shift = in_frame(cog[j] - cog[i], axis[i], parity)
    other = in_frame(axis[j], axis[i], parity)
    over_sine = other.imag / (other.imag**2 + _SQUARED_SINE_FLOOR)
    # Light from one point shifts along the baseline, the more the lower that point is.
    parallax = shift * baseline.conjugate() / (abs(baseline) ** 2 + _SQUARED_BASELINE_FLOOR)
    out.is_other, out.log_size_ratio = 1, np.log(shapes[j].size / shapes[i].size)
    out.baseline_along, out.baseline_across = baseline.real, baseline.imag
    out.baseline = abs(baseline)
    out.shift_along, out.shift_across = shift.real, shift.imag
    out.axes_cosine, out.axes_sine, out.stereo_angle = other.real, other.imag, abs(other.imag)
    out.sky_crossing = shift.real - shift.imag * other.real * over_sine
    out.other_sky_crossing = -shift.imag * over_sine
    out.ground_crossing = baseline.real - baseline.imag * other.real * over_sine
    out.other_ground_crossing = -baseline.imag * over_sine
    out.parallax_along, out.parallax_across = 3 * parallax.real, 5 * parallax.imag


@kernel
def _add_silent(offset: complex, from_core: float, weight: float, out: np.ndarray) -> None:
    """Sum-pool a silent telescope into bands of distance from the image and from the core."""
    distance, band_width = abs(offset), BAND_WIDTH_M / _UNIT_M
    for band in range(N_DISTANCE_BANDS):
        near_image = weight * max(0.0, 1 - abs(distance / band_width - band))
        out[band, _COUNT] += near_image
        out[band, _ALONG] += near_image * offset.real / (distance + _DISTANCE_FLOOR)
        out[band, _ACROSS] += near_image * offset.imag / (distance + _DISTANCE_FLOOR)
        out[band, _NEAR_CORE] += weight * max(0.0, 1 - abs(from_core / band_width - band))
