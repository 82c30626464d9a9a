import asyncio
import logging
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from amqtt.broker import Broker

from edge_agent.core.alarms.alarm import Event
from edge_agent.durations import SECOND_NS
from edge_agent.plugins.mqtt import spool
from edge_agent.tags import Quality
from tests.mqtt.rig import alarm_changes, column, counter, json_output, listening, publishing, tag, tick
from tests.peers.loopback import eventually, free_port
from tests.peers.mosquitto import Subscriber

LIVE, BACKFILL, ALARM = "softsensors/air", "softsensors/air/backfill", "softsensors/air/alarm"
STATUS = "softsensors/unit3/status"


@pytest.fixture
def scada(broker):
    with Subscriber(broker, "softsensors/#") as subscriber:
        yield subscriber


async def store(output, numbers, sensors=("air",)):
    for number in numbers:
        output.offer(tick(number, sensors))
    await eventually(lambda: not counter(output, "unstored"))


async def leave_backlog(broker, folder, numbers, sensors=("air",), alarms=(), **settings):
    """What an agent leaves behind that never reached its broker."""
    output = json_output(broker, folder, **settings)
    await output.open()
    output.announce(alarms)
    await store(output, numbers, sensors)
    await output.close()
    return output


async def passed(duration_s):
    end = time.monotonic() + duration_s
    await eventually(lambda: time.monotonic() > end)


@pytest.mark.parametrize("version", ["3.1.1", "5"])
async def test_results_alarms_and_status_go_to_their_topics(broker, scada, tmp_path, version):
    async with publishing(json_output(broker, tmp_path, version=version)) as output:
        output.offer(tick(1))
        output.offer(tick(2, value=None, low=None, high=None, quality=Quality.BAD, reason='"dp" is stale\n°'))
        output.announce([replace(*alarm_changes(Event.RAISED), comment="caf\udce9")])
        await eventually(lambda: scada.json(ALARM) and len(scada.json(LIVE)) == 2)
    await eventually(lambda: b"offline" in scada.payloads(STATUS))

    good, bad = scada.json(LIVE)
    assert good == {**tick(1).results[0].fields(), "seq": 1}
    assert (bad["seq"], bad["value"], bad["quality"], bad["reason"]) == (2, None, "bad", '"dp" is stale\n°')
    assert scada.json(ALARM)[0].items() >= {"state": "active", "cause": "drift", "seq": 1}.items()
    assert scada.payloads(STATUS)[0] == b"online" and {message.qos for message in scada.heard} == {1}


async def test_a_latecomer_finds_the_status_and_no_result(broker, scada, tmp_path):
    async with publishing(json_output(broker, tmp_path)) as output:
        output.offer(tick(1))
        output.announce(alarm_changes(Event.RAISED))
        await eventually(lambda: scada.json(ALARM))
    await eventually(lambda: b"offline" in scada.payloads(STATUS))
    with Subscriber(broker, "softsensors/#") as latecomer:
        latecomer.publish("softsensors/end", b"", qos=1)
        await eventually(lambda: latecomer.payloads("softsensors/end"))
    assert [(each.topic, each.payload) for each in latecomer.heard if each.retained] == [(STATUS, b"offline")]


async def test_standing_alarms_are_retained_on_request(broker, scada, tmp_path):
    raised, acknowledged, cleared = alarm_changes(Event.RAISED, Event.ACKNOWLEDGED, Event.CLEARED)
    output = json_output(broker, tmp_path, publish={"retain_alarms": True})
    async with publishing(output, alarms=[raised]):
        await eventually(lambda: scada.json(f"{ALARM}s"))
        with Subscriber(broker, f"{ALARM}s") as latecomer:
            assert await eventually(lambda: latecomer.json(f"{ALARM}s")) == [[raised.fields()]]
            output.announce([acknowledged, cleared])
            await eventually(lambda: latecomer.json(f"{ALARM}s")[-1] == [])


async def test_the_last_tick_before_a_stop_is_sent_and_not_sent_again(broker, scada, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_agent.plugins.mqtt.forwarder._LAST_TICK_S", 30)
    for number in (1, 2):
        async with publishing(json_output(broker, tmp_path)) as output:
            output.offer(tick(number))
    await eventually(lambda: scada.payloads(STATUS).count(b"offline") == 2)
    assert column(scada.json(LIVE), "seq") == [1, 2] and not scada.json(BACKFILL)


@pytest.mark.parametrize("version", ["3.1.1", "5"])
async def test_a_thousand_sensors_are_published_in_one_tick(broker, scada, tmp_path, version):
    sensors = [f"s{n}" for n in range(1000)]
    async with publishing(json_output(broker, tmp_path, version=version), sensors) as output:
        output.offer(tick(1, sensors))
        await eventually(lambda: len(scada.heard) == 1001)
    assert [message.topic for message in scada.heard[1:1001]] == [f"softsensors/{name}" for name in sensors]


async def test_after_an_outage_the_late_results_follow_in_order_as_backfill(broker, scada, tmp_path):
    output = json_output(broker, tmp_path, max_delay="400ms", publish={"backfill_delay": "1s"})
    async with publishing(output):
        broker.kill()
        await eventually(lambda: output.link_fault)
        await store(output, range(1, 51))
        await passed(0.4)
        assert counter(output, "backlog") == 50
        await asyncio.to_thread(broker.start)
        await eventually(lambda: len(scada.json(BACKFILL)) == 50)
        await eventually(lambda: counter(output, "backlog") == 0)
    late = scada.json(BACKFILL)
    assert column(late, "seq") == column(late, "value") == list(range(1, 51))
    assert all(message["backfill"] is True for message in late) and not scada.json(LIVE)


async def test_live_results_overtake_a_backlog(broker, scada, tmp_path):
    await leave_backlog(broker, tmp_path, range(1, 1501))
    async with publishing(json_output(broker, tmp_path, publish={"backfill_rate": 1500})) as output:
        await eventually(lambda: counter(output, "backfilled_total"))
        await store(output, [1501])
        sent_before = counter(output, "backfilled_total")
        await eventually(lambda: len(scada.payloads(BACKFILL)) == 1500 and scada.json(LIVE))
    topics = [message.topic for message in scada.heard if message.topic != STATUS]
    assert topics.index(LIVE) <= min(sent_before + 100, 1499)
    assert column(scada.json(BACKFILL), "seq") == list(range(1, 1501))
    assert column(scada.json(LIVE), "seq") == [1501]


@pytest.mark.parametrize("patience", ["60s", "400ms"], ids=["short freeze", "reconnect"])
async def test_what_is_offered_to_a_frozen_broker_never_comes_out_as_live(broker, scada, tmp_path, patience):
    output = json_output(broker, tmp_path, max_delay="400ms", timeout=patience)
    async with publishing(output):
        broker.freeze()
        await store(output, [1, 2, 3])
        await (passed(0.5) if patience == "60s" else eventually(lambda: output.link_fault))
        broker.thaw()
        await eventually(lambda: len(scada.json(BACKFILL)) >= 3)
        await eventually(lambda: scada.payloads(STATUS)[-1] == b"online")
    assert column(scada.json(BACKFILL), "seq")[:3] == [1, 2, 3] and not scada.json(LIVE)


async def test_a_result_lost_in_flight_is_sent_again_as_backfill(broker, scada, tmp_path):
    swallowed = []

    async def relay(reader, writer):
        while chunk := await reader.read(4096):
            if b'"seq":1}' in chunk and not swallowed:
                swallowed.append(chunk)
                break
            writer.write(chunk)
        writer.transport.abort()

    async def serve(reader, writer):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", broker.port)
        await asyncio.gather(relay(reader, to_broker), relay(from_broker, writer), return_exceptions=True)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as proxy:
        url = f"mqtt://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        async with publishing(json_output(broker, tmp_path, url=url)) as output:
            output.offer(tick(1))
            await eventually(lambda: scada.json(BACKFILL))
    assert swallowed and column(scada.json(BACKFILL), "seq") == [1] and not scada.json(LIVE)


async def test_alarm_changes_stay_in_order_across_an_outage_and_go_before_old_results(broker, scada, tmp_path):
    *old, new = alarm_changes(Event.RAISED, Event.ACKNOWLEDGED, Event.CLEARED)
    await leave_backlog(broker, tmp_path, [1], alarms=old)
    output = json_output(broker, tmp_path, publish={"backfill_delay": "200ms"})
    async with publishing(output, wait=False):
        output.announce([new])
        await eventually(lambda: scada.json(BACKFILL) and len(scada.json(ALARM)) == 3)
    changes = [(message["seq"], message["event"], message.get("backfill")) for message in scada.json(ALARM)]
    assert changes == [(1, "raised", True), (2, "acknowledged", True), (3, "cleared", None)]
    assert [message.topic for message in scada.heard if message.topic != STATUS][:2] == [ALARM, ALARM]


async def test_a_start_tells_subscribers_of_alarms_that_the_checkpoint_has_otherwise(broker, scada, tmp_path):
    raised, acknowledged = alarm_changes(Event.RAISED, Event.ACKNOWLEDGED)
    await leave_backlog(broker, tmp_path, [1], alarms=[raised])
    for restored, heard in (([raised], 1), ([acknowledged], 2), ([], 3), ([], 3)):
        output = json_output(broker, tmp_path, publish={"backfill_delay": "1ms"})
        async with publishing(output, alarms=restored):
            await eventually(lambda: len(scada.json(ALARM)) == heard and not counter(output, "unstored"))  # noqa: B023
    assert column(scada.json(ALARM), "state") == ["active", "acknowledged", "normal"]


async def test_the_size_cap_drops_the_oldest_and_counts_them(broker, scada, tmp_path):
    small = {"max_backlog": "100kB"}
    full = await leave_backlog(broker, tmp_path, range(1, 1001), alarms=alarm_changes(Event.RAISED), publish=small)
    dropped = counter(full, "dropped_total")
    assert 0 < dropped < 1000 and "`max_backlog`" in full.warnings()[0]
    async with publishing(json_output(broker, tmp_path, publish=small)):
        await eventually(lambda: len(scada.payloads(BACKFILL)) == 1000 - dropped)
    assert column(scada.json(BACKFILL), "seq") == list(range(dropped + 1, 1001)) and scada.json(ALARM)


async def test_a_disk_that_does_not_keep_up_costs_counted_results_and_no_memory(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MOST_UNSTORED", 10)
    async with publishing(json_output(broker, tmp_path)) as output:
        for number in range(25):
            output.offer(tick(number))
        assert (counter(output, "unstored"), counter(output, "dropped_total")) == (10, 15)
        assert "does not keep up" in output.warnings()[0]


async def test_a_damaged_outbox_is_said_and_live_results_go_on_with_unused_numbers(broker, scada, tmp_path):
    await leave_backlog(broker, tmp_path, range(1, 101))
    path = tmp_path / "mqtt-outbox.sqlite"
    path.write_bytes(path.read_bytes()[:9000])
    async with publishing(json_output(broker, tmp_path)) as output:
        output.offer(tick(101))
        assert column(await eventually(lambda: scada.json(LIVE)), "seq") == [101]
        assert "damaged" in output.warnings()[0]


async def test_source_and_output_work_with_the_demos_broker(tmp_path, caplog):
    caplog.set_level(logging.ERROR)
    port = free_port()
    embedded = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await embedded.start()
    broker = SimpleNamespace(url=f"mqtt://127.0.0.1:{port}")
    tags = {
        "live": tag(topic=LIVE, field="value", quality_field="quality"),
        "late": tag(topic=BACKFILL, field="value"),
    }
    try:
        await leave_backlog(broker, tmp_path, [1, 2])
        async with listening(broker, tags) as (_, notebook), publishing(json_output(broker, tmp_path)) as output:
            output.offer(tick(3))
            await eventually(lambda: (notebook.value("late"), notebook.value("live")) == (2, 3))
            started_ns = time.monotonic_ns()
            await eventually(lambda: notebook.links[-1].alive_until_ns > started_ns + 30 * SECOND_NS)
    finally:
        await embedded.shutdown()
