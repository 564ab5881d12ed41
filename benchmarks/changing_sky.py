"""The gamma efficiency of a dark-sky 80 % cut on other nights.

python benchmarks/changing_sky.py model.safetensors RUNS/gamma_*.npz
"""

import argparse
import tempfile

import numpy as np
import tables

from ctapipe_gnn import score_file
from ctapipe_gnn.demo import write_dl1

NIGHTS = {
    "dark": {},
    "night sky x 2": dict(nsb=2),
    "night sky x 3": dict(nsb=3),
    "80 % of the light": dict(efficiency=0.8),
    "5 % dead pixels": {},
}


def kill_pixels(path, share):
    """The same pixels of each camera read zero in every event."""
    rng = np.random.default_rng(0)
    with tables.open_file(path, "a") as file:
        for table in file.root.dl1.event.telescope.images:
            images = table.col("image")
            images[:, rng.permutation(images.shape[1])[: round(share * images.shape[1])]] = 0
            table.modify_column(column=images, colname="image")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("runs", nargs="+")
    args = parser.parse_args()
    cut = None
    with tempfile.TemporaryDirectory() as folder:
        for night, conditions in NIGHTS.items():
            path = write_dl1(args.runs, f"{folder}/gamma.dl1.h5", **conditions)
            if "dead" in night:
                kill_pixels(path, 0.05)
            table = score_file(args.model, path)
            gammaness = table["GNN_prediction"][table["GNN_is_valid"]]
            cut = cut or np.quantile(gammaness, 0.2)
            print(f"{night}: {np.mean(gammaness > cut):.1%} of {len(gammaness)}", flush=True)


if __name__ == "__main__":
    main()
