"""The socket that operators' commands arrive on: one line of JSON in, one out.

Only the agent's own user and group may open it, and the kernel says who did.
"""

import asyncio
import json
import os
import socket
import struct
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import structlog
from pydantic import BaseModel

from edge_agent.agent.control.address import FORMAT_VERSION, SOCKET_NAME, caller_name, signpost_address, socket_address
from edge_agent.errors import InputError

LARGEST_REQUEST_BYTES = 16_384
_MOST_CALLERS = 32
_PATIENCE_S = 10
_BYTES_PER_TURN = 25_000  # About a millisecond's work. Then a tick that is due gets its turn.
_encode = json.JSONEncoder(allow_nan=False).encode

Handler = Callable[[str, Mapping[str, Any]], Awaitable[Any]]  # From the user and the arguments to the answer.

log = structlog.get_logger()


class _Request(BaseModel):
    format: int
    config: str
    command: str
    arguments: dict[str, Any]
    sudo_user: str | None = None


class ControlServer:
    def __init__(self, config: Path, state_dir: Path, handlers: Mapping[str, Handler]) -> None:
        self._config = config.absolute()
        self._started_from = os.path.realpath(config)
        self._state_dir = state_dir.absolute()
        self._handlers = handlers
        self._sockets = ExitStack()
        self._listener: socket.socket | None = None
        self._file: os.stat_result | None = None  # The listener's.
        self._renewed = asyncio.Event()
        self._signpost: socket.socket | None = None
        self._room = asyncio.Semaphore(_MOST_CALLERS)

    def open(self) -> None:
        """Call with the state folder locked, so that a socket found there is a dead agent's. Raises OSError."""
        self._sockets.callback(self._remove)
        self.renew()
        try:
            self._signpost = self._bound(signpost_address(self._config))
            self._signpost.listen()
        except OSError:
            log.warning("config_in_use", config=str(self._config), fix="Stop the other agent that runs this config.")

    @property
    def reachable(self) -> bool:
        try:
            return self._file is not None and os.path.samestat(self._file, (self._state_dir / SOCKET_NAME).stat())
        except OSError:
            return False

    def renew(self) -> None:
        """Make the socket, also in place of one that was deleted. As `open`."""
        path = self._state_dir / SOCKET_NAME
        path.unlink(missing_ok=True)
        with socket_address(self._state_dir) as address:
            listener = self._bound(address)
        path.chmod(0o660)  # Before `listen`, so nobody gets in under the umask's mode.
        listener.listen()
        self._listener, self._file = listener, path.stat()
        self._renewed.set()

    def close(self) -> None:
        self._sockets.close()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._signpost:
                tasks.create_task(self._point(self._signpost))
            while listener := self._listener:
                self._renewed.clear()
                taking = tasks.create_task(self._take_calls(listener, tasks))
                await self._renewed.wait()
                taking.cancel()
                await asyncio.wait([taking])
                listener.close()

    async def _take_calls(self, listener: socket.socket, tasks: asyncio.TaskGroup) -> None:
        while True:
            caller = await _accept(listener)
            await self._room.acquire()
            tasks.create_task(self._serve(caller)).add_done_callback(lambda _: self._room.release())

    def _remove(self) -> None:
        if self.reachable:
            (self._state_dir / SOCKET_NAME).unlink(missing_ok=True)

    def _bound(self, address: str) -> socket.socket:
        bound = self._sockets.enter_context(socket.socket(socket.AF_UNIX))
        bound.setblocking(False)
        bound.bind(address)
        return bound

    def _is_ours(self, config: str) -> bool:
        """A link to the config may have been pointed elsewhere since the start."""
        return config in (self._started_from, os.path.realpath(self._config))

    async def _point(self, signpost: socket.socket) -> None:
        while True:
            with await _accept(signpost) as caller, suppress(OSError):
                caller.send(os.fsencode(self._state_dir))
            await asyncio.sleep(0.01)  # Any local user may ask, and none may keep the loop busy.

    async def _serve(self, caller: socket.socket) -> None:
        _, uid, _ = struct.unpack("iII", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        reader, writer = await asyncio.open_unix_connection(sock=caller, limit=LARGEST_REQUEST_BYTES)
        try:
            try:
                async with asyncio.timeout(_PATIENCE_S):
                    request = _Request.model_validate(json.loads(await reader.readline()))
            except (OSError, ValueError, RecursionError):
                reply = {"error": f"A request is one line of JSON, of at most {LARGEST_REQUEST_BYTES:,} bytes."}
            else:
                reply = await self._answer(request, uid)
            with suppress(OSError):  # The caller left or does not read; what it asked for is done all the same.
                turn = ""
                for piece in _in_pieces(reply):
                    if len(turn := turn + piece) > _BYTES_PER_TURN:
                        writer.write(turn.encode())
                        turn = ""
                        await asyncio.wait_for(writer.drain(), _PATIENCE_S)
                        await asyncio.sleep(0)
                writer.write(f"{turn}\n".encode())
                async with asyncio.timeout(_PATIENCE_S):
                    writer.close()
                    await writer.wait_closed()
        finally:
            if not writer.is_closing() or writer.transport.get_write_buffer_size():
                writer.transport.abort()

    async def _answer(self, request: _Request, uid: int) -> dict[str, Any]:
        if request.format != FORMAT_VERSION or request.command not in self._handlers:
            return {"error": "This command is of another version than the running agent. Restart the agent."}
        if not self._is_ours(request.config):
            return {"other_config": str(self._config)}
        user = await asyncio.to_thread(caller_name, uid, request.sudo_user)
        try:
            return {"answer": await self._handlers[request.command](user, request.arguments)}
        except InputError as error:
            return {"error": str(error)}


def _in_pieces(value: Any) -> Iterator[str]:
    """As JSON. An iterator becomes a list whose items are made as they are sent, so a long one is never whole."""
    if isinstance(value, dict):
        yield "{"
        for place, (key, inner) in enumerate(value.items()):
            yield f"{',' if place else ''}{_encode(str(key))}:"
            yield from _in_pieces(inner)
        yield "}"
    elif isinstance(value, Iterator):
        yield "["
        yield from (f"{',' if place else ''}{_encode(item)}" for place, item in enumerate(value))
        yield "]"
    else:
        yield _encode(value)


async def _accept(listener: socket.socket) -> socket.socket:
    while True:
        try:
            return (await asyncio.get_running_loop().sock_accept(listener))[0]
        except OSError:  # Out of file descriptors, for now.
            await asyncio.sleep(1)
