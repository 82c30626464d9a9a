"""`SoftSensor`: training, replay and live ticks from Python, by the code that the commands run.

What needs the train extra is imported where it is used, so that `load` and `stream` work without it.
"""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np

from edge_agent.api.fitting import fit_model
from edge_agent.api.history import read_for_replay, settings_of
from edge_agent.api.stream import Stream
from edge_agent.core.model.model import Model
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import format_duration
from edge_agent.errors import InputError
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.table import Table
from edge_agent.kernels import Floats
from edge_agent.keywords import for_python, from_keywords, path_of
from edge_agent.replay.backtest import BackTest
from edge_agent.replay.options import ReplayOptions
from edge_agent.replay.traces import stretches
from edge_agent.storage.model_file import load_model, save_model
from edge_agent.storage.output_file import MODEL, require_writable
from edge_agent.training.options import TrainOptions


@contextmanager
def _worded_for_python() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_reworded(str(error))) from None
    except ModuleNotFoundError as error:
        error.add_note('fit, predict and replay need the "train" extra: pip install ".[train]"')
        raise


def _reworded(message: str) -> str:
    return for_python(message, TrainOptions, ReplayOptions, ReadOptions)


class SoftSensor:
    """A trained model. History is a pandas or Polars frame, a path, or a list of them. Bad input raises InputError."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.notes: list[str] = []  # What was dropped or assumed in reading the latest history.

    def __repr__(self) -> str:
        model, period = self.model, format_duration(self.model.period_ns)
        return f"<SoftSensor {model.id}: {model.target} from {', '.join(model.inputs)}, every {period}>"

    @classmethod
    @_worded_for_python()
    def fit(
        cls, history: object, target: object = None, *, out: object = None, report: object = None, **options: Any
    ) -> Self:
        """Train a model. Each option of `edge-agent train` is a keyword: `--time-zone` is `time_zone=`."""
        parent = options.pop("like").model if isinstance(options.get("like"), SoftSensor) else None
        training, reading = from_keywords({"target": target, **options}, TrainOptions, ReadOptions)
        files = [None if given is None else path_of(name, given) for name, given in (("out", out), ("report", report))]
        notes: list[str] = []
        sensor = cls(fit_model(_sources(history), training, reading, files[0], files[1], notes.append, like=parent))
        sensor.notes = [_reworded(note) for note in (*notes, *sensor.model.card["warnings"])]
        return sensor

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls(load_model(path_of("path", path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        require_writable(file := path_of("path", path), MODEL)
        save_model(self.model, file)

    @_worded_for_python()
    def predict(self, history: Any, *, per_row: bool = False, **options: Any) -> Floats:
        """One estimate for each tick, and NaN where there is none: the column `value` of `replay`.

        With `per_row`, one for each row of a frame, in its order: what the agent was showing at that row's time.
        """
        if per_row and not hasattr(history, "shape"):
            raise InputError("per_row needs one DataFrame. For other history, replay gives the time of each estimate.")
        settings, table = self._read(_sources(history), options)
        estimates = np.concatenate([trace.rows["value"].copy() for (trace,) in stretches([settings], [table])])
        if not per_row:
            return estimates
        by_row = np.full(len(history), math.nan)
        for rows, time_ns in table.row_times:
            ticks = np.searchsorted(table.time_ns, time_ns, "right") - 1
            current = (ticks >= 0) & (time_ns - table.time_ns[ticks] < table.period_ns)
            by_row[rows[current] - 1] = estimates[ticks[current]]
        return by_row

    @_worded_for_python()
    def replay(self, history: object, **options: Any) -> Any:
        """What the agent would have published at each tick: a pandas frame for a pandas frame, else a Polars frame."""
        import polars as pl

        from edge_agent.historian.files.frames import is_pandas, to_pandas
        from edge_agent.replay.results_file import results_frame

        settings, table = self._read(sources := _sources(history), options)
        parts, back_test = [], BackTest(settings) if settings.reference else None
        for traces in stretches([settings], [table]):
            parts.append(results_frame(traces, has_time=table.has_time).collect())
            if back_test:
                back_test.add(traces[0])
        if back_test:
            self.notes.append("\n".join(back_test.lines()))
        results = pl.concat(parts).with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))
        return to_pandas(results) if is_pandas(sources[0]) else results

    @_worded_for_python()
    def stream(self, **options: Any) -> Stream:
        """A new live sensor, which has yet to warm up."""
        (chosen,) = from_keywords(_with_delay_as_text(options), ReplayOptions)
        if chosen.calibrated:
            raise InputError("A stream takes no --calibrated. Give it to replay or predict.")
        return Stream(*chosen.applied([settings_of(self.model)]))

    def _read(self, sources: Sequence[object], keywords: Mapping[str, object]) -> tuple[SensorSettings, Table]:
        options, reading = from_keywords(_with_delay_as_text(keywords), ReplayOptions, ReadOptions)
        reading, notes = replace(reading, every_row=not isinstance(sources[0], Path)), list[str]()
        (settings,), (table,) = read_for_replay(sources, [settings_of(self.model)], options, reading, notes.append)
        self.notes = [_reworded(note) for note in notes]
        return settings, table


def _sources(history: object) -> list[object]:
    given = list(history) if isinstance(history, list | tuple | Iterator) else [history]
    if not given:
        raise InputError("The list of history is empty. Give at least one frame or path.")
    return [path_of("history", one) if isinstance(one, str | os.PathLike) else one for one in given]


def _with_delay_as_text(keywords: Mapping[str, object]) -> Mapping[str, object]:
    delay = keywords.get("reference_delay")
    return {**keywords, "reference_delay": f"{delay.total_seconds():f}s"} if isinstance(delay, timedelta) else keywords
