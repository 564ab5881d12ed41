"""Simulation against data: does an observed run look like the simulated protons?"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from ..data.roles import PROTON
from ..data.sky import SAME_AIRMASS, log_airmass
from ..errors import InputError
from .metrics import roc_curve
from .options import Options
from .sample import best_column

MIN_DISTANCE = 0.05
"""Distributions closer than this count as alike, however many events tell them apart."""
MAX_NOISE_CHANGE = 0.1
"""The relative change of the median noise that counts as a mismatch."""

_KOLMOGOROV = 1.95  # exceeded by chance once in a thousand comparisons
_MAX_GRAPH_FILES = 10
_ZENITH = "zenith angle"


@dataclass(frozen=True)
class Comparison:
    """One quantity in simulation and in data."""

    name: str
    simulated: np.ndarray
    observed: np.ndarray
    independent: tuple[int, int]
    """How many independent draws each sample is worth."""
    weight: np.ndarray | None = None
    """Of the simulated values."""

    def figures(self) -> dict[str, object]:
        """Medians, the distance of the distributions, and the verdict."""
        simulated = np.quantile(self.simulated, 0.5, weights=self.weight, method="inverted_cdf")
        observed = np.quantile(self.observed, 0.5, method="inverted_cdf")
        distance = ks_distance(self.simulated, self.observed, self.weight)
        # Noise is so narrowly spread that a harmless shift makes a large distance.
        if self.name == "noise":
            mismatch = abs(observed - simulated) > MAX_NOISE_CHANGE * simulated
        elif self.name == _ZENITH:
            mismatch = not np.mean(_has_partner(self.observed, self.simulated)) > 1 - MIN_DISTANCE
        else:
            chance = _KOLMOGOROV * np.sqrt(sum(1 / n for n in self.independent))
            mismatch = distance > max(MIN_DISTANCE, chance)
        return {
            "quantity": self.name,
            "n_simulated": len(self.simulated),
            "n_observed": len(self.observed),
            "simulated_median": float(simulated),
            "observed_median": float(observed),
            "distance": distance,
            "mismatch": bool(mismatch),
        }


def ks_distance(first: ArrayLike, second: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The largest difference of two cumulative distributions; ``weight`` is for the first."""
    curve = roc_curve(first, second, weight)
    return float(np.abs(curve.efficiency - curve.passing).max())


def protons_of(background: Table) -> Table:
    """The protons of the background; all of it, if it has none."""
    is_proton = background["primary"] == PROTON
    return background[is_proton] if is_proton.any() else background


def at_same_pointing(
    protons: Table, observed: Table, notes: list[str]
) -> tuple[Table, list[Comparison]]:
    """The protons simulated at the observed zenith angles, or all if none is; and the angles."""
    simulated, seen = (90 - np.asarray(events["pointing_alt"]) for events in (protons, observed))
    if not np.isfinite(simulated).any() or not len(seen := seen[np.isfinite(seen)]):
        notes.append("The pointings are not compared: some files have none.")
        return protons, []
    if (is_near := _has_partner(simulated, seen)).any() and not is_near.all():
        notes.append("Only the protons at the observed zenith angles are compared with the data.")
        protons, simulated = protons[is_near], simulated[is_near]
    simulated = simulated[np.isfinite(simulated)]
    return protons, [Comparison(_ZENITH, simulated, seen, (len(simulated), len(seen)))]


def _has_partner(zenith: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each zenith angle in deg, whether showers look the same at one of the others."""
    own, others = (log_airmass(np.deg2rad(90 - each)) for each in (zenith, np.unique(others)))
    return others.searchsorted(own + SAME_AIRMASS) > others.searchsorted(own - SAME_AIRMASS)


def compare_events(
    protons: Table, observed: Table, classifiers: Sequence[str], notes: list[str]
) -> list[Comparison]:
    """Noise, size and gammaness, as far as the DL2 tables of both samples have them."""
    # Files may differ in the faint events that they keep; scored ones have passed the same cuts.
    scores = [f"gammaness/{prefix}" for prefix in classifiers]
    shared = [c for c in scores if c in observed.colnames and np.isfinite(observed[c]).any()]
    samples = [e[np.isfinite(e[shared[0]])] if shared else e for e in (protons, observed)]
    columns = {name: best_column(name, samples, classifiers) for name in ("noise", "size")}
    columns |= {f"gammaness of {prefix}": f"gammaness/{prefix}" for prefix in classifiers}
    comparisons = []
    for name, column in columns.items():
        if column is None:
            continue
        if column not in observed.colnames or not np.isfinite(observed[column]).any():
            notes.append(f"The observed files have no {name}; that comparison is left out.")
            continue
        if column in scores:
            simulated, seen = (e[np.isfinite(e[column])] for e in (protons, observed))
        else:
            simulated, seen = (events[events[column] > 0] for events in samples)
        if len(simulated) and len(seen):
            weight = np.asarray(simulated["weight"])
            shower = np.bincount(simulated["shower"], weight)
            independent = round(shower.sum() ** 2 / np.sum(shower**2)), len(seen)
            values = np.asarray(simulated[column]), np.asarray(seen[column])
            comparisons.append(Comparison(name, *values, independent, weight))
    return comparisons


def compare_nodes(
    simulated: Sequence[Path], observed: Sequence[Path], options: Options, notes: list[str]
) -> list[Comparison]:
    """The node features, and the noise of each image, of the first events of the files."""
    from ..scoring import as_model, node_features

    model = as_model(options.model) if options.model else None
    samples = []
    for paths in simulated, observed:
        paths = paths[:: -(-len(paths) // _MAX_GRAPH_FILES)]
        each = -(-options.max_graph_events // len(paths))
        try:
            parts = [node_features(path, model, each, options.tel_ids) for path in paths]
        except InputError as error:
            notes.append(f"The node features are left out. {error}")
            return []
        samples.append({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})
    # The nodes of an image are not independent of each other.
    images = len(samples[0]["noise"]), len(samples[1]["noise"])
    comparisons = []
    for name in (name for name in samples[0] if name in samples[1]):
        first, second = (sample[name][np.isfinite(sample[name])] for sample in samples)
        label = name if name == "noise" else f"node {name}"
        if len(first) and len(second):
            comparisons.append(Comparison(label, first, second, images))
    if not comparisons:
        notes.append("The node features are left out: no event passes the selection.")
    return comparisons
