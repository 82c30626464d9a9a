"""Ticks made by hand, for tests of the outputs that keep and serve them."""

import time

import numpy as np

from edge_agent.core.alarms.alarm import Alarm, Cause, Event
from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Tick
from edge_agent.core.result import BestSource, Drift, Health, Result
from edge_agent.core.results import Results
from edge_agent.durations import SECOND_NS
from edge_agent.ports import InputInfo, SensorInfo
from edge_agent.tags import Quality

START_NS = 1_800_000_000 * SECOND_NS  # 2027-01-15T08:00:00Z


def at(second):
    return START_NS + round(second * SECOND_NS)


def sensor(name="mill", period_s=1, unit="t/h", hard_sensor="air_flow", inputs=("feed", "dp")):
    inputs = tuple(InputInfo(tag, "kPa" if tag == "dp" else None, 0.0, 10.0) for tag in inputs)
    return SensorInfo(name, "model-1", round(period_s * SECOND_NS), unit, 0.0, 200.0, hard_sensor, inputs, {})


def result(second, value, quality=Quality.GOOD, name="mill", **fields):
    if value is None:
        bad = Result(at(second), name, None, Quality.BAD, "dp is stale", None, None, None, Drift.SUSPENDED, None, "m")
        return bad._replace(**fields)
    return Result(
        at(second), name, value, quality, None, value - 1, value + 1, value + 0.5, Drift.OK, None, "model-1",
        raw=value, residual=0.5, limit=2.0, best=value + 0.5, best_quality=Quality.GOOD, best_source=BestSource.HARD,
        health=Health.NORMAL,
    )._replace(**fields)  # fmt: skip


def tick(second, results, tags=None, uncertain=(), period_s=1):
    tags = tags or {"feed": 1.0, "dp": 2.0, "air_flow": 3.0}
    values = np.array(list(tags.values()), np.float64)
    qualities = np.where(np.isnan(values), Quality.BAD, [tag in uncertain for tag in tags]).astype(np.int8)
    return Tick(
        Frame(
            at(second), at(second), round(period_s * SECOND_NS), tuple(tags), values, qualities, {}, time.monotonic_ns()
        ),
        Results.of(results),
    )


def raised(name="mill", cause=Cause.DRIFT, second=0):
    alarm = Alarm(name, cause, message="air_flow reads 4% high. Check it.", suspect="air_flow", raised_ns=at(second))
    return alarm.after(Event.RAISED, at(second))
