"""A short simulation of the whole agent, and proof that its checker can fail."""

import json
import os
import subprocess
import sys
from itertools import count, islice
from pathlib import Path

import pytest
from paho.mqtt.client import MQTT_ERR_SUCCESS, Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.soak.real.clients import Observer, remembering_broker
from tests.peers.loopback import eventually


def python(*arguments, hash_seed=0):
    env = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    ran = subprocess.run([sys.executable, *arguments], cwd=Path(__file__).parents[2], env=env, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    return json.loads(ran.stdout)


def test_the_agent_keeps_the_rule_and_a_seed_gives_one_trace():
    first, second = (python("-m", "tests.benchmarks.planted_bugs", "sound", hash_seed=n) for n in (1, 2))
    assert first["failed"] == {} and first["trace"] == second["trace"]
    # So short a run may lack a kind of action, a long life, or a gross error that outlasts the other faults.
    gross = {"Gross errors of the hard sensor with no alarm", "Lists of alarms that lacked a drift alarm"}
    assert set(first["unchecked"]) <= {"Confirmed actions", "Memory", *gross}


def test_the_checker_catches_each_planted_bug():
    caught = python("-m", "tests.benchmarks.planted_bugs")
    assert caught and [bug for bug, was in caught.items() if not was] == []


@pytest.mark.parametrize("part", ["checker", "consumers", "field"])
def test_what_judges_the_agent_shares_no_code_with_it(part):
    modules = python("-c", f"import json, sys, benchmarks.soak.{part}; print(json.dumps([*sys.modules]))")
    assert [name for name in modules if name.startswith("edge_agent")] == []


async def test_the_observer_hears_all_that_a_broker_acknowledged_before_it_was_killed(tmp_path):
    acknowledged, heard, seqs = set(), set(), count(1)
    with (
        remembering_broker(tmp_path) as broker,
        Observer(broker, ("results",), lambda _, payload: heard.add(int(payload)), list) as observer,
    ):
        await eventually(observer.ready.is_set)
        broker.save()
        await eventually((tmp_path / "mosquitto.db").exists)
        for _ in range(10):
            agent, seq_of = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False), {}
            agent.on_publish = lambda _, seq_of, packet_id, *__: acknowledged.add(seq_of[packet_id])
            agent.user_data_set(seq_of)
            agent.connect("127.0.0.1", broker.port)
            enough = len(acknowledged) + 50
            while len(acknowledged) < enough or not observer.ready.is_set():
                for seq in islice(seqs, 2):
                    seq_of[agent.publish("results", seq, 1).mid] = seq
                agent.loop(0.01)
            broker.kill()
            while agent.loop_read() == MQTT_ERR_SUCCESS and agent.socket():
                pass
            await eventually(lambda: not observer.ready.is_set())
            broker.start()
        await eventually(lambda: acknowledged <= heard)
