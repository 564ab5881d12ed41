"""The demo: a graph network against boosted trees, from the shipped showers to a ROC plot."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ctapipe.io import TableLoader
from matplotlib.figure import Figure

from ..applying import apply_file
from ..core.files import partial_folder
from ..evaluation.metrics import Roc, roc_curve
from ..evaluation.plots import plot_roc
from ..trainer import curves_path, train
from .baseline import score_with_trees
from .showers import sample_runs
from .writer import write_dl1

_TEL_IDS = (1, 2, 3, 4)
_PRIMARIES = ("gamma", "proton")
_PREFIXES = ("GNN", "BDT")
_TRAINING = [f"train_{primary}.dl1.h5" for primary in _PRIMARIES]
_SCORED = [f"test_{primary}.dl2.h5" for primary in _PRIMARIES]
_MODEL, _PLOT = "model.safetensors", "roc.png"

OUTPUTS = (*_TRAINING, _MODEL, curves_path(_MODEL).name, *_SCORED, _PLOT)


class Comparison(NamedTuple):
    """The ROC curve of each classifier, on the events that both scored."""

    curves: dict[str, Roc]
    n_gammas: int
    n_protons: int


def run_demo(
    folder: Path, n_events: int, max_time: float, announce: Callable[[str], None]
) -> Comparison:
    """Write the files of `OUTPUTS` into ``folder``; they appear only when all are complete."""
    with partial_folder(folder.resolve() / "demo") as work:
        announce("Writing DL1 images of the shipped showers")
        signal, background = (work / name for name in _TRAINING)
        unseen = [work / f"test_{primary}.dl1.h5" for primary in _PRIMARIES]
        for primary, *outputs in zip(_PRIMARIES, (signal, background), unseen):
            # One run to train on and another to test on, so that they share no shower.
            for run, output in zip(sample_runs(primary), outputs):
                write_dl1([run], output, events=slice(n_events))

        announce("Computing Hillas parameters and training boosted trees, with ctapipe's tools")
        with_trees = {path: path.with_suffix(".trees.h5") for path in unseen}
        score_with_trees(signal, background, with_trees, _TEL_IDS, work)

        announce(f"Training the graph network for up to {max_time:g} s")
        model = work / _MODEL
        train(
            signal=[signal],
            background=[background],
            output=model,
            allowed_tels=set(_TEL_IDS),
            max_time=max_time,
        )

        announce("Scoring showers that neither has seen")
        for path, scored in zip(with_trees.values(), _SCORED):
            apply_file(model, path, work / scored)
        comparison = _compare(*(work / name for name in _SCORED))
        _draw(comparison).savefig(work / _PLOT, dpi=120)

        for output_name in OUTPUTS:
            (work / output_name).replace(folder / output_name)
    return comparison


def _compare(gamma_file: Path, proton_file: Path) -> Comparison:
    samples = []
    for path in (gamma_file, proton_file):
        with TableLoader(path) as loader:
            events = loader.read_subarray_events()
        samples.append(events[np.all([events[f"{p}_is_valid"] for p in _PREFIXES], axis=0)])
    gammas, protons = samples
    curves = {
        p: roc_curve(gammas[f"{p}_prediction"], protons[f"{p}_prediction"]) for p in _PREFIXES
    }
    return Comparison(curves, len(gammas), len(protons))


def _draw(comparison: Comparison) -> Figure:
    figure = Figure(layout="constrained")
    ax = plot_roc(comparison.curves, figure.subplots())
    ax.set_title("Stereo events from a sample of our shower library")
    return figure
