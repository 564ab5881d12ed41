"""The default graphs: one for each image that survives cleaning, on the camera's lattice."""

from dataclasses import dataclass

import numpy as np

from ..core.compiled import kernel
from ..core.ragged import owners
from ..data.layout import LayoutArrays
from . import stereo
from .batch import Graphs, Nodes, positions
from .builder import GraphBuilder, Inspected, Wanted
from .cleaning import BEYOND
from .features import (
    IMAGE_FEATURES,
    LATTICE_NAMES,
    NIGHT_FEATURES,
    SHAPE_FEATURES,
    FeatureNames,
    columns,
    record_of,
)
from .nodes import choose_pixels, describe_nodes
from .shapes import IMPACT_FLOOR, in_frame, measure_shapes, squash
from .views import is_mirrored

#: The width of ``x`` for a new model.
N_FEATURES = len(LATTICE_NAMES.node)
_SHAPE_ROW, _IMAGE_ROW = record_of(SHAPE_FEATURES), record_of(IMAGE_FEATURES)
_TIME_SPREAD_FLOOR_NS = 0.1


@dataclass(frozen=True)
class LatticeGraphBuilder(GraphBuilder):
    """Builds the graphs of the default network; see `GraphBuilder`."""

    features: FeatureNames = LATTICE_NAMES

    style = "lattice"
    idle_settings = ("k", "fixed_graph")
    knows_absence = True

    @property
    def whole_camera(self) -> bool:
        return self.settings.faint_light

    @property
    def uses_times(self) -> bool:
        return self.settings.use_times

    @property
    def uses_pointing(self) -> bool:
        return not self.mono

    def _graphs(self, inspected: Inspected, wanted: Wanted) -> Graphs:
        (events, cleaned, _), settings = inspected, self.settings
        layout, graph_ptr = events.layout.arrays, wanted.graph_ptr
        shapes = measure_shapes(layout, events.images, cleaned, wanted.images, settings.use_times)
        shapes["parity"] = np.where(is_mirrored(wanted.views), -1, 1)[owners(graph_ptr)]
        silent = events.silent.copy()
        silent[events.event_of_image, events.telescope] = cleaned.size <= 0
        silent = silent[wanted.events] & settings.silent_telescopes
        related = stereo.relate_images(
            layout, shapes, graph_ptr, wanted.image_axes, wanted.sky_axes, silent
        )

        common = (layout, events.images, cleaned, shapes)
        reach = BEYOND if settings.faint_light else BEYOND - 1
        # A reduction leaves few pixels, and too little noise to judge them by.
        threshold = -np.inf if settings.reduction_threshold_pe else settings.node_threshold
        chosen = choose_pixels(*common, threshold, settings.faint_threshold, reach)
        nodes, edge_ptr, source, direction = describe_nodes(
            *common, chosen, reach, settings.stereo_frame
        )
        nodes["log_charge"] = np.log1p(nodes["log_charge"])
        parts = [
            _describe_shapes(layout, shapes, graph_ptr, wanted.sky_axes).view(np.float32),
            chosen.halo,
            np.cbrt(related.silent),
            _describe_night(events.night, wanted.images).view(np.float32),
        ]
        images = np.hstack([part.reshape(len(shapes), -1) for part in parts]).view(_IMAGE_ROW)
        per_graph = dict(
            image_x=columns(images[:, 0], self.features.image),
            partner=related.partner,
            pair_x=squash(columns(related.pairs, self.features.pair)),
            frame=related.frame,
        )
        x, telescope = columns(nodes, self.features.node), events.telescope[wanted.images]
        pos = positions(layout, telescope, chosen.node_ptr, chosen.pixel)
        return Graphs(
            Nodes(x, chosen.pixel, chosen.node_ptr, edge_ptr, source, direction, pos),
            self.features.node,
            graph_ptr,
            telescope,
            wanted.sky_axes,
            wanted.noise_ratio,
            per_graph,
        )


def _describe_night(night: np.ndarray | None, images: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(images), record_of(NIGHT_FEATURES))
    if night is not None:
        rows["blur"] = night["blur"][images]
        rows["afterpulses"] = np.sqrt(1000 * night["afterpulses"][images])
    return rows


@kernel
def _describe_shapes(
    layout: LayoutArrays, shapes: np.ndarray, graph_ptr: np.ndarray, sky_axes: np.ndarray
) -> np.ndarray:
    rows = np.zeros(len(shapes), _SHAPE_ROW)
    for event in range(len(graph_ptr) - 1):
        for graph in range(graph_ptr[event], graph_ptr[event + 1]):
            shape, out = shapes[graph], rows[graph]
            tel, impact = shape.telescope, abs(shape.impact) + IMPACT_FLOOR
            radius = layout.radius[tel] * layout.degrees_per_m[tel]
            cog = in_frame(shape.cog, shape.axis, shape.parity) / radius
            out.log_light = np.log(shape.size / layout.mirror_area[tel])
            out.log_size, out.log_n_pixels = np.log(shape.size), np.log(shape.n_pixels)
            out.log_length, out.log_width = np.log(shape.length), np.log(shape.width)
            out.skewness, out.leakage = squash(shape.skewness), np.sqrt(shape.leakage)
            out.log_concentration = np.log(shape.peak / shape.size)
            out.time_slope, out.lacks_times = squash(shape.time_slope), np.isnan(shape.time)
            out.log_time_spread = np.log(shape.time_spread + _TIME_SPREAD_FLOOR_NS)
            out.cog_along, out.cog_across, out.cog_distance = cog.real, cog.imag, abs(cog)
            out.log_noise = np.log(shape.noise)
            out.source_along = squash(shape.source.real)
            out.source_across = squash(10 * shape.source.imag)
            out.core_along = squash(shape.impact.real)
            out.core_across = squash(10 * shape.impact.imag)
            out.log_impact, out.inverse_height = np.log(impact), squash(abs(shape.source) / impact)
            out.log_multiplicity = np.log(graph_ptr[event + 1] - graph_ptr[event])
            out.log_mirror_area = np.log(layout.mirror_area[tel])
            out.log_pixel_size = np.log(layout.pitch[tel] * layout.degrees_per_m[tel])
            out.log_camera_radius, out.cos_zenith = np.log(radius), sky_axes[event, 2, 2]
    return rows
