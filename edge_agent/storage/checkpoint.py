"""State that outlives the process: a JSON document under a header line with its format and its hash."""

import hashlib
import json
from pathlib import Path
from typing import Any

from edge_agent.storage.atomic import write_atomically

FORMAT_VERSION = 1


class DamagedCheckpoint(Exception):
    """The file is not a whole checkpoint of this format. The message says how."""


def save_checkpoint(path: Path, state: Any) -> None:
    """Blocks on the disk. On OSError the previous checkpoint is still whole."""
    body = json.dumps(state, separators=(",", ":")).encode()
    header = json.dumps({"format": FORMAT_VERSION, "sha256": hashlib.sha256(body).hexdigest()}).encode()
    write_atomically(path, header + b"\n" + body, 0o640)


def load_checkpoint(path: Path) -> Any:
    """What was saved, or None if nothing was."""
    try:
        header, _, body = path.read_bytes().partition(b"\n")
    except FileNotFoundError:
        return None
    try:
        stated = json.loads(header)
        version, digest = stated["format"], stated["sha256"]
    except (ValueError, KeyError, TypeError):
        raise DamagedCheckpoint("its header is missing or cut short") from None
    if version != FORMAT_VERSION:
        raise DamagedCheckpoint(f"it has format {version}, and this version reads format {FORMAT_VERSION}")
    if digest != hashlib.sha256(body).hexdigest():
        raise DamagedCheckpoint("it is cut short or altered")
    return json.loads(body)


def set_aside(path: Path) -> Path:
    """Keep the latest damaged file for inspection. Renaming needs no free space."""
    return path.replace(path.with_name(f"{path.name}.damaged"))
