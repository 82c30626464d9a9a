"""How every Numba kernel is compiled and cached. Only this uses Numba's private parts, for which it is pinned."""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

from edge_agent.cache import cache_root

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
    return Path(cache_root(), digest.hexdigest()[:16])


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
# A full disk, or a file that a power cut left short, costs a compilation and nothing more.
_CACHE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)
# The fast-math flags are named because `fastmath=True` would delete NaN checks.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}
# LLVM would work on four vectors at a time, and leave most of a loop over 24 nodes to its slow remainder.
llvmlite.binding.set_option("", "-force-vector-interleave=1")


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: object, context: object) -> object:
        """Numba's own first loads its compiler and SciPy: 0.4 s and 50 MB that a cached kernel has no use for."""
        try:
            return self._load_overload(signature, context)
        except _CACHE_FAULTS:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(*_CACHE_FAULTS):
            super().save_overload(signature, compiled)


def kernel(function: _Function) -> _Function:
    """Compile with Numba. It cannot make an array, and so spends no time on counting references to them."""
    compiled = numba.njit(**_OPTIONS, _nrt=False)(function)
    if _CACHE:
        compiled._cache = _KernelCache(function)
    return cast(_Function, compiled)


def allocating_kernel(function: _Function) -> _Function:
    """For work on many rows outside a tick."""
    return cast(_Function, numba.njit(**_OPTIONS, _nrt=True, cache=_CACHE)(function))


def awaits_caching(function: Callable[..., Any]) -> bool:
    """Whether a kernel has yet to be compiled, into a cache that other processes can read."""
    compiled = cast(Any, function)
    try:
        return _CACHE and not compiled.signatures and not compiled._cache._cache_file._load_index()
    except _CACHE_FAULTS:
        return True
