"""Runs of the shower library, and the night sky and electronics that turn them into images."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.files import PathLike
from ..errors import InputError
from .layout import CAMERAS, TELESCOPES

SAMPLE = Path(__file__).parents[1] / "resources" / "showers"

# How the showers were thrown.
REUSE, SCATTER_M, CONE_DEG, SPECTRAL_INDEX = 20, 350.0, 2.5, -2.0
ENERGY_RANGE_TEV = {0: (0.05, 15.0), 101: (0.1, 40.0)}  # by primary

_TIMED_PE = 2  # a run stores the times of pixels with this many photo-electrons or more


@dataclass(frozen=True)
class Light:
    """The true light in one kind of camera: an image a row, by event and then telescope."""

    event_rows: np.ndarray  # each image's row in `Run.events`
    tel_ids: np.ndarray
    pe: np.ndarray  # photo-electrons, shape (n_images, n_pixels)
    times: np.ndarray  # ns, of the pixels with 2 p.e. or more, in the order of `pe`


@dataclass(frozen=True)
class Run:
    """The triggered events of one run. ``event_id`` is 100 x shower + reuse."""

    events: np.ndarray
    triggered: np.ndarray  # shape (n_events, n_telescopes)
    light: dict[str, Light]  # by camera

    @property
    def obs_id(self) -> int:
        return int(self.events["obs_id"][0])

    @property
    def n_showers(self) -> int:
        """The showers thrown from the first event to the last, triggered or not."""
        return int(np.ptp(self.events["event_id"] // 100)) + 1


def sample_runs(primary: str) -> list[Path]:
    """The runs of ``"gamma"``, ``"proton"`` or ``"source"`` showers that ship with the package."""
    runs = sorted(SAMPLE.glob(f"{primary}_*.npz"))
    if not runs:
        raise InputError(
            f"The sample has no '{primary}' showers. Ask for 'gamma', 'proton' or 'source'."
        )
    return runs


def read_run(path: PathLike, events: slice = slice(None)) -> Run:
    """A slice of the events of one ``.npz`` run."""
    with np.load(path) as archive:
        table = archive["events"]
        kept = np.zeros(len(table), bool)
        kept[events] = True
        if not kept.any():
            raise InputError(f"'{path}' has {len(table)} events, and none is in {events}.")
        triggered = (table["triggered"][:, None] >> np.arange(len(TELESCOPES)) & 1).astype(bool)
        new_rows = np.cumsum(kept) - 1
        light = {}
        for camera in CAMERAS:
            tel_ids = np.array([tel for tel in TELESCOPES if TELESCOPES[tel].camera == camera])
            rows, columns = np.nonzero(triggered[:, tel_ids - 1])
            images, pe = kept[rows], archive[f"{camera}/pe"]
            timed = np.repeat(images, np.count_nonzero(pe >= _TIMED_PE, axis=1))
            times = archive[f"{camera}/time"][timed] / 4  # stored in quarters of a ns
            light[camera] = Light(
                new_rows[rows[images]], tel_ids[columns[images]], pe[images], times
            )
    return Run(table[kept], triggered[kept], light)


def measure(
    light: Light, nsb_pe: float, efficiency: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Detected photo-electrons, calibrated charge and peak time (ns), each shaped as ``light.pe``.

    ``nsb_pe`` is the night sky's mean in a pixel, and ``efficiency`` the share of light kept.
    """
    shape, lit, bright = light.pe.shape, light.pe > 0, light.pe >= _TIMED_PE
    pe = np.zeros(shape, np.int32)
    pe[lit] = rng.binomial(light.pe[lit], efficiency)
    total = (pe + rng.poisson(nsb_pe, shape)).astype(np.float32)
    width = np.sqrt(0.09 + 0.16 * total + (0.02 * total) ** 2)
    charge = total - nsb_pe + width * rng.standard_normal(shape, np.float32)

    # A pulse that does not stand out of the noise gets a random time in the readout window.
    peak = 24 * rng.random(shape, np.float32) - 12
    signal = pe[bright]
    stands_out = signal > rng.exponential(np.sqrt(nsb_pe) + 0.3, len(signal))
    pulse = rng.normal(light.times, np.sqrt(0.04 + 1.5 / np.maximum(signal, 1)))
    peak[bright] = np.where(stands_out, pulse, peak[bright])
    return pe, charge, peak + rng.normal(20, 1.5, (len(pe), 1))
