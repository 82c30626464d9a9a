"""What a source says about a tag and about its link."""

import math
from enum import IntEnum
from typing import NamedTuple


class Quality(IntEnum):
    """Ordered, so that the worst of several is their `max`."""

    GOOD = 0
    UNCERTAIN = 1
    BAD = 2

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = ("good", "uncertain", "bad")


class Reading(NamedTuple):
    """One value of one tag, in engineering units."""

    tag: str
    value: float  # NaN when there is none.
    quality: Quality
    received_ns: int  # Our monotonic clock; decides staleness.
    source_ns: int | None = None  # The device's clock (UTC), which may be wrong.
    reason: str | None = None  # Why it is not good, worded to follow the tag's name: "is not a number".

    @classmethod
    def bad(cls, tag: str, reason: str, received_ns: int) -> "Reading":
        return cls(tag, math.nan, Quality.BAD, received_ns, None, reason)


class LinkStatus(NamedTuple):
    """A source's word on its connection. OPC UA reports changes only, so a steady tag lives on this word.

    The word is a lease: a source that hangs stops renewing it, and its tags turn bad by themselves. `down`
    also discards the tags' values, so each must report again.
    """

    connection: str
    alive_until_ns: int | None  # Our monotonic clock; None while down.
    reason: str | None = None  # Why it is down, with the fix where one is known.

    @classmethod
    def down(cls, connection: str, reason: str) -> "LinkStatus":
        return cls(connection, None, reason)
