"""BROKER_PORT ROWS.npy UNITS KIND: the plant's tags on a broker early in every second, as `json` or `sparkplug`.

A JSON tag has a topic of its own, `plant/U<unit>/<column>`. A Sparkplug node `U<unit>` has a metric for each column.
"""

import json
import sys
import time

import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client

from benchmarks.speed.programs.plant import row_at
from edge_agent.plugins.mqtt.sparkplug.schema import SEQ_MODULUS, DataType, Payload


def publish(port: int, rows: np.ndarray, units: int, kind: str) -> None:
    client = Client(CallbackAPIVersion.VERSION2)
    seqs: dict[str, int] = {}  # Of the nodes that are born.
    client.on_message = lambda _, __, command: seqs.pop(command.topic.rpartition("/")[2], None)
    client.connect("127.0.0.1", port)
    client.subscribe("spBv1.0/Plant/NCMD/+")
    while True:
        due_s = int(time.time()) + 1.2
        while (left_s := due_s - time.time()) > 0:
            client.loop(left_s)
        time_ms = time.time_ns() // 1_000_000
        for unit, values in enumerate(rows[row_at(time_ms // 1000, np.arange(units), len(rows))].tolist()):
            node = f"U{unit}"
            if kind == "json":
                for column, value in enumerate(values):
                    client.publish(f"plant/{node}/{column}", json.dumps({"v": value, "t": time_ms, "q": "good"}))
                continue
            born, seqs[node] = node in seqs, (seqs.get(node, -1) + 1) % SEQ_MODULUS
            payload = Payload(timestamp=time_ms, seq=seqs[node])
            for column, value in enumerate(values):
                name = None if born else f"c{column}"
                payload.metrics.add(
                    name=name, alias=column, timestamp=time_ms, datatype=DataType.DOUBLE, double_value=value
                )
            client.publish(f"spBv1.0/Plant/{'NDATA' if born else 'NBIRTH'}/{node}", payload.SerializeToString())


if __name__ == "__main__":
    publish(int(sys.argv[1]), np.load(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
