"""DL2 files as one table of events, with a column for each reconstructed quantity."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tables
from astropy.coordinates import angular_separation
from astropy.table import Table, vstack
from ctapipe.io import read_table
from ctapipe.io.hdf5dataformat import (
    DL1_SUBARRAY_TRIGGER_TABLE,
    DL2_SUBARRAY_GROUP,
    SIMULATION_SHOWER_TABLE,
)

from ..core.files import check_input
from ..data.roles import select_role
from ..errors import InputError
from ..io.dl2 import MODEL_ATTRIBUTE
from ..io.faults import naming, reading
from ..io.layouts.lstchain import content
from ..io.reader import is_shower
from .lstchain import read_lstchain
from .metrics import shower_ids
from .options import Options
from .parameters import size_and_distance
from .pointing import event_pointings

# For each DL2 group: column of ours -> its suffix and unit in the file
_GAMMANESS = {"gammaness": ("prediction", "")}
_GROUPS = {
    "classification": _GAMMANESS,
    "particle_type": _GAMMANESS,
    "energy": {"energy": ("energy", "TeV"), "energy_uncert": ("energy_uncert", "TeV")},
    "geometry": {
        "alt": ("alt", "deg"),
        "az": ("az", "deg"),
        "angle_uncert": ("ang_distance_uncert", "deg"),
    },
}
_TRUTH = dict(true_energy="TeV", true_alt="deg", true_az="deg", true_core_x="m", true_core_y="m")
_EXTRAS = {"size": "", "local_distance": "m", "noise": ""}


def read_events(paths: Sequence[Path], role: str, options: Options) -> Table:
    """The shower events of some files.

    Parameters
    ----------
    paths : sequence of pathlib.Path
        DL2 files of ctapipe or lstchain.
    role : {"signal", "background", "observed"}
        The truth in the files is checked against the first two.
    options : Options

    Returns
    -------
    astropy.table.Table
        Plain numbers in TeV, degrees and metres; NaN where a value is not valid.

        - ``file`` (index into ``paths``), ``obs_id``, ``multiplicity``, ``pointing_alt``,
          ``pointing_az``;
        - unless observed: ``true_energy``, ``true_alt``, ``true_az``, ``primary``, ``shower``,
          ``true_core_x``, ``true_core_y``, ``zenith`` of the pointing, true ``offset`` from it;
        - for each prefix ``P``: ``gammaness/P``, ``energy/P``, ``energy_uncert/P``, ``alt/P``,
          ``az/P``, ``angle_uncert/P``, ``trained_on/P``, as far as it has them;
        - ``size/P``, ``local_distance/P`` and ``noise/P`` of a GNN, or the first two from the
          DL1 parameters, with an empty ``P``.

        ``meta["partial"]`` lists the columns that some files lack. They are NaN or False there.
        ``meta["models"]`` has, for each prefix, a file for each model checksum found.
    """
    parts = [_read_file(path, role, options) for path in paths]
    models: dict[str, dict[str, Path]] = {}
    for index, part in enumerate(parts):
        for prefix, checksum in part.meta.pop("models", {}).items():
            models.setdefault(prefix, {})[checksum] = paths[index]
        part["file"] = np.full(len(part), index)
    parts = [part for part in parts if len(part)]
    if not parts:
        raise InputError(f"The {role} files hold no shower event. Give files with events.")
    columns = {name: part[name].dtype for part in parts for name in part.colnames}
    partial = set()
    for part in parts:
        for name in columns.keys() - set(part.colnames):
            part[name] = False if columns[name].kind == "b" else np.nan
            partial.add(name)
    events = vstack(parts)
    events.meta.update(partial=sorted(partial), models=models)
    if role != "observed":
        events["shower"] = shower_ids(*(events[f"true_{x}"] for x in ("energy", "alt", "az")))
        true, pointed = (
            np.deg2rad([events[f"{of}_az"], events[f"{of}_alt"]]) for of in ("true", "pointing")
        )
        events["zenith"] = 90 - events["pointing_alt"]
        events["offset"] = np.rad2deg(angular_separation(*true, *pointed))
    return events


def check_one_model(*samples: Table) -> None:
    """Refuse results of different models under one prefix, which could not be told apart."""
    found: dict[str, dict[str, Path]] = {}
    for events in samples:
        for prefix, files in events.meta["models"].items():
            found.setdefault(prefix, {}).update(files)
            if len(found[prefix]) > 1:
                one, other, *_ = found[prefix].values()
                raise InputError(
                    f"'{one}' and '{other}' were scored by different models under the prefix "
                    f"'{prefix}'. Apply one model to all files, or give each its own --prefix."
                )


def prefixes_with(quantity: str, *samples: Table) -> list[str]:
    """The prefixes that have a quantity, such as ``"gammaness"``, in all files of all samples."""
    names = set.intersection(
        *(set(events.colnames) - set(events.meta.get("partial", ())) for events in samples)
    )
    return sorted(name.partition("/")[2] for name in names if name.startswith(f"{quantity}/"))


def _read_file(path: Path, role: str, options: Options) -> Table:
    with naming(path), reading():
        check_input(path)
        if not tables.is_hdf5_file(str(path)):
            raise InputError("It cannot be read as HDF5. Give a DL2 file.")
        file = tables.open_file(str(path))
    with file:
        if "/configuration/instrument" not in file:
            raise InputError(
                f"'{path}' is not a ctapipe file. Give the output of ctapipe-apply-gnn, "
                "ctapipe-apply-models, ctapipe-process or lstchain."
            )
        try:
            if content.DL2 in file or content.PARAMETERS in file:
                events = read_lstchain(file, role != "observed")
            elif DL1_SUBARRAY_TRIGGER_TABLE in file:
                events = _read_tables(file, role, options)
            else:
                return Table()
        except tables.HDF5ExtError as error:
            raise InputError(f"'{path}' is damaged or incomplete. Write it again.") from error
    if role == "observed" or not len(events):
        return events
    if "primary" not in events.colnames:
        raise InputError(
            f"'{path}' has no simulated showers, so it cannot be {role}. "
            "Give observed data as --observed."
        )
    primary, energy = (np.asarray(events[name]) for name in ("primary", "true_energy"))
    return events[select_role(primary, energy, role == "signal", str(path))]


def _read_tables(file: tables.File, role: str, options: Options) -> Table:
    trigger = file.get_node(DL1_SUBARRAY_TRIGGER_TABLE).read()
    if len(trigger) == 0:
        return Table()
    events = Table(
        {"obs_id": trigger["obs_id"], "multiplicity": trigger["tels_with_trigger"].sum(axis=1)}
    )
    events["pointing_alt"], events["pointing_az"] = np.rad2deg(event_pointings(file, trigger)).T
    if role != "observed" and SIMULATION_SHOWER_TABLE in file:
        truth = _read_aligned(file, SIMULATION_SHOWER_TABLE, trigger)
        for name, unit in _TRUTH.items():
            events[name] = _values(truth, name, unit) if name in truth.colnames else np.nan
        events["primary"] = np.asarray(truth["true_shower_primary_id"])
    for group, quantities in _GROUPS.items():
        where = f"{DL2_SUBARRAY_GROUP}/{group}"
        nodes = file.list_nodes(where, "Table") if where in file else []
        for node in nodes:
            table = _read_aligned(file, node._v_pathname, trigger)
            if checksum := table.meta.get(MODEL_ATTRIBUTE):
                events.meta.setdefault("models", {})[node.name] = str(checksum)
            _add_reconstruction(events, table, node.name, quantities)
    if not prefixes_with("size", events):
        events.update(size_and_distance(file, trigger, options))
    return events[is_shower(trigger["event_type"])]


def _read_aligned(file: tables.File, node: str, trigger: np.ndarray) -> Table:
    table = read_table(file, node)
    if not all(np.array_equal(table[key], trigger[key]) for key in ("obs_id", "event_id")):
        raise InputError(
            f"In '{file.filename}' the {len(table)} rows of {node} are not the {len(trigger)} "
            "events of the trigger table. A job may have been killed: write the file again."
        )
    return table


def _add_reconstruction(
    events: Table, table: Table, prefix: str, quantities: dict[str, tuple[str, str]]
) -> None:
    table.rename_columns(table.colnames, [c.removeprefix(f"{prefix}_") for c in table.colnames])
    valid = np.asarray(table["is_valid"], dtype=bool) if "is_valid" in table.colnames else True
    for quantity, (suffix, unit) in quantities.items():
        if suffix in table.colnames:
            values = _values(table, suffix, unit)
            events[f"{quantity}/{prefix}"] = np.where(valid & np.isfinite(values), values, np.nan)
    for name, unit in _EXTRAS.items():
        if name in table.colnames and f"{name}/{prefix}" not in events.colnames:
            events[f"{name}/{prefix}"] = _values(table, name, unit)
    if "trained_on" in table.colnames:
        name = f"trained_on/{prefix}"
        events[name] = np.asarray(table["trained_on"], dtype=bool) | events.columns.get(name, False)


def _values(table: Table, name: str, unit: str) -> np.ndarray:
    column = table[name]
    values: np.ndarray = np.ma.filled(np.ma.asarray(column.data, dtype=float), np.nan)
    return column.unit.to(unit, values) if unit and column.unit else values
