"""The monitoring files that the user gives."""

from contextlib import ExitStack
from pathlib import Path

import tables
from ctapipe.io import hdf5dataformat as paths
from traitlets.config import Config

from ..core.files import check_input
from ..errors import InputError
from .faults import naming, reading


def monitoring_files(config: Config) -> list[Path]:
    given = config.get("HDF5MonitoringSource", {}).get("input_files", ())
    return [Path(path) for path in ([given] if isinstance(given, str | Path) else given)]


def open_monitoring(config: Config, stack: ExitStack, for_raw_data: bool) -> list[tables.File]:
    """Refuses a file that would have no effect."""
    files = []
    for path in monitoring_files(config):
        with naming(path), reading():
            check_input(path)
            files.append(file := stack.enter_context(tables.open_file(str(path))))
            if paths.DL0_TEL_POINTING_GROUP not in file and not (for_raw_data and calibrates(file)):
                raise InputError(
                    f"It has no {paths.DL0_TEL_POINTING_GROUP}, nor a calibration that the input "
                    "needs. Give a file with ctapipe's pointing tables."
                )
    return files


def calibrates(file: tables.File) -> bool:
    return paths.DL1_TEL_CALIBRATION_GROUP in file
