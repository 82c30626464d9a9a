"""State that outlives the process: JSON under a header line with its format, its length and its hash.

The first line of JSON holds every part. Each later one holds the parts that have changed since.
"""

import hashlib
import json
import os
import shutil
import struct
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

from edge_agent.storage.atomic import open_atomically, sync_to_disk
from edge_agent.storage.checkpoint_v1 import name_the_fields
from edge_agent.storage.checkpoint_v2 import pack_the_records
from edge_agent.storage.formats import Format, OtherVersionError

CHECKPOINT: Format[Any] = Format((name_the_fields, pack_the_records))

_MODE = 0o640
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class DamagedCheckpoint(Exception):
    """The file is not a whole checkpoint of this format. The message says how."""


class Draft:
    """A checkpoint that is written part by part, so that a large one is never whole in memory.

    Every call blocks on the disk. Until `finish` has returned, and on OSError, the previous checkpoint is still whole.
    """

    def __init__(self, path: Path, form: Format[Any] = CHECKPOINT) -> None:
        self.size_bytes = 0  # Without the header.
        self._path, self._form = path, form
        self._open = ExitStack()
        self._file: BinaryIO | None = None
        self._hash = hashlib.sha256()

    def add(self, parts: Sequence[bytes]) -> None:
        """Each is from `encode_part`. Give at least one, unless there are none at all."""
        self._write(b"," if self._file else b"{", b",".join(parts))

    def finish(self) -> None:
        file = self._write(b"}")
        file.seek(0)
        file.write(self._header())
        self._open.close()
        sync_to_disk(self._path.parent)
        try:
            with self._path.open("rb") as first, open_atomically(spare_of(self._path), _MODE) as second:
                shutil.copyfileobj(first, second)
            sync_to_disk(self._path.parent)
        except OSError:
            spare_of(self._path).unlink(missing_ok=True)  # Better none than an old one.

    def amend(self, parts: Sequence[bytes]) -> None:
        """After `finish`, let these take the place of the parts of the same names. After an OSError, begin a new one.

        They count once the header says so, which lies in one sector and so outlasts a power cut as old or as new.
        """
        line, old_header, old_bytes = b"\n{%b}" % b",".join(parts), self._header(), self.size_bytes
        self._count(line)
        for path in (self._path, spare_of(self._path)):
            with path.open("r+b") as file:
                if file.read(len(old_header)) != old_header or file.seek(0, os.SEEK_END) != len(old_header) + old_bytes:
                    raise OSError("the file is not as it was left")
                for content in (line, self._header()):
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                    file.seek(0)

    def drop(self) -> None:
        """Remove whatever has not been finished."""
        with suppress(OSError), self._open:
            raise OSError  # As after any error, `open_atomically` removes its file.

    def _write(self, *pieces: bytes) -> BinaryIO:
        if self._file is None:
            self._file = self._open.enter_context(open_atomically(self._path, _MODE))
            self._file.write(self._header())  # It holds the place of the true one.
        for piece in pieces:
            self._count(piece)
            self._file.write(piece)
        return self._file

    def _count(self, piece: bytes) -> None:
        self._hash.update(piece)
        self.size_bytes += len(piece)

    def _header(self) -> bytes:
        """Always of the same length."""
        version, digest = self._form.version, self._hash.hexdigest()
        return f'{{"format": {version}, "sha256": "{digest}", "bytes": {self.size_bytes:12}}}\n'.encode()


def encode_part(name: str, state: Any) -> bytes:
    return f"{_encode(name)}:{_encode(state)}".encode()


def save_checkpoint(path: Path, state: Mapping[str, Any], form: Format[Any] = CHECKPOINT) -> None:
    draft = Draft(path, form)
    try:
        draft.add([encode_part(*part) for part in state.items()])
        draft.finish()
    finally:
        draft.drop()


def spare_of(path: Path) -> Path:
    """A second copy, so that damage to one costs nothing."""
    return path.with_name(f"{path.name}.spare")


def load_checkpoint(path: Path, form: Format[Any] = CHECKPOINT) -> Any:
    """What was saved, or None if nothing was."""
    try:
        with path.open("rb") as file:
            header, body = file.readline(), file.read()
    except FileNotFoundError:
        return None
    try:
        stated = json.loads(header)
        version, digest = stated["format"], stated["sha256"]
        body = body[: stated.get("bytes")]  # Any more is an amendment that was not finished.
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedCheckpoint("its header is missing or cut short") from None
    if digest != hashlib.sha256(body).hexdigest():
        raise DamagedCheckpoint("it is cut short or altered")
    try:
        parts = {name: part for line in body.split(b"\n") for name, part in json.loads(line).items()}
        return form.upgrade(parts, version)
    except OtherVersionError as error:
        raise DamagedCheckpoint(str(error)) from None
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError, RecursionError, struct.error):
        raise DamagedCheckpoint("it is malformed") from None


def set_aside(path: Path) -> Path:
    """Keep the latest damaged file for inspection. Renaming needs no free space."""
    return path.replace(path.with_name(f"{path.name}.damaged"))
