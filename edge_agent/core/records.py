"""Typed records: one class declares a kernel's fields, their defaults, their NumPy layout and their stored names.

A record class is never instantiated. Its values live in NumPy arrays, which cross into Numba at the cost of one
array, and whose elements have the fields as attributes both in a kernel and in plain Python.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]

_Class = TypeVar("_Class", bound=type)
_BLANKS: dict[type, Records] = {}
_TYPES = {"float64": "d", "int64": "q", "bool": "?"}  # With their codes in `struct`.


def record(declared: _Class) -> _Class:
    """A field is a float, an int, a bool or another record. Its default is zero unless the class gives one."""
    kinds = get_type_hints(declared)
    if hidden := [name for name in kinds if hasattr(np.record, name)]:
        raise TypeError(f"NumPy's own attributes would hide these fields of {declared.__name__}: {hidden}")
    layout = [(name, _BLANKS[kind].dtype if kind in _BLANKS else kind) for name, kind in kinds.items()]
    _BLANKS[declared] = blank = np.zeros(1, np.dtype((np.record, layout)))
    for name, kind in kinds.items():
        blank[name] = _BLANKS[kind] if kind in _BLANKS else getattr(declared, name, 0)
    return declared


def new_records(declared: type, count: int = 1) -> Records:
    return copied(declared, _BLANKS[declared], count)


def copied(declared: type, records: Records, count: int | None = None) -> Records:
    """With a count, so many copies of one record."""
    copy = np.empty(len(records) if count is None else count, dtype_of(declared))
    raw(declared, copy)[:] = raw(declared, records)
    return copy


def joined(declared: type, parts: Sequence[Records]) -> Records:
    return np.concatenate([raw(declared, part) for part in parts]).view(dtype_of(declared))


def values_of(records: Records) -> dict[str, Any]:
    """One record by its dotted names. Python works on these ten times as fast as on the record."""
    return {name: column.item() for name, column in columns_of(records).items()}


def record_of(declared: type, values: Mapping[str, Any]) -> Records:
    """From all that `values_of` gave, in its order."""
    return np.ndarray(1, dtype_of(declared), np.array([tuple(values.values())], _flat_dtype(declared)))


@cache
def _flat_dtype(declared: type) -> np.dtype[np.void]:
    return np.dtype([(name, kind) for name, kind in describe(declared)])


def dtype_of(declared: type) -> np.dtype[np.void]:
    return _BLANKS[declared].dtype


def field_names(declared: type) -> tuple[str, ...]:
    return _BLANKS[declared].dtype.names or ()


def columns_of(records: Records, prefix: str = "") -> dict[str, NDArray[Any]]:
    """A view of each field, by its dotted name."""
    columns: dict[str, NDArray[Any]] = {}
    for name in records.dtype.names or ():
        nested = records.dtype[name].names
        columns |= columns_of(records[name], f"{prefix}{name}.") if nested else {prefix + name: records[name]}
    return columns


def describe(declared: type) -> list[list[str]]:
    """The dotted name and the type of each field in their order, as plain JSON."""
    return [[name, column.dtype.name] for name, column in columns_of(_BLANKS[declared]).items()]


def struct_of(declared: type) -> struct.Struct:
    """It reads a record's values in a third of NumPy's time."""
    return struct.Struct("=" + "".join(_TYPES[kind] for _, kind in describe(declared)))


def read_description(declared: type, fields: Sequence[Sequence[str]]) -> np.dtype[np.void]:
    """The layout of records that were stored when `describe` gave this."""
    if any(kind not in _TYPES for _, kind in fields):
        raise ValueError("a field has an unknown type")
    return dtype_of(declared) if fields == describe(declared) else np.dtype([(name, kind) for name, kind in fields])


def raw(declared: type, records: Records) -> Records:
    """A view that NumPy copies whole, and not field by field. The records are of this class or of a subclass."""
    return np.ndarray(len(records), _raw_dtype(declared), records, 0, records.strides)


@cache
def _raw_dtype(declared: type) -> np.dtype[np.void]:
    return np.dtype((np.void, dtype_of(declared).itemsize))


def from_bytes(declared: type, content: bytes, layout: np.dtype[np.void]) -> Records:
    """Each field finds its place by its name. A new one has its default, and one that is gone is passed over."""
    stored = np.frombuffer(content, layout)
    if layout is dtype_of(declared):
        return stored
    records = new_records(declared, len(stored))
    for name, column in columns_of(records).items():
        if name in (layout.names or ()):
            column[:] = stored[name]
    return records


def fill(records: Records, stored: Mapping[str, Any]) -> None:
    """Set the fields that are named. One that was not stored stays as it is, and one that is gone is passed over."""
    for name in stored.keys() & set(records.dtype.names or ()):
        if records.dtype[name].names:
            fill(records[name], stored[name])
        else:
            records[name] = stored[name]
