"""A real kiln as it was logged: hourly, with typos, a stop every day or two, and a thermocouple railed for a week.

The checks were designed with this record in view, so it is no blind test. Its fuel changes in mid-March, which the
earlier split has never seen.
"""

import numpy as np
import polars as pl

from benchmarks.accuracy.tables import print_table
from benchmarks.records import data_folder
from edge_agent import SoftSensor
from edge_agent.api.history import settings_of
from edge_agent.core.alarms.alarm import Event
from edge_agent.errors import InputError
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.read import read_history
from edge_agent.replay.traces import replay
from edge_agent.tags import Quality

TEMPERATURES = ("t_tic162", "t_tic163", "t_kalsin")
SPLITS = ("2024-03-01", "2024-04-01")
RAILED_FROM, RAILED_UNTIL, NEAR_THE_RAIL = "2024-03-08 15:00", "2024-03-16", 1190


def figures(kiln: pl.DataFrame, target: str, split: str, method: str) -> list[float | str]:
    earlier, later = kiln.filter(pl.col("time") < split), kiln.filter(pl.col("time") >= split)
    others = [tag for tag in TEMPERATURES if tag != target]
    model = SoftSensor.fit(earlier.drop(others), target, running_when="charge_kiln > 60", method=method).model
    trace = replay(settings_of(model), read_history([later], ReadOptions()))
    failed = later["time"].is_between(pl.lit(RAILED_FROM), pl.lit(RAILED_UNTIL)).to_numpy() & (target == "t_tic162")
    healthy = (later["charge_kiln"].to_numpy() > 60) & ~failed
    rows, good = trace.rows, healthy & (trace.rows["quality"] == Quality.GOOD)
    named = [alarm for alarm in trace.alarms if alarm.event is Event.RAISED and alarm.suspect == target]
    errors, guesses = (
        rows["hard"][good] - estimates for estimates in (rows["value"][good], model.card["target"]["mean"])
    )
    return [
        f"{model.card['validation']['r2']:.2f}",
        good.sum() / healthy.sum(),
        np.mean(rows["best_quality"][healthy] == Quality.GOOD),
        np.linalg.norm(errors) / np.linalg.norm(guesses) if good.any() else "",
        str(((rows["best"] > NEAR_THE_RAIL) & (rows["best_quality"] == Quality.GOOD)).sum()),
        ", ".join(dict.fromkeys(alarm.cause for alarm in named)) or "none",
    ]


def main(method: str = "linear") -> None:
    kiln, table = pl.read_csv(data_folder() / "kiln.csv", infer_schema_length=None), {}
    for target in TEMPERATURES:
        for split in SPLITS:
            try:
                table[f"{target}, from {split}"] = figures(kiln, target, split, method)
            except InputError:
                table[f"{target}, from {split}"] = ["refused", *[""] * 5]
    columns = ["Replayed", "Validation R²", "Healthy hours good", "Best good", "RMSE of those over the mean's"]
    print_table(f"The kiln, {method}", [*columns, "Hours with the rail good", "Alarms that name it"], table, ".0%")
