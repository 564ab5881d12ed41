"""Which plots each section of the page shows."""

from collections.abc import Iterator, Sequence

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..nights.changes import DEAD_NOISE
from . import plots
from .binning import log_bins
from .classification import MIN_SHOWERS, curve, in_range
from .nights import Camera
from .report import Report

Panels = Iterator[tuple[str, Axes]]
"""Plots, each with its caption."""

MAX_MAPPED = 40
"""Cameras beyond this many get no maps, which would make the page large."""

_CLASS_LABELS = {"size": "Size / p.e.", "energy": "Reconstructed energy / TeV"}
_FIGURES = {
    "auroc": ("AUROC", "linear"),
    "passing_50": ("Passing at 50 % efficiency", "log"),
    "passing_80": ("Passing at 80 % efficiency", "log"),
}
_RESOLUTIONS = [
    ("energy", "bias", "Energy bias", "Median of E / E_true − 1"),
    ("energy", "resolution", "Energy resolution", "68 % of |E / E_true − 1|"),
    ("direction", "resolution", "Angular resolution", "68 % containment / deg"),
]


def rows_of(table: Table, selection: str, subset: str) -> Table:
    """The rows of a table of figures that belong to one selection and subset."""
    return table[(table["selection"] == selection) & (table["subset"] == subset)]


def separation_panels(report: Report, selection: str) -> Panels:
    """ROC curves, the quality factor, and the figures in bins."""
    samples, axis, table = report.selected[selection], report.axis, report.tables["classifiers"]
    curves = {prefix: curve(samples, f"gammaness/{prefix}") for prefix in report.classifiers}
    yield "ROC curves", plots.plot_roc(curves, _axes())
    for name, (low, high) in axis.bands().items() if axis else ():
        if axis and low in rows_of(table, selection, "band")["low"]:
            band = in_range(samples, axis.column, low, high)
            in_band = {prefix: curve(band, f"gammaness/{prefix}") for prefix in report.classifiers}
            yield f"ROC curves {name}", plots.plot_roc(in_band, _axes())
    if axis and (binned := _by_prefix(rows_of(table, selection, "bin"))):
        for column, (label, scale) in _FIGURES.items():
            ax = plots.plot_binned(binned, column, _axes())
            ax.set(xlabel=f"{axis.label} / {axis.unit}", ylabel=label, yscale=scale)
            yield f"{label} by {axis.column.partition('/')[0]}", ax
    least = MIN_SHOWERS / len(samples[1])
    yield "Quality factor", plots.plot_quality_factor(curves, _axes(), least)
    if binned := _by_prefix(rows_of(table, selection, "multiplicity")):
        for column in ("auroc", "passing_80"):
            label, scale = _FIGURES[column]
            ax = plots.plot_by_multiplicity(binned, column, _axes())
            ax.set(ylabel=label, yscale=scale)
            yield f"{label} by multiplicity", ax


def gammaness_panels(report: Report) -> Panels:
    """The scores of both classes, for each classifier."""
    for prefix in report.classifiers:
        column, samples = f"gammaness/{prefix}", report.selected["all"]
        values = np.concatenate([[0, 1], *(events[column] for events in samples)])
        ax = _classes(samples, column, np.linspace(np.nanmin(values), np.nanmax(values), 51))
        ax.set_xlabel("Gammaness")
        yield f"Gammaness of {prefix}", ax


def class_panels(report: Report) -> Panels:
    """Size and reconstructed energy of both classes."""
    samples = report.selected["all"]
    for column in report.class_columns:
        ax = _classes(samples, column, log_bins(np.concatenate([e[column] for e in samples]), 10))
        label = _CLASS_LABELS[column.partition("/")[0]]
        ax.set(xlabel=label, xscale="log")
        yield label.partition(" /")[0], ax


def resolution_panels(report: Report, selection: str) -> Panels:
    """Energy bias and both resolutions against true energy."""
    for name, column, caption, label in _RESOLUTIONS:
        if name in report.tables and len(rows := rows_of(report.tables[name], selection, "bin")):
            ax = plots.plot_binned(_by_prefix(rows), column, _axes())
            ax.set(xlabel="True energy / TeV", ylabel=label)
            if column == "resolution":
                ax.set_ylim(bottom=0)
            yield f"{caption}, {selection} gammas", ax


def migration_panels(report: Report) -> Panels:
    """Reconstructed against true energy."""
    for prefix, rows in _by_prefix(report.tables["migration"]).items():
        yield f"Energy migration of {prefix}", plots.plot_migration(rows, _axes())


def observed_panels(report: Report) -> Panels:
    """Each quantity in simulation and in data."""
    for each in report.comparisons:
        both, ax = np.r_[each.simulated, each.observed], _axes()
        if each.name == "size":
            bins = log_bins(both, 10)
            ax.set_xscale("log")
        else:
            bins = np.histogram_bin_edges(both, 40)
        samples = {"simulated protons": each.simulated, "observed": each.observed}
        plots.plot_distributions(samples, bins, {"simulated protons": each.weight}, ax)
        unit = " / p.e." if each.name in ("noise", "size") else ""
        caption = each.name[0].upper() + each.name[1:]
        ax.set_xlabel(caption + unit, parse_math=False)
        yield caption, ax


def camera_panels(camera: Camera) -> Panels:
    """Maps of noise and dead pixels: observed, and simulated before and after matching."""
    states = {"Observed": camera.observed.state, "Simulated": camera.simulated}
    states |= {"Simulated, after matching": camera.matched} if camera.matched else {}
    positions, noises = camera.pixel_positions(), [state["noise"] for state in states.values()]
    for caption, state in states.items() if np.isfinite(noises).all() else ():
        ax = Figure(figsize=(4.4, 3.5)).add_axes((0.02, 0.02, 0.9, 0.96))
        noise, is_dead = state["noise"] * state.pixels["noise"], state.pixels["noise"] < DEAD_NOISE
        limits = 0.8 * min(noises), 2.5 * max(noises)
        plots.plot_noise_map(positions, np.where(is_dead, np.nan, noise), limits, ax)
        yield f"{caption}: noise, and dead pixels in red", ax


def _axes() -> Axes:
    # Fixed margins: a layout engine would draw every figure twice.
    return Figure(figsize=(4.8, 3.5)).add_axes((0.18, 0.15, 0.78, 0.82))


def _by_prefix(rows: Table) -> dict[str, Table]:
    return {prefix: rows[rows["prefix"] == prefix] for prefix in rows["prefix"].tolist()}


def _classes(samples: Sequence[Table], column: str, bins: np.ndarray) -> Axes:
    named = dict(zip(("gammas", "background"), samples))
    values, weights = ({name: e[key] for name, e in named.items()} for key in (column, "weight"))
    return plots.plot_distributions(values, bins, weights, _axes())
