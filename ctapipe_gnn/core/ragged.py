"""Groups of unequal length in one flat array: group ``g`` is ``ptr[g]:ptr[g + 1]``."""

import numpy as np

from .compiled import kernel


def pointers(counts: np.ndarray) -> np.ndarray:
    """Where each of consecutive groups starts, and where the last one ends."""
    ptr = np.zeros(len(counts) + 1, np.int64)
    np.add.accumulate(counts, out=ptr[1:], dtype=np.int64)
    return ptr


def owners(ptr: np.ndarray) -> np.ndarray:
    """The group of each member."""
    return np.arange(len(ptr) - 1).repeat(ptr[1:] - ptr[:-1])


def spans(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges ``start:start + count``, joined."""
    ptr = pointers(counts)
    return np.arange(ptr[-1]) + np.repeat(starts - ptr[:-1], counts)


def slices_within(ptr: np.ndarray, budget: int) -> list[slice]:
    """Runs of consecutive groups with at most ``budget`` members, or of one larger group."""
    slices, start = [], 0
    while start < len(ptr) - 1:
        stop = max(int(ptr.searchsorted(ptr[start] + budget, "right")) - 1, start + 1)
        slices.append(slice(start, stop))
        start = stop
    return slices


@kernel
def copy_spans(values: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """``values[spans(starts, counts)]``, without an index for each value."""
    out = np.empty(counts.sum(), values.dtype)
    filled = 0
    for span in range(len(starts)):
        source, target = values[starts[span] :], out[filled:]
        for offset in range(counts[span]):
            target[offset] = source[offset]
        filled += counts[span]
    return out
