"""The edge node's session rules, with its payloads read by Eclipse Tahu."""

import asyncio
import shutil
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from edge_agent.core.alarms.alarm import Event
from edge_agent.plugins.mqtt.settings import SparkplugPublish
from edge_agent.plugins.mqtt.sparkplug import output as node
from edge_agent.plugins.mqtt.sparkplug.output import SparkplugOutput
from edge_agent.storage.outbox import Outbox
from edge_agent.tags import Quality
from tests.mqtt.rig import START_NS, alarm_changes, connection, counter, info, listening, publishing, tag, tick
from tests.peers.loopback import eventually
from tests.peers.mosquitto import Subscriber
from tests.stored.goldens import RELEASED

STATE = "spBv1.0/STATE/scada"


class Host:
    """Decodes what the node publishes, and resolves its aliases."""

    def __init__(self, client, tahu):
        self.client, self.tahu, self._messages, self._names = client, tahu, [], {}

    def messages(self, kind=None):
        for heard in self.client.heard[len(self._messages) :]:
            payload = self.tahu.decode(heard.payload)
            self._names.update(
                (each["alias"], each["name"]) for each in payload["metrics"] if {"alias", "name"} <= {*each}
            )
            metrics = {each.get("name") or self._names[each["alias"]]: each for each in payload["metrics"]}
            its_kind, _, device = [*heard.topic.split("/")[2:], None][:3]
            self._messages.append(
                SimpleNamespace(kind=its_kind, device=device, seq=payload.get("seq"), metrics=metrics, heard=heard)
            )
        return [each for each in self._messages if each.kind == kind or (not kind and each.kind != "NCMD")]

    async def nth(self, kind, number=1):
        return (await eventually(lambda: self.messages(kind)[number - 1 :]))[0]

    def ask_for_rebirth(self):
        command = {"timestamp": 1, "metrics": [{"name": "Node Control/Rebirth", "type": "Boolean", "value": True}]}
        self.client.publish("spBv1.0/Plant/NCMD/unit3", self.tahu.encode(command))

    def say(self, online, timestamp):
        self.client.publish(STATE, {"online": online, "timestamp": timestamp}, qos=1, retain=True)


@pytest.fixture
def host(broker, tahu):
    with Subscriber(broker, "spBv1.0/Plant/#") as client:
        yield Host(client, tahu)


def edge_node(broker, folder, primary_host=None, **settings):
    publish = SparkplugPublish(to="broker", group="Plant", primary_host=primary_host, backfill_delay="1ms")
    return SparkplugOutput(publish, connection(broker, **settings), agent="unit3", state_dir=folder)


def state(metric):
    return metric["value"], metric["properties"]["Quality"]["value"]


@pytest.mark.parametrize("version", ["3.1.1", "5"])
async def test_a_session_has_births_then_data_then_a_death(broker, host, tmp_path, version):
    async with publishing(edge_node(broker, tmp_path, version=version), ("air", "dp")) as output:
        for number in range(1, 301):
            output.offer(tick(number))
        await host.nth("DDATA", 300)
    death = await host.nth("NDEATH")
    birth, air, dp, *data = host.messages()[:303]

    assert [each.seq for each in (birth, air, dp, *data)] == [n % 256 for n in range(303)] and death.seq is None
    assert {each.heard.qos for each in (birth, air, *data)} == {0} and death.heard.qos == 1
    for message in (birth, death):
        assert message.metrics["bdSeq"].items() >= {"type": "Int64", "value": 0}.items()
    rebirth = birth.metrics["Node Control/Rebirth"]
    assert (rebirth["type"], rebirth["value"], "alias" in rebirth) == ("Boolean", False, False)

    aliases = [metric["alias"] for device in (air, dp) for metric in device.metrics.values()]
    assert (air.device, dp.device) == ("air", "dp") and len(aliases) == len(set(aliases))
    assert state(dp.metrics["Value"]) == (None, 0) and dp.metrics["Value"]["properties"]["engUnit"]["value"] == "t/h"
    assert all("timestamp" in metric for each in host.messages() for metric in each.metrics.values())

    assert not any("name" in metric for each in data for metric in each.metrics.values())
    assert [state(each.metrics["Value"]) for each in data] == [(n, 192) for n in range(1, 301)]
    assert data[-1].metrics["Value"]["timestamp"] == START_NS // 10**6 + 300_000
    assert set(data[-1].metrics) == {"Value", "Low", "High", "Hard"}


async def test_an_estimate_that_is_not_good_never_has_the_good_code(broker, host, tmp_path):
    async with publishing(edge_node(broker, tmp_path)) as output:
        await host.nth("DBIRTH")
        output.offer(tick(1, quality=Quality.UNCERTAIN, reason="warming up"))
        output.offer(tick(2, quality=Quality.BAD, value=None, reason="dp is stale"))
        uncertain, bad = (await host.nth("DDATA")).metrics, (await host.nth("DDATA", 2)).metrics
    assert (state(uncertain["Value"]), uncertain["Quality"]["value"]) == ((1, 500), "uncertain")
    assert (state(bad["Value"]), bad["Reason"]["value"]) == ((None, 0), "dp is stale")


async def test_a_rebirth_has_the_present_values_and_the_same_bd_seq(broker, host, tmp_path, monkeypatch):
    monkeypatch.setattr(node, "_BIRTH_EVERY_NS", 0)
    async with publishing(edge_node(broker, tmp_path)) as output:
        await host.nth("DBIRTH")
        output.announce(alarm_changes(Event.RAISED))
        change = (await host.nth("DDATA")).metrics["Alarms/drift/State"]
        output.offer(tick(7))
        await host.nth("DDATA", 2)
        host.client.publish("spBv1.0/Plant/NCMD/unit3", b"")
        host.ask_for_rebirth()
        birth, device = await host.nth("NBIRTH", 2), await host.nth("DBIRTH", 2)
    assert change["value"] == "active" and not change.get("isHistorical") and len(host.messages("DDATA")) == 2
    assert (birth.seq, device.seq, birth.metrics["bdSeq"]["value"]) == (0, 1, 0)
    assert state(device.metrics["Value"]) == (7, 192) and device.metrics["Alarms/drift/Active"]["value"] is True


async def test_bd_seq_rises_across_restarts_and_wraps(broker, host, tmp_path):
    (tmp_path / "sparkplug-session.json").write_text('{"version": 1, "bdSeq": 254}')
    async with publishing(edge_node(broker, tmp_path)):
        await host.nth("NBIRTH")
    async with publishing(edge_node(broker, tmp_path)):
        await host.nth("NBIRTH", 2)
    assert [each.metrics["bdSeq"]["value"] for each in host.messages("NBIRTH")] == [255, 0]


async def test_the_broker_tells_of_a_death_that_the_node_could_not(broker, host, tmp_path):
    async with publishing(edge_node(broker, tmp_path, client_id="x")):
        await host.nth("NBIRTH")
        with Subscriber(broker, prepare=lambda client: setattr(client, "_client_id", b"x-sparkplug")):
            will = await host.nth("NDEATH")
        birth = await host.nth("NBIRTH", 2)
    assert (will.metrics["bdSeq"]["value"], will.heard.qos, birth.metrics["bdSeq"]["value"]) == (0, 1, 1)


async def test_results_wait_for_the_primary_host_and_then_go_as_history(broker, host, tmp_path, monkeypatch):
    monkeypatch.setattr(node, "_VISIT_NS", 200_000_000)
    output = edge_node(broker, tmp_path, "scada")
    await output.open()
    output.offer(tick(1, ("air", "removed")))
    await output.close()

    host.say(False, 100)
    async with publishing(edge_node(broker, tmp_path, "scada"), wait=False) as output:
        await eventually(lambda: "primary host" in output.link_fault)
        assert not host.messages() and counter(output, "backlog") == 2
        host.say(True, 200)
        await host.nth("DDEATH")

        host.say(False, 100)  # The will of its previous connection.
        output.offer(tick(2))
        await host.nth("DDATA", 3)
        assert not host.messages("NDEATH")

        host.say(False, 200)
        await host.nth("NDEATH")
        host.say(True, 300)
        await host.nth("NBIRTH", 2)

    first = host.messages()[2:9]
    assert [(each.kind, each.device) for each in first] == [
        ("NBIRTH", None),
        ("DBIRTH", "air"),
        ("DBIRTH", "removed"),
        ("DDATA", "air"),
        ("DDATA", "removed"),
        ("DDEATH", "removed"),
        ("DDATA", "air"),
    ]
    assert [each.seq for each in first] == list(range(7))
    assert all(metric["isHistorical"] for metric in first[3].metrics.values())
    assert state(first[3].metrics["Value"]) == (1, 192) and not first[6].metrics["Value"].get("isHistorical")


async def test_a_sensor_added_while_a_tick_is_on_its_way_is_born_before_any_data(broker, host, tmp_path):
    async with publishing(edge_node(broker, tmp_path, timeout="60s")) as output:
        await host.nth("DBIRTH")
        broker.freeze()
        output.offer(tick(1, ("air", "dp")))
        await eventually(lambda: not counter(output, "unstored"))
        output.describe([info("air"), info("dp")], [])
        broker.thaw()
        await host.nth("DDATA", 2)
    kinds = [each.kind for each in host.messages()[:7]]
    assert kinds == ["NBIRTH", "DBIRTH", "NBIRTH", "DBIRTH", "DBIRTH", "DDATA", "DDATA"]


async def test_a_reload_buries_the_old_sensor_and_gives_birth_to_the_new(broker, host, tmp_path):
    async with publishing(edge_node(broker, tmp_path)) as output:
        await host.nth("DBIRTH")
        output.describe([info("dp")], [])
        await host.nth("DBIRTH", 2)
        output.describe([info("dp")], [])
        output.offer(tick(1, ("dp",)))
        await host.nth("DDATA")
    kinds = [(each.kind, each.device) for each in host.messages()[2:6]]
    assert kinds == [("DDEATH", "air"), ("NBIRTH", None), ("DBIRTH", "dp"), ("DDATA", "dp")]


async def test_one_agent_reads_another(broker, tmp_path):
    async with publishing(edge_node(broker, tmp_path)) as output:
        output.offer(tick(7))
        async with listening(broker, {"air": tag(sparkplug="Plant/unit3/air", metric="Value")}) as (_, notebook):
            await eventually(lambda: notebook.value("air") == 7)
            output.offer(tick(8, quality=Quality.UNCERTAIN))
            await eventually(lambda: "not marked good" in notebook.reason("air"))


def live_states(host, kind="DDATA"):
    values = (each.metrics.get("Value") for each in host.messages(kind))
    return [state(value) for value in values if value and not value.get("isHistorical")]


async def test_a_bad_result_that_a_short_freeze_made_late_still_replaces_the_good_one(broker, host, tmp_path):
    async with publishing(edge_node(broker, tmp_path, max_delay="500ms", timeout="60s")) as output:
        output.offer(tick(1))
        await eventually(lambda: (1, 192) in live_states(host))
        broker.freeze()
        output.offer(tick(2, quality=Quality.BAD, value=None))
        await asyncio.sleep(0.6)
        broker.thaw()
        await eventually(lambda: live_states(host)[-1] == (None, 0))
        await eventually(lambda: counter(output, "backfilled_total"))
    assert len(host.messages("NBIRTH")) == 1


@pytest.mark.parametrize("hanging", ["append", "read"])
async def test_a_disk_that_hangs_does_not_leave_the_host_with_an_old_good_value(
    broker, host, tmp_path, monkeypatch, hanging
):
    reached, freed, work = threading.Event(), threading.Event(), getattr(Outbox, hanging)

    def hang(*arguments):
        reached.set()
        freed.wait(120)
        return work(*arguments)

    async with publishing(edge_node(broker, tmp_path, max_delay="500ms", timeout="60s")) as output:
        await host.nth("DBIRTH")
        monkeypatch.setattr(Outbox, hanging, hang)
        try:
            broker.freeze()
            output.offer(tick(1))
            await asyncio.sleep(0.6)
            broker.thaw()
            await eventually(lambda: reached.is_set() and (1, 192) in live_states(host))
            output.offer(tick(2, quality=Quality.BAD, value=None))
            await eventually(lambda: live_states(host)[-1] == (None, 0))
        finally:
            freed.set()
        await eventually(lambda: counter(output, "backfilled_total") == 2)


@pytest.mark.parametrize("occasion", ["missed turn", "rebirth"])
async def test_the_present_is_not_said_to_a_frozen_broker(broker, host, tmp_path, monkeypatch, occasion):
    def said():
        return live_states(host, kind=None)

    freed, append = threading.Event(), Outbox.append
    output = edge_node(broker, tmp_path, max_delay="300ms", timeout="60s")
    quick = replace(info("air"), period_ns=200_000_000)
    async with publishing(output):
        output.describe([quick], [])
        await eventually(lambda: host.messages("DBIRTH"))
        output.offer(tick(1))
        await eventually(lambda: (1, 192) in said() and counter(output, "sent_total"))
        monkeypatch.setattr(Outbox, "append", lambda *arguments: freed.wait(120) and append(*arguments))
        try:
            broker.freeze()
            output.offer(tick(2))
            if occasion == "rebirth":
                output.describe([quick, info("coal")], [])
            await asyncio.sleep(1.5)  # Longer than a result lasts.
            broker.thaw()
            await eventually(lambda: said()[-1] == (None, 0))
        finally:
            freed.set()
    assert (2, 192) not in said()


async def test_the_backlog_of_the_first_release_is_sent_and_the_fields_that_it_lacks_are_bad(broker, host, tmp_path):
    for path in (RELEASED / "site" / "state").glob("sparkplug-outbox.*"):
        shutil.copy(path, tmp_path)
    async with publishing(edge_node(broker, tmp_path), ("drifting",)) as output:
        await eventually(lambda: counter(output, "backfilled_total") and not counter(output, "backlog"))
        old = await eventually(lambda: [each.metrics for each in host.messages("DDATA") if "Value" in each.metrics])
    assert old[0]["Value"]["isHistorical"] and state(old[0]["Corrected"]) == (None, 0)


async def test_births_that_go_in_parts_all_come_before_any_data(broker, host, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_agent.plugins.mqtt.forwarder._PREAMBLE_PART", 2)
    sensors = [f"s{number}" for number in range(7)]
    async with publishing(edge_node(broker, tmp_path), sensors, wait=False) as output:
        output.offer(tick(1, sensors))
        await host.nth("DDATA", 7)
    assert [each.kind for each in host.messages()[:15]] == ["NBIRTH", *["DBIRTH"] * 7, *["DDATA"] * 7]
    assert [each.seq for each in host.messages()[:15]] == list(range(15))


async def test_births_for_a_reload_amid_a_ticks_results_go_in_parts_too(broker, host, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_agent.plugins.mqtt.forwarder._PREAMBLE_PART", 2)
    monkeypatch.setattr("edge_agent.plugins.mqtt.session._MOST_UNACKNOWLEDGED", 2)
    sensors, output, sizes = [f"s{number}" for number in range(7)], edge_node(broker, tmp_path), []
    send = output._send

    async def send_and_reload(session, messages):
        sizes.append(len(messages))
        if "/DDATA/" in messages[0].topic:
            output.describe([info(name) for name in (*sensors, "new")], [])
        return await send(session, messages)

    monkeypatch.setattr(output, "_send", send_and_reload)
    async with publishing(output, sensors):
        await host.nth("DBIRTH", 7)
        output.offer(tick(1, sensors))
        await host.nth("DDATA", 7)
    assert [each.kind for each in host.messages()[8:24]] == [*["DDATA"] * 2, "NBIRTH", *["DBIRTH"] * 8, *["DDATA"] * 5]
    assert [each.seq for each in host.messages()[10:24]] == list(range(14)) and max(sizes) == 2
