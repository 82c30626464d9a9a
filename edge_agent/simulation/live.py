"""Plants and recorded history played against the clock: the mill on OPC UA, the kiln on MQTT."""

import asyncio
import json
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from edge_agent.historian.table import Table
from edge_agent.simulation.broker import embedded_broker
from edge_agent.simulation.opcua_server import TagServer, node_of, tag_server
from edge_agent.simulation.plant import Plant
from edge_agent.tags import Quality

KILN_TOPIC = "plant/kiln"
HISTORY_FOLDER = "History"

Send = Callable[[Sequence[float]], Awaitable[None]]


def _dcs_name(tag: str) -> str:
    return tag.title().replace("_", "")


def mill_node(tag: str) -> str:
    return node_of("MillA", _dcs_name(tag))


@asynccontextmanager
async def mill_server(port: int, units: dict[str, str], letters: str = "a") -> AsyncIterator[Send]:
    """With a folder for each letter, whose rows are sent as one."""
    folders = [f"Mill{letter.upper()}" for letter in letters]
    async with tag_server(port, folders, {_dcs_name(tag): unit for tag, unit in units.items()}) as server:
        yield server.send


@asynccontextmanager
async def kiln_broker(port: int, units: dict[str, str], letters: str = "") -> AsyncIterator[Send]:
    """With letters, each kiln has a topic of its own."""
    async with embedded_broker(port) as broker:
        yield json_sender(broker, [f"{KILN_TOPIC}_{letter}" for letter in letters] or [KILN_TOPIC], list(units))


def json_sender(broker: Any, topics: Sequence[str], tags: Sequence[str]) -> Send:
    """Each topic's part of a row is one JSON message, with a field for each tag."""

    async def send(values: Sequence[float]) -> None:
        for number, topic in enumerate(topics):
            row = values[number * len(tags) : (number + 1) * len(tags)]
            payload = json.dumps(dict(zip(tags, row, strict=True))).encode()
            await broker.internal_message_broadcast(topic, payload, qos=0)

    return send


class Pace:
    """Even steps. After a stall it goes on from now, since a burst of rows would be a jump to whoever samples them."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._due_s = time.monotonic()

    async def wait(self) -> None:
        self._due_s = max(self._due_s + self._interval_s, time.monotonic())
        await asyncio.sleep(self._due_s - time.monotonic())


class Sisters(list[Plant]):
    """Units that run side by side."""

    def row(self, truth: bool) -> list[float]:
        return [value for plant in self for value in plant.row(truth)]


async def run_plant(
    plant: Plant | Sisters, send: Send, interval_s: float, rows: int | None = None, truth: bool = False
) -> None:
    """Send a row every `interval_s`, for ever unless `rows` is given."""
    pace = Pace(interval_s)
    while rows is None or (rows := rows - 1) >= 0:
        await send(plant.row(truth))
        await pace.wait()


async def play_table(table: Table, server: TagServer, interval_s: float, rows: int | None = None) -> None:
    """Each row with its qualities. A gap in the record is played as one row in which every tag is bad."""
    pace = Pace(interval_s)
    for row, after_gap in enumerate(table.starts[:rows].tolist()):
        if after_gap and row:
            await server.send([0.0] * len(table.tags), [Quality.BAD] * len(table.tags))
            await pace.wait()
        await server.send(table.values[row].tolist(), table.qualities[row].tolist())
        await pace.wait()


def run_until_signalled(work: Coroutine[Any, Any, None]) -> None:
    """Ctrl-C, SIGTERM or a closed terminal cancels the work, which is a normal end."""

    async def guarded() -> None:
        task = asyncio.create_task(work)

        def stop() -> None:
            # A second signal must not interrupt the clean-up that the first began.
            if not task.cancelling():
                task.cancel()

        under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
        for number in (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(guarded())
