"""The published graphs: each node gets an edge from itself and its k nearest nodes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.spatial import cKDTree

from ..core.compiled import kernel
from ..core.ragged import owners
from ..data.events import Images
from ..data.layout import Layout, LayoutArrays, stack_padded
from .batch import Graphs, Nodes, positions
from .builder import GraphBuilder, Inspected, Wanted
from .cleaning import DROPPED
from .features import PUBLISHED_NAMES, FeatureNames
from .views import MATRICES, symmetries

_X, _Y, _CHARGE = map(PUBLISHED_NAMES.node.index, ("x", "y", "s"))

# On a lattice, squared distances are whole multiples of the squared pitch. Counting them in
# sixteenths makes equal distances equal, however the file rounded the positions.
_STEPS = 16
_CANDIDATES = 48
#: Looking at this many candidates costs less than a mispredicted stop among them.
_BLOCK = 16


@dataclass(frozen=True)
class KnnGraphBuilder(GraphBuilder):
    """Builds the published graphs, one for each telescope of the layout; see `GraphBuilder`."""

    features: FeatureNames = PUBLISHED_NAMES

    style = "knn"
    idle_settings = ("node_threshold", "faint_threshold", "stereo_frame", "silent_telescopes")

    @property
    def whole_camera(self) -> bool:
        return self.settings.fixed_graph

    def fitted(self, samples: Iterable[Graphs]) -> Self:
        charges = [each.nodes.x[each.nodes.pixel >= 0, _CHARGE].astype(float) for each in samples]
        return replace(self, sigma=self.sigma * float(np.concatenate(charges).std()))

    def _graphs(self, inspected: Inspected, wanted: Wanted) -> Graphs:
        (events, cleaned, _), settings = inspected, self.settings
        layout, images, graph_ptr = events.layout, wanted.images, wanted.graph_ptr
        telescope, sky_axes, views = events.telescope[images], wanted.sky_axes, wanted.views
        if not self.mono:
            n_events, event = len(sky_axes), owners(graph_ptr)
            views, target = symmetries(layout, sky_axes, views)
            slots = np.full((n_events, len(layout)), -1)  # -1 becomes a silent telescope's node
            slots[event, target[event, telescope]] = images
            images, graph_ptr = slots.ravel(), np.arange(n_events + 1) * len(layout)
            telescope = np.tile(np.arange(len(layout)), n_events)
        x, pixel, node_ptr, edge_ptr, source = _build(
            layout.arrays,
            _nearest_pixels(layout),
            events.images,
            cleaned.ring,
            images,
            settings.rings,
            settings.fixed_graph,
            settings.k,
        )
        x[:, _CHARGE] = np.log10(x[:, _CHARGE] + 1) / np.float32(self.sigma)
        edges = edge_ptr, source, np.empty((len(source), 0), np.float32)
        pos = positions(layout.arrays, telescope, node_ptr, pixel)
        if views.any():
            turn = MATRICES[views]
            pos = np.einsum("nij,nj->ni", turn[owners(node_ptr[graph_ptr])], pos)
            x[:, [_X, _Y]] = pos
            sky_axes = np.concatenate([turn @ sky_axes[:, :2], sky_axes[:, 2:]], axis=1)
        nodes = Nodes(x, pixel, node_ptr, *edges, pos)
        return Graphs(nodes, self.features.node, graph_ptr, telescope, sky_axes, wanted.noise_ratio)


@lru_cache(maxsize=8)
def _nearest_pixels(layout: Layout) -> np.ndarray:
    """For each pixel, itself and the closest others, by distance and then by number."""
    tables = []
    for tel_type in layout.types:
        n_pixels = len(tel_type.pixels)
        distance, pixel = cKDTree(tel_type.pixels).query(
            tel_type.pixels, min(_CANDIDATES, n_pixels)
        )
        steps = np.floor(_STEPS * (distance / tel_type.pitch) ** 2 + 0.5)
        order = np.argsort(steps * n_pixels + pixel, axis=1)
        # The last distance may be shared with pixels of lower number that were not fetched.
        pixel[steps == steps[:, -1:]] = -1
        tables.append(np.take_along_axis(pixel, order, axis=1))
    return stack_padded([*tables, np.empty((0, _CANDIDATES))])


@kernel
def _build(
    layout: LayoutArrays,
    nearest: np.ndarray,
    images: Images,
    ring: np.ndarray,
    chosen: np.ndarray,
    rings: int,
    fixed: bool,
    k: int,
) -> tuple[np.ndarray, ...]:
    node_ptr = np.zeros(len(chosen) + 1, np.int64)
    pixels = np.empty(len(images.charge) + len(chosen) + 1, np.int32)
    n_nodes = 0
    for graph, image in enumerate(chosen):
        if image >= 0:
            charge = images.charge[images.ptr[image] : images.ptr[image + 1]]
            ring_of = ring[images.ptr[image] :]
            for pixel in range(len(charge)):
                pixels[np.uint64(n_nodes)] = pixel
                n_nodes += fixed | ((ring_of[pixel] <= rings) & (charge[pixel] >= 0))
        else:
            pixels[n_nodes] = -1
            n_nodes += 1
        node_ptr[graph + 1] = n_nodes

    x = np.zeros((n_nodes, 3), np.float32)
    edge_ptr = np.zeros(n_nodes + 1, np.int64)
    source = np.empty(n_nodes * (k + 1) + _BLOCK, np.int64)
    # By pixel + 1, so that the padding -1 finds no node. Unsigned indices skip numba's wrap-around.
    node_of = np.full(len(layout.xy) + 1, -1, np.int64)
    for graph, image in enumerate(chosen):
        first_node, last_node = node_ptr[graph], node_ptr[graph + 1]
        degree = min(k + 1, last_node - first_node)
        for node in range(first_node, last_node):
            node_of[pixels[node] + 1] = node if image >= 0 else -1
            edge_ptr[node + 1] = edge_ptr[node] + degree
        if image < 0:
            source[edge_ptr[first_node]] = first_node
            continue
        tel = images.telescope[image]
        first = layout.first_pixel[tel]
        for node in range(first_node, last_node):
            pixel, edge, stop = pixels[node], edge_ptr[node], edge_ptr[node + 1]
            x[node, _X], x[node, _Y] = layout.xy[first + pixel, 0], layout.xy[first + pixel, 1]
            if ring[images.ptr[image] + pixel] != DROPPED:
                x[node, _CHARGE] = max(images.charge[images.ptr[image] + pixel], 0)
            row = np.uint64(first + pixel)
            for block in range(0, _CANDIDATES, _BLOCK):
                # The next node overwrites what is found too many.
                for column in range(_BLOCK):
                    other = node_of[np.uint32(nearest[row, np.uint64(block + column)] + 1)]
                    source[np.uint64(edge)] = other
                    edge += other >= 0
                if edge >= stop:
                    break
            if edge < stop:
                _search_all(
                    layout.xy[first:],
                    layout.pitch[tel],
                    pixel,
                    pixels[first_node:last_node],
                    first_node,
                    source[edge_ptr[node] : stop],
                )
        for node in range(first_node, last_node):
            node_of[pixels[node] + 1] = -1
    return x, pixels[:n_nodes].copy(), node_ptr, edge_ptr, source[: edge_ptr[-1]]


@kernel
def _search_all(
    xy: np.ndarray, pitch: float, pixel: int, pixels: np.ndarray, first_node: int, out: np.ndarray
) -> None:
    """For a node with too few nodes among its closest pixels."""
    best = np.full(len(out), np.inf)
    for node, other in enumerate(pixels):
        squared = (xy[other, 0] - xy[pixel, 0]) ** 2 + (xy[other, 1] - xy[pixel, 1]) ** 2
        steps = np.floor(_STEPS * squared / pitch**2 + 0.5)
        place = len(out)
        while place > 0 and steps < best[place - 1]:
            if place < len(out):
                best[place], out[place] = best[place - 1], out[place - 1]
            place -= 1
        if place < len(out):
            best[place], out[place] = steps, first_node + node
