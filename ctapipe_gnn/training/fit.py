"""One training, from a dataset to a finished model: check, initialise, fit, calibrate, save."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from lightning.pytorch.loggers import Logger

from .. import __version__
from ..core.hardware import choose_device, torch_threads
from ..errors import InputError
from ..model import Model
from . import checks
from .calibration import calibrate_regression, fit_sky_correction
from .cores import share_out
from .initialisation import new_model
from .lightning_setup import cores_per_device, make_trainer, quiet_lightning, run_trainer
from .module import TrainingModule
from .nights import with_correction
from .recipe import Recipe
from .split import split_showers
from .store.dataset import Dataset

log = logging.getLogger(__name__)


def fit(
    data: Dataset,
    recipe: Recipe,
    folder: Path,
    started: float | None = None,
    save: Callable[[Model], None] = lambda _: None,
    loggers: Sequence[Logger] = (),
) -> Model | None:
    """Train, resuming from a checkpoint in ``folder``. Of several processes, one gets the model.

    ``started`` is the `time.monotonic` from which the time limit counts. The checkpoint stays
    until the model has been passed to ``save``.
    """
    started, settings = time.monotonic() if started is None else started, recipe.training
    sample = data.sample(checks.SAMPLE_EVENTS)
    checks.check_data(data, sample, recipe)
    seen_before = recipe.parent.seen_showers if recipe.parent else np.empty(0, np.uint64)
    split, seen_showers = split_showers(data.shower_keys(), data.is_signal, settings, seen_before)
    log.info("Events: %d to train, %d to validate, %d to test", *map(len, split))

    device, cores = choose_device(settings.accelerator), cores_per_device(settings)
    on_gpu = device.type == "cuda"
    checkpoint = folder / f"{_fingerprint(data, recipe)}.ckpt"
    with (
        torch.random.fork_rng(range(torch.cuda.device_count() if on_gpu else 0)),
        torch_threads(1),
        ExitStack() as stack,
        quiet_lightning(),
    ):
        torch.default_generator.manual_seed(settings.seed)
        model, maker = new_model(data, sample, recipe, split, cores * (cores > 1))
        model.seen_showers = seen_showers
        del sample
        shared = share_out(cores, device, settings.batch_size, model.network.is_divisible)
        stack.enter_context(torch_threads(shared.team))
        module = TrainingModule(model.network, maker, split, settings, started, shared)
        stack.enter_context(module.pool)
        trainer = make_trainer(settings, device, checkpoint, loggers)
        # Two jobs with the same data and settings take turns, since they share a checkpoint.
        with FileLock(checkpoint.with_suffix(f".{trainer.global_rank}.lock")):
            run_trainer(trainer, module, checkpoint)
            _calibrate(model, module, trainer.strategy.root_device)
            model.record["test"] = module.test_figures(trainer.strategy.root_device)
            model.network.cpu()
            if not trainer.is_global_zero:
                return None
            save(model)
            checkpoint.unlink(missing_ok=True)
    return model


def _calibrate(model: Model, module: TrainingModule, device: torch.device) -> None:
    """Of the best epoch's weights."""
    if (best := module.progress.best) is None:
        raise InputError("The loss is not finite. Lower TrainingSettings.learning_rate.")
    model.network.load_state_dict(best["weights"])
    model.network.eval().to(device)
    # A short training for one night keeps its parent's corrections, which more events went into.
    if "particle_type" in model.heads and model.baseline and not model.baseline.correction:
        fitted_on = model.network, module.maker, module.split.train, module.settings
        fit_sky_correction(*fitted_on)
        model.baseline = with_correction(model.baseline, *fitted_on)
    calibrate_regression(model, best["outputs"], best["targets"])
    model.record.update(history=module.progress.history, best_epoch=best["epoch"])


def _fingerprint(data: Dataset, recipe: Recipe) -> str:
    sizes = len(data), int(data.is_signal.sum())
    parts = [__version__, recipe.describe(), [path.name for path in data.paths], sizes]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
