"""Readings in, frames out. A frame holds the newest sample of each tag, for as long as that can be believed.

The order and the age of samples are decided here, for every source. What a source vouches for as the present state,
such as an OPC UA notification or a Sparkplug birth, is the newest and is as old as its arrival. A relayed sample is
placed by its own time, and is as old as that or its arrival, whichever is earlier.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from edge_agent.core.frame import Frame
from edge_agent.core.texts import updated
from edge_agent.durations import SECOND_NS, format_duration
from edge_agent.tags import LinkStatus, Quality, Reading, Relay, no_link

_GOOD, _BAD = Quality.GOOD, Quality.BAD  # An enum is slow to read.
_NEVER_NS = np.iinfo(np.int64).max
_JITTER_NS = 3 * SECOND_NS // 2  # Of a sample's delay, with its time cut to whole seconds.
_FAR_AHEAD_NS = 10 * SECOND_NS
# Older samples that keep pace with our clock for this long, with no newer one between, show a clock that was set back.
_STEP_NS, _STEP_SAMPLES = 5 * SECOND_NS, 5
_ALONE = (
    "has had only one message, with no time, which a bridge may have kept for long. Name a `time_field`, or set"
    " `stale_after` above the time between messages"
)


@dataclass(frozen=True, slots=True)
class TagRule:
    tag: str
    connection: str
    stale_after_ns: int | None = None  # None: the value holds for as long as its link's lease.
    occasional: bool = False  # Its samples come singly and count only once, as a laboratory's do.


@dataclass(slots=True)
class _Timeline:
    """Where a tag's dated samples have got to. Times are the device's, but for `dated_ns` and `step_began_ns`."""

    newest_ns: int
    vouched_ns: int
    dated_ns: int  # When the newest was taken, on the clock of `Reading.received_ns`.
    ahead_ns: int = 0  # How far the newest was in the future when it came.
    good_ns: int | None = None  # Of the newest good one.
    misdated_ns: int | None = None  # Of the last one that proved to be in the future, in case it is repeated.
    step_began_ns: int = 0
    step_lag_ns: int = 0
    step_last_ns: int = 0
    step_samples: int = 0

    def admits(self, reading: Reading, source_ns: int, relay: Relay) -> bool:
        """Whether the sample is the tag's state from now on. If so, `dated_ns` is its date."""
        vouched_ns, good = relay.vouched_ns, reading.quality is Quality.GOOD
        lag_ns = relay.utc_ns - source_ns
        if source_ns == self.misdated_ns and lag_ns < -_FAR_AHEAD_NS and relay.sent_ns is None:
            return False
        went_back = source_ns < self.newest_ns and self._clock_went_back(reading.received_ns, source_ns, lag_ns)
        if source_ns > self.newest_ns or went_back:
            self.misdated_ns = self.newest_ns if went_back else self.misdated_ns
            self.newest_ns = self.vouched_ns = source_ns
            self.dated_ns, self.ahead_ns, self.step_samples = reading.received_ns - max(lag_ns, 0), -lag_ns, 0
        elif vouched_ns is None:
            if good and source_ns < self.newest_ns:
                return False
        elif vouched_ns > self.vouched_ns:
            # A later word on an earlier sample: that it has turned bad, or that it still holds.
            if good and source_ns not in (self.newest_ns, self.good_ns):
                return False
            self.dated_ns = reading.received_ns - max(relay.utc_ns - vouched_ns, 0)
        elif max(source_ns, vouched_ns) < self.vouched_ns or (good and source_ns < self.newest_ns):
            return False
        # One word from the far future must not outrank all that follow.
        latest_ns = relay.utc_ns + max(self.ahead_ns, 0) + _FAR_AHEAD_NS
        self.vouched_ns = max(self.vouched_ns, min(vouched_ns or 0, latest_ns))
        if good:
            self.good_ns = source_ns
        return True

    def _clock_went_back(self, received_ns: int, source_ns: int, lag_ns: int) -> bool:
        """For a sample that is dated before the newest."""
        on_time = lag_ns > -_JITTER_NS and received_ns - lag_ns > self.dated_ns - _JITTER_NS
        if on_time and self.ahead_ns > _FAR_AHEAD_NS:
            return True
        if not self.step_samples or abs(lag_ns - self.step_lag_ns) > _JITTER_NS:
            self.step_began_ns, self.step_lag_ns, self.step_samples = received_ns, lag_ns, 1
        elif source_ns > self.step_last_ns:
            self.step_samples += 1
        else:
            return False
        self.step_last_ns = source_ns
        return self.step_samples >= _STEP_SAMPLES and received_ns - self.step_began_ns >= _STEP_NS


class Sampler:
    """The inlet of every source. Until a tag and its link have both reported, the tag is bad."""

    def __init__(self, rules: Sequence[TagRule]) -> None:
        self._links: dict[str, LinkStatus] = {}
        self._rules: tuple[TagRule, ...] = ()
        self._readings: list[Reading | None] = []
        self._timelines: dict[str, _Timeline] = {}  # They outlast a link, after which old samples are likeliest.
        self._stale_ns = np.full(0, _NEVER_NS)
        self.reconfigure(rules)

    def reconfigure(self, rules: Sequence[TagRule]) -> None:
        """Tags that stay on their connection keep their readings."""
        kept = {
            (rule.tag, rule.connection): (last, self._timelines.get(rule.tag), rule.stale_after_ns is None, stale_ns)
            for rule, last, stale_ns in zip(self._rules, self._readings, self._stale_ns.tolist(), strict=True)
        }
        self._rules = tuple(rules)
        self._tags = tuple(rule.tag for rule in rules)
        self._columns = {tag: column for column, tag in enumerate(self._tags)}
        self._occasional = [column for column, rule in enumerate(rules) if rule.occasional]
        self._readings = [None] * len(rules)
        self._values = np.full(len(rules), math.nan)
        self._qualities = np.full(len(rules), Quality.BAD, np.int8)
        self._stale_ns = np.full(len(rules), _NEVER_NS)
        # The last frame's reasons and stamps, and what they were made from. Most frames can share them.
        self._reasons: dict[str, str] = {}
        self._stamps_ns: dict[str, int] | None = None
        self._worded_qualities = np.zeros(len(rules), np.int8)
        self._worded_links: dict[str, str | None] = {}
        self._touched = np.zeros(len(rules), bool)
        # Python writes through these in half of NumPy's time.
        self._cells: tuple[Any, ...] = tuple(
            array.data for array in (self._values, self._qualities, self._stale_ns, self._touched)
        )
        self._changes: dict[str, Reading] = {}
        members: dict[str, list[int]] = {}
        for column, rule in enumerate(rules):
            members.setdefault(rule.connection, []).append(column)
        self._members = {name: np.array(columns) for name, columns in members.items()}
        self._links = {name: status for name, status in self._links.items() if name in self._members}
        self._timelines = {}
        for column, rule in enumerate(rules):
            if (rule.tag, rule.connection) in kept:
                last, timeline, lasting, stale_ns = kept[rule.tag, rule.connection]
                if timeline:
                    self._timelines[rule.tag] = timeline
                if last:
                    self._hold(column, last, rule)
                if lasting and rule.stale_after_ns is None:
                    self._stale_ns[column] = stale_ns

    def take(self, reading: Reading) -> None:
        tag, source_ns, relay = reading.tag, reading.source_ns, reading.relay
        column = self._columns.get(tag)
        if column is None:
            return  # Still on its way when a reload removed the tag.
        if reading.quality is not _BAD and not math.isfinite(reading.value):
            reading = replace(reading, value=math.nan, quality=_BAD, reason="is not a finite number")
        rule, last = self._rules[column], self._readings[column]
        if relay is None:
            if tag in self._timelines:
                del self._timelines[tag]
        elif source_ns is None:
            if reading.quality is _GOOD and _is_alone(reading, last, rule):
                reading = replace(reading, quality=Quality.UNCERTAIN, reason=_ALONE)
        elif placed := self._place(column, reading, source_ns, relay):
            reading = placed
        else:
            return
        # A first value may have stood for days, so only a later one says anything about the device's clock.
        later = last is not None and last.quality is not _BAD and source_ns != last.source_ns
        if later and source_ns is not None and (relay is None or reading.quality is _GOOD):
            self._changes[rule.connection] = reading
        self._hold(column, reading, rule)

    def _place(self, column: int, reading: Reading, source_ns: int, relay: Relay) -> Reading | None:
        """The sample with its true date, or None if a newer one is known."""
        rule, last = self._rules[column], self._readings[column]
        if not (timeline := self._timelines.get(rule.tag)):
            # It starts from the state that the source last vouched for, if any.
            since_ns = (last and last.source_ns) or 0
            timeline = _Timeline(since_ns, since_ns, last.received_ns if last else 0, good_ns=since_ns)
            timeline.ahead_ns = since_ns - (relay.utc_ns - (reading.received_ns - timeline.dated_ns))
            self._timelines[rule.tag] = timeline
        if not timeline.admits(reading, source_ns, relay):
            if rule.stale_after_ns is None and (relay.sent_ns or 0) < timeline.newest_ns:
                # It may be a change by a clock that was set back, and nothing else would ever end the value held.
                self._stale_ns[column] = min(int(self._stale_ns[column]), reading.received_ns + _STEP_NS)
            return None
        if rule.stale_after_ns is None:
            return reading
        late = reading.quality is Quality.GOOD and reading.received_ns - timeline.dated_ns > rule.stale_after_ns
        reason = _dated_too_early(rule.stale_after_ns) if late else reading.reason
        return replace(reading, received_ns=timeline.dated_ns, reason=reason)

    def _hold(self, column: int, reading: Reading, rule: TagRule) -> None:
        values, qualities, stale_ns, touched = self._cells
        self._readings[column] = reading
        values[column], qualities[column], touched[column] = reading.value, reading.quality, True
        stale_ns[column] = _NEVER_NS if rule.stale_after_ns is None else reading.received_ns + rule.stale_after_ns
        if rule.occasional:
            self._stamps_ns = None

    def link(self, status: LinkStatus) -> None:
        self._links[status.connection] = status
        if status.alive_until_ns is None and status.connection in self._members:
            members = self._members[status.connection]
            self._qualities[members], self._touched[members], self._stamps_ns = Quality.BAD, True, None
            self._changes.pop(status.connection, None)
            for column in members.tolist():
                self._readings[column] = None

    def frame_at(self, now_ns: int, time_ns: int, steady_ns: int, period_ns: int) -> Frame:
        """`now_ns` is on the clock of `Reading.received_ns`; the rest go into the frame."""
        qualities, links = np.where(self._stale_ns < now_ns, np.int8(_BAD), self._qualities), self.links(now_ns)
        for connection, trouble in links.items():
            if trouble is not None:
                qualities[self._members[connection]] = _BAD
            if trouble != self._worded_links.get(connection):
                self._touched[self._members[connection]] = True
        values = np.where(qualities == _BAD.value, math.nan, self._values)
        (columns,) = ((qualities != self._worded_qualities) | (self._touched & qualities.astype(bool))).nonzero()
        news = {
            self._tags[column]: self._reason(column, links, now_ns) if qualities[column] else None
            for column in columns.tolist()
        }
        self._reasons, self._worded_qualities, self._worded_links = updated(self._reasons, news), qualities, links
        self._touched.fill(False)
        if self._stamps_ns is None:
            occasional = filter(None, (self._readings[column] for column in self._occasional))
            self._stamps_ns = {one.tag: one.source_ns for one in occasional if one.source_ns is not None}
        return Frame(
            time_ns, steady_ns, period_ns, self._tags, values, qualities, self._reasons, now_ns, self._stamps_ns
        )

    def state_of(self, tag: str, now_ns: int) -> Reading | None:
        """The sample that a frame would take, were its link up."""
        column = self._columns[tag]
        if self._readings[column] and self._stale_ns[column] < now_ns:
            return Reading.bad(tag, self._reason(column, {self._rules[column].connection: None}, now_ns), now_ns)
        return self._readings[column]

    def links(self, now_ns: int) -> dict[str, str | None]:
        """Why each connection that has tags is down; None while it is up."""
        return {connection: self._trouble(connection, now_ns) for connection in self._members}

    def skews(self, now_ns: int, time_ns: int) -> dict[str, float]:
        """By how many seconds each connection's timestamps were ahead of our UTC clock, at its latest change."""
        return {
            connection: (reading.source_ns - (time_ns - (now_ns - reading.received_ns))) / SECOND_NS
            for connection, reading in self._changes.items()
            if reading.source_ns is not None
        }

    def _trouble(self, connection: str, now_ns: int) -> str | None:
        status = self._links.get(connection)
        if status is None:
            return "not connected yet"
        if status.alive_until_ns is None:
            return status.reason or "not connected"
        return "not answering" if status.alive_until_ns < now_ns else None

    def _reason(self, column: int, links: dict[str, str | None], now_ns: int) -> str:
        rule, reading = self._rules[column], self._readings[column]
        if trouble := links[rule.connection]:
            return no_link(rule.connection, trouble)
        if reading is None:
            return "has not reported yet"
        if reading.quality is not Quality.BAD and self._stale_ns[column] < now_ns:
            if rule.stale_after_ns is None:
                return "may have changed: its device's clock has gone back"
            if reading.quality is not Quality.GOOD or not reading.reason:
                return f"is stale (nothing for {format_duration(rule.stale_after_ns)})"
        return reading.reason or f"is {reading.quality.label}"


def _is_alone(reading: Reading, last: Reading | None, rule: TagRule) -> bool:
    """A bridge that connects passes on a retained value as if it were live. Only another message shows a publisher."""
    if rule.stale_after_ns is None or rule.occasional:
        return False
    if last is None or last.relay is None or reading.received_ns - last.received_ns > rule.stale_after_ns:
        return True
    return reading.received_ns == last.received_ns and last.reason == _ALONE


def _dated_too_early(stale_after_ns: int) -> str:
    return (
        f"is stale: it was over {format_duration(stale_after_ns)} old when it came, by its own time. Check its"
        " publisher's clock and `time_zone`, or raise `stale_after`"
    )
