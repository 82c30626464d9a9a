"""Decoding a Publish response (OPC 10000-4, 5.13.5; encoding in OPC 10000-6, 5.2).

asyncua builds five objects for each value, which at plant scale is most of the agent's work. Here a plain
number is one `struct` call, and asyncua decodes only the rest.
"""

from functools import cache
from struct import Struct
from typing import Any, NamedTuple

import msgspec
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import Primitives, nodeid_from_binary, struct_from_binary, variant_from_binary

_HAS_VALUE, _HAS_STATUS, _HAS_SOURCE_TIME, _HAS_SERVER_TIME, _HAS_SOURCE_PICOS, _HAS_SERVER_PICOS = 1, 2, 4, 8, 16, 32
_NUMBER_FORMATS = dict(enumerate("?bBhHiIqQfd", start=ua.VariantType.Boolean.value))
_TICKS_AT_1970 = 116_444_736_000_000_000  # OPC UA counts 100 ns from 1601.
_TICKS_AT_2200 = 189_025_920_000_000_000


class Change(msgspec.Struct, frozen=True, gc=False):
    """Each item's latest is kept, so no garbage collection is to walk it."""

    handle: int  # The monitored item's.
    value: Any
    status: int
    source_ns: int | None


class Notifications(NamedTuple):
    sequence: int
    more: bool  # The server holds further changes, so these may be old.
    keep_alive: bool  # Nothing to acknowledge.
    changes: list[Change]
    ended: int | None  # The status code with which the server ended the subscription.


def decode(answer: Buffer) -> Notifications:
    nodeid_from_binary(answer)
    struct_from_binary(ua.ResponseHeader, answer).ServiceResult.check()
    answer.skip(4)  # The subscription's id; a session of ours has only one.
    answer.skip(4 * max(Primitives.Int32.unpack(answer), 0))  # Sequence numbers available for resending.
    more = Primitives.Boolean.unpack(answer)
    sequence = Primitives.UInt32.unpack(answer)
    answer.skip(8)  # Publish time.
    count = Primitives.Int32.unpack(answer)
    changes: list[Change] = []
    ended = None
    for _ in range(count):
        kind = nodeid_from_binary(answer).Identifier
        if not Primitives.Byte.unpack(answer):
            continue
        size = Primitives.Int32.unpack(answer)
        # Some old servers leave the size out.
        body = bytes(answer.copy() if size < 0 else answer.read(size))
        used = len(body)
        if kind == ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary:
            used = _add_changes(body, changes) + 4
        elif kind == ua.ObjectIds.StatusChangeNotification_Encoding_DefaultBinary:
            ended = int.from_bytes(body[:4], "little")
        if size < 0:
            answer.skip(used)
    return Notifications(sequence, more, count <= 0, changes, ended)


def _add_changes(body: bytes, changes: list[Change]) -> int:
    """Returns where they end."""
    at = 4
    try:
        for _ in range(int.from_bytes(body[:4], "little", signed=True)):
            fields = body[at + 4]
            if fields & _HAS_VALUE and (layout := _layout(fields, body[at + 5])):
                handle, value, *rest = layout.unpack_from(body, at)
                at += layout.size
            else:
                handle, value = int.from_bytes(body[at : at + 4], "little"), None
                at += 5
                if fields & _HAS_VALUE:
                    remaining = Buffer(body, at)
                    value = variant_from_binary(remaining).Value
                    at = len(body) - len(remaining)
                trailer = _trailer(fields)
                rest = list(trailer.unpack_from(body, at))
                at += trailer.size
            ticks = rest[-1] if fields & _HAS_SOURCE_TIME else 0
            source_ns = (ticks - _TICKS_AT_1970) * 100 if _TICKS_AT_1970 < ticks < _TICKS_AT_2200 else None
            changes.append(Change(handle, value, rest[0] if fields & _HAS_STATUS else 0, source_ns))
    except IndexError:
        raise ValueError("a notification is cut short") from None
    return at


@cache
def _layout(fields: int, variant_type: int) -> Struct | None:
    """Of a whole notification whose value is one number."""
    number = _NUMBER_FORMATS.get(variant_type)
    return Struct(f"<Ixx{number}{_trailer(fields).format[1:]}") if number else None


@cache
def _trailer(fields: int) -> Struct:
    """Of what follows the value: the status and the source timestamp are read, and the rest is skipped."""
    parts = {
        _HAS_STATUS: "I",
        _HAS_SOURCE_TIME: "q",
        _HAS_SOURCE_PICOS: "2x",
        _HAS_SERVER_TIME: "8x",
        _HAS_SERVER_PICOS: "2x",
    }
    return Struct("<" + "".join(part for field, part in parts.items() if fields & field))
