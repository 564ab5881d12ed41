"""Where a model's results stop holding, and whether scoring says so.

    python benchmarks/model_range.py model.safetensors as_trained.dl1.h5 other.dl1.h5 ...

All files hold gammas. The cut keeps 80 % of the first file's.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from ctapipe.io import read_table

from ctapipe_gnn import score_file

ENERGY_RANGE_TEV = 0.3, 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| File | Selected | Noise | Efficiency | Energy | Mismatch |\n|---|---|---|---|---|---|")
    cut = scale = None
    for path in args.files:
        table = score_file(args.model, path, allow_mismatch=True)
        truth = read_table(path, "/simulation/event/subarray/shower")["true_energy"]
        truth, table = truth[table["GNN_is_valid"]], table[table["GNN_is_valid"]]
        central = (truth > ENERGY_RANGE_TEV[0]) & (truth < ENERGY_RANGE_TEV[1])
        ratio = np.median(np.array(table["GNN_energy"] / truth)[central])
        cut, scale = cut or np.quantile(table["GNN_prediction"], 0.2), scale or ratio
        cells = [
            path.name,
            len(table),
            f"{np.median(np.array(table['GNN_noise'])):.2f}",
            f"{np.mean(table['GNN_prediction'] > cut):.1%}",
            f"{ratio / scale - 1:+.1%}",
            f"{np.mean(table['GNN_mismatch']):.1%}",
        ]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
