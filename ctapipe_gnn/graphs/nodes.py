"""The default graphs' nodes: pixels that stand out of the noise, joined to their neighbours.

Scales and offsets here bring typical values near 1. They were chosen by eye, and stored models
depend on them.
"""

from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.events import Images
from ..data.layout import LayoutArrays
from .cleaning import BEYOND, Cleaned
from .features import HALO_BANDS, NODE_FEATURES, record_of
from .shapes import IMPACT_FLOOR, in_frame, squash

NODE = record_of(NODE_FEATURES)
_N_BANDS = len(HALO_BANDS)
#: The rows of an image's halo, in the order of `features.HALO_FEATURES`.
_SIGNIFICANCE, _IN_TIME, _LIGHT = range(3)
_HALO_SCALE = 10

#: Pulses this far apart coincide by half; about the spread of a shower's light in one pixel.
_COINCIDENCE_NS = 1.5
#: Faint pixels far from the mask keep to the time gradient less well, by this factor.
_HALO_TIME_SLACK = 1.5
#: Stands in for the coincidence in an image without times.
_CHANCE_COINCIDENCE = 0.4
_MAX_DELAY_NS = 100.0
#: The time gradient is not to be trusted farther from the centre of gravity.
_GRADIENT_LENGTHS = 4
#: A typical gamma image.
_LENGTH_DEG, _WIDTH_DEG = 0.2, 0.1
_LAST_RING = 5
#: Keeps the noise's negative sums above zero, where they have a root.
_NEIGHBOUR_OFFSET_PE = 8
#: In deg per 100 m; keeps the lateral distance finite at the source.
_INVERSE_HEIGHT_FLOOR = 0.2


class Chosen(NamedTuple):
    """The nodes of some images, and the light around each mask."""

    pixel: np.ndarray
    #: light of the neighbours of like time, in units of the noise
    support: np.ndarray
    node_ptr: np.ndarray
    #: (n_images, 3, n_bands)
    halo: np.ndarray


@kernel
def choose_pixels(
    layout: LayoutArrays,
    images: Images,
    cleaned: Cleaned,
    shapes: np.ndarray,
    threshold: float,
    faint_threshold: float,
    reach: int,
) -> Chosen:
    """Choose the nodes of each image.

    Parameters
    ----------
    layout, images, cleaned
    shapes : numpy.ndarray
        From `shapes.measure_shapes`.
    threshold, faint_threshold : float
        See `GraphSettings`.
    reach : int
        The last ring that is looked at.

    Returns
    -------
    Chosen
    """
    pixels = np.empty(len(images.charge), np.int32)
    support = np.empty(len(images.charge), np.float32)
    node_ptr = np.zeros(len(shapes) + 1, np.int64)
    halos = np.zeros((len(shapes), 3, _N_BANDS), np.float32)
    candidates = np.empty(len(layout.xy) + 1, np.int32)
    n_nodes = 0
    for graph in range(len(shapes)):
        shape, halo = shapes[graph], halos[graph]
        start, stop = images.ptr[shape.image], images.ptr[shape.image + 1]
        charge, time = images.charge[start:stop], images.time[start:stop]
        ring, pedestal = cleaned.ring[start:stop], cleaned.pedestal[shape.image]
        first = layout.first_pixel[shape.telescope]
        scale = layout.degrees_per_m[shape.telescope]
        least, n_candidates = np.float32(pedestal + threshold * shape.noise), 0
        for pixel in range(len(charge)):
            # Kept by counting, since a branch on noise is mispredicted.
            candidates[n_candidates] = pixel
            n_candidates += (ring[pixel] == 0) | ((charge[pixel] > least) & (ring[pixel] <= reach))

        skips_zeros = cleaned.skips_zeros[shape.image]
        counts = _sum_bands(charge, ring, pedestal, reach, skips_zeros, halo[_SIGNIFICANCE])
        for pixel in candidates[:n_candidates]:
            nearby = 0.0
            for column in range(layout.neighbours.shape[1]):
                other = layout.neighbours[first + pixel, column]
                if other >= 0 and ring[other] <= reach:
                    delay = time[other] - time[pixel]
                    weight = _CHANCE_COINCIDENCE if np.isnan(shape.time) else _coincide(delay)
                    nearby += weight * max(charge[other] - pedestal - shape.noise / 2, 0.0)
            excess = charge[pixel] - pedestal
            if ring[pixel] < BEYOND or excess + nearby > faint_threshold * shape.noise:
                pixels[n_nodes], support[n_nodes] = pixel, nearby / shape.noise
                n_nodes += 1
            if ring[pixel] > 0:
                point = complex(layout.xy[first + pixel, 0], layout.xy[first + pixel, 1]) * scale
                along = in_frame(point - shape.cog, shape.axis, 1.0).real
                delay = time[pixel] - shape.time - _gradient_delay(along, shape)
                halo[_IN_TIME, _band(ring[pixel])] += excess * _coincide(delay / _HALO_TIME_SLACK)
                halo[_LIGHT, _band(ring[pixel])] += excess
        for band in range(_N_BANDS):
            # Noise alone makes the first sum grow as the root of the pixels, the others linearly.
            spread = shape.noise * np.sqrt(counts[band] + 1)
            halo[_SIGNIFICANCE, band] = squash(halo[_SIGNIFICANCE, band] / spread)
            per_pixel = _HALO_SCALE / (shape.noise * (counts[band] + 1))
            for row in (_IN_TIME, _LIGHT):
                halo[row, band] = squash(halo[row, band] * per_pixel)
        node_ptr[graph + 1] = n_nodes
    return Chosen(pixels[:n_nodes].copy(), support[:n_nodes], node_ptr, halos)


@kernel
def _band(ring: int) -> int:
    return _N_BANDS - 1 if ring == BEYOND else min(ring - 1, _N_BANDS - 2)


@kernel
def _sum_bands(
    charge: np.ndarray,
    ring: np.ndarray,
    pedestal: float,
    reach: int,
    skips_zeros: bool,
    sums: np.ndarray,
) -> np.ndarray:
    """Add the light in the rings to ``sums``, and count the pixels of each band."""
    counts, n_beyond = np.zeros(_N_BANDS), 0
    for pixel in range(len(charge)):
        if ring[pixel] == BEYOND:
            n_beyond += 1
        elif 0 < ring[pixel] < BEYOND:
            counts[_band(ring[pixel])] += 1
            if not (skips_zeros and charge[pixel] == 0):
                sums[_band(ring[pixel])] += charge[pixel] - pedestal
    counts[-1] = n_beyond if reach == BEYOND else 0
    return counts


@kernel
def _coincide(delay: float) -> float:
    """1 for equal times, falling to 0; also 0 for an unknown time."""
    return 0.0 if np.isnan(delay) else 1 / (1 + (delay / _COINCIDENCE_NS) ** 4)


@kernel
def _gradient_delay(along: float, shape: np.record) -> float:
    limit = _GRADIENT_LENGTHS * shape.length
    return shape.time_slope * max(-limit, min(along, limit))


@kernel
def describe_nodes(
    layout: LayoutArrays,
    images: Images,
    cleaned: Cleaned,
    shapes: np.ndarray,
    chosen: Chosen,
    reach: int,
    stereo_frame: bool,
) -> tuple[np.ndarray, ...]:
    """Give the chosen pixels their features and edges.

    Returns
    -------
    nodes : numpy.ndarray of `NODE`
        ``log_charge`` holds the charge: numpy takes the logarithms faster.
    edge_ptr, source, direction : numpy.ndarray
        As in `Nodes`; each edge's direction is in the image's frame.
    """
    n_nodes, width = len(chosen.pixel), layout.neighbours.shape[1]
    nodes = np.zeros(n_nodes, NODE)
    edge_ptr, source = np.zeros(n_nodes + 1, np.int64), np.empty(n_nodes * width, np.int64)
    direction = np.empty((n_nodes * width, 2), np.float32)
    node_of = np.full(len(layout.xy), -1, np.int64)
    points = np.empty(n_nodes, np.complex128)
    n_edges = 0
    for graph in range(len(shapes)):
        shape, own_nodes = shapes[graph], range(chosen.node_ptr[graph], chosen.node_ptr[graph + 1])
        start, first = images.ptr[shape.image], layout.first_pixel[shape.telescope]
        scale = layout.degrees_per_m[shape.telescope]
        pitch = layout.pitch[shape.telescope] * scale
        for node in own_nodes:
            node_of[chosen.pixel[node]] = node
            row = first + chosen.pixel[node]
            point = complex(layout.xy[row, 0], layout.xy[row, 1]) * scale
            points[node] = in_frame(point - shape.cog, shape.axis, shape.parity)

        for node in own_nodes:
            out, pixel, point = nodes[node], chosen.pixel[node], points[node]
            charge, ring = max(images.charge[start + pixel], 0), cleaned.ring[start + pixel]
            around, darkest, n_zero = 0.0, charge, 0
            for column in range(width):
                other = layout.neighbours[first + pixel, column]
                if other < 0 or cleaned.ring[start + other] > reach:
                    continue
                around += images.charge[start + other]
                darkest = min(darkest, images.charge[start + other])
                n_zero += images.charge[start + other] == 0
                if node_of[other] >= 0:
                    step = points[node_of[other]] - point
                    source[n_edges] = node_of[other]
                    direction[n_edges, 0] = step.real / pitch
                    direction[n_edges, 1] = step.imag / pitch
                    n_edges += 1
            edge_ptr[node + 1] = n_edges

            out.log_charge, out.share_of_peak = charge, charge / shape.peak
            out.in_mask, out.ring = ring == 0, min(ring, _LAST_RING)
            out.on_border = layout.on_border[first + pixel]
            out.along = squash(point.real / _LENGTH_DEG)
            out.across = squash(point.imag / _WIDTH_DEG)
            out.off_axis = abs(out.across)
            out.along_in_lengths = squash(point.real / shape.length)
            out.across_in_widths = squash(point.imag / shape.width)
            out.neighbour_charge = np.sqrt(np.sqrt(max(around + _NEIGHBOUR_OFFSET_PE, 0.0)))
            out.support = np.sqrt(np.sqrt(1 + chosen.support[node]))
            out.darkest_neighbour, out.dead_neighbours = squash(darkest / shape.noise), n_zero
            _place_in_time(images.time[start + pixel] - shape.time, point.real, shape, out)
            if stereo_frame and shape.impact != 0:
                _place_in_shower(point, shape, out)
        for node in own_nodes:
            node_of[chosen.pixel[node]] = -1
    return nodes, edge_ptr, source[:n_edges], direction[:n_edges]


@kernel
def _place_in_time(delay: float, along: float, shape: np.record, out: np.record) -> None:
    if not np.isnan(delay):
        delay = max(-_MAX_DELAY_NS, min(delay, _MAX_DELAY_NS))
        residual = delay - _gradient_delay(along, shape)
        out.time, out.time_residual = squash(delay), squash(2 * residual)
        out.in_time = _coincide(residual)


@kernel
def _place_in_shower(point: complex, shape: np.record, out: np.record) -> None:
    """Where a pixel's light left the shower, if the stereo fit is right."""
    impact = np.sqrt(shape.impact.real**2 + shape.impact.imag**2)
    seen = in_frame(point - shape.source, shape.impact / impact, 1.0)
    inverse_height = seen.real / (impact + IMPACT_FLOOR)
    out.from_source, out.off_shower_axis = squash(2 * seen.real), squash(seen.imag / _WIDTH_DEG)
    out.inverse_height = squash(2 * inverse_height)
    height = 1 / (abs(inverse_height) + _INVERSE_HEIGHT_FLOOR)
    out.lateral_distance = squash(10 * abs(seen.imag) * height)
