"""Reading historian exports into one table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from edge_agent.durations import SECOND_NS
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.table import Table
from edge_agent.tags import Quality

__all__ = ["ReadOptions", "read_history"]


def read_history(paths: Sequence[Path], options: ReadOptions) -> Table:
    frame = pl.concat([pl.read_csv(path, infer_schema=False) for path in paths])
    has_time = "time" in frame.columns
    names = [name for name in frame.columns if name != "time"]
    tags = tuple(name for name in names if options.tags is None or name in options.tags)
    values = frame.select(pl.col(tags).cast(pl.Float64, strict=False)).to_numpy(writable=True)
    if has_time:
        time_ns = frame["time"].str.to_datetime(time_unit="ns", time_zone="UTC").cast(pl.Int64).to_numpy()
        period_ns = options.period_ns or int(np.median(np.diff(time_ns)))
        on_grid = time_ns % period_ns == 0
        time_ns, values = time_ns[on_grid], values[on_grid]
    else:
        period_ns = options.period_ns or SECOND_NS
        time_ns = np.arange(len(values), dtype=np.int64) * period_ns
    good = np.isfinite(values)
    values[~good] = np.nan
    qualities = np.where(good, Quality.GOOD, Quality.BAD).astype(np.int8)
    others = tuple(name for name in names if name not in tags)
    return Table(tags, {}, period_ns, time_ns, has_time, values, qualities, good, other_tags=others)
