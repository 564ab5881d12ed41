"""Measuring observed runs, and the simulations that are to be turned into their night."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ctapipe.instrument import SubarrayDescription
from traitlets.config import Config

from .config.checking import APPLYING
from .config.reading import ConfigLike, to_config
from .core.files import Files, PathLike, check_output, find_files
from .core.parallel import available_cores
from .data.events import Events
from .data.layout import Layout
from .errors import InputError
from .inference.matching import layout_for
from .inference.treatment import TOO_OLD, Planner
from .io.opening import open_input
from .io.table_reader import TableReader
from .model import Model
from .nights import absolute_light as absolute
from .nights.baseline import references_of
from .nights.findings import findings, unmatched
from .nights.imposed import Imposer, is_simulated
from .nights.night_file import Night, check_light, save_night
from .nights.outages import check_same_telescopes, find_outages
from .nights.periods import Meter, sizes_of, with_periods
from .nights.state import Estimate, Period
from .scoring import as_model

#: A night file holds each period's pixels, which would make a longer one slow to read.
MAX_PERIODS = 100
_NO_LIGHT = "not measured, and taken for the simulations'"


def match_night(
    model: Model | PathLike,
    observed: Files,
    background: Files,
    output: PathLike | None = None,
    *,
    light: float | None = None,
    reference: Files = (),
    overwrite: bool = False,
    allowed_tels: Collection[int] | None = None,
    monitoring: Files = (),
    focal_length_choice: str | None = None,
    config: ConfigLike = None,
) -> Night:
    """Measure how observed runs differ from simulations. No truth of theirs is used.

    Parameters
    ----------
    model : Model or path
    observed : paths, folders or patterns
    background : paths, folders or patterns
        Simulated protons like those that the model was trained on.
    output : path, optional
        The night file to write.
    light : float, optional
        The mean light of the telescopes over that of the simulations, as from muon rings.
    reference : paths, optional
        An observed run with the simulations' light, at the same zenith angle. The light then comes
        from the rates of cosmic rays, and ``light`` is that of this run.

    The other options are those of `score_file`. Without ``light`` and ``reference``, the light is
    from ctapipe's muon results, if the observed and the background files both have them.

    Returns
    -------
    Night
        For ``night=`` in scoring and training, and for `describe_night`.
    """
    runs, protons, references, logs = map(find_files, (observed, background, reference, monitoring))
    if not runs or not protons:
        raise InputError("Give the runs as --observed, and simulated protons as --background.")
    if light is not None:
        check_light(light)
    if output is not None:
        inputs = [*runs, *protons, *references, *logs]
        check_output(output, inputs if isinstance(model, Model) else [*inputs, model], overwrite)
    settings = to_config(config, APPLYING, focal_length_choice, logs)
    files = _Files(as_model(model), allowed_tels, settings)
    meter, sample = replace(files, config=to_config(config, APPLYING, focal_length_choice)).sample(
        protons
    )
    measured = [files.measure(path, meter.layout, bool(references)) for path in runs]
    periods = [period for each in measured for period in each.periods]
    if not 0 < len(periods) <= MAX_PERIODS:
        raise InputError(
            f"{len(periods)} runs, or parts of long ones, have enough images to be measured. Give "
            f"1 to {MAX_PERIODS}, with some hundred events each at least."
        )

    if files.model.has_fixed_telescopes:  # it refuses an outage's events, which DL3 leaves out
        periods = [replace(each, outages=[]) for each in periods]

    tel_ids = meter.layout.tel_ids.tolist()
    if references:
        known = [files.measure(path, meter.layout, with_showers=True) for path in references]
        lights = _lights_by_rate(measured, known, light or 1)
        source = f"from the rate of cosmic rays against {', '.join(p.name for p in references)}"
    elif light is not None:
        lights, source = {period.obs_id: Estimate(light, 0) for period in periods}, "as given"
    else:
        lights = _lights_by_muons(runs, protons, tel_ids, {period.obs_id for period in periods})
        source = "from muon rings" if lights else _NO_LIGHT
    periods = [replace(each, light=lights.get(each.obs_id, Estimate())) for each in periods]
    for period in (period for period in periods if period.obs_id in lights):
        check_light(period.light.value)

    simulated = dict(zip(tel_ids, references_of([meter(sample)], meter.layout)))
    night = Night(periods, simulated, source)
    night = replace(night, periods=[_with_matched(p, night, meter, sample) for p in periods])
    if output is not None:
        save_night(night, output)
    return night


def describe_night(night: Night) -> str:
    """What differs from the simulations, by run and telescope, and still does after matching."""
    lines = []
    for period in night.periods:
        lines.append(
            f"Run {period.obs_id}, {period.n_events:,} events from {period.first_event_id}:"
        )
        value, error = period.light
        light = f"{value:.3f}" + f" +- {error:.3f}" * bool(error)
        lines.append(
            f"  Light: {_NO_LIGHT}. Shapes do not tell it: give --light or --reference."
            if np.isnan(value)
            else f"  Light: {light} of the simulations', {night.light_source}."
        )
        for tel_ids, share in period.outages:
            lines.append(f"  No images from telescopes {tel_ids}, for {share:.0%} of the showers.")
        for tel_id, state in period.cameras.items():
            found = findings(state, night.simulated.get(tel_id, {}))
            lines.append(f"  Telescope {tel_id}, on {state.n_images:,} images:")
            none = ["    no difference found"] * bool(np.isfinite(state["noise"]))
            lines += [f"    {each.words}" for each in found] or none
            if unknown := [name for name in ("noise", "blur") if np.isnan(state[name])]:
                lines.append(f"    not measured: {', '.join(unknown)}")
            if tel_id in period.matched and (
                left := unmatched(found, state, period.matched[tel_id])
            ):
                lines.append(f"    still differing after matching: {', '.join(left)}")
    return "\n".join(lines)


class _Measured(NamedTuple):
    periods: list[Period]
    #: by obs_id
    showers: dict[int, absolute.Showers]


@dataclass(frozen=True)
class _Files:
    """Reads files as scoring does."""

    model: Model
    allowed_tels: Collection[int] | None
    config: Config

    def _meter(self, subarray: SubarrayDescription) -> Meter:
        layout = layout_for(self.model, subarray, self.allowed_tels)
        if (meter := Planner(self.model, layout, None).meter) is None:
            raise InputError(TOO_OLD)
        return meter

    def sample(self, paths: list[Path]) -> tuple[Meter, list[Events]]:
        """The first events of simulations of one array."""
        meter, sample, n_pixels = None, [], 0
        for path in paths:
            with open_input(path, self.config, self.model.conditions.processing) as reader:
                own = self._meter(reader.subarray)
                if not np.array_equal((meter := meter or own).layout.tel_ids, own.layout.tel_ids):
                    raise InputError(
                        "It has other telescopes than the file before. Give one array."
                    )
                for events, _ in reader.chunks(meter.layout):
                    if not is_simulated(events).any():
                        raise InputError(
                            "It is no simulation. Give simulated protons as --background."
                        )
                    sample.append(events)
                    if (n_pixels := n_pixels + sizes_of(events).sum()) >= meter.sample_pixels:
                        return meter, sample
        assert meter is not None
        return meter, sample

    def measure(self, path: Path, simulated: Layout, with_showers: bool) -> _Measured:
        counts: Counter[Period] = Counter()
        seen: dict[Period, list[np.ndarray]] = defaultdict(list)
        lights, altitudes, showers = [], [np.zeros(0)], {}
        with open_input(path, self.config, self.model.conditions.processing) as reader:
            meter = self._meter(reader.subarray)
            chunks = reader.chunks(meter.layout)
            for (events, _), periods, period in with_periods(chunks, meter, available_cores()):
                for number, each in enumerate(periods):
                    is_own = period == number
                    counts[each] += int(is_own.sum())
                    seen[each].append(events.has_image[is_own & events.records["is_shower"]])
                if with_showers:
                    lights.append(absolute.brightest_light(events, self.model.builder.cleaning))
                    altitudes.append(events.pointing[:1, 0])
            if lights and isinstance(reader, TableReader):
                light, altitude = np.concatenate(lights), np.median(np.concatenate(altitudes))
                for obs_id, rows in reader.runs.items():
                    seconds = absolute.seconds_observed(reader.times[rows])
                    showers[obs_id] = absolute.Showers(light[rows], seconds, float(altitude))
        measured = [
            replace(
                p, n_events=n, outages=find_outages(np.vstack(seen[p]), meter.layout, simulated)
            )
            for p, n in counts.items()
            if p.cameras
        ]
        return _Measured(measured, showers)


def _joined(parts: Iterable[absolute.Showers]) -> absolute.Showers:
    lights, seconds, altitudes = zip(absolute.Showers(np.zeros(0), 0, np.nan), *parts)
    altitude = np.median(altitudes[1:] or altitudes)
    return absolute.Showers(np.concatenate(lights), sum(seconds), float(altitude))


def _lights_by_rate(
    runs: list[_Measured], known: list[_Measured], light: float
) -> dict[int, Estimate]:
    reference = _joined(showers for each in known for showers in each.showers.values())
    periods, usual = ([p for each in files for p in each.periods] for files in (runs, known))
    lights = {}
    for obs_id in {period.obs_id for period in periods}:
        check_same_telescopes([period for period in periods if period.obs_id == obs_id], usual)
        own = _joined(each.showers[obs_id] for each in runs if obs_id in each.showers)
        lights[obs_id] = Estimate(*(light * x for x in absolute.light_by_rate(own, reference)))
    return lights


def _lights_by_muons(
    runs: list[Path], protons: list[Path], tel_ids: list[int], obs_ids: set[int]
) -> dict[int, Estimate]:
    simulated = absolute.muon_efficiency(protons, tel_ids)
    found = {
        n: absolute.ratio(absolute.muon_efficiency(runs, tel_ids, n), simulated) for n in obs_ids
    }
    return {obs_id: light for obs_id, light in found.items() if np.isfinite(light.value)}


def _with_matched(period: Period, night: Night, meter: Meter, sample: list[Events]) -> Period:
    impose = Imposer(replace(night, periods=[period]), meter.layout)
    copies = [events.take(np.arange(len(events))) for events in sample]
    for events in copies:
        impose(events, np.ones(len(events), bool))
    tel_ids = meter.layout.tel_ids.tolist()
    states = meter(copies, available_cores())
    return replace(period, matched={tel_ids[tel]: state for tel, state in states.items()})
