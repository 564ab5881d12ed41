"""A night file's periods, as they are imposed on simulations and then mended."""

from collections.abc import Sequence

import numpy as np

from ..data.events import Events, scramble, shower_keys
from ..data.layout import Layout
from .differences import Difference, gather, to_impose
from .imposing import impose
from .night_file import Night
from .state import Period


class Imposer:
    """Gives each event one of the night's periods, in proportion to their events.

    What happens to an event depends on it alone, so the result is the same in any file or chunk.
    """

    def __init__(self, night: Night, layout: Layout):
        night.check_fits(layout)
        self.periods, self._tel_ids = night.periods, layout.tel_ids
        shares = np.cumsum([period.n_events for period in self.periods])
        self._shares, tel_ids = shares[:-1] / shares[-1], layout.tel_ids.tolist()
        references = [night.simulated.get(tel_id, {}) for tel_id in tel_ids]
        self._pedestals = np.array([each.get("bias", [0.0] * 3)[1] for each in references])
        self.lights = np.nan_to_num([period.light.value for period in self.periods], nan=1)
        self._differences: Sequence[dict[int, Difference]] = [
            {
                tel: to_impose(state, references[tel], light)
                for tel, state in period.by_index(layout).items()
            }
            for period, light in zip(self.periods, self.lights)
        ]

    def period_of(self, events: Events) -> np.ndarray:
        """Of each event, an index into `periods`."""
        return self._shares.searchsorted(_seeds(events) / 2.0**64, "right")

    def absent(self, events: Events) -> np.ndarray:
        """(n_events, n_telescopes): switched off, as often as in each event's period."""
        absent, period = np.zeros(events.silent.shape, bool), self.period_of(events)
        draw = scramble(_seeds(events)) / 2.0**64
        for number in np.unique(period):
            start = 0.0
            for tel_ids, share in self.periods[number].outages:
                is_drawn = (period == number) & (draw >= start) & (draw < start + share)
                absent[is_drawn], start = np.isin(self._tel_ids, tel_ids), start + share
        return absent

    def __call__(self, events: Events, wanted: np.ndarray, salt: int = 0) -> None:
        """Overwrite the pixels of the wanted events (a mask). Each ``salt`` gives other noise."""
        period = np.where(wanted, self.period_of(events), len(self.periods))
        if (changes := gather(events, [*self._differences, {}], period)) is not None:
            tel_ids = events.layout.tel_ids[events.telescope].astype(np.uint64)
            seeds = _seeds(events)[events.event_of_image] + scramble(tel_ids + np.uint64(salt))
            impose(events, changes, self._pedestals[events.telescope], seeds)


def _seeds(events: Events) -> np.ndarray:
    return scramble(shower_keys(events.records) + events.records["event_id"])


def is_simulated(events: Events) -> np.ndarray:
    return np.isfinite(events.records["energy_tev"])


def period_in(night: Night, obs_id: int, event_id: int, checksum: int | None) -> Period | None:
    """The night's own period of an event; for a simulation, give its run's `checksum_of`."""
    own = sorted((p for p in night.periods if p.obs_id == obs_id), key=lambda p: p.first_event_id)
    if not own or checksum not in (None, *(period.checksum for period in own)):
        return None
    return next((period for period in own[::-1] if period.first_event_id <= event_id), own[0])
