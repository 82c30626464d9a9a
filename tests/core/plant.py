"""A made-up plant for the core's tests: four inputs that check each other, and a flow that lags two of them."""

from functools import cache

import numpy as np
from scipy.signal import lfilter

from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Moment
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import SECOND_NS
from edge_agent.historian.table import table_of
from edge_agent.storage.model_file import identify
from edge_agent.tags import Quality
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.train import train

INPUTS = ("feed", "speed", "current", "dp")
TAGS = (*INPUTS, "flow", "motor", "lab")
START_NS = 1_800_000_000 * SECOND_NS


def history(rows, seed=1):
    """A dict of columns, to be spoiled at will."""
    rng = np.random.default_rng(seed)
    ticks = np.arange(rows + 100) + 1000 * seed
    load = np.sin(ticks / 60) + 0.5 * np.sin(ticks / 23)
    flow = 60 + 4 * lfilter([0.2], [1, -0.8], load)
    true = {
        "feed": 40 + 3 * load,
        "speed": 600 + 45 * load,
        "current": 50 + 3 * load,
        "dp": 4 + 0.3 * load,
        "flow": flow,
    }
    columns = {tag: (values * (1 + 0.004 * rng.standard_normal(len(ticks))))[100:] for tag, values in true.items()}
    return columns | {"motor": np.ones(rows), "lab": np.full(rows, 60.0)}


def table(columns):
    return table_of(TAGS, np.column_stack([columns[tag] for tag in TAGS]))


def train_on(columns, method=Method.LINEAR, inputs=INPUTS, **options):
    chosen = TrainOptions("flow", inputs=inputs, method=method, units={"flow": "t/h"}, **options)
    return identify(train(table(columns), chosen).model)


@cache
def model(seed=0):
    return train_on(history(4000, seed))


def settings(**changes):
    return SensorSettings(**{"name": "mill", "model": model(), "hard_sensor": "flow"} | changes)


def moment(tick):
    return Moment(START_NS + tick * SECOND_NS, START_NS + tick * SECOND_NS)


def frames(columns, uncertain=()):
    """`uncertain` holds pairs of tick and tag."""
    rows = table(columns)
    for tick, tag in uncertain:
        rows.qualities[tick, TAGS.index(tag)] = Quality.UNCERTAIN
    return [
        Frame(*moment(tick), SECOND_NS, TAGS, rows.values[tick], rows.qualities[tick], {}) for tick in range(len(rows))
    ]


class Watch:
    """An engine with one sensor, and all that it has said."""

    def __init__(self, columns=None, **changes):
        self.engine = Engine([settings(**changes)])
        self.results, self.alarms, self.notices = [], [], []
        if columns is not None:
            self.step(frames(columns))

    def step(self, some_frames):
        for frame in some_frames:
            tick = self.engine.step(frame)
            self.results += tick.results
            self.alarms += tick.alarms
            self.notices += tick.notices
        return self

    def do(self, kind, tick, **given):
        return self.engine.apply(kind(**given), moment(tick), "operator")

    def seen(self, field, first=0, end=None):
        return {getattr(result, field) for result in self.results[first:end]}

    @property
    def events(self):
        return [f"{alarm.cause} {alarm.event}" for alarm in self.alarms]


def spoiled(rows, tag, first, gain, ramp=1, end=None):
    columns = history(rows)
    columns[tag][first:end] *= 1 + gain * np.minimum(np.arange(1, (end or rows) - first + 1) / ramp, 1)
    return columns


def shadows(engine, tick):
    """What the candidate models made of the tick that has just been."""
    for sensor in tick.results.roster.sensors:
        if shadow := engine.point(sensor).shadow:
            shadow.reword(tick.frame.reasons)
            yield shadow.latest
