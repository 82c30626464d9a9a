"""PORT ROWS.npy UNITS WRITTEN: an OPC UA server whose tags `U<unit>.<column>` all change early in every second.

It also has nodes `W<sensor>.<key>` to write to, for WRITTEN sensors. asyncua would spend most of a core on 20,000
changes a second, so the same notifications are encoded here from an array.
"""

import asyncio
import gc
import logging
import sys
import time
from datetime import UTC, datetime
from functools import cache
from itertools import islice

import numpy as np
from asyncua import Server, ua
from asyncua.server.internal_subscription import InternalSubscription

WRITTEN_KEYS = ("value", "quality", "heartbeat")

_SECONDS_APART = 23
# OPC 10000-6, 5.2.2.17: a Double with its status and both timestamps.
_CHANGE = np.dtype([("handle", "<u4"), ("form", "u1", 2), ("value", "<f8"), ("status", "<u4"), ("times", "<i8", 2)])
_FORM = 0b1111, ua.VariantType.Double.value


def row_at(second: int, unit: int, rows: int) -> int:
    """Each unit goes through the record from a place of its own, forward and then backward. Takes arrays too."""
    return abs((second + _SECONDS_APART * unit) % (2 * rows - 2) - (rows - 1))


class Tags:
    def __init__(self, rows: np.ndarray, units: int) -> None:
        self.names = [f"U{unit}.{column}" for unit in range(units) for column in range(rows.shape[1])]
        self._places = {name: place for place, name in enumerate(self.names)}
        self._rows, self._units = rows, np.arange(units)
        self._item = cache(self._find_item)
        self.scan()

    def scan(self) -> None:
        self._time = datetime.now(UTC)
        self._values = self._rows[row_at(int(time.time()), self._units, len(self._rows))].ravel()

    def read(self, node: ua.NodeId, _: ua.AttributeIds) -> ua.DataValue:
        value = ua.Variant(float(self._values[self._places[node.Identifier]]), ua.VariantType.Double)
        return ua.DataValue(value, ua.StatusCode(), self._time, self._time)

    def report(self, subscription: InternalSubscription, result: ua.PublishResult, limit: int | None) -> int:
        """In place of `InternalSubscription._pop_triggered_datachanges`."""
        changed = subscription._triggered_datachanges
        if numbers := list(islice(changed, limit)):
            subscription._triggered_datachanges = dict(islice(changed.items(), len(numbers), None))
            changes = np.zeros(len(numbers), _CHANGE)
            changes["handle"], places = np.array([self._item(subscription, number) for number in numbers]).T
            changes["form"], changes["value"] = _FORM, self._values[places]
            changes["times"] = ua.datetime_to_win_epoch(self._time)
            kind = ua.NodeId(ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary)
            body = len(changes).to_bytes(4, "little") + changes.tobytes() + bytes(4)
            result.NotificationMessage.NotificationData.append(ua.ExtensionObject(kind, body))
        return len(numbers)

    def _find_item(self, subscription: InternalSubscription, number: int) -> tuple[int, int]:
        item = subscription.monitored_item_srv._monitored_items[number]
        return item.client_handle, self._places[item.read_value_id.NodeId.Identifier]


async def serve(port: int, tags: Tags, written: int) -> None:
    logging.getLogger("asyncua").setLevel(logging.ERROR)
    gc.disable()
    InternalSubscription._pop_triggered_datachanges = lambda *arguments: tags.report(*arguments)
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    index = await server.register_namespace("urn:plant")
    for place, name in enumerate([*tags.names, *(f"W{one}.{key}" for one in range(written) for key in WRITTEN_KEYS)]):
        if place % 50 == 0:  # asyncua searches a folder for each node that it adds.
            folder = await server.nodes.objects.add_folder(ua.NodeId(1 + place, index), f"Area {place}")
        node = await folder.add_variable(ua.NodeId(name, index), name, 0.0)
        if place < len(tags.names):
            server.set_attribute_value_callback(node.nodeid, tags.read)
        else:
            await node.set_writable()
    gc.freeze()
    gc.set_threshold(200_000)
    gc.enable()
    async with server:
        while True:
            await asyncio.sleep(1.2 - time.time() % 1)
            tags.scan()
            for subscription in server.iserver.subscription_service.subscriptions.values():
                subscription._triggered_datachanges = dict.fromkeys(subscription.monitored_item_srv._monitored_items)


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), Tags(np.load(sys.argv[2]), int(sys.argv[3])), int(sys.argv[4])))
