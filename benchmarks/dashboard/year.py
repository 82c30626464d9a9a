"""A made-up year in the recorder, written as the agent writes it, with one tick that stands out."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Tick
from edge_agent.core.result import Drift, Result
from edge_agent.core.results import Results
from edge_agent.durations import DAY_NS, MINUTE_NS
from edge_agent.storage.recorder.chunks import SENSORS_PER_CHUNK
from edge_agent.storage.recorder.schema import FILE_NAME
from edge_agent.storage.recorder.writer import Writer
from edge_agent.tags import Quality

SPIKE = 1000.0
# A year at 1 s would take hours to write. It has as many steps of 12 h, and those are all that is read.
PERIOD_NS = 10 * MINUTE_NS


def record_a_year(state_dir: Path) -> None:
    rng, now_ns = np.random.default_rng(0), time.time_ns() // PERIOD_NS * PERIOD_NS
    names = [f"s{number}" for number in range(SENSORS_PER_CHUNK)]
    blank = Results.of(Result(0, name, 0, Quality.GOOD, None, 0, 0, 0, Drift.OK, None, "made-up") for name in names)
    writer, ticks = Writer(state_dir / FILE_NAME, 10**9), []
    for count, time_ns in enumerate(range(now_ns - 365 * DAY_NS, now_ns, PERIOD_NS), 1):
        rows, level = blank.rows.copy(), SPIKE if count == 20_000 else 60 + 5 * np.sin(count / 900)
        for name, offset in (("value", 0), ("low", -3), ("high", 3), ("hard", 0), ("residual", -level)):
            rows[name] = level + offset + rng.normal(size=len(rows))
        frame = Frame(time_ns, time_ns, PERIOD_NS, ("tag",), np.zeros(1), np.zeros(1, np.int8), {})
        ticks.append(Tick(frame, replace(blank, time_ns=time_ns, content=rows.tobytes())))
        if count % 1008 == 0 or time_ns + PERIOD_NS == now_ns:
            writer.write((), ticks, ())
            ticks.clear()
    writer.close()
