"""Turning a copy of lstchain's DL1 into ctapipe's layout, in place, so that no image is rewritten.

lstchain's parameters and the other tables whose places ctapipe needs move under ``/lstchain``.
"""

from __future__ import annotations

import posixpath
from typing import TYPE_CHECKING, Any

import astropy.units as u
import numpy as np
import tables
from astropy.table import Table, hstack
from ctapipe import containers as c
from ctapipe.io import DataLevel, HDF5TableWriter, metadata, write_table
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io.datawriter import DATA_MODEL_VERSION

from ...alignment import ID_COLUMNS
from ...dl2 import LSTCHAIN_IMAGES
from ...pointing import write_drive_logs
from ...reader import Copy
from ...rows import Rows
from ...tracks import agreed, to_time
from . import content

if TYPE_CHECKING:
    from .reader import LstchainReader

_MOVED = (
    "/configuration",
    "/simulation",
    "/dl2",
    paths.DL1_SUBARRAY_GROUP,
    paths.DL1_TEL_TRIGGER_TABLE,
    paths.DL1_TEL_PARAMETERS_GROUP,
    paths.DL1_SUBARRAY_POINTING_GROUP,
    paths.DL1_TEL_POINTING_GROUP,
)


def convert(reader: LstchainReader, copy: Copy) -> None:
    with tables.open_file(str(copy.path), "a") as file:
        _write_tables(reader, file, copy.with_images)
        _write_header(reader, file, copy.with_images)
    with HDF5TableWriter(copy.path, mode="a", add_prefix=True) as writer:
        _write_blocks(reader, writer)


def _write_tables(reader: LstchainReader, file: tables.File, with_images: bool) -> None:
    for path in (path for path in _MOVED if path in file):
        file.move_node(path, f"/lstchain{posixpath.dirname(path)}".rstrip("/"), createparents=True)
    reader.subarray.to_hdf(file)
    ids = Table({name: reader.rows[name][reader.first_rows] for name in ID_COLUMNS})
    for name in ID_COLUMNS:
        ids[name].description = c.EventIndexContainer.fields[name].description
    _write_triggers(reader, file, ids)
    if reader.is_simulation:
        _write_simulation(reader, file, ids)
    else:
        write_drive_logs(file, reader.event_pointings())
    if with_images:
        _move_images(reader, file)


def _write_header(reader: LstchainReader, file: tables.File, with_images: bool) -> None:
    process = "Simulation" if reader.is_simulation else "Observation"
    product = metadata.Product(
        description="lstchain's DL1, in ctapipe's layout",
        data_category="Sim" if reader.is_simulation else "Other",
        data_levels=[DataLevel.DL1_IMAGES] if with_images else [],
        data_association="Subarray",
        data_model_name="ASWG",
        data_model_version=DATA_MODEL_VERSION,
        format="hdf5",
    )
    reference = metadata.Reference(
        contact=metadata.Contact(),
        product=product,
        process=metadata.Process(type_=process, id_=",".join(map(str, reader.runs))),
        activity=metadata.Activity(name="ctapipe_gnn"),
        instrument=metadata.Instrument(id_=reader.subarray.name),
    )
    metadata.write_to_hdf5(reference.to_dict(), file)


def _write_triggers(reader: LstchainReader, file: tables.File, ids: Table) -> None:
    triggered = reader.triggered(slice(None))
    time, kind = to_time(reader.times), reader.event_types
    trigger = Table(dict(ids.columns, time=time, tels_with_trigger=triggered, event_type=kind))
    trigger["event_type"].meta.update(TRANSFORM="enum", ENUM=c.EventType)
    _write(trigger, file, paths.DL1_SUBARRAY_TRIGGER_TABLE)
    event, column = np.nonzero(triggered)
    own = trigger[(*ID_COLUMNS, "time", "event_type")][event]
    own.add_column(reader.subarray.tel_ids[column].astype(np.int16), len(ID_COLUMNS), "tel_id")
    own["n_trigger_pixels"] = np.full(len(own), -1)
    _write(own, file, paths.DL1_TEL_TRIGGER_TABLE)


def _fixed_pointing(reader: LstchainReader, tel_id: int, events: np.ndarray) -> u.Quantity:
    return agreed(reader.pointing(tel_id, events[reader.triggered_by(tel_id)[events]])) * u.rad


def _write_blocks(reader: LstchainReader, writer: HDF5TableWriter) -> None:
    """lstchain does not store what was tracked; a simulation has its fixed pointing."""
    runs = {obs_id: np.zeros(0, int) for obs_id in _simulated_runs(reader)["obs_id"].tolist()}
    for obs_id, events in (runs | reader.runs).items():
        ids: dict[str, Any] = dict(sb_id=np.uint64(obs_id), producer_id="lstchain")
        start = to_time(reader.times[events[0]] if len(events) else 0)
        block = c.ObservationBlockContainer(
            obs_id=np.uint64(obs_id), scheduled_start_time=start, actual_start_time=start, **ids
        )
        if reader.is_simulation:
            own = [_fixed_pointing(reader, tel_id, events) for tel_id in reader.subarray.tel]
            angles = u.Quantity(own).to_value(u.rad)
            altitude, azimuth = agreed(angles[np.isfinite(angles[:, 0])]) * u.rad
            block.subarray_pointing_lat, block.subarray_pointing_lon = altitude, azimuth
            block.subarray_pointing_frame = c.CoordinateFrameType.ALTAZ
            for tel_id, (altitude, azimuth) in zip(reader.subarray.tel, own):
                index = c.TelescopeConfigurationIndexContainer(obs_id=obs_id, tel_id=tel_id)
                pointing = c.TelescopePointingContainer(altitude=altitude, azimuth=azimuth)
                where = f"{paths.FIXED_POINTING_GROUP}/tel_{tel_id:03d}"
                writer.write(where.lstrip("/"), [index, pointing])
        plan = c.SchedulingBlockContainer(**ids)
        writer.write(paths.SCHEDULING_BLOCK_TABLE.lstrip("/"), plan)
        writer.write(paths.OBSERVATION_BLOCK_TABLE.lstrip("/"), block)


def _simulated_runs(reader: LstchainReader) -> Table:
    return (
        content.read_runs(reader.file) if content.RUNS in reader.file else Table(names=["obs_id"])
    )


def _write_simulation(reader: LstchainReader, file: tables.File, ids: Table) -> None:
    truth = hstack([ids, content.truth_table(reader.rows[reader.first_rows])])
    for name, field in c.SimulatedShowerContainer.fields.items():
        if f"true_{name}" not in truth.colnames:
            truth[f"true_{name}"] = field.default
    _write(truth, file, paths.SIMULATION_SHOWER_TABLE)
    file.create_group(*posixpath.split(paths.SIMULATION_TEL_TABLE))
    if content.RUNS in reader.file:
        _write(_simulated_runs(reader), file, paths.SIMULATION_RUN_TABLE)
    if content.THROWN in reader.file:
        thrown = Table(reader.file.get_node(content.THROWN)[:])
        thrown.rename_columns(thrown.colnames, [n.replace("num_", "n_") for n in thrown.colnames])
        thrown["bins_energy"].unit, thrown["bins_core_dist"].unit = u.TeV, u.m
        _write(thrown, file, paths.SHOWER_DISTRIBUTION_TABLE)


def _move_images(reader: LstchainReader, file: tables.File) -> None:
    images = file.get_node(content.IMAGES)
    for tel_id, telescope in reader.subarray.tel.items():
        name = f"tel_{tel_id:03d}"
        if reader.subarray.n_tels == 1:
            own = images
            file.move_node(images, paths.DL1_TEL_IMAGES_GROUP, name, createparents=True)
        else:
            own = _new_table(file, paths.DL1_TEL_IMAGES_GROUP, name, images.dtype, images.filters)
            for rows in Rows(reader.file.get_node(content.IMAGES)):
                own.append(rows[rows["tel_id"] == tel_id])
        for position, column in enumerate(own.colnames):  # as in `_write`
            own.attrs[f"CTAFIELD_{position}_NAME"] = column
        if "CTAPIPE_VERSION" in own.attrs:  # TableLoader warns of a second version
            del own.attrs.CTAPIPE_VERSION
        if reader.is_simulation:
            _write_unknown_truth(reader, file, tel_id, telescope.camera.geometry.n_pixels)
    file.remove_node(LSTCHAIN_IMAGES, recursive=True)


def _write_unknown_truth(
    reader: LstchainReader, file: tables.File, tel_id: int, n_pixels: int
) -> None:
    """ctapipe cannot read simulated images without true ones; -1 is its mark for unknown."""
    rows = reader.rows[reader.rows["tel_id"] == tel_id]
    fields = [(name, rows.dtype[name]) for name in (*ID_COLUMNS, "tel_id")]
    dtype = np.dtype([*fields, ("true_image_sum", "i4"), ("true_image", "i1", n_pixels)])
    filters = tables.Filters(1, "blosc:zstd")
    table = _new_table(file, paths.SIMULATION_IMAGES_GROUP, f"tel_{tel_id:03d}", dtype, filters)
    for start in range(0, len(rows), table.nrowsinbuf):
        part = rows[start : start + table.nrowsinbuf]
        unknown = np.full(len(part), -1, dtype)
        for name, _ in fields:
            unknown[name] = part[name]
        table.append(unknown)


def _write(table: Table, file: tables.File, path: str) -> None:
    """ctapipe's event source finds a container's fields by the names in the columns' metadata."""
    for name, column in table.columns.items():
        column.info.meta = dict(column.info.meta or {}, NAME=name.removeprefix("true_"))
    write_table(table, file, path)


def _new_table(
    file: tables.File, group: str, name: str, dtype: np.dtype, filters: tables.Filters
) -> tables.Table:
    return file.create_table(group, name, dtype, filters=filters, createparents=True)
