"""How a camera differs from the simulations, in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .baseline import Reference
from .differences import LEAST, excesses
from .state import CameraState

#: Simulations match within these differences; those of noise and bias are in noises.
_MATCHED = dict(LEAST, dead=0.01, stars=0.02, afterpulses=3e-4, time_spread=0.1)
_MATCH = "Make the IRFs with --night."


class Finding(NamedTuple):
    #: a key of `state.QUANTITIES`
    quantity: str
    words: str
    remedy: str


def unmatched(found: Sequence[Finding], observed: CameraState, matched: CameraState) -> list[str]:
    """The quantities found that still differ, once the night is imposed on a simulation."""
    left = []
    for name in (finding.quantity for finding in found):
        (one, error), (other, other_error) = observed.values[name], matched.values[name]
        scale = observed["noise"] if name in ("noise", "bias") else 1
        if abs(one - other) > max(_MATCHED[name] * scale, 3 * np.hypot(error, other_error)):
            left.append(name)
    return left


def findings(state: CameraState, reference: Reference) -> list[Finding]:
    """What lies clearly outside the reference."""
    over, found = excesses(state, reference), []

    def add(name: str, words: str, remedy: str, percent: bool = False, digits: int = 2) -> None:
        numbers = *state.values[name], reference.get(name, [np.nan] * 3)[1]
        value, error, usual = (f"{(100 if percent else 1) * x:.{digits}f}" for x in numbers)
        filled = words.format(value=value, measured=f"{value} +- {error}", usual=usual)
        found.append(Finding(name, filled, remedy))

    low, usual, _ = reference.get("noise", [np.nan] * 3)
    if "noise" in over:
        words = f"a brighter sky, with {(state['noise'] / usual) ** 2:.1f} times the variance: a"
        add("noise", words + " noise of {measured} p.e., not {usual}", _MATCH, digits=3)
    elif state["noise"] < (1 - LEAST["noise"]) * low:
        remedy = "Noise cannot be taken out: simulate a darker sky."
        add("noise", "a darker sky: a noise of {measured} p.e., not {usual}", remedy, digits=3)
    if "bias" in over:
        words = "empty pixels that read {measured} p.e., not {usual}"
        add("bias", words, f"Check that the extractor is the simulations'. {_MATCH}", digits=3)
    if "lost" in over and state["dead"]:
        add("dead", "{value} % of the pixels dead", _MATCH, percent=True, digits=1)
    if "lost" in over and state["stars"]:
        add("stars", "{value} % of the pixels lit by stars, or noisy", _MATCH, True, 1)
    if over.get("afterpulses", 0) > 0:
        words = "more afterpulses: in {measured} % of the pixels, not {usual} %"
        add("afterpulses", words, _MATCH, percent=True, digits=3)
    if "gain_spread" in over:
        words = "uneven gains: they spread by {measured} %"
        add("gain_spread", words, "Renew the flat field.", percent=True, digits=1)
    if "time_spread" in over:
        words = "uneven timing: the pixels' delays spread by {measured} ns, not {usual}"
        add("time_spread", words, "Renew the time calibration.", digits=3)
    if over.get("blur", 0) > 0:
        words = "blurred images: {measured} % more of the light lands in a neighbouring pixel"
        add("blur", words, f"Align the mirrors. {_MATCH}", percent=True, digits=1)
    if "light" in over:
        words = "{measured} times the mean light of the telescopes of its design"
        add("light", words, f"Calibrate it with muon rings. {_MATCH}")
    return found
