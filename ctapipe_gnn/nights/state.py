"""What is measured of a camera during a run."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..data.layout import Layout

#: Each quantity, with its unit and meaning.
QUANTITIES = dict(
    noise=("p.e.", "noise of the median pixel"),
    bias=("p.e.", "mean charge of the median pixel, away from showers"),
    afterpulses=("", "share of the pixels with a lone pulse of 4 p.e. or more"),
    dead=("", "share of the pixels that are empty, or filled from their neighbours"),
    holes=("", "share of the pairs of neighbours that are both dead"),
    stars=("", "share of the pixels that are far noisier or brighter than the others"),
    gain_spread=("", "relative spread of the pixels' gains"),
    time_spread=("ns", "spread of the pixels' delays"),
    blur=("", "share of the light that lands in a neighbouring pixel, beyond the training's"),
    light=("", "light over the mean of the telescopes of this design"),
)


class Estimate(NamedTuple):
    """NaN where the events do not tell."""

    value: float = np.nan
    error: float = np.nan


@dataclass(frozen=True, eq=False)
class CameraState:
    n_images: int
    #: an `Estimate` for each of `QUANTITIES`
    values: dict[str, Estimate]
    #: `changes.PIXEL` of each pixel. The noise and bias of one that is like the others within its
    #: errors are exactly 1 and 0.
    pixels: np.ndarray

    def __getitem__(self, name: str) -> float:
        return self.values[name].value


class Outage(NamedTuple):
    """These telescopes, and no others, gave no images for a share of a period's showers."""

    tel_ids: list[int]
    share: float


@dataclass(frozen=True, eq=False)
class Period:
    """Consecutive events of a run, and the state that was measured on the first of them."""

    obs_id: int
    first_event_id: int
    #: tells one simulation from another, whose ids may be the same
    checksum: int
    #: by telescope id; none for a camera with too few images
    cameras: dict[int, CameraState]
    #: of a night file: its share of the night, its light over the simulations', and its outages
    n_events: int = 0
    light: Estimate = Estimate()
    outages: list[Outage] = field(default_factory=list)
    #: ... and what is measured on the simulations once they are turned into this period
    matched: dict[int, CameraState] = field(default_factory=dict)

    def by_index(self, layout: Layout) -> dict[int, CameraState]:
        """The cameras of this layout, by their index in it."""
        tel_ids = enumerate(layout.tel_ids.tolist())
        return {tel: self.cameras[tel_id] for tel, tel_id in tel_ids if tel_id in self.cameras}
