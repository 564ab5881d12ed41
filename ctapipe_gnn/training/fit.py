"""One training, from a dataset to a finished model."""

import hashlib
import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from .. import __version__
from ..config.settings import TASKS, AugmentationSettings, GraphSettings, TrainingSettings
from ..core.hardware import choose_device, keep_freed_memory, torch_threads
from ..core.parallel import available_cores
from ..errors import InputError
from ..graphs.builder import GraphBuilder
from ..model import Model
from ..networks import build_network, network_class
from ..networks.base import to_device
from . import checks
from .batches import BatchMaker, in_batches
from .lightning_setup import interruptible, make_trainer, quiet_lightning
from .module import TrainingModule
from .objective import Tensors, energy_bias, error_scales, figures
from .sky import fit_sky_correction
from .split import Split, split_showers
from .store.dataset import Dataset

log = logging.getLogger(__name__)

#: The inputs' scales come from this many training events at most.
_NORMALISATION_EVENTS = 10_000


@dataclass(frozen=True)
class Recipe:
    """Everything that, with the data, decides a model."""

    architecture: str = "showernet"
    options: dict[str, Any] = field(default_factory=dict)
    tasks: tuple[str, ...] = ("particle_type",)
    mono: bool = False
    graphs: GraphSettings = GraphSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    training: TrainingSettings = TrainingSettings()

    @property
    def builder(self) -> GraphBuilder:
        return GraphBuilder(network_class(self.architecture).graph_style, self.mono, self.graphs)


def fit(
    data: Dataset,
    recipe: Recipe,
    folder: Path,
    started: float | None = None,
    save: Callable[[Model], None] = lambda _: None,
) -> Model | None:
    """Train, resuming from a checkpoint in ``folder``. Of several processes, one gets the model.

    ``started`` is the `time.monotonic` from which the time limit counts. The checkpoint stays
    until the model has been passed to ``save``.
    """
    started = time.monotonic() if started is None else started
    settings = recipe.training
    split, seen_showers = split_showers(data.shower_keys(), data.is_signal, settings)
    model = _new_model(data, recipe, split)
    model.seen_showers = seen_showers
    if not len(split.validation):
        split = split._replace(validation=split.train)
    log.info("Events: %d to train, %d to validate, %d to test", *map(len, split))

    share = data.is_signal[split.train].mean()
    weights = (0.5 / max(1 - share, 1e-9), 0.5 / share)
    maker = BatchMaker(data, model.builder, recipe.augmentation, weights)
    device = choose_device(settings.accelerator)
    cores = max(1, available_cores() // settings.devices)
    n_loaders = min(cores - 1, 6) if device.type == "cuda" else min(cores - 1, 1 + cores // 8)
    module = TrainingModule(model.network, maker, split, settings, started, n_loaders)
    checkpoint = folder / f"{_fingerprint(data, recipe)}.ckpt"
    keep_freed_memory()
    with torch_threads(1 if device.type == "cuda" else cores), quiet_lightning():
        trainer = make_trainer(settings, device, checkpoint)
        # Two jobs with the same data and settings take turns, since they share a checkpoint.
        with FileLock(checkpoint.with_suffix(f".{trainer.global_rank}.lock")):
            if checkpoint.exists():
                log.info("Resuming from %s", checkpoint)
            resume = checkpoint if checkpoint.exists() else None
            with interruptible(trainer):
                trainer.fit(module, ckpt_path=resume, weights_only=True)
            _finish(model, module, trainer.strategy.root_device)
            if not trainer.is_global_zero:
                return None
            save(model)
            checkpoint.unlink(missing_ok=True)
    return model


def _new_model(data: Dataset, recipe: Recipe, split: Split) -> Model:
    """Check the data, and fit what is fitted before the first step."""
    index = data.sample(checks.SAMPLE_EVENTS)
    checks.check_classes(index, recipe.tasks)
    checks.check_pointing(data)
    data.layout = checks.with_noise_ranges(index, data.layout, recipe.augmentation)
    builder, cls = recipe.builder, network_class(recipe.architecture)
    if "particle_type" in recipe.tasks:
        checks.check_sizes(index)
        checks.check_conditions(index, data.layout, builder.whole_camera)
    if builder.uses_times and min(checks.share_by_class(index, "has_times")) < 0.9:
        log.warning("Many images have no usable peak times; training without times")
        builder = replace(builder, settings=replace(builder.settings, use_times=False))
    heads = set(recipe.tasks)
    if checks.has_truth(index) and recipe.training.regression_weight:
        heads |= set(cls.auxiliary_tasks) - (
            {"direction"} if checks.is_point_source(index) else set()
        )
    ordered = tuple(task for task in TASKS if task in heads)

    torch.manual_seed(recipe.training.seed)
    n_slots = 1 if recipe.mono else len(data.layout)
    network = build_network(recipe.architecture, n_slots, ordered, recipe.options)
    model = Model(
        recipe.architecture,
        recipe.options,
        recipe.tasks,
        ordered,
        builder,
        data.layout,
        data.ignored,
        network,
        checks.describe_conditions(data, index),
    )
    if model.has_fixed_telescopes:
        checks.check_one_array(data)

    rng = np.random.default_rng(recipe.training.seed)
    sample = in_batches(rng.permutation(split.train)[:_NORMALISATION_EVENTS], 128)
    maker = BatchMaker(data, builder, recipe.augmentation)
    if builder.style == "knn":
        parts = (maker(rows)[0].nodes for rows in sample)
        charges = [nodes.x[nodes.pixel >= 0, 2].astype(float) for nodes in parts]
        model.builder = replace(builder, sigma=float(np.concatenate(charges).std()))
        maker = replace(maker, builder=model.builder)
    network.fit_normalisation(maker(rows, rng)[0] for rows in sample)
    model.record = dict(
        version=__version__,
        training=asdict(recipe.training),
        augmentation=asdict(recipe.augmentation),
        events=dict(zip(split._fields, map(len, split))),
    )
    return model


def _finish(model: Model, module: TrainingModule, device: torch.device) -> None:
    """Go back to the best weights, calibrate the errors, and test."""
    state = module.state
    if state["best"] is None:
        raise InputError("The loss is not finite. Lower TrainingSettings.learning_rate.")
    model.network.load_state_dict(state["best"])
    model.network.eval().to(device)
    if "particle_type" in model.heads:
        fit_sky_correction(model.network, module.maker, module.split.train, module.settings)
    calibrate(model, *state["best_predictions"])
    model.record.update(history=state["history"], best_epoch=state["best_epoch"], test={})
    if len(module.split.test):
        n_batches = module.affordable_batches(module.split.test)
        with torch.no_grad():
            for batch in module.evaluation_loader(module.split.test, lambda: n_batches):
                module.collect(to_device(batch, device))
        model.record["test"] = figures(*module.gathered(), module.settings.regression_weight)
    model.network.cpu()


def calibrate(model: Model, outputs: Tensors, targets: Tensors) -> None:
    """From the validation events: remove the energy's bias, and scale the errors."""
    if "energy" in model.heads:
        bias = energy_bias(outputs, targets)
        model.network.heads["energy"].bias.data[0] -= bias  # type: ignore[index, operator]
        outputs = outputs | dict(log_energy=outputs["log_energy"] - bias)
    model.error_scales = error_scales(outputs, targets)


def _fingerprint(data: Dataset, recipe: Recipe) -> str:
    sizes = len(data), int(np.count_nonzero(data.is_signal))
    parts = [__version__, asdict(recipe), [path.name for path in data.paths], sizes]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
