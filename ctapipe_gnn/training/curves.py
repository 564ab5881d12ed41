"""Telling how a training goes, through Lightning's loggers."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from astropy.table import Table
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only

from ..core.files import PathLike, atomic_output, curves_path
from ..errors import InputError

_LOGGERS = dict(csv=CSVLogger, tensorboard=TensorBoardLogger)
_PRINTED = ("train_loss", "validation_loss", "validation_auroc", "learning_rate")


def write_curves(history: Sequence[dict[str, float]], path: Path) -> None:
    with atomic_output(path) as partial:
        Table(list(history)).write(partial, format="ascii.ecsv")


class CurvesLogger(Logger):
    """Prints a line for each epoch, and keeps the file of curves up to date."""

    name, version = "curves", 0

    def __init__(self, path: Path | None, verbose: bool):
        super().__init__()
        self.path, self.verbose = path, verbose
        #: the rows so far, which a resumed training takes from its checkpoint
        self.history: list[dict[str, float]] = []

    @rank_zero_only
    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        self.history.append(metrics)
        if self.verbose:
            figures = (f"{n.replace('_', ' ')} {metrics[n]:.4g}" for n in _PRINTED if n in metrics)
            print(f"Epoch {metrics['epoch']}:", ", ".join(figures), file=sys.stderr, flush=True)
        if self.path is not None:
            write_curves(self.history, self.path)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        pass


def make_loggers(wanted: Sequence[Any], output: PathLike | None, verbose: bool) -> list[Logger]:
    """Ours, and those wanted: by their name in `_LOGGERS`, or made already."""
    loggers: list[Logger] = [CurvesLogger(None if output is None else curves_path(output), verbose)]
    model = Path(output or "model")
    for each in wanted:
        if not isinstance(each, Logger) and each not in _LOGGERS:
            raise InputError(f"Unknown logger {each!r}. Choose from {list(_LOGGERS)}.")
        try:
            loggers.append(
                each
                if isinstance(each, Logger)
                else _LOGGERS[each](model.parent / "gnn-logs", f"{model.stem}-{each}")
            )
        except ModuleNotFoundError as error:
            raise InputError(
                "That logger needs TensorBoard: install ctapipe_gnn[tensorboard]."
            ) from error
    return loggers
