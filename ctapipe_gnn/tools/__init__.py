"""The command-line tools."""

import atexit
import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path


def _ensure_numba_cache() -> None:
    """In a read-only container, numba finds no place for its cache, and ctapipe fails to import."""
    spec, home = find_spec("ctapipe"), Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    home = Path(os.path.expanduser(home))
    places = [Path(str(spec and spec.origin)).parent, home if os.path.exists(home) else home.parent]
    if not os.environ.get("NUMBA_CACHE_DIR") and not any(os.access(p, os.W_OK) for p in places):
        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="numba-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


_ensure_numba_cache()  # before a tool's module imports ctapipe
