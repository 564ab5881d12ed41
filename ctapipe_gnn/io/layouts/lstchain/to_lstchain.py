"""lstchain's DL2: the parameters of the scored images, with the reconstruction beside them."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import TYPE_CHECKING

import astropy.units as u
import numpy as np
import tables
from astropy.table import Table

from ....data.roles import GAMMA, PROTON
from ....data.sky import pointing_axes, to_camera
from ...containers import EXTRAS
from ...dl2 import copy_without_images, quiet_pytables
from ...reader import Batches, Columns
from . import content

if TYPE_CHECKING:
    from .reader import LstchainReader

#: The columns that the report reads, which go under our prefix.
_OURS = (*EXTRAS, "energy_uncert", "ang_distance_uncert")


def write_dl2(reader: LstchainReader, path: Path, batches: Batches, meta: dict) -> None:
    copy_without_images(reader.file, path)
    source, prefix = reader.file.get_node(content.PARAMETERS), meta[content.PREFIX_ATTRIBUTE]
    with tables.open_file(str(path), "a") as file, quiet_pytables():
        file.remove_node(content.PARAMETERS)
        first_event = 0
        for by_event, by_image in batches:
            events = first_event, first_event + len(by_event["is_valid"])
            start, stop = np.searchsorted(reader.event_of_row, events)
            table, event = Table(source[start:stop]), reader.event_of_row[start:stop] - first_event
            scores = {name: values[event] for name, values in by_event.items()}
            if by_image is not None:  # they are in order of event and telescope
                place = np.argsort(np.lexsort((table["tel_id"], event)))
                scores.update({name: values[place] for name, values in by_image.items()})
            if "dragon_time" in table.colnames:
                # The live time is computed from the intervals between all triggers.
                before = reader.rows["dragon_time"][max(start - 1, 0) :][:1]
                table["delta_t"] = np.diff(table["dragon_time"], prepend=before)
            table.update(_reconstruction(reader, table, scores))
            table.update({f"{prefix}_{name}": scores[name] for name in _OURS})
            rows, first_event = table.as_array()[scores["is_valid"]], events[1]
            if content.DL2 not in file:
                where = posixpath.split(content.DL2)
                file.create_table(*where, rows.dtype, filters=source.filters, createparents=True)
            file.get_node(content.DL2).append(rows)
        described = {name: source.attrs[name] for name in source.attrs._f_list() if name.isupper()}
        for name, value in (described | meta).items():
            if not name.startswith("CTAFIELD"):
                file.get_node(content.DL2).attrs[name] = value


def _reconstruction(reader: LstchainReader, table: Table, scores: Columns) -> Columns:
    """In TeV, rad and metres of the camera frame, through the effective focal length."""
    alt, az = np.deg2rad(scores["alt"]), np.deg2rad(scores["az"])
    axes = pointing_axes(table["alt_tel"], table["az_tel"])
    optics = next(iter(reader.subarray.tel.values())).optics
    x, y = to_camera(axes, alt, az, optics.effective_focal_length.to_value(u.m)).T
    dx, dy = x - table["x"], y - table["y"]
    return dict(
        log_reco_energy=np.log10(scores["energy"]),
        reco_energy=scores["energy"],
        reco_disp_norm=np.hypot(dx, dy),
        reco_disp_dx=dx,
        reco_disp_dy=dy,
        reco_src_x=x,
        reco_src_y=y,
        reco_alt=alt,
        reco_az=az,
        gammaness=scores["prediction"],
        reco_type=np.where(scores["prediction"] > 0.5, GAMMA, PROTON),
    )
