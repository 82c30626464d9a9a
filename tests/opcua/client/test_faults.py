"""What goes wrong with a plant's server, against node-opcua. Never an old or wrong number as good."""

import asyncio
import time

from edge_agent.plugins.opcua import subscription
from edge_agent.plugins.opcua.certificates import Certificates
from edge_agent.plugins.opcua.failures import LinkError
from edge_agent.plugins.opcua.settings import OpcUaConnection
from edge_agent.plugins.opcua.source import OpcUaSource
from tests.opcua.client.listening import Listener, listening
from tests.peers.loopback import eventually
from tests.peers.node_opcua import NodeOpcUaServer


def record_good(heard, tag):
    """Each value that a tick could take as good, from now on."""
    seen = []
    heard.on_word = lambda: seen.extend(filter(None, [heard.good(tag)]))
    heard.on_word()
    return seen


async def test_absent_at_boot_then_restarted_with_namespaces_swapped_and_tags_late(tmp_path):
    server = NodeOpcUaServer(tmp_path, {"Flow": 10.0})
    tags = {"Flow": {}, "by_index": {"node": "ns=2;s=Flow"}}
    try:
        async with listening(server, tags, tmp_path) as heard:
            await eventually(lambda: heard.is_down("Nothing listens"))
            await server.start()
            await eventually(lambda: heard.good("Flow") == heard.good("by_index") == 10)

            await server.kill()
            await eventually(lambda: heard.down)
            assert heard.good("Flow") is None
            look_alike = {"Flow": {"value": 666.0, "namespace": "urn:other"}}
            server.options |= {"namespaces": ["urn:other"], "tags": look_alike}
            await server.start()
            await eventually(lambda: "which the server does not have" in heard.reason("Flow"))
            await server.add(Other=0.0)
            await eventually(lambda: "does not exist" in heard.reason("Flow"))
            await server.add(Flow=11.0)
            await eventually(lambda: heard.good("Flow") == heard.good("by_index") == 11)
            assert 666 not in [reading.value for reading in heard.readings]
    finally:
        await server.kill()


async def test_a_short_freeze_is_not_good_and_what_was_buffered_never_is(server, tmp_path):
    await server.add(Clock=0.0)
    await server.play(["Clock"], period_ms=20)
    async with listening(server, ["Clock"], tmp_path) as heard:
        await eventually(lambda: heard.good("Clock"))
        server.freeze()
        await asyncio.sleep(1.3)
        assert heard.good("Clock") is None
        seen = record_good(heard, "Clock")
        await asyncio.sleep(0.7)
        thawed = time.time()
        server.thaw()
        await eventually(lambda: seen)
        assert min(seen) > thawed - 0.01

        time.sleep(2)  # noqa: ASYNC251  Now our own process stands still, with an answer in its socket.
        woken = time.time()
        seen = record_good(heard, "Clock")
        await eventually(lambda: seen)
        assert min(seen) > woken - 0.01
    await server.play([], period_ms=60_000)


async def test_after_a_long_freeze_the_old_session_is_closed_and_a_new_one_made(server, tmp_path, monkeypatch):
    monkeypatch.setattr(subscription, "_PATIENCE_NS", 0)
    await server.add(Long=1.0)
    async with listening(server, ["Long"], tmp_path) as heard:
        await eventually(lambda: heard.good("Long"))
        server.freeze()
        await eventually(lambda: heard.is_down("does not answer"))
        server.thaw()
        await eventually(lambda: heard.good("Long"))
        await eventually(lambda: server.ask_now("sessions") == 1)
    await eventually(lambda: server.ask_now("sessions") == 0)


async def test_a_subscription_that_falls_silent_while_reads_work_is_made_again(server, tmp_path, monkeypatch):
    monkeypatch.setattr(subscription, "_PATIENCE_NS", 0)
    await server.add(Muted=1.0)
    async with listening(server, ["Muted"], tmp_path) as heard:
        await eventually(lambda: heard.good("Muted"))
        await server.ask("silence_subscriptions")
        await server.set(Muted=2.0)
        await eventually(lambda: heard.good("Muted") == 2)
        assert heard.losses >= 1


async def test_items_that_die_behind_keep_alives_are_found_by_reading(server, tmp_path):
    await server.add(Dead=1.0, Deleted=1.0)
    async with listening(server, ["Dead", "Deleted"], tmp_path, link_timeout="20s") as heard:
        await eventually(lambda: heard.good("Dead") and heard.good("Deleted"))
        await server.ask("silence_items")
        await server.set(Dead=2.0)
        await server.ask("remove", "Deleted")
        await eventually(lambda: heard.good("Dead") == 2 and "does not exist" in heard.reason("Deleted"))
        assert "is no longer reported by the server" in [reading.reason for reading in heard.readings]
        assert heard.losses == 0


async def test_a_small_plc_with_few_items_a_call_two_sessions_and_a_name_that_does_not_resolve(tmp_path):
    tags = {f"T{number}": float(number) for number in range(1, 24)}
    async with (
        NodeOpcUaServer(tmp_path, tags, most_per_call=5, most_sessions=2, hostname="plc-7.invalid") as server,
        listening(server, list(tags), tmp_path, link_timeout="20s") as first,
    ):
        await eventually(lambda: {name: first.good(name) for name in tags} == tags)
        # As if the server had stated no limit.
        first.source.session._largest["read"] = 1000
        nodes = [item.node for item in first.source._subscription.items._by_handle.values()]
        assert [answer.to_python() for answer in await first.source.session.read(nodes)] == list(tags.values())

        for _ in range(3):
            async with listening(server, ["T1"], tmp_path) as passing:
                await eventually(lambda: passing.good("T1"))
        second = listening(server, ["T1"], tmp_path, link_timeout="20s")
        heard = await second.__aenter__()
        await eventually(lambda: heard.good("T1"))
        async with listening(server, ["T1"], tmp_path) as third:
            await eventually(lambda: third.is_down("BadTooManySessions"))
            await second.__aexit__(None, None, None)
            await eventually(lambda: third.good("T1"))
        assert first.losses == 0


async def test_a_stop_in_the_instant_of_a_link_failure_is_not_lost(tmp_path, monkeypatch):
    async def fail_as_the_stop_comes(_):
        running.cancel()
        raise LinkError("gone")

    monkeypatch.setattr(subscription.Subscription, "tend", fail_as_the_stop_comes)
    async with NodeOpcUaServer(tmp_path) as server:
        source = OpcUaSource("dcs", OpcUaConnection(url=server.url, security="none"), {}, Certificates(tmp_path))
        running = asyncio.create_task(source.run(Listener()))
        await eventually(running.done)
    assert running.cancelled() and source.counters()["opcua_connects_total"] == 1


async def test_a_stop_at_any_turn_of_connecting_is_not_lost(tmp_path):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1") as server:
        connection = OpcUaConnection(url=f"opc.tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}", security="none")
        for turns in range(20):
            running = asyncio.create_task(OpcUaSource("dcs", connection, {}, Certificates(tmp_path)).run(Listener()))
            for _ in range(turns):
                await asyncio.sleep(0)
            running.cancel()
            await eventually(running.cancelled)


async def test_a_stop_in_the_instant_of_an_answer_is_a_clean_stop(server, tmp_path):
    async with listening(server, ["Clock"], tmp_path, link_timeout="20s") as heard:
        session = await eventually(lambda: heard.source.session)
        waiting = session._client.uaclient.protocol._callbackmap
        answer = await eventually(lambda: next(reversed(waiting.values()), None))
        answer.set_result(b"")
    assert heard.source.session is None
