"""What the stage can learn from the ctapipe-process that it runs in, before the first event."""

from contextlib import ExitStack
from typing import Any
from weakref import finalize

from ctapipe.io import DataLevel, HDF5EventSource

from ..errors import InputError
from ..io.calibrating import describe_processing
from ..io.faults import naming, reading
from ..io.layouts.dl1 import DL1Reader
from ..io.monitoring import open_monitoring
from ..io.reader import no_images
from ..io.streams import FileStream, Stream
from ..scorer import Scorer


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
