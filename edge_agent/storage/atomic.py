"""Writing a file so that a power cut leaves the old one or the new one. Every call blocks on the disk."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomically(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends without an error. The umask reduces its mode."""
    temporary = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.tmp")  # A name holds 255 bytes at most.
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Once this returns, a power cut leaves the new one."""
    with open_atomically(path, mode) as file:
        file.write(content)
    sync_to_disk(path.parent)


def start_syncing(file: BinaryIO) -> None:
    """Let the disk begin on what a long file holds so far, so that little is left to wait for at its end."""
    with suppress(OSError, AttributeError):  # A pipe takes no advice, and some systems have none.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync_to_disk(path: Path) -> None:
    """A file's content, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
