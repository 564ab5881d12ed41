"""How the per-pixel loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile once, keep the result on disk, and let other threads run meanwhile."""
    return numba.njit(function, cache=True, nogil=True, error_model="numpy")
