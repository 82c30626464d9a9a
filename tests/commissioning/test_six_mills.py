"""The manual's own commands, from six simulated mills' exports to a running, checked service."""

import asyncio
import json
import re
import shlex
import sys
from pathlib import Path

from edge_agent.config.load import load_setup
from edge_agent.storage.model_file import load_model
from tests.agent.models import flow_model
from tests.peers.loopback import free_port

MANUAL = (Path(__file__).parents[2] / "docs/fleets.md").read_text()
COMMANDS = re.search(r"```sh\n(.*?)```", MANUAL, re.DOTALL)[1].splitlines()


async def test_six_mills_run_after_five_commands_with_a_config_of_under_40_lines(cli, tmp_path):
    async def start(line):
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.DEVNULL}
        return await asyncio.create_subprocess_exec(sys.executable, "-m", "edge_agent", *shlex.split(line)[1:], **pipes)

    async def run(line):
        return await asyncio.to_thread(cli, *shlex.split(line)[1:])

    port = free_port()
    train, init, check, run_agent, status = (line.replace(":4840", f":{port}") for line in COMMANDS)
    processes = [await start(f"edge-agent simulate mill --units 6 --serve --port {port}")]
    try:
        await run("edge-agent simulate mill --units 6 --out exports --duration 30min")
        assert len({path.read_bytes() for path in (tmp_path / "exports").iterdir()}) == 6
        code, text = await run(f"{train} --method linear")
        assert code == 0 and "6 of 6 units have a model" in text
        assert b"Serving 6 simulated mills" in await processes[0].stdout.readline()
        code, text = await run(f"{init} --listen opc.tcp://127.0.0.1:{free_port()} --dashboard {free_port()}")
        assert code == 0, text
        assert len((tmp_path / "mills.yaml").read_text().splitlines()) < 40
        setup = load_setup(tmp_path / "mills.yaml", load_model)
        for sensor, letter in zip(setup.sensors, "ABCDEF", strict=True):
            assert sensor.model == load_model(tmp_path / f"models/mill_{letter.lower()}.npz")
            assert all(f"s=Mill{letter}." in setup.config.tags[tag].node for tag in sensor.all_tags())

        code, text = await run(f"{check} --wait 60s")
        assert code == 0 and re.findall("^Unit mill_(.)$", text, re.MULTILINE) == list("abcdef"), text

        processes.append(await start(run_agent))
        async with asyncio.timeout(200):
            while len(re.findall(r"^mill_(.) +mill_\1 +(good|uncertain) ", text, re.MULTILINE)) < 6:
                await asyncio.sleep(0.3)
                assert processes[1].returncode is None
                _, text = await run(status)
        _, text = await run(f"{status} --unit mill_c --json")
        assert [sensor["name"] for sensor in json.loads(text)["sensors"]] == ["mill_c"]
    finally:
        for process in reversed(processes):
            process.terminate()
            await process.communicate()


def test_the_manuals_template_loads(tmp_path):
    for unit in "abc":
        flow_model(tmp_path / f"mill_{unit}.npz")
    (tmp_path / "mills.yaml").write_text(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    setup = load_setup(tmp_path / "mills.yaml", load_model)
    assert setup.sensors[2].all_tags() == ("unit_load", "mill_c_dp", "mill_c_air_flow") and not setup.cautions
    assert setup.config.tags["mill_c_dp"].scale == 0.001
