"""Using the cores that the batch system gave, and no others."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Slurm, PBS, Grid Engine, LSF; HTCondor sets OMP_NUM_THREADS.
_CORE_VARIABLES = ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC", "OMP_NUM_THREADS")


def available_cores() -> int:
    """The least that the CPU affinity, the cgroup's quota and the batch system allow."""
    from joblib import cpu_count

    given = [os.environ.get(name, "") for name in _CORE_VARIABLES]
    return max(1, min([cpu_count(), *(int(value) for value in given if value.isdigit())]))


def map_ahead(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_threads: int,
    initializer: Callable[[], None] | None = None,
) -> Generator[Result, None, None]:
    """`map` on threads that stay a bounded number of items ahead; on none for ``n_threads=0``."""
    if n_threads == 0:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(n_threads, initializer=initializer)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def calls_behind(
    function: Callable[[Item], None], n_calls: int
) -> Iterator[Callable[[Item], None]]:
    """``function``, run in order on a thread that may fall ``n_calls`` behind; for 0, on none."""
    pending: deque[Future[None]] = deque()

    def call(item: Item) -> None:
        pending.append(pool.submit(function, item))
        if len(pending) > n_calls:
            pending.popleft().result()

    with ThreadPoolExecutor(1) as pool:
        yield call if n_calls else function
        for future in pending:
            future.result()


def worth_processes(inputs: Sequence[Path]) -> int:
    """How many processes repay their start-up on these files; 1 means this one alone."""
    # Raw data take about a hundred times as long a byte as DL1 does.
    work = sum(
        path.stat().st_size * (1 if path.suffix in (".h5", ".hdf5") else 100) for path in inputs
    )
    return max(1, min(available_cores(), len(inputs), work // 2_000_000_000))
