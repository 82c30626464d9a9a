"""Histories too large to hold whole, with the limit lowered, and what long training shows and lets go."""

import weakref

import numpy as np
import polars as pl
import pytest

from edge_agent import InputError, SoftSensor
from edge_agent.api.fitting import fit_model
from edge_agent.cli import terminal
from edge_agent.durations import SECOND_NS
from edge_agent.historian import limits, read
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.sampling.excerpt import Around
from edge_agent.training.options import Method, TrainOptions
from tests.training.records import lagged, mill, wander

ROWS = 12_000


@pytest.fixture
def export(monkeypatch):
    """2.5 times the limit."""
    monkeypatch.setattr(limits, "MOST_VALUES", 200_000)
    rng = np.random.default_rng(0)
    columns = {f"idle_{j}": 10 + wander(rng, ROWS, 30) for j in range(38)}
    feed, dp = wander(rng, ROWS), wander(rng, ROWS)
    flow = 60 + 3 * lagged(feed, 12) - 2 * dp + 0.2 * rng.normal(size=ROWS)
    return pl.DataFrame(columns | {"feed": 40 + feed, "dp": 9 + dp, "flow": flow, "ratio": flow / (40 + feed)})


def test_inputs_chosen_on_an_excerpt_give_the_model_that_the_whole_history_gives(export, monkeypatch):
    options = {"method": "linear", "running_when": "idle_0 above 7", "exclude": "100..200", "drop": "idle_3*"}
    sensor = SoftSensor.fit(export, "flow", **options)
    monkeypatch.setattr(limits, "MOST_VALUES", 10**8)
    whole = SoftSensor.fit(export, "flow", **options)

    assert "too large to hold whole" in sensor.notes[0] and not whole.notes
    assert sensor.model.inputs == whole.model.inputs == ("feed", "dp")
    assert sensor.model.card["validation"] == whole.model.card["validation"]
    reasons, wanted = ({one["name"]: one["reason"] for one in some.model.card["dropped"]} for some in (sensor, whole))
    assert reasons == wanted and "is computed from" in reasons["ratio"]


def test_globs_and_calculated_tags_hold_through_both_readings(export):
    model = SoftSensor.fit(
        export, "flow", method="linear", inputs=["idle_*", "fe*", "idle_7"], calc="h = sqrt(dp)"
    ).model
    assert set(model.inputs) == {"feed", "idle_7", "dp"} and model.card["validation"]["r2"] > 0.99


@pytest.mark.parametrize("held", [False, True])
def test_an_excerpt_has_every_lab_sample_and_what_led_up_to_its_taking(export, held):
    lab = pl.when(pl.int_range(ROWS) % 300 == 299).then("flow")
    export = export.with_columns(flow=lab.forward_fill() if held else lab)
    table = read.read_history([export], ReadOptions(), Around("flow", 150 * SECOND_NS))
    logged, ticks = np.arange(299, ROWS, 300), table.time_ns // SECOND_NS
    assert table.is_excerpt and table.values.size <= limits.MOST_VALUES
    assert np.isin([logged, logged - 150, logged - 190], ticks).all()
    assert np.array_equal(table.column("dp"), export["dp"].to_numpy()[ticks])


def test_a_mistyped_target_is_named_and_too_many_named_inputs_are_refused(export):
    with pytest.raises(InputError, match='Did you mean "flow"'):
        SoftSensor.fit(export, "flw")
    with pytest.raises(InputError, match="more than 200,000 values"):
        SoftSensor.fit(export, "flow", inputs=export.columns[:30])


def test_the_table_is_freed_before_the_fit(monkeypatch):
    tables, alive, read_history = [], {}, read.read_history

    def watched(*arguments):
        table = read_history(*arguments)
        tables.append(weakref.ref(table.values))
        return table

    def progress(step, done):
        alive[step] = any(values() is not None for values in tables)

    monkeypatch.setattr(read, "read_history", watched)
    options = TrainOptions("flow", method=Method.LINEAR)
    fit_model([pl.DataFrame(mill())], options, ReadOptions(), None, None, print, progress)
    assert "Reading row 1,500" in alive and alive["Checking the data"] and not alive["Choosing the inputs"]


def test_a_log_gets_a_line_now_and_then_from_long_work_and_none_from_short(monkeypatch, capsys):
    clock = type("Clock", (), {"monotonic": lambda: now})
    monkeypatch.setattr(terminal, "time", clock)
    now = 0
    with terminal.progress_bar() as progress:
        for now in (1, 14, 16, 20, 75):
            progress(f"Step {now}", 0.5)
    assert capsys.readouterr().err.splitlines() == ["0:00:16 Step 16", "0:01:15 Step 75"]
