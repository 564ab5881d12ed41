"""Event weights that turn the simulated spectra into those of the sky."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import astropy.units as u
import numpy as np
import tables
from astropy.table import QTable, Table
from ctapipe.io import read_table
from pyirf import spectral
from pyirf.simulations import SimulatedEventsInfo

from ..errors import InputError

_RUNS = "/configuration/simulation/run"
_SETTINGS = {
    "energy_range_min": u.TeV,
    "energy_range_max": u.TeV,
    "max_scatter_range": u.m,
    "spectral_index": u.one,
    "min_viewcone_radius": u.deg,
    "max_viewcone_radius": u.deg,
}
_ROUNDING = 1e-5  # energies and their limits are stored in single precision


def spectral_weights(events: Table, paths: Sequence[Path]) -> np.ndarray:
    """Events an hour that each simulated event stands for.

    Gammas follow pyirf's ``CRAB_HEGRA``, electrons its ``IRFDOC_ELECTRON_SPECTRUM``, and protons
    and nuclei together its ``IRFDOC_PROTON_SPECTRUM``. Runs may differ in their settings.

    Parameters
    ----------
    events : astropy.table.Table
        From `~ctapipe_gnn.evaluation.events.read_events`.
    paths : sequence of pathlib.Path
        The files that were read.

    Returns
    -------
    numpy.ndarray
    """
    species = np.abs(events["primary"])
    weights = np.zeros(len(events))
    for mask, target, diffuse in [
        (species == 0, spectral.CRAB_HEGRA, False),
        (species == 1, spectral.IRFDOC_ELECTRON_SPECTRUM, True),
        (species > 1, spectral.IRFDOC_PROTON_SPECTRUM, True),
    ]:
        if mask.any():
            part = events["file", "obs_id", "true_energy"][mask]
            energy = np.asarray(part["true_energy"]) * u.TeV
            thrown = _thrown(part, paths, diffuse)
            # Weights do not add over runs, but the simulated fluxes do.
            share = sum(_share(energy, target, settings, n) for settings, n in thrown.items())
            if not np.all(share > 0):
                raise InputError(
                    f"True energies in '{paths[part['file'][np.argmin(share)]]}' lie outside its "
                    "simulated range, so they cannot be weighted. Leave out --weighted."
                )
            weights[mask] = 1 / share
    return weights


def _thrown(events: Table, paths: Sequence[Path], diffuse: bool) -> Counter:
    """The number of thrown showers for each combination of settings."""
    thrown: Counter = Counter()
    for index in np.unique(events["file"]):
        with tables.open_file(paths[index]) as file:
            runs = read_table(file, _RUNS, table_cls=QTable) if _RUNS in file else None
        obs_ids = events["obs_id"][events["file"] == index]
        if runs is None or not np.isin(obs_ids, runs["obs_id"]).all():
            raise InputError(
                f"'{paths[index]}' lacks the simulation settings of its runs, which the weights "
                "need. Leave out --weighted."
            )
        runs = runs[np.isin(runs["obs_id"], obs_ids)]
        settings = np.transpose([u.Quantity(runs[k]).to_value(v) for k, v in _SETTINGS.items()])
        for (low, high, radius, slope, *cone), run in zip(settings.tolist(), runs):
            if not (slope < -1 and high > low and radius > 0 and (cone[1] > cone[0]) >= diffuse):
                raise InputError(
                    f"Run {run['obs_id']} of '{paths[index]}' cannot be weighted: that needs a "
                    "power law steeper than 1/E, and a diffuse background. Leave out --weighted."
                )
            key = low, high, radius, slope, *(cone if diffuse else (0, 0))
            thrown[key] += int(run["n_showers"]) * int(run["shower_reuse"])
    return thrown


def _share(
    energy: u.Quantity, target: spectral.PowerLaw, settings: tuple[float, ...], n_showers: int
) -> np.ndarray:
    """The simulated flux of some runs, as a share of the target's."""
    low, high, radius, slope, inner, outer = settings
    info = SimulatedEventsInfo(
        n_showers, low * u.TeV, high * u.TeV, radius * u.m, slope, inner * u.deg, outer * u.deg
    )
    simulated = spectral.PowerLaw.from_simulation(info, 1 * u.h)
    inside = (energy.value >= low * (1 - _ROUNDING)) & (energy.value <= high * (1 + _ROUNDING))
    return inside / spectral.calculate_event_weights(energy, target, simulated)
