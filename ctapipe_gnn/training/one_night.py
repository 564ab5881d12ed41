"""Training events on the night of a night file, mended as scoring would mend them."""

import numpy as np

from ..data.events import Events
from ..data.layout import Layout
from ..graphs.views import random_views
from ..nights.augmentation import Augmented
from ..nights.baseline import Baseline
from ..nights.differences import gather, to_mend
from ..nights.imposed import Imposer
from ..nights.night_file import Night


class TrainingNight:
    def __init__(self, night: Night, layout: Layout, baseline: Baseline):
        self._impose = Imposer(night, layout)
        #: the model's energies are right for this much light
        self.light = float(
            np.average(self._impose.lights, weights=[p.n_events for p in night.periods])
        )
        self._mending = [
            to_mend(each.by_index(layout), baseline.references) for each in night.periods
        ]

    def __call__(self, events: Events, rng: np.random.Generator | None, mirror: bool) -> Augmented:
        """Overwrites the pixels. Without ``rng``, the same events always get the same noise."""
        n, period = len(events), self._impose.period_of(events)
        self._impose(events, np.ones(n, bool), 0 if rng is None else int(rng.integers(2**62)))
        views = np.zeros(n, int) if rng is None else random_views(n, rng) * mirror
        known = gather(events, self._mending, period)
        return Augmented(events, known, self._impose.lights[period], views)
