"""The report's part on gamma/hadron separation."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from ..errors import InputError
from . import metrics
from .binning import angle_bins, log_bins
from .events import prefixes_with
from .options import Options
from .sample import best_column, origin

EFFICIENCIES = {"50": 0.5, "80": 0.8}
MIN_SHOWERS = 10
"""A bin needs this many showers of each class: the bootstrap says little about fewer."""

_CUT_EFFICIENCIES = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
_MULTIPLICITIES = [1, 2, 3, 4, 5, 6, 8, 12, 20, np.inf]


class Axis(NamedTuple):
    """What the events are binned by: a reconstructed energy, or else the size."""

    column: str
    label: str
    unit: str
    band_edge: float

    def bands(self) -> dict[str, tuple[float, float]]:
        """The low and the high band, by name."""
        edge = f"{self.band_edge:g} {self.unit}"
        return {f"below {edge}": (0, self.band_edge), f"above {edge}": (self.band_edge, np.inf)}


def choose_axis(
    samples: Sequence[Table], classifiers: Sequence[str], options: Options, notes: list[str]
) -> Axis | None:
    """The quantity to bin by, the same for all classifiers."""
    energy = best_column("energy", samples, classifiers)
    if options.energy_prefix:
        energy = f"energy/{options.energy_prefix}"
        known = prefixes_with("energy", *samples)
        if options.energy_prefix not in known or not all((s[energy] > 0).any() for s in samples):
            raise InputError(
                f"'{options.energy_prefix}' has no valid energies in both classes. "
                f"The energies that all files hold are: {known}."
            )
    if energy:
        axis = Axis(energy, "Reconstructed energy", "TeV", options.band_edge_tev)
        notes.append(f"Bins and bands use the energy from {origin(energy)}.")
    elif size := best_column("size", samples, classifiers):
        axis = Axis(size, "Size", "p.e.", float(f"{np.nanmedian(samples[0][size]):.2g}"))
        notes.append(
            f"The files have no reconstructed energy, so bins and bands use the size from "
            f"{origin(size)}. The bands meet near the median size of the gammas."
        )
    else:
        notes.append("The files have neither reconstructed energy nor size: no bins and no bands.")
        return None
    if lacking := sum(np.count_nonzero(~(events[axis.column] > 0)) for events in samples):
        notes.append(f"{lacking:,} compared events lack that value and are in no bin or band.")
    return axis


def in_range(samples: Sequence[Table], column: str, low: float, high: float) -> list[Table]:
    """The events of each sample with a positive value and ``low <= column < high``."""
    return [e[(e[column] > 0) & (e[column] >= low) & (e[column] < high)] for e in samples]


def curve(samples: Sequence[Table], column: str) -> metrics.Roc:
    """The weighted ROC curve of a column of the signal and background events."""
    signal, background = samples
    return metrics.roc_curve(
        signal[column], background[column], signal["weight"], background["weight"]
    )


def classifier_figures(
    selected: dict[str, list[Table]],
    classifiers: Sequence[str],
    axis: Axis | None,
    options: Options,
) -> Table:
    """AUROC, passing background and quality factor, in a row for each subset and classifier.

    Parameters
    ----------
    selected : dict
        The signal and the background events of each selection.
    classifiers : sequence of str
    axis : Axis or None
    options : Options

    Returns
    -------
    astropy.table.Table
        Its columns are described in :doc:`/evaluation`.
    """
    rows = []
    best = max(classifiers, key=lambda p: curve(selected["all"], f"gammaness/{p}").area())
    for selection, samples in selected.items():
        for subset, low, high, part in _subsets(samples, axis, options):
            showers = [len(np.unique(events["shower"])) for events in part]
            if min(showers) < (1 if subset == "total" else MIN_SHOWERS):
                continue
            where = {"selection": selection, "subset": subset, "low": low, "high": high}
            counts = {"n_signal": len(part[0]), "n_background": len(part[1])}
            results = {prefix: _figures(part, prefix, options) for prefix in classifiers}
            for prefix, (figures, aurocs) in results.items():
                gap = {
                    "auroc_gap": figures["auroc"] - results[best][0]["auroc"],
                    "auroc_gap_error": _spread(aurocs - results[best][1]),
                }
                rows.append({"prefix": prefix, **where, **counts, **figures, **gap})
    return Table(rows)


def cut_figures(selected: dict[str, list[Table]], classifiers: Sequence[str]) -> Table:
    """The gammaness cut that keeps each share of the gammas, and the background that passes it."""
    rows = []
    for selection, samples in selected.items():
        for prefix in classifiers:
            roc = curve(samples, column := f"gammaness/{prefix}")
            for efficiency in _CUT_EFFICIENCIES:
                cut = _cut_at(samples[0], column, efficiency)
                passing = float(roc.passing_at(efficiency)) if np.isfinite(cut) else np.nan
                where = dict(prefix=prefix, selection=selection, efficiency=efficiency)
                rows.append(dict(where, cut=cut, passing=passing))
    return Table(rows)


def _cut_at(gammas: Table, column: str, efficiency: float) -> float:
    """NaN where too few gammas have a score."""
    scores = np.nan_to_num(np.asarray(gammas[column]), nan=-np.inf)
    cut = np.quantile(scores, 1 - efficiency, weights=gammas["weight"], method="inverted_cdf")
    return float(cut) if np.isfinite(cut) else np.nan


def class_similarity(samples: Sequence[Table], columns: Sequence[str]) -> Table:
    """For each column: the medians of both classes, and the AUROC of that column alone."""
    rows = []
    for column in columns:
        valid = in_range(samples, column, 0, np.inf)
        signal, background = (
            np.quantile(np.asarray(e[column]), 0.5, weights=e["weight"], method="inverted_cdf")
            for e in valid
        )
        rows.append(
            {
                "quantity": column.partition("/")[0],
                "signal_median": signal,
                "background_median": background,
                "auroc": curve(valid, column).area(),
            }
        )
    return Table(rows)


def _subsets(
    samples: Sequence[Table], axis: Axis | None, options: Options
) -> Iterator[tuple[str, float, float, Sequence[Table]]]:
    yield "total", np.nan, np.nan, samples
    ranges = [("multiplicity", "multiplicity", edges) for edges in pairwise(_MULTIPLICITIES)]
    ranges += [(column, column, (low, high)) for column, low, high in angle_bins(samples[0])]
    if axis:
        ranges += [("band", axis.column, edges) for edges in axis.bands().values()]
        bins = log_bins(samples[0][axis.column], options.bins_per_decade)
        ranges += [("bin", axis.column, edges) for edges in pairwise(bins)]
    for subset, column, (low, high) in ranges:
        yield subset, float(low), float(high), in_range(samples, column, low, high)


def _figures(
    samples: Sequence[Table], prefix: str, options: Options
) -> tuple[dict[str, Any], np.ndarray]:
    signal, background = samples
    column = f"gammaness/{prefix}"
    roc = curve(samples, column)
    drawn = metrics.bootstrap(
        *(events[name] for name in (column, "shower", "weight") for events in samples),
        efficiencies=list(EFFICIENCIES.values()),
        samples=options.samples,
        seed=options.seed,
    )
    figures: dict[str, Any] = {"auroc": roc.area(), "auroc_error": _spread(drawn.auroc)}
    reach = np.average(np.isfinite(signal[column]), weights=signal["weight"])
    for (name, efficiency), passed in zip(EFFICIENCIES.items(), drawn.passing):
        # No cut reaches an efficiency above the share of gammas that have a score.
        passing = float(roc.passing_at(efficiency)) if efficiency <= reach else np.nan
        error = _spread(passed) if passing > 0 else np.nan
        if is_limit := passing == 0:
            passing = metrics.passing_limit(background["shower"], background["weight"])
        figures |= {
            f"cut_{name}": _cut_at(signal, column, efficiency),
            f"passing_{name}": passing,
            f"passing_{name}_error": error,
            f"passing_{name}_is_limit": is_limit,
            f"quality_{name}": float(metrics.quality_factor(efficiency, passing)),
        }
    return figures, drawn.auroc


def _spread(samples: np.ndarray) -> float:
    samples = samples[np.isfinite(samples)]
    return float(samples.std(ddof=1)) if len(samples) > 1 else np.nan
