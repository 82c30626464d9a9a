"""Turning a plain or JSON payload into readings. No payload raises; what is not a number makes a bad reading."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from msgspec.structs import replace
from pydantic_core import from_json

from edge_agent.durations import to_ns
from edge_agent.phrases import printable
from edge_agent.plugins.mqtt.formats import FORMATS, Sample, plain_quality
from edge_agent.plugins.mqtt.identity import Origins, why_mixed, why_unsafe
from edge_agent.plugins.mqtt.paths import ABSENT, Finder, Way, word_of
from edge_agent.plugins.mqtt.settings import BrokerTag, MqttTag
from edge_agent.tags import Quality, Reading, Relay

LARGEST_PAYLOAD_BYTES = 1_000_000

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})(?:[eE][+-]?[0-9]{1,4})?")
_TRUTHS = {"true": 1.0, "false": 0.0}


class UnreadableError(Exception):
    """Its text is worded to follow a tag's name."""


def decode(payload: bytes) -> Any:
    """The JSON document, or else the text. Raises UnreadableError."""
    if payload.startswith(b"\x1f\x8b") and len(payload) <= LARGEST_PAYLOAD_BYTES:
        try:
            payload = zlib.decompressobj(wbits=31).decompress(payload, LARGEST_PAYLOAD_BYTES + 1)
        except zlib.error:
            raise UnreadableError("has a payload that is not valid gzip") from None
    if len(payload) > LARGEST_PAYLOAD_BYTES:
        raise UnreadableError(f"has a payload of over {LARGEST_PAYLOAD_BYTES // 1_000_000} MB")
    # Publishers written in C end with a NUL, and those in .NET begin with a byte order mark.
    payload = payload.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0")
    try:
        return from_json(payload)  # It refuses nesting deeper than 200 levels.
    except ValueError:
        if payload.lstrip().startswith((b"{", b"[")):
            raise UnreadableError("has a payload that is not valid JSON") from None
        return payload.decode(errors="replace")


class _Message:
    """A payload that was decoded, and what its tags share of the work on it."""

    def __init__(self, topic: str, document: Any, received_ns: int, utc_ns: int, metadata: Mapping[str, Any]) -> None:
        self.document, self.received_ns, self.utc_ns = document, received_ns, utc_ns
        self.finder, self.origins = Finder(), Origins()
        self._topic, self._metadata = topic, metadata
        self._items: dict[str, dict[str | None, list[Sample]]] = {}

    def items(self, form: str) -> Mapping[str | None, Sequence[Sample]]:
        """Its samples in that format, by name."""
        if form not in self._items:
            self._items[form] = defaultdict(list)
            for sample in FORMATS[form].named_samples(self._topic, self.document, self._metadata):
                for name in set(sample.names) or [None]:
                    self._items[form][name].append(sample)
        return self._items[form]


class TagReader:
    """Reads one tag. It remembers whose values it has had, so it must last for as long as the tag's settings do."""

    def __init__(self, name: str, tag: MqttTag) -> None:
        self.name, self.tag = name, tag
        self._origin: Mapping[str, str] | None = None  # None until a message has carried it.
        self._mixed: str | None = None  # For good, since nothing tells which of the two was meant.
        self._good = tag.good_quality and {word_of(code).strip().lower() for code in tag.good_quality}
        self._judge = FORMATS[tag.format].quality if tag.format else plain_quality

    def readings(self, message: _Message) -> list[Reading]:
        found = list(self._items(message.items(self.tag.format)) if self.tag.format else self._fields(message))
        for sample, _ in found:
            if self._origin is None:
                self._origin = sample.origin
            elif sample.origin != self._origin:
                self._mixed = self._mixed or why_mixed(self._origin, sample.origin)
        if self._mixed or self._origin is None:
            return [Reading.bad(self.name, self._mixed or self._why_absent(), message.received_ns)]
        return [self._reading(sample, way, message) for sample, way in found]

    def warning(self) -> str | None:
        why = self._mixed or (None if self.tag.format else why_unsafe(self._origin or {}))
        return why and f"{self.name} {why}."

    def _items(self, items: Mapping[str | None, Sequence[Sample]]) -> Iterator[tuple[Sample, Way]]:
        for sample in items.get(self.tag.item, ()):
            if all(sample.origin.get(key) == wanted for key, wanted in self.tag.where.items()):
                yield sample, ()
        for sample in items.get(None, ()):
            if sample.origin == self._origin and any(self._quality(mark) is Quality.BAD for mark in sample.marks):
                yield sample, ()

    def _fields(self, message: _Message) -> Iterator[tuple[Sample, Way]]:
        document, finder = message.document, message.finder
        for value, way in finder.find(document, self.tag.field or ""):
            if all(word_of(finder.at(document, path, way)) == wanted for path, wanted in self.tag.where.items()):
                yield Sample((), value, origin=message.origins.of(way), entry=document), way

    def _why_absent(self) -> str:
        tag = self.tag
        wanted = f'{tag.format} item "{tag.item}"' if tag.format else f'field "{tag.field}"'
        return f"has no {wanted} in any message so far" + (" that fits its `where`" if tag.where else "")

    def _reading(self, sample: Sample, way: Way, message: _Message) -> Reading:
        tag, at, received_ns, utc_ns = self.tag, message.finder.at, message.received_ns, message.utc_ns
        time = at(sample.entry, tag.time_field, way) if tag.time_field else sample.time
        marks = (at(sample.entry, tag.quality_field, way),) if tag.quality_field else sample.marks
        try:
            if tag.time_field and time is ABSENT:
                raise UnreadableError(f'has no field "{tag.time_field}" in its payload')
            source_ns = None if time is ABSENT else instant_ns(time, tag.time_zone, utc_ns, tag.time_field)
        except UnreadableError as error:
            return Reading.bad(self.name, str(error), received_ns, Relay(utc_ns))
        reading = scaled_reading(self.name, tag, sample.value, received_ns)
        quality, mark = Quality.GOOD, None
        for each in marks:
            if (its_quality := self._quality(each)) > quality:
                quality, mark = its_quality, each
        if mark is ABSENT:
            reading = Reading.bad(self.name, f'has no field "{tag.quality_field}" in its payload', received_ns)
        elif quality is Quality.BAD:
            advice = "" if tag.format or tag.good_quality else ". If that means good, list it in `good_quality`"
            reason = f"is not marked good by its publisher (quality {_quoted(mark)}){advice}"
            reading = Reading.bad(self.name, reason, received_ns)
        elif quality > reading.quality:
            reason = f"is marked uncertain by its publisher (quality {_quoted(mark)})"
            reading = replace(reading, quality=quality, reason=reason)
        relay = Relay(utc_ns, self._vouched_ns(sample, source_ns, utc_ns))
        return replace(reading, source_ns=source_ns, relay=relay)

    def _vouched_ns(self, sample: Sample, source_ns: int | None, utc_ns: int) -> int | None:
        try:
            return source_ns if sample.vouched is ABSENT else instant_ns(sample.vouched, self.tag.time_zone, utc_ns)
        except UnreadableError:
            return None

    def _quality(self, mark: Any) -> Quality:
        usual = self._judge(mark)
        if not self._good:
            return usual
        if word_of(mark).strip().lower() in self._good:
            return Quality.GOOD
        return Quality.UNCERTAIN if usual is Quality.UNCERTAIN else Quality.BAD


def readings_of(
    topic: str,
    payload: bytes,
    readers: Sequence[TagReader],
    received_ns: int,
    utc_ns: int,
    metadata: Mapping[str, Any] = {},
) -> Iterator[Reading]:
    """For the tags of one topic. A message that does not carry a tag leaves it as it was."""
    try:
        message = _Message(topic, decode(payload), received_ns, utc_ns, metadata)
    except UnreadableError as error:
        for reader in readers:
            yield Reading.bad(reader.name, str(error), received_ns, Relay(utc_ns))
        return
    for reader in readers:
        yield from reader.readings(message)


def scaled_reading(name: str, tag: BrokerTag, written: object, received_ns: int) -> Reading:
    """A number, a Boolean or the text of either is good."""
    if isinstance(written, str):
        text = written.strip()
        written = float(text) if _NUMBER.fullmatch(text) else _TRUTHS.get(text.lower(), text)
    if not isinstance(written, int | float):
        return Reading.bad(name, _why_no_number(written), received_ns)
    value = written * tag.scale + tag.offset if abs(written) < 1e308 else math.nan
    if not math.isfinite(value):
        return Reading.bad(name, "is not a finite number", received_ns)
    return Reading(name, value, Quality.GOOD, received_ns)


def is_number(written: object) -> bool:
    return isinstance(written, int | float) or (isinstance(written, str) and bool(_NUMBER.fullmatch(written.strip())))


def _why_no_number(written: object) -> str:
    # Never the payload itself: a reason goes into every result, and into the log whenever it changes.
    if written is None:
        return "is null"
    if isinstance(written, dict | list):
        return "is a JSON object or array, not a number. Name the number in it with `field`, or `format` and `item`"
    if isinstance(written, str) and re.fullmatch(r"[+-]?[0-9.]{1,30},[0-9.,]{1,30}", written):
        return "has a comma in its number. Publish it with a decimal point and no separators"
    return "is not a number" if written else "is empty"


def _quoted(mark: Any) -> str:
    """The end of a text, which is where one that explains a code has the code."""
    if isinstance(mark, int) and mark > 0xFFFF:
        return f"{mark}, 0x{mark:X}"[-60:]
    return f'"{printable(mark[-60:])}"' if isinstance(mark, str) else word_of(mark)[-60:] or "with no code"


def instant_ns(written: object, zone: str | None, utc_ns: int, field: str | None = None) -> int:
    """Between 2001 and 2255, a count's size tells whether it is of s, ms, µs or ns. Raises UnreadableError."""
    units_ns: Sequence[int] = (10**9, 10**6, 10**3, 1)
    if isinstance(written, str) and _NUMBER.fullmatch(written):
        written = float(written)
    elif isinstance(written, str):
        written, units_ns = _iso_ns(written, zone, utc_ns), (1,)
    if isinstance(written, int | float):
        for unit_ns in units_ns:
            if 1e18 <= written * unit_ns < 9e18:
                return int(written * unit_ns)
    place = f'"{field}"' if field else "its payload"
    raise UnreadableError(f"has no time in {place}. Publish ISO 8601, or a count since 1970")


def _iso_ns(written: str, zone: str | None, utc_ns: int) -> int | None:
    try:
        moment = datetime.fromisoformat(written)
    except ValueError:
        return None
    if moment.tzinfo:
        return to_ns(moment)
    if not zone:
        raise UnreadableError("has a time with no zone. Give the tag its publisher's `time_zone`")
    # An hour comes twice when summer time ends.
    both = (to_ns(moment.replace(tzinfo=ZoneInfo(zone), fold=fold)) for fold in (0, 1))
    return min(both, key=lambda time_ns: abs(time_ns - utc_ns))
