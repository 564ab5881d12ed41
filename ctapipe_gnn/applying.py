"""From one input file to one DL2 file."""

import shutil
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import tables

from .config.reading import ConfigLike, to_config
from .core.files import PathLike, atomic_output, check_output, flush_to_disk
from .core.parallel import available_cores
from .inference.spool import Spool
from .io.calibrated import writing_events
from .io.dl2 import check_prefix, check_written, copy_without_images, write_scores
from .io.layouts.dl1 import DL1Reader
from .io.layouts.event_source import SourceReader
from .io.opening import open_input
from .model import Model
from .scorer import Scorer
from .scoring import as_model, score_chunks


def apply_file(
    model: Model | PathLike,
    input: PathLike,
    output: PathLike,
    *,
    prefix: str = "GNN",
    write_images: bool = True,
    overwrite: bool = False,
    allowed_tels: Collection[int] | None = None,
    chunk_size: int | None = None,
    device: str = "auto",
    precision: str = "float32",
    n_threads: int | None = None,
    focal_length_choice: str | None = None,
    config: ConfigLike = None,
) -> tuple[int, int]:
    """Write the input's content and the model's scores to a new DL2 file.

    ``write_images=False`` leaves the camera images out; the other options are those of
    `score_file`. Returns the numbers of events and of scored events.
    """
    check_output(output, [input] if isinstance(model, Model) else [input, model], overwrite)
    check_prefix(prefix)
    model, settings = as_model(model), to_config(config, focal_length_choice)
    n_threads = n_threads or available_cores()
    with open_input(input, settings) as reader, atomic_output(output) as partial:
        scorer = Scorer(model, reader.subarray, allowed_tels, device, precision)
        if isinstance(reader, SourceReader):
            carrying_over = writing_events(reader, partial, write_images, settings, n_threads)
        else:
            assert isinstance(reader, DL1Reader)
            check_prefix(prefix, reader.file)
            carrying_over = _copying(reader, partial, write_images)
        try:
            with TemporaryFile(dir=partial.parent) as scratch:
                spool, chunks = Spool(scratch), score_chunks(scorer, reader, chunk_size, n_threads)
                with carrying_over, closing(chunks):
                    for scores in chunks:
                        spool.add(scores)
                write_scores(partial, spool, model.tasks, prefix, model.checksum, write_images)
            is_copy = write_images and isinstance(reader, DL1Reader)
            check_written(partial, "/dl2" if is_copy else "/")
        except (OSError, tables.HDF5ExtError) as error:
            cause = getattr(error, "strerror", None) or str(error).strip().splitlines()[-1]
            raise OSError(f"Cannot write '{output}' ({cause}). Is the disk full?") from error
        check_output(output, [], overwrite)  # another job may have written it meanwhile
    return spool.n_events, spool.n_scored


@contextmanager
def _copying(reader: DL1Reader, path: Path, with_images: bool) -> Iterator[None]:
    """Copy the input while it is scored; byte for byte, so that nothing is compressed again."""
    if not with_images:
        yield
        copy_without_images(reader.file, path)
        return
    with ThreadPoolExecutor(1) as pool:
        copied = pool.submit(lambda: flush_to_disk(shutil.copyfile(reader.path, path)))
        yield
        copied.result()
