"""The header and the provenance of ctapipe's files."""

import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import tables
from astropy.time import Time
from ctapipe.core import Provenance
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io.hdf5eventsource import COMPATIBLE_DATA_MODEL_VERSIONS

from ..errors import InputError, MismatchWarning

VERSION, ACTIVITY = "CTA PRODUCT DATA MODEL VERSION", "CTA ACTIVITY NAME"
_LEVELS = "CTA PRODUCT DATA LEVELS"
_HOW_TO = "Make a DL1 file from the raw data with ctapipe-process --write-images."


def header_value(file: tables.File, key: str) -> str:
    """Empty if the file has none."""
    return str(getattr(file.root._v_attrs, key, ""))


def is_ctapipes(file: tables.File | None) -> bool:
    return file is not None and header_value(file, VERSION) in COMPATIBLE_DATA_MODEL_VERSIONS


def why_unreadable(file: tables.File | None) -> str:
    """For a file that no reader takes."""
    if file is None:
        return f"No installed EventSource can read it. {_HOW_TO}"
    if version := header_value(file, VERSION):
        return (
            f"It has the data model {version}, and the installed ctapipe reads "
            f"{COMPATIBLE_DATA_MODEL_VERSIONS[0]} to {COMPATIBLE_DATA_MODEL_VERSIONS[-1]}. "
            f"{_HOW_TO} For a newer model, upgrade ctapipe."
        )
    if "/configuration/observation" in file:
        return "It lacks ctapipe's closing header, as after a killed job. Produce it again."
    return f"It is HDF5, but not in ctapipe's layout or lstchain's. {_HOW_TO}"


def check_finished(file: tables.File) -> None:
    """An interrupted ctapipe-process closes its file properly, but skips its last tables."""
    if header_value(file, ACTIVITY) != "ctapipe-process" or paths.SIMULATION_RUN_TABLE not in file:
        return
    if paths.SHOWER_DISTRIBUTION_TABLE in file:
        return
    has_results = paths.DL1_TEL_PARAMETERS_GROUP in file or paths.DL2_SUBARRAY_GROUP in file
    statistics = paths.DL1_IMAGE_STATISTICS_TABLE, paths.DL2_EVENT_STATISTICS_GROUP
    if has_results and not any(path in file for path in statistics):
        raise InputError(
            "It is the incomplete leftover of an interrupted ctapipe-process: it lacks the closing "
            "statistics, and its header counts showers that were never read. Produce it again."
        )
    warnings.warn(
        "It lacks the histogram of thrown showers, as after --max-events or an interruption. Its "
        "header may count showers that were never read, so make no effective areas from it.",
        MismatchWarning,
        stacklevel=2,
    )


def mark_as_dl2(file: tables.File, with_images: bool) -> None:
    header = file.root._v_attrs
    levels = [*header_value(file, _LEVELS).split(","), "DL2"]
    kept = [level for level in levels if level and (with_images or level != "DL1_IMAGES")]
    header[_LEVELS] = ",".join(dict.fromkeys(kept))
    header["CTA PRODUCT ID"] = str(uuid.uuid4())
    header["CTA PRODUCT CREATION TIME"] = Time.now().iso


@contextmanager
def provenance_kept() -> Iterator[None]:
    """ctapipe's sources and writers enter their files in the provenance of the whole process."""
    provenance = Provenance()
    theirs = provenance.current_activity
    activity = theirs or provenance.start_activity("ctapipe_gnn")
    n_inputs, n_outputs = len(activity.input), len(activity.output)
    try:
        yield
    finally:
        del activity.input[n_inputs:], activity.output[n_outputs:]
        if theirs is None:
            provenance.finish_activity()
            provenance.finished_activities.pop()
