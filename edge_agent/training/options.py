"""What an engineer may decide about training. Everything left as None is decided by validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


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


@dataclass(frozen=True, slots=True)
class TrainOptions:
    target: str
    inputs: tuple[str, ...] | None = None  # None takes every other tag that is fit to be one.
    method: Method = Method.AUTO
    seed: int = 0
    units: Mapping[str, str] = field(default_factory=dict)  # Added to the table's own.
    roles: tuple[str, ...] = ()  # ROLE=TAG[:UNIT]
    running_when: tuple[str, ...] = ()  # Conditions that must all hold, such as "mill_current > 10".
    exclude: tuple[str, ...] = ()  # Periods START..END in which the target is not to be trusted.
    time_zone: str | None = None  # Of those periods, where they carry no offset.
    target_delay_ns: int = 0  # How long after it was taken each sample of the target was logged.
    centres: int | None = None
    spreads: Spreads = Spreads.TWO_GENE
    linear_term: bool = False  # Fit a named RBF method to what the linear model leaves.
    current_inputs: bool = False  # Do not let a named RBF method read the linear model's estimate.
    hidden: int | None = None
    spike_guard: bool = True
