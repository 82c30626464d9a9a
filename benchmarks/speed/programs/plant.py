"""PORT ROWS.npy UNITS: an OPC UA server whose tags `U<unit>.<column>` all change early in every second."""

import asyncio
import gc
import logging
import sys
import time
from datetime import UTC, datetime

import numpy as np
from asyncua import Server, ua

_SECONDS_APART = 23
_UNITS_PER_TURN = 100


def row_at(second: int, unit: int, rows: int) -> int:
    """Each unit goes through the record from a place of its own, forward and then backward. Takes arrays too."""
    return abs((second + _SECONDS_APART * unit) % (2 * rows - 2) - (rows - 1))


async def serve(port: int, rows: np.ndarray, units: int) -> None:
    logging.getLogger("asyncua").setLevel(logging.ERROR)
    gc.disable()
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    index = await server.register_namespace("urn:plant")
    nodes = []
    for unit in range(units):
        folder = await server.nodes.objects.add_folder(ua.NodeId(f"U{unit}", index), f"U{unit}")
        names = [f"U{unit}.{column}" for column in range(rows.shape[1])]
        nodes.append([(await folder.add_variable(ua.NodeId(name, index), name, 0.0)).nodeid for name in names])

    async def scan() -> None:
        second, now, good = int(time.time()), datetime.now(UTC), ua.StatusCode()
        for unit, tags in enumerate(nodes):
            for node, value in zip(tags, rows[row_at(second, unit, len(rows))].tolist(), strict=True):
                reading = ua.DataValue(ua.Variant(value, ua.VariantType.Double), good, now, now)
                await server.iserver.aspace.write_attribute_value(node, ua.AttributeIds.Value, reading)
            if unit % _UNITS_PER_TURN == _UNITS_PER_TURN - 1:
                await asyncio.sleep(0)

    await scan()
    gc.freeze()
    gc.set_threshold(200_000)
    gc.enable()
    async with server:
        while True:
            await asyncio.sleep(1.2 - time.time() % 1)
            await scan()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), np.load(sys.argv[2]), int(sys.argv[3])))
