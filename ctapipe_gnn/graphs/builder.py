"""The one way from events to graphs, for training and for scoring."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..config.settings import GraphSettings
from ..core.compiled import kernel
from ..core.ragged import owners, pointers
from ..data.events import Events
from ..data.layout import LayoutArrays
from ..data.sky import mean_axes, pointing_axes
from . import knn, lattice, stereo
from .batch import Graphs, Nodes
from .cleaning import Cleaned, clean
from .selection import Selection, select
from .shapes import in_frame, measure_shapes, squash

_N_SHAPE_FEATURES = 26
N_IMAGE_FEATURES = _N_SHAPE_FEATURES + lattice.N_HALO_FEATURES + stereo.N_SILENT_FEATURES


class Inspected(NamedTuple):
    """Events, cleaned and selected. For a mono model, each image is an event."""

    events: Events
    cleaned: Cleaned
    selection: Selection

    def count_images(self, wanted: np.ndarray) -> np.ndarray:
        """For each event, the images that survive cleaning and are marked in ``wanted``."""
        marked = self.events.event_of_image[wanted & (self.cleaned.size > 0)]
        return np.bincount(marked, minlength=len(self.events))


@dataclass(frozen=True)
class GraphBuilder:
    """Cleans, selects and builds graphs in one of two styles.

    ``"knn"`` gives the published graphs, one for each telescope of the layout. ``"lattice"``
    gives the default network's, one for each image that survives cleaning.
    """

    style: str
    mono: bool
    settings: GraphSettings
    #: the published graphs divide log10(charge + 1) by this
    sigma: float = 1.0

    @property
    def whole_camera(self) -> bool:
        return self.settings.fixed_graph if self.style == "knn" else self.settings.faint_light

    @property
    def uses_times(self) -> bool:
        return self.style == "lattice" and self.settings.use_times

    @property
    def min_images(self) -> int:
        return 1 if self.mono else self.settings.min_images

    def inspect(self, events: Events) -> Inspected:
        """Clean the images and apply the event selection."""
        if self.mono:
            events = events.as_mono()
        cleaned = clean(events, self.settings.rings, self.whole_camera)
        return Inspected(events, cleaned, select(events, cleaned, self.min_images))

    def build(
        self, inspected: Inspected, wanted: np.ndarray, mirrored: np.ndarray | None = None
    ) -> Graphs:
        """The graphs of the selected events marked in ``wanted``, some seen in a mirror."""
        events, cleaned, _ = inspected
        images = np.flatnonzero(wanted[events.event_of_image] & (cleaned.size > 0))
        graph_ptr = pointers(inspected.count_images(cleaned.size > 0)[wanted])
        image_axes = pointing_axes(*events.pointing[images].T)
        sky_axes = image_axes if self.mono else mean_axes(image_axes, graph_ptr)
        telescope = events.telescope[images]
        ratio = np.log(
            (cleaned.noise[images] + 1e-3) / (events.layout.usual_noise[telescope] + 1e-3)
        )
        noise_ratio = (np.add.reduceat(ratio, graph_ptr[:-1]) / np.diff(graph_ptr)).astype(
            np.float32
        )
        if self.style == "knn":
            if not self.mono:
                n_events, n_telescopes = len(sky_axes), len(events.layout)
                slots = np.full((n_events, n_telescopes), -1)
                slots[owners(graph_ptr), telescope] = images
                images, graph_ptr = slots.ravel(), np.arange(n_events + 1) * n_telescopes
                telescope = np.tile(np.arange(n_telescopes), n_events)
            nodes = knn.knn_nodes(events, cleaned, images, self.settings, self.sigma)
            return Graphs(nodes, knn.FEATURES, graph_ptr, telescope, sky_axes, noise_ratio)

        layout, settings = events.layout.arrays, self.settings
        shapes = measure_shapes(layout, events.images, cleaned, images, settings.use_times)
        shapes["parity"] = (
            1 if mirrored is None else 1 - 2 * mirrored[events.event_of_image[images]]
        )
        silent = events.silent.copy()
        silent[events.event_of_image, events.telescope] = cleaned.size <= 0
        silent = silent[wanted] & settings.silent_telescopes
        related = stereo.relate_images(layout, shapes, graph_ptr, image_axes, sky_axes, silent)

        common = (layout, events.images, cleaned, shapes)
        pixels, support, node_ptr, halo = lattice.choose_pixels(
            *common,
            float(settings.node_threshold),
            float(settings.faint_threshold),
            settings.faint_light,
        )
        x, *edges = lattice.describe_nodes(
            *common, pixels, support, node_ptr, settings.faint_light, settings.stereo_frame
        )
        x[:, 0] = np.log1p(x[:, 0])
        described = _describe_images(layout, shapes, graph_ptr, sky_axes)
        per_graph = dict(
            image_x=np.concatenate([described, halo, np.cbrt(related.silent_features)], axis=1),
            partner=related.partner,
            pair_x=related.pair_features,
            frame=related.frame,
        )
        nodes = Nodes(x, pixels, node_ptr, *edges)
        return Graphs(
            nodes, lattice.FEATURES, graph_ptr, telescope, sky_axes, noise_ratio, per_graph
        )


@kernel
def _describe_images(
    layout: LayoutArrays, shapes: np.ndarray, graph_ptr: np.ndarray, sky_axes: np.ndarray
) -> np.ndarray:
    out = np.empty((len(shapes), _N_SHAPE_FEATURES), np.float32)
    for event in range(len(graph_ptr) - 1):
        for graph in range(graph_ptr[event], graph_ptr[event + 1]):
            shape = shapes[graph]
            tel = shape.telescope
            radius = layout.radius[tel] * layout.degrees_per_m[tel]
            in_camera = in_frame(shape.cog, shape.axis, shape.parity) / radius
            features = (
                # The energy head starts from the first feature.
                np.log(shape.size / layout.mirror_area[tel]),
                np.log(shape.size),
                np.log(shape.n_pixels),
                np.log(shape.length),
                np.log(shape.width),
                squash(shape.skewness),
                np.sqrt(shape.leakage),
                np.log(shape.peak / shape.size),
                squash(shape.time_slope),
                np.log(shape.time_spread + 0.1),
                in_camera.real,
                in_camera.imag,
                abs(in_camera),
                np.log(shape.noise),
                squash(shape.source.real),
                squash(10 * shape.source.imag),
                squash(shape.impact.real),
                squash(10 * shape.impact.imag),
                np.log(abs(shape.impact) + 0.1),
                squash(abs(shape.source) / (abs(shape.impact) + 0.1)),
                np.log(graph_ptr[event + 1] - graph_ptr[event]),
                np.log(layout.mirror_area[tel]),
                np.log(layout.pitch[tel] * layout.degrees_per_m[tel]),
                np.log(radius),
                sky_axes[event, 2, 2],
                1.0 * np.isnan(shape.time),
            )
            for column in range(_N_SHAPE_FEATURES):
                out[graph, column] = features[column]
    return out
