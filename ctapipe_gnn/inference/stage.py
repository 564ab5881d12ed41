"""What the stage can learn from the ctapipe-process that it runs in."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any
from weakref import finalize

import numpy as np
from ctapipe.io import DataLevel, HDF5EventSource

from ..data.events import Events
from ..errors import InputError
from ..io.calibrating import describe_processing
from ..io.faults import naming, reading
from ..io.layouts.dl1 import DL1Reader
from ..io.monitoring import open_monitoring
from ..io.reader import no_images
from ..io.streams import FileStream, Stream
from ..nights.periods import Measured, with_periods
from ..nights.state import Period
from ..scorer import Scorer
from .treatment import Treatment


class Treatments:
    """Of each event of a stream. A DL1 file is measured ahead through a reader of its own."""

    def __init__(self, scorer: Scorer, stream: Stream):
        self._planner, self._stream = scorer.planner, stream
        self._ahead: Iterator[Measured] | None = None
        if isinstance(stream, FileStream) and self._planner.meter is not None:
            self._ahead = with_periods(stream.reader.chunks(scorer.layout), self._planner.meter)
        self._periods: list[Period] = []
        self._end = 0

    def __call__(self, event: Events) -> Treatment:
        """Of the event that was last extracted."""
        if self._ahead is None or not isinstance(self._stream, FileStream):
            return self._planner.of_stream(event)
        while self._stream.row >= self._end:
            _, periods, period = next(self._ahead)
            self._periods, self._end = [periods[n] for n in period], self._end + len(period)
        own = self._periods[self._stream.row - self._end]
        return self._planner.of_file(event, [own], np.zeros(1, np.int64))


def stream_for(scorer: Scorer, tool: Any) -> Stream:
    """Refuses a file or a configuration that is unfit, before the output is opened."""
    if (source := getattr(tool, "event_source", None)) is None:
        return Stream(scorer.layout)
    with naming(source.input_url):
        if not source.has_any_datalevel((DataLevel.DL1_IMAGES, DataLevel.DL0, DataLevel.R1)):
            raise no_images()
        is_raw = DataLevel.DL1_IMAGES not in source.datalevels
        if is_raw and hasattr(tool, "calibrate"):
            _check_processing(scorer, tool)
        finalize(scorer, (stack := ExitStack()).close)
        logs = open_monitoring(tool.config, stack, for_raw_data=is_raw)
        if is_raw or not isinstance(source, HDF5EventSource):
            return Stream(scorer.layout, source, logs)
        with reading():
            reader = DL1Reader(source.file_, source.focal_length_choice, logs)
            reader.check_in_step(source.subarray.tel_ids)
            return FileStream(scorer.layout, reader)


def _check_processing(scorer: Scorer, tool: Any) -> None:
    found = describe_processing(tool.event_source, tool.calibrate, tool.software_trigger)
    scorer.monitor.check_calibration(found)
    trigger = (scorer.model.conditions.processing or {}).get("SoftwareTrigger")
    if trigger and "SoftwareTrigger" not in found and not scorer.monitor.allow_mismatch:
        raise InputError(
            f"The model was trained with the SoftwareTrigger {trigger}. Configure that for "
            "ctapipe-process, or use ctapipe-apply-gnn, which takes it from the model."
        )
