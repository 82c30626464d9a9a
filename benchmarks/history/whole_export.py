"""Real records among injected tags: 100 useless ones, and a total and a ratio computed from the hard sensor."""

from dataclasses import replace

import numpy as np

from benchmarks.accuracy.scoring import rmse, trained
from benchmarks.accuracy.tables import print_table
from benchmarks.drift.runs import Run, drift_alarm_rows
from benchmarks.history._exports import whole_export
from benchmarks.records import Record, coal_mill, gas_turbine
from edge_agent.core.model.model import Model
from edge_agent.kernels import Floats
from edge_agent.tags import Quality

USELESS_TAGS = 100
RAMP = 0.1


def exported(record: Record, divisor: str, error: Floats | float = 0.0) -> Record:
    """The calculated tags are made from the hard sensor as it reads, with this gain error."""
    reading = record.target * (1 + error)
    columns = dict(zip(record.input_tags, record.inputs.T, strict=True)) | {record.target_tag: reading}
    columns = whole_export(columns, record.target_tag, divisor, USELESS_TAGS)
    del columns[record.target_tag]
    return replace(record, input_tags=tuple(columns), inputs=np.column_stack(list(columns.values())), target=reading)


def later(model: Model, record: Record) -> Run:
    values = np.column_stack([record.inputs, record.target])[record.training_rows :]
    return Run(model, (*record.input_tags, record.target_tag), values)


def figures(record: Record, divisor: str, method: str = "auto") -> list[float | str]:
    clean = later(trained(record, method), record).trace().rows
    run = later(trained(exported(record, divisor), method), exported(record, divisor))
    rows = run.trace().rows
    both = np.isfinite(clean["value"] + rows["value"])
    caught, followed = [], []
    for size in (RAMP, -RAMP):
        ramp = run.ramp(size)
        trace = later(run.model, exported(record, divisor, np.append(np.zeros(record.training_rows), ramp))).trace()
        caught.append(next((abs(ramp[row]) for row in drift_alarm_rows(trace) if ramp[row]), np.nan))
        moved, error = (trace.rows[field] - rows[field] for field in ("value", "hard"))
        followed.append(abs(np.nanmean(moved[ramp == size]) / np.nanmean(error[ramp == size])))
    return [
        f"{len(run.model.inputs)} of {len(run.tags) - 1}",
        str(len(set(run.model.inputs) - set(record.input_tags))),
        f"{rmse((rows['value'] - rows['hard'])[both]) / rmse((clean['value'] - clean['hard'])[both]):.3f}",
        *(np.mean(one["quality"] == Quality.GOOD) for one in (rows, clean)),
        np.max(caught),
        max(followed),
    ]


def main() -> None:
    table = {"mill air_flow": figures(coal_mill(), "coal_feed")}
    for target, divisor in (("CDP", "GTEP"), ("TEY", "CDP"), ("GTEP", "TEY")):
        table[f"turbine 2011 {target}"] = figures(gas_turbine(2011, target, training_percent=60), divisor)
    columns = ["", "Kept", "Injected kept", "RMSE / clean model's", "Good", "Clean model's", "±10% ramp caught at"]
    print_table("A whole export (injected)", [*columns, "Ramp followed"], table, ".1%")
