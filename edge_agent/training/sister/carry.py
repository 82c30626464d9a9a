"""From a parent and a sister's few rows to the sister's model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from edge_agent.core.model.expression import Calculated
from edge_agent.core.model.mechanism import Derived, pack, with_derived
from edge_agent.core.model.model import Model
from edge_agent.errors import InputError
from edge_agent.historian.table import Table
from edge_agent.kernels import Floats
from edge_agent.numbers import format_amount
from edge_agent.training.calibrate.probing import effects
from edge_agent.training.card import build_card
from edge_agent.training.cautions import Caution, Kind, for_card, hiding_drift, kind_of
from edge_agent.training.fit.fitting import Candidate, Fitted, Progress
from edge_agent.training.learners.learner import validate
from edge_agent.training.learners.linear import ridge_learner, usual_feature_sets
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.conditioning import fit_scaling, signals_of
from edge_agent.training.prepare.dataset import Dataset, build_dataset
from edge_agent.training.prepare.left_out import FEWEST_SAMPLES
from edge_agent.training.prepare.proven import proven_part
from edge_agent.training.prepare.record import Record
from edge_agent.training.sister.correction import USUAL_GAIN, USUAL_WEIGHT, Corrected, Correction, fit_correction
from edge_agent.training.sister.limits import Findings, moved_calibration
from edge_agent.training.sister.misfit import refuse_other_inputs, refuse_other_target
from edge_agent.training.sister.parent import Parent, require_tags
from edge_agent.training.sister.transmitters import Shift, fit_shift, reading_through, usual_points, with_derived_shift
from edge_agent.training.train import Trained, Validation, WholeHistory

# The rows span less than this share of the parent's range.
_NARROW_SHARE = 0.25
_OUTGROWN = 0.8
_STRETCHES = 8
# About so many standard deviations of a model's lasting error make its drift limit.
_DRIFT_LIMIT_DEVIATIONS = 5.0


def train_like(
    parent: Parent, table: Table, options: TrainOptions, progress: Progress = lambda step, done: None
) -> Trained:
    """`parent` and `options` are as `inherit` gives them. Raises InputError for a parent that does not fit."""
    with threadpool_limits(1):
        progress("Checking the data", 0.0)
        require_tags(parent, table, options)
        model, dataset = parent.model, _dataset(parent.model, table, options)
        record, raw = _record(dataset), len(dataset.tags)

        progress("Comparing the inputs with the parent's", 0.3)
        shift, shift_doubt = fit_shift(model.calibration, dataset.inputs[record.rows, :raw])
        refuse_other_inputs(model, shift, dataset.inputs[record.rows, :raw])
        recipe, points = pack(model.derived, model.inputs), usual_points(model.calibration)
        whole_shift = with_derived_shift(shift, recipe, points)

        progress("Fitting what differs", 0.5)
        # An input that the parent does without stays so, since its faults are let pass.
        signals = np.flatnonzero(np.append(model.calibration.sensitivity != 0, np.ones(len(model.derived), bool)))
        corrected = fit_correction(
            Correction(reading_through(model.ensemble, whole_shift), signals), dataset.inputs, dataset.target, record
        )
        fitted = _fitted(model, dataset, record, corrected)
        refuse_other_target(model, dataset.target[record.rows], corrected, record.rows)

        progress("Moving the limits", 0.8)
        dataset = proven_part(dataset, table, options)
        found = _findings(model, dataset, record, corrected, shift, shift_doubt, with_derived(recipe, shift.of(points)))
        limits = moved_calibration(model, dataset, found)
        sister = replace(
            model,
            units={**model.units, **dataset.units},
            derived=tuple(_with_moved_ranges(model, whole_shift, dataset.inputs)),
            ensemble=fitted.ensemble,
            calibration=replace(
                limits, target_delay_ns=options.target_delay_ns, lowest=options.limits[0], highest=options.limits[1]
            ),
            id="",
        )
        probed = effects(fitted.ensemble, dataset.inputs, dataset.starts, record.rows)
        card = build_card(table, options, replace(dataset, units=sister.units), fitted, probed, model.warm_up_ticks)
        card = _naming_the_parent(card, parent, whole_shift, found)
        card |= for_card([*dataset.warnings, *_warnings(sister, model, card, dataset, found)])
    rows = fitted.validation_rows
    history = WholeHistory(table.time_ns, dataset.target, fitted.out_of_fold, dataset.sensor_error)
    measured, estimates = dataset.target[rows], fitted.out_of_fold[rows]
    validation = Validation(table.time_ns[rows], table.has_time, measured, estimates, fitted.baselines, history)
    return Trained(replace(sister, card=card), validation)


def _dataset(model: Model, table: Table, options: TrainOptions) -> Dataset:
    """Screened as for any training. A few hours cannot show a sawtooth, so none is looked for unless asked."""
    units = {tag: unit for tag, unit in options.units.items() if tag not in (one.name for one in model.derived)}
    as_read = not (options.reference or options.calibrated)
    dataset = build_dataset(table, replace(options, as_read=as_read, units=units))
    inputs = with_derived(pack(model.derived, model.inputs), dataset.inputs)
    undefined = np.isnan(inputs)
    target = np.where(undefined.any(axis=1), np.nan, dataset.target)
    lost = int(np.isfinite(dataset.target).sum() - np.isfinite(target).sum())
    if np.isfinite(target).sum() < FEWEST_SAMPLES and lost:
        worst = model.derived[int(undefined[:, len(model.inputs) :].sum(axis=0).argmax())]
        raise InputError(f"Too few rows: in {lost:,} of them {worst.undefined_reason}. Check those tags.")
    inputs[undefined.any(axis=1)] = np.nan
    twins = model.ensemble.scaling.twins
    return replace(
        dataset,
        derived=model.derived,
        inputs=inputs,
        target=target,
        twins=np.arange(inputs.shape[1]) if twins is None else twins,
        left_out={**dataset.left_out, **({"a derived input is undefined": lost} if lost else {})},
        # Many a sound tag stands still for a few hours.
        warnings=tuple(warning for warning in dataset.warnings if kind_of(warning) is not Kind.STILL_INPUT),
    )


def _record(dataset: Dataset) -> Record:
    signals = signals_of(fit_scaling(dataset.inputs), dataset.inputs, dataset.starts)
    return Record.of(signals, (dataset.target - np.nanmean(dataset.target)) / np.nanstd(dataset.target), dataset.starts)


def _fitted(model: Model, dataset: Dataset, record: Record, corrected: Corrected) -> Fitted:
    rows, target = record.rolling_rows, dataset.target
    means = np.concatenate(
        [np.full(len(target[fold.ticks]), target[record.fitted_in(fold)].mean()) for fold in record.folds]
    )
    alone = validate(ridge_learner(record, usual_feature_sets(record.signal_count))).estimates
    baselines = {
        "training mean": means[rows],
        "the parent as it is": model.ensemble.run(dataset.inputs, dataset.starts)[0][rows],
        "ridge on these rows alone": np.nanmean(target) + np.nanstd(target) * alone[rows],
    }
    ensemble = corrected.correction.applied(corrected.numbers)
    settings = f"corrected, λ = {corrected.penalty:.2g}"
    return Fitted(
        ensemble=ensemble,
        out_of_fold=corrected.out_of_fold,
        spreads=ensemble.run(dataset.inputs, dataset.starts)[1],
        rows=record.rows,
        doubted_rows=0,
        validation_rows=rows,
        candidates=(Candidate("the parent's networks", settings, 1.0, corrected.out_of_fold[rows]),),
        baselines=baselines,
        episodes=[],
        beats_the_mean=True,
        skilful=True,
    )


def _findings(
    model: Model, dataset: Dataset, record: Record, corrected: Corrected, shift: Shift, doubt: Floats, points: Floats
) -> Findings:
    """`points` stand for the loads that the sister's rows did not reach. Each is run as a steady state."""
    errors, deviation = (dataset.target - corrected.out_of_fold)[record.rows], model.ensemble.target_deviation
    estimates, slopes = corrected.correction.slopes(points, np.ones(len(points), bool))
    estimates, slopes = estimates[np.isfinite(estimates)], slopes[np.isfinite(estimates)]
    ensemble = corrected.correction.applied(corrected.numbers)
    gain = ensemble.target_deviation / deviation
    offset = np.median(estimates + slopes @ corrected.numbers - gain * estimates) if len(estimates) else 0.0

    # Errors that last make the rows count as few.
    noise = float(np.std([part.mean() for part in np.array_split(errors, _STRETCHES)]) / np.sqrt(_STRETCHES))
    weights = len(corrected.numbers) - 2
    # The weights' usual size is shared among them: a model with more inputs is no more unlike its sister.
    usual = np.hypot([0.0, USUAL_GAIN, *np.full(weights, USUAL_WEIGHT / np.sqrt(weights))], corrected.numbers)
    variances = np.einsum("ij,jk,ik->i", slopes, corrected.leftover(usual, noise / deviation), slopes)
    # An error that outlasts the rows went into the level, and shows only as their being fitted better than usual.
    unseen = np.clip(model.typical_error**2 - corrected.rmse**2, 0.0, None)
    unseen = min(unseen, (model.calibration.drift_limit / _DRIFT_LIMIT_DEVIATIONS) ** 2)
    level_doubt = dataset.sensor_error.level_doubt if dataset.sensor_error else 0.0
    unsure = float(np.sqrt(variances.sum() / max(len(variances), 1) + unseen + level_doubt**2))
    return Findings(ensemble, shift, doubt, Shift(np.array([offset]), np.array([gain])), record.rows, errors, unsure)


def _with_moved_ranges(model: Model, shift: Shift, inputs: Floats) -> Iterator[Derived]:
    for column, one in enumerate(model.derived, len(model.inputs)):
        if isinstance(one, Calculated):
            ends = shift.offset[column] + shift.gain[column] * np.array([one.low, one.high])
            values = np.append(inputs[:, column], ends)
            yield replace(one, low=float(np.nanmin(values)), high=float(np.nanmax(values)))
        else:
            yield one


def _naming_the_parent(card: dict[str, Any], parent: Parent, shift: Shift, found: Findings) -> dict[str, Any]:
    """The ranges are those in which the model holds: the parent's, moved, with the sister's rows."""
    old = parent.model.card
    offsets, gains = np.append(shift.offset, found.target_shift.offset), np.append(shift.gain, found.target_shift.gain)
    differences = []
    entries = zip((*card["inputs"], card["target"]), (*old["inputs"], old["target"]), offsets, gains, strict=True)
    for new, was, offset, gain in entries:
        low, high, mean = (offset + gain * was[key] for key in ("low", "high", "mean"))
        low = max(low, min(was["low"], 0.0))
        new |= _rounded(low=min(low, new["low"]), high=max(high, new["high"]), mean=mean, sd=gain * was["sd"])
        differences.append({"name": new["name"], **_rounded(offset=mean - was["mean"], gain=gain)})
    like = {"id": parent.model.id, "target": old["target"]["name"], "renamed": dict(parent.renamed)}
    rmse = np.hypot(max(gains[-1] * parent.model.typical_error, card["validation"]["rmse"]), found.doubt)
    like |= {"differences": differences, **_rounded(rmse=rmse, doubt=found.doubt)}
    return card | {key: old[key] for key in ("method", "seed", "options") if key in old} | {"like": like}


def _rounded(**values: float) -> dict[str, float]:
    return {name: float(f"{value:.7g}") for name, value in values.items()}


def _warnings(sister: Model, parent: Model, card: dict[str, Any], dataset: Dataset, found: Findings) -> Iterator[str]:
    target, unit = sister.target, sister.units.get(sister.target, "")
    rmse, (_, as_it_is, alone) = card["validation"]["rmse"], card["baselines"]
    seen = np.ptp(np.quantile(dataset.target[found.rows], [0.02, 0.98]))
    if (share := seen / (sister.calibration.target_high - sister.calibration.target_low)) < _NARROW_SHARE:
        yield (
            f'These rows span {share:.0%} of the range of "{target}", so the parent is unproven at other loads, and the'
            " interval and the drift limit are wider for it. Train again on rows with a large change of load."
        )
    if not dataset.sensor_error and abs(as_it_is["bias"]) > parent.calibration.drift_limit:
        yield (
            f'"{target}" reads {format_amount(abs(as_it_is["bias"]), unit, 3)}'
            f" {'below' if as_it_is['bias'] > 0 else 'above'} what the parent expects. That was learned as this unit's"
            " nature. If its sensor may have drifted, use rows from just after a calibration, or give --reference."
        )
    if alone["rmse"] < _OUTGROWN * rmse and share >= 2 * _NARROW_SHARE:
        yield (
            f"Ridge regression on these rows alone has {1 - alone['rmse'] / rmse:.0%} less error, so the parent fits"
            " poorly. Once there is more history, train without --like."
        )
    # What may hide a drift lies in the networks, and comes with them. The rest was about the parent's history.
    for warning in dict.fromkeys(one.removeprefix("Of the parent: ") for one in hiding_drift(parent.card)):
        yield Caution(f"Of the parent: {warning}", Kind.HIDDEN_DRIFT)
