"""The model file: a NumPy `.npz` of arrays and one JSON document, with a format version and a hash. No pickle."""

import hashlib
import io
import json
import math
import os
import sys
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat

from edge_agent.core.model.calibration import Calibration
from edge_agent.core.model.mechanism import derived_from_stored, pack
from edge_agent.core.model.model import Model
from edge_agent.core.stored import Count, checked
from edge_agent.durations import LONGEST_NS
from edge_agent.errors import InputError, why_unreadable
from edge_agent.networks.ensemble import Ensemble
from edge_agent.storage.atomic import write_atomically
from edge_agent.storage.formats import Format, OtherVersionError

_Arrays = dict[str, NDArray[Any]]

# A model's id is the hash of what is saved, and must not change when the agent saves a copy. So a release adds optional
# fields, which need no migration, and they are saved only where they differ from their default.
FORMAT: Format[tuple[dict[str, Any], _Arrays]] = Format()
_SAVED_EVEN_AS_DEFAULT = {"target_delay_ns"}  # As the first release did.
LARGEST_UNPACKED_BYTES = 64 * 2**20

_ID_DIGITS = 12
_HEADER_AT = 10  # In a `.npy`, after its signature, its version and the header's length.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
)

# The models in use, by the hash of their files. A reload then unpacks, and holds twice, only those that have changed.
_IN_USE: WeakValueDictionary[bytes, Model] = WeakValueDictionary()


def identify(model: Model) -> Model:
    """The model with the id that its file would give it."""
    return replace(model, id=_digest(*_contents(model))[:_ID_DIGITS])


def save_model(model: Model, path: Path) -> Model:
    """Returns the model with its id. The same model always gives the same bytes."""
    meta, arrays = _contents(model)
    digest = _digest(meta, arrays)
    arrays["meta"] = np.frombuffer(_canonical(meta | {"sha256": digest}), np.uint8)
    if sum(array.nbytes for array in arrays.values()) > LARGEST_UNPACKED_BYTES:
        raise InputError(f"{path}: the model is over {LARGEST_UNPACKED_BYTES >> 20} MiB. Use fewer inputs or centres.")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in sorted(arrays.items()):
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w") as file:
                np.lib.format.write_array(file, array, version=(1, 0), allow_pickle=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise InputError(f"{path}: cannot write the model: {error.strerror}.") from None
    return replace(model, id=digest[:_ID_DIGITS])


def load_model(path: Path) -> Model:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot read the model: {why_unreadable(error, 'Check the path.')}") from None
    try:
        with file:
            content = file.read(min(os.fstat(file.fileno()).st_size, 2 * LARGEST_UNPACKED_BYTES))
        if known := _IN_USE.get(key := hashlib.sha256(content).digest()):
            return known
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacks to over {LARGEST_UNPACKED_BYTES >> 20} MiB, which no model does.")
            arrays = {entry.filename.removesuffix(".npy"): _read_array(archive, entry) for entry in archive.infolist()}
        meta = json.loads(arrays.pop("meta").tobytes(), object_hook=_with_shared_text)
        version = FORMAT.check(meta["format"])
        if meta.pop("sha256") != (digest := _digest(meta, arrays)):
            raise ValueError("its hash does not match its contents")
        _IN_USE[key] = model = _model(*FORMAT.upgrade((meta, arrays), version), digest[:_ID_DIGITS])
        return model
    except OtherVersionError as error:
        raise InputError(f"{path}: {error}. Upgrade edge-agent, or train the model again with this release.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path}: is damaged or is not a model file ({error}). Copy it again, or make one with `edge-agent train`."
        ) from None


def _with_shared_text(block: dict[str, Any]) -> dict[str, Any]:
    """A fleet's cards have the same keys and names."""
    return {sys.intern(key): sys.intern(value) if isinstance(value, str) else value for key, value in block.items()}


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> NDArray[Any]:
    """Unlike `np.load`, this takes no more memory than the entry holds, whatever shape its header claims."""
    with archive.open(entry) as file:
        content = file.read(entry.file_size)
    start = _HEADER_AT + int.from_bytes(content[_HEADER_AT - 2 : _HEADER_AT], "little")
    shape, fortran_order, dtype = _read_header(content[:start])
    if fortran_order or math.prod(shape) * dtype.itemsize > len(content):
        raise ValueError(f"{entry.filename} has a false header")
    return np.frombuffer(content[start:], dtype).reshape(shape).copy()


@lru_cache(1024)
def _read_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """NumPy compiles each one as Python, and a fleet's models have the same few."""
    np.lib.format.read_magic(file := io.BytesIO(header))
    return np.lib.format.read_array_header_1_0(file)


def _contents(model: Model) -> tuple[dict[str, Any], _Arrays]:
    meta: dict[str, Any] = {
        "format": FORMAT.version,
        "target": model.target,
        "inputs": list(model.inputs),
        "units": dict(model.units),
        "period_ns": model.period_ns,
        "derived": [derived.stored() for derived in model.derived],
        "warm_up_ticks": model.warm_up_ticks,
        "card": dict(model.card),
    }
    arrays: _Arrays = {}
    for part, stored in (("ensemble", model.ensemble.stored()), ("calibration", model.calibration.stored())):
        meta[part] = stored[0]
        arrays |= {f"{part}.{name}": np.ascontiguousarray(array) for name, array in stored[1].items()}
    for field in fields(model.calibration):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if field.name not in _SAVED_EVEN_AS_DEFAULT and meta["calibration"].get(field.name) == default:
            meta["calibration"].pop(field.name, None)
    return json.loads(_canonical(meta)), arrays


def _model(meta: Mapping[str, Any], arrays: _Arrays, model_id: str) -> Model:
    def part(name: str) -> _Arrays:
        return {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}

    if unknown := {*meta["calibration"], *part("calibration")} - {field.name for field in fields(Calibration)}:
        raise OtherVersionError(f'it has "{min(unknown)}", which this release does not know')
    checked(_Description, meta)
    inputs = tuple(meta["inputs"])
    derived = tuple(map(derived_from_stored, meta["derived"]))
    pack(derived, inputs)
    _check_calibration(meta["calibration"])
    model = Model(
        target=meta["target"],
        inputs=inputs,
        units=meta["units"],
        period_ns=meta["period_ns"],
        derived=derived,
        ensemble=Ensemble.from_stored(meta["ensemble"], part("ensemble")),
        warm_up_ticks=meta["warm_up_ticks"],
        calibration=Calibration.from_stored(meta["calibration"], part("calibration"), len(inputs)),
        card=meta["card"],
        id=model_id,
    )
    if model.ensemble.scaling.means.size != len(inputs) + len(derived):  # Kernels check no index.
        raise ValueError("its networks do not fit its inputs")
    return model


@dataclass
class _Description:
    target: str
    inputs: tuple[str, ...]
    units: dict[str, str]
    period_ns: Annotated[int, Field(gt=0, le=LONGEST_NS)]
    warm_up_ticks: Count
    card: dict[str, Any]


def _check_calibration(stored: Mapping[str, Any]) -> None:
    kinds: dict[Any, Any] = {int: dict[str, Count], float: dict[str, FiniteFloat], bool: dict[str, bool]}
    for field in fields(Calibration):
        if field.name in stored and field.type in kinds:
            checked(kinds[field.type], {field.name: stored[field.name]})


def _canonical(meta: Mapping[str, Any]) -> bytes:
    return json.dumps(meta, allow_nan=False).encode()


def _digest(meta: Mapping[str, Any], arrays: _Arrays) -> str:
    digest = hashlib.sha256(_canonical(meta))
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
