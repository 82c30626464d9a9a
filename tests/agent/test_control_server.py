"""The socket that operators' commands arrive on."""

import asyncio

from edge_agent.agent.control.client import ask
from edge_agent.agent.control.server import ControlServer


async def test_a_long_answer_comes_whole_and_is_made_in_turns_with_other_work(tmp_path):
    turns = 0

    async def other_work():
        nonlocal turns
        while True:
            turns += 1
            await asyncio.sleep(0)

    async def status(user, arguments):
        return {"none": iter(()), "sensors": ({"number": n, "turn": turns, "why": 'ü"' * 100} for n in range(2000))}

    server = ControlServer(config := tmp_path / "unit.yaml", tmp_path, {"status": status})
    config.write_text("state_dir: .\n")
    server.open()
    tasks = [asyncio.create_task(work) for work in (server.run(), other_work())]
    answer = await asyncio.to_thread(ask, config, "status")
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    server.close()
    assert answer["none"] == [] and [one["number"] for one in answer["sensors"]] == list(range(2000))
    assert len({one["turn"] for one in answer["sensors"]}) > 20
