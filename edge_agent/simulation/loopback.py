"""Where simulated plants listen. They have no security, so it is never a network."""

import socket
from collections.abc import Collection

from edge_agent.errors import InputError

HOST = "127.0.0.1"


def _bind(port: int) -> int:
    with socket.create_server((HOST, port)) as probe:
        return int(probe.getsockname()[1])


def require_free(port: int) -> None:
    """Our libraries report a taken port with a traceback in the log, so it is tried before they start."""
    try:
        _bind(port)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"Cannot listen on {HOST}:{port}: {cause}. Choose another port with --port.") from None


def free_port(usual: int, promised: Collection[int] = ()) -> int:
    """The usual port, or any other if that one is taken or already promised."""
    try:
        port = _bind(usual)
    except OSError:
        port = _bind(0)
    while port in promised:
        port = _bind(0)
    return port
