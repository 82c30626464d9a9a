"""How every Numba kernel is compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _cache_folder() -> Path:
    """A folder named after all kernel sources, because Numba's own check misses a change to a callee's file."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for path in sorted([Path(__file__), *package.glob("core/*.py"), *package.glob("networks/*.py")]):
        if b"kernel" in (source := path.read_bytes()):
            digest.update(source)
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "edge-agent", digest.hexdigest()[:16])


def _prepare_cache() -> bool:
    folder = _cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    # Numba reads its settings again from the environment whenever that changes.
    numba.config.reload_config()
    numba.config.CACHE_DIR = str(folder)
    return os.access(folder, os.W_OK)


_CACHE = _prepare_cache()


def kernel(function: _Function) -> _Function:
    """Compile with Numba. The fast-math flags are named because `fastmath=True` would delete NaN checks."""
    compile_ = numba.njit(cache=_CACHE, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
    return cast(_Function, compile_(function))
