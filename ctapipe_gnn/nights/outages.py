"""Which telescopes took no part in a run, or in some of it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..data.absence import switched_off
from ..data.layout import Layout
from ..errors import InputError
from .state import Outage, Period

#: For so short a part of a run, one telescope less hardly changes the rate.
_SAME_SHARE = 0.1


def find_outages(seen: np.ndarray, observed: Layout, simulated: Layout) -> list[Outage]:
    """From consecutive showers' `Events.has_image`: a telescope may trigger and send nothing.

    A simulated telescope that the observed file does not list is off throughout.
    """
    unlisted = np.setdiff1d(simulated.tel_ids, observed.tel_ids)
    states, counts = np.unique(
        switched_off(seen, observed.design_index), axis=0, return_counts=True
    )
    outages = [
        Outage(np.union1d(unlisted, observed.tel_ids[is_off]).tolist(), count / len(seen))
        for is_off, count in zip(states, counts.tolist())
    ]
    return [each for each in outages if each.tel_ids]


def check_same_telescopes(run: Sequence[Period], reference: Sequence[Period]) -> None:
    """A telescope less lowers the rate of cosmic rays, as less light does."""
    difference: dict[int, float] = defaultdict(float)
    for sign, periods in ((1, run), (-1, reference)):
        n_events = sum(period.n_events for period in periods)
        for period in periods:
            for tel_ids, share in period.outages:
                for tel_id in tel_ids:
                    difference[tel_id] += sign * share * period.n_events / n_events
    for tel_id in (n for n, share in difference.items() if abs(share) > _SAME_SHARE):
        raise InputError(
            f"Telescope {tel_id} was off in only one of run {run[0].obs_id} and the reference, so "
            "their rates do not tell the light. Give a reference with the same telescopes, or "
            "--light alone."
        )
