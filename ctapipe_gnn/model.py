"""A trained model: everything that decides a score."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Column, Table

from .data.layout import Layout
from .data.sky import SAME_AIRMASS, log_airmass
from .graphs.builder import GraphBuilder
from .io.containers import containers_for
from .networks import Network
from .nights.baseline import Baseline

if TYPE_CHECKING:
    from torch_geometric.data import Data

#: The default network interpolates between zenith angles as far apart as 20 and 40 deg.
_INTERPOLATED_AIRMASS = 0.25


@dataclass(frozen=True)
class Conditions:
    """What the training data were like, so that scoring can tell data that are not."""

    #: altitude and azimuth in whole degrees; empty if the files had no pointing
    pointings: list[list[float]]
    #: of the pixels that the model looks at; see `nights.blanks`. None if unknown.
    blank_share: float | None = 0.0
    #: how raw files were triggered and calibrated, as ctapipe's configuration; None for DL1
    processing: dict[str, Any] | None = None

    def airmass_ranges(self) -> np.ndarray:
        """(n, 2): from and to which `sky.log_airmass` the model holds."""
        known = np.unique(log_airmass(np.deg2rad([altitude for altitude, _ in self.pointings])))
        groups = np.split(known, np.flatnonzero(np.diff(known) > _INTERPOLATED_AIRMASS) + 1)
        ends = [(each[0], each[-1]) for each in groups if len(each)]
        return np.reshape(ends, (-1, 2)) + [-SAME_AIRMASS, SAME_AIRMASS]

    def zenith_ranges(self) -> list[list[float]]:
        """The same in degrees."""
        return np.rad2deg(np.arccos(np.exp(-np.maximum(self.airmass_ranges(), 0)))).tolist()


@dataclass(repr=False)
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
    network: Network
    conditions: Conditions
    #: None for a model of format 1, which takes each night as it is
    baseline: Baseline | None = None
    #: factors that turn the network's errors into 68 % intervals
    error_scales: dict[str, float] = field(default_factory=dict)
    #: sorted `events.shower_keys` of the training and validation showers
    seen_showers: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    #: the training's settings, its curves under "history" and its figures under "test"
    record: dict[str, Any] = field(default_factory=dict)
    #: identifies the model's file; empty until it is saved
    checksum: str = ""

    def __repr__(self) -> str:
        from .describing import summary

        return summary(self)

    def predict(self, batch: Data, prefix: str = "GNN") -> Table:
        """Ids, and the columns that `score_file` gives, for a batch of an `EventDataset`."""
        from .dataset import infer_batch

        table, fields, _ = infer_batch(self, batch)
        for container in containers_for(self.tasks).values():
            for name in (name for name in container.fields if name in fields):
                table[f"{prefix}_{name}"] = Column(fields[name], unit=container.fields[name].unit)
        return table

    def embed(self, batch: Data) -> Table:
        """Ids, and as ``embedding`` the vector from which the heads predict each event."""
        from .dataset import infer_batch

        table, _, table["embedding"] = infer_batch(self, batch)
        return table

    def corrected(
        self, outputs: dict[str, np.ndarray], conditions: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The network's outputs, for events with these `nights.correction.conditions_of`."""
        if "logit" not in outputs or not self.baseline or not self.baseline.correction:
            return outputs
        return outputs | dict(logit=self.baseline.correction(outputs["logit"], conditions))

    @property
    def is_start_only(self) -> bool:
        """True for the pretrained models, which know no real telescope."""
        return bool(self.record.get("start_only"))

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
