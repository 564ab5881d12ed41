"""The README's pictures, from a stereo model and DL2 files with GNN and BDT scores.

python benchmarks/figures.py model.safetensors gamma.dl2.h5 proton.dl2.h5
"""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from ctapipe.io import EventSource
from rejection import read

from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.evaluation.metrics import roc_curve
from ctapipe_gnn.evaluation.pictures import plot_event_graphs
from ctapipe_gnn.evaluation.plots import plot_roc

IMAGES = Path(__file__).parents[1] / "docs" / "images"

if __name__ == "__main__":
    model, *paths = sys.argv[1:]
    samples = [read(path) for path in paths]
    curves = {p: roc_curve(*(s[f"{p}_prediction"] for s in samples)) for p in ("GNN", "BDT")}
    axes = plot_roc(curves, plt.figure(layout="constrained").subplots())
    axes.set_title("Stereo test events of our shower library")
    axes.figure.savefig(IMAGES / "roc.png", dpi=110)

    with tempfile.TemporaryDirectory() as folder:
        path = write_dl1(sample_runs("proton")[:1], f"{folder}/proton.h5", events=slice(100))
        with EventSource(path) as source:
            event = next(event for event in source if len(event.dl1.tel) == 5)
    plot_event_graphs(event, source.subarray, model).savefig(IMAGES / "event.png", dpi=90)
