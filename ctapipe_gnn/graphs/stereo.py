"""How the images of an event stand to each other and to the silent telescopes.

Everything is expressed along and across each image's own axis, so turning or moving the array
changes nothing. Ground distances are in units of 100 m, at right angles to the pointing.
"""

from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.layout import LayoutArrays
from .shapes import in_frame, squash

#: An image hears from itself and the brightest others, so cost grows linearly with multiplicity.
MAX_PARTNERS = 10
N_PAIR_FEATURES = 16
_N_BANDS = 6
N_SILENT_FEATURES = 4 * _N_BANDS
_UNIT_M = 100.0


class Stereo(NamedTuple):
    """A row for each image."""

    #: (n, partners) images of the same event, padded with -1
    partner: np.ndarray
    pair_features: np.ndarray
    silent_features: np.ndarray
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
    """Fit each event's geometry, enter it in ``shapes``, and describe pairs and silent ones."""
    n, n_partners = len(shapes), 1
    for event in range(len(graph_ptr) - 1):
        n_partners = max(n_partners, min(graph_ptr[event + 1] - graph_ptr[event], MAX_PARTNERS))
    out = Stereo(
        np.full((n, n_partners), -1, np.int64),
        np.zeros((n, n_partners, N_PAIR_FEATURES), np.float32),
        np.zeros((n, N_SILENT_FEATURES), np.float32),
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
            elongation = 1.001 - shape.width / shape.length
            weight[i] = shape.size * elongation**2 / (1 + 20 * shape.leakage)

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
                    _describe_pair(shapes, cog, axis, place, i, j, out.pair_features[i, n_listed])
                    n_listed += 1

        for tel in range(silent.shape[1]):
            if silent[event, tel]:
                spot = _project(layout.position[tel], axes) / _UNIT_M
                for i in range(start, stop):
                    _add_silent(
                        in_frame(spot - place[i], axis[i], shapes[i].parity),
                        abs(spot - core),
                        np.sqrt(layout.mirror_area[tel] / layout.mirror_area[shapes[i].telescope]),
                        out.silent_features[i],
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
    """The point closest to all lines; a weak pull to their anchors settles parallel ones."""
    total, stretch, target = 0.0, 0j, 0j
    for i in range(len(points)):
        # Projecting z across the axis a gives (z - a^2 conj(z)) / 2.
        doubled = 0.998 * weights[i] * axes[i] * axes[i]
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
    out: np.ndarray,
) -> None:
    parity = shapes[i].parity
    baseline = in_frame(place[j] - place[i], axis[i], parity)
    shift = in_frame(cog[j] - cog[i], axis[i], parity)
    other = in_frame(axis[j], axis[i], parity)
    over_sine = other.imag / (other.imag**2 + 0.003)
    # Light from one point shifts along the baseline, the more the lower that point is.
    parallax = shift * baseline.conjugate() / (abs(baseline) ** 2 + 0.01)
    features = (
        1.0,
        baseline.real,
        baseline.imag,
        abs(baseline),
        shift.real,
        shift.imag,
        other.real,
        other.imag,
        abs(other.imag),
        shift.real - shift.imag * other.real * over_sine,
        -shift.imag * over_sine,
        baseline.real - baseline.imag * other.real * over_sine,
        -baseline.imag * over_sine,
        3 * parallax.real,
        5 * parallax.imag,
        np.log(shapes[j].size / shapes[i].size),
    )
    for column in range(N_PAIR_FEATURES):
        out[column] = squash(features[column])


@kernel
def _add_silent(offset: complex, from_core: float, weight: float, out: np.ndarray) -> None:
    """Sum-pool a silent telescope into bands of distance from the image and from the core."""
    distance = abs(offset)
    for band in range(_N_BANDS):
        near_image = weight * max(0.0, 1 - abs(distance / 0.7 - band))
        out[4 * band] += near_image
        out[4 * band + 1] += near_image * offset.real / (distance + 0.01)
        out[4 * band + 2] += near_image * offset.imag / (distance + 0.01)
        out[4 * band + 3] += weight * max(0.0, 1 - abs(from_core / 0.7 - band))
