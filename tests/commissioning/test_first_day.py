"""From an export to a running agent against a secured node-opcua server, typing only what the commands print."""

import asyncio
import re
import shlex
import sys

from edge_agent.simulation.history import simulate
from tests.peers.loopback import eventually, free_port
from tests.peers.node_opcua import NodeOpcUaServer


async def test_export_train_init_trust_check_run(tmp_path):
    async def start(line):
        words = shlex.split(line.removeprefix("edge-agent "))
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        return await asyncio.create_subprocess_exec(sys.executable, "-m", "edge_agent", *words, cwd=tmp_path, **pipes)

    async def run(line, expected=0):
        process = await start(line)
        text = (await process.communicate())[0].decode()
        assert process.returncode == expected, text
        return text

    mill = simulate("mill", 3600)
    names = [f"MillA.{tag.title().replace('_', '')}" for tag in mill.tags]
    tags = {name: {"value": value} for name, value in zip(names, mill.values[1800].tolist(), strict=True)}
    (tmp_path / "dcs.password").write_text("correct-horse\n")
    async with NodeOpcUaServer(tmp_path, tags, secure=True, users={"agent": "correct-horse"}) as server:
        await server.play(names, mill.values[1800:].tolist(), period_ms=1000)
        listen = f"opc.tcp://127.0.0.1:{free_port()}"
        login = "--username agent --password-file dcs.password"
        init = f"init air.npz {server.url} --out unit3.yaml {login} --listen {listen} --dashboard {free_port()}"

        await run("simulate mill --out export.csv --duration 1h")
        await run("train export.csv --target air_flow --method linear --out air.npz")
        refusal = await run(init, expected=2)
        assert str(tmp_path / "state/pki/own/certificate.der") in refusal
        await run(re.search("run: (edge-agent trust .*)", refusal)[1])
        assert await server.trust_rejected() == 1
        written = await run(init)
        assert "Ready to run" in await run(re.search("Next: (.*)", written)[1] + " --wait 60s")

        agent = await start("run unit3.yaml")
        log = asyncio.create_task(agent.stdout.read())
        try:
            await eventually(lambda: server.ask_now("items") or agent.returncode is not None, 120)
            for _ in range(30):
                if re.search(
                    r"^\W*air\b.*\b(good|uncertain)\b", status := await run("status unit3.yaml"), re.MULTILINE
                ):
                    break
            else:
                raise AssertionError(status)
        finally:
            agent.terminate()
        assert await agent.wait() == 0
        assert b"opcua_connected" in await log and b"correct-horse" not in await log
