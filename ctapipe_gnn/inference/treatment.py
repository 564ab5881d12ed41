"""Deciding for each event which night it is mended for, and whether one is imposed on it first."""

import warnings
from typing import NamedTuple

import numpy as np

from ..data.events import Events
from ..data.layout import Layout
from ..errors import InputError, MismatchWarning
from ..model import Model
from ..nights.baseline import Reference
from ..nights.changes import Changes
from ..nights.differences import Difference, complaint, excesses, gather, to_mend
from ..nights.findings import findings
from ..nights.imposed import Imposer, is_simulated, period_in
from ..nights.night_file import Night
from ..nights.periods import PERIOD_EVENTS, Meter, checksum_of, sizes_of
from ..nights.state import CameraState, Period
from ..nights.tables import Row

TOO_OLD = "A night needs a model of release 0.3 or later. Train it again."
#: A stream is measured after this many events, and again whenever their number has doubled.
_FIRST_LOOK = 100
#: What a stream may show and still be scored unmended. Chosen by judgement, not measured.
_TOLERATED = dict(
    noise=0.4,
    bias=0,
    blur=0,
    afterpulses=4e-4,
    lost=0.02,
    light=0.1,
    gain_spread=0.06,
    time_spread=0.3,
)
#: A simulation with one of these is on a night of its own.
_OF_A_NIGHT = ("noise", "bias", "blur", "afterpulses", "lost", "time_spread")


class Treatment(NamedTuple):
    """Of some events."""

    #: a mask of the events that the night file is imposed on
    imposed: np.ndarray
    mending: Changes | None
    #: a mask of the images whose camera the model cannot take, and what the first of them has
    beyond: np.ndarray
    complaint: str

    def of_images(self, kept: np.ndarray) -> Treatment:
        """For the same events with only these images (a mask)."""
        mending = self.mending and self.mending._replace(cameras=self.mending.cameras[kept])
        return self._replace(mending=mending, beyond=self.beyond[kept])


class _Plan(NamedTuple):
    """For one period, by index in the layout."""

    mending: dict[int, Difference]
    complaints: dict[int, str]


class Planner:
    """Takes the events of a file or a stream in their order."""

    def __init__(self, model: Model, layout: Layout, night: Night | None):
        if night is not None and model.baseline is None:
            raise InputError(TOO_OLD)
        self._layout, self.night, self._baseline = layout, night, model.baseline
        self.imposer = None if night is None else Imposer(night, layout)
        self._plans: dict[Period, _Plan] = {}
        #: None for a model that knows nothing of nights
        self.meter: Meter | None = None
        if model.baseline is not None:
            known = [telescope.trained_as for telescope in layout.telescopes]
            self.references = [model.baseline.references[n] for n in known]
            self.meter = Meter(layout, model.builder, [model.baseline.gauges[n] for n in known])
        self._stream = _StreamSample()

    def measured(self) -> list[Row]:
        """The states of the periods so far; for an imposed one, that of the simulations."""
        imposed = self.night.periods if self.night else []
        return [
            Row(period.obs_id, period.first_event_id, tel_id, period in imposed, state)
            for period in self._plans
            for tel_id, state in (period.matched if period in imposed else period.cameras).items()
        ]

    def of_file(self, events: Events, periods: list[Period], period: np.ndarray) -> Treatment:
        """Of events whose ``period`` (an index into ``periods``) is measured."""
        imposed = np.zeros(len(events), bool)
        if self.night is not None:
            is_plain = np.array([self._is_plain(each) for each in periods], bool)
            imposed = is_simulated(events) & is_plain[period]
            if (is_simulated(events) & ~imposed).any():
                warnings.warn(
                    "The night is not imposed on simulations that are on a night of their own. "
                    "Give simulations like those that the model was trained on.",
                    MismatchWarning,
                    stacklevel=2,
                )
        return self._treatment(events, [self._plan(each) for each in periods], period, imposed)

    def of_stream(self, events: Events) -> Treatment:
        """Of the next events, where none can be seen ahead."""
        plans, period = list[_Plan](), np.zeros(len(events), np.int64)
        imposed, obs_ids = np.zeros(len(events), bool), events.records["obs_id"]
        for obs_id in dict.fromkeys(obs_ids.tolist()) if self.meter else ():
            rows = np.flatnonzero(obs_ids == obs_id)
            own = events if len(rows) == len(events) else events.take(rows)
            self._stream.begin(obs_id, own)
            known = self._known_period(own)
            imposed[rows] = known is None and self.night is not None and is_simulated(own).all()
            period[rows] = len(plans)
            plans.append(
                self._plan(known) if known else self._follow(own, bool(imposed[rows].any()))
            )
        return self._treatment(events, plans or [_Plan({}, {})], period, imposed)

    def _known_period(self, events: Events) -> Period | None:
        if self.night is None:
            return None
        checksum = self._stream.checksum if is_simulated(events).all() else None
        first = events.records[0]
        return period_in(self.night, int(first["obs_id"]), int(first["event_id"]), checksum)

    def _follow(self, events: Events, is_imposed: bool) -> _Plan:
        assert self.meter is not None
        if not is_imposed and (sample := self._stream.add(events, self.meter.sample_pixels)):
            self._stream.complaints = {
                tel: f"{moved}. A stream cannot be measured ahead: run ctapipe-match-gnn on the "
                "file, and give its result as --GNNReconstructor.night"
                for tel, state in self.meter(sample).items()
                if (moved := self._moved(state, self.references[tel]))
            }
        return _Plan({}, self._stream.complaints)

    @staticmethod
    def _moved(state: CameraState, reference: Reference) -> str:
        found = excesses(state, reference)
        found = {n: abs(x) if n in ("bias", "light") else x for n, x in found.items()}
        if not any(value > _TOLERATED[name] for name, value in found.items()):
            return ""
        return "; ".join(finding.words for finding in findings(state, reference))

    def _is_plain(self, period: Period) -> bool:
        found = (excesses(s, self.references[n]) for n, s in period.by_index(self._layout).items())
        return not any(each.get(name, 0) > 0 for each in found for name in _OF_A_NIGHT)

    def _plan(self, period: Period) -> _Plan:
        if period not in self._plans:
            assert self._baseline is not None
            states, limits = period.by_index(self._layout), self._baseline.limits
            words = {
                tel: complaint(state, self.references[tel], limits) for tel, state in states.items()
            }
            complaints = {tel: text for tel, text in words.items() if text}
            self._plans[period] = _Plan(to_mend(states, self.references), complaints)
        return self._plans[period]

    def _treatment(
        self, events: Events, plans: list[_Plan], period: np.ndarray, imposed: np.ndarray
    ) -> Treatment:
        if self.imposer is not None and imposed.any():
            period = np.where(imposed, len(plans) + self.imposer.period_of(events), period)
            plans = plans + [self._plan(each) for each in self.imposer.periods]
        beyond, words = np.zeros(len(events.telescope), bool), ""
        for number, plan in enumerate(plans):
            for tel, text in plan.complaints.items():
                own = (period[events.event_of_image] == number) & (events.telescope == tel)
                if own.any() and not words:
                    words = (
                        f"have an image of telescope {self._layout.tel_ids[tel]}, which has {text}"
                    )
                beyond |= own
        mending = [plan.mending for plan in plans]
        changes = gather(events, mending, period) if any(mending) else None
        return Treatment(imposed, changes, beyond, words)


class _StreamSample:
    """The first events of a stream's current period."""

    def __init__(self) -> None:
        self._obs_id, self.checksum = -1, 0
        self.complaints: dict[int, str] = {}
        self._restart(_FIRST_LOOK)

    def _restart(self, next_look: float) -> None:
        self._events: list[Events] = []
        self._n_events, self._n_pixels, self._next_look = 0, 0, next_look

    def begin(self, obs_id: int, events: Events) -> None:
        if obs_id != self._obs_id:
            self._obs_id, self.checksum, self.complaints = obs_id, checksum_of(events, 0), {}
            self._restart(_FIRST_LOOK)

    def add(self, events: Events, sample_pixels: int) -> list[Events]:
        """The sample, if it is time to measure it."""
        if self._n_events >= PERIOD_EVENTS:
            self._restart(np.inf)  # the verdict stands until a whole sample replaces it
        self._n_events += len(events)
        if self._n_pixels >= sample_pixels:
            return []
        self._events.append(events)
        self._n_pixels += sizes_of(events).sum()
        if self._n_pixels >= sample_pixels:
            sample, self._events = self._events, []
            return sample
        if self._n_events < self._next_look:
            return []
        self._next_look = 2 * self._n_events
        return self._events
