"""The JSON that gateways send. Each format is declared here once, both for reading it and for recognising it."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from edge_agent.plugins.mqtt.paths import ABSENT, word_of
from edge_agent.tags import Quality


class Sample(NamedTuple):
    """One value in a message, with all as it was written."""

    names: tuple[str, ...]  # What `item` may call it, best first. With none, it speaks for all from its origin.
    value: Any
    time: Any = ABSENT
    marks: tuple[Any, ...] = ()  # Of quality. The worst counts, and none means good.
    origin: Mapping[str, str] = {}  # What tells it from another device's value of the same name.
    entry: Any = None  # Where `time_field` and `quality_field` start.
    vouched: Any = ABSENT  # As `Relay.vouched_ns`. Absent, that is its time.


def plain_quality(mark: Any) -> Quality:
    """Only what means good to everyone. 0 is good to OPC UA and bad to OPC DA."""
    word = word_of(mark).strip().lower()
    if word in ("good", "true", "192"):
        return Quality.GOOD
    return Quality.UNCERTAIN if word == "uncertain" else Quality.BAD


def _status_quality(mark: Any) -> Quality:
    """An OPC UA status, by the two severity bits of its code or else by its name."""
    word = word_of(mark).strip().lower()
    if code := re.search(r"(?:^|\()(0x[0-9a-f]{1,8}|-?[1-9][0-9]{0,9}|0)\)?$", word):
        return Quality(min(int(code[1], 0) >> 30 & 3, Quality.BAD))
    if word.startswith("good") or word in ("ok", "true"):
        return Quality.GOOD
    return Quality.UNCERTAIN if word.startswith("uncertain") else Quality.BAD


def _objects(written: Any) -> list[dict[str, Any]]:
    """A batch is a list, and many publishers leave the list out for a batch of one."""
    return [each for each in (written if isinstance(written, list) else [written]) if isinstance(each, dict)]


def _present(holder: Mapping[str, Any], *keys: str) -> tuple[Any, ...]:
    return tuple(holder[key] for key in keys if key in holder)


def _words(holder: Mapping[str, Any], *keys: str) -> dict[str, str]:
    return {key: word for key in keys if (word := word_of(holder.get(key)))}


def _kepware(document: Any) -> Iterator[Sample]:
    for message in _objects(document):
        for entry in _objects(message.get("values")):
            if "id" in entry and ("v" in entry or "q" in entry):
                time = entry.get("t", message.get("timestamp", ABSENT))
                yield Sample((word_of(entry["id"]),), entry.get("v"), time, _present(entry, "q"), entry=entry)


def _databus(document: Any) -> Iterator[Sample]:
    """Both its bulk and its time-series form."""
    for message in _objects(document):
        for record in (message, *_objects(message.get("records"))):
            for entry in _objects(record.get("vals")):
                if "id" in entry:
                    time = entry.get("ts", record.get("ts", ABSENT))
                    yield Sample((word_of(entry["id"]),), entry.get("val"), time, _present(entry, "qc"), entry=entry)


def _databus_quality(mark: Any) -> Quality:
    return {"3": Quality.GOOD, "2": Quality.GOOD, "1": Quality.UNCERTAIN}.get(word_of(mark), Quality.BAD)


def _databus_names_topic(topic: str) -> str | None:
    found = re.match(r"(.*?\bie)/d/(j/simatic/v1/[^/]+/dp)/r(?:/|$)", topic)
    return found and f"{found[1]}/m/{found[2]}"


def _databus_names(metadata: Any, topic: str, document: Any) -> dict[str, str]:
    """A connector numbers its points anew when it is configured, and says by a hash which numbering it uses."""
    used = {word_of(message["mdHashVer"]) for message in _objects(document) if "mdHashVer" in message}
    return {
        word_of(point.get("id")): word_of(point.get("name"))
        for message in _objects(metadata)
        if "hashVersion" not in message or used <= {word_of(message["hashVersion"])}
        for connection in _objects(message.get("connections"))
        for collection in _objects(connection.get("dataPoints"))
        if collection.get("topic") == topic
        for point in _objects(collection.get("dataPointDefinitions"))
    }


def _telegraf(document: Any) -> Iterator[Sample]:
    for message in _objects(document):
        for metric in _objects(message.get("metrics", message)):
            fields, tags = metric.get("fields"), metric.get("tags")
            if not isinstance(fields, dict):
                continue
            tags = tags if isinstance(tags, dict) else {}
            marks = (*_present(fields, "Quality", "quality"), *_present(tags, "Quality", "quality"))
            origin = _words(metric, "name") | {
                f"tags.{key}": word_of(tag) for key, tag in tags.items() if key.lower() != "quality"
            }
            # Its OPC UA inputs leave out the field of a node that they cannot read.
            whole = Sample((), None, metric.get("timestamp", ABSENT), marks, origin, metric)
            values = [(key, value) for key, value in fields.items() if key.lower() != "quality"]
            yield from (whole._replace(names=(key,), value=value) for key, value in values)
            if all(key == "DataType" for key, _ in values):
                yield whole


def _telegraf_quality(mark: Any) -> Quality:
    """Its OPC UA inputs write a status as text. A bare number is relayed from elsewhere, and may be OPC DA's."""
    return plain_quality(mark) if word_of(mark).strip().isdigit() else _status_quality(mark)


def _pubsub(document: Any) -> Iterator[Sample]:
    """OPC 10000-14's JSON with or without each of its headers, and OPC Publisher's older samples."""
    for network in _objects(document):
        for message in _objects(network.get("Messages", network)):
            origin = _words(network, "PublisherId") | _words(message, "PublisherId", "DataSetWriterId")
            origin |= {} if "DataSetWriterId" in origin else _words(message, "DataSetWriterName")
            kind, sent = message.get("MessageType"), message.get("Timestamp", ABSENT)
            marks = tuple(_header_status(mark) for mark in _statuses(message))
            if "NodeId" in message and "Value" in message:
                names = tuple(_words(message, "DisplayName", "NodeId").values())
                whole = Sample(names, None, sent, marks, _words(message, "EndpointUrl", "NodeId"), vouched=None)
                yield _data_value(whole, message["Value"] if isinstance(message["Value"], dict) else message)
            elif kind is None and "Payload" not in message and not origin:
                bare = Sample((), None, vouched=None)
                yield from (_data_value(bare._replace(names=(name,)), field) for name, field in message.items())
            elif kind in (None, "ua-data", "ua-keyframe", "ua-deltaframe", "ua-keepalive"):
                # Only a key frame says that what has not changed still holds.
                vouched = sent if kind == "ua-keyframe" and sent is not ABSENT else None
                whole = Sample((), None, sent, marks, origin, message, vouched)
                fields = [field for payload in _objects(message.get("Payload")) for field in payload.items()]
                yield from (_data_value(whole._replace(names=(name,)), field) for name, field in fields)
                if not fields:
                    yield whole


def _data_value(sample: Sample, field: Any) -> Sample:
    """A field is a bare value, a Variant, a DataValue, or a status in the place of its value."""
    if not isinstance(field, dict):
        return sample._replace(value=field)
    value = field.get("Value", field.get("Body"))
    if isinstance(value, dict):
        field, value = field | _variant_status(value), value.get("Body", value.get("Value", value))
    field = field | _variant_status(field)
    # The year 1 and the year 1601 both stand for no time.
    times = {key: time for key, time in field.items() if time and not word_of(time).startswith(("0001-", "1601-"))}
    return sample._replace(
        value=value,
        time=times.get("SourceTimestamp", times.get("ServerTimestamp", sample.time)),
        marks=(*sample.marks, *_statuses(field)),
        entry=field,
        vouched=sample.vouched or times.get("ServerTimestamp"),
    )


def _variant_status(variant: dict[str, Any]) -> dict[str, Any]:
    """A Variant that holds a bad status is sent in the place of a bad value, and its code is no measurement."""
    if variant.get("Type", variant.get("UaType")) in (19, "StatusCode"):
        return {"Status": variant.get("Body", variant.get("Value"))}
    return {"Status": variant} if "Code" in variant or "Symbol" in variant else {}


def _statuses(holder: Mapping[str, Any]) -> list[Any]:
    """The encoding leaves out a code that is 0."""
    return [
        mark.get("Code", mark.get("Symbol", mark or 0)) if isinstance(mark, dict) else mark
        for mark in _present(holder, "StatusCode", "Status")
        if mark is not None
    ]


def _header_status(mark: Any) -> Any:
    """The binary header has only a status's upper half, and some publishers write the same in JSON."""
    return mark << 16 if isinstance(mark, int) and 0x4000 <= mark <= 0xFFFF else mark


class Format(NamedTuple):
    samples: Callable[[Any], Iterator[Sample]]  # Nothing, for a message of another kind.
    quality: Callable[[Any], Quality]
    # For one that sends numbers in place of names: the topic that explains a topic's numbers, and what it says,
    # given its message, that topic and the message on it.
    names_topic: Callable[[str], str | None] = lambda topic: None
    names: Callable[[Any, str, Any], Mapping[str, str]] = lambda metadata, topic, document: {}

    def named_samples(self, topic: str, document: Any, metadata: Mapping[str, Any]) -> list[Sample]:
        """`metadata` has the last document of each topic that gives names."""
        names = self.names(metadata.get(self.names_topic(topic) or ""), topic, document)
        return [
            sample._replace(names=(name, *sample.names)) if (name := names.get("".join(sample.names))) else sample
            for sample in self.samples(document)
        ]


FORMATS = {
    "kepware": Format(_kepware, plain_quality),
    "siemens-databus": Format(_databus, _databus_quality, _databus_names_topic, _databus_names),
    "telegraf": Format(_telegraf, _telegraf_quality),
    "opcua-pubsub": Format(_pubsub, _status_quality),  # Last, since without its headers it is any object.
}


def recognise(document: Any) -> str | None:
    """The format that finds more in it than names and numbers."""
    for name, form in FORMATS.items():
        if any(each.time is not ABSENT or each.marks or each.origin for each in form.samples(document)):
            return name
    return None
