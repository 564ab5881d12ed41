"""Telling a telescope that was switched off from one that saw too little light.

A silent telescope says that little light fell there; one that is off says nothing. No file states
which is which, so a silence that the triggers of the run make too unlikely counts as off.
"""

import numpy as np

#: Off for a whole run: it never triggered, and its like did this often. At half their rate,
#: chance gives that once in a thousand runs.
_TRIGGERS_OF_OTHERS = 14
#: Off for a while: it missed this many triggers, by a rate that rests on enough of its own.
_MISSED_TRIGGERS, _OWN_TRIGGERS = 30, 10


def _never_on(counts: np.ndarray, design: np.ndarray) -> np.ndarray:
    """From each telescope's triggers in a run."""
    off = np.zeros(len(counts), bool)
    for index in np.flatnonzero(counts == 0) if counts.any() else ():
        alike = counts[(counts > 0) & (design == design[index])]
        off[index] = np.median(alike if len(alike) else counts[counts > 0]) >= _TRIGGERS_OF_OTHERS
    return off


def _is_outage(gap: np.ndarray, n_triggers: np.ndarray | int, n_other: np.ndarray) -> np.ndarray:
    """Whether ``gap`` silent events are too many for ``n_triggers`` in ``n_other`` events."""
    return (n_triggers >= _OWN_TRIGGERS) & (gap * n_triggers > _MISSED_TRIGGERS * n_other)


def switched_off(triggered: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Where the telescopes were off, from the (n_showers, n_telescopes) triggers of one run."""
    off = np.tile(_never_on(triggered.sum(axis=0), design), (len(triggered), 1))
    for index, column in enumerate(triggered.T):
        bounds = np.r_[-1, np.flatnonzero(column), len(column)]
        gaps = np.diff(bounds) - 1
        for gap in np.flatnonzero(_is_outage(gaps, len(bounds) - 2, len(column) - gaps)):
            off[bounds[gap] + 1 : bounds[gap + 1], index] = True
    return off


class TriggerHistory:
    """`switched_off` for a stream, from its showers so far."""

    def __init__(self, design: np.ndarray):
        self._design, self._obs_id = design, -1

    def __call__(self, obs_id: int, triggered: np.ndarray) -> np.ndarray:
        if obs_id != self._obs_id:
            self._obs_id, self._n_events = obs_id, 0
            self._counts, self._gaps = np.zeros((2, len(triggered)), int)
        self._n_events += 1
        self._counts += triggered
        self._gaps = np.where(triggered, 0, self._gaps + 1)
        outage = _is_outage(self._gaps, self._counts, self._n_events - self._gaps)
        return outage | _never_on(self._counts, self._design)
