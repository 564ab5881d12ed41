"""A trained model: everything that decides a score."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .data.layout import Layout
from .graphs.builder import GraphBuilder
from .networks import Network
from .nights.baseline import Baseline


@dataclass(frozen=True)
class Conditions:
    """What the training data were like, so that scoring can tell data that are not."""

    #: altitude and azimuth in whole degrees; empty if the files had no pointing
    pointings: list[list[float]]
    #: of the pixels that the model looks at; see `nights.blanks`. None if unknown.
    blank_share: float | None = 0.0
    #: how raw files were triggered and calibrated, as ctapipe's configuration; None for DL1
    processing: dict[str, Any] | None = None


@dataclass
class Model:
    """A network with its cleaning, selection and telescopes."""

    architecture: str
    options: dict[str, Any]
    #: what is written to DL2, and what the network has heads for
    tasks: tuple[str, ...]
    heads: tuple[str, ...]
    builder: GraphBuilder
    layout: Layout
    #: telescopes of the training files that were left out, and are left out again
    ignored: Layout
    network: Network = field(repr=False)
    conditions: Conditions
    #: None for a model of format 1, which takes each night as it is
    baseline: Baseline | None = field(default=None, repr=False)
    #: factors that turn the network's errors into 68 % intervals
    error_scales: dict[str, float] = field(default_factory=dict)
    #: sorted `events.shower_keys` of the training and validation showers
    seen_showers: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64), repr=False)
    #: the training's settings, its curves under "history" and its figures under "test"
    record: dict[str, Any] = field(default_factory=dict, repr=False)
    #: identifies the model's file; empty until it is saved
    checksum: str = ""

    @property
    def mono(self) -> bool:
        return self.builder.mono

    @property
    def has_fixed_telescopes(self) -> bool:
        """Whether the network has a slot for each telescope of its layout."""
        return self.builder.has_fixed_telescopes

    @property
    def needs_pointing(self) -> bool:
        """Whether any score depends on where the telescopes pointed."""
        n_altitudes = len({altitude for altitude, _ in self.conditions.pointings})
        sees_zenith = "cos_zenith" in self.builder.features.image and n_altitudes > 1
        return self.builder.uses_pointing or "direction" in self.tasks or sees_zenith
