"""From measured states to what is mended, what is imposed, and what a model cannot take."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..data.events import Events
from .baseline import Reference
from .changes import Changes, starlit_share, unchanged_cameras, unchanged_pixels
from .state import CameraState

#: A difference counts from this many errors on, and from the least value here: what the mix of
#: particles changes, or what makes no difference to a score. Noise and bias are in noises.
_SIGNIFICANCE = 3
LEAST = dict(
    noise=0.05,
    bias=0.15,
    afterpulses=1.5e-4,
    blur=0.025,
    light=0.03,
    gain_spread=0.035,
    time_spread=0.18,
)
#: A spread or a share of faulty pixels counts from this multiple of the simulations' highest.
_BEYOND = 1.5
#: Beyond these, mending is not to be trusted; see ``docs/nights.md``.
_MAX_LOST, _MAX_LIGHT_RATIO, _MAX_GAIN_SPREAD, _MAX_TIME_SPREAD_NS = 0.15, 1.45, 0.15, 1.0
_SHARPEST = -0.12


def excesses(state: CameraState, reference: Reference) -> dict[str, float]:
    """The quantities that lie clearly outside the reference, and by how much."""
    found = {}
    for name in ("bias", "afterpulses"):
        low, _, high = reference.get(name, [np.nan] * 3)
        found[name] = state[name] - np.clip(state[name], low, high)
    found["noise"] = np.maximum(state["noise"] - reference.get("noise", [np.nan])[-1], 0)
    found["blur"] = state["blur"]
    found["light"] = _relative_light(state, reference) - 1
    for name in ("gain_spread", "time_spread"):
        is_larger = state[name] > _BEYOND * reference.get(name, [0])[-1]
        found[name] = state[name] * is_larger
    least = LEAST | {name: LEAST[name] * state["noise"] for name in ("noise", "bias")}
    found = {
        name: float(value)
        for name, value in found.items()
        if abs(value) > max(least[name], _SIGNIFICANCE * state.values[name].error)
    }
    highest = sum(reference.get(name, [0])[-1] for name in ("dead", "stars"))
    if state["dead"] + state["stars"] > _BEYOND * highest:
        found["lost"] = state["dead"] + float(starlit_share(state.pixels["noise"]))
    return found


def _usual(reference: Reference, name: str, default: float) -> float:
    return reference[name][1] if name in reference else default


def _relative_light(state: CameraState, reference: Reference) -> float:
    return state["light"] / _usual(reference, "light", 1)


class Difference(NamedTuple):
    """Of one camera: a row of `changes.CAMERA`, and its pixels unless they are all alike."""

    camera: np.ndarray
    pixels: np.ndarray | None


def to_mend(
    states: Mapping[int, CameraState], references: Sequence[Reference]
) -> dict[int, Difference]:
    """By index in the layout; nothing for a camera within the training's conditions."""
    found = {tel: excesses(state, references[tel]) for tel, state in states.items()}
    # Evening out only some telescopes would move their mean, and so the energy scale.
    if any("light" in each for each in found.values()):
        for tel, state in states.items():
            if np.isfinite(state["light"]):
                found[tel]["light"] = _relative_light(state, references[tel]) - 1
    mending = {tel: _mending(states[tel], references[tel], found[tel]) for tel in states}
    return {tel: difference for tel, difference in mending.items() if difference}


def _mending(
    state: CameraState, reference: Reference, found: dict[str, float]
) -> Difference | None:
    found = {n: value for n, value in found.items() if value > 0 or n in ("bias", "light", "lost")}
    if not found:
        return None
    camera = _camera(state, reference)
    for name in ("bias", "afterpulses", "blur"):
        camera[name] = found.get(name, 0)
    if "lost" in found:
        camera["starlit"] = starlit_share(state.pixels["noise"])
        for name in ("dead", "holes"):
            camera[name] = max(state[name] - _usual(reference, name, 0), 0)
    camera["scale"] = 1 / (1 + found.get("light", 0))
    return Difference(camera, _pixels(state, found))


def to_impose(state: CameraState, reference: Reference, light: float) -> Difference:
    """All of the difference, be it significant or not: it is the best guess."""
    camera = _camera(state, reference)
    for name in ("bias", "afterpulses", "blur"):
        camera[name] = np.nan_to_num(state[name] - _usual(reference, name, 0))
    camera["blur"], camera["afterpulses"] = (
        np.clip(camera["blur"], 0, 0.5),
        np.clip(camera["afterpulses"], 0, 0.1),
    )
    camera["light"] = light * np.nan_to_num(_relative_light(state, reference), nan=1)
    return Difference(camera, _pixels(state, excesses(state, reference)))


def _camera(state: CameraState, reference: Reference) -> np.ndarray:
    camera = unchanged_cameras(1)
    camera["noise"] = np.nan_to_num(_usual(reference, "noise", state["noise"]), nan=1)
    camera["sky"] = np.fmax(state["noise"] ** 2 - camera["noise"] ** 2, 0)
    return camera


def _pixels(state: CameraState, found: Mapping[str, float]) -> np.ndarray | None:
    causes = dict(gain="gain_spread", delay="time_spread", bias="lost", noise="lost")
    if not (names := [name for name, cause in causes.items() if cause in found]):
        return None
    pixels = unchanged_pixels(len(state.pixels))
    for name in names:
        pixels[name] = state.pixels[name]
    return pixels


def complaint(state: CameraState, reference: Reference, limits: Mapping[str, float]) -> str:
    """Why the model cannot take this camera, and the remedy; empty if it can."""
    found = dict.fromkeys([*LEAST, "lost"], 0.0) | excesses(state, reference)
    if found["lost"] > _MAX_LOST:
        return (
            f"{state['dead']:.0%} dead pixels and {state['stars']:.0%} with stars, and the model "
            f"holds up to {_MAX_LOST:.0%} lost. Leave it out with --allowed-tels"
        )
    for name, words in (
        ("blur", "a blur of {:.2f}"),
        ("afterpulses", "afterpulses in {:.2%} of its pixels"),
    ):
        if found[name] > limits[name] + _SIGNIFICANCE * state.values[name].error:
            return (
                f"{words.format(found[name])} beyond the training's, more than the model holds "
                f"for. Train on more events, or with a higher AugmentationSettings.max_{name}"
            )
    if found["blur"] < _SHARPEST - _SIGNIFICANCE * state.values["blur"].error:
        return "far sharper images than the training's. Train on simulations with its optics"
    if not 1 / _MAX_LIGHT_RATIO < 1 + found["light"] < _MAX_LIGHT_RATIO:
        return (
            f"{1 + found['light']:.2f} times the light of its like. Check its calibration, or "
            "leave it out with --allowed-tels"
        )
    if found["gain_spread"] > _MAX_GAIN_SPREAD or found["time_spread"] > _MAX_TIME_SPREAD_NS:
        return (
            f"pixels whose gains spread by {state['gain_spread']:.0%} and whose times spread by "
            f"{state['time_spread']:.1f} ns. Calibrate the run with a flat field"
        )
    return ""


def gather(
    events: Events, nights: Sequence[Mapping[int, Difference]], night_of_event: np.ndarray
) -> Changes | None:
    """For each image, the difference of its telescope (an index) on its event's night."""
    night, cameras = night_of_event[events.event_of_image], unchanged_cameras(len(events.telescope))
    parts, is_changed = [unchanged_pixels(0)], False
    for number in np.unique(night):
        for tel, (camera, pixels) in nights[number].items():
            if (images := (night == number) & (events.telescope == tel)).any():
                cameras[images], is_changed = camera, True
                if pixels is not None:
                    cameras["first_pixel"][images] = sum(map(len, parts))
                    parts.append(pixels)
    return Changes(cameras, np.concatenate(parts)) if is_changed else None
