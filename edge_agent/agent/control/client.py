"""Asking the running agent. It imports little, because an operator is waiting."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge_agent.agent.control.address import FORMAT_VERSION, SOCKET_NAME, signpost_address, socket_address
from edge_agent.config.document import read_document
from edge_agent.errors import InputError


class Unreachable(Exception):
    """The agent is not running or does not answer. The message says what to try."""


def ask(config: Path, command: str, *, patience_s: float = 30, **arguments: Any) -> Any:
    """The agent's answer. Its refusal is raised as InputError."""
    request = {
        "format": FORMAT_VERSION,
        "config": os.path.realpath(config),
        "command": command,
        "arguments": arguments,
        "sudo_user": os.environ.get("SUDO_USER"),
    }
    failure: Exception = Unreachable(
        f"No agent is running with {config}. If it should be, see why it stopped:"
        f" journalctl -u edge-agent@{config.stem} -n 30"
    )
    for state_dir in _state_folders(config):
        try:
            reply = _exchange(state_dir, request, patience_s)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            continue
        except PermissionError:
            failure = InputError(
                f"{state_dir / SOCKET_NAME}: you may not command this agent. Use sudo, or join the agent's group."
            )
            continue
        except TimeoutError:
            raise Unreachable(
                f"The agent did not answer in {patience_s:g} s. It may still act: see `status`."
            ) from None
        except (OSError, ValueError):
            raise Unreachable("The agent stopped before it answered. See its log, then `status`.") from None
        if "error" in reply:
            raise InputError(reply["error"])
        if "answer" in reply:
            return reply["answer"]
        failure = InputError(
            f"{state_dir} belongs to an agent that was started with {reply['other_config']}."
            f" Name that config, or give {config} a state_dir of its own."
        )
    read_document(config)  # If the file is missing or unreadable, that is the likelier mistake.
    raise failure


def _state_folders(config: Path) -> Iterator[Path]:
    """The one in the config, then the one that the agent started with."""
    with suppress(InputError):
        written = read_document(config, until="state_dir").root.get("state_dir", "state")
        if isinstance(written, str) and "\0" not in written:
            yield config.parent / written
    with suppress(OSError), socket.socket(socket.AF_UNIX) as signpost:
        signpost.settimeout(10)
        signpost.connect(signpost_address(config))
        if told := signpost.recv(8192):
            yield Path(os.fsdecode(told))


def _exchange(state_dir: Path, request: dict[str, Any], patience_s: float) -> Any:
    with socket.socket(socket.AF_UNIX) as agent:
        agent.settimeout(patience_s)
        with socket_address(state_dir) as address:
            agent.connect(address)
        agent.sendall(json.dumps(request).encode() + b"\n")
        with agent.makefile("rb") as replies:
            return json.loads(replies.readline())
