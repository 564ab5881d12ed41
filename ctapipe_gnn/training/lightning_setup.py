"""Setting up Lightning's trainer."""

import logging
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment

from ..config.settings import TrainingSettings
from ..core.hardware import has_bfloat16


class _Checkpoint(lightning.Callback):
    def __init__(self, path: Path):
        self.path = path

    def on_train_epoch_end(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        # After the last epoch there is nothing to resume: the one before it is run again.
        if not trainer.should_stop and trainer.current_epoch + 1 != trainer.max_epochs:
            partial = self.path.with_suffix(".partial")
            trainer.save_checkpoint(partial, weights_only=False)
            if trainer.is_global_zero:
                partial.replace(self.path)


def make_trainer(
    settings: TrainingSettings, device: torch.device, checkpoint: Path
) -> lightning.Trainer:
    low = settings.precision == "bfloat16" or (
        settings.precision == "auto" and has_bfloat16(device)
    )
    alone = settings.devices * settings.nodes == 1
    return lightning.Trainer(
        accelerator=device.type,
        devices=settings.devices,
        num_nodes=settings.nodes,
        strategy="auto" if alone else "ddp",
        # Otherwise Lightning takes any Slurm job for a part of a distributed training.
        plugins=[LightningEnvironment()] if alone else None,
        precision="bf16-mixed" if low else "32-true",
        max_epochs=settings.max_epochs,
        callbacks=[_Checkpoint(checkpoint)],
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=sys.stderr.isatty(),
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
        default_root_dir=checkpoint.parent,
    )


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Its notices and tips are about choices that are not the user's to make here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        yield


@contextmanager
def interruptible(trainer: lightning.Trainer) -> Iterator[None]:
    """Lightning answers Ctrl-C by exiting and ignoring the next one, which no notebook survives."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        if not trainer.interrupted:
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from stop
