"""The Lightning module: steps, learning rate, best weights and the clock."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypedDict

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ..config.settings import TrainingSettings
from ..networks import Network
from ..networks.base import to_device
from .batch_norm import batch_norms, estimate_statistics
from .batches import BatchMaker, Loader, in_batches
from .cores import Cores
from .curves import CurvesLogger
from .objective import Tensors, figures, losses, total_loss
from .optimizer import make_optimizer
from .parts import forward_in_parts
from .split import Split

_WARMUP_STEPS = 100
#: The share of the training at whose end the annealed rate starts to fall.
_HOLD = 0.3
#: Whatever the time limit, BatchNorm needs this many steps to give usable scores.
_MIN_STEPS = 10
#: Evaluating an event takes about this share of the time of training on it.
_EVALUATION_COST = 0.45
#: Shares of the time limit: for each evaluation, and to calibrate and write the model.
_EVALUATION_SHARE, _FINISHING_SHARE, _MAX_FINISHING_S = 0.1, 0.05, 20
_LOWEST_RATE_SHARE = 0.01
_TIMED_STEPS = 20
#: Before a validation, BatchNorm's statistics are taken anew: from a batch for so many steps of
#: the epoch, within these limits.
_STEPS_PER_NORM_BATCH, _NORM_BATCHES = 8, (2, 50)


class Best(TypedDict):
    """The epoch with the lowest validation loss, and its predictions of the validation events."""

    epoch: int
    loss: float
    weights: Tensors
    outputs: Tensors
    targets: Tensors


@dataclass
class Progress:
    """What a checkpoint holds beside weights and optimiser."""

    history: list[dict[str, float]] = field(default_factory=list)
    best: Best | None = None
    #: of training, before it was resumed
    seconds: float = 0.0
    #: fixed once, so that all epochs are judged on the same events
    validation_batches: int | None = None


class TrainingModule(lightning.LightningModule):
    """Trains a network on a split. ``started`` is when the time limit began to run."""

    def __init__(
        self,
        network: Network,
        maker: BatchMaker,
        split: Split,
        settings: TrainingSettings,
        started: float,
        cores: Cores,
    ):
        super().__init__()
        self.network, self.maker, self.split, self.settings = network, maker, split, settings
        self.started, self.cores = started, cores
        self.pool = ThreadPoolExecutor(cores.parts, initializer=torch.get_num_threads)
        self._validation = split.validation if len(split.validation) else split.train
        self.progress = Progress()
        self._plateau_state: dict[str, Any] = {}
        self._loss_sum, self._n_steps = torch.zeros(()), 0
        self._predictions: list[Tensors] = []
        self._step_seconds: list[float] = []
        self._last_step = self._fit_started = self._time_used = 0.0

    def train_dataloader(self) -> Loader:
        def plan() -> list[tuple[np.ndarray, list[int] | None]]:
            seed, world = [self.settings.seed, self.current_epoch], self.trainer.world_size
            order = np.random.default_rng(seed).permutation(self.split.train)
            # Repeat a few events if needed: each device must take a step on two or more.
            order = np.resize(order, max(len(order), 2 * world))
            n_steps = max(1, round(len(order) / (self.settings.batch_size * world)))
            batches = list(enumerate(np.array_split(order, n_steps * world)))
            return [(rows, [*seed, n, 1]) for n, rows in batches[self.global_rank :: world]]

        return Loader(self.maker, self.network, plan, self.cores.loaders, self.cores.parts)

    def val_dataloader(self) -> Loader:
        # Lightning asks for the loader before the steps that decide how long it is.
        return self.evaluation_loader(self._validation, lambda: self.progress.validation_batches)

    def evaluation_loader(self, indices: np.ndarray, n_batches: Callable[[], int | None]) -> Loader:
        """A fair sample of this device's share of the events; all of it for None batches."""
        order, world = np.random.default_rng(0).permutation(indices), self.trainer.world_size
        mine = np.resize(order, max(len(order), world))[self.global_rank :: world]
        plan = [(rows, None) for rows in in_batches(mine, self.settings.batch_size)]
        return Loader(self.maker, self.network, lambda: plan[: n_batches()], self.cores.loaders)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, _: int) -> Any:
        return to_device(batch, device)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        dtype = torch.bfloat16 if self.trainer.precision == "bf16-mixed" else torch.float32
        settings = self.settings
        optimizer = make_optimizer(self.network, settings, dtype, self.pool, self.cores.parts)
        # Stepped here, since Lightning would step it only after the epoch's checkpoint.
        self._plateau = ReduceLROnPlateau(
            optimizer,
            factor=settings.plateau_factor,
            patience=settings.plateau_epochs - 1,
            threshold=0,
        )
        if self._plateau_state:
            self._plateau.load_state_dict(self._plateau_state)
        return optimizer

    def on_train_start(self) -> None:
        self._fit_started = self._last_step = time.monotonic()
        for logger in (each for each in self.loggers if isinstance(each, CurvesLogger)):
            logger.history = list(self.progress.history)

    def on_train_epoch_start(self) -> None:
        # Dropout then draws the same numbers in a resumed training.
        seed = np.random.SeedSequence([self.settings.seed, self.current_epoch, self.global_rank])
        torch.default_generator.manual_seed(number := int(seed.generate_state(1)[0]))
        if self.device.type == "cuda":
            torch.cuda.manual_seed(number)

    def training_step(self, batch: dict[str, Any], _: int) -> Tensor:
        self._watch_clock()
        if self.settings.schedule == "anneal":
            for group in self.trainer.optimizers[0].param_groups:
                group["lr"] = self._annealed_rate()
        if self.cores.parts > 1:
            outputs = forward_in_parts(self.network, batch["inputs"], self.pool)
        else:
            outputs = self.network(batch["inputs"])
        by_task = losses(outputs, batch["targets"])
        loss = total_loss(by_task, self.settings.regression_weight)
        self._loss_sum, self._n_steps = self._loss_sum + loss.detach(), self._n_steps + 1
        return loss

    def _annealed_rate(self) -> float:
        n_steps = self.trainer.num_training_batches * self.settings.max_epochs
        progress = max(self.global_step / n_steps, self._time_used)
        warmup = (self.global_step + 1) / min(_WARMUP_STEPS, 0.1 * n_steps)
        share = min(1, warmup, (1 - progress) / (1 - _HOLD))
        return self.settings.learning_rate * max(share, _LOWEST_RATE_SHARE)

    def _watch_clock(self) -> None:
        """Work out the share of the time that is used up, leaving some for the last evaluations."""
        if not self.settings.max_time:
            return
        now = time.monotonic()
        self._step_seconds = [*self._step_seconds[-_TIMED_STEPS:], now - self._last_step]
        self._last_step = now
        reserve = sum(
            self._seconds_per_evaluation_batch() * self.affordable_batches(indices)
            for indices in (self._validation, self.split.test)
        )
        reserve += min(_MAX_FINISHING_S, _FINISHING_SHARE * self.settings.max_time)
        before = self.progress.seconds
        budget = self.settings.max_time - (self._fit_started - self.started) - reserve
        used = (before + now - self._fit_started) / max(budget, 1e-9)
        if self.trainer.world_size == 1 or self.global_step % _MIN_STEPS == 0:
            self._time_used = self.trainer.strategy.broadcast(used)
        if self._time_used >= 1 and self.global_step + 1 >= _MIN_STEPS:
            self.trainer.should_stop = True

    def _seconds_per_evaluation_batch(self) -> float:
        return _EVALUATION_COST * float(np.median(self._step_seconds or [0.0]))

    def affordable_batches(self, indices: np.ndarray) -> int:
        """How many batches of an evaluation fit into a tenth of the time limit."""
        needed = -(-len(indices) // (self.settings.batch_size * self.trainer.world_size))
        seconds = self._seconds_per_evaluation_batch()
        return (
            min(needed, max(2, int(_EVALUATION_SHARE * self.settings.max_time / seconds)))
            if seconds
            else needed
        )

    def on_validation_start(self) -> None:
        if self.progress.validation_batches is None:
            self.progress.validation_batches = self.affordable_batches(self._validation)
        if batch_norms(self.network):
            n_batches = int(np.clip(self._n_steps // _STEPS_PER_NORM_BATCH, *_NORM_BATCHES))
            loader = self.evaluation_loader(self.split.train, lambda: n_batches)
            batches = (batch["inputs"] for batch in loader if len(batch["targets"]["weight"]) > 1)
            with self.trainer.precision_plugin.forward_context():
                estimate_statistics(self.network, (to_device(b, self.device) for b in batches))

    def validation_step(self, batch: dict[str, Any], _: int) -> None:
        self.collect(batch)

    def collect(self, batch: dict[str, Any]) -> None:
        """Predict a batch, for `gathered`."""
        outputs = {f"out:{k}": v.float() for k, v in self.network(batch["inputs"]).items()}
        self._predictions.append(outputs | batch["targets"])

    def gathered(self) -> tuple[Tensors, Tensors]:
        """The outputs and targets collected on all devices."""
        mine, self._predictions = _joined(self._predictions), []
        parts = [mine] * self.trainer.world_size
        if len(parts) > 1:
            torch.distributed.all_gather_object(parts, mine)
        both = _joined(parts)
        return {k.removeprefix("out:"): v for k, v in both.items() if k.startswith("out:")}, both

    def on_validation_epoch_end(self) -> None:
        progress, settings = self.progress, self.settings
        outputs, targets = self.gathered()
        found = figures(outputs, targets, settings.regression_weight)
        row = dict(
            epoch=self.current_epoch + 1,
            step=self.global_step,
            learning_rate=self.trainer.optimizers[0].param_groups[0]["lr"],
            train_loss=float(self._loss_sum / self._n_steps),
            **{f"validation_{name}": value for name, value in found.items()},
        )
        self._loss_sum, self._n_steps = torch.zeros(()), 0
        progress.history.append(row)
        for logger in self.loggers:
            logger.log_metrics(dict(row), self.global_step)
            logger.save()

        if found["loss"] < (progress.best["loss"] if progress.best else np.inf):
            weights = {k: v.detach().cpu().clone() for k, v in self.network.state_dict().items()}
            epoch, loss = self.current_epoch + 1, found["loss"]
            progress.best = Best(
                epoch=epoch, loss=loss, weights=weights, outputs=outputs, targets=targets
            )
        if settings.schedule == "plateau":
            self._plateau.step(found["loss"])
            self.log("validation_loss", found["loss"], logger=False)

    def test_figures(self, device: torch.device) -> dict[str, float]:
        """Of the test events, as far as the time allows."""
        if not len(self.split.test):
            return {}
        n_batches = self.affordable_batches(self.split.test)
        with torch.no_grad():
            for batch in self.evaluation_loader(self.split.test, lambda: n_batches):
                self.collect(to_device(batch, device))
        return figures(*self.gathered(), self.settings.regression_weight)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        seconds = self.progress.seconds + time.monotonic() - self._fit_started
        checkpoint["progress"] = vars(self.progress) | dict(seconds=seconds)
        checkpoint["plateau"] = self._plateau.state_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress, self._plateau_state = (
            Progress(**checkpoint["progress"]),
            checkpoint["plateau"],
        )


def _joined(parts: list[Tensors]) -> Tensors:
    return {name: torch.cat([part[name] for part in parts]).cpu() for name in parts[0]}
