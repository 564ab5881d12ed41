"""Finding the events that lie outside what a model was trained for.

Each verdict rests on the event, those before it in its run, and the state measured for its period.
So it is the same whatever the size of a chunk. The measurements are in ``docs/applying.md``.
"""

import json
import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ..data.layout import Layout
from ..data.sky import log_airmass
from ..errors import InputError, MismatchWarning
from ..graphs.builder import Inspected
from ..graphs.selection import CUTS, count_cuts, describe_cuts
from ..io.calibrating import calibration_difference
from ..model import Model
from .cameras import CameraMonitor
from .treatment import Treatment

OVERRIDE = "--allow-mismatch (in Python and the stage: allow_mismatch) scores them all the same"
#: An azimuth is covered this far on the sky from a trained one, and between two so close.
_AZIMUTH_MARGIN_DEG, _INTERPOLATED_AZIMUTH_DEG = 10.0, 60.0
#: A file is refused if over this share of its selected events is outside the model's range.
_REFUSED_SHARE = 0.9
#: Simulations on an imposed night are for IRFs, whose effective area would lack as much.
_REFUSED_SHARE_OF_IMPOSED = 0.03
#: A stream cannot wait for its end. It is stopped if it begins with this many events outside.
_STREAM_PATIENCE = 200


class Verdict(NamedTuple):
    """Masks of events."""

    usable: np.ndarray
    #: selected, and usable on request only or not at all
    mismatch: np.ndarray


class DataMonitor:
    """Follows the events of a file or a stream, and says what kept them from being scored."""

    def __init__(self, model: Model, layout: Layout, allow_mismatch: bool):
        self._model, self._layout, self.allow_mismatch = model, layout, allow_mismatch
        self._cameras = CameraMonitor(model, layout)
        self._trained = np.deg2rad(model.conditions.pointings).reshape(-1, 2)
        self._airmass_ranges = model.conditions.airmass_ranges()
        self._cuts = np.zeros(len(CUTS) + 1, int)
        self._n_usable = self._n_outside = 0
        self._is_imposed = False
        self._n_hindered: Counter[str] = Counter()
        self._messages: dict[str, str] = {}
        self._reported: set[str] = set()

    def judge(self, inspected: Inspected, treatment: Treatment) -> Verdict:
        """Of the next events."""
        events, selected = inspected.events, inspected.selection.passed
        self._is_imposed |= bool(treatment.imposed.any())
        self._cuts += count_cuts(inspected.selection.failed_cut)
        outside, lost = np.zeros((2, len(selected)), bool)
        if not selected.any():
            return Verdict(selected, outside)
        images = inspected.images_of(selected)
        causes = self._cameras(inspected, images, self._messages)
        if treatment.beyond[images].any():
            causes["night"] = treatment.beyond[images]
            self._messages.setdefault("night", treatment.complaint)
        causes |= self._of_pointing(events.pointing[images])
        if self._model.has_fixed_telescopes:
            causes |= self._of_array(inspected, images)
        if "calibration" in self._messages:
            causes["calibration"] = np.ones(len(images), bool)
        for cause, is_affected in causes.items():
            affected = np.unique(events.event_of_image[images[is_affected]])
            self._n_hindered[cause] += len(affected)
            (lost if cause == "pointing" else outside)[affected] = True
        usable = selected & ~lost & (self.allow_mismatch | ~outside)
        self._n_usable += int(usable.sum())
        self._n_outside += int((outside & ~usable).sum())
        return Verdict(usable, outside | lost)

    def check_calibration(self, processing: dict[str, Any] | None) -> None:
        """Before the first event of raw data, with their `Reader.processing`."""
        trained = self._model.conditions.processing
        if processing is None or trained is None:
            return
        if difference := calibration_difference(processing, trained):
            self._messages["calibration"] = (
                f"are calibrated otherwise than the model's: {difference}. Configure ctapipe with "
                f"{json.dumps(trained)}"
            )
            if not self.allow_mismatch:
                raise InputError(f"The events {self._messages['calibration']}. Or {OVERRIDE}.")

    def follow_stream(self) -> None:
        """Tell each new cause at once."""
        if self._n_outside >= _STREAM_PATIENCE and not self._n_usable:
            raise self._refusal()
        for cause, message in self._messages.items():
            self._report(cause, f"Some events {self._fate(cause)}: they {message}.")

    def finish(self) -> None:
        """Refuse the file, or tell what became of its events."""
        n_selected = self._cuts[-1]
        if not n_selected:
            self._report("nothing", f"No event is scored: {describe_cuts(self._cuts)}.")
        elif not self._n_usable or self._n_outside > _REFUSED_SHARE * n_selected:
            raise self._refusal()
        elif self._is_imposed and self._n_outside > _REFUSED_SHARE_OF_IMPOSED * n_selected:
            raise InputError(
                f"On this night, the model would refuse {self._n_outside / n_selected:.0%} of the "
                "selected events, and the effective area would lack them. Match only runs that it "
                f"scores. {self._refusal()}"
            )
        for cause, message in self._messages.items():
            share = f"{self._n_hindered[cause]:,} of {n_selected:,} selected events"
            self._report(cause, f"{share} {self._fate(cause)}: they {message}.")

    def _fate(self, cause: str) -> str:
        is_scored = self.allow_mismatch and cause != "pointing"
        return "are scored on request, and marked as mismatch" if is_scored else "stay unscored"

    def _refusal(self) -> InputError:
        causes = " ".join(f"The events {message}." for message in self._messages.values())
        return InputError(causes + (f" Or {OVERRIDE}." if self._n_outside else ""))

    def _report(self, cause: str, message: str) -> None:
        if cause not in self._reported:
            self._reported.add(cause)
            warnings.warn(message, MismatchWarning, stacklevel=3)

    def _of_pointing(self, pointing: np.ndarray) -> dict[str, np.ndarray]:
        found, is_known = {}, np.isfinite(pointing[:, 0] + pointing[:, 1])
        if self._model.needs_pointing and not is_known.all():
            found["pointing"] = ~is_known
            self._messages["pointing"] = (
                "have no telescope pointing, or an ambiguous one, at their times. Give a file with "
                "the drive log as --monitoring, or check the events' times"
            )
        if not len(self._trained) or not is_known.any():
            return found
        airmass, (low, high) = log_airmass(pointing[:, :1]), self._airmass_ranges.T
        if (is_far := is_known & ~((airmass >= low) & (airmass <= high)).any(axis=1)).any():
            found["zenith"] = is_far
            zenith, ranges = (
                90 - np.rad2deg(pointing[is_far.argmax(), 0]),
                self._model.conditions.zenith_ranges(),
            )
            covered = " and ".join(f"{low:.0f} to {high:.0f}" for low, high in ranges)
            self._messages.setdefault(
                "zenith",
                f"have a pointing at a zenith angle of {zenith:.0f} deg, and the model holds from "
                f"{covered} deg. Train on simulations at or around that angle",
            )
        self._check_azimuth(*pointing[is_known][-1])
        return found

    def _check_azimuth(self, altitude: float, azimuth: float) -> None:
        turns = (self._trained[:, 1] - azimuth) % (2 * np.pi)
        turn, gap = min(turns.min(), 2 * np.pi - turns.max()), 2 * np.pi - np.ptp(turns)
        if (
            np.rad2deg(gap) > _INTERPOLATED_AZIMUTH_DEG
            and np.rad2deg(turn * np.cos(altitude)) > _AZIMUTH_MARGIN_DEG
        ):
            self._report(
                "azimuth",
                f"The pointing's azimuth is {np.rad2deg(turn):.0f} deg from any that the model was "
                "trained at. The geomagnetic field may shape faint showers differently there.",
            )

    def _of_array(self, inspected: Inspected, images: np.ndarray) -> dict[str, np.ndarray]:
        events = inspected.events
        is_absent = ~events.silent & ~events.has_image
        if not (is_absent := is_absent[events.event_of_image[images]]).any():
            return {}
        self._messages.setdefault(
            "absent",
            f"lack telescope {self._layout.tel_ids[is_absent.any(axis=0).argmax()]}, which was "
            "switched off or sent no image, and this network would take it for silent. Use the "
            "default network, which takes any part of an array",
        )
        return dict(absent=is_absent.any(axis=1))
