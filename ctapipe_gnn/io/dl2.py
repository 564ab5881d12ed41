"""DL2 files: everything that the input holds, and the scores beside it."""

import os
import posixpath
import re
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tables
from astropy.table import Column, Table
from astropy.time import Time
from ctapipe.containers import SimulatedShowerContainer
from ctapipe.core import Container
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import write_table
from ctapipe.io.hdf5tableio import get_column_attrs, get_node_meta
from numpy.lib.recfunctions import repack_fields

from ..errors import InputError
from .containers import GROUPS, SUBARRAY_CONTAINERS, TELESCOPE_CONTAINERS
from .rows import Rows

Columns = dict[str, np.ndarray]
MODEL_ATTRIBUTE = "GNN_MODEL_SHA256"
_LEVELS = "CTA PRODUCT DATA LEVELS"


def check_prefix(prefix: str, file: tables.File | None = None) -> None:
    """Refuse a prefix that cannot name a column, or that the file has already."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", prefix):
        raise InputError(
            f"The prefix {prefix!r} cannot name a column. Use letters, digits and underscores."
        )
    if file is not None and (taken := nodes_with_prefix(file, prefix)):
        raise InputError(
            f"It has results under the prefix '{prefix}' already ({taken[0]._v_pathname}). "
            "Choose another with --prefix."
        )


def nodes_with_prefix(file: tables.File, prefix: str) -> list[tables.Node]:
    levels = [level for level in (paths.DL2_SUBARRAY_GROUP, paths.DL2_TEL_GROUP) if level in file]
    groups = [group for level in levels for group in file.iter_nodes(level, "Group")]
    return [group[prefix] for group in groups if prefix in group]


def as_table(columns: Columns, container: type[Container], prefix: str) -> Table:
    """The ids and a column for each field of the container; defaults fill what is not given."""
    ids = [name for name in ("obs_id", "event_id", "tel_id") if name in columns]
    table = Table({name: columns[name] for name in ids}, copy=False)
    for name, field in container.fields.items():
        if name in columns or field.default is not None:
            default = getattr(field.default, "value", field.default)
            table[f"{prefix}_{name}"] = Column(
                columns[name] if name in columns else np.full(len(table), default),
                unit=field.unit,
                description=field.description,
                meta=dict(NAME=name, PREFIX=prefix),
            )
    return table


def write_scores(
    path: Path,
    batches: Iterable[tuple[Columns, Columns | None]],
    tasks: Sequence[str],
    prefix: str,
    checksum: str,
    with_images: bool,
) -> None:
    """Add the subarray tables and, for a mono model, the telescope tables.

    ``batches`` gives the columns by event and by image, of consecutive events.
    """
    with tables.open_file(str(path), "a") as file, quiet_pytables():

        def write(columns: Columns, container: type[Container], prefix: str, where: str) -> None:
            id_types = file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE).coldtypes
            ids = {name: columns[name].astype(id_types[name]) for name in ("obs_id", "event_id")}
            table = as_table(columns | ids, container, prefix)
            table.meta[MODEL_ATTRIBUTE] = checksum
            write_table(table, file, where, append=True)

        for by_event, by_image in batches:
            if paths.DL1_SUBARRAY_TRIGGER_TABLE not in file:
                _write_empty_run(file, by_event)
            for task in tasks:
                name = f"{GROUPS[task]}/{prefix}"
                where = f"{paths.DL2_SUBARRAY_GROUP}/{name}"
                write(by_event, SUBARRAY_CONTAINERS[task], prefix, where)
                for tel_id, columns in _by_telescope(by_image):
                    where = f"{paths.DL2_TEL_GROUP}/{name}/tel_{tel_id:03d}"
                    write(columns, TELESCOPE_CONTAINERS[task], f"{prefix}_tel", where)

        header = file.root._v_attrs
        levels = [*str(getattr(header, _LEVELS, "")).split(","), "DL2"]
        kept = [level for level in levels if level and (with_images or level != "DL1_IMAGES")]
        header[_LEVELS] = ",".join(dict.fromkeys(kept))
        header["CTA PRODUCT ID"] = str(uuid.uuid4())
        header["CTA PRODUCT CREATION TIME"] = Time.now().iso


def check_written(path: Path, where: str) -> None:
    """Raise if the tables below ``where`` did not reach the disk, which PyTables keeps quiet."""
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.write(bytes(2**20))  # a disk that was full a moment ago most likely still is
        file.flush()
        os.fsync(file.fileno())
        file.truncate(size)
    with tables.open_file(str(path)) as file:
        for table in file.walk_nodes(where, "Table"):
            Rows(table).verify()


def _by_telescope(by_image: Columns | None) -> Iterator[tuple[int, Columns]]:
    for tel_id in () if by_image is None else np.unique(by_image["tel_id"]):
        assert by_image is not None
        rows = by_image["tel_id"] == tel_id
        yield tel_id, {name: column[rows] for name, column in by_image.items()}


def _write_empty_run(file: tables.File, by_event: Columns) -> None:
    """ctapipe writes no event tables for a run without triggers, and cannot read it without."""
    ids = {name: by_event[name] for name in ("obs_id", "event_id")}
    time = Time(np.empty(0), format="mjd", scale="tai")
    none = np.empty(0, np.int64)
    trigger = dict(ids, time=time, tels_with_trigger=by_event["telescopes"], event_type=none)
    write_table(Table(trigger), file, paths.DL1_SUBARRAY_TRIGGER_TABLE)
    of_telescopes = dict(ids, tel_id=none.astype(np.int16), time=time, n_trigger_pixels=none)
    write_table(Table(of_telescopes), file, paths.DL1_TEL_TRIGGER_TABLE, overwrite=True)
    if paths.SIMULATION_GROUP in file:
        showers = as_table(ids, SimulatedShowerContainer, "true")
        write_table(showers, file, paths.SIMULATION_SHOWER_TABLE, overwrite=True)
        if paths.SIMULATION_TEL_TABLE not in file:
            file.create_group(*posixpath.split(paths.SIMULATION_TEL_TABLE))


def copy_without_images(source: tables.File, path: Path) -> None:
    """Every node but the camera images; of the true images, their sums stay."""
    with tables.open_file(str(path), "w", filters=source.filters) as file, quiet_pytables():
        for group in source.walk_groups():
            where = group._v_pathname
            if where.startswith(paths.DL1_TEL_IMAGES_GROUP):
                continue
            target = file.root if where == "/" else file.create_group(*posixpath.split(where))
            group._v_attrs._f_copy(target)
            for leaf in group._f_iter_nodes():
                if "true_image" in getattr(leaf, "colnames", ()):
                    _copy_without_column(leaf, target, "true_image")
                elif not isinstance(leaf, tables.Group):
                    leaf.copy(target)


def _copy_without_column(table: tables.Table, group: tables.Group, unwanted: str) -> None:
    names = [name for name in table.colnames if name != unwanted]
    copy = tables.Table(group, table.name, repack_fields(table.dtype[names]), filters=table.filters)
    parts = [repack_fields(chunk[names]) for chunk in Rows(table)]
    if parts:
        copy.append(np.concatenate(parts))
    described = get_column_attrs(table)
    for key, value in get_node_meta(table).items():
        copy.attrs[key] = value
    for position, name in enumerate(names):
        for key in described[name].keys() - {"POS", "DTYPE"}:
            copy.attrs[f"CTAFIELD_{position}_{key}"] = described[name][key]


@contextmanager
def quiet_pytables() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tables.NaturalNameWarning)
        warnings.filterwarnings("ignore", ".*pickle")
        yield
