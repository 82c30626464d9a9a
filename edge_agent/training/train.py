"""From a table of history and the engineer's options to a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from edge_agent.core.model.calibration import Calibration
from edge_agent.core.model.mechanism import pack
from edge_agent.core.model.model import Model
from edge_agent.errors import InputError
from edge_agent.heap import return_memory
from edge_agent.historian.table import Table
from edge_agent.kernels import Floats, Ints
from edge_agent.numbers import format_amount, format_number
from edge_agent.training.calibrate.limits import calibrate
from edge_agent.training.calibrate.probing import effects, warm_up_ticks
from edge_agent.training.calibrate.rates import with_tuned_rates
from edge_agent.training.card import build_card, scores
from edge_agent.training.fit.fitting import Fitted, Progress, fit_ensemble
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.prepare.dataset import dataset_of
from edge_agent.training.prepare.failures import NO_RAILS
from edge_agent.training.prepare.offer import offer_of
from edge_agent.training.prepare.proven import proven_part
from edge_agent.training.sensor_error.correction import SensorError
from edge_agent.training.sensor_error.twins import reference_advice


@dataclass(frozen=True, eq=False)
class WholeHistory:
    """At every tick, in engineering units."""

    time_ns: Ints
    target: Floats  # As it was learned.
    estimates: Floats  # Each by a fit that left its part of the history out.
    sensor_error: SensorError | None


@dataclass(frozen=True, eq=False)
class Validation:
    """The rolling validation's rows, in engineering units. Each was estimated by a fit on earlier rows alone."""

    time_ns: Ints
    has_time: bool
    measured: Floats
    estimates: Floats
    baselines: Mapping[str, Floats]
    history: WholeHistory | None = None


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model  # It has no id until it is saved.
    validation: Validation


def train(
    table: Table,
    options: TrainOptions,
    progress: Progress = lambda step, done: None,
    unchosen: Mapping[str, str] = {},
) -> Trained:
    """Raises InputError for data that cannot give a useful model. `unchosen` is from `choice_on_excerpt`.

    Unless the caller keeps the table, its memory is freed before the fit.
    """
    # Sums split among threads round differently, which would change the model's id from one run to the next.
    with threadpool_limits(1):
        progress("Checking the data", 0.0)
        offer = offer_of(table, options, unchosen)
        table, advice = offer.table, reference_advice(table, options)
        progress("Choosing the inputs", 0.01)
        return_memory()
        dataset = dataset_of(offer)
        del offer
        return_memory()
        fitted = fit_ensemble(dataset, options, progress)
        return_memory()
        rows, ensemble = fitted.validation_rows, fitted.ensemble
        history = WholeHistory(table.time_ns, dataset.target, fitted.out_of_fold, dataset.sensor_error)
        validation = Validation(
            table.time_ns[rows],
            table.has_time,
            dataset.target[rows],
            fitted.out_of_fold[rows],
            fitted.baselines,
            history,
        )
        rmse = scores(validation.estimates, validation.measured)["rmse"]
        if options.method is Method.AUTO and not fitted.beats_the_mean:
            refusal = _no_skill(fitted, validation, options.target, dataset.units.get(options.target, ""))
            raise InputError(refusal + advice)

        progress("Calibrating the limits", 0.9)
        dataset = proven_part(dataset, table, options)
        warm_up = warm_up_ticks(ensemble, dataset.inputs, dataset.starts, rmse, table.period_ns)
        probed = effects(ensemble, dataset.inputs, dataset.starts, fitted.rows)
        card = build_card(table, options, dataset, fitted, probed, warm_up)
        return_memory()
        calibration = calibrate(
            dataset.inputs[:, : len(dataset.tags)],
            dataset.target,
            fitted.out_of_fold,
            fitted.spreads,
            dataset.starts,
            ensemble=ensemble,
            recipe=pack(dataset.derived, dataset.tags),
            warm_up_ticks=warm_up,
            period_ns=table.period_ns,
            target_delay_ns=options.target_delay_ns,
            running=dataset.running,
            rails=[dataset.rails.get(tag, NO_RAILS) for tag in (*dataset.tags, options.target)],
            limits=options.limits,
            skilful=fitted.skilful,
            readings=dataset.sensor_error.readings if dataset.sensor_error else None,
        )
        if dataset.sensor_error:
            calibration = _allowing_for(dataset.sensor_error, calibration, rmse)
        model = Model(
            options.target,
            dataset.tags,
            dataset.units,
            table.period_ns,
            dataset.derived,
            ensemble,
            warm_up,
            calibration,
            card,
        )
        model = with_tuned_rates(model, dataset.inputs[:, : len(dataset.tags)], dataset.target, fitted.out_of_fold)
    return Trained(model, validation)


def choice_on_excerpt(excerpt: Table, options: TrainOptions) -> tuple[tuple[str, ...], dict[str, str]]:
    """The tags to read in full, and why each of the others is not an input."""
    with threadpool_limits(1):
        offer = offer_of(excerpt, options)
        chosen = offer.choice(offer.target)
    # What may be a reference is judged again on all rows.
    tags = (*offer.table.tags, *(offer.candidates.tags[j] for j in chosen.columns))
    return tags, {tag: reason for tag, reason in chosen.dropped.items() if tag not in tags}


def _allowing_for(error: SensorError, calibration: Calibration, rmse: float) -> Calibration:
    """The true level is itself an estimate, so a sound sensor may stand that far from the model for good."""
    doubt = error.level_doubt
    return replace(
        calibration,
        drift_limit=float(np.hypot(calibration.drift_limit, 3 * doubt)),
        interval_floor=calibration.interval_floor + 2 * float(np.hypot(rmse, doubt) - rmse),
    )


def _no_skill(fitted: Fitted, validation: Validation, target: str, unit: str) -> str:
    model, mean = (
        scores(estimates, validation.measured)["rmse"]
        for estimates in (validation.estimates, fitted.baselines["training mean"])
    )
    return (
        f'No model was saved: it is no better than the mean of "{target}", beyond what chance would give. On'
        " validation rows its RMSE is"
        f" {format_amount(model, unit, 4)}, and that of always guessing the mean is {format_number(mean, 4)}."
        + (" A slow or short record shows such a gap by luck." if model < mean else "")
        + " Add tags that drive the target, export a longer period, or leave out stops (--running-when) and periods"
        " when it read wrongly (--exclude). To keep such a model anyway, name a --method."
    )
