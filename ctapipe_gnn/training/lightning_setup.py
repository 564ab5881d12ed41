"""Setting up Lightning's trainer, and running it."""

import logging
import os
import pickle
import signal
import sys
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment

from ..config.settings import TrainingSettings
from ..core.hardware import has_bfloat16
from ..core.parallel import available_cores
from ..errors import InputError

log = logging.getLogger(__name__)


def _slurm_tasks() -> int:
    """The processes that Slurm started; 0 outside it."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS") or os.environ.get("SLURM_NTASKS") or 0)


def cores_per_device(settings: TrainingSettings) -> int:
    """Where Slurm starts a task for each device, it has shared out the cores already."""
    is_shared_out = _slurm_tasks() > 1 and "SLURM_CPUS_PER_TASK" in os.environ
    return max(1, available_cores() // (1 if is_shared_out else settings.devices))


def make_trainer(
    settings: TrainingSettings,
    device: torch.device,
    checkpoint: Path,
    loggers: Sequence[Logger] = (),
) -> lightning.Trainer:
    n_processes, n_tasks = settings.devices * settings.nodes, _slurm_tasks()
    starts_its_own = n_processes == 1 or (n_tasks == 1 and settings.nodes == 1)
    if not starts_its_own and n_tasks not in (0, n_processes):
        raise InputError(
            f"Slurm started {n_tasks} task(s) for {settings.devices} device(s) on each of "
            f"{settings.nodes} node(s). Use srun with --ntasks-per-node={settings.devices}."
        )
    callbacks: list[lightning.Callback] = [
        ModelCheckpoint(checkpoint.parent, checkpoint.stem, enable_version_counter=False)
    ]
    if settings.schedule == "plateau":
        callbacks.append(
            EarlyStopping("validation_loss", patience=settings.stop_epochs, check_finite=False)
        )
    is_low = settings.precision == "bfloat16" or (
        settings.precision == "auto" and has_bfloat16(device)
    )
    return lightning.Trainer(
        accelerator=device.type,
        devices=settings.devices,
        num_nodes=settings.nodes,
        strategy="auto" if n_processes == 1 else "ddp",
        # Otherwise Lightning expects Slurm to start the processes, in any Slurm job.
        plugins=[LightningEnvironment()] if starts_its_own else None,
        precision="bf16-mixed" if is_low else "32-true",
        max_epochs=settings.max_epochs,
        callbacks=callbacks,
        logger=list(loggers) or False,
        enable_model_summary=False,
        enable_progress_bar=sys.stderr.isatty(),
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
        default_root_dir=checkpoint.parent,
    )


def run_trainer(
    trainer: lightning.Trainer, module: lightning.LightningModule, checkpoint: Path
) -> None:
    """Fit, from the checkpoint if there is a whole one."""
    resumes = checkpoint.exists() and _is_whole(checkpoint)
    if resumes:
        log.info("Resuming from %s", checkpoint)
    elif checkpoint.exists():
        log.warning("The checkpoint %s is damaged, so the training starts anew", checkpoint)
    # Lightning answers Ctrl-C by exiting and ignoring the next one, which no notebook survives.
    handler = signal.getsignal(signal.SIGINT)
    try:
        trainer.fit(module, ckpt_path=checkpoint if resumes else None, weights_only=True)
    except SystemExit as stop:
        if not trainer.interrupted:
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from stop


def _is_whole(checkpoint: Path) -> bool:
    """torch writes a checksum for each tensor, and does not look at it."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None and bool(torch.load(checkpoint, "cpu"))
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        OSError,
        ValueError,
        RuntimeError,
        EOFError,
    ):
        return False


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Its notices and tips are about choices that are not the user's to make here."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels):
            logger.setLevel(level)
