"""Telling the user when data are not what a model needs, or was trained for."""

import warnings
from collections import Counter
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..data.layout import Layout
from ..data.sky import pointing_axes
from ..errors import InputError, MismatchWarning
from ..graphs.builder import Inspected
from ..model import Model

_NOISE_MARGIN = 1.2
_NOISE_IMAGES = 50
_POINTING_MARGIN_DEG = 10.0
#: An obstacle in most events is the file's fault, once there are this many.
_ENOUGH_EVENTS = 5

OBSTACLES = {
    "times": "have no usable peak times, and the model needs them. Use files with peak times, or "
    "a model trained with --GraphSettings.use_times=False",
    "pointing": "have no telescope pointing. Write the file with its pointing tables",
    "reduced": "are zeroed by data volume reduction where the model looks. Use full images, or a "
    "model trained on reduced ones, or one with --GraphSettings.faint_light=False and fewer rings",
}


class Observations(NamedTuple):
    """What one batch showed."""

    n_selected: int
    n_hindered: dict[str, int]
    #: of the scored events' images
    telescope: np.ndarray
    noise: np.ndarray
    pointing: np.ndarray


_NOTHING = Observations(0, {}, np.empty(0, np.int64), np.empty(0), np.empty((0, 2)))


def observe(model: Model, inspected: Inspected) -> tuple[np.ndarray, Observations]:
    """The selected events that nothing keeps from being scored, and what was seen on the way."""
    events, cleaned, selection = inspected
    if not (n_selected := np.count_nonzero(selection.passed)):
        return selection.passed, _NOTHING
    lost = np.isnan(events.pointing[:, 0] + events.pointing[:, 1])
    found = dict(pointing=inspected.count_images(lost) > 0)
    if model.builder.uses_times:
        found["times"] = inspected.count_images(cleaned.has_times) == 0
    if not model.conditions.reduced:
        found["reduced"] = inspected.count_images(cleaned.lacks_pixels) > 0
    usable = selection.passed & ~reduce(np.logical_or, found.values())
    images = usable[events.event_of_image] & (cleaned.size > 0)
    return usable, Observations(
        int(n_selected),
        {name: int(np.count_nonzero(mask & selection.passed)) for name, mask in found.items()},
        events.telescope[images],
        cleaned.noise[images],
        events.pointing[images],
    )


class DataMonitor:
    """Follows a file or a stream of events, and reports each kind of trouble once."""

    def __init__(self, model: Model, layout: Layout):
        self.layout = layout
        self._n_selected = 0
        self._n_hindered: Counter[str] = Counter()
        self._noise: dict[int, list[float]] = {}
        self._reported: set[object] = set()
        self._last_pointing = np.full(2, np.nan)
        self._trained = pointing_axes(*np.deg2rad(model.conditions.pointings).T)[:, 2]

    def update(self, seen: Observations) -> None:
        self._n_selected += seen.n_selected
        self._n_hindered.update(seen.n_hindered)
        self._check_obstacles(self._n_selected >= _ENOUGH_EVENTS)
        if not len(seen.telescope):
            return
        self._check_pointing(seen.pointing)
        for telescope, noise in zip(seen.telescope.tolist(), seen.noise.tolist()):
            recent = self._noise.setdefault(telescope, [])
            recent.append(noise)
            if len(recent) == _NOISE_IMAGES:
                self._check_noise(telescope, self._noise.pop(telescope))

    def finish(self) -> None:
        self._check_obstacles(True)
        for telescope, recent in self._noise.items():
            if len(recent) >= _ENOUGH_EVENTS:
                self._check_noise(telescope, recent)

    def _check_obstacles(self, may_refuse: bool) -> None:
        for name, count in self._n_hindered.items():
            if may_refuse and 2 * count > self._n_selected:
                raise InputError(f"The images {OBSTACLES[name]}.")
            if count:
                self._report(name, f"Some events stay unscored: their images {OBSTACLES[name]}.")

    def _check_noise(self, telescope: int, recent: list[float]) -> None:
        low, usual, high = self.layout.telescopes[telescope].noise
        if not low / _NOISE_MARGIN <= (level := np.median(recent)) <= high * _NOISE_MARGIN:
            self._report(
                "noise",
                f"The pixel noise of telescope {self.layout.tel_ids[telescope]} is {level:.2f} "
                f"p.e., and the model was trained for {low:.2f} to {high:.2f} p.e. (its files had "
                f"{usual:.2f}). Efficiencies may shift; train on simulations of this night sky.",
            )

    def _check_pointing(self, pointing: np.ndarray) -> None:
        if (pointing == self._last_pointing).all():
            return
        self._last_pointing = pointing[-1]
        cosines = (pointing_axes(*pointing.T)[:, 2] @ self._trained.T).max(axis=1)
        if (angle := np.rad2deg(np.arccos(min(cosines.min(), 1.0)))) > _POINTING_MARGIN_DEG:
            alt, az = np.rad2deg(pointing[cosines.argmin()])
            self._report(
                "far",
                f"The pointing (altitude {alt:.0f}, azimuth {az:.0f} deg) is {angle:.0f} deg from "
                "the nearest that the model was trained for. Train on simulations closer to it.",
            )

    def _report(self, key: object, message: str) -> None:
        if key not in self._reported:
            self._reported.add(key)
            warnings.warn(message, MismatchWarning, stacklevel=2)
