"""Time and memory to read a month of made-up 1 s data for twelve tags: python -m benchmarks.reading.month [SHAPE…]"""

import os
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

DAYS, TAGS = 30, 12
SHAPES = ("csv", "german", "parquet", "long")


def day_of(day: int) -> pl.DataFrame:
    rng = np.random.default_rng(day)
    start = datetime(2026, 5, day)
    time = pl.datetime_range(start, start.replace(hour=23, minute=59, second=59), "1s", eager=True)
    return pl.DataFrame({"time": time, **{f"tag{n}": rng.normal(50, 5, len(time)).round(4) for n in range(TAGS)}})


def write(shape: str, path: Path) -> None:
    if shape == "parquet":
        pl.concat(day_of(day + 1) for day in range(DAYS)).write_parquet(path)
        return
    german = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M:%S"}
    style = german if shape == "german" else {"datetime_format": "%Y-%m-%dT%H:%M:%S"}
    with path.open("wb") as file:
        for day in range(DAYS):
            frame = day_of(day + 1)
            if shape == "long":
                frame = frame.unpivot(index="time", variable_name="tag").sort("time", maintain_order=True)
            frame.write_csv(file, include_header=day == 0, **style)


def measure(shape: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "month"
        # A child starts with its parent's peak memory, so the parent must not do the writing.
        subprocess.run([sys.executable, __file__, "--write", shape, path], check=True)
        reader = subprocess.Popen([sys.executable, "-m", "edge_agent", "inspect", path], stdout=subprocess.PIPE)
        shown = reader.stdout.read().decode()
        _, status, usage = os.wait4(reader.pid, 0)
        if status or f"{TAGS} tags, {DAYS * 86_400:,} ticks" not in shown:
            sys.exit(f"{shape} was misread:\n{shown}")
        return (
            f"{shape:8} {path.stat().st_size / 1e6:5.0f} MB file, {usage.ru_utime + usage.ru_stime:4.0f} s of CPU,"
            f" {usage.ru_maxrss * 1024 / 1e9:.2f} GB at most"
        )


if sys.argv[1:2] == ["--write"]:
    write(sys.argv[2], Path(sys.argv[3]))
else:
    for name in sys.argv[1:] or SHAPES:
        print(measure(name), flush=True)
