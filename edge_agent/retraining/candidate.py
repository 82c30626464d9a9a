"""A sensor's next model, and how it compares with the one in service on ticks that neither was fitted to.

The latest readings are held back. The model that is scored on them is the very one that goes into shadow.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_agent.agent.state.store import AUDIT_FILE
from edge_agent.core.model.model import Model
from edge_agent.core.settings import OTHER_INPUTS, SensorSettings
from edge_agent.core.shadow import COMPARABLE, ShadowScore
from edge_agent.core.tick.codes import Why
from edge_agent.durations import format_time, to_ns
from edge_agent.errors import InputError
from edge_agent.historian.table import Table
from edge_agent.historian.writing.export import Selection, recorded_table, recording
from edge_agent.kernels import Flags, Floats
from edge_agent.numbers import format_amount, format_number
from edge_agent.phrases import counted
from edge_agent.retraining.evidence import gather
from edge_agent.retraining.lesson import lesson
from edge_agent.retraining.trial import Trial, run_trial
from edge_agent.retraining.trust import FEWEST_REFERENCES, Trust, judge
from edge_agent.storage.audit import read_audit
from edge_agent.storage.model_file import identify
from edge_agent.storage.recorder.reader import LATEST_NS
from edge_agent.training.fit.fitting import Progress
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.prepare.periods import read_condition, ticks_within
from edge_agent.training.saved import options_of
from edge_agent.training.sensor_error.yardstick import spread
from edge_agent.training.train import train

USUAL_TICKS = 3_000_000  # The latest so many, which take about a gigabyte of memory to train on.
FEWEST_READINGS, FEWEST_SAMPLES = 300, 60
_HELD_SHARE = 0.15  # Of the readings since the plant changed, or of all.
_SHORTEST_CHANGE_SHARE = 0.2  # Of the fewest readings. Anything shorter is no change yet.
_NARROW_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Request:
    start_ns: int | None = None
    end_ns: int = LATEST_NS
    method: Method | None = None
    exclude: Sequence[str] = ()
    calibrated_ns: Sequence[int] = ()
    as_read: bool = False
    time_zone: str | None = None


class Candidate(NamedTuple):
    model: Model
    score: ShadowScore
    scored_from_ns: int


class _Fit(NamedTuple):
    model: Model
    first: int
    trial: Trial  # From where the held-back ticks begin, less a warm-up.
    account: str


def retrain(
    settings: SensorSettings,
    state_dir: Path,
    same_hard_sensor: Collection[str],
    request: Request,
    tell: Callable[[str], None],
    progress: Progress = lambda step, done: None,
) -> Candidate:
    """`settings` has the model in service. Raises InputError, with what to supply, if no sound one can be made."""
    progress("Reading the recorder", 0.0)
    settings, options = replace(settings, shadow=None), options_of(settings.model, request.method)
    options = replace(options, as_read=options.as_read or request.as_read)
    table, trust, in_service = _history(settings, options, state_dir, same_hard_sensor, request, tell)
    sparse = settings.model.calibration.sparse_target or settings.hard_sensor is None
    fewest = FEWEST_SAMPLES if sparse else FEWEST_READINGS
    onset = trust.onset(int(_SHORTEST_CHANGE_SHARE * fewest))
    # A blockage or a failed input that has passed must not become normal.
    trust = trust.without(trust.upset & (np.arange(len(table)) < (len(table) if onset is None else onset)))
    latest = np.flatnonzero(trust.usable(onset or 0))
    if len(latest) < fewest:
        raise InputError(_too_little(table, settings, trust, onset, len(latest), fewest))
    if onset is not None:
        tell(
            f"Since {_time(table, onset)} the model in service has mostly been uncertain or far from the readings. The"
            " new one takes that period as normal, so make sure that it is no blockage and no faulty input."
        )

    # After a change, the history before it may help or mislead. Both are tried, and further ticks decide.
    firsts = [0] if not onset or trust.usable(0, onset).sum() < fewest / 2 else [onset, 0]
    cut, scored_from = (int(latest[int((1 - shares * _HELD_SHARE) * len(latest))]) for shares in (len(firsts), 1))
    fits, refusals = [], []
    for first in firsts:
        try:
            fits.append(_fit(table, settings, options, trust, slice(first, cut), progress))
        except InputError as refusal:
            refusals.append(refusal)
    if not fits:
        raise InputError(f"{refusals[0]}\nFor an option that retrain lacks, use `export` and then `train`.")
    truth = np.where(trust.right, trust.readings, np.where(trust.usable(), trust.readings - trust.errors, np.nan))
    chosen = min(fits, key=lambda fit: _miss(fit.trial, truth, slice(cut, scored_from)))
    if chosen.first:
        tell("The history before that is left out: it did not make the model better.")
    tell(chosen.account)
    for warning in (*chosen.model.card["warnings"], *_narrower(settings.model, chosen.model)):
        tell(f"Warning: {warning}")

    if fitted := settings.model.card.get("data", {}).get("last_time"):
        after_fitted = int(np.searchsorted(table.time_ns, to_ns(datetime.fromisoformat(fitted)), "right"))
        # History that is dated after all that was recorded is another plant's, or a simulated one.
        scored_from = max(scored_from, after_fitted if after_fitted < len(table) else 0)
    score = _compare(table, trust, ShadowScore(settings.model.id, chosen.model.id), in_service, chosen, scored_from)
    return Candidate(chosen.model, score, int(table.time_ns[scored_from]))


def _history(
    settings: SensorSettings,
    options: TrainOptions,
    state_dir: Path,
    same_hard_sensor: Collection[str],
    request: Request,
    tell: Callable[[str], None],
) -> tuple[Table, Trust, Trial]:
    model = settings.model
    named = (read_condition(condition)[0] for condition in options.running_when)
    conditions = [settings.tag_of(name) for name in named if name != model.target]
    # Where inputs are mapped one by one, a tag that merely has the model's name for something is likely a sister's.
    by_name = OTHER_INPUTS in settings.input_tags or not settings.input_tags
    with recording(state_dir) as reader:
        last_ns = min((reader.span_ns() or (0, 0))[1], request.end_ns)
        start_ns = max(last_ns - USUAL_TICKS * model.period_ns, 0) if request.start_ns is None else request.start_ns
        tags = dict.fromkeys((*settings.all_tags(), *(conditions if by_name else ())))
        table, notes = recorded_table(reader, Selection(start_ns, request.end_ns), model.period_ns, tags)
        marks = reader.exclusions(start_ns, request.end_ns)
    if missing := [tag for tag in settings.all_tags() if tag not in table.tags]:
        raise InputError(f'The tag "{missing[0]}" was not recorded in that time. Let the agent run with it first.')
    try:
        evidence = gather(table, settings, read_audit(state_dir / AUDIT_FILE), same_hard_sensor, request.calibrated_ns)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Run this with sudo.") from None

    span = f"{_time(table, 0)} to {_time(table, -1)}"
    if outside := [time_ns for time_ns in request.calibrated_ns if not table.time_ns[0] <= time_ns <= last_ns]:
        raise InputError(f"--calibrated {format_time(outside[0])} is outside the history, which runs from {span}.")
    found = (
        f"{counted(len(evidence.samples), 'reference sample')} and {counted(len(evidence.calibrated), 'calibration')}"
    )
    notes.insert(0, f"Read {counted(len(table), 'tick')} from {span}, with {found}.")
    if evidence.reset_ns > table.time_ns[0]:
        notes.append(f"Those from before {format_time(evidence.reset_ns)}, when learning was reset, are not used.")
    if not settings.running_when:
        notes += (
            f'"{tag}" is not recorded for this sensor, so its running condition is dropped.'
            for tag in {*conditions} - {*table.tags}
        )
    for note in notes:
        tell(note)

    taught = run_trial(settings, table, evidence)
    untaught = run_trial(settings, table, None) if evidence.samples or len(evidence.calibrated) else taught
    trust = judge(table, settings, evidence, marks, (taught.rows, untaught.rows), as_read=request.as_read)
    for period in request.exclude:
        trust = trust.without(ticks_within(table, period, request.time_zone))
    return table, trust, taught


def _fit(
    table: Table, settings: SensorSettings, options: TrainOptions, trust: Trust, part: slice, progress: Progress
) -> _Fit:
    usable = trust.usable(part.start, part.stop)
    if usable.sum() < FEWEST_SAMPLES / 2:
        raise InputError(
            f"The evidence is all in the latest ticks, which are held back to score the model. {_remedy(settings)}"
        )
    trained = train(*lesson(table, settings, options, trust, part, usable), progress)
    model, history = identify(trained.model), trained.validation.history
    assert history is not None
    vouched = (trust.doubted & usable)[part]
    _require_no_drift(settings, history.target, np.where(vouched, trust.evidence.references[part], np.nan), trust.limit)

    data = model.card["data"]
    account = f"Trained on {counted(data['fitted_rows'], 'reading')} from {data['first_time']} to {data['last_time']}."
    if share := vouched[np.isfinite(history.target)].mean():
        account += f" In {share:.1%} the hard sensor was in doubt, and was corrected by references or calibrations."
    if count := int((np.isfinite(trust.readings) & ~usable)[part].sum()):
        account += f" Left out {count:,} in which it was in doubt, with nothing to vouch for it."
    # It starts as it will in shadow: warm, and with no sample learnt.
    first = max(part.stop - 2 * model.warm_up_ticks - 4 * model.calibration.filter_ticks, 0)
    return _Fit(model, part.start, run_trial(replace(settings, model=model), table, trust.evidence, first), account)


def _require_no_drift(settings: SensorSettings, learnt: Floats, references: Floats, limit: float) -> None:
    """Training tells the sensor's error from a change of the plant by likelihood, so its result is checked."""
    errors = (learnt - references)[np.isfinite(learnt - references)]
    for some in (errors, errors[-len(errors) // 3 :]):
        if len(some) >= FEWEST_REFERENCES:
            left = abs(float(np.median(some)))
            if left > max(limit, 3 * spread(some) / np.sqrt(len(some))):
                unit = settings.model.units.get(settings.model.target)
                raise InputError(
                    f'The error of "{settings.hard_sensor}" could not be taken out: {format_amount(left, unit, 3)} is'
                    f" left against the reference samples. {_remedy(settings)}"
                )


def _miss(trial: Trial, truth: Floats, part: slice) -> float:
    """The mean error over some ticks of the table. Having no estimate counts as the worst."""
    first = len(truth) - len(trial.rows)
    errors = np.abs(trial.rows["value"][part.start - first : part.stop - first] - truth[part])
    return float(np.nanmean(errors)) if np.isfinite(errors).any() else np.inf


def _compare(table: Table, trust: Trust, score: ShadowScore, in_service: Trial, fit: _Fit, first: int) -> ShadowScore:
    score.ticks = len(table) - first
    old, new = in_service.rows[-score.ticks :], fit.trial.rows[-score.ticks :]
    score.good_ticks, score.candidate_good_ticks = (int((rows["why"] == Why.GOOD).sum()) for rows in (old, new))
    # With no hard sensor the readings are the samples, which count once.
    right: Flags = trust.right & (trust.readings != trust.evidence.references)
    both = right[first:] & np.isin(old["why"], list(COMPARABLE)) & np.isin(new["why"], list(COMPARABLE))
    for errors in zip(*((trust.readings[first:] - rows["value"])[both].tolist() for rows in (old, new)), strict=True):
        score.add_reading(*errors)
    for sample, scored in fit.trial.scored.items():
        if sample.taken_ns >= table.time_ns[first] and sample in in_service.scored:
            score.add_sample(in_service.scored[sample], scored)
    return score


def _narrower(old: Model, new: Model) -> list[str]:
    ranges = [(model.calibration.target_low, model.calibration.target_high) for model in (new, old)]
    if np.ptp(ranges[0]) >= _NARROW_SHARE * np.ptp(ranges[1]):
        return []
    seen, known = (" to ".join(format_number(end, 4) for end in ends) for ends in ranges)
    return [
        f'It has seen "{new.target}" only from {seen}, and the model in service from {known}. It will be uncertain at'
        " other loads: retrain once they have been recorded."
    ]


def _too_little(table: Table, settings: SensorSettings, trust: Trust, onset: int | None, have: int, need: int) -> str:
    since = "" if onset is None else f" since the model stopped fitting at {_time(table, onset)}"
    what = f'readings of "{settings.hard_sensor}"' if settings.hard_sensor else "reference samples"
    text = f"Too little history: there are {have:,} usable {what}{since}, and retraining needs {need}."
    earlier = ""
    if onset is not None and trust.usable(0, onset).sum() >= need:
        earlier = f" To learn only the time before, retrain up to {_time(table, onset)}."
    if doubted := int((np.isfinite(trust.readings) & ~trust.usable(onset or 0))[onset:].sum()):
        return (
            f"{text} In {doubted:,} more it disagrees with the estimate, and nothing shows whether it has drifted or"
            f" the plant has changed. {_remedy(settings)}{earlier}"
        )
    if settings.hard_sensor is None:
        return (
            f'{text} Enter more, or if an instrument measures "{settings.model.target}", make its tag the sensor\'s'
            f" hard_sensor and reload.{earlier}"
        )
    return f"{text} Let the agent record for longer.{earlier}"


def _remedy(settings: SensorSettings) -> str:
    return (
        f"Enter at least {FEWEST_REFERENCES + 2} reference samples, spread over the loads, or calibrate"
        f' "{settings.hard_sensor}" and let it run. Then retrain.'
    )


def _time(table: Table, tick: int) -> str:
    return format_time(int(table.time_ns[tick]))
