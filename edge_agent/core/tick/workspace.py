"""All that one model's tick works on, behind one address, so that one call can step any number of sensors.

Numba takes as long to accept a dozen arrays as a tick takes to run, and cannot be given a list of them at all.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.records import record
from edge_agent.core.result import Row
from edge_agent.core.tick.codes import NO_TAG
from edge_agent.core.tick.plan import Plan
from edge_agent.core.tick.state import State
from edge_agent.kernels import Floats, address_of, kernel
from edge_agent.tags import Quality


class Call(IntEnum):
    """Why a sensor needs Python after a tick, as bits."""

    WORDS = 1  # Its reason or its suspect is another.
    ALARMS = 2  # So is that or a condition, and one stands or stood.
    SAMPLE = 4  # Its reference tag has another value, or has one again.


@record
class Place:
    """Where an array lies. The estimator that owns the workspace keeps it alive."""

    address: int
    rows: int
    columns: int


@record
class ReferenceWatch:
    column: int = NO_TAG  # Its place in the frame.
    reading: float = np.nan  # At the latest tick; NaN unless it was good.
    good_ns: int  # The latest tick at which it was good,
    good_before_ns: int  # and the one before.


@record
class Workspace:
    row: Row  # The latest. It stays first.
    steady_ns: int  # Of that row's tick.
    time_ns: int
    reference: ReferenceWatch
    inputs: Place
    precision: Place
    recipe: Place
    network_plan: Place
    network_numbers: Place
    memory: Place
    last_x: Place
    x: Place  # Room for the raw inputs followed by the derived ones.
    history: Place
    means: Place
    known: Place
    past: Place
    plan: Plan
    state: State


def place_of(array: NDArray[Any]) -> tuple[int, int, int]:
    return address_of(array), len(array), array.shape[-1]


@kernel
def vector(place: Place) -> tuple[int, int]:
    return place.address, place.rows


@kernel
def table(place: Place) -> tuple[int, int, int]:
    return place.address, place.rows, place.columns


@kernel
def signal_of(row: Row) -> tuple[int, int, int, int]:
    return row.conditions, row.why, row.why_tag, row.suspect


@kernel
def calls_for(before: tuple[int, int, int, int], row: Row) -> int:
    """`before` is the signal of the row before."""
    reworded = before[1:] != signal_of(row)[1:]
    alarming = before[0] != row.conditions or (reworded and row.conditions != 0)
    return Call.WORDS.value * reworded + Call.ALARMS.value * alarming


@kernel
def watch_reference(watch: ReferenceWatch, values: Floats, qualities: NDArray[np.int8], now_ns: int) -> int:
    if watch.column == NO_TAG or qualities[watch.column] != Quality.GOOD:
        watch.reading = np.nan
        return 0
    changed = values[watch.column] != watch.reading
    watch.reading, watch.good_before_ns, watch.good_ns = values[watch.column], watch.good_ns, now_ns
    return Call.SAMPLE.value if changed else 0
