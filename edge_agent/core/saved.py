"""An estimator's state as a checkpoint holds it. Arrays and records are kept as bytes, which is exact and quick."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.records import Records, describe, dtype_of, from_bytes, raw, read_description
from edge_agent.core.tick.inputs import InputState
from edge_agent.core.tick.state import State

# The names and types of the records' fields are stored once, beside the sensors, none of which can have this name.
LAYOUT_KEY = "/layout"
LAYOUT = {"state": describe(State), "inputs": describe(InputState)}


class Layout(NamedTuple):
    """Of the records in a snapshot, which may be an earlier release's."""

    state: np.dtype[Any] = dtype_of(State)
    inputs: np.dtype[Any] = dtype_of(InputState)

    @classmethod
    def of(cls, snapshot: Mapping[str, Any]) -> "Layout":
        stored = snapshot.get(LAYOUT_KEY, LAYOUT)
        return cls(read_description(State, stored["state"]), read_description(InputState, stored["inputs"]))


class Saved(NamedTuple):
    model: str
    quantity: list[str | None] | None  # The target and its unit. The first release kept none.
    tags: tuple[str, ...]
    hard_sensor: str | None
    states: Records  # One `State`.
    inputs: Records  # They begin with the fields of `InputState`.
    arrays: Mapping[str, str]  # Each as `as_text` gives it.

    def stored(self) -> dict[str, Any]:
        """Plain JSON."""
        return {
            "model": self.model,
            "quantity": self.quantity,
            "tags": list(self.tags),
            "hard_sensor": self.hard_sensor,
            "state": as_text(self.states.tobytes()),
            "inputs": as_text(raw(InputState, self.inputs).tobytes()),
            "arrays": self.arrays,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], layout: Layout) -> "Saved":
        tags, states = tuple(stored["tags"]), from_bytes(State, _bytes(stored["state"]), layout.state)
        inputs = from_bytes(InputState, _bytes(stored["inputs"]), layout.inputs)
        if len(states) != 1 or len(inputs) != len(tags):
            raise ValueError("a sensor's state has another size")
        return cls(stored["model"], stored["quantity"], tags, stored["hard_sensor"], states, inputs, stored["arrays"])

    def fill(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """One that was not stored stays as it is."""
        for name, array in arrays.items():
            if text := self.arrays.get(name):
                array[:] = np.frombuffer(_bytes(text), array.dtype).reshape(array.shape)


def as_text(content: bytes) -> str:
    return b2a_base64(content, newline=False).decode()


def _bytes(text: str) -> bytes:
    return a2b_base64(text, strict_mode=True)
