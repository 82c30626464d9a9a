"""What an engineer may decide about training. Everything left as None is decided by validation.

A field marked with `Option` is an option of `edge-agent train` and a keyword of `SoftSensor.fit`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from edge_agent.errors import InputError
from edge_agent.keywords import Option, flag


class Method(StrEnum):
    AUTO = "auto"
    SA_RBF = "sa-rbf"
    EF_RBF = "ef-rbf"
    RI_RBF = "ri-rbf"
    ELMAN = "elman"
    IMPROVED_ELMAN = "improved-elman"
    MANIFOLD_ELMAN = "manifold-elman"
    LINEAR = "linear"


class Spreads(StrEnum):
    """How `sa-rbf` finds its spreads."""

    TWO_GENE = "two-gene"
    FOUR_GENE = "four-gene"
    PUBLISHED = "published"


_RBF_METHODS = (Method.SA_RBF, Method.EF_RBF, Method.RI_RBF)
ONLY_WITH = {
    "centres": (*_RBF_METHODS, Method.AUTO),
    "spreads": (Method.SA_RBF,),
    "linear_term": _RBF_METHODS,
    "current_inputs": _RBF_METHODS,
    "hidden": (Method.ELMAN, Method.IMPROVED_ELMAN, Method.MANIFOLD_ELMAN, Method.AUTO),
}


def _read_units(texts: tuple[str, ...]) -> dict[str, str]:
    units = {}
    for written in texts:
        tag, _, unit = (part.strip() for part in written.rpartition("="))
        if not tag or not unit:
            raise InputError(f"--unit {written}: write TAG=UNIT, such as air_flow=t/h.")
        units[tag] = unit
    return units


def _read_limits(written: str) -> tuple[float, float]:
    first, dots, last = (part.strip() for part in written.partition(".."))
    try:
        low, high = float(first or "-inf"), float(last or "inf")
    except ValueError:
        low = high = math.nan
    # In "0...5" the third dot could belong to either end.
    if not dots or "..." in written or not (first or last) or not low < high:
        raise InputError(
            f"--limits {written}: write LOW..HIGH with the lower number first, such as 0..100, 0.. or ..1."
        )
    return low, high


@dataclass(frozen=True, slots=True)
class TrainOptions:
    target: Annotated[str, Option("TAG", "The tag to estimate: a hard sensor or a lab value.")] = ""
    inputs: Annotated[
        tuple[str, ...] | None,
        Option("A,B", "Inputs to keep, or globs such as 'MILL_A*' to choose from. Default: chosen from all tags."),
    ] = None
    drop: Annotated[tuple[str, ...], Option("A,B", "Tags that must not be inputs, by name or glob.")] = ()
    method: Annotated[Method, Option(None, "auto averages the networks that validate well.")] = Method.AUTO
    seed: Annotated[int, Option("N", "The same seed, the same model.", limits=(0, 2**32 - 1))] = 0
    units: Annotated[
        Mapping[str, str],
        Option("TAG=UNIT", "A unit that the history lacks. May be repeated.", "unit", parse=_read_units),
    ] = field(default_factory=dict)
    roles: Annotated[
        tuple[str, ...],
        Option(
            "ROLE=TAG[:UNIT]",
            "A tag's part in a mill, for derived inputs: inlet_temperature, outlet_temperature, hot_air_temperature,"
            " cold_air_temperature, inlet_pressure, outlet_pressure, differential_pressure or coal_feed."
            " May be repeated.",
            "role",
        ),
    ] = ()
    calc: Annotated[
        tuple[str, ...],
        Option(
            "NAME=EXPRESSION",
            'An input calculated from tags, such as "head = sqrt(mill_dp)". It may use + - * / **, brackets, sqrt,'
            " log, abs, min and max. May be repeated.",
        ),
    ] = ()
    running_when: Annotated[
        tuple[str, ...], Option("CONDITION", 'Learn only while "mill_current above 10". May be repeated.')
    ] = ()
    exclude: Annotated[
        tuple[str, ...],
        Option("START..END", "A period with a fault or wrong readings, as in 2026-03-01..2026-03-04. May be repeated."),
    ] = ()
    reference: Annotated[
        str | None, Option("TAG", "Occasional true measurements of the target, such as traverses. Never an input.")
    ] = None
    reference_delay_ns: Annotated[int, Option("DURATION", "How long after it is taken a reference is logged.")] = 0
    calibrated: Annotated[
        tuple[str, ...],
        Option("TIME", "When the hard sensor was cleaned or calibrated, such as 2026-03-14T08:00. May be repeated."),
    ] = ()
    as_read: Annotated[bool, Option(None, "Take the target as true throughout, and look for no drift in it.")] = False
    time_zone: str | None = None  # Of those periods and times, where they carry no offset.
    target_delay_ns: Annotated[int, Option("DURATION", "How long after a lab sample is taken its value is logged.")] = 0
    limits: Annotated[
        tuple[float, float],
        Option("LOW..HIGH", "The target's physical range. Either end may be left out.", parse=_read_limits),
    ] = (-math.inf, math.inf)
    like: Annotated[
        Path | None, Option("MODEL", "Carry a sister unit's model over. The target and options default to its own.")
    ] = None
    rename: Annotated[
        tuple[str, ...],
        Option("OLD=NEW", "With --like, this unit's name for a tag, or many: 'MILL_A*=MILL_B*'. May be repeated."),
    ] = ()
    centres: Annotated[int | None, Option("N", "RBF centres. Default: by validation.", limits=(2, 500))] = None
    spreads: Annotated[Spreads | None, Option(None, "How sa-rbf finds its spreads. Default: two-gene.")] = None
    linear_term: Annotated[bool, Option(None, "Fit an RBF method to what the linear model leaves.")] = False
    current_inputs: Annotated[bool, Option(None, "Give an RBF method the current inputs alone, as its paper does.")] = (
        False
    )
    hidden: Annotated[int | None, Option("N", "Elman nodes. Default: 36.", limits=(1, 256))] = None
    spike_guard: Annotated[bool, Option(None, "Hold back an input's one-tick spikes.")] = True

    def refuse_unused(self) -> None:
        if self.as_read and (self.reference or self.calibrated):
            raise InputError("--as-read turns off the correction that --reference and --calibrated ask for. Remove it.")
        if self.reference_delay_ns and not self.reference:
            raise InputError(
                "--reference-delay has no meaning without --reference. For the target, use --target-delay."
            )
        for name, methods in ONLY_WITH.items():
            if getattr(self, name) and self.method not in methods:
                choices = " or ".join(methods)
                raise InputError(f"{flag(name)} has no meaning for --method {self.method}. Use it with {choices}.")
