"""Real records whose training rows have an injected sawtooth of 5-10%, scored against the untouched later rows.

Each is trained with 15 traverses of 1% noise, with the cleaning times, and with neither. The method was designed on
the turbine's 2012 and 2014, the simulator and the mill's training rows, with other seeds. Its thresholds for acting
unaided were set so that no benchmark's target is corrected or refused while untouched, in any year.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.accuracy.scoring import geometric_mean, model_errors, rmse, trained
from benchmarks.accuracy.tables import print_table
from benchmarks.drift.runs import Run, drift_alarm_rows
from benchmarks.history._fouling import sawtooth, traverse_column
from benchmarks.records import Record, coal_mill, gas_turbine
from edge_agent.core.model.model import Model

TEETH, TRAVERSES = 4, 15


def drifted(record: Record, seed: int) -> dict[str, tuple[Record, dict[str, Any]]]:
    """The history and the options to train with, by what the engineer supplies."""
    rows, random = record.training_rows, np.random.default_rng(seed)
    errors, cleanings = sawtooth(rows, TEETH, random)
    fouled = replace(record, inputs=record.inputs[:rows], target=record.target[:rows] * (1 + errors))
    pitot = traverse_column(record.target[:rows], TRAVERSES, random)
    traversed = replace(
        fouled, input_tags=(*record.input_tags, "pitot"), inputs=np.column_stack([fouled.inputs, pitot])
    )
    return {
        "traverses": (traversed, {"reference": "pitot"}),
        "cleaning times": (fouled, {"calibrated": tuple(map(str, cleanings))}),
        "neither": (fouled, {}),
    }


def figures(model: Model, record: Record) -> tuple[float, float, float, int]:
    """RMSE and bias as shares of the mean, the size at which the later of two ramps is caught, and false alarms."""
    errors = model_errors(model, record) / record.target[record.training_rows :].mean()
    later = np.column_stack([record.inputs, record.target])[record.training_rows :]
    run, caught = Run(model, (*record.input_tags, record.target_tag), later), []
    for ramp in (run.ramp(0.1), run.ramp(-0.1)):
        caught.append(next((abs(ramp[row]) for row in drift_alarm_rows(run.trace(ramp)) if ramp[row]), np.inf))
    return rmse(errors), float(errors.mean()), max(caught), len(drift_alarm_rows(run.trace()))


def report(records: dict[str, Record], method: str, first_seed: int) -> None:
    table: dict[str, list[float | str]] = {}
    ratios: dict[str, list[float]] = {}
    for seed, (name, record) in enumerate(records.items(), first_seed):
        histories = {"clean history": (record, {}), **drifted(record, seed)}
        scores = {
            given: figures(trained(one, method, **options), record) for given, (one, options) in histories.items()
        }
        for given, (error, bias, caught, alarms) in scores.items():
            ratios.setdefault(given, []).append(ratio := error / scores["clean history"][0])
            table[f"{name}, {given}"] = [error, f"{ratio:.2f}", bias, caught, str(alarms)]
    for given, values in ratios.items():
        table[f"geometric mean, {given}"] = ["", f"{geometric_mean(values):.2f}", "", "", ""]
    columns = ["", "RMSE", "Over the clean model's", "Bias", "±10% ramp caught at", "Drift alarms untouched"]
    print_table(f"A drifted history (injected), {method}", columns, table, ".2%")


def main() -> None:
    turbines = {f"turbine 2011 {tag}": gas_turbine(2011, tag, training_percent=60) for tag in ("CDP", "TEY", "GTEP")}
    report({"mill": coal_mill(), **turbines}, "auto", first_seed=0)
