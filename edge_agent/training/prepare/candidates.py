"""From `--inputs` and `--drop`, which hold names and globs, to the tags that may be inputs."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from edge_agent.errors import InputError, did_you_mean
from edge_agent.historian.table import Table
from edge_agent.training.options import TrainOptions

MOST_CANDIDATES = 2000
MOST_NAMED = 200


class Candidates(NamedTuple):
    tags: tuple[str, ...]
    named: frozenset[str]  # In full, so they are kept.
    dropped: Mapping[str, str]  # Each reason follows the tag's name: "is in --drop".

    def without(self, reasons: Mapping[str, str]) -> "Candidates":
        return Candidates(
            tuple(tag for tag in self.tags if tag not in reasons), self.named, {**self.dropped, **reasons}
        )


def may_be_glob(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def candidates_of(
    table: Table, options: TrainOptions, operands: Sequence[str], unchosen: Mapping[str, str]
) -> Candidates:
    """The `operands` of calculated tags count as named. The `unchosen` were judged on an excerpt, and then not read."""
    target = options.target
    if target in (options.inputs or ()):
        raise InputError(
            f'"{target}" is the target and cannot also be an input: the estimate would follow the hard'
            " sensor as it drifts. Take it out of --inputs."
        )
    offered = table.tags if options.inputs is None else _matching(table, options.inputs, "--inputs", tuple(unchosen))
    named = frozenset((*(options.inputs or ()), *operands)).intersection(table.tags)
    unread = (*table.other_tags, *table.dropped)
    unwanted = set(_matching(table, options.drop, "--drop", unread))
    if both := sorted(named.intersection(options.drop)):
        other = "--calc" if both[0] in operands else "--inputs"
        raise InputError(f'"{both[0]}" is named in both {other} and --drop. Take it out of one.')

    offered = tuple(tag for tag in offered if tag != target and tag not in unchosen)
    tags = tuple(tag for tag in offered if tag in named or tag not in unwanted)
    if not tags:
        fix = "Take some out of --drop." if offered else "Export its inputs too."
        raise InputError(f'There is no tag besides "{target}" to estimate it from. {fix}')
    if len(tags) > MOST_CANDIDATES:
        raise InputError(
            f"There are {len(tags):,} tags to choose from; the limit is {MOST_CANDIDATES:,}. Narrow them to the"
            " target's part of the plant, as in --inputs 'MILL_A*' or --drop 'TURBINE*'."
        )
    if len(named) > MOST_NAMED:
        raise InputError(
            f"--inputs names {len(named)} tags; the limit is {MOST_NAMED}. Name fewer, or give a glob such as"
            " 'MILL_A*', from which training chooses."
        )
    dropped = {tag: "is in --drop" for tag in offered if tag in unwanted and tag not in named}
    return Candidates(tags, named, {**unchosen, **dropped})


def _matching(table: Table, patterns: Sequence[str], option: str, unread: Sequence[str] = ()) -> tuple[str, ...]:
    """A tag's own name is never taken as a glob. Brackets in a glob are a set of characters, or themselves."""
    known, found = (*table.tags, *unread), []
    for pattern in patterns:
        if pattern in known:
            found.append(pattern)
        elif pattern in table.dropped or not may_be_glob(pattern):
            table.index(pattern)
        elif hits := [tag for tag in known if fnmatchcase(tag, pattern) or fnmatchcase(tag, _literal(pattern))]:
            found += hits
        else:
            raise InputError(f"{option} {pattern}: no tag matches it. {did_you_mean(pattern, table.tags)}")
    return tuple(dict.fromkeys(found))


def _literal(pattern: str) -> str:
    return pattern.replace("[", "[[]")
