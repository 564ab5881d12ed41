"""Train variants of a network, and judge them on files that none has seen.

    python benchmarks/ablation.py benchmarks/ablation.yaml --train gamma.h5 proton.h5 \\
        --held-out other_gamma.h5 other_proton.h5 --allowed-tels 1 2 3 4

The YAML file gives each variant's options of `train`.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import yaml

from ctapipe_gnn import score_file, train
from ctapipe_gnn.core.process import take_over_process
from ctapipe_gnn.evaluation.metrics import auroc, passing_at


def gammaness(model, path):
    table = score_file(model, path)
    return np.array(table["GNN_prediction"][table["GNN_is_valid"]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", type=Path)
    for name in ("--train", "--held-out"):
        parser.add_argument(name, nargs=2, required=True, metavar=("GAMMA", "PROTON"))
    parser.add_argument("--allowed-tels", type=int, nargs="*", default=[])
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    take_over_process()
    common = dict(allowed_tels=args.allowed_tels, max_epochs=args.epochs, test_share=0)
    print("| Variant | AUROC | Passing at 80 % | at 90 % | Training |\n|---|---|---|---|---|")
    for name, options in yaml.safe_load(args.variants.read_text()).items():
        started = time.monotonic()
        model = train(*args.train, verbose=False, **common | options)
        seconds = time.monotonic() - started
        scores = [gammaness(model, path) for path in args.held_out]
        passing = " | ".join(f"{passing_at(*scores, share):.2%}" for share in (0.8, 0.9))
        print(f"| {name} | {auroc(*scores):.4f} | {passing} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
