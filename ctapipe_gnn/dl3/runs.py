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
from ..io.tracks import EARLIEST_TIME

_CHUNK_EVENTS = 200_000
_EVENT = np.dtype(
    [("event_id", "u8"), ("multiplicity", "i2")]
    + [(name, "f8") for name in ("time", "gammaness", "energy", "alt", "az")]
)
#: The pointing is altitude and azimuth in rad; NaN where it is unknown, or the time is a guess.
#: A model has refused the events that it selected and left unscored.
_SHOWER = np.dtype(
    [("time", "f8"), ("pointing", "f8", 2), ("is_selected", "?"), ("is_refused", "?")]
)


class Prefixes(NamedTuple):
    """Of the three results; None where the file and the cuts are to tell."""

    gammaness: str
    energy: str | None
    geometry: str | None


class Run(NamedTuple):
    obs_id: int
    #: `_SHOWER` of all triggers but calibration events, by rising time
    showers: np.ndarray
    #: those that pass the quality criteria, in TeV and degrees
    events: np.ndarray
    location: EarthLocation
    array_name: str

    def during(self, intervals: np.ndarray) -> Run:
        """The part within these (n, 2) starts and stops."""

        def part(rows: np.ndarray) -> np.ndarray:
            n_started = intervals[:, 0].searchsorted(rows["time"], "right")
            return rows[n_started > intervals[:, 1].searchsorted(rows["time"])]

        return self._replace(showers=part(self.showers), events=part(self.events))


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
    showers, events = [np.empty(0, _SHOWER)], [np.empty(0, _EVENT)]
    for path in files:
        with naming(path), reading(), TableLoader(path, focal_length_choice="EQUIVALENT") as loader:
            trigger = (node := loader.h5file.get_node(paths.DL1_SUBARRAY_TRIGGER_TABLE)).read()
            wanted = (trigger["obs_id"] == obs_id) & is_shower(trigger["event_type"])
            own, subarray = np.zeros(len(trigger), _SHOWER), loader.subarray
            own["time"], own["pointing"] = read_times(node), event_pointings(loader.h5file, trigger)
            for rows, table in _chunks(loader, wanted):
                named = _choose_prefixes(table, prefixes, quality)
                own["is_selected"][rows], own["is_refused"][rows] = _verdicts(table, named)
                found = _events(table, own["time"][rows], named)
                is_usable = wanted[rows] & np.isfinite(own["pointing"][rows, 0])
                events.append(found[is_usable & _passes(table, found, quality)])
            showers.append(_with_guessed_times(own[wanted]))
    joined = np.sort(np.concatenate(events), order="time")
    if len(np.unique(joined["event_id"])) < len(joined):
        raise InputError(f"The inputs hold events of run {obs_id} twice. Give each file once.")
    every = np.concatenate(showers)
    about = subarray.reference_location, subarray.name
    return Run(obs_id, every[np.argsort(every["time"], kind="stable")], joined, *about)


def _chunks(loader: TableLoader, wanted: np.ndarray) -> Iterator[tuple[slice, Table]]:
    for start in range(int(wanted.argmax()), len(wanted), _CHUNK_EVENTS):
        if wanted[rows := slice(start, start + _CHUNK_EVENTS)].any():
            table = loader.read_subarray_events(start, rows.stop, dl2=True, observation_info=True)
            yield rows, table


def _with_guessed_times(showers: np.ndarray) -> np.ndarray:
    """A shower without a time came between its neighbours in the file, if any has one."""
    has_time, rows = showers["time"] > EARLIEST_TIME, np.arange(len(showers))
    if not has_time.any():
        return showers[:0]
    showers["time"] = np.interp(rows, rows[has_time], showers["time"][has_time])
    showers["pointing"][~has_time] = np.nan
    return showers


def _verdicts(table: Table, prefixes: Prefixes) -> np.ndarray:
    """Which events any of the networks in use has selected, and which refused."""
    verdicts = np.zeros((2, len(table)), bool)
    for prefix in (name for name in prefixes if f"{name}_mismatch" in table.colnames):
        is_valid, is_outside = (
            np.asarray(table[f"{prefix}_{n}"]) for n in ("is_valid", "mismatch")
        )
        verdicts |= [is_valid | is_outside, is_outside & ~is_valid]
    return verdicts


def _events(table: Table, seconds: np.ndarray, prefixes: Prefixes) -> np.ndarray:
    events = np.zeros(len(table), _EVENT)
    events["event_id"], events["time"] = table["event_id"], seconds
    events["gammaness"] = table[f"{prefixes.gammaness}_prediction"]
    events["energy"] = table[f"{prefixes.energy}_energy"].quantity.to_value(u.TeV)
    for name in ("alt", "az"):
        events[name] = table[f"{prefixes.geometry}_{name}"].quantity.to_value(u.deg)
    used = [table[n] for prefix in prefixes if (n := f"{prefix}_telescopes") in table.colnames]
    events["multiplicity"] = np.sum(used or [table["tels_with_trigger"]], axis=2).min(axis=0)
    return events


def _passes(table: Table, events: np.ndarray, quality: QualityQuery) -> np.ndarray:
    try:
        passed = np.asarray(quality.get_table_mask(table))
    except ExpressionError as error:
        raise InputError(
            f"The cuts' criteria do not fit it ({error}). Score it as the simulations were."
        ) from error
    return passed & np.isfinite(sum(events[name] for name in ("gammaness", "energy", "alt", "az")))


def _choose_prefixes(table: Table, given: Prefixes, quality: QualityQuery) -> Prefixes:
    energy = _prefix(table, "energy", "--energy-prefix", given.energy, quality)
    geometry = _prefix(table, "alt", "--geometry-prefix", given.geometry, quality)
    gammaness = _prefix(table, "prediction", "the cuts' classifier", given.gammaness, quality)
    return Prefixes(gammaness, energy, geometry)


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
