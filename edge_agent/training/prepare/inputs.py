"""From the candidate tags to the inputs, with the reason why each other one went."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from edge_agent.errors import InputError
from edge_agent.kernels import Floats
from edge_agent.phrases import some
from edge_agent.training.cautions import Caution, Kind
from edge_agent.training.prepare.candidates import Candidates
from edge_agent.training.prepare.choice import choose
from edge_agent.training.prepare.leaks.evidence import Tie
from edge_agent.training.prepare.screening import CONSTANT, unfit_inputs


class Inputs(NamedTuple):
    columns: list[int]
    dropped: dict[str, str]  # Each reason follows the tag's name: "is constant".
    warnings: list[str]


def choose_inputs(
    candidates: Candidates, playing: Collection[str], ties: Mapping[str, Tie], values: Floats, target: Floats, name: str
) -> Inputs:
    """`values` [T, candidates] and `target` [T] have NaN where bad. Tags `playing` a role are kept like named ones."""
    tags, named = candidates.tags, candidates.named.union(playing)
    unfit = dict(unfit_inputs(tags, values, target, named)) | {
        tag: tie.reason for tag, tie in ties.items() if tie.leaks
    }
    dropped = {tag: reason for tag, reason in unfit.items() if tag not in named}
    kinds = {tag: Kind.STILL_INPUT for tag, reason in unfit.items() if reason == CONSTANT}
    kinds |= {tag: Kind.HIDDEN_DRIFT for tag, tie in ties.items() if tie.leaks}
    warnings: list[str] = [
        Caution(f'"{tag}" {unfit[tag]}. It is an input only because you named it.', kinds.get(tag, Kind.HISTORY))
        for tag in tags
        if tag in named and tag in unfit
    ]

    kept = [j for j, tag in enumerate(tags) if tag in named]
    if offered := [j for j, tag in enumerate(tags) if tag not in named and tag not in dropped]:
        kept, linked = choose(values, target, offered, kept)
        for j in sorted(set(offered) - set(kept)):
            reason = "adds too little to the inputs that were kept"
            dropped[tags[j]] = reason if j in linked else f'shows no link with "{name}" beyond chance'
    if all(unfit.get(tags[j]) == CONSTANT for j in kept):
        found = _listed({**unfit, **dropped, **candidates.dropped})
        raise InputError(
            f"No tag is left to estimate from: {found}. Export tags that drive the target, or a longer period, or"
            " name the inputs in --inputs."
        )
    warnings += [
        f'"{tags[j]}" {tie.reason}. If that loop is retuned or put in manual, check the estimate.'
        for j in kept
        if (tie := ties.get(tags[j])) and tie.reason and not tie.leaks
    ]
    for tag in dropped.keys() - unfit.keys():
        if tag in ties and ties[tag].reason:
            dropped[tag] = f"{ties[tag].reason}, and {dropped[tag]}"
    return Inputs(kept, {**dropped, **candidates.dropped}, warnings)


def _listed(reasons: Mapping[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for tag, reason in reasons.items():
        groups.setdefault(reason, []).append(f'"{tag}"')
    said = [f"{'each of ' * (len(tags) > 1)}{some(tags)} {reason}" for reason, tags in groups.items()]
    return "; ".join(said[:8]) + "; …" * (len(said) > 8)
