"""An embedded MQTT 3.1.1 broker for simulated plants: anonymous, on loopback only."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from amqtt.broker import Broker

from edge_agent.simulation.loopback import HOST, require_free

USUAL_PORT = 1883


@asynccontextmanager
async def embedded_broker(port: int) -> AsyncIterator[Broker]:
    # It logs a warning for every client that comes without a name or goes without a goodbye.
    for library in ("amqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    require_free(port)
    await broker.start()
    try:
        yield broker
    finally:
        await broker.shutdown()
