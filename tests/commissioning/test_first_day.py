"""The tutorial's own commands, from an export to a running agent, against a secured node-opcua server."""

import asyncio
import re
import shlex
import sys
from pathlib import Path

from edge_agent.simulation.history import simulate
from tests.peers.loopback import eventually, free_port
from tests.peers.node_opcua import NodeOpcUaServer

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)).splitlines()


def test_the_tutorial_takes_at_most_eight_commands_and_no_node_id():
    assert 0 < len(COMMANDS) <= 8
    assert not re.search(r"\bnsu?=", TUTORIAL)


async def test_the_tutorial_leads_from_an_export_to_a_running_agent(tmp_path):
    async def start(line):
        program, *words = shlex.split(line)
        assert program == "edge-agent"
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        return await asyncio.create_subprocess_exec(sys.executable, "-m", "edge_agent", *words, cwd=tmp_path, **pipes)

    async def run(line, expected=0):
        process = await start(line)
        text = (await process.communicate())[0].decode()
        assert process.returncode == expected, text
        return text

    await run("edge-agent simulate mill --out export.csv --duration 1h")
    mill = simulate("mill", 3600)
    names = [f"MillA.{tag.title().replace('_', '')}" for tag in mill.tags]
    tags = {name: {"value": value} for name, value in zip(names, mill.values[1800].tolist(), strict=True)}
    (tmp_path / "dcs.password").write_text("correct-horse\n")
    async with NodeOpcUaServer(tmp_path, tags, secure=True, users={"softsensor": "correct-horse"}) as server:
        await server.play(names, mill.values[1800:].tolist(), period_ms=1000)
        inspect, train, first_init, trust, second_init, check, run_agent = (
            line.replace("opc.tcp://plant:4840", server.url) for line in COMMANDS
        )
        ports = f" --listen opc.tcp://127.0.0.1:{free_port()} --dashboard {free_port()}"

        assert "11 tags" in await run(inspect)
        await run(train + " --method linear")
        assert (tmp_path / "report.html").exists()
        refusal = await run(first_init + ports, expected=2)
        assert str(tmp_path / "state/pki/own/certificate.der") in refusal
        await run(trust.replace("FINGERPRINT", re.search(r"SHA-1 (\w+)", refusal)[1]))
        assert await server.trust_rejected() == 1
        assert f"Next: {check}" in await run(second_init + ports)
        assert "Ready to run" in await run(check)

        agent = await start(run_agent)
        log = asyncio.create_task(agent.stdout.read())
        try:
            await eventually(lambda: server.ask_now("items") or agent.returncode is not None, 120)
            for _ in range(30):
                status = await run("edge-agent status unit3.yaml")
                if re.search(r"^\W*mill_a_air\b.*\b(good|uncertain)\b", status, re.MULTILINE):
                    break
            else:
                raise AssertionError(status)
        finally:
            agent.terminate()
        assert await agent.wait() == 0
        assert b"opcua_link_up" in await log and b"correct-horse" not in await log
