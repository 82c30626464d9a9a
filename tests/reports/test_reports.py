"""The card and the two reports, as the commands write them and a browser shows them."""

import base64
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from edge_agent.core.alarms.alarm import Cause
from edge_agent.core.settings import Tolerance
from edge_agent.historian.writing.write import Row, table_writer
from edge_agent.replay.summary import Summary
from edge_agent.replay.traces import replay
from edge_agent.reports import replay as replay_report
from edge_agent.reports.card import number
from edge_agent.reports.charts import MEASURED, TimeAxis, chart
from edge_agent.reports.replay import write_replay_report
from edge_agent.reports.tolerances import try_tolerances
from edge_agent.reports.training import write_training_report
from edge_agent.storage.model_file import load_model
from edge_agent.training.train import Validation
from tests.core import plant
from tests.peers.command import invoke

TARGET = "<script>document.title='x'</script>"
NAMES = {"feed": "=1+1", "speed": r"$\bad{x}$", "current": "{{ 7*7 }} [/b]", "dp": "<img src=a/#>", "flow": TARGET}


def run(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_history(path, columns):
    with table_writer(path, list(NAMES.values()), units={TARGET: "<b>t/h"}) as add:
        for tick, values in enumerate(zip(*(columns[tag] for tag in NAMES), strict=True)):
            add(Row(plant.START_NS + tick * 10**9, values))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model whose tags have awkward names, with its training report and the report on a drifting hard sensor."""
    folder = tmp_path_factory.mktemp("reports")
    healthy = write_history(folder / "healthy.csv", plant.history(3000, seed=0))
    drifting = write_history(folder / "drifting.csv", plant.spoiled(2000, "flow", 1000, 0.1, ramp=500))
    model = folder / "model.npz"
    run("train", healthy, "--target", TARGET, "--method", "linear", "--out", model, "--report", folder / "train.html")
    run("replay", drifting, "--model", model, "--out", folder / "out.csv", "--report", folder / "replay.html")
    return folder


@pytest.fixture(scope="module")
def shown(folder):
    """The text of each report in a browser, once it is seen to have drawn its charts and fetched nothing."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    texts = {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for name in ("train", "replay"):
            page.goto((folder / f"{name}.html").as_uri())
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert len(widths) >= 3 and all(widths)
            assert page.locator("script").count() == 0
            texts[name] = page.inner_text("body")
        assert len([url for url in requests if not url.startswith("data:")]) == 2
    return texts


def test_the_training_report_shows_the_scores_and_every_name_as_text(folder, shown):
    card = load_model(folder / "model.npz").card
    expected = [f"{score['rmse']:.4g}" for score in (card["validation"], *card["baselines"])]
    for text in (*NAMES.values(), "<b>t/h", *expected, *card["warnings"], "MNE", "operating range", "drift limit"):
        assert text in shown["train"]


def test_the_replay_report_names_the_suspect_and_warns_against_widening_the_tolerance(shown):
    assert re.search(rf"to the end\s+drift\s+{re.escape(TARGET)}", shown["replay"])
    assert "before you widen the tolerance" in shown["replay"]


def test_the_card_needs_no_extra(folder):
    code = (
        "import sys; from edge_agent import errors; from edge_agent.cli import main;"
        "sys.modules.update(dict.fromkeys(errors._TRAIN_EXTRA)); main.main()"
    )
    card = subprocess.run([sys.executable, "-c", code, "card", folder / "model.npz"], capture_output=True, text=True)
    assert card.returncode == 0, card.stderr
    for text in (*NAMES.values(), load_model(folder / "model.npz").id, "RMSE", "Drift limit"):
        assert text in card.stdout


def test_a_number_that_rounds_up_to_a_power_of_ten_has_no_exponent():
    assert [number(value, 3) for value in (999.4, 999.6, -999.6, 12_345.6)] == ["999", "1,000", "-1,000", "12,346"]


def test_the_card_as_json(folder):
    card = json.loads(run("card", folder / "model.npz", "--json"))
    assert (card["target"]["name"], card["period"]) == (TARGET, "1s")


def test_a_trial_is_what_the_engine_does_with_that_tolerance():
    table = plant.table(plant.spoiled(2000, "flow", 1000, 0.06, ramp=500))
    trials = try_tolerances(replay(plant.settings(), table), table)
    trial = next(trial for trial in trials if trial.tolerance.amount >= 0.02)
    alarms = replay(plant.settings(tolerance=trial.tolerance), table).alarms
    assert trial.first_ns == next(alarm.time_ns for alarm in alarms if alarm.cause is Cause.DRIFT)
    assert 0 < trial.first_ns / 1e9 - (1000 + 500 * trial.tolerance.amount / 0.06) < 100
    assert (trials[0].alarms > 0, trials[-1].alarms) == (True, 0)


@pytest.mark.parametrize("case", ["no hard sensor", "no estimate", "one row", "wild reading"])
def test_a_replay_with_little_to_show_still_has_a_report(tmp_path, case):
    columns = plant.history(1 if case == "one row" else 900)
    if case == "no estimate":
        columns["feed"][:] = np.nan
    if case == "wild reading":
        columns["flow"][400:410] = [1e308, -1e308] * 5
    settings = plant.settings(hard_sensor=None) if case == "no hard sensor" else plant.settings()
    report_on(tmp_path / "report.html", [settings], plant.table(columns))
    assert ("drift was not judged" in (tmp_path / "report.html").read_text()) == (case != "wild reading")


def test_of_many_sensors_those_in_trouble_are_shown_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr(replay_report, "MOST_SENSORS_IN_FULL", 1)
    sensors = [replace(plant.settings(), name="calm", tolerance=Tolerance(0.5, True)), plant.settings(name="drifting")]
    report_on(tmp_path / "report.html", sensors, plant.table(plant.spoiled(900, "flow", 300, 0.1)))
    page = (tmp_path / "report.html").read_text()
    assert "<td>calm</td>" in page and "<h1>drifting</h1>" in page and "<h1>calm</h1>" not in page


def test_a_million_rows_make_a_small_report(tmp_path):
    measured = np.random.default_rng(0).normal(60, 1, 1_000_000)
    validation = Validation(plant.START_NS + np.arange(len(measured)) * 10**9, True, measured, np.roll(measured, 1), {})
    write_training_report(tmp_path / "report.html", plant.model(), validation)
    assert (tmp_path / "report.html").stat().st_size < 700_000


def test_a_chart_keeps_one_spike_in_a_million_and_draws_nothing_across_a_gap():
    time_ns = np.arange(1_000_000) * 10**9
    time_ns[500_000:] += 10**15
    values = np.zeros(len(time_ns))
    values[123_456] = 9
    time = TimeAxis(time_ns, has_time=False)
    with chart(2) as drawn:
        time.line(drawn.axes[0], values, MEASURED)
        outlines = drawn.axes[0].collections[0].get_paths()
    assert [outline.vertices[:, 1].max() for outline in outlines] == [9, 0]
    assert len(time.spans(values == 0)) == 2
    assert b"<svg" in base64.b64decode(drawn.source.partition(",")[2])


def report_on(path, sensors, table):
    summaries = [Summary(settings) for settings in sensors]
    for summary in summaries:
        summary.add(replay(summary.settings, table))
    write_replay_report(path, summaries, [table])
