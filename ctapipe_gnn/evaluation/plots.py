"""The plots of the report. Each draws on the given axes, or the current ones, and returns them."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
from astropy.table import Table
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.container import Container
from numpy.typing import ArrayLike

from .metrics import Roc, quality_factor

#: In squared points: what the dots of a camera map cover together.
_MAP_AREA = 42_000


def plot_roc(curves: Mapping[str, Roc], ax: Axes | None = None) -> Axes:
    """Passing background, on a logarithmic axis, against gamma efficiency.

    Parameters
    ----------
    curves : mapping of str to Roc
        The `~ctapipe_gnn.evaluation.metrics.roc_curve` of each classifier.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = ax or plt.gca()
    drawn = {}
    for name, curve in curves.items():
        passing = np.where(curve.passing > 0, curve.passing, np.nan)
        drawn[f"{name}, AUROC {curve.area():.4f}"] = ax.plot(curve.efficiency, passing)[0]
    ax.set(xlabel="Gamma efficiency", ylabel="Background passing", yscale="log", xlim=(0, 1))
    return _finish(ax, drawn)


def plot_quality_factor(
    curves: Mapping[str, Roc], ax: Axes | None = None, min_passing: float = 0.0
) -> Axes:
    """The quality factor against gamma efficiency.

    Parameters
    ----------
    curves : mapping of str to Roc
    ax : matplotlib.axes.Axes, optional
    min_passing : float
        Where a smaller share of the background passes, nothing is drawn: the last few events
        make peaks by chance.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = ax or plt.gca()
    drawn = {}
    for name, curve in curves.items():
        quality = np.where(curve.passing >= min_passing, quality_factor(*curve), np.nan)
        drawn[name] = ax.plot(curve.efficiency, quality)[0]
    ax.set(xlabel="Gamma efficiency", ylabel="Quality factor", xlim=(0, 1), ylim=(0, None))
    return _finish(ax, drawn)


def plot_distributions(
    samples: Mapping[str, ArrayLike],
    bins: ArrayLike,
    weights: Mapping[str, ArrayLike | None] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of each sample in each bin, on a logarithmic axis.

    Parameters
    ----------
    samples : mapping of str to array_like
        Values, such as the gammaness of each class. NaN does not count.
    bins : array_like
        Edges.
    weights : mapping of str to array_like, optional
        For those samples that have weights.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = ax or plt.gca()
    drawn = {}
    for name, values in samples.items():
        valid, weight = np.isfinite(values), (weights or {}).get(name)
        weight = np.ones(valid.sum()) if weight is None else np.asarray(weight)[valid]
        counts, edges = np.histogram(np.asarray(values)[valid], bins, weights=weight)
        drawn[name] = ax.stairs(counts / weight.sum(), edges, linewidth=1.5)
    ax.set(ylabel="Share in bin", yscale="log")
    return _finish(ax, drawn)


def plot_binned(tables: Mapping[str, Table], column: str, ax: Axes | None = None) -> Axes:
    """A figure in bins on a logarithmic axis, such as AUROC or a resolution against energy.

    Parameters
    ----------
    tables : mapping of str to astropy.table.Table
        For each reconstructor, the bins' ``low`` and ``high`` and the column.
    column : str
        What to draw. ``<column>_error`` gives error bars and ``<column>_is_limit`` arrows.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = ax or plt.gca()
    drawn = {}
    for name, table in tables.items():
        low, high = np.asarray(table["low"]), np.asarray(table["high"])
        centre = np.sqrt(low * high)
        drawn[name] = _points(ax, centre, table, column, [centre - low, high - centre])
    ax.set(xscale="log", ylabel=column)
    return _finish(ax, drawn)


def plot_by_multiplicity(tables: Mapping[str, Table], column: str, ax: Axes | None = None) -> Axes:
    """As `plot_binned`, for bins of ``low <= number of telescopes < high``."""
    ax = ax or plt.gca()
    drawn = {}
    for name, table in tables.items():
        drawn[name] = _points(ax, np.arange(len(table)), table, column)
        ax.set_xticks(range(len(table)), [multiplicity_label(r["low"], r["high"]) for r in table])
    ax.set(xlabel="Triggered telescopes", ylabel=column, xmargin=0.15)
    return _finish(ax, drawn)


def plot_migration(table: Table, ax: Axes | None = None) -> Axes:
    """The rows of one reconstructor in the report's table ``migration``."""
    ax = ax or plt.gca()
    edges = np.unique([table[name] for name in ("low", "high", "reco_low", "reco_high")])
    shares = np.full((len(edges) - 1,) * 2, np.nan)
    shares[edges.searchsorted(table["reco_low"]), edges.searchsorted(table["low"])] = table["share"]
    mesh = ax.pcolormesh(edges, edges, shares, vmin=0, vmax=1, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="Share of the true energy's gammas")
    ax.plot(edges[[0, -1]], edges[[0, -1]], color="grey", linewidth=0.8)
    ax.set(xscale="log", yscale="log", xlabel="True energy / TeV", ylabel="Reconstructed / TeV")
    return ax


def plot_noise_map(
    positions: np.ndarray, noise: np.ndarray, limits: tuple[float, float], ax: Axes | None = None
) -> Axes:
    """A camera's pixels, with ``positions`` as (2, n), coloured by their noise; red for NaN."""
    ax = ax or plt.gca()
    colours = plt.get_cmap("viridis").with_extremes(bad="red")
    style: dict = dict(cmap=colours, plotnonfinite=True, linewidths=0, rasterized=True)
    dots = ax.scatter(
        positions[0],
        positions[1],
        s=_MAP_AREA / len(noise),
        c=noise,
        norm=LogNorm(*limits),
        **style,
    )
    ax.figure.colorbar(
        dots, ax=ax, label="Noise / p.e.", format="%.1f"
    ).ax.yaxis.set_minor_formatter("{x:.1f}")
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def multiplicity_label(low: float, high: float) -> str:
    """The whole numbers with ``low <= n < high``, as text."""
    if np.isinf(high):
        return f"{low:g}+"
    return f"{low:g}" if high - low == 1 else f"{low:g}–{high - 1:g}"


def _points(
    ax: Axes, x: np.ndarray, table: Table, column: str, width: ArrayLike | None = None
) -> Container:
    y = np.asarray(table[column])
    limit = np.asarray(table.columns.get(f"{column}_is_limit", np.zeros(len(y), dtype=bool)))
    error = np.asarray(table.columns.get(f"{column}_error", np.zeros(len(y))))
    error = np.where(limit, 0.4 * y, np.nan_to_num(error))
    return ax.errorbar(x, y, error, width, "o", uplims=limit, markersize=4, linewidth=1)


def _finish(ax: Axes, drawn: Mapping[str, Artist | Container]) -> Axes:
    ax.grid(alpha=0.3)
    # Names come from files: as labels, matplotlib would hide "_a" and typeset "$a$".
    legend = ax.legend(drawn.values(), ["-"] * len(drawn), fontsize="small")
    for text, name in zip(legend.get_texts(), drawn):
        text.set(text=name, parse_math=False)
    return ax
