"""DL2 files: everything that the input holds, and the scores beside it."""

import os
import posixpath
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tables
from astropy.table import Column, Table
from astropy.time import Time
from ctapipe import containers as c
from ctapipe.core import Container
from ctapipe.io import HDF5TableWriter, write_table
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io.hdf5tableio import DEFAULT_FILTERS, get_column_attrs, get_node_meta
from numpy.lib.recfunctions import repack_fields

from ..errors import InputError
from .containers import GROUPS, containers_for
from .header import mark_as_dl2
from .reader import Batches, Columns
from .rows import Rows

#: Attributes of the tables: the checksums of model and night, and `signature.job_signature`.
MODEL_ATTRIBUTE, NIGHT_ATTRIBUTE, JOB_ATTRIBUTE = "GNN_MODEL_SHA256", "GNN_NIGHT_SHA256", "GNN_JOB"
#: ctapipe's own, but for the level: at 5, packing the scores takes as long as unpacking the images.
FILTERS = DEFAULT_FILTERS.copy(complevel=1)
LSTCHAIN_IMAGES = "/dl1/event/telescope/image"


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
    batches: Batches,
    tasks: Sequence[str],
    prefix: str,
    meta: dict[str, str],
    with_images: bool,
) -> None:
    """Add the subarray tables and, for a mono model, the telescope tables."""
    with quiet_pytables():
        _complete_empty_run(path)
    with tables.open_file(str(path), "a") as file, quiet_pytables():

        def write(columns: Columns, container: type[Container], prefix: str, where: str) -> None:
            id_types = file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE).coldtypes
            ids = {name: columns[name].astype(id_types[name]) for name in ("obs_id", "event_id")}
            table = as_table(columns | ids, container, prefix)
            table.meta.update(meta)
            write_table(table, file, where, append=True, filters=FILTERS)

        for by_event, by_image in batches:
            for task, container in containers_for(tasks).items():
                where = f"{paths.DL2_SUBARRAY_GROUP}/{GROUPS[task]}/{prefix}"
                write(by_event, container, prefix, where)
            for tel_id, columns in _by_telescope(by_image):
                for task, container in containers_for(tasks, of_telescope=True).items():
                    where = f"{paths.DL2_TEL_GROUP}/{GROUPS[task]}/{prefix}/tel_{tel_id:03d}"
                    write(columns, container, f"{prefix}_tel", where)
        mark_as_dl2(file, with_images)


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


def _complete_empty_run(path: Path) -> None:
    """ctapipe writes no event tables for a run without triggers, and cannot read it without.

    Its own writer lays them out, so that they merge with those of other runs.
    """
    with tables.open_file(str(path)) as file:
        if paths.DL1_SUBARRAY_TRIGGER_TABLE in file:
            return
        n_tels = file.get_node("/configuration/instrument/subarray/layout").nrows
        is_simulation = paths.SIMULATION_GROUP in file
    index, own_index = c.EventIndexContainer(), c.TelEventIndexContainer()
    trigger = c.TriggerContainer(time=Time.now(), tels_with_trigger=np.zeros(n_tels, bool))
    rows = {
        paths.DL1_SUBARRAY_TRIGGER_TABLE: [index, trigger],
        paths.DL1_TEL_TRIGGER_TABLE: [own_index, c.TelescopeTriggerContainer(time=trigger.time)],
    }
    if is_simulation:
        rows[paths.SIMULATION_SHOWER_TABLE] = [index, c.SimulatedShowerContainer()]
    with HDF5TableWriter(path, mode="a", add_prefix=True) as writer:
        writer.exclude(paths.DL1_TEL_TRIGGER_TABLE, "trigger_pixels")
        for where, containers in rows.items():
            if where not in writer.h5file:
                writer.write(where.lstrip("/"), containers)
                (table := writer.h5file.get_node(where)).flush()
                table.truncate(0)
        if is_simulation and paths.SIMULATION_TEL_TABLE not in writer.h5file:
            writer.h5file.create_group(*posixpath.split(paths.SIMULATION_TEL_TABLE))


def copy_without_images(source: tables.File, path: Path) -> None:
    """Every node but the camera images; of the true images, their sums stay."""
    with tables.open_file(str(path), "w", filters=source.filters) as file, quiet_pytables():
        for group in source.walk_groups():
            where = group._v_pathname
            if where.startswith((paths.DL1_TEL_IMAGES_GROUP, LSTCHAIN_IMAGES)):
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
    copy.append(Rows(table).columns(names))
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
