"""Only the conditions in which a model was held against its target count as known."""

import numpy as np
import polars as pl
import pytest

from edge_agent import SoftSensor
from tests.training.records import mill

BLOCKED = slice(1500, 2000)


def blocked(seed=0):
    """For a time the pressure drop is high, and the flow is not what that implies."""
    columns = mill(3000, seed)
    columns["dp"][BLOCKED] += 3
    return columns


def fit(columns, **options):
    usual = {} if "like" in options else {"inputs": "feed,dp", "calc": ["ratio = dp / feed"], "method": "linear"}
    return SoftSensor.fit(pl.DataFrame(columns), "flow", **usual, **options)


@pytest.mark.parametrize("is_sister", [False, True])
@pytest.mark.parametrize("how", ["excluded", "no reading"])
def test_conditions_with_no_target_to_learn_from_give_no_good_estimate(how, is_sister):
    columns, options = blocked(), {"like": fit(mill(3000, 2))} if is_sister else {}
    if how == "excluded":
        options["exclude"] = "1500..1999"
    else:
        columns["flow"][BLOCKED] = np.nan
    sensor = fit(columns, **options)
    good = (sensor.replay(pl.DataFrame(blocked(1)))["quality"] == "good").to_numpy()
    assert good[200:1500].mean() > 0.9 and not good[BLOCKED].any()
    assert sensor.model.derived[0].high < np.median((columns["dp"] / columns["feed"])[BLOCKED])


def test_a_short_exclusion_goes_by_the_time_of_logging():
    columns = mill()
    columns["dp"][700:760] += 3
    columns["flow"] = np.roll(columns["flow"], 100)
    sensor = fit(columns, target_delay="100s", exclude=["0..50", "800..859"])
    assert sensor.model.card["inputs"][1]["high"] == pytest.approx(np.delete(columns["dp"], range(700, 760)).max())


@pytest.mark.parametrize("options", [{"exclude": "..2499"}, {}])
def test_an_instrument_that_covers_little_of_the_history_is_no_lab(options):
    columns = mill(3000)
    if not options:
        columns["flow"][:2500] = np.nan
    assert not fit(columns, **options).model.calibration.sparse_target


def test_the_rows_between_batches_of_lab_samples_are_known():
    columns = mill(6000)
    columns["flow"][np.arange(6000) % 300 < 297] = np.nan
    model = fit(columns).model
    assert model.calibration.sparse_target
    assert model.card["inputs"][1]["high"] == pytest.approx(columns["dp"].max())
