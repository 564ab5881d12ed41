"""From one input file to one DL2 file."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import tables

from .config.checking import APPLYING
from .config.reading import ConfigLike, to_config
from .config.settings import TASKS
from .core.files import PathLike, atomic_output, check_output, find_files
from .core.hardware import fork_safe
from .core.parallel import available_cores
from .errors import InputError
from .inference.chunks import common_layout, score_together
from .inference.signature import job_signature
from .inference.spool import Spool
from .io.dl2 import (
    JOB_ATTRIBUTE,
    MODEL_ATTRIBUTE,
    NIGHT_ATTRIBUTE,
    check_prefix,
    check_written,
    write_scores,
)
from .io.opening import open_input
from .io.reader import Copy
from .model import Model
from .nights.night_file import Night, load_night
from .nights.tables import write_states
from .scorer import Scorer
from .scoring import as_model


@fork_safe()
def apply_file(
    model: Model | PathLike | Sequence[Model | PathLike],
    input: PathLike,
    output: PathLike,
    *,
    prefix: str | Sequence[str] = "GNN",
    write_images: bool = True,
    output_format: str = "ctapipe",
    overwrite: bool = False,
    allowed_tels: Collection[int] | None = None,
    chunk_size: int | None = None,
    device: str = "auto",
    precision: str = "float32",
    n_threads: int | None = None,
    allow_mismatch: bool = False,
    night: Night | PathLike | None = None,
    monitoring: PathLike | Iterable[PathLike] = (),
    focal_length_choice: str | None = None,
    config: ConfigLike = None,
) -> tuple[int, int]:
    """Write the input's content and the model's scores to a new DL2 file.

    Several models, each with its prefix, are applied in one pass. ``write_images=False`` leaves the
    camera images out. ``output_format="lstchain"`` turns lstchain's DL1 into its own DL2. The other
    options are those of `score_file`. Returns the numbers of events, and of those that the first
    model scored.
    """
    given, monitoring = by_prefix(model, prefix), find_files(monitoring)
    paths = [each for each in (*given.values(), night) if isinstance(each, str | os.PathLike)]
    check_output(output, [input, *monitoring, *paths], overwrite)
    models = {name: as_model(each) for name, each in given.items()}
    night = None if night is None else load_night(night)
    settings = to_config(config, APPLYING, focal_length_choice, monitoring)
    n_threads = n_threads or available_cores()
    with (
        open_input(input, settings, next(iter(models.values())).conditions.processing) as reader,
        atomic_output(output) as partial,
        ExitStack() as stack,
    ):
        _check_format(output_format, reader.output_formats, list(models.values()))
        for name in models:
            reader.check_prefix_is_free(name)
        options = allowed_tels, device, precision, allow_mismatch, night
        scorers = [Scorer(each, reader.subarray, *options) for each in models.values()]
        decisive = write_images, output_format, allowed_tels, precision, allow_mismatch, night
        job = job_signature(Path(input), settings, models, *decisive)
        is_ctapipes, layout = output_format == "ctapipe", common_layout(scorers)
        if is_ctapipes:
            chunks = reader.chunks_copied(
                layout, chunk_size, Copy(partial, write_images, n_threads)
            )
        else:
            chunks = reader.chunks(layout, chunk_size, n_threads)
        try:
            spools = [Spool(stack.enter_context(TemporaryFile(dir=partial.parent))) for _ in models]
            with (
                closing(chunks),
                closing(score_together(scorers, reader, chunks, n_threads)) as scored,
            ):
                for scores in scored:
                    for spool, own in zip(spools, scores):
                        spool.add(own)
            for name, scorer, spool in zip(models, scorers, spools):
                meta = {MODEL_ATTRIBUTE: scorer.model.checksum, JOB_ATTRIBUTE: job}
                if night is not None:
                    meta[NIGHT_ATTRIBUTE] = night.checksum
                if is_ctapipes:
                    write_scores(partial, spool, scorer.model.tasks, name, meta, write_images)
                else:
                    reader.write_own_dl2(partial, spool, name, meta)
                write_states(partial, scorer.planner.measured(), name)
            check_written(partial, reader.written_anew(write_images))
        except (OSError, tables.HDF5ExtError) as error:
            cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[-1]
            raise OSError(f"Cannot write '{output}' ({cause}). Is the disk full?") from error
        check_output(output, [], overwrite)  # another job may have written it meanwhile
    return spools[0].n_events, spools[0].n_scored


def by_prefix(model: Any, prefix: str | Sequence[str]) -> dict[str, Any]:
    """One model or several, by their checked prefixes."""
    models = list(model) if isinstance(model, list | tuple) else [model]
    prefixes = [prefix] if isinstance(prefix, str) else list(prefix)
    if not 0 < len(models) == len(prefixes) == len(set(prefixes)):
        raise InputError(
            f"There are {len(models)} models and the prefixes {prefixes}. Give each model a "
            "--prefix of its own."
        )
    for name in prefixes:
        check_prefix(name)
    return dict(zip(prefixes, models))


def _check_format(name: str, possible: tuple[str, ...], models: list[Model]) -> None:
    if name not in possible:
        raise InputError(f"The output format {name!r} cannot be made from it. Choose {possible}.")
    if name != "ctapipe" and len(models) > 1:
        raise InputError(f"{name}'s DL2 has room for one model's results. Give one --model.")
    if name != "ctapipe" and models[0].tasks != TASKS:
        raise InputError(
            f"{name}'s DL2 needs gammaness, energy and direction. Train with --task particle_type "
            "--task energy --task direction."
        )
