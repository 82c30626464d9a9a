"""The demo in a terminal: a live table and trend, or plain lines in a pipe. Colour marks only the abnormal."""

import asyncio
import itertools
import math
from collections.abc import Iterable
from statistics import fmean

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from edge_agent.core.result import Drift, Result
from edge_agent.demo.observations import TREND_TICKS, Observations, Observed
from edge_agent.demo.site import MILL_SENSOR
from edge_agent.tags import Quality

_REFRESH_S = 0.25
_REFRESHES_PER_LINE = 20
_AXIS_WIDTH = 8
_QUALITY_STYLES = {Quality.GOOD: "", Quality.UNCERTAIN: "yellow", Quality.BAD: "bold red"}


async def show(seen: Observations, console: Console) -> None:
    """Until cancelled. Events are printed above the live part, so they stay in the scrollback."""
    if console.is_interactive:
        with Live(console=console, auto_refresh=False) as live:
            while True:
                _print_events(seen, console)
                live.update(panel(seen, console.width, console.height), refresh=True)
                await asyncio.sleep(_REFRESH_S)
    for refresh in itertools.count():
        _print_events(seen, console)
        if refresh % _REFRESHES_PER_LINE == 0:
            for name, observed in seen.sensors.items():
                if observed.results:
                    console.print(Text(f"{seen.clock}  {name}: {_line(observed)}"), soft_wrap=True)
        await asyncio.sleep(_REFRESH_S)


def _print_events(seen: Observations, console: Console) -> None:
    for text, alarm in seen.events:
        console.print(Text(text, style="bold red" if alarm else ""), soft_wrap=not console.is_interactive)
    seen.events.clear()


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _remarks(result: Result) -> list[str]:
    return [text for text in (result.suspect and f"suspect {result.suspect}", result.reason) if text]


def _line(observed: Observed) -> str:
    result = observed.results[-1]
    numbers = (
        f"estimate {_number(result.value)} {observed.unit}, hard sensor {_number(result.hard)},"
        f" true {_number(observed.plant.truth)}"
    )
    return "; ".join([numbers, result.quality.label, f"drift {result.drift}", *_remarks(result)])


def panel(seen: Observations, width: int, height: int) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(seen.clock, no_wrap=True)
    for heading in ("Estimate", "Hard", "True", "Residual"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Quality", min_width=len("uncertain"), no_wrap=True)
    table.add_column("Drift", no_wrap=True)
    notes = []
    for name, observed in seen.sensors.items():
        if not observed.results:
            continue
        result = observed.results[-1]
        table.add_row(
            name,
            f"{_number(result.value)} {observed.unit:3}",
            _number(result.hard),
            _number(observed.plant.truth),
            f"{_number(result.residual)} of {_number(result.limit)}",
            Text(result.quality.label, style=_QUALITY_STYLES[result.quality]),
            Text("ALARM", style="bold white on red") if result.drift is Drift.ALARM else Text(result.drift),
        )
        if remarks := _remarks(result):
            notes.append(f"{name}: {'; '.join(remarks)}")
    lines = [Text(note, no_wrap=True, overflow="ellipsis") for note in [*notes, "", ""][:2]]
    rows = min(14, height - 15 - len(seen.sensors))
    trend = _trend(seen.sensors[MILL_SENSOR], min(width, 120) - _AXIS_WIDTH, rows) if rows >= 4 else []
    return Group(Text(), table, *lines, *trend)


def _trend(observed: Observed, columns: int, rows: int) -> list[Text]:
    """Estimate and hard sensor, each column the mean of its ticks."""
    results = list(observed.results)
    ticks = math.ceil(TREND_TICKS / max(columns, 1))
    spans = [results[start : start + ticks] for start in range(0, len(results), ticks)]
    series = {
        "x": [_mean(result.hard for result in span) for span in spans],
        "•": [_mean(result.value for result in span) for span in spans],
    }
    shown = [value for values in series.values() for value in values if value is not None]
    if not shown:
        return []
    low = math.floor(min(shown))
    step = max(1, math.ceil((max(shown) - low) / (rows - 1)))
    grid = [[" "] * len(spans) for _ in range(rows)]
    for mark, values in series.items():
        for column, value in enumerate(values):
            if value is not None:
                grid[round((value - low) / step)][column] = mark
    title = Text(f"Mill A air flow in {observed.unit}:  • estimate   x hard sensor, where it differs", no_wrap=True)
    return [title, *(Text(f"{low + row * step:5} ┤{''.join(grid[row])}", no_wrap=True) for row in range(rows)[::-1])]


def _mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None
