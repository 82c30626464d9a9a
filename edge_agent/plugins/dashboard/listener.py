"""The dashboard's port. asyncio's own server would let TLS handshakes that never finish pile up unseen."""

import asyncio
import socket
import ssl
from contextlib import suppress
from typing import cast

from aiohttp import web

MOST_CONNECTIONS = 200  # Well inside the usual 1,024 open files, which the plant's links need too.
MOST_HANDSHAKES = 50
_HANDSHAKE_S = 10
_REST_PER_HANDSHAKE_S = 0.005  # Each takes the loop for about a millisecond.


class Listener:
    """When it is full the oldest goes, so that connections which never ask for anything cannot lock viewers out."""

    def __init__(self) -> None:
        self.tls: ssl.SSLContext | None = None
        self.dropped = 0
        self._accepting: list[asyncio.Task[None]] = []
        self._joining: list[asyncio.Task[None]] = []

    async def open(self, host: str, port: int, server: web.Server) -> None:
        """Raises OSError."""
        self._server = server
        bound = await asyncio.get_running_loop().create_server(asyncio.Protocol, host, port, start_serving=False)
        try:
            for one in bound.sockets:
                listening = one.dup()
                self._accepting.append(task := asyncio.create_task(self._accept(listening)))
                task.add_done_callback(lambda _, done=listening: done.close())  # type: ignore[misc]
                listening.listen()
        finally:
            bound.close()

    async def close(self) -> None:
        tasks, self._accepting = [*self._accepting, *self._joining], []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _accept(self, listening: socket.socket) -> None:
        while True:
            try:
                caller, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError:  # Out of file descriptors, for now.
                await asyncio.sleep(0.1)
                continue
            self._joining = [task for task in self._joining if not (task.done() or task.cancelling())]
            if len(self._joining) >= MOST_HANDSHAKES:
                self.dropped += self._joining[0].cancel()
            self._joining.append(asyncio.create_task(self._join(caller)))
            await asyncio.sleep(_REST_PER_HANDSHAKE_S if self.tls else 0)

    async def _join(self, caller: socket.socket) -> None:
        with suppress(OSError):  # It spoke no TLS, or did not trust us.
            await asyncio.get_running_loop().connect_accepted_socket(
                self._server, caller, ssl=self.tls, ssl_handshake_timeout=_HANDSHAKE_S if self.tls else None
            )
        connections = [connection for connection in self._server.connections if connection.transport]
        for oldest in connections[:-MOST_CONNECTIONS]:
            cast(asyncio.Transport, oldest.transport).abort()
            self.dropped += 1
