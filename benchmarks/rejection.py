"""The gain of a model over the boosted trees, with errors from resampling whole showers.

    python benchmarks/rejection.py --gnn g.dl2.h5 p.dl2.h5 --bdt g.bdt.h5 p.bdt.h5

Events are those that both scored; with --preselect, those within a local distance of 0.525 m.
If the model gives energy and direction, their resolutions follow, beside the baseline's.
"""

import argparse

import astropy.units as u
import numpy as np
import tables
from astropy.coordinates import angular_separation
from astropy.table import Table, join
from ctapipe.io import read_table

from ctapipe_gnn.evaluation.metrics import auroc, passing_at

KEYS = ["obs_id", "event_id"]
SHARES_OF_LIGHT = (0.3, 0.5, 0.7)


def read(*paths):
    """Every subarray table of the files side by side, for the events that all of them hold."""
    events = read_table(paths[0], "/simulation/event/subarray/shower")
    for path in paths:
        with tables.open_file(path) as file:
            for node in file.walk_nodes("/dl2/event/subarray", "Table"):
                table = Table(read_table(file, node._v_pathname), meta={})
                new = [name for name in table.colnames if name not in events.colnames]
                events = join(events, table[KEYS + new], KEYS, metadata_conflicts="silent")
    return events[events["GNN_is_valid"] & events["BDT_is_valid"]]


def resampled(events, rng):
    showers, member = np.unique(events["true_energy"], return_inverse=True)
    return np.bincount(rng.integers(len(showers), size=len(showers)), minlength=len(showers))[
        member
    ]


def print_rejection(gammas, protons):
    def figures(weights):
        scores = [
            [events[f"{p}_prediction"] for events in (gammas, protons)] for p in ("BDT", "GNN")
        ]
        passing = [100 * passing_at(*pair, 0.8, *weights) for pair in scores]
        return [*(auroc(*pair, *weights) for pair in scores), *passing, passing[0] / passing[1]]

    rng = np.random.default_rng(0)
    errors = np.std(
        [figures([resampled(gammas, rng), resampled(protons, rng)]) for _ in range(300)], 0
    )
    names = ("BDT AUROC", "GNN AUROC", "BDT % passing", "GNN % passing", "gain")
    print(f"{len(gammas)} gammas, {len(protons)} protons")
    for name, value, error in zip(names, figures([]), errors):
        print(f"{name}: {value:.4f} +- {error:.4f}")


def print_passing_by_light(gammas, protons):
    """A proton whose energy goes to neutral pions makes a gamma's shower and light."""
    share = protons["GNN_energy"] / protons["true_energy"]
    band, cut = np.digitize(share, SHARES_OF_LIGHT), np.quantile(gammas["GNN_prediction"], 0.2)
    print(f"by the light over a gamma's of the same energy, parted at {SHARES_OF_LIGHT}:")
    print(
        "  protons",
        np.bincount(band),
        "passing",
        np.bincount(band, protons["GNN_prediction"] > cut),
    )


def print_resolutions(gammas):
    for prefix in (name[:-7] for name in gammas.colnames if name.endswith("_energy")):
        if prefix != "true":
            ratio = np.array(gammas[f"{prefix}_energy"] / gammas["true_energy"])
            bins = np.digitize(gammas["true_energy"], np.geomspace(0.2, 5, 7))
            bias = [round(float(np.nanmedian(ratio[bins == n]) - 1), 3) for n in range(1, 7)]
            print(f"{prefix} energy: 68 % within {np.nanquantile(abs(ratio - 1), 0.68):.4f}")
            print(f"  median bias in six bins from 0.2 to 5 TeV: {bias}")
    for prefix in (name[:-4] for name in gammas.colnames if name.endswith("_alt")):
        if prefix != "true":
            angles = [
                gammas[f"{p}_{name}"].quantity for p in (prefix, "true") for name in ("az", "alt")
            ]
            gammas[f"{prefix}_miss"] = miss = angular_separation(*angles).to_value(u.deg)
            print(f"{prefix} direction: 68 % within {np.nanquantile(miss, 0.68):.4f} deg")
    if "GNN_energy" in gammas.colnames:
        held = abs(gammas["GNN_energy"] - gammas["true_energy"]) <= gammas["GNN_energy_uncert"]
        print(f"GNN energy intervals hold {held.mean():.3f}")
    if "GNN_alt" in gammas.colnames:
        held = gammas["GNN_miss"].value <= gammas["GNN_ang_distance_uncert"].value
        print(f"GNN direction intervals hold {held.mean():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--gnn", "--bdt"):
        parser.add_argument(name, nargs=2, required=True, metavar=("GAMMA", "PROTON"))
    parser.add_argument("--preselect", action="store_true")
    args = parser.parse_args()
    samples = [read(*paths) for paths in zip(args.gnn, args.bdt)]
    if args.preselect:
        samples = [events[events["GNN_local_distance"] <= 0.525] for events in samples]
    print_rejection(*samples)
    if "GNN_energy" in samples[1].colnames:
        print_passing_by_light(*samples)
    print_resolutions(samples[0])


if __name__ == "__main__":
    main()
