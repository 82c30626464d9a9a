"""Small models of a made-up plant in which flow = 2·feed + dp + offset."""

from dataclasses import replace

import numpy as np

from edge_agent.durations import SECOND_NS
from edge_agent.historian.table import table_of
from edge_agent.storage.model_file import save_model
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.train import train

PERIOD_NS = SECOND_NS // 10


def flow_model(
    path, *, offset=0.0, period_ns=PERIOD_NS, inputs=("feed", "dp"), unit="t/h", target="flow", **calibrated
):
    rng = np.random.default_rng(0)
    feed, dp = rng.normal(40, 3, 600), rng.normal(20, 2, 600)
    flow = 2 * feed + dp + offset + rng.normal(0, 0.3, 600)
    table = table_of((*inputs, target), np.column_stack([feed, dp, flow]), period_ns=period_ns, units={target: unit})
    model = train(table, TrainOptions(target, inputs=inputs, method=Method.LINEAR)).model
    return save_model(replace(model, calibration=replace(model.calibration, **calibrated)), path)
