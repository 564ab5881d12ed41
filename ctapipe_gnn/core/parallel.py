"""Using the cores that the batch system gave, and no others."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

# Slurm, PBS, Grid Engine, LSF; HTCondor sets OMP_NUM_THREADS.
_CORE_VARIABLES = ("SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC", "OMP_NUM_THREADS")
_IMPORTED_BY = os.getpid()


def available_cores() -> int:
    """The least that the CPU affinity, the cgroup's quota and the batch system allow."""
    from joblib import cpu_count

    given = [os.environ.get(name, "") for name in _CORE_VARIABLES]
    return max(1, min([cpu_count(), *(int(value) for value in given if value.isdigit())]))


def is_forked() -> bool:
    """Whether this process is a copy of another, whose threads it lacks."""
    is_child = multiprocessing.parent_process() is not None
    return os.getpid() != _IMPORTED_BY or (
        is_child and multiprocessing.get_start_method() == "fork"
    )


def map_ahead[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_threads: int,
    initializer: Callable[[], object] | None = None,
) -> Generator[Result]:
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
def calls_behind[Item](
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
