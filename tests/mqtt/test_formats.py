"""What gateways send. The shapes follow their makers' manuals; the values are made up."""

import gzip
import json
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from edge_agent.durations import format_time, to_ns
from edge_agent.plugins.mqtt.formats import recognise
from edge_agent.plugins.mqtt.payloads import instant_ns
from edge_agent.tags import Quality
from tests.mqtt.gateways import GATEWAYS, Bench, Point, at
from tests.mqtt.rig import tag

NOW, NOW_MS = format_time(at(0)), at(0) // 1_000_000
GOOD, UNCERTAIN, BAD = Quality


def state(message, **settings):
    bench = Bench(dp=settings).hear(message).hear(message)
    frame = bench.frame()
    return Quality(frame.qualities[0]), frame.reasons.get("dp", frame.values[0])


def pubsub(field, **header):
    return {"MessageType": "ua-data", "Messages": [{"Payload": {"DP": field}, **header}]}


def telegraf(fields, **tags):
    return {"name": "mill", "fields": fields, "tags": tags, "timestamp": NOW_MS // 1000}


@pytest.mark.parametrize("gateway", GATEWAYS)
def test_what_is_read_as_a_format_is_recognised_as_it(gateway):
    settings, write = GATEWAYS[gateway]
    message = write([Point("Amps", 31, at(0)), Point("DP", 3.1, at(0))])
    assert state(message, **settings("DP")) == (GOOD, 3.1)
    assert recognise(message) == settings("DP").get("format")


@pytest.mark.parametrize(
    "message",
    [
        pubsub(3),
        pubsub("3"),
        pubsub({"Type": 11, "Body": 3}),
        pubsub({"UaType": 11, "Value": 3, "Status": {}}),
        pubsub({"Value": {"Type": "Double", "Body": 3}, "SourceTimestamp": NOW[:-1] + "1234Z"}),
        pubsub({"Value": 3, "SourceTimestamp": "0001-01-01T00:00:00Z", "ServerTimestamp": NOW}),
        pubsub({"Value": 3, "StatusCode": {"Symbol": "GoodLocalOverride", "Code": 0x00960000}}),
        pubsub({"Value": 3, "StatusCode": 0x480}),
        [pubsub({"Value": 3})],
        {"Messages": {"Payload": {"DP": 3}}},
        [{"DataSetWriterId": "a", "MessageType": "ua-deltaframe", "Payload": {"DP": {"Value": 3}}}],
        {"DP": {"Value": 3, "SourceTimestamp": NOW}},
        {"DP": 3},
        {"NodeId": "DP", "Value": {"Value": 3}, "Status": "Good"},
        gzip.compress(json.dumps(pubsub(3)).encode(), mtime=0),
    ],
)
def test_pubsub_is_read_with_any_headers_and_any_encoding_of_a_field(message):
    assert state(message, format="opcua-pubsub", item="DP") == (GOOD, 3)


@pytest.mark.parametrize(
    ("message", "quality", "quoted"),
    [
        (pubsub({"Value": 3, "StatusCode": {"Code": 1073741824}}), UNCERTAIN, "1073741824, 0x40000000"),
        (pubsub({"Value": 3, "Status": {"Symbol": "UncertainLastUsableValue"}}), UNCERTAIN, "LastUsable"),
        (pubsub({"Value": 3, "StatusCode": 0x80310000}), BAD, "0x80310000"),
        (pubsub({"Value": 3, "StatusCode": 0x80310000 - 2**32}), BAD, "-2144272384"),
        (pubsub({"Value": 3, "StatusCode": "BadNoCommunication"}), BAD, "BadNoCommunication"),
        (pubsub({"Value": 3, "StatusCode": {"unknown": 1}}), BAD, "no code"),
        (pubsub({"Type": 19, "Body": 0x80310000}), BAD, "0x80310000"),
        (pubsub({"Value": {"Type": 19, "Body": 0x80310000}}), BAD, "0x80310000"),
        (pubsub({"Code": 0x80310000}), BAD, "0x80310000"),
        (pubsub(3, Status=0x40000000), UNCERTAIN, "0x40000000"),
        (pubsub(3, Status=0x8000), BAD, "0x80000000"),
    ],
)
def test_a_pubsub_status_is_judged_by_its_severity(message, quality, quoted):
    found, reason = state(message, format="opcua-pubsub", item="DP")
    assert found is quality and quoted in reason


@pytest.mark.parametrize(("code", "quality"), [(3, GOOD), (2, GOOD), (1, UNCERTAIN), (0, BAD), (192, BAD)])
def test_databus_has_codes_of_its_own(code, quality):
    message = {"seq": 7, "vals": [{"id": "102", "qc": code, "ts": NOW, "val": 3.1}]}
    assert state(message, format="siemens-databus", item=102)[0] is quality


def test_a_databus_item_named_in_the_metadata_is_followed_when_the_points_are_renumbered():
    def describe(number, version):
        points = {"topic": bench.topic, "dataPointDefinitions": [{"name": "DP", "id": number}]}
        metadata = {"hashVersion": version, "connections": [{"dataPoints": [points]}]}
        bench.metadata["ie/m/j/simatic/v1/s7c1/dp"] = metadata

    def values(version, second):
        points = [{"id": str(number), "val": number, "ts": format_time(at(second))} for number in (101, 102)]
        return bench.hear({"mdHashVer": version, "vals": points}, 1).good()

    bench = Bench("ie/d/j/simatic/v1/s7c1/dp/r/PLC/default", dp={"format": "siemens-databus", "item": "DP"})
    describe("101", 1)
    assert values(1, 1) == {"dp": 101}
    bench.clocks(10)
    assert values(2, 12) == {}
    describe("102", 2)
    assert values(2, 13) == {"dp": 102}


@pytest.mark.parametrize(
    ("text", "quality"),
    [("OK (0x0)", GOOD), ("Good", GOOD), ("Not good. StatusUncertain (0x40000000)", UNCERTAIN), ("Timeout", BAD)],
)
def test_telegraf_gives_a_status_as_text(text, quality):
    assert state(telegraf({"dp": 3, "Quality": text}), format="telegraf", item="dp")[0] is quality
    assert state(telegraf({"dp": 3}, Quality=text), format="telegraf", item="dp")[0] is quality


@pytest.mark.parametrize(("code", "quality"), [(192, GOOD), (0, BAD), ("0", BAD), (24, BAD), (64, BAD)])
def test_a_bare_code_that_telegraf_relays_is_not_taken_for_an_opc_ua_status(code, quality):
    assert state(telegraf({"dp": 3, "quality": code}), format="telegraf", item="dp")[0] is quality
    assert state(telegraf({"dp": 3, "quality": code}), format="telegraf", item="dp", good_quality=[code])[0] is GOOD


def test_a_telegraf_node_that_fails_loses_its_field_and_turns_bad():
    bench = Bench(dp={"format": "telegraf", "item": "dp"}).hear(telegraf({"dp": 3, "Quality": "OK (0x0)"}, id="a"))
    assert bench.hear(telegraf({"Quality": "Bad (0x80000000)"}, id="b")).good() == {"dp": 3}
    assert "0x80000000" in bench.hear(telegraf({"Quality": "Bad (0x80000000)"}, id="a")).reason()


@pytest.mark.parametrize(("code", "listed"), [(3, 3), (0, 0), ("216", 216), (216.0, "216"), ("OK", "ok")])
def test_good_quality_says_how_good_is_spelt(code, listed):
    settings = {"field": "v", "quality_field": "q"}
    quality, reason = state({"v": 3, "q": code}, **settings)
    assert quality is BAD and str(code).removesuffix(".0") in reason and "`good_quality`" in reason
    assert state({"v": 3, "q": code}, **settings, good_quality=[listed]) == (GOOD, 3)
    for other in (192, False, None):
        assert state({"v": 3, "q": other}, **settings, good_quality=[listed])[0] is BAD


def test_a_local_time_needs_its_zone():
    message, settings = {"v": 3, "t": "2027-01-15 09:00:00"}, {"field": "v", "time_field": "t"}
    assert "`time_zone`" in state(message, **settings)[1]
    assert state(message, **settings, time_zone="Europe/Berlin") == (GOOD, 3)
    assert "`time_zone`" in state(message, **settings, time_zone="Asia/Shanghai")[1]


@pytest.mark.parametrize("hour", [0, 1])
def test_the_hour_that_comes_twice_is_read_right_both_times(hour):
    now_ns = to_ns(datetime(2026, 10, 25, hour, 30, tzinfo=UTC))
    assert instant_ns("2026-10-25T02:30:00", "Europe/Berlin", now_ns) == now_ns


@pytest.mark.parametrize(
    ("entry", "field", "advice"),
    [
        (lambda name, value: {"values": [{"id": name, "v": value, "q": True}]}, "values.0.v", "values[id=A]"),
        (lambda name, value: [{"TagName": name, "v": value}], "0.v", " [TagName=A]"),
        (lambda name, value: {"d": {"r": [{"wo": name, "v": value}]}}, "d.r.0.v", "d.r[wo=A]"),
        (lambda name, value: {"d": [[name, value]]}, "d.0.1", "d[0=A]"),
        (lambda name, value: {"m": [{"tags": {"u": name}, "f": {"v": value}}]}, "m.0.f.v", "m[tags.u=A]"),
        (lambda name, value: {"device": name, "v": value}, "v", '`where: {device: "A"}`'),
    ],
)
def test_a_place_that_holds_another_tags_value_is_bad_from_then_on_and_says_how_to_pick(entry, field, advice):
    bench = Bench(dp={"field": field}).hear(entry("A", 1)).hear(entry("A", 2))
    assert bench.good() == {"dp": 2}
    assert advice in bench.hear(entry("B", 99)).reason()
    assert bench.hear(entry("B", 99)).hear(entry("A", 3)).good() == {}

    picked = {"field": "v", "where": {"device": "A"}}
    if "[" in advice:
        picked = {"field": advice.strip() + field[field.index("0") + 1 :]}
    assert Bench(dp=picked).hear(entry("A", 1)).hear(entry("A", 2)).hear(entry("B", 99)).good() == {"dp": 2}


def test_an_entry_that_is_picked_by_key_may_still_be_of_two_devices():
    message = {"d": [{"name": "DP", "device": device, "v": value} for device, value in (("a", 1), ("b", 2))]}
    assert '`where: {"d[name=DP].device": "a"}`' in state(message, field="d[name=DP].v")[1]
    assert state(message, field="d[name=DP].v", where={"d[name=DP].device": "a"}) == (GOOD, 1)


def test_a_time_or_a_quality_that_changes_is_no_change_of_identity():
    bench = Bench(dp={"field": "0.v"})
    for value, quality in enumerate(["Good", "Fine"]):
        bench.hear([{"v": value, "ts": format_time(at(value)), "status": quality, "raw": str(value)}])
    assert bench.good() == {"dp": 1}


@pytest.mark.parametrize(
    ("form", "write", "key"),
    [
        ("telegraf", lambda unit, value: telegraf({"DP": value}, unit=unit), "tags.unit"),
        ("opcua-pubsub", lambda unit, value: pubsub(value, DataSetWriterId=unit, Timestamp=NOW), "DataSetWriterId"),
    ],
)
def test_one_item_of_two_devices_is_told_apart_by_where(form, write, key):
    settings = {"format": form, "item": "DP"}
    bench = Bench(dp=settings, a={**settings, "where": {key: "a"}}, b={**settings, "where": {key: "b"}})
    assert bench.hear(write("a", 1)).hear(write("b", 2)).good() == {"a": 1, "b": 2}
    assert f'where: {{{key}: "a"}}' in bench.reason()


@pytest.mark.parametrize(
    "other", [{"amps": 1}, {"values": []}, b"online", b"", b"7", {"Messages": [{"MessageType": "ua-keepalive"}]}]
)
@pytest.mark.parametrize("gateway", GATEWAYS)
def test_a_message_without_the_tag_leaves_it_to_age(gateway, other):
    settings, write = GATEWAYS[gateway]
    bench = Bench(dp=settings("DP"))
    assert "DP" in bench.hear(other).reason() and "so far" in bench.reason()
    assert bench.hear(write([Point("DP", 3, at(0))])).hear(other, 4).good() == {"dp": 3}
    assert bench.hear(other, 2).good() == {}


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"format": "kepserver", "item": "a"}, 'Did you mean "kepware"'),
        ({"format": "kepware"}, "go together"),
        ({"item": "a"}, "go together"),
        ({"format": "kepware", "item": "a", "field": "v"}, "Remove `field`"),
        ({"field": "v", "good_quality": [3]}, "quality_field"),
        ({"field": "v", "time_zone": "UTC"}, "time_field"),
        ({"field": "v", "time_field": "t", "time_zone": "europe/berlin"}, 'Did you mean "Europe/Berlin"'),
        ({"field": "v", "time_field": "t", "time_zone": "../x"}, "no time zone"),
        ({"where": {"a": 1}}, "`field`"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, advice):
    with pytest.raises(ValidationError, match=advice):
        tag(topic="plant", **settings)
