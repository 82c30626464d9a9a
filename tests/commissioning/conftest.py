import time

import numpy as np
import pytest
import structlog

from edge_agent.errors import InputError
from edge_agent.historian.table import table_of
from edge_agent.storage.model_file import save_model
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.train import train
from tests.peers.command import invoke
from tests.peers.node_opcua import NodeOpcUaServer


@pytest.fixture(scope="session")
def hour_ago_ms():
    return (int(time.time()) // 60 - 60) * 60_000


@pytest.fixture(scope="session")
def plant(tmp_path_factory, hour_ago_ms):
    """Two mills alike. Mill A's pressure difference is in Pa, where its history had kPa."""
    tags = {
        "Unit3.MillA.CoalFeed": {"value": 40.0, "unit": "t/h", "description": "Feeder rate"},
        "Unit3.MillA.MillDP": {"value": 3000.0, "unit": "Pa"},
        "Unit3.MillA.AirFlow": {"value": 70.0, "type": "Float", "number": 1042},
        "Unit3.MillB.CoalFeed": {"value": 41.0, "unit": "t/h"},
        "Unit3.MillB.MillDP": 3100.0,
        "Unit3.MillB.AirFlow": {"value": 0.0, "status": 0x808C0000},
        'Odd.<script> "a/#": \u001b[2J': "text",
        "Soft.Air": {"value": 0, "type": "Int16", "writable": True},
        "Soft.Beat": {"value": 0, "type": "Int16"},
        "Log.Fast": {"value": 0.0, "unit": "t/h", "history": [[hour_ago_ms + 1000 * n, n] for n in range(2501)]},
        "Log.=1+1": {
            "value": 0.0,
            "history": [
                [hour_ago_ms + 1500, 5],
                [hour_ago_ms + 4000, 6, 0x40900000],
                [hour_ago_ms + 5000, 7, 0x808C0000],
                [hour_ago_ms + 6001, 8],
                [hour_ago_ms + 3_000_000, 9],
            ],
        },
    } | {f"Flat.T{number:04}": 0.0 for number in range(1100)}
    with NodeOpcUaServer(tmp_path_factory.mktemp("plant"), tags, most_per_call=100) as server:
        yield server


@pytest.fixture(scope="session")
def mill_model(tmp_path_factory):
    random = np.random.default_rng(0)
    feed, difference = random.uniform(30, 50, 400), random.uniform(2, 4, 400)
    values = np.column_stack([feed, difference, feed + 10 * difference + random.normal(0, 0.2, 400)])
    table = table_of(("coal_feed", "mill_dp", "air_flow"), values, units={"coal_feed": "t/h", "mill_dp": "kPa"})
    options = TrainOptions(
        "air_flow", inputs=("coal_feed", "mill_dp"), method=Method.LINEAR, running_when=("coal_feed above 10",)
    )
    path = tmp_path_factory.mktemp("models") / "mill_air.npz"
    save_model(train(table, options).model, path)
    return path


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        try:
            result = invoke(*words)
        except InputError as error:
            return 2, str(error)
        return result.exit_code, result.output

    yield run
    structlog.reset_defaults()
