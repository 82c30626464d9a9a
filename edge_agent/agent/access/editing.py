"""Changing the user store, whether or not the agent runs. It follows the file."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from edge_agent.agent.control.address import caller_name
from edge_agent.agent.state.store import AUDIT_FILE
from edge_agent.core.roles import Role, User
from edge_agent.durations import format_time
from edge_agent.errors import InputError, did_you_mean
from edge_agent.storage.audit import append_audit
from edge_agent.storage.users import key_of, read_users, write_users


def existing(users: dict[str, User], name: str) -> User:
    if user := users.get(key_of(name)):
        return user
    raise InputError(f'There is no user "{name}". {did_you_mean(name, (one.name for one in users.values()))}')


def require_new(users: dict[str, User], name: str) -> None:
    if user := users.get(key_of(name)):
        raise InputError(f'There is a user "{user.name}" already. `user password` and `user role` change one.')


def add_user(state_dir: Path, name: str, role: Role, password_hash: str) -> None:
    with _editing(state_dir, "user_added", name=name, role=role) as users:
        require_new(users, name)
        users[key_of(name)] = User(name, role, password_hash, format_time(time.time_ns()))


def set_password(state_dir: Path, name: str, password_hash: str) -> None:
    with _editing(state_dir, "user_password_changed", name=name) as users:
        changed = format_time(time.time_ns())
        users[key_of(name)] = replace(existing(users, name), password_hash=password_hash, changed=changed)


def set_role(state_dir: Path, name: str, role: Role) -> None:
    with _editing(state_dir, "user_role_changed", name=name, role=role) as users:
        users[key_of(name)] = replace(existing(users, name), role=role, changed=format_time(time.time_ns()))


def remove_user(state_dir: Path, name: str) -> None:
    with _editing(state_dir, "user_removed", name=name) as users:
        del users[key_of(existing(users, name).name)]


def _service_of(state_dir: Path) -> os.stat_result | None:
    """The owner of the agent's lock, or else of its folder, or of the one that will hold it. None if that is root."""
    with suppress(FileNotFoundError):
        if (lock := (state_dir / "lock").lstat()).st_uid:
            return lock
    folder = next(filter(Path.exists, (state_dir, *state_dir.absolute().parents))).stat()
    return folder if folder.st_uid else None


@contextmanager
def _editing(state_dir: Path, action: str, **details: str) -> Iterator[dict[str, User]]:
    editor = caller_name(os.geteuid(), os.environ.get("SUDO_USER"))
    try:
        with ExitStack() as held:
            # The agent must own what is made, and root must not follow a link that the agent could have laid.
            service = _service_of(state_dir)
            if service and os.geteuid() == 0:
                held.callback(os.setegid, os.getegid())
                os.setegid(service.st_gid)
                held.callback(os.seteuid, 0)
                os.seteuid(service.st_uid)
            elif service and service.st_uid != os.geteuid() and state_dir.exists():
                raise PermissionError(errno.EPERM, "it is another user's")
            state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
            folder = os.open(state_dir, os.O_RDONLY)
            held.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)  # Or one of two commands at once would be lost.
            users = read_users(state_dir)
            yield users
            write_users(state_dir, users.values())
            try:
                append_audit(state_dir / AUDIT_FILE, time.time_ns(), editor, action, [details])
            except OSError as error:
                raise InputError(f"The change is made, but {error.filename} lacks it: {error.strerror}.") from None
    except OSError as error:
        fix = " Run this with sudo, or as the service's user." if isinstance(error, PermissionError) else ""
        raise InputError(f"{state_dir}: cannot keep the users here: {error.strerror}.{fix}") from None
