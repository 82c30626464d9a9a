"""What a source says about a tag and about its link."""

import math
import re
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct


class Quality(IntEnum):
    """Ordered, so that the worst of several is their `max`."""

    GOOD = 0
    UNCERTAIN = 1
    BAD = 2

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = ("good", "uncertain", "bad")


class Relay(Struct, frozen=True, gc=False):
    """What is known of a sample that came by a way which may delay, repeat or reorder it, such as a broker."""

    utc_ns: int  # Our UTC clock at `Reading.received_ns`.
    # When its publisher last knew both value and quality to hold, by the publisher's clock. OPC UA's source time
    # does not say: it stands still through a steady value, and may through a change of status.
    vouched_ns: int | None = None
    sent_ns: int | None = None  # By the same clock, where messages are known to come once and in order.


class Reading(Struct, frozen=True, gc=False):
    """One value of one tag, in engineering units. Each tag's latest is kept, so no garbage collection is to walk it."""

    tag: str
    value: float  # NaN when there is none.
    quality: Quality
    received_ns: int  # Our monotonic clock; decides staleness.
    source_ns: int | None = None  # The device's clock (UTC), which may be wrong.
    reason: str | None = None  # Why it is not good, worded to follow the tag's name: "is not a number".
    relay: Relay | None = None  # None: its source vouches that this is the tag's present state, whatever its time.

    @classmethod
    def bad(cls, tag: str, reason: str, received_ns: int, relay: Relay | None = None) -> "Reading":
        return cls(tag, math.nan, Quality.BAD, received_ns, None, reason, relay)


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


_NO_LINK = re.compile('has no link [(]"(.+?)": ')


def no_link(connection: str, trouble: str) -> str:
    """The reason of a tag whose link is down."""
    return f'has no link ("{connection}": {trouble})'


def lost_link(reason: str | None) -> str | None:
    """The connection that a tag's or a result's reason blames, if it does."""
    return found[1] if reason and (found := _NO_LINK.search(reason)) else None
