"""Real records with an injected second transmitter on one input, which parts from the first after training."""

from dataclasses import replace

import numpy as np

from benchmarks.accuracy.scoring import model_errors, rmse, trained
from benchmarks.accuracy.tables import print_table
from benchmarks.history._exports import with_twin
from benchmarks.records import Record, coal_mill, gas_turbine

PARTING_SD = 0.2


def twinned(record: Record, tag: str, parting_sd: float) -> Record:
    parting = parting_sd * (np.arange(len(record.target)) >= record.training_rows)
    columns = with_twin(dict(zip(record.input_tags, record.inputs.T, strict=True)), tag, parting)
    return replace(record, input_tags=tuple(columns), inputs=np.column_stack(list(columns.values())))


def figures(record: Record, tag: str, method: str = "auto") -> list[float | str]:
    """In RMSEs of the model that has no twin."""
    usual = rmse(model_errors(trained(record, method), record))
    model = trained(twinned(record, tag, 0), method)
    together, up, down = (model_errors(model, twinned(record, tag, size)) for size in (0, PARTING_SD, -PARTING_SD))
    gains = [f"{one['gain']:.3g}" for one in model.card["inputs"] if one["name"] in (tag, f"{tag}_b")]
    shift = abs(np.mean(up - together))
    return [" and ".join(gains), *(np.array([rmse(together), max(rmse(up), rmse(down)), shift]) / usual)]


def main() -> None:
    table = {
        "mill air_flow, twin of coal_feed": figures(coal_mill(), "coal_feed"),
        "turbine 2011 NOX, twin of AT": figures(gas_turbine(2011, "NOX"), "AT"),
        "turbine 2011 CDP, twin of AFDP": figures(gas_turbine(2011, "CDP", training_percent=60), "AFDP"),
    }
    columns = ["", "Gains", "RMSE together", f"RMSE {PARTING_SD} sd apart", "Shift of the estimate"]
    print_table("Twins that part (injected), in RMSEs of the model with no twin", columns, table, ".2f")
