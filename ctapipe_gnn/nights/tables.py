"""The measured states in a DL2 file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tables
from astropy.table import Column, Table
from ctapipe.io import read_table, write_table

from ..io.dl2 import FILTERS, quiet_pytables
from .changes import PIXEL, unchanged_pixels
from .state import QUANTITIES, CameraState, Estimate

GROUP = "/dl2/monitoring/telescope/night"


class Row(NamedTuple):
    obs_id: int
    first_event_id: int
    tel_id: int
    #: True for what is measured on a simulation with that run's night imposed
    is_imposed: bool
    state: CameraState


def write_states(path: Path, rows: Sequence[Row], prefix: str) -> None:
    """A table for each telescope."""
    with tables.open_file(str(path), "a") as file, quiet_pytables():
        for tel_id in sorted({row.tel_id for row in rows}):
            own = [row for row in rows if row.tel_id == tel_id]
            table, states = Table(), [row.state for row in own]
            for name, dtype in (("obs_id", "u8"), ("first_event_id", "u8"), ("is_imposed", "?")):
                table[name] = np.array([getattr(row, name) for row in own], dtype)
            table["n_images"] = [state.n_images for state in states]
            for name, (unit, meaning) in QUANTITIES.items():
                values, errors = np.array([state.values[name] for state in states]).T
                table[name] = Column(values, description=meaning + f" ({unit})" * bool(unit))
                table[f"{name}_error"] = errors
            for name in PIXEL.names or ():
                table[f"pixel_{name}"] = np.array([state.pixels[name] for state in states])
            where = f"{GROUP}/{prefix}/tel_{tel_id:03d}"
            write_table(table, file, where, overwrite=True, filters=FILTERS)


def read_states(file: tables.File, prefix: str) -> Iterator[Row]:
    where = f"{GROUP}/{prefix}"
    for node in file.iter_nodes(where, "Table") if where in file else ():
        for row in read_table(file, node._v_pathname):
            pixels = unchanged_pixels(len(row["pixel_gain"]))
            for name in PIXEL.names or ():
                pixels[name] = row[f"pixel_{name}"]
            values = {name: Estimate(row[name], row[f"{name}_error"]) for name in QUANTITIES}
            state = CameraState(int(row["n_images"]), values, pixels)
            ids = int(row["obs_id"]), int(row["first_event_id"]), int(node.name[4:])
            yield Row(*ids, bool(row["is_imposed"]), state)
