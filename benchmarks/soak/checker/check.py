"""One line of the verdict."""

from collections.abc import Sequence
from typing import NamedTuple

NOTHING_TO_CHECK = ["there were none to check"]


class Check(NamedTuple):
    what: str
    found: str
    breaches: Sequence[object] = ()
    load_can_cause: bool = False  # Load makes the agent slow, which it says. It never makes it lie or lose.


def none_of(what: str, breaches: Sequence[object], among: int, remark: str = "") -> Check:
    """With nothing to look at, a check has shown nothing, and fails."""
    return Check(what, f"{len(breaches):,} of {among:,}{remark}", breaches if among else NOTHING_TO_CHECK)
