"""PLANT_PORT BROKER_PORT OWN_PORT UNITS TAGS: asyncua and paho alone, moving the agent's values and computing nothing.

It subscribes to every tag, and each second passes one value for each unit to MQTT and to its own server.
"""

import asyncio
import gc
import json
import logging
import socket
import sys
import time
from datetime import UTC, datetime

from asyncua import Client, Server, ua
from paho.mqtt.client import CallbackAPIVersion
from paho.mqtt.client import Client as MqttClient


class Latest(dict[str, float]):
    def datachange_notification(self, node, value, _) -> None:
        self[node.nodeid.Identifier] = value


async def relay(plant_port: int, broker_port: int, own_port: int, units: int, tags: int) -> None:
    logging.getLogger("asyncua").setLevel(logging.ERROR)
    gc.disable()
    broker = MqttClient(CallbackAPIVersion.VERSION2)
    broker.max_inflight_messages = 0
    broker.connect("127.0.0.1", broker_port)
    broker.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    broker.loop_start()

    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{own_port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    index = await server.register_namespace("urn:edge-agent:sensors")
    points = []
    for unit in range(units):
        node = await server.nodes.objects.add_variable(ua.NodeId(f"s{unit}.Value", index), f"s{unit}", 0.0)
        points.append((f"s{unit}", f"U{unit}.{tags - 1}", node.nodeid))

    latest = Latest()
    async with server, Client(f"opc.tcp://127.0.0.1:{plant_port}", timeout=30, watchdog_intervall=30) as plant:
        subscription = await plant.create_subscription(1000, latest)
        namespace = await plant.get_namespace_index("urn:plant")
        nodes = [plant.get_node(ua.NodeId(f"U{unit}.{tag}", namespace)) for unit in range(units) for tag in range(tags)]
        for first in range(0, len(nodes), 1000):
            await subscription.subscribe_data_change(nodes[first : first + 1000], queuesize=1)
        while len(latest) < len(nodes):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        gc.freeze()
        gc.set_threshold(200_000)
        gc.enable()
        while True:
            await asyncio.sleep(1.001 - time.time() % 1)
            now = datetime.now(UTC)
            stamp, good = now.isoformat(), ua.StatusCode()
            for sensor, tag, node in points:
                message = {
                    "time": stamp,
                    "sensor": sensor,
                    "value": latest[tag],
                    "quality": "good",
                    "hard": latest[tag],
                }
                broker.publish(f"softsensors/{sensor}", json.dumps(message), qos=1)
                reading = ua.DataValue(ua.Variant(latest[tag], ua.VariantType.Double), good, now, now)
                await server.write_attribute_value(node, reading)


if __name__ == "__main__":
    asyncio.run(relay(*map(int, sys.argv[1:])))
