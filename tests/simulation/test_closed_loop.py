"""A model that had only learned the air curve would agree with a drifting sensor. This one must not."""

import numpy as np
import pytest

from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.core.result import Drift
from edge_agent.core.settings import SensorSettings
from edge_agent.historian.table import table_of
from edge_agent.simulation.faults import Fault, FaultKind
from edge_agent.simulation.history import simulate
from edge_agent.simulation.mill import ROLES, air_curve_t_h
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.train import train

DRIFTED = slice(1500, None)


@pytest.fixture(scope="module")
def model():
    history = simulate("mill", 8 * 3600)
    table = table_of(history.tags, history.values, period_ns=history.period_ns, units=history.units)
    return train(table, TrainOptions("air_flow", method=Method.SA_RBF, linear_term=True, roles=ROLES)).model


def rms(errors):
    return np.sqrt(np.mean(np.square(errors[DRIFTED])))


@pytest.mark.parametrize(("seed", "size"), [(11, 0.1), (12, 0.1), (13, -0.1)])
def test_the_estimate_follows_the_true_flow_while_the_sensor_drifts(model, seed, size):
    history = simulate("mill", 5400, seed, [Fault(FaultKind.SENSOR_DRIFT, at_s=300, size=size, ramp_s=1200)])
    engine = Engine([SensorSettings("air", model, hard_sensor="air_flow")])
    period_ns, good = history.period_ns, np.zeros(len(history.tags), np.int8)
    results = [
        engine.step(Frame(tick * period_ns, tick * period_ns, period_ns, history.tags, values, good, {})).results[0]
        for tick, values in enumerate(history.values, start=1)
    ]
    sensor_error = rms(history.column("air_flow") - history.truth)
    by_the_curve = np.array([air_curve_t_h(coal) for coal in history.column("coal_feed")])

    assert model.derived
    assert rms(np.array([result.value for result in results]) - history.truth) <= sensor_error / 3
    assert rms(by_the_curve - history.truth) > sensor_error / 3
    assert results[-1].drift is Drift.ALARM
