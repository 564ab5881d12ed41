"""Between two zenith angles: the efficiency of an interpolated cut, and the energy's bias.

    python benchmarks/zenith.py model.safetensors gamma20.h5 gamma30.h5 gamma40.h5

The files hold gammas that the model has not seen. In each band of reconstructed energy, the cuts
that keep 80 % at the outer angles are interpolated as ctapipe-gnn-dl3 does it. Errors come from
resampling whole showers in all three files.
"""

import argparse

import numpy as np
from ctapipe.io import read_table
from rejection import resampled

from ctapipe_gnn import score_file
from ctapipe_gnn.data.sky import log_airmass

BAND_EDGES_TEV, ENERGY_RANGE_TEV = (0.3, 1), (0.3, 5)


def scored(model, path):
    events = score_file(model, path)
    truth = read_table(path, "/simulation/event/subarray/shower")
    events["true_energy"], events["true_alt"] = truth["true_energy"], truth["true_alt"]
    events["band"] = np.digitize(events["GNN_energy"], BAND_EDGES_TEV)
    return events[events["GNN_is_valid"]].as_array()


def figures(samples):
    """In percent: the efficiency in each band, and the bias."""
    (low, middle, high), found = samples, []
    airmass = [log_airmass(np.deg2rad(np.median(each["true_alt"]))) for each in samples]
    for band in range(len(BAND_EDGES_TEV) + 1):
        cuts = [np.quantile(s["GNN_prediction"][s["band"] == band], 0.2) for s in (low, high)]
        cut = np.interp(airmass[1], airmass[::2], cuts)
        found.append(np.mean(middle["GNN_prediction"][middle["band"] == band] > cut))
    central = middle[np.digitize(middle["true_energy"], ENERGY_RANGE_TEV) == 1]
    return 100 * np.array([*found, np.median(central["GNN_energy"] / central["true_energy"]) - 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("gammas", nargs=3, help="By rising zenith angle.")
    args = parser.parse_args()
    samples, rng = [scored(args.model, path) for path in args.gammas], np.random.default_rng(0)
    draws = [figures([s.repeat(resampled(s, rng)) for s in samples]) for _ in range(300)]
    names = ("below 0.3 TeV", "0.3 to 1 TeV", "above 1 TeV", "energy bias")
    for name, value, error in zip(names, figures(samples), np.std(draws, axis=0)):
        print(f"{name}: {value:.1f} +- {error:.1f} %")


if __name__ == "__main__":
    main()
