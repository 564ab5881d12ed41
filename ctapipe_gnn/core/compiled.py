"""How the per-pixel loops are compiled."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numba

_RELATIVE_IMPORT = re.compile(r"^from (\.[\w.]*) import \(?([\w, ]*)", re.MULTILINE)


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile once, keep the result on disk, and let other threads run meanwhile."""
    # numba names its cache after the function and watches that one file, although the code has
    # the kernels and constants of other files built in.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    options.update(nogil=True, error_model="numpy")
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no folder for the cache is writable
        return numba.njit(function, **options)


def vector_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `kernel` whose products and sums may be fused, which rounds them differently."""
    return kernel(function, fastmath={"contract"})


@cache
def _digest(name: str) -> str:
    """Of a module's source, and of all that it imports from its own package."""
    module = sys.modules[name]
    parts = [source := Path(str(module.__file__)).read_text(encoding="utf-8")]
    for origin, members in _RELATIVE_IMPORT.findall(source):
        origin = resolve_name(origin, module.__package__)
        imported = [origin, *(f"{origin}.{member.strip()}" for member in members.split(","))]
        parts += [_digest(each) for each in imported if each in sys.modules]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:8]
