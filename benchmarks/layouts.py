"""lstchain's layout against ctapipe's, on the same images: those of telescope 5, as floats.

python benchmarks/layouts.py gamma.dl1.h5 mono.safetensors
"""

import argparse
import os
import sys
import tempfile
import warnings
from pathlib import Path

import tables
from timing import seconds

from ctapipe_gnn import apply_file, score_file, train
from ctapipe_gnn.core.process import take_over_process

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from lstchain_files import write_lstchain


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gamma", type=os.path.abspath)
    parser.add_argument("model", type=os.path.abspath)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    take_over_process()
    works = {
        "score_file": lambda path: score_file(args.model, path),
        "apply_file": lambda path: apply_file(args.model, path, "out.h5", overwrite=True),
        "without images": lambda path: apply_file(
            args.model, path, "out.h5", overwrite=True, write_images=False
        ),
        "store and train an epoch": lambda path: train(
            path, tasks=["energy"], max_epochs=1, store=tempfile.mkdtemp(dir=".")
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for observed in (False, True):
            write_lstchain(args.gamma, "lstchain.h5", observed=observed)
            apply_file(args.model, "lstchain.h5", "ctapipe.h5", overwrite=True)
            with tables.open_file("ctapipe.h5", "a") as file:
                file.remove_node("/dl2", recursive=True)
            for name, work in list(works.items())[: 3 if observed else None]:
                turns = [
                    [seconds(work, p) for p in ("lstchain.h5", "ctapipe.h5")] for _ in range(3)
                ]
                ours, other = map(min, zip(*turns))
                kind = "observed" if observed else "simulated"
                print(
                    f"| {name}, {kind} | {ours:.2f} s | {other:.2f} s | {ours / other:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
