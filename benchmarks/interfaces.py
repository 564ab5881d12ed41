"""The library's calls on a small and a large file, each against score_file on the same file.

    python benchmarks/interfaces.py model.safetensors small.dl1.h5 large.dl1.h5 --night night.yaml

The model gives all three tasks. The large file holds gammas, and so makes the IRFs too.
"""

import argparse
import os
import tempfile
import warnings
from importlib.resources import files

from ctapipe.core import run_tool
from ctapipe.tools.compute_irf import IrfTool
from ctapipe.tools.optimize_event_selection import EventSelectionOptimizer
from timing import seconds
from torch_geometric.loader import DataLoader

from ctapipe_gnn import EventDataset, apply_file, load_model, load_night, score_file, write_dl3
from ctapipe_gnn.core.process import take_over_process
from ctapipe_gnn.demo import write_observed

CONFIGS = files("ctapipe_gnn") / "resources" / "irf"


def make_irfs(gammas):
    common = [f"--config={CONFIGS / name}.yaml" for name in ("gnn", "library")]
    common += [f"--gamma-file={gammas}"]
    run_tool(EventSelectionOptimizer(), [*common, "--output=cuts.fits"], cwd=".")
    irfs = ["--cuts=cuts.fits", "--output=irf.fits", "--no-do-background"]
    run_tool(IrfTool(), [*common, *irfs], cwd=".")


def best_seconds(model, night, path):
    apply_file(model, path, "out.h5", write_images=False, overwrite=True)
    run = write_observed(["out.h5"], "run.h5", seconds=2)
    works = {
        "score_file": lambda: score_file(model, path),
        "with a night": lambda: score_file(model, path, night=night),
        "apply_file": lambda: apply_file(model, path, "out.h5", overwrite=True),
        "without images": lambda: apply_file(
            model, path, "out.h5", write_images=False, overwrite=True
        ),
        "EventDataset": lambda: list(DataLoader(EventDataset(observed=path, model=model), 256)),
        "write_dl3": lambda: write_dl3(run, "dl3", "cuts.fits", "irf.fits", overwrite=True),
    }
    turns = [list(map(seconds, works.values())) for _ in range(3)]
    return dict(zip(works, map(min, zip(*turns))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "small", "large"):
        parser.add_argument(name, type=os.path.abspath)
    parser.add_argument("--night", type=load_night, required=True)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    take_over_process()
    model = load_model(args.model)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        apply_file(model, args.large, "gamma.h5", write_images=False)
        make_irfs("gamma.h5")
        columns = [best_seconds(model, args.night, path) for path in (args.small, args.large)]
    for name in columns[0]:
        cells = [f"{each[name]:.2f} s, {each[name] / each['score_file']:.2f}" for each in columns]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
