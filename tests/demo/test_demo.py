import asyncio
import io
import json
import os
import re
import shlex
import signal
import socket
import sys
from dataclasses import astuple

import aiohttp
import pytest
from asyncua import Client, ua
from rich.console import Console

from edge_agent.core.outcome import Tick
from edge_agent.core.result import Drift, Result
from edge_agent.core.results import Results
from edge_agent.demo.observations import TREND_TICKS, Observations
from edge_agent.demo.site import KILN_SENSOR, MILL_SENSOR, Ports
from edge_agent.demo.story import run_demo
from edge_agent.demo.view import panel
from edge_agent.simulation.kiln import Kiln
from edge_agent.simulation.mill import Mill
from edge_agent.tags import Quality
from tests.peers.loopback import free_port


async def test_the_demo_raises_the_alarm_where_its_printed_clients_can_see_it(tmp_path):
    demo = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "edge_agent", "demo", stdout=-1, stderr=-1, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    printed = ""
    try:
        while not re.search(f"{MILL_SENSOR}: estimate .* drift alarm; suspect air_flow", printed):
            line = (await demo.stdout.readline()).decode()
            assert line, printed + (await demo.stderr.read()).decode()
            printed += line

        listen = shlex.split(re.search("mosquitto_sub .*", printed)[0])
        heard, _ = await (await asyncio.create_subprocess_exec(*listen, "-C", "20", stdout=-1)).communicate()
        async with Client(re.search(r"Agent, OPC UA +(\S+)", printed)[1], timeout=30) as client:
            index = await client.get_namespace_index("urn:edge-agent:sensors")
            assert await client.get_node(ua.NodeId(f"{MILL_SENSOR}.DriftAlarm", index)).read_value() is True
        dashboard = re.search(r"Dashboard +(\S+)", printed)[1]
        async with aiohttp.request("GET", f"{dashboard}api/overview") as response:
            first = (await response.json())["sensors"][0]
        assert (first["name"], first["condition"]["label"]) == (MILL_SENSOR, "Drift")
        async with aiohttp.request("GET", f"{dashboard}api/card?sensor={MILL_SENSOR}") as response:
            model = dict((await response.json())["facts"])["Model"]
    finally:
        if demo.returncode is None:
            demo.send_signal(signal.SIGINT)
        _, errors = await demo.communicate()

    messages = dict(line.split(" ", 1) for line in heard.decode().splitlines())
    published = json.loads(messages[f"softsensors/{MILL_SENSOR}"])
    assert (published["drift"], published["model"]) == ("alarm", model)
    assert json.loads(messages[f"softsensors/{KILN_SENSOR}"])["drift"] != "alarm"
    assert printed.index("Dust starts") < printed.index("ALARM")
    assert f"{KILN_SENSOR} has warmed up" in printed
    assert "\x1b" not in printed
    assert (demo.returncode, errors) == (0, b"")
    assert not list(tmp_path.glob("edge-agent-demo-*"))


async def test_a_demo_with_a_duration_ends_by_itself_and_frees_its_ports(tmp_path):
    console = Console(file=io.StringIO())
    await run_demo(tmp_path, console, duration_s=0.3)
    ports = re.findall(r"(?:127\.0\.0\.1:|-p )(\d+)", console.file.getvalue())
    assert len(ports) >= 3
    assert re.search(
        "simulated, and so are the recorded past.*password .* this run only", console.file.getvalue(), re.S
    )
    for port in ports:
        socket.create_server(("127.0.0.1", int(port))).close()


def test_a_taken_port_is_replaced_and_the_others_are_kept():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        usual = Ports(free_port(), taken.getsockname()[1], free_port(), free_port())
        chosen = usual.where_free()
    assert [old == new for old, new in zip(astuple(usual), astuple(chosen), strict=True)] == [True, False, True, True]


@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 60), (20, 5)])
def test_the_view_fits_the_terminal_and_shows_no_number_for_a_bad_estimate(width, height):
    seen = Observations({MILL_SENSOR: Mill(), KILN_SENSOR: Kiln()})
    for tick in range(2 * TREND_TICKS):
        mill = Result(0, MILL_SENSOR, 90 - tick / 200, Quality.GOOD, None, 0, 0, 90.0, Drift.ALARM, "air_flow", "id")
        kiln = Result(0, KILN_SENSOR, None, Quality.BAD, "[red] is gone", None, None, None, Drift.SUSPENDED, None, "id")
        seen.offer(Tick(None, Results.of([mill, kiln])))
    console = Console(file=io.StringIO(), width=width)
    console.print(panel(seen, width, height))
    shown = console.file.getvalue()
    assert max(map(len, shown.splitlines())) <= width
    if width >= 80:
        assert len(shown.splitlines()) < height
        assert re.search(r"81\.0 t/h +90\.0 .* good +ALARM", shown)
        assert re.search(r" - °C .* bad +suspended", shown)
        assert "[red] is gone" in shown
        assert "xxxx" in shown
        assert "••••" in shown
