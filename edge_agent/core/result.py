"""What a soft sensor says at a tick. `Result` declares each field once, and every output follows `FIELDS`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

from edge_agent.core.records import record
from edge_agent.durations import format_time
from edge_agent.tags import Quality

PROCESS = "process"
UNKNOWN = "unknown"

# How a `Row` says that it has no word, and no time. No number is NaN.
NO_WORD = -1
NO_TIME = -(2**63)


class Word(StrEnum):
    @property
    def code(self) -> int:
        """How a kernel says it. Codes are also stored and published, so a new word goes last."""
        return list(type(self)).index(self)


class Drift(Word):
    OK = "ok"
    ALARM = "alarm"
    SUSPENDED = "suspended"


class BestSource(Word):
    HARD = "hard"
    ESTIMATE = "estimate"
    CORRECTED = "corrected"


class Health(Word):
    """NAMUR NE 107, in the order of DeviceHealthEnumeration in OPC 10000-100."""

    NORMAL = "normal"
    FAILURE = "failure"
    CHECK_FUNCTION = "check_function"
    OFF_SPEC = "off_spec"
    MAINTENANCE_REQUIRED = "maintenance_required"


class ModelHealth(Word):
    FIT = "fit"
    WATCH = "watch"
    RETRAIN = "retrain"


class Concern(Word):
    REFUTED = "the latest reference samples are all far from the estimate"
    ERRORS = "its error against trusted samples has grown since training"
    CORRECTED = "it is right only with a large correction"
    UNCERTAIN = "it is often uncertain: the plant has left the conditions of training"
    COVERAGE = "its interval misses too many trusted samples"
    OLD_EVIDENCE = "the last trusted sample is old"


class Kind(Enum):
    NUMBER = auto()
    TIME = auto()
    WORD = auto()
    TEXT = auto()


class Unit(StrEnum):
    READING = "the target's"  # It also lies in the target's range.
    DIFFERENCE = "the target's, as a difference"
    SUSPECT = "the suspect's"


@dataclass(frozen=True, slots=True)
class Field:
    meaning: str
    unit: Unit | None = None
    quality: str | None = None  # The field that says whether this one can be believed.
    ages: bool = True  # It is withdrawn once the result is too old. The others then tell why there is none.
    metric: str | None = None  # Its name on /metrics, if it is there.
    # These follow from its declaration in `Result`.
    attribute: str = ""
    kind: Kind = Kind.TEXT
    words: Sequence[Any] = ()  # By their codes.
    optional: bool = False

    @property
    def name(self) -> str:
        """The key in JSON and the column in CSV."""
        return self.attribute.removesuffix("_ns")

    @property
    def title(self) -> str:
        """The OPC UA variable and the Sparkplug metric."""
        return self.name.title().replace("_", "")


def _reading(meaning: str, quality: str | None, metric: str | None = None) -> Field:
    return Field(meaning, Unit.READING, quality, metric=metric)


class Result(NamedTuple):
    """One soft sensor at one tick. A number is finite or None, never NaN. A new field goes last, with a default."""

    time_ns: Annotated[int, Field("The time of the tick, in UTC", metric="result_timestamp_seconds")]
    sensor: Annotated[str, Field("The soft sensor's name", ages=False)]
    value: Annotated[float | None, _reading("The estimate; empty while its quality is bad", "quality", "estimate")]
    quality: Annotated[Quality, Field("The quality of the estimate", ages=False, metric="quality")]
    reason: Annotated[str | None, Field("Why the estimate is not good", ages=False)]
    low: Annotated[float | None, _reading("The low end of the 95% interval", "quality", "estimate_low")]
    high: Annotated[float | None, _reading("The high end of the 95% interval", "quality", "estimate_high")]
    hard: Annotated[float | None, _reading("The hard sensor's reading", None, "hard_sensor")]
    drift: Annotated[Drift, Field("The drift judgement; suspended while none is possible", metric="drift")]
    suspect: Annotated[str | None, Field("What is held to be wrong: a tag, process or unknown")]
    model: Annotated[str, Field("The model's id", ages=False)]
    raw: Annotated[float | None, _reading("The estimate before correction by reference samples", "quality")] = None
    residual: Annotated[
        float | None,
        Field("The hard sensor minus the estimate, filtered", Unit.DIFFERENCE, "quality", metric="residual"),
    ] = None
    limit: Annotated[
        float | None,
        Field("The size of residual that raises the drift alarm", Unit.DIFFERENCE, metric="residual_limit"),
    ] = None
    suspect_error: Annotated[float | None, Field("How much too high the suspect reads", Unit.SUSPECT, "quality")] = None
    suspect_since_ns: Annotated[int | None, Field("When the suspect's error began")] = None
    best: Annotated[
        float | None, _reading("The hard sensor while it is healthy, and otherwise the estimate", "best_quality")
    ] = None
    best_quality: Annotated[Quality, Field("The quality of the best value", ages=False)] = Quality.BAD
    best_source: Annotated[BestSource | None, Field("Where the best value comes from", ages=False)] = None
    health: Annotated[Health, Field("The NAMUR NE 107 status of the measuring point", ages=False)] = Health.FAILURE
    gain: Annotated[
        float | None, Field("The hard sensor over the true value, filtered: 0.95 when it reads 5% low", metric="gain")
    ] = None
    corrected: Annotated[
        float | None, _reading("The hard sensor with its drift taken out", "corrected_quality", "corrected")
    ] = None
    due_ns: Annotated[
        int | None, Field("When the drift is expected to reach its limit", metric="due_timestamp_seconds")
    ] = None
    model_health: Annotated[
        ModelHealth | None, Field("Whether the model is still fit for its job", metric="model_health")
    ] = None
    corrected_quality: Annotated[
        Quality, Field("The quality of the corrected value", ages=False, metric="corrected_quality")
    ] = Quality.BAD
    model_concern: Annotated[Concern | None, Field("Why the model is not `fit`")] = None
    reference_rmse: Annotated[
        float | None, Field("The error against the latest trusted samples", Unit.DIFFERENCE, metric="reference_rmse")
    ] = None
    reference_coverage: Annotated[
        float | None, Field("The share of those samples that lay in the interval", metric="reference_coverage")
    ] = None
    good_share: Annotated[
        float | None, Field("The share of about the last week's estimates that were good", metric="good_share")
    ] = None

    @classmethod
    def absent(cls, time_ns: int, sensor: str, model: str, reason: str, drift: Drift = Drift.SUSPENDED) -> "Result":
        """What is shown while there is no current result."""
        return cls(time_ns, sensor, None, Quality.BAD, reason, None, None, None, drift, None, model)

    def fields(self) -> dict[str, str | float | None]:
        """The published form: the keys of an MQTT message and the columns of a replay."""
        published: dict[str, Any] = BLANK_FIELDS.copy()
        published.update(zip(BLANK_FIELDS, self))  # noqa: B905
        for name in TIME_FIELDS:
            if (time_ns := published[name]) is not None:
                published[name] = format_time(time_ns)
        for name in QUALITY_FIELDS:
            published[name] = published[name].label
        return published


@record
class Row:
    """A result as the tick writes it. A word is its code: its place in `Field.words`."""

    value: float
    quality: int
    low: float
    high: float
    hard: float
    drift: int
    suspect: int  # An input's index, or a `Suspect`.
    raw: float
    residual: float
    limit: float
    suspect_error: float
    suspect_since_ns: int
    best: float
    best_quality: int
    best_source: int
    health: int
    gain: float
    corrected: float
    due_ns: int
    model_health: int
    corrected_quality: int
    model_concern: int
    reference_rmse: float
    reference_coverage: float
    good_share: float
    # These are not published as they are.
    why: int  # A `Why`.
    why_tag: int
    conditions: int  # A bit for each alarm's `Cause`, and the bits in `tick.codes`.


def _field(attribute: str, annotation: Any) -> Field:
    declared, field = get_args(annotation)
    base, *optional = get_args(declared) or (declared,)
    words = tuple(base) if issubclass(base, Enum) else ()
    kind = Kind.WORD if words else {int: Kind.TIME, float: Kind.NUMBER, str: Kind.TEXT}[base]
    complete: Field = replace(field, attribute=attribute, kind=kind, words=words, optional=bool(optional))
    return complete


FIELDS = tuple(_field(*declared) for declared in get_type_hints(Result, include_extras=True).items())

BLANK_FIELDS = dict.fromkeys(field.name for field in FIELDS)  # A copy is quicker than a new dict that must grow.
TIME_FIELDS = tuple(field.name for field in FIELDS if field.kind is Kind.TIME)
QUALITY_FIELDS = tuple(field.name for field in FIELDS if field.words == tuple(Quality))


def spelt(word: Word | Quality) -> str:
    return word.label if isinstance(word, Quality) else word.value
