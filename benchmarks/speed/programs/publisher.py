"""BROKER_PORT PERIOD_S BYTES: paho alone, publishing the time at QoS 1, half way between the agent's ticks."""

import json
import socket
import sys
import time
from datetime import UTC, datetime

from paho.mqtt.client import CallbackAPIVersion, Client


def publish(port: int, period_s: float, size: int) -> None:
    client = Client(CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while True:
        # With no thread of its own, paho writes to the socket within `publish`.
        client.loop(period_s / 10)
        time.sleep(period_s - (time.time() + period_s / 2) % period_s)
        client.publish("softsensors/bare", json.dumps({"time": datetime.now(UTC).isoformat()}).ljust(size), qos=1)


if __name__ == "__main__":
    publish(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
