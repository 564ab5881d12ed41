"""Many files to many DL2 files, on this machine or on a Dask cluster."""

import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tables
from joblib import Parallel, delayed

from ..applying import apply_file
from ..core.parallel import available_cores, worth_processes
from ..errors import InputError, MismatchWarning
from ..io.dl2 import MODEL_ATTRIBUTE, nodes_with_prefix
from ..model_file import load_model

# HDF5 is not safe on threads, and a Dask worker may run several tasks in one process.
_ONE_FILE_AT_A_TIME = threading.Lock()


class Outcome(NamedTuple):
    input: Path
    output: Path
    #: "written", "skipped" or "failed"
    status: str
    messages: list[str]


def output_names(inputs: Sequence[Path], folder: Path) -> list[Path]:
    """``run.dl1.h5`` and ``run.simtel.zst`` give ``run.dl2.h5``."""
    taken: dict[Path, Path] = {}
    for path in inputs:
        stem = re.sub(r"(\.(dl[12][ab]?|h5|hdf5|simtel|simhess|zst|gz|fits|fz))+$", "", path.name)
        if (other := taken.setdefault(folder / f"{stem}.dl2.h5", path)) != path:
            raise InputError(
                f"'{other}' and '{path}' would both be written to {stem}.dl2.h5. Rename one, or "
                "score them into different folders."
            )
    return list(taken)


def apply_files(
    model: Path,
    inputs: Sequence[Path],
    folder: Path,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Run `apply_file` with ``options`` on each input, and tell the outcomes as they come."""
    load_model(model)  # a bad model is one message, not one for each file
    jobs = [
        (model.absolute(), path.absolute(), output.absolute())
        for path, output in zip(inputs, output_names(inputs, folder))
    ]
    if scheduler:
        yield from _on_cluster(scheduler, jobs, options)
        return
    n_jobs = n_jobs or worth_processes(inputs)
    options["n_threads"] = max(1, available_cores() // n_jobs)
    run = Parallel(n_jobs, return_as="generator_unordered")
    yield from run(delayed(_apply_one)(*job, options) for job in jobs)


def _on_cluster(
    address: str, jobs: list[tuple[Path, Path, Path]], options: dict[str, Any]
) -> Iterator[Outcome]:
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError("A scheduler needs Dask: install ctapipe_gnn[dask].") from error
    with Client(address) as client:
        futures = {client.submit(_on_worker, *job, options, pure=False): job for job in jobs}
        for future in as_completed(futures):
            if (crash := future.exception()) is None:
                yield future.result()
            else:
                _, path, output = futures[future]
                yield Outcome(path, output, "failed", [f"'{path}': its worker failed: {crash!r}"])


def _on_worker(model: Path, input: Path, output: Path, options: dict[str, Any]) -> Outcome:
    from distributed import get_worker

    with _ONE_FILE_AT_A_TIME:
        return _apply_one(
            model, input, output, dict(options, n_threads=get_worker().state.nthreads)
        )


def _apply_one(model: Path, input: Path, output: Path, options: dict[str, Any]) -> Outcome:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MismatchWarning)
        try:
            loaded = load_model(model)
            if not options.get("overwrite") and _is_finished(
                input, output, options.get("prefix", "GNN"), loaded.checksum
            ):
                return Outcome(input, output, "skipped", [])
            apply_file(loaded, input, output, **options)
        except Exception as error:  # whatever one file does, the others go on
            named = str(error) if str(input) in str(error) else f"'{input}': {error}"
            return Outcome(input, output, "failed", [named])
    notes = [f"'{input}': {w.message}" for w in caught if w.category is MismatchWarning]
    return Outcome(input, output, "written", notes)


def _is_finished(input: Path, output: Path, prefix: str, checksum: str) -> bool:
    """Outputs are whole or absent, so it is enough that this model wrote it from this input."""
    if not output.exists() or output.stat().st_mtime < input.stat().st_mtime:
        return False
    with tables.open_file(str(output)) as file:
        nodes = nodes_with_prefix(file, prefix)
        return any(getattr(node._v_attrs, MODEL_ATTRIBUTE, None) == checksum for node in nodes)
