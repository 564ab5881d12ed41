"""What a model knows of nights: that of its training, and how far from it the model holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..data.layout import Layout
from .blur import Gauge
from .correction import Correction
from .state import QUANTITIES, CameraState

#: For each quantity that was measured on simulations: its lowest, usual and highest value.
Reference = dict[str, list[float]]


@dataclass(frozen=True)
class Baseline:
    #: for each telescope of the model's layout
    references: list[Reference]
    #: the same; None where the training was too small to fit one
    gauges: list[Gauge | None]
    #: the most blur and afterpulses that the cut is kept in place for
    limits: dict[str, float]
    correction: Correction | None = None

    def to_stored(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_stored(cls, values: dict[str, Any]) -> Self:
        gauges = [gauge and Gauge(*gauge) for gauge in values["gauges"]]
        correction = values["correction"] and Correction(*values["correction"])
        return cls(values["references"], gauges, values["limits"], correction)


def reference_of(states: Sequence[CameraState]) -> Reference:
    reference = {}
    for name in QUANTITIES:
        values = np.array([state[name] for state in states])
        if len(values := values[np.isfinite(values)]):
            reference[name] = [float(f(values)) for f in (np.min, np.mean, np.max)]
    return reference


def references_of(samples: Sequence[Mapping[int, CameraState]], layout: Layout) -> list[Reference]:
    """From samples' states by index in the layout. Like telescopes share all but their light."""
    references = []
    for tel, design in enumerate(layout.design_index):
        own = reference_of([sample[tel] for sample in samples if tel in sample])
        alike = [s for each in samples for n, s in each.items() if layout.design_index[n] == design]
        shared = {name: values for name, values in reference_of(alike).items() if name != "light"}
        references.append(shared | {name: own[name] for name in own.keys() & {"light"}})
    return references
