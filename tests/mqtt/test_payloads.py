import json
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.durations import format_time
from edge_agent.plugins.mqtt.payloads import TagReader, readings_of
from edge_agent.tags import Quality
from tests.mqtt.rig import START_NS, tag


def read(payload, **settings):
    encoded = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    (reading,) = readings_of("mill", encoded, [TagReader("dp", tag(topic="mill", **settings))], 0, time.time_ns())
    return reading


@pytest.mark.parametrize(
    ("payload", "value"),
    [
        (b"4.25", 4.25),
        (b" -4.25\r\n", -4.25),
        (b"+4", 4),
        (b".5", 0.5),
        (b"007", 7),
        (b"1.5E3", 1500),
        (b'"4.25"', 4.25),
        (b"\xef\xbb\xbf4.25", 4.25),
        (b"4.25\0", 4.25),
        (b"true", 1),
        (b"FALSE", 0),
    ],
)
def test_a_number_is_read_as_publishers_write_it(payload, value):
    assert (read(payload).value, read(payload).quality) == (value, Quality.GOOD)


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"NaN", "not a finite number"),
        (b"-Infinity", "not a finite number"),
        (b"1e999", "not a finite number"),
        (b"9" * 390, "not a finite number"),
        (b"null", "is null"),
        (b"", "is empty"),
        (b"Bad Input", "not a number"),
        (b"1_000", "not a number"),
        (b"4.2 kPa", "not a number"),
        (b"\xff\xfe", "not a number"),
        (b"4,25", "comma"),
        (b"[4.25]", "`field`"),
        (b'{"value": 4}', "`field`"),
        pytest.param(b"1" * 10_000_000, "over 1 MB", id="10 MB"),
    ],
)
def test_anything_else_is_bad_and_says_why(payload, reason):
    reading = read(payload)
    assert reading.quality is Quality.BAD and math.isnan(reading.value) and reason in reading.reason


@pytest.mark.parametrize(
    ("payload", "field"),
    [
        ({"dp": 3, "other": math.nan}, "dp"),
        ({"dp": "3"}, "dp"),
        ({"mill": {"dp": [1, 3]}}, "mill.dp.1"),
        ({"MillA.DP": {"v": 3}, "MillA": 1}, "MillA.DP.v"),
        ([{"v": 3}], "0.v"),
    ],
)
def test_a_field_is_found_by_its_path(payload, field):
    assert read(payload, field=field).value == 3


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b'{"dp": 3', "not valid JSON"),
        pytest.param(b"[" * 400_000 + b"]" * 400_000, "not valid JSON", id="deep"),
        (b'{"DP": 3}', 'no field "dp"'),
        (b"3", 'no field "dp"'),
        (b'{"dp": null}', "is null"),
        (b'{"dp": NaN}', "not a finite number"),
    ],
)
def test_a_field_that_holds_no_number_is_bad(payload, reason):
    assert reason in read(payload, field="dp").reason


def test_scale_and_offset_give_the_unit_of_the_model():
    assert read(b"4000", scale=0.001, offset=1).value == 5
    assert read(b"1e300", scale=1e300).quality is Quality.BAD


@pytest.mark.parametrize("written", [format_time, *(lambda ns, unit=unit: ns // unit for unit in (10**9, 10**6, 1))])
def test_a_time_is_read_in_any_unit(written):
    assert read({"v": 3, "t": written(START_NS)}, field="v", time_field="t").source_ns == START_NS


@pytest.mark.parametrize("written", ["1970-01-21T00:00:00Z", "yesterday", 0, None, True])
def test_a_time_that_names_no_instant_is_bad(written):
    assert "has no time" in read({"v": 3, "t": written}, field="v", time_field="t").reason


@pytest.mark.parametrize(
    ("marked", "quality"),
    [("Good", 0), (True, 0), (192, 0), ("uncertain", 1), ("bad", 2), (False, 2), (0, 2), (None, 2)],
)
def test_the_publishers_quality_is_kept(marked, quality):
    assert read({"v": 3, "q": marked}, field="v", quality_field="q").quality == quality


documents = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**400), 10**400) | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["v", "t", "q", "0"]), inner),
    max_leaves=6,
)


@given(st.binary() | documents | st.fixed_dictionaries({"v": documents, "t": documents, "q": documents}))
def test_no_payload_raises_or_gives_a_number_that_is_not_finite(payload):
    for settings in ({}, {"field": "v.0"}, {"field": "v", "time_field": "t"}, {"field": "v", "quality_field": "q"}):
        reading = read(payload, **settings)
        assert math.isfinite(reading.value) == (reading.quality is not Quality.BAD)
