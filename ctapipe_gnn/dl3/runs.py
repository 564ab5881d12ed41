"""The events of observed DL2 files, by run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import astropy.units as u
import numpy as np
import tables
from astropy.coordinates import EarthLocation
from astropy.table import Table
from ctapipe.core import QualityQuery
from ctapipe.core.expression_engine import ExpressionError
from ctapipe.io import TableLoader
from ctapipe.io import hdf5dataformat as paths

from ..core.files import check_input
from ..errors import InputError
from ..evaluation.pointing import event_pointings
from ..io.faults import naming, reading
from ..io.pointing import read_times
from ..io.reader import is_shower

_CHUNK_EVENTS = 200_000
_EVENT = np.dtype(
    [("event_id", "u8"), ("multiplicity", "i2")]
    + [(name, "f8") for name in ("time", "gammaness", "energy", "alt", "az")]
)


class Prefixes(NamedTuple):
    """Of the three results; None where the file and the cuts are to tell."""

    gammaness: str
    energy: str | None
    geometry: str | None


class Run(NamedTuple):
    obs_id: int
    #: of all showers: the time in seconds, and (n, 2) altitude and azimuth of the pointing in rad
    times: np.ndarray
    pointing: np.ndarray
    #: those that pass the quality criteria, in TeV and degrees
    events: np.ndarray
    location: EarthLocation
    array_name: str


def files_by_run(inputs: Sequence[Path]) -> dict[int, list[Path]]:
    found: dict[int, list[Path]] = {}
    for path in inputs:
        with naming(path), reading():
            check_input(path)
            with tables.open_file(str(path)) as file:
                if paths.DL2_SUBARRAY_GROUP not in file:
                    raise InputError("It is no DL2 file of ctapipe. Run ctapipe-apply-gnn first.")
                for obs_id in np.unique(
                    file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE).col("obs_id")
                ):
                    found.setdefault(int(obs_id), []).append(path)
    return found


def read_run(obs_id: int, files: Sequence[Path], prefixes: Prefixes, quality: QualityQuery) -> Run:
    """From the files that hold its parts."""
    times, pointings, events = [], [], [np.empty(0, _EVENT)]
    for path in files:
        with naming(path), reading(), TableLoader(path, focal_length_choice="EQUIVALENT") as loader:
            trigger = (node := loader.h5file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE)).read()
            wanted = (trigger["obs_id"] == obs_id) & is_shower(trigger["event_type"])
            seconds, subarray = read_times(node), loader.subarray
            times.append(seconds[wanted])
            pointings.append(event_pointings(loader.h5file, trigger)[wanted])
            events += _passing(loader, wanted, seconds, prefixes, quality)
    joined = np.sort(np.concatenate(events), order="time")
    if len(np.unique(joined["event_id"])) < len(joined):
        raise InputError(f"The inputs hold events of run {obs_id} twice. Give each file once.")
    about = subarray.reference_location, subarray.name
    return Run(obs_id, np.concatenate(times), np.concatenate(pointings), joined, *about)


def _passing(
    loader: TableLoader,
    wanted: np.ndarray,
    seconds: np.ndarray,
    prefixes: Prefixes,
    quality: QualityQuery,
) -> Iterator[np.ndarray]:
    for start in range(int(wanted.argmax()), len(wanted), _CHUNK_EVENTS):
        if not wanted[rows := slice(start, start + _CHUNK_EVENTS)].any():
            continue
        table = loader.read_subarray_events(rows.start, rows.stop, dl2=True, observation_info=True)
        energy = _prefix(table, "energy", "--energy-prefix", prefixes.energy, quality)
        geometry = _prefix(table, "alt", "--geometry-prefix", prefixes.geometry, quality)
        _prefix(table, "prediction", "the cuts' classifier", prefixes.gammaness, quality)
        events = np.zeros(len(table), _EVENT)
        events["event_id"], events["time"] = table["event_id"], seconds[rows]
        events["gammaness"] = table[f"{prefixes.gammaness}_prediction"]
        events["energy"] = table[f"{energy}_energy"].quantity.to_value(u.TeV)
        for name in ("alt", "az"):
            events[name] = table[f"{geometry}_{name}"].quantity.to_value(u.deg)
        used = [
            table[n]
            for p in (prefixes.gammaness, energy, geometry)
            if (n := f"{p}_telescopes") in table.colnames
        ]
        events["multiplicity"] = np.sum(used or [table["tels_with_trigger"]], axis=2).min(axis=0)
        is_known = np.isfinite(
            events["gammaness"] + events["energy"] + events["alt"] + events["az"]
        )
        try:
            passed = quality.get_table_mask(table)
        except ExpressionError as error:
            raise InputError(
                f"The cuts' criteria do not fit it ({error}). Score it as the simulations were."
            ) from error
        yield events[wanted[rows] & is_known & np.asarray(passed)]


def _prefix(
    table: Table, suffix: str, option: str, given: str | None, quality: QualityQuery
) -> str:
    """The given one; else the only one in the file, or the only one that the criteria name."""
    ending = f"_{suffix}"
    names = [
        name for name in table.colnames if name.endswith(ending) and not name.startswith("true_")
    ]
    known = [name.removesuffix(ending) for name in names]
    named = [
        p
        for p, name in zip(known, names)
        if re.search(rf"\b{re.escape(name)}\b", str(quality.quality_criteria))
    ]
    chosen = [given] if given else known if len(known) == 1 else named
    if len(chosen) != 1 or chosen[0] not in known:
        raise InputError(
            f"It has the {suffix} of {known}. Name as {option} the one that made the IRFs."
        )
    return chosen[0]
