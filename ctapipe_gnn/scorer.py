"""Scoring a batch of events: the one path of the tool, the stage and the library."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from ctapipe.instrument import SubarrayDescription

from .config.settings import PRECISIONS
from .core.files import PathLike
from .core.hardware import choose_device
from .data.events import Events, shower_keys
from .errors import InputError
from .graphs.batch import Graphs
from .graphs.builder import Inspected
from .inference.matching import layout_for
from .inference.monitor import DataMonitor
from .inference.predictions import (
    FIELDS,
    combine_selections,
    combine_telescopes,
    scatter,
    to_fields,
)
from .inference.treatment import Planner, Treatment
from .io.reader import Columns
from .model import Model
from .nights.correction import conditions_of
from .nights.mending import inspect_mended
from .nights.night_file import Night, load_night


class Predictions(NamedTuple):
    """What the network says of the selected events, before it is known which of them count."""

    events: Events
    triggered: np.ndarray
    inspected: Inspected
    treatment: Treatment
    fields: Columns


class Scores(NamedTuple):
    """Columns named as the fields of ctapipe's containers."""

    by_event: Columns
    #: for a mono model, a row for each triggered telescope of the whole subarray
    by_image: Columns | None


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
    allow_mismatch : bool
        Score events outside what the model was trained for, and mark them.
    night : Night or path, optional
        From ``ctapipe-match-gnn``.
    """

    def __init__(
        self,
        model: Model,
        subarray: SubarrayDescription,
        allowed_tels: Collection[int] | None = None,
        device: str = "auto",
        precision: str = "float32",
        allow_mismatch: bool = False,
        night: Night | PathLike | None = None,
    ):
        if precision not in PRECISIONS:
            raise InputError(f"The precision is {precision!r}; choose from {PRECISIONS}.")
        if model.is_start_only:
            raise InputError(
                "A pretrained model is a start for training, and its scores would be wrong. Train "
                "on your simulations with --from pretrained."
            )
        self.model, self.subarray, self._in_bfloat16 = model, subarray, precision == "bfloat16"
        self.layout = layout_for(model, subarray, allowed_tels)
        self.monitor = DataMonitor(model, self.layout, allow_mismatch)
        self.planner = Planner(model, self.layout, None if night is None else load_night(night))
        self._columns = subarray.tel_ids_to_indices(self.layout.tel_ids)
        self.network = model.network.for_scoring(choose_device(device))

    def __call__(self, events: Events, triggered: np.ndarray) -> Scores:
        """Score the next events of a stream."""
        return self.judge(self.predict(events, triggered, self.planner.of_stream(events)))

    def predict(self, events: Events, triggered: np.ndarray, treatment: Treatment) -> Predictions:
        """The costly half of scoring, which may run on several threads in any order."""
        model = self.model
        events, inspected, treatment = self.inspect(events, treatment)
        fields = {name: np.empty(0) for task in model.tasks for name in FIELDS[task]}
        if (selected := inspected.selection.passed).any():
            graphs = self.build(inspected, selected)
            outputs = self.network.infer(graphs, self._in_bfloat16, model.tasks)
            outputs = model.corrected(outputs, conditions_of(inspected, selected, graphs))
            fields = to_fields(model, outputs, graphs.sky_axes)
        return Predictions(events, triggered, inspected, treatment, fields)

    def inspect(self, events: Events, treatment: Treatment) -> tuple[Events, Inspected, Treatment]:
        """Impose, select, mend and clean. Pedestal events have told their part, and drop out."""
        treatment = treatment.of_images(events.records["is_shower"][events.event_of_image])
        events = events.without_calibration_images()
        if (imposer := self.planner.imposer) is not None:
            if (absent := imposer.absent(events) & treatment.imposed[:, None]).any():
                events, kept = events.without_telescopes(absent)
                treatment = treatment.of_images(kept)
            imposer(events, treatment.imposed)
        return events, inspect_mended(self.model.builder, events, treatment.mending), treatment

    def judge(self, predictions: Predictions) -> Scores:
        """The other half, which takes the events in their order."""
        events, triggered, inspected, treatment, fields = predictions
        usable, mismatch = self.monitor.judge(inspected, treatment)
        kept = usable[inspected.selection.passed]
        fields = {name: values[kept] for name, values in fields.items()}
        scored = scatter(fields, usable.nonzero()[0], len(usable))

        event, column = events.event_of_image, self._columns[events.telescope]
        used = inspected.images_of(scored["is_valid"])
        telescopes = np.zeros(triggered.shape, bool)
        telescopes[event[used], column[used]] = True
        ids = {name: events.records[name].copy() for name in ("obs_id", "event_id")}
        selection, by_image = inspected.selection, None
        extras = {name: getattr(selection, name) for name in ("size", "local_distance", "noise")}
        if self.model.mono:
            by_image = self._telescope_rows(scored, ids, triggered, event, column)
            scored = combine_telescopes(scored, event, len(events))
            extras = combine_selections(selection, event, len(events))
            mismatch = np.bincount(event[mismatch], minlength=len(events)) > 0
        extras.update(telescopes=telescopes, trained_on=self._was_trained_on(events))
        return Scores(ids | scored | extras | dict(mismatch=mismatch), by_image)

    def build(self, inspected: Inspected, wanted: np.ndarray) -> Graphs:
        """The training's pointing stands in for an unknown one; the monitor judges those."""
        if (is_unknown := np.isnan(pointing := inspected.events.pointing)).any():
            stand_in = np.deg2rad((self.model.conditions.pointings or [[90, 0]])[0])
            pointing = np.where(is_unknown.any(axis=1, keepdims=True), stand_in, pointing)
            inspected = inspected._replace(events=replace(inspected.events, pointing=pointing))
        return self.model.builder.build(inspected, wanted)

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
