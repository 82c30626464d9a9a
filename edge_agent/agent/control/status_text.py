"""The agent's status in words, for someone who has just been woken: the verdict, then what to act on, then figures."""

import shlex
import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import typer

from edge_agent.errors import InputError, did_you_mean
from edge_agent.numbers import format_amount, format_number
from edge_agent.phrases import columns, comparison, counted, natural_order

Fields = Mapping[str, Any]

MOST_ALARMS = 5
MOST_TROUBLES = 10
MOST_UNITS = 10
MOST_ROWS = 20
MOST_ROWS_EXPLAINED = 5

_STATES = {
    "active": "ACTIVE, not acknowledged",
    "acknowledged": "active, acknowledged",
    "returned": "back to normal, not acknowledged",
    "suppressed": "suppressed while stopped or under maintenance",
    "shelved": "shelved",
    "normal": "normal",
}


def render(status: Fields, config: Path, *, everything: bool = False) -> str:
    most = None if everything else MOST_ROWS
    sensors = status["sensors"]
    if any(map(_unit, sensors)):
        sensors = sorted(sensors, key=_by_unit)
    alarms = [alarm for sensor in sensors for alarm in sensor["alarms"]]
    alarms.sort(key=lambda alarm: (list(_STATES).index(alarm["state"]), -alarm["severity"]))
    down = [f'The connection "{name}" is down: {fault}' for name, fault in status["links"].items() if fault]
    warnings = status["warnings"] if status["ticking"] else ["Ticks are overdue.", *status["warnings"]]
    troubles = [*down, *warnings]
    if not everything and len(down) > MOST_TROUBLES:
        down[MOST_TROUBLES:] = [f"And {len(down) - MOST_TROUBLES:,} more connections; --all lists them."]
    parts = [
        [_verdict(status, troubles)],
        # A lost connection is the cause of the alarms that follow it.
        ["Troubles", *(_wrapped(trouble, "  - ") for trouble in (*down, *warnings))] if troubles else [],
        list(_alarms(alarms, None if everything else MOST_ALARMS, shlex.quote(str(config)))),
        list(_units(sensors, None if everything else MOST_UNITS)) if len(sensors) > MOST_ROWS else [],
        list(_sensors(sensors, most)),
        list(_footer(status, everything)),
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)


def of_unit(status: Fields, unit: str) -> dict[str, Any]:
    """With the sensors of that plant unit alone."""
    if not (sensors := [sensor for sensor in status["sensors"] if _unit(sensor) == unit]):
        known = sorted(set(map(_unit, status["sensors"])) - {""}, key=natural_order)
        raise InputError(f'There is no plant unit "{unit}". {did_you_mean(unit, known)}')
    return {**status, "sensors": sensors, "plant_unit": unit}


def alarm_heading(alarm: Fields) -> str:
    state = _STATES[alarm["state"]]
    if alarm["shelved_until"]:
        state += f" until {local_time(alarm['shelved_until'])}"
    return f"{alarm['sensor']} {alarm['cause']}: {state}"


def figure(number: float | None) -> str:
    return "-" if number is None else format_number(number)


def local_time(utc: str) -> str:
    moment = datetime.fromisoformat(utc).astimezone()
    return moment.strftime("%H:%M:%S %Z" if moment.date() == datetime.now().date() else "%Y-%m-%d %H:%M %Z")


def _unit(sensor: Fields) -> str:
    return sensor.get("plant_unit") or ""  # An agent that has not been restarted since an upgrade sends none.


def _by_unit(sensor: Fields) -> tuple[Any, ...]:
    return not _unit(sensor), natural_order(_unit(sensor)), natural_order(sensor["name"])


def _verdict(status: Fields, troubles: Sequence[str]) -> str:
    found = _concerns(status["sensors"]) + ([counted(len(troubles), "trouble")] if troubles else [])
    name = status["name"] + (f", unit {_escaped(_unit(status))}" if _unit(status) else "")
    return typer.style(f"{name}: {', '.join(found) or 'all is well'}.", bold=True)


def _concerns(sensors: Sequence[Fields]) -> list[str]:
    qualities = [_quality(sensor) for sensor in sensors]
    states = [alarm["state"] for sensor in sensors for alarm in sensor["alarms"]]
    counts = (
        (states.count("active") + states.count("acknowledged"), "active alarm{s}"),
        (states.count("returned"), "past alarm{s} to acknowledge"),
        (states.count("shelved"), "shelved alarm{s}"),
        (qualities.count("bad") + qualities.count("-"), "sensor{s} with no estimate"),
        (qualities.count("uncertain"), "uncertain sensor{s}"),
        (sum(bool(sensor["maintenance_until"]) for sensor in sensors), "under maintenance"),
        (sum((one["result"] or {}).get("model_health") == "retrain" for one in sensors), "to retrain"),
    )
    return [f"{count:,} {what.format(s='' if count == 1 else 's')}" for count, what in counts if count]


def _urgency(sensor: Fields) -> tuple[bool, ...]:
    """The most urgent sorts first."""
    is_active = any(alarm["state"] in ("active", "acknowledged") for alarm in sensor["alarms"])
    return not is_active, _quality(sensor) in ("good", "uncertain"), _quality(sensor) == "good", not sensor["alarms"]


def _units(sensors: Sequence[Fields], most: int | None) -> Iterator[str]:
    """A line for each unit that needs attention. The sensors are in the order of their units."""
    groups = {unit: list(own) for unit, own in groupby(sensors, _unit) if unit}
    concerns = {unit: found for unit, own in groups.items() if (found := _concerns(own))}
    shown = set(sorted(concerns, key=lambda unit: min(map(_urgency, groups[unit])))[:most])
    if groups:
        yield f"Units: {len(groups) - len(concerns):,} of {len(groups):,} are well."
    yield from columns(
        [(f"  {_escaped(unit)}", ", ".join(concerns[unit])) for unit in sorted(shown, key=natural_order)]
    )
    if len(concerns) > len(shown):
        yield f"  And {len(concerns) - len(shown):,} more, none worse than these; --unit NAME shows one."


def _alarms(alarms: Sequence[Fields], most: int | None, config: str) -> Iterator[str]:
    """Unless all are wanted, those that a lost connection caused are one entry, told by the most urgent."""
    entries: dict[object, list[Fields]] = {}
    for place, alarm in enumerate(alarms):
        entries.setdefault((most and not alarm["shelved_until"] and alarm.get("link")) or place, []).append(alarm)
    if alarms:
        yield "Alarms"
    for alarm, *others in list(entries.values())[:most]:
        heading, which = alarm_heading(alarm), f"{alarm['sensor']} {alarm['cause']}"
        if others:
            heading = f'{len(others) + 1:,} alarms from the loss of "{alarm["link"]}": {_STATES[alarm["state"]]}'
            which = f"--link {shlex.quote(alarm['link'])}"
        raised = f" (raised {local_time(alarm['raised'])})" if alarm["raised"] and alarm["active"] else ""
        yield typer.style(f"  {heading}{raised}", fg="red" if alarm["state"] == "active" else None)
        if alarm["message"] and not others and (alarm["active"] or not alarm["acknowledged"]):
            yield _wrapped(alarm["message"], "    ")
        if alarm["user"]:
            # An alarm keeps its user through the agent's own later events.
            done = alarm["event"].capitalize() if alarm["event"] in ("acknowledged", "shelved") else "Last handled"
            comment = f": {alarm['comment']}" if alarm["comment"] else ""
            yield _wrapped(f"{done} by {alarm['user']}{comment}", "    ")
        if alarm["state"] in ("active", "returned"):
            yield f"    To acknowledge: edge-agent ack {config} {which}"
    if most and len(entries) > most:
        yield f"  And {len(entries) - most:,} more; `status --all` lists them, and `ack --all` acknowledges all."


def _sensors(sensors: Sequence[Fields], most: int | None) -> Iterator[str]:
    has_units, explained = any(map(_unit, sensors)), sensors
    listed = list(sensors)
    if most and len(listed) > most:
        listed = sorted(sensors, key=lambda one: (*_urgency(one), not any(_notes(one))))[:most]
        explained = listed[:MOST_ROWS_EXPLAINED]
        listed.sort(key=lambda one: _by_unit(one) if has_units else ())
    rows: list[Sequence[str]] = [("Unit", "Sensor", "Quality", "Estimate", "95% interval", "Hard", "Drift", "Suspect")]
    for unit, own in groupby(listed, _unit):
        rows += [("" if place else _escaped(unit) or "-", *_row(sensor)) for place, sensor in enumerate(own)]
    heading, *lines = columns([row if has_units else row[1:] for row in rows])
    yield heading
    notes = {sensor["name"]: _notes(sensor) for sensor in explained}
    for line, sensor in zip(lines, listed, strict=True):
        yield line
        yield from (_wrapped(note, "    ") for note in notes.get(sensor["name"], ()))
    if len(sensors) > len(listed):
        yield f"And {len(sensors) - len(listed):,} more, none worse than these; --all lists them."


def _quality(sensor: Fields) -> str:
    return str(sensor["result"]["quality"]) if sensor["result"] else "-"


def _row(sensor: Fields) -> tuple[str, ...]:
    if not (result := sensor["result"]):
        return sensor["name"], *"------"
    estimated = result["value"] is not None
    cells = (
        sensor["name"],
        result["quality"] if estimated else "BAD",
        format_amount(result["value"], sensor["unit"]) if estimated else "-",
        "-" if result["low"] is None else f"{figure(result['low'])} to {figure(result['high'])}",
        figure(result["hard"]),
        "-" if not sensor["hard_sensor"] else "ALARM" if result["drift"] == "alarm" else result["drift"],
        result["suspect"] or "-",
    )
    return tuple(map(_escaped, cells))


def _notes(sensor: Fields) -> Iterator[str]:
    if not sensor["result"]:
        yield "Waiting for its first tick."
    elif sensor["result"]["reason"]:
        yield f"Why: {sensor['result']['reason']}"
    yield from _correction(sensor["result"] or {}, sensor["unit"])
    if sensor["maintenance_until"]:
        yield f"Under maintenance until {local_time(sensor['maintenance_until'])}."
    if sensor["bias"]:
        yield f"Corrected by {sensor['bias']:+.3g} from trusted samples."
    if (learnt := sensor["learnt"]) and learnt["trusted_until"]:
        yield f"Learning from the calibrated hard sensor until {local_time(learnt['trusted_until'])}."
    if (result := sensor["result"]) and (result["model_concern"] or result["reference_rmse"] is not None):
        yield model_health(result, sensor["unit"])
    if sensor["model"] != sensor["configured_model"]:
        yield f"Model {sensor['model']} was chosen by an operator. The config has {sensor['configured_model']}."
    if shadow := sensor["shadow"]:
        yield f"Shadow {shadow['model']} has {comparison(shadow)}."


def model_health(result: Fields, unit: str | None) -> str:
    text = f"Model health is {result['model_health']}" + (
        f": {concern}." if (concern := result["model_concern"]) else "."
    )
    if result["reference_rmse"] is not None:
        error, covered = format_amount(result["reference_rmse"], unit, 3), result["reference_coverage"]
        text += f" Against trusted samples its RMSE is {error}, and its interval held {covered:.0%}."
    return text + ("" if result["good_share"] is None else f" It was good {result['good_share']:.0%} of the time.")


def _correction(result: Fields, unit: str | None) -> Iterator[str]:
    """The present size of a drift, which an alarm's text does not follow. A sound sensor needs no word."""
    gain, corrected, due = (result.get(name) for name in ("gain", "corrected", "due"))
    if gain is not None and (due or result["drift"] == "alarm" or corrected != result["hard"]):
        yield f"The hard sensor now reads {abs(gain - 1):.1%} {'high' if gain > 1 else 'low'} (gain {gain:.3f})."
    if corrected is not None and corrected != result["hard"]:
        yield f"With its drift taken out it reads {format_amount(corrected, unit)} ({result['corrected_quality']})."
    if due:
        tense = "is expected to reach" if due > result["time"] else "reached"
        yield f"By its trend, the drift {tense} its limit at {local_time(due)}."


def _footer(status: Fields, everything: bool) -> Iterator[str]:
    counters = status["counters"]
    yield (
        f"As of {local_time(status['time'])}. Running since {local_time(status['started'])} as process {status['pid']}:"
        f" {counters['ticks_total']:,} ticks, {counters['ticks_missed_total']:,} missed."
    )
    waiting = sum(count for name, count in counters.items() if name.endswith("_backlog"))
    if waiting > 2 * len(status["sensors"]) and not _unit(status):  # More than is on its way at any moment.
        yield f"{waiting:,} messages are stored until the broker has them."
    if everything:
        yield from (f"  {name} {figure(count)}" for name, count in sorted(counters.items()))


def _wrapped(text: str, lead: str) -> str:
    width = max(40, min(shutil.get_terminal_size().columns, 110))
    indent = " " * len(lead)
    return "\n".join(
        textwrap.fill(
            _escaped(line),
            width,
            initial_indent=indent if number else lead,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for number, line in enumerate(text.split("\n"))
    )


def _escaped(text: str) -> str:
    """A tag's name or a server's words must not steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
