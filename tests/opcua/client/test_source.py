"""Readings from a healthy node-opcua server."""

import time

from edge_agent.tags import Quality
from tests.opcua.client.listening import listening, tags_of
from tests.peers.loopback import eventually


async def test_numbers_of_any_type_are_taken_and_the_rest_is_bad_with_the_reason(server, tmp_path):
    numbers = {
        "Float": ({"value": 1.5, "type": "Float"}, 1.5),
        "Int16": ({"value": -7, "type": "Int16"}, -7),
        "UInt32": ({"value": 4_000_000_000, "type": "UInt32"}, 4e9),
        "Boolean": (True, 1),
        "Numeral": (" 12.5", 12.5),
    }
    others = {
        "Array": ([1.0, 2.0], "is an array"),
        "Word": ("Running", "is text, not a number: 'Running'"),
        "Batch": ("2024_07", "is text, not a number: '2024_07'"),
        "NaN": ({"value": "NaN", "type": "Double"}, "is not a finite number"),
        "Infinite": ({"value": "Infinity", "type": "Float"}, "is not a finite number"),
    }
    await server.add({name: spec for name, (spec, _) in (numbers | others).items()})
    async with listening(server, [*numbers, *others], tmp_path) as heard:
        await eventually(lambda: len(heard.latest) == len(numbers | others))
        for name, (_, number) in numbers.items():
            assert (heard.latest[name].value, heard.latest[name].quality) == (number, Quality.GOOD)
        for name, (_, reason) in others.items():
            assert (heard.latest[name].quality, heard.reason(name)) == (Quality.BAD, reason)


async def test_quality_is_judged_by_the_severity_bits(server, tmp_path):
    await server.add(Judged=0.0)
    statuses = [
        (0x480, Quality.GOOD, ""),
        (0xC0, Quality.GOOD, ""),
        (0x40900000, Quality.UNCERTAIN, "has status UncertainLastUsableValue"),
        (0x808C0000, Quality.BAD, "has status BadSensorFailure"),
        (0x00960000, Quality.GOOD, ""),
    ]
    async with listening(server, ["Judged"], tmp_path) as heard:
        await eventually(lambda: heard.latest)
        for number, (status, quality, reason) in enumerate(statuses, 1):
            heard.latest.clear()
            await server.set(Judged={"value": number, "status": status})
            reading = await eventually(lambda: heard.latest.get("Judged"))
            assert (reading.quality, reading.reason or "") == (quality, reason)
            assert (reading.value == number) == (quality is not Quality.BAD)


async def test_a_misspelt_tag_is_bad_and_the_others_run(server, tmp_path):
    await server.add(Spelt=4.0)
    # asyncua would look the second up in namespace 0, where it is the server's state.
    tags = {"Spelt": {}, "Spellt": {}, "Elsewhere": {"node": "nsu=urn:plnat;i=2259"}}
    async with listening(server, tags, tmp_path) as heard:
        await eventually(lambda: heard.good("Spelt") == 4 and len(heard.latest) == 3)
        assert heard.reason("Spellt") == "does not exist on the server (BadNodeIdUnknown)"
        assert heard.reason("Elsewhere") == 'is in the namespace "urn:plnat", which the server does not have'


async def test_a_wrong_timestamp_is_passed_on_and_does_not_age_the_reading(server, tmp_path):
    await server.add(Skewed=1.0)
    async with listening(server, ["Skewed"], tmp_path) as heard:
        await eventually(lambda: heard.good("Skewed"))
        before_ns, stamp_ms = time.monotonic_ns(), int(time.time() * 1000) - 8 * 3_600_000
        await server.set(Skewed={"value": 2, "time": stamp_ms})
        await eventually(lambda: heard.good("Skewed") == 2)
        assert heard.latest["Skewed"].source_ns == stamp_ms * 1_000_000
        assert heard.latest["Skewed"].received_ns > before_ns - 10**9


async def test_constant_tags_keep_the_link_and_the_next_step_arrives(server, tmp_path):
    await server.add(Steady=5.0)
    async with listening(server, ["Steady"], tmp_path, link_timeout="20s") as heard:
        await eventually(lambda: heard.renewals > 20)
        assert (heard.good("Steady"), heard.losses, len(heard.readings)) == (5, 0, 1)
        await server.set(Steady=6.0)
        await eventually(lambda: heard.good("Steady") == 6)


async def test_with_stale_after_a_rescanned_constant_reports_again(server, tmp_path):
    await server.add(Rescanned=5.0)
    async with listening(server, {"Rescanned": {"stale_after": "5s"}}, tmp_path) as heard:
        await eventually(lambda: heard.readings)
        await server.set(Rescanned=5.0)
        await eventually(lambda: len(heard.readings) == 2)
        assert heard.readings[1].received_ns > heard.readings[0].received_ns


async def test_tags_share_an_item_and_a_reload_leaves_those_that_stay_alone(server, tmp_path):
    await server.add(Stays=2000.0, Goes=1.0, Comes=3.0)
    kilo = {"node": server.node("Stays"), "scale": 0.001, "offset": 1}
    tags = {"Stays": {}, "kilo": kilo, "moves": {"node": server.node("Goes")}}
    async with listening(server, tags, tmp_path, link_timeout="20s") as heard:
        await eventually(lambda: (heard.good("Stays"), heard.good("kilo"), heard.good("moves")) == (2000, 3, 1))
        before = await server.ask("items")
        assert len(before) == 2

        heard.readings.clear()
        tags |= {"moves": {"node": server.node("Comes")}, "twin": {"node": server.node("Stays")}}
        heard.source.retag(tags_of(server, tags), 200_000_000)
        assert heard.good("moves") is None
        await eventually(lambda: (heard.good("moves"), heard.good("twin")) == (3, 2000))
        after = await server.ask("items")
        assert len(after) == 2 and len(set(before) & set(after)) == 1
        assert {reading.tag for reading in heard.readings} == {"moves", "twin"}


async def test_a_reload_to_another_period_keeps_every_tag_good(server, tmp_path):
    await server.add(Resampled=1.0)
    async with listening(server, ["Resampled"], tmp_path, link_timeout="20s") as heard:
        await eventually(lambda: heard.good("Resampled"))
        before = await server.ask("items")
        heard.source.retag(tags_of(server, {"Resampled": {"stale_after": "1min"}}), 1_000_000_000)
        await eventually(lambda: server.ask_now("sampling") == [250])
        await server.set(Resampled=2.0)
        await eventually(lambda: heard.good("Resampled") == 2)
        assert heard.losses == 0 and {reading.quality for reading in heard.readings} == {Quality.GOOD}
        assert await server.ask("items") == before
