"""Energy bias and resolution and angular resolution, through pyirf."""

import astropy.units as u
import numpy as np
from astropy.table import QTable, Table, vstack
from numpy.typing import ArrayLike
from pyirf import benchmarks, utils
from pyirf.benchmarks.energy_bias_resolution import energy_resolution_absolute_68

from .binning import angle_bins, log_bins
from .events import prefixes_with
from .options import Options

MIN_EVENTS = 10
"""A bin needs this many events."""

_EVERYTHING = np.array([0, np.inf])
_ONE_SIGMA = 0.683


def energy_performance(
    true_energy: ArrayLike, energy: ArrayLike, bins: ArrayLike, uncert: ArrayLike = np.nan
) -> Table:
    """Energy bias and resolution in bins of true energy.

    Parameters
    ----------
    true_energy, energy : array_like
        The true and the reconstructed energy of each event, in TeV.
    bins : array_like
        Edges in TeV.
    uncert : array_like, optional
        The half width of each event's 68 % interval, in TeV.

    Returns
    -------
    astropy.table.Table
        ``low``, ``high``, ``n_events``; ``bias``, the median of E / E_true - 1; ``resolution``,
        the 68 % quantile of its absolute value; ``coverage``, the share of intervals that
        hold the truth.
    """
    events = QTable({"true_energy": _tev(true_energy), "reco_energy": _tev(energy)})
    result = benchmarks.energy_bias_resolution(
        events, _tev(bins), resolution_function=energy_resolution_absolute_68
    )
    error = np.abs(events["reco_energy"] - events["true_energy"]).value
    columns = {name: result[name] for name in ("n_events", "bias", "resolution")}
    return _binned(true_energy, bins, error, uncert, columns)


def angular_performance(
    true_energy: ArrayLike, theta: ArrayLike, bins: ArrayLike, uncert: ArrayLike = np.nan
) -> Table:
    """Angular resolution in bins of true energy.

    Parameters
    ----------
    true_energy : array_like
        In TeV.
    theta : array_like
        The angle between the true and the reconstructed direction of each event, in degrees.
    bins : array_like
        Edges in TeV.
    uncert : array_like, optional
        The radius of each event's 68 % region, in degrees.

    Returns
    -------
    astropy.table.Table
        ``low``, ``high``, ``n_events``; ``resolution``, the 68 % containment in degrees;
        ``coverage``, the share of regions that hold the truth.
    """
    events = QTable({"true_energy": _tev(true_energy), "theta": np.asarray(theta) * u.deg})
    result = benchmarks.angular_resolution(events, _tev(bins))
    columns = {"n_events": result["n_events"], "resolution": result["angular_resolution_68"].value}
    return _binned(true_energy, bins, np.asarray(theta), uncert, columns)


def resolution_figures(
    selected: dict[str, list[Table]], quantity: str, options: Options, notes: list[str]
) -> Table:
    """The performance of all reconstructors of a quantity, on the gammas that all reconstructed.

    Parameters
    ----------
    selected : dict
        The events of each selection, the signal first.
    quantity : {"energy", "direction"}
    options : Options
    notes : list of str
        Receives what is left out.

    Returns
    -------
    astropy.table.Table
        Its columns are described in :doc:`/evaluation`.
    """
    column = "energy" if quantity == "energy" else "alt"
    prefixes = _usable(selected["all"][0], column, quantity, notes)
    parts = []
    for selection, (gammas, *_) in selected.items() if prefixes else ():
        valid = {prefix: np.isfinite(gammas[f"{column}/{prefix}"]) for prefix in prefixes}
        events = gammas[np.all(list(valid.values()), axis=0)]
        if len(events) < MIN_EVENTS:
            notes.append(
                f"Fewer than {MIN_EVENTS} of {selection} gammas have the {quantity} from each of "
                f"{', '.join(prefixes)}; that resolution is left out."
            )
            continue
        bins = log_bins(events["true_energy"], options.bins_per_decade)
        subsets: list[tuple] = [("total", events, _EVERYTHING, None), ("bin", events, bins, None)]
        for name, low, high in angle_bins(events):
            own = events[(events[name] >= low) & (events[name] < high)]
            subsets += [(name, own, _EVERYTHING, (low, high))] * (len(own) >= MIN_EVENTS)
        for prefix in prefixes:
            for subset, own, edges, angles in subsets:
                part = _performance(own, quantity, prefix, edges)
                if angles:
                    part["low"], part["high"] = angles
                labels = {"prefix": prefix, "selection": selection, "subset": subset}
                part.add_columns(list(labels.values()), [0, 0, 0], names=list(labels))
                part["n_invalid"] = np.count_nonzero(~valid[prefix])
                parts.append(part[part["n_events"] >= MIN_EVENTS])
    return vstack(parts) if parts else Table()


def migration_figures(gammas: Table, options: Options) -> Table:
    """For each reconstructor and bin of true energy, its share in each reconstructed bin."""
    parts = []
    for prefix in prefixes_with("energy", gammas):
        own = gammas[gammas[f"energy/{prefix}"] > 0]
        energies = np.array([own["true_energy"], own[f"energy/{prefix}"]])
        if len(edges := log_bins(energies, 2 * options.bins_per_decade)):
            counts = np.histogram2d(energies[0], energies[1], [edges, edges])[0]
            true, reco = np.nonzero(counts)
            columns = dict(
                low=edges[true],
                high=edges[true + 1],
                reco_low=edges[reco],
                reco_high=edges[reco + 1],
            )
            shares = dict(
                n_events=counts[true, reco].astype(int),
                share=counts[true, reco] / counts.sum(axis=1)[true],
            )
            parts.append(Table(dict(prefix=[prefix] * len(true), **columns, **shares)))
    return vstack(parts) if parts else Table()


def _usable(gammas: Table, column: str, quantity: str, notes: list[str]) -> list[str]:
    usable = [
        p for p in prefixes_with(column, gammas) if np.isfinite(gammas[f"{column}/{p}"]).any()
    ]
    for kind, _, prefix in (name.partition("/") for name in gammas.colnames):
        if kind == column and prefix not in usable:
            notes.append(
                f"The {quantity} from {prefix} is missing from some files, or valid for no gamma; "
                "it is left out."
            )
    return usable


def _performance(events: Table, quantity: str, prefix: str, bins: ArrayLike) -> Table:
    true_energy = events["true_energy"]
    if quantity == "energy":
        energy = events[f"energy/{prefix}"]
        uncert = events.columns.get(f"energy_uncert/{prefix}", np.nan)
        table, miss = (
            energy_performance(true_energy, energy, bins, uncert),
            energy / true_energy - 1,
        )
        table["bias_error"] = _quantile_errors(events, miss, 0.5, table)
    else:
        alt, az, true_alt, true_az = (
            np.asarray(events[name]) * u.deg
            for name in (f"alt/{prefix}", f"az/{prefix}", "true_alt", "true_az")
        )
        miss = utils.calculate_theta({"reco_alt": alt, "reco_az": az}, true_az, true_alt).value
        uncert = events.columns.get(f"angle_uncert/{prefix}", np.nan)
        table = angular_performance(true_energy, miss, bins, uncert)
    table["resolution_error"] = _quantile_errors(events, np.abs(miss), _ONE_SIGMA, table)
    return table


def _quantile_errors(events: Table, values: ArrayLike, share: float, bins: Table) -> list[float]:
    energy, shower = np.asarray(events["true_energy"]), np.asarray(events["shower"])
    members = ((energy >= low) & (energy < high) for low, high in bins.iterrows("low", "high"))
    return [quantile_error(np.asarray(values)[rows], shower[rows], share) for rows in members]


def quantile_error(values: np.ndarray, shower: np.ndarray, share: float) -> float:
    """The standard error of a quantile, where the events of one shower are not independent."""
    if len(values) < MIN_EVENTS or not np.ptp(shower):
        return np.nan
    is_below = values <= np.quantile(values, share)
    spread = np.linalg.norm(np.bincount(shower, is_below - is_below.mean())) / len(values)
    return float(np.ptp(np.quantile(values, np.clip([share - spread, share + spread], 0, 1))) / 2)


def _binned(
    true_energy: ArrayLike, bins: ArrayLike, error: np.ndarray, uncert: ArrayLike, columns: dict
) -> Table:
    edges, uncert = np.asarray(bins, dtype=float), np.broadcast_to(uncert, error.shape)
    inside, stated = (
        np.histogram(np.asarray(true_energy)[mask], edges)[0]
        for mask in (error <= uncert, np.isfinite(uncert))
    )
    coverage = inside / np.where(stated > 0, stated, np.nan)
    return Table({"low": edges[:-1], "high": edges[1:], **columns, "coverage": coverage})


def _tev(values: ArrayLike) -> u.Quantity:
    return np.asarray(values, dtype=float) * u.TeV
