"""The users of the dashboard and the OPC UA server, and their passwords. Every call blocks."""

import json
import os
import re
import shlex
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from argon2 import PasswordHasher, extract_parameters
from argon2.exceptions import InvalidHashError, VerificationError

from edge_agent.core.roles import Role, User
from edge_agent.errors import InputError
from edge_agent.heap import always_return_large_blocks
from edge_agent.storage.atomic import write_atomically
from edge_agent.storage.formats import Format, OtherVersionError

USERS_FILE = "users.json"
_MARK_FILE = "users.expected"  # Empty. It tells a store that was deleted from one that was never made.
FORMAT: Format[dict[str, Any]] = Format()
SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 200

# Argon2id in one thread and 19 MiB. The library's four threads and 64 MiB would crowd a small PC's ticks.
_HASHER = PasswordHasher(time_cost=3, memory_cost=19 * 1024, parallelism=1)
_NAME = re.compile(r"\w[\w.@-]{0,63}")  # With no space, so none can pass for the audit log's "anna (as root)".
_TAKEN = ("edge-agent", "sighup", "root")  # The audit log has these from others.


def key_of(name: str) -> str:
    """A phone's keyboard adds a capital and a space of its own accord."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(f"{name!r} is not a user name. Use up to 64 letters, digits and . _ @ -")
    if key_of(name) in _TAKEN:
        raise InputError(f'"{name}" has another meaning in the audit log. Use the name of the person.')


def hash_password(name: str, password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise InputError(f"A password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters. A few words will do.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in password):
        raise InputError("The password has a character that no browser could send. Use UTF-8, and no control key.")
    if len(set(key_of(password).replace(key_of(name), ""))) < 5:
        raise InputError("That password is too easy to guess. Use a few words that are not the user's name.")
    return _HASHER.hash(_typed(password))


def is_password(user: User, password: str) -> bool:
    always_return_large_blocks()
    try:
        return _HASHER.verify(user.password_hash, _typed(password))
    except (VerificationError, InvalidHashError):
        return False


def had_store(state_dir: Path) -> bool:
    """Whether users were ever kept here."""
    return os.path.lexists(state_dir / _MARK_FILE)


def read_users(state_dir: Path, *, must_exist: bool = False) -> dict[str, User]:
    """By `key_of` their names. Raises InputError."""
    path = state_dir / USERS_FILE
    try:
        stored = json.loads(path.read_bytes())
        if not isinstance(listed := FORMAT.upgrade(stored, stored["format"])["users"], list):
            raise TypeError
        return {key_of(one["name"]): _user(**one) for one in listed}
    except PermissionError:
        chown = shlex.join(["sudo", "chown", f"--reference={state_dir}", str(path)])
        raise InputError(
            f"{path} is closed to this user. Run commands with sudo. If it was copied, give it to the service: {chown}"
        ) from None
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not path.is_symlink():
            if must_exist:
                raise InputError(f"{path} is gone. Restore it from a backup, or add the users again.") from None
            return {}
        raise InputError(f"{path}: cannot read the users: {error.strerror}. Restore it from a backup.") from None
    except OtherVersionError as error:
        raise InputError(f"{path} is of a later release: {error}. Upgrade, or restore it from a backup.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{path} is damaged. Restore it from a backup, or delete it and add the users again."
        ) from None


def write_users(state_dir: Path, users: Iterable[User]) -> None:
    """Raises OSError."""
    stored = {"format": FORMAT.version, "users": [asdict(user) for user in users]}
    write_atomically(state_dir / USERS_FILE, json.dumps(stored, indent=1).encode() + b"\n", 0o600)
    mark_store(state_dir)


def mark_store(state_dir: Path) -> None:
    """If there is one, so that its loss will be noticed after a restart too. Raises OSError."""
    if not had_store(state_dir) and (state_dir / USERS_FILE).exists():
        write_atomically(state_dir / _MARK_FILE, b"")


def _user(name: str, role: str, password_hash: str, changed: str) -> User:
    extract_parameters(password_hash)
    if not (_NAME.fullmatch(name) and password_hash.isascii()):
        raise ValueError
    return User(name, Role(role), password_hash, str(changed))


def _typed(password: str) -> bytes:
    """Keyboards differ in how they compose a letter such as ü."""
    return unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")
