import asyncio
import signal
import socket
import time
import tracemalloc

import pytest
from asyncua import Client, ua

from edge_agent.core import present
from edge_agent.core.result import BestSource, Drift, Health
from edge_agent.errors import InputError
from edge_agent.plugins.opcua.server import output
from edge_agent.plugins.opcua.server.internals import listener
from edge_agent.plugins.opcua.server.parts import PARTS
from edge_agent.plugins.opcua.server.variables import VARIABLES
from edge_agent.plugins.opcua.session import open_session
from edge_agent.plugins.opcua.settings import OpcUaConnection
from edge_agent.tags import Quality
from tests.peers.node_opcua_client import RefusedError
from tests.recorder.ticks import at, raised, result, tick


def shown(readings):
    return [(reading["value"], reading["status"]) for reading in readings]


async def read_all(node, names):
    return dict(zip(names, shown([await node.read(f"mill.{name}") for name in names]), strict=True))


async def test_the_estimate_is_an_analog_item_with_unit_range_and_the_time_of_its_tick(serve, node):
    server = await serve()
    await server.publish(result(7, 81.25))
    await node.connect(server.url)

    assert await node.read("mill.Value") == {"value": 81.25, "type": "Double", "status": "Good", "time_ms": at(7) / 1e6}
    item = await node.ask("analog_item", "mill.Value")
    assert item["engineeringUnitsRange"] == {"low": 0, "high": 200}
    assert item["engineeringUnits"]["displayName"]["text"] == "t/h"
    assert item["engineeringUnits"]["unitId"] == 0x453138
    assert (await node.read("mill.Value", "DataType"))["value"] == "ns=0;i=11"
    assert (await node.read("mill.Value", "ValueRank"))["value"] == -1
    assert "Sensors" in await node.ask("browse", "i=85")
    assert await node.ask("browse", "ns=2;i=1") == ["mill"]


def test_every_field_of_a_result_has_a_variable():
    fields = {name.title().replace("_", "") for name in result(0, 1.0).fields()}
    assert fields - {"Sensor"} <= VARIABLES.keys()


async def test_the_other_fields_stand_beside_the_estimate(serve, node):
    server = await serve(alarms=[raised()])
    drifting = {"drift": Drift.ALARM, "suspect": "air_flow", "suspect_error": 3.5, "suspect_since_ns": at(0)}
    switched = {"best": 80.0, "best_source": BestSource.ESTIMATE, "health": Health.MAINTENANCE_REQUIRED}
    await server.publish(result(7, 80.0, **drifting, **switched))
    await node.connect(server.url)

    expected = {
        "Low": 79, "High": 81, "Raw": 80, "Residual": 0.5, "Limit": 2, "Quality": 0, "Good": True, "Reason": "",
        "DriftAlarm": True, "Drift": "alarm", "AnyAlarm": True, "Suspect": "air_flow", "SuspectError": 3.5,
        "SuspectSince": "2027-01-15T08:00:00.000Z", "Best": 80, "BestQuality": 0, "BestSource": 2, "Health": 4,
        "Model": "model-1", "Heartbeat": 1, "Time": "2027-01-15T08:00:07.000Z",
    }  # fmt: skip
    assert await read_all(node, expected) == {name: (value, "Good") for name, value in expected.items()}
    assert await read_all(node, ["Hard"]) == {"Hard": (80.5, "Uncertain")}


async def test_every_node_can_be_reached_by_browsing_and_has_the_type_that_it_declares(serve):
    server = await serve(alarms=[raised()])
    correction = {"gain": 0.95, "corrected": 84.0, "corrected_quality": Quality.GOOD, "due_ns": at(60)}
    correction |= {"reference_rmse": 0.5, "reference_coverage": 0.95, "good_share": 0.99}
    await server.publish(result(0, 80.0, suspect_error=1.0, suspect_since_ns=at(0), **correction))
    async with Client(server.url, timeout=60) as client:
        waiting, found = [await client.nodes.objects.get_child(["2:Sensors", "2:mill"])], []
        while waiting:
            found.append(parent := waiting.pop())
            waiting += [child for child in await parent.get_children() if child.nodeid.NamespaceIndex]
        assert {each.nodeid.Identifier.partition(".")[2] for each in found} == PARTS.keys()

        for each in found:
            if ".Alarms." not in each.nodeid.Identifier or ".drift." in each.nodeid.Identifier:
                assert each in await (await each.get_parent()).get_children()
                if await each.read_node_class() == ua.NodeClass.Variable:
                    value = (await each.read_data_value()).Value
                    assert value.VariantType == await each.read_data_type_as_variant_type(), each


async def test_before_the_first_tick_the_estimate_is_bad_and_the_plain_tags_say_so(serve, node):
    server = await serve()
    await node.connect(server.url)
    assert await read_all(node, ["Value", "Best", "DriftAlarm", "Quality", "Good", "Health"]) == {
        "Value": (None, "BadWaitingForInitialData"),
        "Best": (None, "BadWaitingForInitialData"),
        "DriftAlarm": (None, "BadWaitingForInitialData"),
        "Quality": (2, "Good"),
        "Good": (False, "Good"),
        "Health": (1, "Good"),
    }


async def test_a_drift_alarm_from_before_a_restart_stands_before_the_first_tick(serve, node):
    server = await serve(alarms=[raised()])
    await node.connect(server.url)
    assert shown([await node.read("mill.DriftAlarm")]) == [(True, "Good")]


@pytest.mark.parametrize(("deadband", "kind"), [(10, "Absolute"), (5, "Percent")])
async def test_a_client_with_a_deadband_sees_each_change_of_quality(serve, node, deadband, kind):
    server = await serve()
    await server.publish(result(0, 80.0))
    await node.connect(server.url)
    await node.subscribe("mill.Value", deadband, kind)
    for second, step in enumerate([(81.0,), (81.0, Quality.UNCERTAIN), (None,), (None,), (82.0,), (91.0,), (93.0,)]):
        await server.publish(result(second + 1, *step))

    assert shown(await node.values("mill.Value", lambda seen: seen and seen[-1]["value"] == 93)) == [
        (80, "Good"), (81, "Uncertain"), (None, "Bad"), (82, "Good"), (93, "Good"),
    ]  # fmt: skip


async def test_a_deadband_on_text_does_not_stop_its_changes(serve, node):
    server = await serve()
    await node.connect(server.url)
    await node.subscribe("mill.Reason", 1)
    await server.publish(result(0, None))
    await node.values("mill.Reason", lambda seen: seen and seen[-1]["value"] == "dp is stale")
    with pytest.raises(RefusedError, match="BadFilterNotAllowed"):
        await node.subscribe("mill.Quality", 1, "Percent")


async def test_when_ticks_stop_the_last_estimate_turns_bad_and_the_next_tick_mends_it(serve, node, monkeypatch):
    server = await serve()
    await node.connect(server.url)
    await node.subscribe("mill.Value")
    await node.subscribe("mill.Quality")
    with monkeypatch.context() as patch:
        patch.setattr(present, "life_ns", lambda period_ns: 10**9)
        await server.publish(result(0, 80.0))
    await node.values("mill.Value", lambda seen: shown(seen)[-1:] == [(None, "BadNoCommunication")])
    assert shown(await node.values("mill.Quality"))[-1] == (2, "Good")

    await server.publish(result(1, 80.0))
    await node.values("mill.Value", lambda seen: shown(seen)[-1:] == [(80, "Good")])


async def test_a_read_that_is_first_after_a_freeze_does_not_get_the_old_number(serve, node, monkeypatch):
    server = await serve()
    await server.publish(result(0, 80.0))
    await node.connect(server.url)
    server.task.cancel()
    thawed = time.monotonic_ns() + present.life_ns(server.period_s * 10**9)
    monkeypatch.setattr("edge_agent.plugins.opcua.server.nodes.expiry_clock_ns", lambda: thawed)
    assert shown([await node.read("mill.Value")]) == [(None, "BadNoCommunication")]


async def test_a_subscription_outlives_its_lifetime_and_never_leaves_a_good_number_standing(serve, node):
    server = await serve()
    await node.connect(server.url)
    await node.subscribe("mill.Value")
    await server.publish(result(0, 80.0))
    await node.values("mill.Value", lambda seen: shown(seen)[-1:] == [(80, "Good")])

    # The client has asked for a lifetime of 3 s, which runs once its few waiting requests are used up.
    node.process.send_signal(signal.SIGSTOP)
    try:
        for second in range(1, 10):
            await server.publish(result(second, 80.0 + second))
            await asyncio.sleep(0.06)
        await asyncio.sleep(3.5)
    finally:
        node.process.send_signal(signal.SIGCONT)
    await server.publish(result(10, None))
    await node.values("mill.Value", lambda seen: shown(seen)[-1:] == [(None, "Bad")])


async def test_at_a_stop_subscribers_get_the_last_tick_and_then_a_bad_status(serve, node, monkeypatch):
    monkeypatch.setattr(output, "FAREWELL_S", 60)
    server = await serve()
    await node.connect(server.url)
    await node.subscribe("mill.Value")
    server.output.offer(tick(0, [result(0, 80.0)], period_s=server.period_s))
    await server.stop()
    await node.values("mill.Value", lambda seen: shown(seen)[-2:] == [(80, "Good"), (None, "BadOutOfService")])


async def test_a_subscriber_carries_on_by_itself_after_the_agent_restarts(serve, node):
    first = await serve()
    await node.connect(first.url, reconnects=True)
    await node.subscribe("mill.Value")
    await first.stop()
    second = await serve(listen=first.url)
    await second.publish(result(9, 99.0))
    await node.values("mill.Value", lambda seen: shown(seen)[-1:] == [(99, "Good")])


async def test_a_reload_adds_and_removes_sensors_and_leaves_the_others_alone(serve, node):
    server = await serve(["mill", "kiln"])
    await server.publish(result(0, 80.0), result(0, 1400.0, name="kiln"))
    await node.connect(server.url)
    await node.subscribe("mill.Value")
    await node.subscribe("kiln.Value")

    server.describe("mill", "fan")
    await node.values("kiln.Value", lambda seen: shown(seen) == [(1400, "Good"), (None, "BadNodeIdUnknown")])
    assert await node.ask("browse", "ns=2;i=1") == ["mill", "fan"]
    assert (await node.read("kiln.Value"))["status"] == "BadNodeIdUnknown"
    assert (await node.read("fan.Value"))["status"] == "BadWaitingForInitialData"

    server.describe("mill", "kiln")
    await server.publish(result(1, 1401.0, name="kiln"))
    await node.values("kiln.Value", lambda seen: shown(seen)[-1] == (1401, "Good"))
    assert shown(await node.values("mill.Value")) == [(80, "Good")]


async def test_a_number_is_not_shown_with_the_unit_of_a_new_model(serve, node):
    server = await serve()
    await server.publish(result(0, 80.0))
    await node.connect(server.url)
    server.describe("mill", unit="kg/s")
    assert (await node.read("mill.Value"))["status"] == "BadWaitingForInitialData"
    assert (await node.read("mill.Value.EngineeringUnits"))["value"]["displayName"]["text"] == "kg/s"


async def test_a_thousand_sensors_take_little_memory_and_a_tick_gives_the_loop_turns(serve):
    names = [f"s{number}" for number in range(1000)]
    server = await serve([])
    tracemalloc.start()
    server.describe(*names)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 2_000_000

    async with Client(server.url, timeout=60, watchdog_intervall=60) as client:
        latest = {}

        class Handler:
            def datachange_notification(self, variable, value, _):
                latest[variable.nodeid.Identifier] = value

        subscription = await client.create_subscription(50, Handler())
        await subscription.subscribe_data_change(
            [client.get_node(f"ns=2;s={name}.Value") for name in names], sampling_interval=0
        )
        results = [result(0, float(number), name=name) for number, name in enumerate(names)]
        server.output.offer(tick(0, results, period_s=server.period_s))
        [items] = server.output._listener.subscriptions()
        told = set()
        while len(latest) < 1000 or None in latest.values():
            told.add(sum(one._last.StatusCode.is_good() for one in items._samplings.values()))
            await asyncio.sleep(0 if max(told) < 1000 else 0.02)
    assert latest == {f"{name}.Value": number for number, name in enumerate(names)}
    assert told >= {200, 400, 600, 800}


async def test_ticks_that_cannot_be_served_are_dropped_and_counted(serve, node):
    server = await serve()
    for second in range(100):
        server.output.offer(tick(second, [result(second, float(second))], period_s=server.period_s))
    await node.connect(server.url)
    assert (await node.read("mill.Value"))["value"] == 99
    assert server.output.counters()["opcua_server_dropped_ticks_total"] == 100 - output.MOST_QUEUED_TICKS


async def test_our_client_takes_an_answer_larger_than_the_server_takes_a_request(serve, monkeypatch):
    monkeypatch.setattr(listener, "LARGEST_REQUEST_BYTES", 16_384)
    server = await serve()
    async with open_session(OpcUaConnection(url=server.url, security="none"), server.certificates, 60) as session:
        answers = await session.read([ua.NodeId("mill.Value.EngineeringUnits", 2)] * 1000)
    assert [answer.to_python().DisplayName.Text for answer in answers] == ["t/h"] * 1000


async def test_a_port_in_use_is_said_plainly(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="choose another in `listen`"):
        await serve(listen=f"opc.tcp://127.0.0.1:{taken.getsockname()[1]}")


async def test_the_server_states_its_true_limits(serve, node):
    server = await serve()
    await node.connect(server.url)
    stated = {}
    async with Client(server.url, timeout=60) as client:
        for parent in (2268, 11704, 11192):  # Capabilities, operation limits, and those of history.
            for variable in await client.get_node(parent).get_properties():
                name = (await variable.read_browse_name()).Name
                stated[name] = (await node.read(variable.nodeid.to_string()))["value"]
                assert (
                    await variable.read_data_type_as_variant_type()
                    == (await variable.read_data_value()).Value.VariantType
                ), name
        with pytest.raises(ua.uaerrors.BadTooManyOperations):
            await client.read_values([client.nodes.server_state] * (stated["MaxNodesPerRead"] + 1))
    assert [name for name, value in stated.items() if value is None] == []
    assert (stated["MaxSessions"], stated["MaxSubscriptionsPerSession"], stated["MaxMonitoredItems"]) == (
        200,
        100,
        10**5,
    )
    assert (await node.subscribe("mill.Value", queueSize=10**6))["queue"] == stated["MaxMonitoredItemsQueueSize"]
    assert stated["AccessHistoryDataCapability"] is False
