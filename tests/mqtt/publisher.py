"""An output in a process of its own, for tests that kill it or fill its disk: publisher URL STATE_DIR."""

import asyncio
import itertools
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from tests.mqtt.rig import counter, json_output, publishing, tick


async def main(url, folder):
    output = json_output(SimpleNamespace(url=url), Path(folder))
    async with publishing(output, ("air", "dp"), wait=False):
        for number in itertools.count():
            output.offer(tick(number, ("air", "dp"), model=str(os.getpid())))
            await asyncio.sleep(0.005)
            while counter(output, "unstored"):  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            print("stored", number, flush=True)


asyncio.run(main(*sys.argv[1:]))
