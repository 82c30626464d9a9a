"""A unit's name within the names of its files and tags: the `a` of `mill_a.csv`, `MillA.DP` and `MILL_A_DP`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

# Of a name in which each character is replaced by its class, so that it holds for every script.
_WORD = re.compile(r"A+(?!a)|A?a+|0+|x")
_LONGEST_UNIT_WORDS = 6
# A power plant's code for a signal. In 10HFC20CP001 the system is 10HFC, and its number 20 tells the sisters apart.
KKS = re.compile(r"(?<![A-Z])(?P<system>[0-9]{0,3}[A-Z]{3})(?P<number>[0-9]{2})[ _.-]?[A-Z]{2}[0-9]{3}(?![0-9])")


class Split(NamedTuple):
    before: str
    unit: str
    after: str


def word_spans(name: str) -> list[tuple[int, int]]:
    """`MillACoalFeed2` has the words Mill, A, Coal, Feed and 2."""
    return [word.span() for word in _WORD.finditer("".join(map(_class_of, name)))]


def _class_of(sign: str) -> str:
    if sign.isdecimal():
        return "0"
    return "A" if sign.isupper() else "a" if sign.islower() else "x" if sign.isalpha() else " "


def words(name: str) -> list[str]:
    """Without case, and numbers without leading zeros."""
    found = (name[start:end].casefold() for start, end in word_spans(name))
    return [word.lstrip("0") or "0" if word.isdecimal() else word for word in found]


def joined(some_words: Iterable[str]) -> str:
    """The same for `MillA` and `MILLA`, but not for `Mill1_11` and `Mill11_1`."""
    return "".join(f"({word})" if word.isdecimal() else word for word in some_words)


def runs(name: str) -> Iterator[tuple[int, int, str]]:
    """The start, the end and the joined words of each run that may be a unit's name, the shorter ones first."""
    spans, own = word_spans(name), [joined([word]) for word in words(name)]
    for first, (start, _) in enumerate(spans):
        last = first + _LONGEST_UNIT_WORDS
        for (_, end), run in zip(spans[first:last], accumulate(own[first:last]), strict=True):
            yield start, end, run


def is_designator(word: str) -> bool:
    return word.isdecimal() or len(word) == 1


def designations(name: str) -> set[tuple[str, str]]:
    """What it singles out: `Unit1.MillA.DP` has unit 1 and mill a."""
    return {(word, then) for word, then in pairwise(words(name)) if word.isalpha() and is_designator(then)}


def contradicts(wanted: set[tuple[str, str]], found: set[tuple[str, str]]) -> bool:
    """Of two sets of designations, as mill b contradicts mill a."""
    return not {word for word, _ in wanted - found}.isdisjoint(word for word, _ in found - wanted)


def splits(name: str) -> Iterator[Split]:
    return (Split(name[:start], name[start:end], name[end:]) for start, end, _ in runs(name))


def units_in(names: Sequence[str]) -> list[str]:
    """The words in which most of the names differ, and the whole of any other. Of a single name, its last word."""
    if len(names) == 1:
        return [names[0][slice(*max(word_spans(names[0]), default=(None,)))]]
    votes = Counter((one.before, one.after) for name in names for one in splits(name) if one.before or one.after)
    usual = [ends for ends, count in votes.items() if count > len(names) / 2]
    before, after = max(usual, key=lambda ends: (votes[ends], len("".join(ends))), default=("", ""))
    return [next((one.unit for one in splits(name) if one[::2] == (before, after)), name) for name in names]
