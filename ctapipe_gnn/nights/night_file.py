"""The night file: the measured states of some runs, and of the simulations to match them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..core.files import PathLike, atomic_output
from ..data.layout import Layout
from ..errors import InputError
from .baseline import Reference
from .changes import PIXEL, unchanged_pixels
from .state import QUANTITIES, CameraState, Estimate, Outage, Period

FORMAT_VERSION = 1
MAX_FILE_BYTES = 100_000_000
_KEY = "ctapipe_gnn_night"
_LIGHT_LIMITS = 0.3, 2.0
_NUMBERS, _STATES = ("obs_id", "first_event_id", "checksum", "n_events"), ("cameras", "matched")


@dataclass(frozen=True, eq=False)
class Night:
    """What ``ctapipe-match-gnn`` found."""

    periods: list[Period]
    #: by telescope id: the state of the simulations
    simulated: dict[int, Reference]
    #: where the periods' light is from, in words
    light_source: str

    @cached_property
    def text(self) -> str:
        values = {
            _KEY: FORMAT_VERSION,
            "light_source": self.light_source,
            "simulated": self.simulated,
            "periods": [_stored(period) for period in self.periods],
        }
        return yaml.dump(
            values, Dumper=yaml.CSafeDumper, sort_keys=False, default_flow_style=None, width=100
        )

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def check_fits(self, layout: Layout) -> None:
        n_pixels = dict(zip(layout.tel_ids.tolist(), layout.n_pixels))
        cameras = [(n, state) for each in self.periods for n, state in each.cameras.items()]
        for tel_id, state in cameras:
            if n_pixels.get(tel_id, len(state.pixels)) != len(state.pixels):
                raise InputError(
                    f"Telescope {tel_id} has {n_pixels[tel_id]} pixels, and {len(state.pixels)} in "
                    "the night file. Give the night of this array."
                )
        if not n_pixels.keys() & dict(cameras).keys():
            raise InputError(
                f"The night file knows the telescopes {sorted(dict(cameras))}, and none of "
                f"{list(n_pixels)}. Run ctapipe-match-gnn with this model."
            )


def check_light(light: float) -> None:
    if not _LIGHT_LIMITS[0] <= light <= _LIGHT_LIMITS[1]:
        raise InputError(
            f"The light is {light:g}. Give it over that of the simulations, from "
            f"{_LIGHT_LIMITS[0]} to {_LIGHT_LIMITS[1]}: 0.9 for 10 % less."
        )


def save_night(night: Night, path: PathLike) -> None:
    with atomic_output(path) as partial:
        partial.write_text(night.text, encoding="utf-8")


def load_night(night: Night | PathLike) -> Night:
    """Read a file written by ``ctapipe-match-gnn``."""
    if isinstance(night, Night):
        return night
    if not (path := Path(night)).is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"There is no night file '{path}' of up to 100 MB. Check the path.")
    try:
        values = yaml.load(path.read_bytes(), yaml.CSafeLoader)
        if values[_KEY] > FORMAT_VERSION:
            raise InputError("It is from a later release. Upgrade ctapipe_gnn.")
        simulated = {
            int(tel_id): {name: _numbers(each, 3) for name, each in reference.items()}
            for tel_id, reference in values["simulated"].items()
        }
        periods = [_period(each) for each in values["periods"]]
        if not sum(period.n_events for period in periods) > 0:
            raise ValueError("no events")
        return Night(periods, simulated, str(values["light_source"]))
    except InputError as error:
        raise InputError(f"Cannot use the night '{path}'. {error}") from error
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"'{path}' is damaged or not a night file ({str(error).splitlines()[0]}). Make one "
            "with ctapipe-match-gnn."
        ) from error


def _stored(period: Period) -> dict[str, Any]:
    def camera(state: CameraState) -> dict[str, Any]:
        values = {name: list(estimate) for name, estimate in state.values.items()}
        # Through text, so that they have no more digits than their float32.
        pixels = {n: state.pixels[n].astype(str).astype(float).tolist() for n in PIXEL.names or ()}
        return dict(n_images=state.n_images, **values, pixels=pixels)

    states = {name: {n: camera(s) for n, s in getattr(period, name).items()} for name in _STATES}
    numbers = {name: getattr(period, name) for name in _NUMBERS}
    # Without the key, a night that has no outage keeps its checksum.
    outages = dict(outages=[each._asdict() for each in period.outages]) if period.outages else {}
    return numbers | dict(light=[*map(float, period.light)]) | outages | states


def _period(values: dict[str, Any]) -> Period:
    if not np.isnan((light := Estimate(*_numbers(values["light"], 2))).value):
        check_light(light.value)
    given: dict[str, Any] = {name: max(int(values[name]), 0) for name in _NUMBERS}
    for name in _STATES:
        given[name] = {int(tel_id): _camera(each) for tel_id, each in values[name].items()}
    outages = [
        Outage([*map(int, each["tel_ids"])], float(each["share"]))
        for each in values.get("outages", ())
    ]
    if not all(each.share >= 0 for each in outages) or sum(each.share for each in outages) > 1.001:
        raise ValueError("the outages' shares are impossible")
    return Period(**given, light=light, outages=outages)


def _camera(values: dict[str, Any]) -> CameraState:
    pixels = unchanged_pixels(len(values["pixels"]["gain"]))
    for name in PIXEL.names or ():
        pixels[name] = _numbers(values["pixels"][name], len(pixels))
    if not (np.isfinite(pixels.view("f4")).all() and (pixels["gain"] > 0).all()):
        raise ValueError("a pixel's value is impossible")
    estimates = {name: Estimate(*_numbers(values[name], 2)) for name in QUANTITIES}
    return CameraState(int(values["n_images"]), estimates, pixels)


def _numbers(values: list[Any], n: int) -> list[float]:
    if len(values) != n:
        raise ValueError(f"{len(values)} numbers in place of {n}")
    return [float(value) for value in values]
