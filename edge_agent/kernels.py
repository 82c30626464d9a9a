"""How every Numba kernel is compiled and cached. Only this uses Numba's private parts, for which it is pinned."""

import ctypes
import hashlib
import math
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np
from numba.core import cgutils
from numba.core.caching import CompileResultCacheImpl, FunctionCache, _CacheLocator
from numba.core.codegen import get_host_cpu_features
from numba.core.runtime import rtsys
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from edge_agent.cache import cache_root

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from edge_agent([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _source_and_imports(path: Path) -> tuple[bytes, list[Path]]:
    source, imported = path.read_bytes(), []
    for module, names in _IMPORT.findall(source):
        place = _PACKAGE.joinpath(*module.decode().split("."))
        imported += [place.with_suffix(".py"), place / "__init__.py"]
        imported += [place / f"{name.decode()}.py" for name in re.findall(rb"\w+", names) if place.is_dir()]
    return source, [file for file in imported if file.is_file()]


def _sources_read_by(path: Path) -> list[Path]:
    """A file and all that it imports from this package, however indirectly."""
    files = [path]
    for file in files:
        files += [other for other in dict.fromkeys(_source_and_imports(file)[1]) if other not in files]
    return files


@cache
def _cache_folder(path: Path) -> Path:
    """Named after every file that the kernels in `path` can read. Numba's own check covers only `path` itself."""
    sources = (_source_and_imports(file)[0] for file in _sources_read_by(path))
    return cache_root() / hashlib.sha256(b"\0".join(sources)).hexdigest()[:16]


# A full disk, or a file that a power cut left short, costs a compilation and nothing more.
_CACHE_FAULTS = (OSError, EOFError, pickle.UnpicklingError)
# The fast-math flags are named because `fastmath=True` would delete NaN checks.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}
# LLVM would work on four vectors at a time, and leave most of a loop over 24 nodes to its slow remainder.
llvmlite.binding.set_option("", "-force-vector-interleave=1")
# It would also fetch one field of several records as a vector, which takes four times as long as one by one.
if numba.config.CPU_FEATURES is None and "+avx2" in (_features := get_host_cpu_features()):
    numba.config.CPU_FEATURES = f"{_features},+prefer-no-gather,+prefer-no-scatter"


class _Locator(_CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file, self._line = file, function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(_cache_folder(Path(self._py_file)))

    def get_source_stamp(self) -> None:
        """The folder's name is the stamp."""

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = type("_Files", (CompileResultCacheImpl,), {"_locator_classes": [_Locator]})

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        super().__init__(function)
        self._allocates = allocates

    def load_overload(self, signature: object, context: object) -> object:
        """Numba's own first loads its compiler and SciPy, for 0.4 s and 50 MB. At most its allocator is needed."""
        if self._allocates:
            rtsys.initialize(context)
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
    return _compiled(function, allocates=False, long=False)


def long_kernel(function: _Function) -> _Function:
    """A `kernel` for many rows, which lets other threads run meanwhile."""
    return _compiled(function, allocates=False, long=True)


def allocating_kernel(function: _Function) -> _Function:
    """For work on many rows outside a tick."""
    return _compiled(function, allocates=True, long=True)


def _compiled(function: _Function, allocates: bool, long: bool) -> _Function:
    # A tick's stages take as long to call as to run. The networks gain nothing by this, and would compile slowly.
    inlined = function.__module__.startswith("edge_agent.core.tick.")
    compiled = numba.njit(**_OPTIONS, _nrt=allocates, nogil=long, forceinline=inlined)(function)
    compiled._cache = _Cache(function, allocates)
    return cast(_Function, compiled)


def address_of(array: NDArray[Any]) -> int:
    """For `array_at`. Whoever keeps the address must keep the array."""
    if not array.flags.c_contiguous:
        raise ValueError("an array with gaps has no one address")
    return array.ctypes.data


def array_at(kind: Any, where: tuple[int, ...]) -> Any:
    """The array of this type that `address_of` was given. `where` is that address followed by its shape."""
    address, *shape = map(int, where)
    return np.ndarray(shape, kind, (ctypes.c_char * (math.prod(shape) * np.dtype(kind).itemsize)).from_address(address))


# The same in a kernel, where it costs nothing. `numba.carray` works only where references are counted.
@type_callable(array_at)  # type: ignore[untyped-decorator]
def _type_array_at(context: Any) -> Any:
    return lambda kind, where: numba.types.Array(kind.dtype, len(where) - 1, "C")


@lower_builtin(array_at, numba.types.Any, numba.types.UniTuple)  # type: ignore[untyped-decorator]
def _lower_array_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, *shape = cgutils.unpack_tuple(builder, arguments[1])
    array = context.make_array(signature.return_type)(context, builder)
    item = context.get_data_type(signature.return_type.dtype)
    size = context.get_constant(numba.types.intp, context.get_abi_sizeof(item))
    strides = [reduce(builder.mul, shape[axis + 1 :], size) for axis in range(len(shape))]
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


def awaits_caching(function: Callable[..., Any]) -> bool:
    """Whether a kernel has yet to be compiled, into a cache that other processes can read."""
    compiled = cast(Any, function)
    try:
        compiled._cache._impl.locator.ensure_cache_path()
    except OSError:
        return False
    try:
        return not (numba.config.DISABLE_JIT or compiled.signatures or compiled._cache._cache_file._load_index())
    except _CACHE_FAULTS:
        return True
