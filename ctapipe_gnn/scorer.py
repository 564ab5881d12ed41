"""Scoring a batch of events: the one path of the tool, the stage and the library."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from ctapipe.instrument import SubarrayDescription

from .config.settings import PRECISIONS
from .core.hardware import choose_device
from .data.events import Events, shower_keys
from .errors import InputError
from .inference.matching import match_layout
from .inference.monitor import DataMonitor, Observations, observe
from .inference.predictions import (
    FIELDS,
    Columns,
    combine_selections,
    combine_telescopes,
    scatter,
    to_fields,
)
from .io.instrument import layouts_of
from .model import Model


class Scores(NamedTuple):
    """Columns named as the fields of ctapipe's containers."""

    by_event: Columns
    #: for a mono model, a row for each triggered telescope of the whole subarray
    by_image: Columns | None
    observations: Observations


class Scorer:
    """A model, matched to the telescopes of one array.

    Parameters
    ----------
    model : Model
    subarray : ctapipe.instrument.SubarrayDescription
    allowed_tels : collection of int, optional
        Score these telescopes, in place of those that the model picks.
    device : str
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    precision : str
        ``"float32"`` or ``"bfloat16"``.
    """

    def __init__(
        self,
        model: Model,
        subarray: SubarrayDescription,
        allowed_tels: Collection[int] | None = None,
        device: str = "auto",
        precision: str = "float32",
    ):
        if precision not in PRECISIONS:
            raise InputError(f"The precision is {precision!r}; choose from {PRECISIONS}.")
        self.model, self.subarray, self._in_bfloat16 = model, subarray, precision == "bfloat16"
        self.layout = match_layout(model, layouts_of(subarray, allowed_tels)[0], bool(allowed_tels))
        self.monitor = DataMonitor(model, self.layout)
        self._columns = subarray.tel_ids_to_indices(self.layout.tel_ids)
        model.network.eval().to(choose_device(device))

    def __call__(self, events: Events, triggered: np.ndarray) -> Scores:
        """Score events of `layout`. Safe on several threads; pass the observations to `watch`."""
        model = self.model
        inspected = model.builder.inspect(events)
        usable, observations = observe(model, inspected)
        fields = {name: np.empty(0) for task in model.tasks for name in FIELDS[task]}
        if usable.any():
            graphs = model.builder.build(inspected, usable)
            outputs = model.network.infer(graphs, self._in_bfloat16, model.tasks)
            fields = to_fields(model, outputs, graphs.sky_axes)
        scored = scatter(fields, usable.nonzero()[0], len(usable))

        event, column = events.event_of_image, self._columns[events.telescope]
        used = scored["is_valid"][inspected.events.event_of_image] & (inspected.cleaned.size > 0)
        telescopes = np.zeros(triggered.shape, bool)
        telescopes[event[used], column[used]] = True
        ids = {name: events.records[name].copy() for name in ("obs_id", "event_id")}
        selection, by_image = inspected.selection, None
        if model.mono:
            by_image = self._telescope_rows(scored, ids, triggered, event, column)
            scored = combine_telescopes(scored, event, len(events))
            selection = combine_selections(selection, event, len(events))
        extras = dict(
            telescopes=telescopes,
            trained_on=self._was_trained_on(events),
            size=selection.size,
            local_distance=selection.local_distance,
            noise=selection.noise,
        )
        return Scores(ids | scored | extras, by_image, observations)

    def _telescope_rows(
        self,
        scored: Columns,
        ids: Columns,
        triggered: np.ndarray,
        event: np.ndarray,
        column: np.ndarray,
    ) -> Columns:
        """ctapipe's readers expect a row for every triggered telescope, scored or not."""
        row_event, row_column = np.nonzero(triggered)
        row_of = np.cumsum(triggered).reshape(triggered.shape) - 1
        listed = triggered[event, column]
        fields = {name: values[listed] for name, values in scored.items() if name != "is_valid"}
        return dict(
            {name: values[row_event] for name, values in ids.items()},
            tel_id=self.subarray.tel_ids[row_column].astype(np.int16),
            **scatter(fields, row_of[event, column][listed], len(row_event)),
        )

    def _was_trained_on(self, events: Events) -> np.ndarray:
        seen, keys = self.model.seen_showers, shower_keys(events.records)
        return seen.searchsorted(keys, "right") > seen.searchsorted(keys)
