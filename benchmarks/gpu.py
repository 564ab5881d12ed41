"""Training and scoring rates on a GPU, and its scores against the CPU's.

python benchmarks/gpu.py RUNS --cache /tmp/ablation
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from ablation import dataset, split_runs
from scipy.special import expit

from ctapipe_gnn.config.settings import AugmentationSettings, GraphSettings, TrainingSettings
from ctapipe_gnn.core.parallel import map_ahead
from ctapipe_gnn.training.batches import BatchMaker, in_batches
from ctapipe_gnn.training.fit import fit
from ctapipe_gnn.training.recipe import Recipe

PUBLISHED = dict(graphs=GraphSettings(rings=4), augmentation=AugmentationSettings(share=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    data = dataset(split_runs(args.runs)[1], "stereo", "dark", args.cache)
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    for name in ("showernet", "tagconv", "edgeconv"):
        seconds, models = [], []
        own = {} if name == "showernet" else dict(batch_size=96, optimizer="amsgrad")
        for n_epochs in (1, 2, 2):  # the first warms up, the third repeats the second
            settings = TrainingSettings(max_epochs=n_epochs, accelerator="cuda", **own)
            started = time.perf_counter()
            recipe = Recipe(name, training=settings, **PUBLISHED if own else {})
            models.append(fit(data, recipe, args.cache))
            seconds.append(time.perf_counter() - started)
        weights = [model.network.state_dict().values() for model in models[1:]]
        repeats = all(torch.equal(*pair) for pair in zip(*weights))

        model = models[-1]
        maker = BatchMaker(data, model.builder, AugmentationSettings())
        graphs = maker(np.arange(200))[0]
        on_cpu = expit(model.network.infer(graphs)["logit"])
        on_gpu = expit(model.network.cuda().infer(graphs)["logit"])
        started = time.perf_counter()
        batches = in_batches(np.arange(len(data)), 512)
        list(
            map_ahead(lambda rows, m=model, make=maker: m.network.infer(make(rows)[0]), batches, 6)
        )
        print(
            f"{name}: trains {2 * model.record['events']['train'] / seconds[-1]:.0f} events/s "
            f"(set-up included), "
            f"scores {len(data) / (time.perf_counter() - started):.0f} events/s, "
            f"within {np.abs(on_cpu - on_gpu).max():.1e} of the CPU; same model again: {repeats}",
            flush=True,
        )


if __name__ == "__main__":
    main()
