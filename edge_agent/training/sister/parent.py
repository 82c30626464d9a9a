"""The parent under the sister's tag names, and the options that follow from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from edge_agent.core.model.expression import Calculated, quoted, tokens_of
from edge_agent.core.model.mechanism import Derived
from edge_agent.core.model.model import Model
from edge_agent.durations import format_duration
from edge_agent.errors import InputError, did_you_mean
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.table import Table
from edge_agent.keywords import flag
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.calculated import read_calcs
from edge_agent.training.prepare.candidates import may_be_glob
from edge_agent.training.prepare.mechanism import derived_inputs
from edge_agent.training.prepare.periods import read_condition, trained_conditions
from edge_agent.training.prepare.units import conversion
from edge_agent.training.saved import options_of

# The options that shape the networks, which are the parent's.
_SHAPING = ("method", "seed", "centres", "spreads", "linear_term", "current_inputs", "hidden", "spike_guard")
_KEPT = "--like keeps the parent's networks and their inputs"


@dataclass(frozen=True, eq=False)
class Parent:
    model: Model  # With the sister's names for its tags.
    renamed: Mapping[str, str]  # From the parent's own names, where they differ.


def inherit(model: Model, options: TrainOptions, reading: ReadOptions) -> tuple[Parent, TrainOptions, ReadOptions]:
    """Fill in what the engineer left out, and refuse what the parent's networks cannot do."""
    if not model.calibration.skilful:
        raise InputError(f'--like: that model is no better than the mean of "{model.target}". Choose another parent.')
    if reading.period_ns not in (None, model.period_ns):
        period = format_duration(model.period_ns)
        raise InputError(f"--period: the parent's lags are counted in ticks of {period}. Leave it out with --like.")
    conditions = trained_conditions(model)
    own = tuple(dict.fromkeys((model.target, *model.inputs, *(tag for tag, _, _ in conditions))))
    names = _names(own, model, options)
    renamed = replace(
        model,
        target=names[model.target],
        inputs=tuple(names[tag] for tag in model.inputs),
        units={names.get(tag, tag): unit for tag, unit in model.units.items()},
        derived=tuple(_with_names(one, names) for one in model.derived),
    )
    _refuse_other_networks(renamed, options)
    usual, learned = TrainOptions(), model.calibration
    options = replace(
        options,
        target=renamed.target,
        inputs=renamed.inputs,
        drop=(),
        roles=(),
        calc=(),
        running_when=options.running_when
        or tuple(f"{names[tag]} {sign} {limit:.15g}" for tag, sign, limit in conditions),
        target_delay_ns=options.target_delay_ns or learned.target_delay_ns,
        limits=(learned.lowest, learned.highest) if options.limits == usual.limits else options.limits,
    )
    parent = Parent(renamed, {old: new for old, new in names.items() if old != new})
    return parent, options, replace(reading, period_ns=model.period_ns)


def require_tags(parent: Parent, table: Table, options: TrainOptions) -> None:
    """Each tag must be there, in the parent's unit."""
    model, olds = parent.model, {new: old for old, new in parent.renamed.items()}
    needed = (model.target, *model.inputs, *(read_condition(text)[0] for text in options.running_when))
    spare = [tag for tag in (*table.tags, *table.other_tags) if tag not in needed]
    if missing := [tag for tag in dict.fromkeys(needed) if tag not in (*table.tags, *table.dropped)]:
        more = f" {len(missing) - 1} more of its tags are missing; a * renames many, as in 'MILL_A*=MILL_B*'."
        raise InputError(
            f'The data has no tag "{missing[0]}", which the parent needs. {did_you_mean(missing[0], spare)} Give the'
            f" sister's name for it, as in --rename '{olds.get(missing[0], missing[0])}=NAME'."
            + (more if len(missing) > 1 else "")
        )
    units = {**table.units, **options.units}
    for tag, wanted in model.units.items():
        unit = units.get(tag) or wanted
        if unit.casefold() != wanted.casefold() and conversion(unit, wanted) != (1.0, 0.0):
            raise InputError(
                f'"{tag}" is in {unit}, and the parent learned it in {wanted}. Export it in {wanted}, or if only the'
                f" label differs, give --unit '{tag}={wanted}'."
            )


def _names(own: Sequence[str], model: Model, options: TrainOptions) -> dict[str, str]:
    """The sister's name for each of the parent's `own` tags."""
    names = {tag: tag for tag in own}
    # A tag that is named in full goes by that, whatever a pattern makes of it.
    for written in sorted(options.rename, key=lambda written: "*" not in written):
        names |= _read_rename(written, own)
    names[model.target] = options.target.strip() or names[model.target]
    given, inputs = options.inputs or (), [names[tag] for tag in model.inputs]
    if len(set(given)) == len(inputs) and all(tag in inputs or not may_be_glob(tag) for tag in given):
        others = [tag for tag in dict.fromkeys(given) if tag not in inputs]
        names |= zip([tag for tag in model.inputs if names[tag] not in given], others, strict=True)
    taken = {one.name: one.name for one in model.derived}
    for old, new in names.items():
        if (other := taken.setdefault(new, old)) != old:
            raise InputError(f'The parent\'s "{other}" and "{old}" would both be "{new}". Check --rename and --target.')
    return names


def _read_rename(written: str, own: Sequence[str]) -> dict[str, str]:
    # A tag's name may hold an equals sign itself.
    whole = max((tag for tag in own if written.startswith(f"{tag}=")), key=len, default="")
    old, new = (whole, written[len(whole) + 1 :]) if whole else written.partition("=")[::2]
    old, new = old.strip(), new.strip()
    if old in own and new:
        return {old: new}
    if not old or not new or not old.count("*") == new.count("*") <= 1:
        raise InputError(
            f"--rename {written}: write the parent's tag and then the sister's, as in A_DP=B_DP, or with one * on each"
            " side, as in 'MILL_A*=MILL_B*'."
        )
    pattern = re.compile("(.*)".join(map(re.escape, old.split("*"))))
    if not (found := {tag: new.replace("*", match[1]) for tag in own if (match := pattern.fullmatch(tag))}):
        raise InputError(f'--rename {written}: the parent has no tag "{old}". {did_you_mean(old, own)}')
    return found


def _with_names(one: Derived, names: Mapping[str, str]) -> Derived:
    if not isinstance(one, Calculated):
        return replace(one, tags=tuple(names[tag] for tag in one.tags))
    text, tokens = one.expression, tokens_of(one.expression)
    for token in reversed(tokens):
        tag = text[token.start : token.end]
        tag = tag[1:-1] if token.kind == "quoted" else tag
        called = text[token.end :].lstrip().startswith("(")
        if token.kind in ("name", "quoted") and not called and names.get(tag, tag) != tag:
            text = text[: token.start] + quoted(names[tag]) + text[token.end :]
    try:
        return replace(one, expression=text)
    except ValueError as error:
        raise InputError(f'--rename: the calculated tag "{one.name}" cannot take those names: {error}') from None


def _refuse_other_networks(model: Model, options: TrainOptions) -> None:
    """The parent's own options may be given again."""
    usual, saved = TrainOptions(), options_of(model)
    for name in _SHAPING:
        if getattr(options, name) not in (getattr(usual, name), getattr(saved, name)):
            raise InputError(f"{_KEPT}. Leave out {flag(name)}, or train without --like.")
    names = (*model.inputs, *(one.name for one in model.derived))

    def among(tag: str, patterns: Sequence[str]) -> bool:
        return any(tag == pattern or fnmatchcase(tag, pattern) for pattern in patterns)

    given = options.inputs or model.inputs
    odd = [tag for tag in given if tag not in names and not may_be_glob(tag)]
    odd += [tag for tag in model.inputs if not among(tag, given) or among(tag, options.drop)]
    if odd:
        raise InputError(
            f'{_KEPT}: {", ".join(model.inputs)}. So "{odd[0]}" cannot be added or left out. Leave out --inputs and'
            " --drop, and give a tag's other name with --rename."
        )

    def meaning(one: Derived) -> tuple[object, ...]:
        return one.name, one.tags, [step._replace(text="") for step in one.steps]

    units = dict.fromkeys(model.inputs, "") | {**model.units, **options.units}
    asked: list[Derived] = [*derived_inputs(options.roles, units), *read_calcs(options.calc)]
    for one in asked:
        if meaning(one) not in map(meaning, model.derived):
            raise InputError(f'{_KEPT}, and "{one.name}" is not one as given. Leave out --calc and --role.')
