"""The migration of checkpoint format 2, which spelt out every field of every sensor's state."""

from base64 import b64decode
from typing import Any

import numpy as np

from edge_agent.core.records import columns_of, fill, new_records
from edge_agent.core.saved import LAYOUT, LAYOUT_KEY, Saved
from edge_agent.core.tick.inputs import InputState
from edge_agent.core.tick.state import State


def pack_the_records(checkpoint: dict[str, Any]) -> dict[str, Any]:
    for point in (part for name, part in checkpoint.items() if not name.startswith("/")):
        point["sensors"] = [_packed(sensor) for sensor in point["sensors"]]
        point["retired"] = point.get("retired") and _packed(point["retired"])
    return checkpoint | {LAYOUT_KEY: LAYOUT}


def _packed(sensor: dict[str, Any]) -> dict[str, Any]:
    states, inputs, arrays = new_records(State), new_records(InputState, len(sensor["tags"])), sensor["arrays"]
    fill(states, sensor["state"])
    for name, column in columns_of(inputs).items():
        if text := arrays.pop(name, None):
            column[:] = np.frombuffer(b64decode(text, validate=True), column.dtype).reshape(column.shape)
    described = sensor["model"], sensor.get("quantity"), sensor["tags"], sensor["hard_sensor"]
    return Saved(*described, states, inputs, arrays).stored()
