"""PORT: import the agent's libraries and start an empty asyncua server, then print the time."""

import asyncio
import gc
import logging
import sys
import time
from importlib import import_module

LIBRARIES = ("numpy", "numba", "paho.mqtt.client", "yaml", "structlog", "pydantic.main", "typer", "sqlite3")


async def serve(port: int) -> None:
    gc.disable()  # As the agent does while it starts.
    for library in LIBRARIES:
        import_module(library)
    from asyncua import Server, ua

    logging.getLogger("asyncua").setLevel(logging.ERROR)
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    async with server:
        print(time.time(), flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
