"""From one input file to one DL2 file."""

from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile

import tables

from .config.checking import APPLYING
from .config.reading import ConfigLike, to_config
from .config.settings import TASKS
from .core.files import PathLike, atomic_output, check_output, find_files
from .core.hardware import fork_safe
from .core.parallel import available_cores
from .errors import InputError
from .inference.chunks import score_chunks
from .inference.signature import job_signature
from .inference.spool import Spool
from .io.dl2 import JOB_ATTRIBUTE, MODEL_ATTRIBUTE, check_prefix, check_written, write_scores
from .io.opening import open_input
from .io.reader import Copy
from .model import Model
from .scorer import Scorer
from .scoring import as_model


@fork_safe()
def apply_file(
    model: Model | PathLike,
    input: PathLike,
    output: PathLike,
    *,
    prefix: str = "GNN",
    write_images: bool = True,
    output_format: str = "ctapipe",
    overwrite: bool = False,
    allowed_tels: Collection[int] | None = None,
    chunk_size: int | None = None,
    device: str = "auto",
    precision: str = "float32",
    n_threads: int | None = None,
    allow_mismatch: bool = False,
    monitoring: PathLike | Iterable[PathLike] = (),
    focal_length_choice: str | None = None,
    config: ConfigLike = None,
) -> tuple[int, int]:
    """Write the input's content and the model's scores to a new DL2 file.

    ``write_images=False`` leaves the camera images out. ``output_format="lstchain"`` turns
    lstchain's DL1 into its own DL2. The other options are those of `score_file`. Returns the
    numbers of events and of scored events.
    """
    monitoring = find_files(monitoring)
    inputs = [input, *monitoring] if isinstance(model, Model) else [input, *monitoring, model]
    check_output(output, inputs, overwrite)
    check_prefix(prefix)
    model, settings = as_model(model), to_config(config, APPLYING, focal_length_choice, monitoring)
    n_threads = n_threads or available_cores()
    with (
        open_input(input, settings, model.conditions.processing) as reader,
        atomic_output(output) as partial,
    ):
        _check_format(output_format, reader.output_formats, model)
        reader.check_prefix_is_free(prefix)
        scorer = Scorer(model, reader.subarray, allowed_tels, device, precision, allow_mismatch)
        options = prefix, write_images, output_format, allowed_tels, precision, allow_mismatch
        meta = {
            MODEL_ATTRIBUTE: model.checksum,
            JOB_ATTRIBUTE: job_signature(Path(input), settings, *options),
        }
        is_ctapipes = output_format == "ctapipe"
        if is_ctapipes:
            copy = Copy(partial, write_images, n_threads)
            chunks = reader.chunks_copied(scorer.layout, chunk_size, copy)
        else:
            chunks = reader.chunks(scorer.layout, chunk_size)
        try:
            with TemporaryFile(dir=partial.parent) as scratch:
                spool, scored = Spool(scratch), score_chunks(scorer, reader, chunks, n_threads)
                with closing(chunks), closing(scored):
                    for scores in scored:
                        spool.add(scores)
                if is_ctapipes:
                    write_scores(partial, spool, model.tasks, prefix, meta, write_images)
                else:
                    reader.write_own_dl2(partial, spool, prefix, meta)
            check_written(partial, reader.written_anew(write_images))
        except (OSError, tables.HDF5ExtError) as error:
            cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[-1]
            raise OSError(f"Cannot write '{output}' ({cause}). Is the disk full?") from error
        check_output(output, [], overwrite)  # another job may have written it meanwhile
    return spool.n_events, spool.n_scored


def _check_format(name: str, possible: tuple[str, ...], model: Model) -> None:
    if name not in possible:
        raise InputError(f"The output format {name!r} cannot be made from it. Choose {possible}.")
    if name != "ctapipe" and model.tasks != TASKS:
        raise InputError(
            f"{name}'s DL2 needs gammaness, energy and direction. Train with --task particle_type "
            "--task energy --task direction."
        )
