"""The stereo baseline, made by ctapipe's own tools from the shipped configurations."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ctapipe.core import Tool, run_tool
from ctapipe.tools.apply_models import ApplyModels
from ctapipe.tools.process import ProcessorTool
from ctapipe.tools.train_particle_classifier import TrainParticleClassifier
from joblib import Parallel, delayed

_CONFIGS = Path(__file__).parents[1] / "resources" / "baseline"


def score_with_trees(
    signal: Path,
    background: Path,
    outputs: Mapping[Path, Path],
    tel_ids: Iterable[int],
    scratch: Path,
) -> None:
    """Train boosted trees on two files of images, and score each key of ``outputs`` into its value.

    Paths are absolute. The tools leave their models and logs in the folder ``scratch``.
    """
    hillas = {
        path: scratch / f"hillas_{number}.h5"
        for number, path in enumerate([signal, background, *outputs])
    }
    model = scratch / "classifier.pkl"
    process = [f"--config={_CONFIGS / 'process.yaml'}", "--SoftwareTrigger.min_telescopes=2"]
    process += [f"--allowed-tels={tel_id}" for tel_id in tel_ids]
    train = [f"--signal={hillas[signal]}", f"--background={hillas[background]}"]
    apply = [f"--reconstructor={model}", "--ApplyModels.progress_bar=False"]
    steps = {
        ProcessorTool: [
            [*process, f"--input={path}", f"--output={output}"]
            + ([] if path in outputs else ["--no-write-images"])
            for path, output in hillas.items()
        ],
        TrainParticleClassifier: [
            [*train, f"--config={_CONFIGS / 'stereo.yaml'}", f"--output={model}"]
        ],
        ApplyModels: [
            [*apply, f"--input={hillas[path]}", f"--output={output}"]
            for path, output in outputs.items()
        ],
    }
    # In worker processes also for a single run: a Tool takes over its process's logging.
    with Parallel(n_jobs=2) as parallel:
        for tool, runs in steps.items():
            parallel(delayed(_run)(tool, argv, scratch) for argv in runs)


def _run(tool: type[Tool], argv: Sequence[str], folder: Path) -> None:
    warnings.filterwarnings("ignore", "serializing objects with pickle")
    warnings.filterwarnings("ignore", "Could not read reference metadata")  # of its own model
    run_tool(tool(), [*argv, "--log-level=ERROR"], cwd=folder)
