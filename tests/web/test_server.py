import asyncio
import csv
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from edge_agent.core.alarms.alarm import Cause, Event
from edge_agent.core.result import Health
from edge_agent.durations import format_time
from edge_agent.errors import InputError
from edge_agent.plugins.dashboard import board, listener, pacing, survey
from edge_agent.plugins.dashboard.settings import Dashboard
from edge_agent.plugins.recorder.output import Recorder
from edge_agent.tags import Quality
from tests.peers.loopback import eventually
from tests.recorder.ticks import at, raised, result, sensor, tick
from tests.web.rig import Rig, slow_sensor


def ms(second):
    return at(second) // 10**6


async def scrape(rig):
    families = list(text_string_to_metric_families(await (await rig.get("/metrics")).text()))
    assert len({family.name for family in families}) == len(families)
    return {
        (one.name.removeprefix("edge_agent_"), *one.labels.values()): one.value
        for family in families
        for one in family.samples
    }


@pytest.mark.parametrize(
    ("written", "host"),
    [
        ("9000", "127.0.0.1"),
        (":9000", "127.0.0.1"),
        (" http://LocalHost:9000/ ", "localhost"),
        ("0.0.0.0:9000", "0.0.0.0"),
        ("[::1]:9000", "::1"),
    ],
)
def test_an_address_is_read_as_people_write_it_and_is_loopback_unless_it_says_otherwise(written, host):
    settings = Dashboard(listen=written)
    assert (settings.host, settings.port, Dashboard().host) == (host, 9000, "127.0.0.1")


@pytest.mark.parametrize("written", ["", "127.0.0.1", "pc:0", "pc:70000", "ftp://pc:443", "0:8080", "[1]:80", "a b:1"])
def test_what_is_no_address_is_refused_with_an_example(written):
    with pytest.raises(ValidationError, match=r"as 127\.0\.0\.1:8080"):
        Dashboard(listen=written)


async def test_a_taken_port_is_named_and_a_closed_dashboard_frees_its_own():
    rig = Rig([sensor()])
    with socket.create_server(("127.0.0.1", rig.settings.port)), pytest.raises(InputError, match="port is in use"):
        await rig.output.open()
    async with Rig([sensor()]) as rig:
        await rig.get("/")
    socket.create_server(("127.0.0.1", rig.settings.port)).close()


async def test_it_answers_only_to_its_own_names():
    expected = {
        "localhost:8080": 200,
        "192.0.2.7": 200,
        "[::1]:8080": 200,
        "UNIT3.plant.example.:80": 200,
        "other.example": 421,
        "127.0.0.1.other.example:8080": 421,
    }
    async with Rig([sensor()], hosts=["Unit3.plant.example"]) as rig:
        for path in ("/", "/api/overview", "/metrics"):
            assert {host: (await rig.get(path, headers={"Host": host})).status for host in expected} == expected


async def test_it_is_read_only_and_a_wrong_request_gets_a_plain_refusal(caplog):
    async with Rig([sensor()]) as rig:
        for method, path, status in [
            ("POST", "/api/overview", 405),
            ("DELETE", "/", 405),
            ("GET", "/api/sensor?sensor=kiln", 404),
            ("GET", "/api/overview?page=-1", 400),
            ("GET", "/api/overview?group=red", 400),
            ("GET", "/api/standing?list=red", 400),
            ("GET", "/api/alarms?rows=0", 200),
            ("GET", "/api/trend?sensor=mill&start=9999999999999&end=9999999999999&step=9999999999999", 200),
            ("GET", "/api/trend?sensor=mill&start=²&end=5", 400),
            ("GET", "/api/trend?sensor=mill&start=9&end=5", 400),
            ("GET", "/api/trend?sensor=mill&start=0&end=9999999999999&step=0", 200),
            ("GET", "/static/vendor/uPlot.LICENSE.txt", 200),
        ]:
            response = await rig.get(path, method)
            assert response.status == status, path
            assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert '<link rel="modulepreload" href="static/readout.js">' in await (await rig.get("/")).text()
        assert await rig.raw(b"GET /static/../routes.py HTTP/1.1\r\nHost: localhost\r\n\r\n") == 404
        assert await rig.raw(b"GET / HTTP/1.1\r\nno header\r\n\r\n") == 400
    assert not [record for record in caplog.records if record.exc_info]


async def test_the_overview_puts_the_most_urgent_first():
    names = ["b_stopped", "a_normal", "c_uncertain", "d_bad", "e_acknowledged", "f_input", "g_drift"]
    async with Rig([slow_sensor(name) for name in names]) as rig:
        special = {
            "b_stopped": result(0, None, name="b_stopped", health=Health.OFF_SPEC),
            "c_uncertain": result(0, 5.0, Quality.UNCERTAIN, "c_uncertain"),
            "d_bad": result(0, None, name="d_bad"),
        }
        rig.offer(*(special.get(name) or result(0, 5.0, name=name) for name in names))
        acknowledged = raised("e_acknowledged").after(Event.ACKNOWLEDGED, at(1), "anna")
        rig.output.announce([acknowledged, raised("f_input", Cause.INPUT), raised("g_drift")])
        overview = await rig.json("/api/overview")
        assert [one["name"] for one in overview["sensors"]] == names[::-1]
        assert overview["counts"] == {"alarm": 3, "attention": 2, "idle": 1, "normal": 1}

        rig.output.announce([acknowledged.after(Event.CLEARED, at(2))])
        assert (await rig.json("/api/overview", group="normal"))["matching"] == 2
        log = (await rig.json("/api/alarms", sensor="e_acknowledged"))["changes"]
        assert [change["event"] for change in log] == ["cleared", "acknowledged"]


async def test_a_bad_estimate_is_no_number_in_the_metrics():
    names = [f"s{number}" for number in range(250)]
    async with Rig([slow_sensor(name, unit='t/"h"\n') for name in names]) as rig:
        rig.offer(result(0, None, name="s0"), *(result(0, 80.0, name=name) for name in names[1:]))
        rig.output.announce([raised("s1")])
        rig.say(links={"dcs": None, "broker": "refused"})
        samples = await scrape(rig)
    assert {key[1] for key in samples if key[0] == "estimate"} == set(names[1:])
    assert (samples["quality", "s0"], samples["quality", "s249"], samples["estimate", "s249"]) == (2, 0, 80)
    assert samples["alarm", "drift", "s1", "active"] == samples["alarms_unacknowledged", "s1"] == 1
    assert (samples["link_up", "dcs"], samples["link_up", "broker"], samples["ticks_total",]) == (1, 0, 7)
    assert ("sensor_info", "model-1", "s0", 't/"h"\n') in samples


@pytest.mark.parametrize("cause", ["overdue", "new model"])
async def test_an_old_result_is_never_served_as_live(cause, monkeypatch):
    async with Rig([slow_sensor()]) as rig:
        rig.offer(result(0, 80.0))
        assert (await scrape(rig))["estimate", "mill"] == 80
        if cause == "overdue":
            monkeypatch.setattr("edge_agent.core.present.life_ns", lambda _: 0)
        else:
            rig.present.keep_only([])
        samples, shown = await scrape(rig), await rig.json("/api/sensor", sensor="mill")
    assert ("estimate", "mill") not in samples
    assert samples["quality", "mill"] == 2
    assert (shown["result"], [one["value"] for one in shown["inputs"]]) == (None, [None, None])


async def test_health_fails_for_a_stalled_agent_and_not_for_a_plant_that_is_away():
    async with Rig([sensor()]) as rig:
        assert (await rig.json("/healthz"))["status"] == "ok"
        rig.say(links={"dcs": "refused"})
        assert (await rig.json("/healthz"))["status"] == "degraded"
        rig.say(ticking=False)
        assert (await rig.get("/healthz")).status == 503


async def test_each_input_shows_its_own_trouble():
    async with Rig([slow_sensor(inputs=("feed", "dp", "temp", "load", "amps"))]) as rig:
        frozen = result(0, 80.0, Quality.UNCERTAIN, reason="temp is frozen", suspect="load")
        rig.offer(frozen, tags={"feed": 1.0, "dp": float("nan"), "temp": 3.0, "load": 4.0, "amps": 11.0})
        inputs = (await rig.json("/api/sensor", sensor="mill"))["inputs"]
    shown = [(one["value"], one["condition"]["label"]) for one in inputs]
    assert shown == [(1, "Good"), (None, "Bad"), (3, "Uncertain"), (4, "Suspect"), (11, "High")]


async def test_a_trend_joins_the_recorder_to_memory_and_keeps_gaps(tmp_path, monkeypatch):
    monkeypatch.setattr(board, "MOST_RESULTS_EACH", 30)
    recorder = Recorder(tmp_path, 10**8)
    recorder.describe([sensor()], [])
    seconds = [*range(40), *range(60, 100)]
    async with Rig([sensor()], recorder) as rig:
        for second in seconds:
            one = result(second, None if second == 10 else float(second))
            rig.offer(one)
            if second < 90:
                recorder.offer(tick(second, [one]))
        await recorder.flush()
        trend = await rig.json("/api/trend", sensor="mill", start=ms(0), end=ms(99))
        coarse = await rig.json("/api/trend", sensor="mill", start=ms(0), end=ms(95), step=20_000)
        saved = await rig.get("/api/trend.csv", params={"sensor": "mill", "start": ms(9), "end": ms(10)})
    await recorder.close()
    assert [(row["time"], row["value"]) for row in csv.DictReader((await saved.text()).splitlines())] == [
        (format_time(at(9)), "9"),
        (format_time(at(10)), ""),
    ]
    assert trend["columns"]["time"] == [ms(second) for second in seconds]
    assert trend["columns"]["value"] == [None if second == 10 else second for second in seconds]
    shown = {name: coarse["columns"][name] for name in ("value_least", "value_most", "missing_ms")}
    assert shown == {"value_least": [0, 60], "value_most": [39, 95], "missing_ms": [21_000, 0]}


async def test_memory_is_bounded_however_long_it_runs():
    names = [f"s{number}" for number in range(1000)]
    async with Rig([sensor(name) for name in names]) as rig:
        for second in range(50):
            rig.offer(*(result(second, 1.0, name=name) for name in names))
        trend = await rig.json("/api/trend", sensor="s5", start=ms(0), end=ms(50))
    assert trend["columns"]["time"] == [ms(second) for second in range(28, 50)]


async def test_a_stuck_disk_holds_up_no_live_value_and_its_queue_is_bounded(monkeypatch):
    class Stuck:
        async def alarm_log(self, *_):
            await freed.wait()
            return []

    monkeypatch.setattr(pacing, "MOST_WAITING", 4)
    freed = asyncio.Event()
    async with Rig([slow_sensor()], Stuck()) as rig:
        rig.offer(result(0, 80.0))
        asking = [asyncio.create_task(rig.get("/api/alarms")) for _ in range(6)]
        await eventually(lambda: sum(task.done() for task in asking) == 2)
        assert (await rig.json("/api/sensor", sensor="mill"))["result"]["value"] == 80
        freed.set()
        assert sorted(response.status for response in await asyncio.gather(*asking)) == [200] * 4 + [503] * 2


async def test_the_loop_is_given_back_between_the_slices_of_a_large_answer(monkeypatch):
    looked_at, between = [], []
    live = board.Board.live
    monkeypatch.setattr(board.Board, "live", lambda *arguments: looked_at.append(1) or live(*arguments))
    async with Rig([sensor(f"s{number}") for number in range(1000)]) as rig:
        asking = asyncio.gather(*(rig.json("/api/overview") for _ in range(3)))
        while not asking.done():
            await asyncio.sleep(0)
            between.append(len(looked_at))
            looked_at.clear()
    assert 1000 <= sum(between) < 2000  # The viewers share one survey.
    assert max(between) <= pacing.SLICE


async def test_a_slow_survey_holds_up_no_value_and_is_shown_when_it_ends(monkeypatch):
    take, freed = survey.Survey._take, asyncio.Event()

    async def slow(self):
        await freed.wait()
        return await take(self)

    names = [f"s{number}" for number in range(200)]
    async with Rig([slow_sensor(name) for name in names]) as rig:
        await rig.json("/api/overview")
        monkeypatch.setattr(survey.Survey, "_take", slow)
        monkeypatch.setattr(survey, "_OLDEST_S", 3600)
        rig.offer(*(result(0, 80.0, name=name) for name in names))
        rig.output.announce([raised("s150")])
        meanwhile = await rig.json("/api/overview")
        freed.set()
        monkeypatch.setattr(survey, "_PATIENCE_S", None)
        assert (await rig.json("/api/overview"))["sensors"][0]["name"] == "s150"
    assert (meanwhile["sensors"][0]["result"]["value"], meanwhile["agent"]["alarms"]["standing"]) == (80, 1)


async def test_connections_that_say_nothing_do_not_lock_a_viewer_out(monkeypatch):
    monkeypatch.setattr(listener, "MOST_CONNECTIONS", 5)
    async with Rig([sensor()]) as rig:
        silent = [await asyncio.open_connection("127.0.0.1", rig.settings.port) for _ in range(12)]
        assert (await rig.get("/healthz")).status == 200
        await eventually(lambda: rig.output.counters()["web_connections"] <= 5)
        for _, writer in silent:
            writer.close()
