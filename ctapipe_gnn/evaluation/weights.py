"""Event weights that turn the simulated spectra into those of the sky."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import astropy.units as u
import numpy as np
import tables
from astropy.table import QTable, Table
from ctapipe.io import hdf5dataformat as paths
from ctapipe.io import read_table
from pyirf import spectral
from pyirf.simulations import SimulatedEventsInfo
from pyirf.utils import cone_solid_angle

from ..data.sky import pointing_axes
from ..errors import InputError
from ..io.header import ACTIVITY, header_value
from ..io.layouts.lstchain import content

_ROUNDING = 1e-5  # energies and their limits are stored in single precision
_GAMMA, _ELECTRON, _HADRON = range(3)
_SPECTRA = spectral.CRAB_HEGRA, spectral.IRFDOC_ELECTRON_SPECTRUM, spectral.IRFDOC_PROTON_SPECTRUM
#: sim_telarray numbers an event as this many times its shower, plus its reuse.
_IDS_PER_SHOWER = 100
_CHANCE_OF_EARLY_END = 1e-6


class _Settings(NamedTuple):
    """Of a run, in TeV, m and deg."""

    energy_range_min: float
    energy_range_max: float
    max_scatter_range: float
    spectral_index: float
    min_viewcone_radius: float
    max_viewcone_radius: float


_UNITS = u.TeV, u.TeV, u.m, u.one, u.deg, u.deg


class _Run(NamedTuple):
    file: int
    obs_id: int
    settings: _Settings
    n_showers: int
    #: altitude and azimuth of the view cone's axis in rad; NaN if not stated
    axis: tuple[float, float]


def spectral_weights(events: Table, files: Sequence[Path]) -> np.ndarray:
    """Events an hour that each simulated event stands for.

    Gammas follow pyirf's ``CRAB_HEGRA``, electrons its ``IRFDOC_ELECTRON_SPECTRUM``, and protons
    and nuclei together its ``IRFDOC_PROTON_SPECTRUM``. Runs may differ in their settings.

    Parameters
    ----------
    events : astropy.table.Table
        From `~ctapipe_gnn.evaluation.events.read_events`.
    files : sequence of pathlib.Path
        The files that were read.

    Returns
    -------
    numpy.ndarray
    """
    species, weights = np.minimum(np.abs(events["primary"]), _HADRON), np.zeros(len(events))
    runs = [run for index, path in enumerate(files) for run in _runs_of(path, index)]
    run_of = _run_of_events(events, runs, files)
    for kind, thrown in _thrown(runs, run_of, species, files).items():
        mask = species == kind
        # Weights do not add over runs, but the simulated fluxes do.
        share = _share(events[mask], kind, thrown, runs, run_of[mask])
        if not np.all(share > 0):
            raise InputError(
                f"True energies in '{files[events['file'][mask][np.argmin(share)]]}' lie outside "
                "its simulated range, so they cannot be weighted. Leave out --weighted."
            )
        weights[mask] = 1 / share
    return weights


def _runs_of(path: Path, index: int) -> Iterator[_Run]:
    with tables.open_file(path) as file:
        if content.RUNS in file:
            table = QTable(content.read_runs(file))
        elif paths.SIMULATION_RUN_TABLE in file:
            table = read_table(file, paths.SIMULATION_RUN_TABLE, table_cls=QTable)
            _check_whole(file, table)
        else:
            return
    values = [u.Quantity(table[n]).to_value(unit) for n, unit in zip(_Settings._fields, _UNITS)]
    unknown = np.full(len(table), np.nan) * u.rad
    axes = [table.columns.get(name, unknown).to_value(u.rad) for name in ("min_alt", "min_az")]
    for row, settings, axis in zip(table, np.transpose(values).tolist(), zip(*axes)):
        n_showers = int(row["n_showers"]) * int(row["shower_reuse"])
        yield _Run(index, int(row["obs_id"]), _Settings(*settings), n_showers, axis)


def _check_whole(file: tables.File, runs: Table) -> None:
    """The header counts all showers of a run, even if ``--max-events`` stopped its reading."""
    if not header_value(file, ACTIVITY):
        return
    counted = paths.SHOWER_DISTRIBUTION_TABLE
    is_cut = ~np.isin(
        runs["obs_id"], file.get_node(counted).col("obs_id") if counted in file else []
    )
    # From DL1, ctapipe-process copies that histogram whatever it has read.
    if header_value(file, ACTIVITY) == "ctapipe-process" and paths.SIMULATION_SHOWER_TABLE in file:
        events = file.get_node(paths.SIMULATION_SHOWER_TABLE)
        obs_ids, numbers = events.col("obs_id"), events.col("event_id") // _IDS_PER_SHOWER
        showers = np.unique(numbers[obs_ids == obs_ids[-1]] if len(obs_ids) else numbers)
        if len(showers) and (last := np.flatnonzero(runs["obs_id"] == obs_ids[-1])).size:
            reached = min(1.0, (showers[-1] + 1) / runs["n_showers"][last[0]])
            is_cut[last[0]] |= reached ** len(showers) < _CHANCE_OF_EARLY_END
    if is_cut.any():
        raise InputError(
            f"Run {runs['obs_id'][is_cut][0]} of '{file.filename}' was not read to its end, as "
            "with --max-events, so its number of thrown showers is unknown. Process the whole "
            "run, or leave out --weighted."
        )


def _run_of_events(events: Table, runs: list[_Run], files: Sequence[Path]) -> np.ndarray:
    number = {(run.file, run.obs_id): n for n, run in enumerate(runs)}
    obs_ids, member = np.unique(events["obs_id"], return_inverse=True)
    pairs, member = np.unique(events["file"] * len(obs_ids) + member, return_inverse=True)
    keys = [(file, int(obs_ids[n])) for file, n in zip(*np.divmod(pairs, len(obs_ids)))]
    for file, _ in (key for key in keys if key not in number):
        raise InputError(
            f"'{files[file]}' lacks the simulation settings of its runs, which the weights need. "
            "Leave out --weighted."
        )
    return np.array([number[key] for key in keys])[member]


def _thrown(
    runs: list[_Run], run_of: np.ndarray, species: np.ndarray, files: Sequence[Path]
) -> dict[int, Counter[_Settings]]:
    """For each species, the number of thrown showers for each combination of settings."""
    kinds = [set(np.unique(run_of[species == kind]).tolist()) for kind in range(len(_SPECTRA))]
    settings_of = [{runs[number].settings for number in numbers} for numbers in kinds]
    thrown: dict[int, Counter[_Settings]] = {}
    for number, run in enumerate(runs):
        where = f"Run {run.obs_id} of '{files[run.file]}'"
        own = [kind for kind, numbers in enumerate(kinds) if number in numbers]
        if not own:  # it left no event, and its header does not name the primary
            own = [kind for kind, known in enumerate(settings_of) if run.settings in known]
            own = own or [kind for kind, numbers in enumerate(kinds) if numbers]
            if len(own) > 1:
                raise InputError(f"{where} left no event that tells its primary. Leave it out.")
        low, high, radius, slope, inner, outer = run.settings
        if not (slope < -1 and high > low and radius > 0 and (outer > inner or own == [_GAMMA])):
            raise InputError(
                f"{where} cannot be weighted: that needs a power law steeper than 1/E, and a "
                "diffuse background. Leave out --weighted."
            )
        for kind in own:
            thrown.setdefault(kind, Counter())[run.settings] += run.n_showers
    return thrown


def _share(
    events: Table, kind: int, thrown: Counter[_Settings], runs: list[_Run], run_of: np.ndarray
) -> np.ndarray:
    """The flux simulated at each event's energy, direction and core, as a share of the sky's."""
    inner, outer = np.array([each[-2:] for each in thrown]).T
    is_diffuse = outer > inner
    if is_diffuse.any() and not is_diffuse.all():
        raise InputError(
            "Point-like and diffuse gammas cannot be weighted together. Give one kind."
        )
    energy, (impact, offset) = np.asarray(events["true_energy"]), _places(events, runs, run_of)
    own = np.array([run.settings for run in runs])[run_of]
    total = np.zeros(len(events))
    for settings, n_showers in thrown.items():
        low, high, radius, slope, near, far = settings
        cone = (0, 0) if kind == _GAMMA else (near, far)
        info = SimulatedEventsInfo(
            n_showers, low * u.TeV, high * u.TeV, radius * u.m, slope, *cone * u.deg
        )
        simulated = spectral.PowerLaw.from_simulation(info, 1 * u.h)
        share = 1 / spectral.calculate_event_weights(energy * u.TeV, _SPECTRA[kind], simulated)
        if kind == _GAMMA and far > near:  # the source's flux, spread over all that was simulated
            share *= _solid_angle(inner.min(), outer.max()) / _solid_angle(near, far)
        # An event lies within the limits of its own run, whatever the rounding.
        *_, own_radius, _, own_near, own_far = own.T
        is_outside = (energy < low * (1 - _ROUNDING)) | (energy > high * (1 + _ROUNDING))
        is_outside |= (radius < own_radius) & (impact > radius)
        if far > near:
            is_outside |= ((near > own_near) & (offset < near)) | ((far < own_far) & (offset > far))
        total += np.where(is_outside, 0, share)
    return total


def _places(events: Table, runs: list[_Run], run_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each shower axis's distance from the array's centre in m, and from the cone's axis in deg."""
    direction = pointing_axes(*np.deg2rad([events["true_alt"], events["true_az"]]))[:, 2]
    core = np.column_stack([events["true_core_x"], events["true_core_y"], np.zeros(len(events))])
    axis = np.array([run.axis for run in runs])[run_of].T
    axis = np.where(
        np.isnan(axis), np.deg2rad([events["pointing_alt"], events["pointing_az"]]), axis
    )
    cosine = (direction * pointing_axes(*axis)[:, 2]).sum(axis=1)
    return np.linalg.norm(np.cross(core, direction), axis=1), np.rad2deg(
        np.arccos(cosine.clip(-1, 1))
    )


def _solid_angle(inner_deg: float, outer_deg: float) -> float:
    return (cone_solid_angle(outer_deg * u.deg) - cone_solid_angle(inner_deg * u.deg)).value
