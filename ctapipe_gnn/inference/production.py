"""Many files to many DL2 files, on this machine or on a Dask cluster."""

import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import tables

from ..applying import apply_file, by_prefix
from ..core.files import check_input, remove_leftovers
from ..core.hardware import choose_device
from ..core.parallel import available_cores
from ..core.workers import Killed, map_on_processes, worth_processes
from ..errors import InputError, MismatchWarning
from ..io.dl2 import JOB_ATTRIBUTE
from ..model import Model
from ..model_file import load_model
from ..nights.night_file import load_night
from .signature import job_signature

#: The options of `apply_file` that `job_signature` takes.
_DECIDING = (
    "config",
    "write_images",
    "output_format",
    "allowed_tels",
    "precision",
    "allow_mismatch",
    "night",
)
_SUFFIXES = re.compile(r"(\.(dl[12][ab]?|h5|hdf5|simtel|simhess|zst|gz|fits|fz))+$", re.IGNORECASE)
# HDF5 is not safe on threads, and a Dask worker may run several tasks in one process.
_ONE_FILE_AT_A_TIME = threading.Lock()
#: The models, the input and the output.
_Job = tuple[list[Path], Path, Path]


class Outcome(NamedTuple):
    input: Path
    output: Path
    #: "written", "skipped" or "failed"
    status: str
    messages: list[str]


def output_names(inputs: Sequence[Path], folder: Path, output_format: str) -> list[Path]:
    """``run.dl1.h5`` and ``run.simtel.zst`` give ``run.dl2.h5``; lstchain has its own names."""
    taken: dict[Path, Path] = {}
    for path in inputs:
        stem = _SUFFIXES.sub("", path.name)
        is_lstchains = output_format == "lstchain" and stem.startswith("dl1_")
        name = f"dl2_{stem.removeprefix('dl1_')}.h5" if is_lstchains else f"{stem}.dl2.h5"
        if (other := taken.setdefault(folder / name, path)) != path:
            raise InputError(
                f"'{other}' and '{path}' would both be written to {name}. Rename one, or "
                "score them into different folders."
            )
    return list(taken)


def apply_files(
    models: Sequence[Path],
    inputs: Sequence[Path],
    folder: Path,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Run `apply_file` on each input, and tell the outcomes as they come.

    ``options`` has at least those that `job_signature` takes, with a checked ``config``.
    """
    # A bad model or night is one message, not one for each file.
    for model in by_prefix(models, options["prefix"]).values():
        load_model(model)
    options["night"] = options["night"] and load_night(options["night"])
    jobs = [
        ([model.absolute() for model in models], path.absolute(), output.absolute())
        for path, output in zip(inputs, output_names(inputs, folder, options["output_format"]))
    ]
    if scheduler:
        yield from _on_cluster(scheduler, jobs, options)
        return
    # Each process would hold a context of its own on a GPU, and one feeds it with all cores.
    on_gpu = choose_device(options.get("device", "auto")).type == "cuda"
    n_jobs = n_jobs or (1 if on_gpu else worth_processes(inputs))
    options["n_threads"] = max(1, available_cores() // n_jobs)
    work = partial(_apply_one, options=options)
    for (_, path, output), result in map_on_processes(work, jobs, n_jobs):
        if isinstance(result, Killed):
            remove_leftovers(output, result.pid)
            result = Outcome(path, output, "failed", [f"'{path}': {result}. Lower --n-jobs."])
        yield result


def _on_cluster(address: str, jobs: list[_Job], options: dict[str, Any]) -> Iterator[Outcome]:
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


def _on_worker(models: list[Path], input: Path, output: Path, options: dict[str, Any]) -> Outcome:
    from distributed import get_worker

    with _ONE_FILE_AT_A_TIME:
        n_threads = get_worker().state.nthreads
        return _apply_one((models, input, output), dict(options, n_threads=n_threads))


def _apply_one(job: _Job, options: dict[str, Any]) -> Outcome:
    models, input, output = job
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MismatchWarning)
        try:
            loaded = list(map(load_model, models))
            if not options.get("overwrite") and output.exists():
                _check_finished(input, output, by_prefix(loaded, options["prefix"]), options)
                return Outcome(input, output, "skipped", [])
            apply_file(loaded, input, output, **options)
        except Exception as error:  # whatever one file does, the others go on
            named = str(error) if str(input) in str(error) else f"'{input}': {error}"
            return Outcome(input, output, "failed", [named])
    notes = [f"'{input}': {w.message}" for w in caught if w.category is MismatchWarning]
    return Outcome(input, output, "written", notes)


def _check_finished(
    input: Path, output: Path, models: dict[str, Model], options: dict[str, Any]
) -> None:
    """Outputs are whole or absent, so it is enough that this very job wrote it."""
    check_input(input)
    signature = job_signature(input, models=models, **{name: options[name] for name in _DECIDING})
    if tables.is_hdf5_file(str(output)):
        with tables.open_file(str(output)) as file:
            for table in file.walk_nodes("/dl2", "Table") if "/dl2" in file else ():
                if getattr(table.attrs, JOB_ATTRIBUTE, "") == signature:
                    return
    raise InputError(
        f"The output '{output}' exists, but from another input, model, option or release. Choose "
        "another folder, or pass --overwrite."
    )
