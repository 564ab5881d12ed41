"""Jobs on worker processes. A worker that is killed costs one job, and none outlives its parent."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

from joblib.externals.loky.backend import get_context

from .parallel import available_cores
from .process import stop_at_once, take_over_process

#: A process repays its start-up on this much DL1. Raw data take a hundred times as long a byte.
_BYTES_PER_PROCESS, _RAW_COST = 2_000_000_000, 100
_SECONDS_BETWEEN_LOOKS = 0.2


class Killed(NamedTuple):
    """The result of a job whose worker died."""

    pid: int
    exit_code: int

    def __str__(self) -> str:
        return f"its process was killed (code {self.exit_code}), most likely for lack of memory"


def worth_processes(inputs: Sequence[Path]) -> int:
    """How many processes repay their start-up on these files; 1 means this one alone."""
    work = sum(
        path.stat().st_size * (1 if path.suffix.lower() in (".h5", ".hdf5") else _RAW_COST)
        for path in inputs
        if path.exists()
    )
    return max(1, min(available_cores(), len(inputs), work // _BYTES_PER_PROCESS))


def map_on_processes(
    function: Callable[[Any], Any], jobs: Sequence[Any], n_processes: int
) -> Iterator[tuple[Any, Any]]:
    """Each job with its result or `Killed`, as they finish. A job's exception is raised here."""
    if n_processes == 1:
        yield from ((job, function(job)) for job in jobs)
        return
    waiting = list(reversed(jobs))
    #: both by the pipe to the worker
    workers: dict[Any, Any] = {}
    busy: dict[Any, Any] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < n_processes:
                if (pipe := next((p for p in workers if p not in busy), None)) is None:
                    pipe, worker = _start(function)
                    workers[pipe] = worker
                busy[pipe] = waiting.pop()
                pipe.send(busy[pipe])
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                try:
                    result = pipe.recv()
                except EOFError, ConnectionError:
                    (worker := workers.pop(pipe)).join()
                    result = Killed(worker.pid, worker.exitcode)
                if isinstance(result, Exception):
                    raise result
                yield busy.pop(pipe), result
    finally:
        for worker in workers.values():
            worker.terminate()
            worker.join()


def _start(function: Callable[[Any], Any]) -> tuple[Any, Any]:
    # Unlike "spawn", loky does not run the user's script again.
    context = get_context("loky")
    ours, theirs = context.Pipe()
    worker = context.Process(target=_serve, args=(function, theirs, os.getpid()), daemon=True)
    worker.start()
    theirs.close()
    return ours, worker


def _serve(function: Callable[[Any], Any], pipe: Connection, parent: int) -> None:
    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        stop_at_once()

    take_over_process()
    (follower := threading.Thread(target=follow_parent, daemon=True)).start()
    try:
        while True:
            job = pipe.recv()
            try:
                result = function(job)
            except Exception as error:
                result = error
            pipe.send(result)
    except EOFError, ConnectionError:
        stop_at_once()
        follower.join()  # it began to stop first, and ends the process once it has cleaned up
