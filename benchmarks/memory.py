"""Time and peak memory of the tools as the events grow in number. Linux only.

    python benchmarks/memory.py model.safetensors gamma.dl1.h5 proton.dl1.h5 --repeats 1 10 100

The gamma file is repeated, which takes three times its new size in the temporary folder. For a
full production, the shards of the two files are listed again and again.
"""

import argparse
import multiprocessing
import re
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from longer_files import repeat_dl1
from timing import run_tool, seconds
from traitlets.config import Config

import ctapipe_gnn
from ctapipe_gnn.config.settings import TrainingSettings
from ctapipe_gnn.core.process import take_over_process
from ctapipe_gnn.tools.apply import ApplyGNNTool
from ctapipe_gnn.tools.train import TrainGNNTool
from ctapipe_gnn.training.fit import fit
from ctapipe_gnn.training.recipe import Recipe
from ctapipe_gnn.training.store.dataset import Dataset
from ctapipe_gnn.training.store.filling import Selector, fill_store
from ctapipe_gnn.training.store.shard import read_shard


def _measured(function, arguments):
    warnings.simplefilter("ignore")
    take_over_process()  # as the tools do
    taken = seconds(function, *arguments)
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    return f"{taken:.1f} s | {peak / 1024:.0f} MB"


def row(name, function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(f"| {name} | {pool.submit(_measured, function, arguments).result()} |", flush=True)


def train_production(shards, n_events, folder):
    def listed():
        n_listed = 0
        while n_listed < n_events:
            for path, is_signal in zip(shards, (True, False)):
                shard = read_shard(path, path.name)
                shard.records["h_first_int_m"] += n_listed / 100  # other showers each time
                n_listed += len(shard.records)
                yield shard, is_signal

    fit(Dataset(listed()), Recipe(training=TrainingSettings(max_time=60)), folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "gamma", "proton"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--repeats", type=int, nargs="*", default=[1, 10])
    parser.add_argument("--production", type=int, nargs="*", default=[2_000_000, 20_000_000])
    args = parser.parse_args()
    model = ctapipe_gnn.load_model(args.model)
    tel_ids = model.layout.tel_ids.tolist()
    print("| Job | Time | Peak memory |\n|---|---|---|")
    for times in args.repeats:
        with tempfile.TemporaryDirectory() as folder:
            gamma, log = repeat_dl1(args.gamma, f"{folder}/g.h5", times), f"{folder}/log"
            common = ["-o", f"{folder}/out", "--provenance-log", log]
            apply = ["-m", args.model, "-i", gamma, *common]
            row(f"apply, {times} times the gammas", run_tool, ApplyGNNTool, *apply)
            train = ["--signal", gamma, "--background", args.proton, "--max-epochs=1", *common]
            train += [f"--architecture={model.architecture}"]
            train += [f"--allowed-tels={tel_id}" for tel_id in tel_ids]
            job = f"store and train an epoch, {times} times"
            row(job, run_tool, TrainGNNTool, *train)
    for n_events in args.production:
        with tempfile.TemporaryDirectory() as name:
            folder, files = Path(name), [args.gamma, args.proton]
            shards = fill_store(folder, files, Selector(Recipe().builder, tel_ids, Config(), []))
            job = f"train for a minute on {n_events:,} stored events"
            row(job, train_production, shards, n_events, folder)


if __name__ == "__main__":
    main()
