"""The one way from events to graphs, for training and for scoring."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..config.settings import GraphSettings
from ..core.ragged import pointers
from ..data.events import Events
from ..data.sky import mean_axes, pointing_axes
from .batch import Graphs
from .cleaning import Cleaned, Cleaning, clean
from .features import FeatureNames
from .selection import Selection, select

#: Keeps the ratio of noises finite for images without noise.
_NOISE_FLOOR_PE = 1e-3


class Inspected(NamedTuple):
    """Events, cleaned and selected. For a mono model, each image is an event."""

    events: Events
    cleaned: Cleaned
    selection: Selection

    def count_images(self, wanted: np.ndarray) -> np.ndarray:
        """For each event, the images that survive cleaning and are marked in ``wanted``."""
        marked = self.events.event_of_image[wanted & (self.cleaned.size > 0)]
        return np.bincount(marked, minlength=len(self.events))

    def images_of(self, wanted: np.ndarray) -> np.ndarray:
        """The indices of the images that survive cleaning, of the events marked in ``wanted``."""
        return np.flatnonzero(wanted[self.events.event_of_image] & (self.cleaned.size > 0))


class Wanted(NamedTuple):
    """The events to build graphs of, and their images that survive cleaning; see `Graphs`."""

    #: a mask
    events: np.ndarray
    graph_ptr: np.ndarray
    sky_axes: np.ndarray
    noise_ratio: np.ndarray
    views: np.ndarray
    #: indices; from here on, an entry for each image
    images: np.ndarray
    image_axes: np.ndarray


@dataclass(frozen=True)
class GraphBuilder:
    """Cleans, selects and builds graphs. Each style of graph is a subclass.

    Parameters
    ----------
    mono : bool
        Take each image as an event of its own.
    settings : GraphSettings
    features : FeatureNames
        The columns of the graphs' arrays.
    sigma : float
        The published graphs divide log10(charge + 1) by this.
    format_1_noise : bool
        See `Cleaning`.
    """

    mono: bool
    settings: GraphSettings
    features: FeatureNames
    sigma: float = 1.0
    format_1_noise: bool = False

    #: the name by which a network asks for these graphs
    style: ClassVar[str]
    #: settings that have no effect on these graphs
    idle_settings: ClassVar[tuple[str, ...]] = ()
    #: whether an absent telescope looks different from a silent one
    knows_absence: ClassVar[bool] = False

    @property
    def whole_camera(self) -> bool:
        """Whether pixels beyond the rings matter."""
        raise NotImplementedError

    @property
    def uses_times(self) -> bool:
        return False

    @property
    def uses_pointing(self) -> bool:
        """Whether the graphs of a single pointing depend on it."""
        return False

    @property
    def has_fixed_telescopes(self) -> bool:
        """Whether each event has a graph for each telescope of the layout."""
        return not self.mono and not self.knows_absence

    @property
    def min_images(self) -> int:
        return 1 if self.mono else self.settings.min_images

    @cached_property
    def cleaning(self) -> Cleaning:
        settings = self.settings
        reduction = settings.reduction_threshold_pe, settings.reduction_rings
        return Cleaning(settings.rings, self.whole_camera, *reduction, self.format_1_noise)

    def fitted(self, samples: Iterable[Graphs]) -> Self:
        """This builder, with what it learns from graphs that it built of training events."""
        return self

    def inspect(self, events: Events, raised: np.ndarray | None = None) -> Inspected:
        """Clean the images and apply the event selection; see `cleaning.clean`."""
        events = events.without_calibration_images()
        if self.mono:
            events = events.as_mono()
        cleaned = clean(events, self.cleaning, raised)
        return Inspected(events, cleaned, select(events, cleaned, self.min_images))

    def build(
        self, inspected: Inspected, wanted: np.ndarray, views: np.ndarray | None = None
    ) -> Graphs:
        """Build the graphs of some events.

        Parameters
        ----------
        inspected : Inspected
        wanted : numpy.ndarray
            A mask of events, each with an image that survives cleaning.
        views : numpy.ndarray, optional
            For each event, how it is turned and mirrored; see `graphs.views`.

        Returns
        -------
        Graphs
        """
        (events, cleaned, _), images = inspected, inspected.images_of(wanted)
        graph_ptr = pointers(inspected.count_images(cleaned.size > 0)[wanted])
        image_axes = pointing_axes(*events.pointing[images].T)
        sky_axes = image_axes if self.mono else mean_axes(image_axes, graph_ptr)
        usual = events.layout.usual_noise[events.telescope[images]]
        ratio = np.log((cleaned.noise[images] + _NOISE_FLOOR_PE) / (usual + _NOISE_FLOOR_PE))
        ratio = (np.add.reduceat(ratio, graph_ptr[:-1]) / np.diff(graph_ptr)).astype(np.float32)
        views = np.zeros(len(ratio), int) if views is None else views[wanted]
        return self._graphs(
            inspected, Wanted(wanted, graph_ptr, sky_axes, ratio, views, images, image_axes)
        )

    def _graphs(self, inspected: Inspected, wanted: Wanted) -> Graphs:
        raise NotImplementedError
