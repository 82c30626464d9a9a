import asyncio
import socket
import struct
import time
import tracemalloc

import pytest

from edge_agent.durations import SECOND_NS
from edge_agent.plugins.mqtt import link, source
from edge_agent.plugins.mqtt.source import MqttSource
from edge_agent.tags import Quality
from tests.mqtt.rig import Notebook, connection, listening, tag
from tests.peers.loopback import eventually
from tests.peers.mosquitto import Subscriber

DP = {"dp": tag(topic="mill/dp")}


async def arrives(plant, notebook, value, name="dp", topic="mill/dp"):
    def sent_and_heard():
        plant.publish(topic, value)
        return notebook.value(name) == value

    await eventually(sent_and_heard)


@pytest.mark.parametrize("version", ["3.1.1", "5"])
async def test_numbers_and_json_fields_become_readings(broker, version):
    tags = {**DP, "amps": tag(topic="mill", field="amps"), "feed": tag(topic="mill", field="feed")}
    async with listening(broker, tags, version=version) as (_, notebook):
        with Subscriber(broker) as plant:
            plant.publish("mill/dp", "4.5")
            plant.publish("mill", {"amps": 31, "feed": None})
            await eventually(lambda: notebook.of("feed"))
    assert (notebook.value("dp"), notebook.value("amps"), notebook.reason("feed")) == (4.5, 31, "is null")


async def test_a_retained_value_from_a_dead_publisher_is_not_fresh(broker):
    with Subscriber(broker) as plant:
        plant.publish("mill/dp", "4.5", qos=1, retain=True)
        async with listening(broker, DP) as (_, notebook):
            assert "retained" in await eventually(lambda: notebook.reason("dp"))
            assert all(reading.quality is Quality.BAD for reading in notebook.readings)

            plant.publish("mill/dp", "4.6", qos=1, retain=True)
            await eventually(lambda: notebook.value("dp") == 4.6)


async def test_a_faulty_payload_spoils_only_its_own_tag_and_only_until_the_next(broker):
    faults = [b"NaN", b"Infinity", b"null", b"text", b'{"broken', b"", b"7" * 10_000_000]
    async with listening(broker, {**DP, "amps": tag(topic="mill/amps")}) as (mqtt, notebook):
        with Subscriber(broker) as plant:
            for payload in faults:
                plant.publish("mill/dp", payload)
                plant.publish("mill/amps", "31")
                plant.publish("mill/dp", "4.5")
            await eventually(lambda: len(notebook.readings) == 3 * len(faults))
    assert [reading.quality for reading in notebook.of("dp")] == [Quality.BAD, Quality.GOOD] * len(faults)
    assert {reading.value for reading in notebook.of("amps")} == {31}
    assert mqtt.counters()["mqtt_in_connects_total"] == 1


async def test_a_reset_during_subscribe_is_never_taken_for_a_live_link(broker):
    resets = []

    async def relay(reader, writer, *, watch):
        while chunk := await reader.read(4096):
            if watch and b"mill/dp" in chunk and not resets:
                resets.append(notebook.up())
                break
            writer.write(chunk)
        writer.transport.abort()

    async def serve(reader, writer):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", broker.port)
        await asyncio.gather(
            relay(reader, to_broker, watch=True), relay(from_broker, writer, watch=False), return_exceptions=True
        )

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as proxy:
        url = f"mqtt://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        async with listening(broker, DP, wait=False, url=url) as (_, notebook):
            with Subscriber(broker) as plant:
                await arrives(plant, notebook, 1)
    assert resets == [False] and notebook.links[0].alive_until_ns is None


async def test_a_broker_that_dies_just_after_it_has_accepted_us_is_tried_again(broker):
    """The first ping then fails, which must not happen inside paho's lock."""
    connections = []

    async def accept_and_reset(reader, writer):
        connections.append(await reader.read(1000))
        end = writer.get_extra_info("socket").dup()
        writer.transport.abort()
        await asyncio.sleep(0.05)
        with end:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            end.send(b"\x20\x02\x00\x00")

    async with await asyncio.start_server(accept_and_reset, "127.0.0.1", 0) as dying:
        url = f"mqtt://127.0.0.1:{dying.sockets[0].getsockname()[1]}"
        async with listening(broker, DP, wait=False, url=url):
            await eventually(lambda: len(connections) > 2)


async def test_a_bug_in_the_network_loop_ends_the_source_and_does_not_leave_it_connected(broker):
    notebook = Notebook()
    notebook.take = lambda reading: 1 / 0
    running = asyncio.create_task(MqttSource("broker", connection(broker), DP, agent="unit3").run(notebook))
    await eventually(notebook.up)
    with Subscriber(broker) as plant, pytest.RaisesGroup(ZeroDivisionError):
        plant.publish("mill/dp", "1")
        await running


async def test_silent_tags_do_not_fail_the_link(broker):
    async with listening(broker, DP, max_delay="200ms") as (mqtt, notebook):
        started_ns = time.monotonic_ns()
        await eventually(lambda: notebook.links[-1].alive_until_ns > started_ns + SECOND_NS)
    assert all(status.alive_until_ns for status in notebook.links)
    assert mqtt.counters()["mqtt_in_connects_total"] == 1


@pytest.mark.parametrize("frozen", ["broker", "agent"])
async def test_what_piled_up_during_a_freeze_is_dated_to_its_start(broker, frozen):
    async with listening(broker, DP, max_delay="300ms", timeout="60s") as (_, notebook):
        with Subscriber(broker) as plant:
            if frozen == "broker":
                broker.freeze()
            frozen_ns = time.monotonic_ns()
            for value in range(1, 301):
                plant.publish("mill/dp", value)
            if frozen == "broker":
                await eventually(lambda: time.monotonic_ns() > frozen_ns + SECOND_NS // 2)
            else:
                time.sleep(0.5)  # noqa: ASYNC251
            assert not notebook.up()
            broker.thaw()

            await eventually(lambda: notebook.value("dp") == 300)
            assert max(reading.received_ns for reading in notebook.readings) <= frozen_ns
            await eventually(notebook.up)
            await arrives(plant, notebook, 1000)
            assert notebook.readings[-1].received_ns > frozen_ns


async def test_a_long_freeze_ends_the_connection_and_its_backlog_is_never_read(broker):
    async with listening(broker, DP, max_delay="500ms", timeout="500ms") as (_, notebook):
        with Subscriber(broker) as plant:
            broker.freeze()
            for value in range(1, 2001):
                plant.publish("mill/dp", value)
            assert "silent" in await eventually(notebook.why_down)
            broker.thaw()
            await eventually(notebook.up)
            await arrives(plant, notebook, -1)
    assert {reading.value for reading in notebook.readings} == {-1}


async def test_a_flooding_topic_is_refused_for_a_while_and_the_others_go_on(broker, monkeypatch):
    monkeypatch.setattr(source, "MOST_MESSAGES_A_SECOND", 100)
    monkeypatch.setattr(source, "_RETRY_NS", SECOND_NS // 2)
    async with listening(broker, {**DP, "amps": tag(topic="mill/amps")}) as (_, notebook):
        with Subscriber(broker) as plant:
            for _ in range(1000):
                plant.publish("mill/dp", "1")
            await eventually(
                lambda: any("over 100 times a second" in (each.reason or "") for each in notebook.of("dp"))
            )
            await arrives(plant, notebook, 31, "amps", "mill/amps")
            assert len(notebook.of("dp")) < 1000
            await arrives(plant, notebook, 2)


async def test_a_reload_drops_old_topics_and_does_not_hear_a_retained_value_again(broker):
    async with listening(broker, {**DP, "amps": tag(topic="old/amps")}) as (mqtt, notebook):
        with Subscriber(broker) as plant:
            plant.publish("mill/dp", "4.5", qos=1, retain=True)
            await arrives(plant, notebook, 31, "amps", "old/amps")

            mqtt.retag({**DP, "amps": tag(topic="new/amps")})
            plant.publish("old/amps", "99")
            await arrives(plant, notebook, 32, "amps", "new/amps")
    assert [reading.value for reading in notebook.of("dp")] == [4.5]
    assert 99 not in [reading.value for reading in notebook.of("amps")]


async def test_thousands_of_topics_are_subscribed_to(broker):
    async with listening(broker, {f"t{n}": tag(topic=f"plant/{n}") for n in range(2500)}) as (_, notebook):
        with Subscriber(broker) as plant:
            for n in range(2500):
                plant.publish(f"plant/{n}", n)
            await eventually(lambda: len(notebook.readings) == 2500)
    assert all(reading.tag == f"t{reading.value:.0f}" for reading in notebook.readings)


@pytest.mark.parametrize("version", ["3.1.1", "5"])
async def test_two_agents_with_one_client_id_say_so_and_back_off(broker, version, monkeypatch):
    monkeypatch.setattr(link, "_RIVAL_WAIT_S", (600, 600))
    async with (
        listening(broker, DP, version=version) as (first, one),
        listening(broker, DP, version=version, wait=False) as (second, other),
    ):
        (warning,) = await eventually(lambda: first.warnings() + second.warnings())
        assert '"edge-agent-unit3-broker-in"' in warning and "`client_id`" in warning
        loser, winner = (one, other) if first.warnings() else (other, one)
        await eventually(winner.up)
        assert "`client_id`" in loser.why_down()


async def test_restarts_of_the_broker_are_not_taken_for_a_shared_client_id(broker):
    async with listening(broker, DP) as (mqtt, notebook):
        for _ in range(3):
            broker.kill()
            await eventually(lambda: "nothing listens" in notebook.why_down())
            broker.start()
            await eventually(notebook.up)
        assert not mqtt.warnings()


async def test_an_enormous_payload_is_not_held_in_memory(broker):
    payload = broker.log.with_name("payload")
    payload.write_bytes(b"7" * 60_000_000)
    async with listening(broker, DP) as (_, notebook):
        tracemalloc.start()
        try:
            command = ["-h", "127.0.0.1", "-p", str(broker.port), "-t", "mill/dp", "-q", "1", "-f", payload]
            await (await asyncio.create_subprocess_exec("mosquitto_pub", *command)).wait()
            assert "over 1 MB" in await eventually(lambda: notebook.reason("dp"))
            assert tracemalloc.get_traced_memory()[1] < 45_000_000
        finally:
            tracemalloc.stop()


async def test_small_packets_are_not_held_back(broker):
    async with listening(broker, DP) as (mqtt, _):
        assert mqtt._session._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
