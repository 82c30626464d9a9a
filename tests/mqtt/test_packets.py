"""Our own framing and JSON, beside paho's and `Result.fields`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edge_agent.core.result import Concern, Drift, ModelHealth
from edge_agent.core.results import Results
from edge_agent.plugins.mqtt import packets
from edge_agent.plugins.mqtt.entries import result_entries
from edge_agent.plugins.mqtt.packets import Message, Splitter, publish_packet, read_publish
from tests.recorder.ticks import at, result

PAYLOADS = st.sampled_from([0, 1, 100, 16_370, 70_000]).flatmap(lambda size: st.integers(size, size + 30)).map(bytes)
MESSAGES = st.builds(Message, st.text(min_size=1, max_size=9), PAYLOADS, st.integers(0, 1), st.booleans())
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def as_paho_writes(message, packet_id, version_5, properties=None):
    client, written = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5 if version_5 else MQTTv311), []
    client._sock, client._packet_queue = True, lambda _, packet, *__: written.append(bytes(packet))
    fields = message.topic.encode(), message.payload, message.qos, message.retain
    client._send_publish(packet_id, *fields, properties=properties)
    client._sock = None
    return written[0]


@seeded
@given(MESSAGES, st.integers(1, 65_535), st.booleans())
def test_a_message_is_written_as_paho_writes_it(message, packet_id, version_5):
    assert publish_packet(message, packet_id, version_5) == as_paho_writes(message, packet_id, version_5)


@seeded
@given(st.lists(MESSAGES, max_size=5), st.booleans(), st.lists(st.integers(1, 300), min_size=1))
def test_what_paho_writes_is_read_back_however_the_stream_is_cut(messages, version_5, cuts):
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("site", "a long way off " * 10)
    stream = b"".join(as_paho_writes(message, 7, version_5, properties) for message in messages)
    splitter, found = Splitter(), []
    for size in [*cuts, len(stream)]:
        found += splitter.split(stream[:size])
        stream = stream[size:]
    assert [read_publish(first, body, version_5) for first, body in found] == [
        (message.topic.encode(), message.payload, 7 * message.qos) for message in messages
    ]


@pytest.mark.parametrize("size", [1, 7, 64, 5000])
def test_a_huge_packet_is_cut_short_and_the_next_is_whole(monkeypatch, size):
    monkeypatch.setattr(packets, "KEPT_BYTES", 50)
    stream = b"".join(publish_packet(Message("t", payload, 0), 0, False) for payload in (b"x" * 999, b"next") * 2)
    splitter = Splitter()
    found = [packet for start in range(0, len(stream), size) for packet in splitter.split(stream[start : start + size])]
    assert [read_publish(*packet, False)[1] for packet in found] == [b"x" * 47, b"next"] * 2


@pytest.mark.parametrize(
    "stream", [b"\x30\xff\xff\xff\xff\x01", b"\x30\x03\0\x09t", b"\x30\x03\0\1t", b"\x30\x04\0\1t\5"]
)
def test_a_malformed_packet_is_refused(stream):
    with pytest.raises(ValueError, match="malformed"):
        [read_publish(*packet, True) for packet in Splitter().split(stream)]


def test_the_json_of_a_tick_has_each_results_fields_in_order():
    results = [
        result(1, 1 / 3, name="a", gain=1e-7, residual=-1e22, due_ns=at(99.5), model_health=ModelHealth.RETRAIN),
        result(1, None, name="b", reason='"dp" is\tstale\n°'),
        result(1, 2.0, name="c", drift=Drift.ALARM, suspect="dp", suspect_since_ns=at(0), model_concern=Concern.ERRORS),
    ]
    entries = result_entries(Results.of(results), range(3))
    assert [(sensor, list(json.loads(text).items())) for sensor, text in entries] == [
        (each.sensor, list(each.fields().items())) for each in results
    ]
    assert result_entries(Results.of(results), range(1, 3)) == entries[1:]
