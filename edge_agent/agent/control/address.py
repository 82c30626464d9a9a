"""Where a running agent's control socket is, and who calls on it."""

import hashlib
import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FORMAT_VERSION = 1
SOCKET_NAME = "control.sock"


@contextmanager
def socket_address(state_dir: Path) -> Iterator[str]:
    """The socket by way of its open folder, since an address holds only 108 bytes and a path may be longer."""
    folder = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_NAME}"
    finally:
        os.close(folder)


def signpost_address(config: Path) -> str:
    """An abstract socket that tells only where the state folder is, for when the config no longer does."""
    return "\0edge-agent/" + hashlib.sha256(os.fsencode(os.path.realpath(config))).hexdigest()[:32]


def caller_name(uid: int, sudo_user: str | None) -> str:
    """For the audit log. It may block."""
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = f"uid {uid}"
    # Whoever is root or the agent's own user could edit the audit log anyway, so their word is taken.
    return f"{sudo_user[:64]} (as {name})" if sudo_user and uid in (0, os.getuid()) else name
