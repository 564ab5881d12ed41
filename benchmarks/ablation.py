"""Train variants of a network side by side, and judge them on runs that none has seen.

    python benchmarks/ablation.py RUNS benchmarks/ablation.yaml --jobs 14 --cache /tmp/ablation

RUNS is a folder of the shower library's .npz runs; the last quarter of each primary is held out.
The YAML file gives each variant's changes to the defaults.
"""

import argparse
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import yaml
from library import SELECTIONS, library_events, library_layout

from ctapipe_gnn.config.settings import AugmentationSettings, GraphSettings, TrainingSettings
from ctapipe_gnn.data.layout import Layout
from ctapipe_gnn.evaluation.metrics import auroc, passing_at
from ctapipe_gnn.graphs.styles import BUILDERS
from ctapipe_gnn.model_file import save_model
from ctapipe_gnn.training.batches import BatchMaker, in_batches
from ctapipe_gnn.training.fit import fit
from ctapipe_gnn.training.recipe import Recipe
from ctapipe_gnn.training.store.dataset import Dataset
from ctapipe_gnn.training.store.shard import read_shard, write_shard

NIGHTS = dict(
    dark={}, nsb2=dict(nsb=2), nsb3=dict(nsb=3), dim=dict(efficiency=0.8), dead=dict(dead=0.05)
)


def split_runs(folder):
    by_primary = [sorted(folder.glob(f"{primary}_*.npz")) for primary in ("gamma", "proton")]
    cut = [len(runs) - -(-len(runs) // 4) for runs in by_primary]
    train = [run for runs, n in zip(by_primary, cut) for run in runs[:n]]
    return train, [run for runs in by_primary for run in runs if run not in train]


def shard_of(run, selection, night, cache):
    path = cache / f"{run.stem}.{selection}.{night}.shard"
    if not path.exists():
        layout = library_layout(SELECTIONS[selection])
        builder = BUILDERS["lattice"](selection == "mono", GraphSettings())
        events = library_events(run, layout, **NIGHTS[night])
        write_shard(path, [events], (layout, Layout(())), builder)
    return path


def dataset(runs, selection, night, cache):
    return Dataset(
        (read_shard(shard_of(run, selection, night, cache), run.name), "gamma" in run.name)
        for run in runs
    )


def runs_on(night, held_out):
    return [run for run in held_out if night in ("dark", "nsb2") or "gamma" in run.name]


def predict(model, data):
    data.layout = model.layout
    maker, parts = BatchMaker(data, model.builder, AugmentationSettings()), []
    for rows in in_batches(np.arange(len(data)), 1024):
        graphs, targets = maker(rows)
        outputs = {f"out_{name}": values for name, values in model.network.infer(graphs).items()}
        parts.append(targets | outputs)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def judge(model, held_out, selection, cache):
    result = {}
    for night in NIGHTS:
        found = predict(model, dataset(runs_on(night, held_out), selection, night, cache))
        gamma = found["is_signal"]
        signal, background = found["out_logit"][gamma], found["out_logit"][~gamma]
        if night == "dark":
            cut = np.quantile(signal, 0.2)
            result["loss"] = (
                np.logaddexp(0, -signal).mean() + np.logaddexp(0, background).mean()
            ) / 2
            result["auroc"] = auroc(signal, background)
            for name, task in (("log_energy", "energy"), ("direction", "direction")):
                if task in model.heads:
                    miss = (found[f"out_{name}"] - found[name])[gamma].reshape(gamma.sum(), -1)
                    result[task] = np.quantile(np.linalg.norm(miss, axis=1), 0.68)
        else:
            result[f"efficiency_{night}"] = np.mean(signal > cut)
        if len(background):
            result[f"passing_{night}"] = passing_at(signal, background, 0.8)
    return {name: round(float(value), 4) for name, value in result.items()}


def run_variant(name, changes, args):
    (train, held_out), selection = split_runs(args.runs), changes.get("selection", "stereo")
    training = dict(max_epochs=args.epochs, max_time=args.max_time, test_share=0)
    recipe = Recipe(
        architecture=changes.get("architecture", "showernet"),
        options=changes.get("options", {}),
        mono=selection == "mono",
        graphs=GraphSettings(**changes.get("graphs", {})),
        augmentation=AugmentationSettings(**changes.get("augmentation", {})),
        training=TrainingSettings(**training | changes.get("training", {})),
    )
    started = time.monotonic()
    model = fit(dataset(train, selection, "dark", args.cache), recipe, args.cache)
    last = model.record["history"][-1]
    cost = dict(seconds=round(time.monotonic() - started), epochs=last["epoch"])
    cost.update(best_epoch=model.record["best_epoch"], train_loss=round(last["train_loss"], 4))
    save_model(model, args.cache / f"{name}.safetensors")
    model.network.to(args.device)
    return dict(variant=name, **judge(model, held_out, selection, args.cache), **cost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("variants", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--max-time", type=float, default=0.0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    variants = yaml.safe_load(args.variants.read_text())
    train, held_out = split_runs(args.runs)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, os.cpu_count() // args.jobs)))
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        shards = [
            pool.submit(shard_of, run, selection, night, args.cache)
            for selection in {changes.get("selection", "stereo") for changes in variants.values()}
            for night in NIGHTS
            for run in runs_on(night, held_out) + (train if night == "dark" else [])
        ]
        for shard in shards:
            shard.result()
        jobs = {
            pool.submit(run_variant, *variant, args): variant[0] for variant in variants.items()
        }
        for job in as_completed(jobs):
            failure = job.exception()
            print(f"{jobs[job]}: {failure!r}" if failure else json.dumps(job.result()), flush=True)


if __name__ == "__main__":
    main()
