"""A model's card: what it was trained on, how well it validated, and what to beware of.

It is part of the model's id, so it holds no clock time, path or machine detail.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from edge_agent.durations import format_time
from edge_agent.historian.table import Table
from edge_agent.kernels import Floats
from edge_agent.numbers import format_amount
from edge_agent.training.calibrate.probing import LONGEST_WARM_UP_TICKS, Effect
from edge_agent.training.cautions import Caution, Kind, for_card
from edge_agent.training.fit.episodes import Episode
from edge_agent.training.fit.fitting import Fitted
from edge_agent.training.fit.following import followed_share
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.prepare.dataset import Dataset
from edge_agent.training.prepare.periods import logged_name
from edge_agent.training.saved import carried
from edge_agent.training.sensor_error.comparison import stopped_samples
from edge_agent.training.sensor_error.correction import SensorError

_NAMED_EPISODES = 3
_MOST_FOLLOWED = 0.05


def scores(estimates: Floats, measured: Floats) -> dict[str, float]:
    """An error is the estimate less the measurement; MNE and MPE are the largest negative and positive ones."""
    errors = estimates - measured
    variance = measured.var()
    return {
        "rmse": _rounded(np.sqrt(np.mean(errors**2))),
        "r2": _rounded(1 - np.mean(errors**2) / variance if variance > 1e-100 else 0),
        "mne": _rounded(min(errors.min(), 0)),
        "mpe": _rounded(max(errors.max(), 0)),
        "bias": _rounded(errors.mean()),
    }


def build_card(
    table: Table, options: TrainOptions, dataset: Dataset, fitted: Fitted, effects: Sequence[Effect], warm_up_ticks: int
) -> dict[str, Any]:
    measured = dataset.target[fitted.validation_rows]
    good = ~np.isnan(dataset.inputs[:, 0])
    first, last = (format_time(int(t)) if table.has_time else None for t in table.time_ns[fitted.rows[[0, -1]]])
    units = {**dataset.units, **{one.name: one.unit for one in dataset.derived}}
    doubted = {"the target kept far from what the inputs explain": fitted.doubted_rows} if fitted.doubted_rows else {}
    card: dict[str, Any] = {
        "method": options.method.value,
        "seed": options.seed,
        "options": carried(options),
        "data": {
            "rows": len(table),
            "fitted_rows": len(fitted.rows),
            "segments": int((good & (dataset.starts | np.append(True, ~good[:-1]))).sum()),
            "first_time": first,
            "last_time": last,
            "left_out": {**dataset.left_out, **doubted},
            "running_when": list(options.running_when),
            "exclude": list(options.exclude),
        },
        "target": {"name": options.target, "unit": units.get(options.target, ""), **_range(dataset.target)},
        "validation": {"rows": len(measured), **scores(fitted.out_of_fold[fitted.validation_rows], measured)},
        "baselines": [{"name": name, **scores(estimates, measured)} for name, estimates in fitted.baselines.items()],
        "members": [
            {"name": name, "settings": settings, "share": _rounded(share), **scores(estimates, measured)}
            for name, settings, share, estimates in fitted.candidates
        ],
        "inputs": [
            {
                "name": name,
                "unit": units.get(name, ""),
                "derived": j >= len(dataset.tags),
                **_range(dataset.inputs[:, j]),
                **effect._replace(influence=_rounded(effect.influence), gain=_rounded(effect.gain))._asdict(),
            }
            for j, (name, effect) in enumerate(zip(dataset.names, effects, strict=True))
        ],
        "dropped": [{"name": tag, "reason": reason} for tag, reason in dataset.dropped.items()],
        "twins": [
            [name for name, own in zip(dataset.names, dataset.twins, strict=True) if own == first]
            for first in np.flatnonzero(np.bincount(dataset.twins) > 1)
        ],
        "follows": {
            "share": _rounded(followed_share(fitted.ensemble, dataset, fitted.rows)),
            "through": list(dataset.carriers),
        },
    }
    if dataset.sensor_error:
        card["sensor_error"] = _sensor_error(table, options, dataset.sensor_error)
    warnings = [*dataset.warnings, *_warnings(card, dataset, fitted, warm_up_ticks)]
    if fitted.episodes:
        warnings.append(_episode_warning(table, options, card["target"]["unit"], fitted.episodes))
    return card | for_card(warnings)


def _sensor_error(table: Table, options: TrainOptions, error: SensorError) -> dict[str, Any]:
    """Errors are shares of the true value for a gain, and in the target's unit for an offset."""
    errors, references = error.errors[np.isfinite(error.readings)], error.references
    return {
        "form": error.form.value,
        "lowest": _rounded(errors.min()),
        "highest": _rounded(errors.max()),
        "last": _rounded(errors[-1]),
        "level_doubt": _rounded(error.level_doubt),
        "reference": references and {"name": references.tag, "samples": int(references.believed.sum())},
        "calibrated": list(options.calibrated),
        "changes": [
            {
                "time": logged_name(table, change.tick, options.target_delay_ns),
                "kind": change.kind.value,
                "before": _rounded(change.before),
                "after": _rounded(change.after),
            }
            for change in error.changes
        ],
    }


def _episode_warning(table: Table, options: TrainOptions, unit: str, episodes: Sequence[Episode]) -> str:
    """The rest of the history may be what is wrong, so the advice never takes the usual for the true."""
    episodes = [one for one in episodes if one.fades == episodes[0].fades][:_NAMED_EPISODES]
    logged = partial(logged_name, table, delay_ns=options.target_delay_ns)
    sides = " or ".join(sorted({"above" if one.excess > 0 else "below" for one in episodes}))
    seen = (
        f'For {"a time" if len(episodes) == 1 else "some periods"} "{options.target}" read up to'
        f" {format_amount(abs(episodes[0].excess), unit, 3)} {sides} what the inputs explain, though they were"
        " ordinary."
    )
    if episodes[0].fades:
        times = " ".join(f"--calibrated {logged(one.first)}" for one in episodes)
        return f"{seen} That began at once and faded. If it had just been cleaned, train again with {times}"
    excludes = " ".join(f"--exclude {logged(one.first)}..{logged(one.last)}" for one in episodes)
    return (
        f"{seen} If it was right only then, give that time with --calibrated. If you know that it was wrong then,"
        f" train again with {excludes}"
    )


def _range(values: Floats) -> dict[str, float]:
    good = values[np.isfinite(values)]
    summary = {"low": good.min(), "high": good.max(), "mean": good.mean(), "sd": good.std()}
    return {name: _rounded(value) for name, value in summary.items()}


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")


def _warnings(card: dict[str, Any], dataset: Dataset, fitted: Fitted, warm_up_ticks: int) -> Iterator[str]:
    target, validation = card["target"]["name"], card["validation"]
    mean, _, ridge = (baseline["rmse"] for baseline in card["baselines"])
    rmse, rows = validation["rmse"], fitted.validation_rows
    if not fitted.skilful:
        yield (
            f'The model is no better than the mean of "{target}". Its estimate will never be good and cannot show a'
            " drift. The hard sensor is still checked for rails, flat lines and jumps."
        )
    elif rmse > 0.7 * mean:
        yield (
            f"The model's error is {rmse / mean:.0%} of that of always guessing the mean. Either"
            f' "{target}" moves little beside its own noise, or a tag that drives it is missing.'
        )
    if mean > rmse > 1.1 * ridge and card["method"] != Method.AUTO:
        yield f"Ridge regression's error is {1 - ridge / rmse:.0%} smaller than this model's. Try --method auto."
    if not card["data"]["running_when"] and (stopped := stopped_samples(dataset.target[fitted.rows]).mean()) > 0.01:
        yield (
            f'"{target}" is near zero in {stopped:.0%} of the rows. If the plant was stopped then, the scores flatter'
            ' the model: train again with --running-when, such as --running-when "mill_current above 10".'
        )
    if len(fitted.rows) < 300:
        yield f'"{target}" has only {len(fitted.rows)} samples, so the scores and limits are rough. Train on more.'
    if abs(validation["bias"]) > 0.5 * rmse and rmse > 0.01 * card["target"]["sd"] and len(rows) >= 30:
        yield (
            f"Later rows read {abs(validation['bias']):.3g} {'below' if validation['bias'] > 0 else 'above'} what"
            " earlier ones foretold. If the hard sensor drifted or was recalibrated, give true measurements with"
            " --reference, or the times when it was right with --calibrated."
        )
    if rmse < 0.003 * card["target"]["sd"]:
        leaders = [f'"{one["name"]}"' for one in card["inputs"] if one["influence"] > 0.1]
        yield Caution(
            f'The fit is too exact for separate instruments. If "{target}" is computed from'
            f" {', '.join(leaders) or 'the inputs'}, or they from it, its drift cannot be seen.",
            Kind.HIDDEN_DRIFT,
        )
    else:
        for j, tag in enumerate(dataset.tags):
            values = dataset.inputs[fitted.rows, j]
            if np.ptp(values) and (r2 := np.corrcoef(values, dataset.target[fitted.rows])[0, 1] ** 2) > 0.995:
                yield Caution(
                    f'"{tag}" alone explains {min(r2, 0.9999):.2%} of "{target}". If they share an instrument or'
                    " its tappings, they will drift together: leave it out of --inputs.",
                    Kind.HIDDEN_DRIFT,
                )
    if abs(followed := card["follows"]["share"]) > _MOST_FOLLOWED:
        yield Caution(
            f'The estimate may follow {followed:.0%} of an error in "{target}", and hide that much of a drift. Train'
            f" again without {', '.join(card['follows']['through'])}, unless you know it to be measured separately.",
            Kind.HIDDEN_DRIFT,
        )
    if warm_up_ticks >= LONGEST_WARM_UP_TICKS:
        yield "The model remembers further back than its warm-up. Train again with a longer --period."
