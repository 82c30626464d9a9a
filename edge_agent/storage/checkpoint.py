"""State that outlives the process: a JSON document under a header line with its format and its hash."""

import hashlib
import json
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edge_agent.storage.atomic import write_atomically
from edge_agent.storage.checkpoint_v1 import name_the_fields
from edge_agent.storage.checkpoint_v2 import pack_the_records
from edge_agent.storage.formats import Format, OtherVersionError

CHECKPOINT: Format[Any] = Format((name_the_fields, pack_the_records))


class DamagedCheckpoint(Exception):
    """The file is not a whole checkpoint of this format. The message says how."""


def save_checkpoint(path: Path, state: Any, form: Format[Any] = CHECKPOINT) -> None:
    write_checkpoint(path, [encode_part(*part) for part in state.items()], form)


def encode_part(name: str, state: Any) -> bytes:
    return json.dumps({name: state}, separators=(",", ":")).encode()[1:-1]


def write_checkpoint(path: Path, parts: Sequence[bytes], form: Format[Any] = CHECKPOINT) -> None:
    """Blocks on the disk. On OSError the previous checkpoint is still whole."""
    body = b"{%b}" % b",".join(parts)
    header = json.dumps({"format": form.version, "sha256": hashlib.sha256(body).hexdigest()}).encode()
    for file in (path, spare_of(path)):
        try:
            write_atomically(file, header + b"\n" + body, 0o640)
        except OSError:
            if file == path:
                raise
            file.unlink(missing_ok=True)  # Better none than an old one.


def spare_of(path: Path) -> Path:
    """A second copy, so that damage to one costs nothing."""
    return path.with_name(f"{path.name}.spare")


def load_checkpoint(path: Path, form: Format[Any] = CHECKPOINT) -> Any:
    """What was saved, or None if nothing was."""
    try:
        header, _, body = path.read_bytes().partition(b"\n")
    except FileNotFoundError:
        return None
    try:
        stated = json.loads(header)
        version, digest = stated["format"], stated["sha256"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedCheckpoint("its header is missing or cut short") from None
    if digest != hashlib.sha256(body).hexdigest():
        raise DamagedCheckpoint("it is cut short or altered")
    try:
        return form.upgrade({**json.loads(body)}, version)
    except OtherVersionError as error:
        raise DamagedCheckpoint(str(error)) from None
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError, RecursionError, struct.error):
        raise DamagedCheckpoint("it is malformed") from None


def set_aside(path: Path) -> Path:
    """Keep the latest damaged file for inspection. Renaming needs no free space."""
    return path.replace(path.with_name(f"{path.name}.damaged"))
