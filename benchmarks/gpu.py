"""Training and scoring on a GPU: rates, its load, and its scores against the CPU's.

    python benchmarks/gpu.py gamma.dl1.h5 proton.dl1.h5 --allowed-tels 1 2 3 4

Both files are repeated to make them long. Training rates count selected events, in the steps after
the first few; scoring rates count all events, from file to file. Needs nvidia-ml-py.
"""

import argparse
import os
import tempfile
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import torch
from longer_files import repeat_dl1
from timing import seconds, timed_steps

import ctapipe_gnn
from ctapipe_gnn.core.parallel import available_cores
from ctapipe_gnn.core.process import take_over_process


@contextmanager
def gpu_load():
    """A list that fills with the percentage of time in which the GPU runs a kernel."""
    loads, done = [], threading.Event()

    def watch():
        while not done.wait(0.2):
            loads.append(torch.cuda.utilization())

    threading.Thread(target=watch).start()
    try:
        yield loads
    finally:
        done.set()


def train(name, paths, args, **options):
    options.update(architecture=name, allowed_tels=args.allowed_tels, max_time=args.seconds)
    with gpu_load() as loads, timed_steps() as steps:
        model = ctapipe_gnn.train(*paths, **options)
    print(
        f"train {name}, batches of {model.record['training']['batch_size']}: "
        f"{steps.rate():.0f} events/s, load {np.quantile(loads, 0.75):.0f} %",
        flush=True,
    )
    return model


def score(model, short, long):
    on_cpu, on_gpu = (
        ctapipe_gnn.score_file(model, short, device=device) for device in ("cpu", "cuda")
    )
    assert np.array_equal(on_cpu["GNN_is_valid"], on_gpu["GNN_is_valid"])
    difference = np.nanmax(abs(on_cpu["GNN_prediction"] - on_gpu["GNN_prediction"]))
    print(f"{model.architecture}: gammaness within {difference:.1e} of the CPU's")
    for device, path in (("cpu", short), ("cuda", long)):
        with gpu_load() as loads:
            taken = seconds(
                ctapipe_gnn.apply_file, model, path, "out.h5", device=device, overwrite=True
            )
        n_events = len(on_cpu) * (SCORING_REPEATS if path == long else 1)
        print(
            f"  {device}: {n_events / taken:.0f} events/s, load {np.mean(loads):.0f} %", flush=True
        )


TRAINING_REPEATS, SCORING_REPEATS = 5, 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gamma", type=os.path.abspath)
    parser.add_argument("proton", type=os.path.abspath)
    parser.add_argument("--allowed-tels", type=int, nargs="*", default=[])
    parser.add_argument("--networks", nargs="+", default=["showernet", "tagconv", "edgeconv"])
    parser.add_argument("--seconds", type=float, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    take_over_process()
    print(f"{torch.cuda.get_device_name()}, {available_cores()} cores, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        paths = [
            repeat_dl1(getattr(args, name), f"{name}.h5", TRAINING_REPEATS)
            for name in ("gamma", "proton")
        ]
        long = repeat_dl1(args.gamma, "long.h5", SCORING_REPEATS)
        for name in args.networks:
            score(train(name, paths, args, verbose=False), args.gamma, long)
            if name == "showernet":
                train(name, paths, args, verbose=False, batch_size=1024)


if __name__ == "__main__":
    main()
