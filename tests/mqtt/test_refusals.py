"""A broker that does not take everything: by its access list, or by the limits that it states."""

import pytest

from edge_agent.core.alarms.alarm import Event
from edge_agent.durations import SECOND_NS
from edge_agent.plugins.mqtt import forwarder, session
from edge_agent.plugins.mqtt.packets import Limits, Message
from edge_agent.plugins.mqtt.settings import SparkplugPublish
from edge_agent.plugins.mqtt.sparkplug import output as node
from edge_agent.plugins.mqtt.sparkplug.schema import Payload
from tests.mqtt.rig import alarm_changes, column, connection, counter, json_output, listening, publishing, tag, tick
from tests.peers.loopback import eventually
from tests.peers.mosquitto import Mosquitto, Subscriber

BOTH = ("air", "dp")


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(forwarder, "_RETRY_NS", SECOND_NS // 10)
    monkeypatch.setattr(node, "_BIRTH_AGAIN_NS", SECOND_NS // 10)
    monkeypatch.setattr(session, "_ECHO_PATIENCE_S", 0.05)


@pytest.fixture
def guarded(tmp_path):
    rules = tmp_path / "acl"
    rules.write_text("topic readwrite #\n")

    def deny(*topics):
        rules.write_text("".join(f"topic deny {topic}\n" for topic in topics) + "topic readwrite #\n")
        reloads = broker.log.read_text().count("Reloading config")
        broker.reload()
        return eventually(lambda: broker.log.read_text().count("Reloading config") > reloads)

    with Mosquitto(tmp_path, f"acl_file {rules}") as broker:
        broker.deny = deny
        yield broker


async def test_only_the_refused_topic_waits_and_nothing_is_sent_twice(guarded, tmp_path):
    await guarded.deny("softsensors/air", "softsensors/air/#")
    stored = json_output(guarded, tmp_path)
    await stored.open()
    for number in range(1, 101):
        stored.offer(tick(number, BOTH))
    await stored.close()

    with Subscriber(guarded, "softsensors/#") as scada:
        async with publishing(json_output(guarded, tmp_path, version="5"), BOTH) as output:
            output.offer(tick(101, BOTH))
            output.announce(alarm_changes(Event.RAISED) + alarm_changes(Event.RAISED, sensor="dp"))
            await eventually(lambda: len(scada.json("softsensors/dp/backfill")) >= 100)
            await eventually(lambda: scada.json("softsensors/dp/alarm") and counter(output, "backlog") == 102)
            assert 'refuses messages to "softsensors/air' in output.warnings()[0]

        standing = alarm_changes(Event.RAISED)
        async with publishing(json_output(guarded, tmp_path, version="5"), BOTH, alarms=standing) as output:
            # Both lanes, since an access list that changes amid one window of messages lets the later ones go first.
            await eventually(lambda: "1 other topic" in str(output.warnings()))
            await guarded.deny()
            output.announce(alarm_changes(Event.RAISED, Event.CLEARED)[1:])
            await eventually(lambda: not counter(output, "unstored") and not counter(output, "backlog"))
            assert not output.warnings()
        await eventually(lambda: len(scada.json("softsensors/air/backfill")) >= 101)
    assert column(scada.json("softsensors/dp/backfill") + scada.json("softsensors/dp"), "seq") == [*range(1, 102)]
    assert column(scada.json("softsensors/air/backfill"), "seq") == [*range(1, 102)]
    assert column(scada.json("softsensors/air/alarm"), "seq") == [1, 2]


def estimates(scada, sensor):
    payloads = map(Payload.FromString, scada.payloads(f"spBv1.0/Plant/DDATA/unit3/{sensor}"))
    return [payload.metrics[0].double_value for payload in payloads]


@pytest.mark.parametrize(("version", "kind"), [("3.1.1", "DDATA"), ("5", "DDATA"), ("3.1.1", "DBIRTH")])
async def test_sparkplug_data_that_the_access_list_drops_is_kept_and_shown(guarded, tmp_path, version, kind):
    await guarded.deny(f"spBv1.0/Plant/{kind}/unit3/air")
    publish = SparkplugPublish(to="broker", group="Plant", backfill_delay="1ms")
    output = node.SparkplugOutput(publish, connection(guarded, version=version), agent="unit3", state_dir=tmp_path)
    with Subscriber(guarded, "spBv1.0/#") as scada:
        async with publishing(output, BOTH):
            for number in (1, 2, 3):
                output.offer(tick(number, BOTH))
            await eventually(lambda: len(estimates(scada, "dp")) >= 3 and counter(output, "backlog") == 3)
            assert f'"spBv1.0/Plant/{kind}/unit3/air"' in output.warnings()[0]

            await guarded.deny()
            await eventually(lambda: not counter(output, "backlog") and not output.warnings())
    born = max(at for at, heard in enumerate(scada.heard) if heard.topic.endswith("DBIRTH/unit3/air"))
    assert estimates(scada, "dp") == [1, 2, 3]
    del scada.heard[:born]
    assert estimates(scada, "air") == [1, 2, 3]


@pytest.mark.parametrize("limit", ["max_qos 0", "retain_available false", "max_inflight_messages 1"])
async def test_the_limits_that_a_broker_states_are_obeyed(tmp_path, limit):
    with Mosquitto(tmp_path, limit) as broker, Subscriber(broker, "softsensors/#") as scada:
        output = json_output(broker, tmp_path, version="5", publish={"retain_alarms": True})
        async with publishing(output, BOTH):
            for number in range(1, 21):
                output.offer(tick(number, BOTH))
            await eventually(lambda: len(scada.json("softsensors/dp")) == 20)
        await eventually(lambda: scada.payloads("softsensors/unit3/status")[-1] == b"offline")
    assert counter(output, "connects_total") == 1 and not counter(output, "backlog")


async def test_a_message_over_the_brokers_packet_size_waits_alone(tmp_path):
    tags = {f"t{n}": tag(topic=f"plant/a/long/way/down/{n}") for n in range(100)}
    with Mosquitto(tmp_path, "max_packet_size 1000") as broker, Subscriber(broker, "softsensors/air") as scada:
        async with (
            listening(broker, tags, version="5") as (source, _),
            publishing(json_output(broker, tmp_path, version="5")) as output,
        ):
            for number in (1, 2, 3):
                output.offer(tick(number, reason="long " * 200 * (number == 2)))
            await eventually(lambda: len(scada.heard) == 2)
            assert "packet size" in (await eventually(output.warnings))[0]
    assert column(scada.json("softsensors/air"), "value") == [1, 3] and counter(output, "backlog") == 1
    assert counter(output, "connects_total") == source.counters()["mqtt_in_connects_total"] == 1


@pytest.mark.parametrize(("payload_bytes", "packet_bytes"), [(121, 129), (122, 131)])
def test_a_packets_size_counts_its_whole_header(payload_bytes, packet_bytes):
    message = Message("t", bytes(payload_bytes))
    assert Limits(packet_bytes=packet_bytes).admit(message) and not Limits(packet_bytes=packet_bytes - 1).admit(message)
