"""Setting up a process that is ours alone: a tool's or a worker's. No library call does this."""

import atexit
import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading

import blosc2
import tables

from .files import remove_partial_outputs

INTERRUPTED = 130
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: PyTables has two buffers of 16 MB for each table, and an array may have hundreds of tables.
_TABLE_BUFFER_BYTES = 2**19
_SECONDS_FOR_WORKERS = 5
_STOPPING = threading.Lock()


def take_over_process() -> None:
    """Tune the libraries for speed, and end cleanly on Ctrl-C and the batch system's SIGTERM."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop_at_once())
    blosc2.set_releasegil(True)  # other threads then run while images are unpacked
    tables.parameters.IO_BUFFER_SIZE = tables.parameters.CHUNK_CACHE_SIZE = _TABLE_BUFFER_BYTES
    keep_freed_memory()
    # The imported libraries' objects stay to the end; searching them for garbage takes a second.
    gc.freeze()
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # Triton, which training and PyG import, prints a list of leaks unless its objects are freed.
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


def stop_at_once() -> None:
    """Stop the workers, remove unfinished outputs, and exit.

    An exception would surface anywhere: numba and HDF5 swallow it, rename it, or crash on it.
    """
    if not _STOPPING.acquire(blocking=False):
        return  # a second signal must not cut the first one's work short
    try:
        workers = multiprocessing.active_children()
        for worker in workers:
            worker.terminate()
        remove_partial_outputs()
        for worker in workers:
            worker.join(_SECONDS_FOR_WORKERS)
        if multiprocessing.parent_process() is None:
            os.write(2, b"Interrupted. Finished outputs are kept, unfinished ones removed.\n")
    finally:
        os._exit(INTERRUPTED)


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, which then zeroes it anew."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**28)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
