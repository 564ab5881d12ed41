"""What the machine allows, and what bfloat16 does to the scores.

    python benchmarks/limits.py gamma.dl1.h5 stereo.safetensors tagconv.safetensors

A network's limit is the rate at which all cores could do its matrix products and nothing else.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from timing import first_events, seconds
from torch.utils.flop_counter import FlopCounterMode

import ctapipe_gnn
from ctapipe_gnn.core.hardware import torch_threads
from ctapipe_gnn.core.parallel import available_cores
from ctapipe_gnn.core.process import keep_freed_memory
from ctapipe_gnn.networks.dense import dense


def peak_gflops(dtype):
    x, weight = torch.randn(2048, 512, dtype=dtype), torch.randn(512, 512, dtype=dtype)
    with torch_threads(1), torch.no_grad():
        fastest = min(seconds(dense, x, weight) for _ in range(200))
    return available_cores() * 2 * x.numel() * len(weight) / fastest / 1e9


def gflop_per_event(model, path):
    inspected = model.builder.inspect(first_events(model, path, 500))
    graphs = model.builder.build(inspected, inspected.selection.passed)
    # torch does not count the products that are added in place.
    in_place = {torch.ops.aten.addmm_: lambda _, x, y, **__: 2 * x.numel() * y[1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        model.network(model.network.inputs(graphs, training=False))
    return counter.get_total_flops() / len(graphs) / 1e9


def compare_precisions(model, path):
    found = {}

    def score(precision):
        table = ctapipe_gnn.score_file(model, path, precision=precision)
        found[precision] = np.array(table["GNN_prediction"][table["GNN_is_valid"]])

    for precision in ("float32", "bfloat16"):
        taken = min(seconds(score, precision) for _ in range(5))
        print(f"score_file in {precision}: {len(found[precision]) / taken:.0f} events/s")
    change = np.quantile(abs(found["bfloat16"] - found["float32"]), [0.5, 0.99, 1])
    print("change of the gammaness: median {:.1g}, 99 % {:.1g}, most {:.2g}".format(*change))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gamma", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    keep_freed_memory()
    single, half = peak_gflops(torch.float32), peak_gflops(torch.bfloat16)
    print(f"{single:.0f} GFLOP/s in float32, {half:.0f} in bfloat16")
    for path in args.models:
        cost = gflop_per_event(ctapipe_gnn.load_model(path), args.gamma)
        # The backward pass has two products for each of the forward pass.
        training = max(single, half) / (3 * cost)
        limits = f"{single / cost:.0f} events/s to score, {training:.0f} to train"
        print(f"{path.name}: {cost:.3f} GFLOP an event; at most {limits}")
    compare_precisions(args.models[0], args.gamma)


if __name__ == "__main__":
    main()
