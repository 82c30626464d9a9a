from dataclasses import replace

from edge_agent.core.outcome import Tick
from edge_agent.core.present import Present
from edge_agent.core.results import Results
from edge_agent.durations import SECOND_NS
from tests.recorder.ticks import result, tick


def taken(period_s):
    present, latest = Present(), result(0, 80.0)
    present.take(
        Tick(replace(tick(0, [latest], period_s=period_s).frame, sampled_ns=100 * SECOND_NS), Results.of([latest]))
    )
    return present


def test_a_result_ages_from_when_its_tags_were_sampled():
    for period_s, lasts_s in ((1, 3), (60, 90)):
        present, end_ns = taken(period_s), (100 + lasts_s) * SECOND_NS
        assert present.result("mill", end_ns).value == 80
        assert present.result("mill", end_ns + 1) is None and not list(present.results(end_ns + 1))


def test_a_changed_sensor_has_no_result():
    present = taken(1)
    present.keep_only(["kiln"])
    assert "mill" not in present and present.result("mill", 100 * SECOND_NS) is None


def test_each_sensor_is_shown_once_and_from_its_latest_tick():
    present, whole = Present(), tick(0, [result(0, 1.0), result(0, 2.0, name="kiln")])
    now_ns = whole.frame.sampled_ns

    def shown():
        return sorted((one.sensor, one.value) for one in present.results(now_ns))

    present.take(whole)
    present.take(tick(1, [result(1, 3.0, name="kiln")]))  # A preview.
    assert shown() == [("kiln", 3.0), ("mill", 1.0)]
    present.take(whole)
    assert shown() == [("kiln", 2.0), ("mill", 1.0)]
    present.keep_only(["kiln"])
    assert shown() == [("kiln", 2.0)]
    present.take(whole)
    assert shown() == [("kiln", 2.0), ("mill", 1.0)] and len(list(present.batches(now_ns))) == 1


def test_results_come_back_from_their_columns():
    given = [result(0, 1.0, suspect="dp", due_ns=5), result(0, None, name="kiln"), result(0, 2.0, name="dryer")]
    results = Results.of(given)
    assert list(results) == given and list(results[1:]) == given[1:] and results[-2] == results.get("kiln") == given[1]
