"""The default graphs' nodes: pixels that stand out of the noise, joined to their neighbours."""

import numpy as np

from ..core.compiled import kernel
from ..data.events import Images
from ..data.layout import LayoutArrays
from .cleaning import BEYOND, Cleaned
from .shapes import in_frame, squash

FEATURES = (
    "log_charge",
    "in_mask",
    "share_of_peak",
    "along",
    "across",
    "off_axis",
    "along_in_lengths",
    "across_in_widths",
    "ring",
    "neighbour_charge",
    "on_border",
    "support",
    "time",
    "time_residual",
    "in_time",
    "dead_neighbours",
    "from_source",
    "off_shower_axis",
    "inverse_height",
    "lateral_distance",
)
N_FEATURES = len(FEATURES)
_N_BANDS = 4
N_HALO_FEATURES = 3 * _N_BANDS

_COINCIDENCE_NS = 1.5


@kernel
def choose_pixels(
    layout: LayoutArrays,
    images: Images,
    cleaned: Cleaned,
    shapes: np.ndarray,
    threshold: float,
    faint_threshold: float,
    faint_light: bool,
) -> tuple[np.ndarray, ...]:
    """The nodes' pixels and support, where each graph starts, and the light around each mask."""
    pixels = np.empty(len(images.charge), np.int32)
    support = np.empty(len(images.charge), np.float32)
    node_ptr = np.zeros(len(shapes) + 1, np.int64)
    halo = np.zeros((len(shapes), N_HALO_FEATURES), np.float32)
    candidates = np.empty(len(layout.xy) + 1, np.int32)
    reach = BEYOND if faint_light else BEYOND - 1
    n_nodes = 0
    for graph in range(len(shapes)):
        shape = shapes[graph]
        start, stop = images.ptr[shape.image], images.ptr[shape.image + 1]
        charge, time = images.charge[start:stop], images.time[start:stop]
        ring, pedestal = cleaned.ring[start:stop], cleaned.pedestal[shape.image]
        first = layout.first_pixel[shape.telescope]
        scale = layout.degrees_per_m[shape.telescope]
        least, n_candidates = np.float32(pedestal + threshold * shape.noise), 0
        for pixel in range(len(charge)):
            candidates[n_candidates] = pixel
            n_candidates += (ring[pixel] == 0) | ((charge[pixel] > least) & (ring[pixel] <= reach))

        counts = _sum_bands(charge, ring, pedestal, reach, halo[graph])
        for pixel in candidates[:n_candidates]:
            nearby = 0.0
            for column in range(layout.neighbours.shape[1]):
                other = layout.neighbours[first + pixel, column]
                if other >= 0 and ring[other] <= reach:
                    weight = 0.4 if np.isnan(shape.time) else _coincide(time[other] - time[pixel])
                    nearby += weight * max(charge[other] - pedestal - shape.noise / 2, 0.0)
            excess = charge[pixel] - pedestal
            if ring[pixel] < BEYOND or excess + nearby > faint_threshold * shape.noise:
                pixels[n_nodes], support[n_nodes] = pixel, nearby / shape.noise
                n_nodes += 1
            if ring[pixel] > 0:
                point = complex(layout.xy[first + pixel, 0], layout.xy[first + pixel, 1]) * scale
                along = in_frame(point - shape.cog, shape.axis, 1.0).real
                delay = time[pixel] - shape.time - shape.time_slope * _within_image(along, shape)
                band = _band(ring[pixel])
                halo[graph, _N_BANDS + band] += excess * _coincide(delay / 1.5)
                halo[graph, 2 * _N_BANDS + band] += excess
        for band in range(_N_BANDS):
            # Noise alone makes the first sum grow as the root of the pixels, the others linearly.
            halo[graph, band] /= shape.noise * np.sqrt(counts[band] + 1)
            halo[graph, _N_BANDS + band] *= 10 / (shape.noise * (counts[band] + 1))
            halo[graph, 2 * _N_BANDS + band] *= 10 / (shape.noise * (counts[band] + 1))
        for column in range(N_HALO_FEATURES):
            halo[graph, column] = squash(halo[graph, column])
        node_ptr[graph + 1] = n_nodes
    return pixels[:n_nodes].copy(), support[:n_nodes], node_ptr, halo


@kernel
def _band(ring: int) -> int:
    return _N_BANDS - 1 if ring == BEYOND else min(ring - 1, _N_BANDS - 2)


@kernel
def _sum_bands(
    charge: np.ndarray, ring: np.ndarray, pedestal: float, reach: int, sums: np.ndarray
) -> np.ndarray:
    counts, n_beyond = np.zeros(_N_BANDS), 0
    for pixel in range(len(charge)):
        if ring[pixel] == BEYOND:
            n_beyond += 1
        elif ring[pixel] > 0:
            sums[_band(ring[pixel])] += charge[pixel] - pedestal * (charge[pixel] != 0)
            counts[_band(ring[pixel])] += 1
    counts[-1] = n_beyond * (reach == BEYOND)
    return counts


@kernel
def _coincide(delay: float) -> float:
    """1 for equal times, falling to 0; also 0 for an unknown time."""
    return 0.0 if np.isnan(delay) else 1 / (1 + (delay / _COINCIDENCE_NS) ** 4)


@kernel
def _within_image(along: float, shape: np.record) -> float:
    """The time gradient is not to be trusted far outside the image."""
    return max(-4 * shape.length, min(along, 4 * shape.length))


@kernel
def describe_nodes(
    layout: LayoutArrays,
    images: Images,
    cleaned: Cleaned,
    shapes: np.ndarray,
    pixels: np.ndarray,
    support: np.ndarray,
    node_ptr: np.ndarray,
    faint_light: bool,
    stereo_frame: bool,
) -> tuple[np.ndarray, ...]:
    """The `FEATURES` of each node, and the edges with their direction in the image's frame."""
    n_nodes, width = len(pixels), layout.neighbours.shape[1]
    x = np.zeros((n_nodes, N_FEATURES), np.float32)
    edge_ptr, source = np.zeros(n_nodes + 1, np.int64), np.empty(n_nodes * width, np.int64)
    direction = np.empty((n_nodes * width, 2), np.float32)
    node_of = np.full(len(layout.xy), -1, np.int64)
    points = np.empty(n_nodes, np.complex128)
    n_edges = 0
    for graph in range(len(shapes)):
        shape = shapes[graph]
        start, first = images.ptr[shape.image], layout.first_pixel[shape.telescope]
        scale = layout.degrees_per_m[shape.telescope]
        pitch = layout.pitch[shape.telescope] * scale
        for node in range(node_ptr[graph], node_ptr[graph + 1]):
            node_of[pixels[node]] = node
            row = first + pixels[node]
            point = complex(layout.xy[row, 0], layout.xy[row, 1]) * scale
            points[node] = in_frame(point - shape.cog, shape.axis, shape.parity)

        for node in range(node_ptr[graph], node_ptr[graph + 1]):
            pixel, point, around = pixels[node], points[node], 0.0
            for column in range(width):
                other = layout.neighbours[first + pixel, column]
                if other < 0 or not (faint_light or cleaned.ring[start + other] < BEYOND):
                    continue
                around += images.charge[start + other]
                x[node, 15] += images.charge[start + other] == 0
                if node_of[other] >= 0:
                    step = points[node_of[other]] - point
                    source[n_edges] = node_of[other]
                    direction[n_edges, 0] = step.real / pitch
                    direction[n_edges, 1] = step.imag / pitch
                    n_edges += 1
            edge_ptr[node + 1] = n_edges

            charge, ring = max(images.charge[start + pixel], 0), cleaned.ring[start + pixel]
            out = x[node]
            out[0], out[1], out[2] = charge, ring == 0, charge / shape.peak
            out[3], out[4] = squash(point.real / 0.2), squash(point.imag / 0.1)
            out[5] = abs(out[4])
            out[6], out[7] = squash(point.real / shape.length), squash(point.imag / shape.width)
            out[8], out[9] = min(ring, 5), np.sqrt(np.sqrt(max(around + 8, 0.0)))
            out[10], out[11] = layout.on_border[first + pixel], np.sqrt(np.sqrt(1 + support[node]))
            delay = images.time[start + pixel] - shape.time
            if not np.isnan(delay):
                delay = max(-100.0, min(delay, 100.0))
                residual = delay - shape.time_slope * _within_image(point.real, shape)
                out[12], out[13], out[14] = squash(delay), squash(2 * residual), _coincide(residual)
            if stereo_frame and shape.impact != 0:
                _place_in_shower(point, shape, out[16:])
        for node in range(node_ptr[graph], node_ptr[graph + 1]):
            node_of[pixels[node]] = -1
    return x, edge_ptr, source[:n_edges], direction[:n_edges]


@kernel
def _place_in_shower(point: complex, shape: np.record, out: np.ndarray) -> None:
    """Where a pixel's light left the shower, if the stereo fit is right."""
    impact = np.sqrt(shape.impact.real**2 + shape.impact.imag**2)
    seen = in_frame(point - shape.source, shape.impact / impact, 1.0)
    inverse_height = seen.real / (impact + 0.1)
    out[0], out[1] = squash(2 * seen.real), squash(seen.imag / 0.1)
    out[2] = squash(2 * inverse_height)
    out[3] = squash(10 * abs(seen.imag) / (abs(inverse_height) + 0.2))
