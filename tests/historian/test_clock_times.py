from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from edge_agent.historian.times.clock_times import clock_times

FORMS = ("%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%H:%M:%S,%f +01:00", "März %d_%H:%M:%S:%f", "%Y-%m-%d", "%I:%M %p")


@pytest.mark.parametrize("form", FORMS)
def test_times_of_one_form_are_read_as_they_are_among_others(form):
    steps = np.random.default_rng(0).exponential(3000, 200).cumsum()
    texts = [(datetime(2026, 3, 27) + timedelta(seconds=step)).strftime(form) for step in steps]
    alike, mixed = clock_times(pl.Series(texts)), clock_times(pl.Series([*texts, "x"]))
    for found, expected in zip(alike[:3], mixed[:3], strict=True):
        assert np.array_equal(np.rint(found * 1e9), np.rint(expected[:-1] * 1e9))
    if "%d" in form:
        days = [(datetime(2026, 3, 27) + timedelta(seconds=step)).day for step in steps]
        assert set(np.flatnonzero(np.diff(days, prepend=0))) <= set(alike.firsts)
