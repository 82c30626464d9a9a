"""The demo from start to end: the plants run, a mill's air-flow sensor starts to drift, and the agent says so.

The user may then calibrate that sensor, and retrain the other mill's model.
"""

import asyncio
import math
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from edge_agent.agent.access.editing import add_user
from edge_agent.agent.service import run_agent
from edge_agent.core.result import Health
from edge_agent.core.roles import Role
from edge_agent.demo.aged_mill import AgedMill, record_past, traverse
from edge_agent.demo.observations import Observations
from edge_agent.demo.site import AGED_SENSOR, AGED_TOPIC, KILN_SENSOR, MILL_SENSOR, PREFIX, TICK_NS, Ports, write_site
from edge_agent.demo.view import show
from edge_agent.durations import SECOND_NS
from edge_agent.simulation.broker import embedded_broker
from edge_agent.simulation.faults import Fault, FaultKind
from edge_agent.simulation.kiln import Kiln
from edge_agent.simulation.live import KILN_TOPIC, Send, json_sender, mill_server, run_plant
from edge_agent.simulation.loopback import HOST
from edge_agent.simulation.mill import Mill
from edge_agent.storage.users import hash_password

SEED = 1  # The models were trained on seed 0, so they have not seen this run.
AGED_SEED = 6
DRIFT = Fault(FaultKind.SENSOR_DRIFT, at_s=150, size=0.08, ramp_s=400)

_CLEAN_FOR_S = 1200  # Of mill time. Then the story can be had again.
_TICK_S = TICK_NS / SECOND_NS


class Demo(NamedTuple):
    seen: Observations
    ports: Ports
    config: Path
    password: str  # Of each user, who is named after a role.


async def run_demo(folder: Path, console: Console, duration_s: float | None) -> None:
    """Until cancelled, or for `duration_s` from the agent's first tick."""
    async with running_demo(folder) as demo:
        console.print(_invitation(demo), soft_wrap=True, markup=False)
        with suppress(TimeoutError):
            async with asyncio.timeout(duration_s):
                await show(demo.seen, console)


@asynccontextmanager
async def running_demo(folder: Path, drift: Fault = DRIFT) -> AsyncIterator[Demo]:
    mill, aged, kiln = Mill(SEED, [drift]), AgedMill(AGED_SEED), Kiln(SEED)
    seen = Observations({MILL_SENSOR: mill, AGED_SENSOR: aged, KILN_SENSOR: kiln})
    ports = Ports().where_free()
    config, password = write_site(folder, ports), "-".join(secrets.token_hex(2) for _ in range(4))
    record_past(aged, folder / "state")
    for role in Role:
        add_user(folder / "state", role.value, role, hash_password(role, password))
    async with (
        embedded_broker(ports.broker) as broker,
        mill_server(ports.mill, mill.units) as send_mill,
        asyncio.TaskGroup() as group,
    ):
        tasks = [group.create_task(run_agent(config, extra_outputs=[seen]))]
        # The plants wait, so that the story is the same however long the first compilation takes.
        await seen.ticking.wait()
        tasks += [
            group.create_task(_run_mill(mill, drift, send_mill, seen)),
            group.create_task(_calibrate_when_asked(mill, seen)),
            group.create_task(run_plant(aged, json_sender(broker, [AGED_TOPIC], aged.tags), _TICK_S)),
            group.create_task(traverse(config, seen)),
            group.create_task(run_plant(kiln, json_sender(broker, [KILN_TOPIC], kiln.tags), _TICK_S)),
        ]
        yield Demo(seen, ports, config, password)
        for task in tasks:
            task.cancel()


async def _run_mill(mill: Mill, drift: Fault, send: Send, seen: Observations) -> None:
    await run_plant(mill, send, _TICK_S, rows=int(drift.at_s / mill.period_s))
    seen.tell(
        f"Dust starts to wear mill A's air-flow sensor, until it reads {drift.size:.0%} high. The air controller"
        " believes it, so the reading looks normal while the true flow falls. When the alarm comes, enter the true"
        " flow as a sample on the sensor's page, and open a calibration."
    )
    await run_plant(mill, send, _TICK_S)


async def _calibrate_when_asked(mill: Mill, seen: Observations) -> None:
    results = seen.sensors[MILL_SENSOR].results

    async def until(under_maintenance: bool) -> None:
        while not results or (results[-1].health is Health.CHECK_FUNCTION) != under_maintenance:  # noqa: ASYNC110
            await asyncio.sleep(_TICK_S)

    while True:
        await until(under_maintenance=True)
        mill.calibrate(drifts_again_at_s=math.inf)
        seen.tell("A technician has cleaned mill A's sensor. Close the calibration once it agrees with the estimate.")
        await until(under_maintenance=False)
        mill.calibrate(drifts_again_at_s=mill.time_s + _CLEAN_FOR_S)


def _invitation(demo: Demo) -> str:
    _, ports, config, password = demo
    return "\n".join(
        [
            f"Every plant here is simulated, and so are the recorded past and the traverses of {AGED_SENSOR}.",
            f"Mill time runs {Mill.period_s / _TICK_S:.0f}× and kiln time {Kiln.period_s / _TICK_S:.0f}× as fast"
            " as ours. Open the dashboard, or connect your own clients:",
            f"  Dashboard      http://{HOST}:{ports.dashboard}/",
            f"  Sign in as     engineer, operator or viewer, password {password} (for this run only)",
            f"  Agent, OPC UA  opc.tcp://{HOST}:{ports.agent}  (no security; {MILL_SENSOR}.Value)",
            f"  Agent, MQTT    mosquitto_sub -h {HOST} -p {ports.broker} -t '{PREFIX}/#' -v",
            f"  Mill, OPC UA   opc.tcp://{HOST}:{ports.mill}",
            f"  Commands       edge-agent status {config}",
            "",
        ]
    )
