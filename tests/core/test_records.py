import json
import math

import pytest

from edge_agent.core.records import describe, fill, from_bytes, new_records, read_description, record


@record
class Inner:
    on: bool
    last: float = math.nan


@record
class Before:
    count: int
    level: float
    gone: float
    inner: Inner


@record
class After:
    inner: Inner
    added: int = 7
    level: float
    count: int


def test_stored_fields_find_their_place_by_name_and_a_new_one_takes_its_default():
    old = new_records(Before)
    fill(old, {"count": 2**62 + 1, "level": -math.inf, "gone": 1.0, "inner": {"on": True, "last": 2.5}})
    layout = read_description(After, json.loads(json.dumps(describe(Before))))
    assert from_bytes(After, old.tobytes(), layout).item() == ((True, 2.5), 7, -math.inf, 2**62 + 1)


def test_a_field_that_numpy_would_hide_is_refused():
    with pytest.raises(TypeError, match="mean"):
        record(type("Stats", (), {"__annotations__": {"mean": float}}))
