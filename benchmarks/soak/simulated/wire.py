"""The plant's end of a connection to the agent. A Unix socket delivers at once, so nothing depends on real time."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress


class AgentSocket(socket.socket):
    """The agent's end, which it takes for TCP."""

    def setsockopt(self, *_: object) -> None:
        pass

    def getsockname(self) -> tuple[str, int]:
        return "127.0.0.1", 1

    getpeername = getsockname

    def accept(self) -> tuple[socket.socket, tuple[str, int]]:
        return AgentSocket(fileno=super().accept()[0].detach()), self.getpeername()


def address_of(port: int) -> str:
    """Where the agent listens in its place."""
    return f"\0edge-agent-soak/{os.getpid()}/{port}"


class Wire:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self.socket: socket.socket | None = end
        self.received, self.unsent = bytearray(), bytearray()
        self.hung_up = False
        self.on_data: Callable[[], None] | None = None

    def read(self) -> None:
        while self.socket:
            try:
                data = self.socket.recv(65_536)
            except BlockingIOError:
                return
            except ConnectionResetError:
                data = b""
            self.received += data
            if not data:
                self.hung_up = True
                self.close()

    def flush(self) -> None:
        if not self.socket:
            self.unsent.clear()
        elif self.unsent:
            with suppress(OSError):  # It is full, or the next read will find it closed.
                del self.unsent[: self.socket.send(self.unsent)]

    def close(self) -> None:
        if self.socket:
            self.socket.close()
            self.socket = None
