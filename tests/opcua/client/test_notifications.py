"""Our decoder against asyncua's encoder."""

from datetime import UTC, datetime

from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import struct_to_binary
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from edge_agent.durations import to_ns
from edge_agent.plugins.opcua.failures import WIRE_ERRORS
from edge_agent.plugins.opcua.notifications import decode

KINDS = {
    "Boolean": st.booleans(),
    "Float": st.floats(width=32, allow_nan=False),
    "Double": st.floats(allow_nan=False) | st.lists(st.floats(allow_nan=False), max_size=3),
    "String": st.text(max_size=5),
    "Null": st.none(),
    "SByte": st.integers(-128, 127),
    "Byte": st.integers(0, 255),
    **{f"Int{bits}": st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (16, 32, 64)},
    **{f"UInt{bits}": st.integers(0, 2**bits - 1) for bits in (16, 32, 64)},
}
variants = st.one_of([st.builds(ua.Variant, values, st.just(ua.VariantType[kind])) for kind, values in KINDS.items()])
times = st.none() | st.datetimes(datetime(1971, 1, 1), datetime(2199, 1, 1), timezones=st.just(UTC))
picoseconds = st.none() | st.integers(0, 9999)
statuses = st.none() | st.builds(ua.StatusCode, st.integers(0, 2**32 - 1))
values = st.lists(st.builds(ua.DataValue, variants, statuses, times, times, picoseconds, picoseconds), max_size=12)


def response(*notifications):
    message = ua.NotificationMessage(SequenceNumber=7, NotificationData=list(notifications))
    result = ua.PublishResult(3, [6, 7], True, message)
    return bytes(struct_to_binary(ua.PublishResponse(Parameters=result)))


def changes(sent):
    return ua.DataChangeNotification([ua.MonitoredItemNotification(*pair) for pair in enumerate(sent)])


@given(values)
def test_any_value_decodes_to_what_was_sent(sent):
    news = decode(Buffer(response(changes(sent), ua.StatusChangeNotification(ua.StatusCode("BadTimeout")))))
    assert (news.sequence, news.more, news.keep_alive, news.ended) == (7, True, False, ua.StatusCodes.BadTimeout)
    assert list(map(astuple, news.changes)) == [
        (
            handle,
            one.to_python(),
            one.StatusCode.value if one.StatusCode else 0,
            to_ns(one.SourceTimestamp) if one.SourceTimestamp else None,
        )
        for handle, one in enumerate(sent)
    ]


@given(values, st.data())
def test_a_damaged_response_raises_only_what_ends_the_link(sent, data):
    damaged = bytearray(response(changes(sent)))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        news = decode(Buffer(bytes(damaged)))
    except WIRE_ERRORS:
        return
    assert len(news.changes) < len(damaged)
