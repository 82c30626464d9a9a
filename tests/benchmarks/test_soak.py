"""The soak's verdict is only worth having if each of its checks can fail."""

import json
import time
from itertools import count, islice

import pytest
from paho.mqtt.client import MQTT_ERR_SUCCESS, Client
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.soak.observer import Observer, remembering_broker
from benchmarks.soak.plant import CLOCKS, MILL
from benchmarks.soak.record import Footprint, Heard, Outage, Record
from benchmarks.soak.schedule import Kind, Target, episodes, without_agent_kills
from benchmarks.soak.verdict import judge, recoveries_s
from tests.peers.loopback import eventually


@pytest.fixture
def record():
    """Ten minutes at one tick a second. The server is frozen for the first 2 s of every 12 s."""
    heard = [
        Heard(sensor, seq, seq, good := seq % 12 > 2, seq - 0.1 if good else None, None, seq, True, seq + 0.01)
        for seq in range(1, 601)
        for sensor in (*CLOCKS, MILL)
    ]
    outages = [[Outage(Target.SERVER, Kind.FREEZE, at_s, at_s + 2)] for at_s in range(0, 600, 12)]
    footprints = [Footprint(at_s, 200 + at_s % 3, 20, 9) for at_s in range(600)]
    return Record(dict.fromkeys(CLOCKS, 0.0) | {MILL: 0.5}, 600, heard, outages, footprints)


def failures(record):
    return [check.what for check in judge(record) if check.passed is False]


def change(record, sensor, seqs, **fields):
    record.heard = [one._replace(**fields) if one.sensor == sensor and one.seq in seqs else one for one in record.heard]


def test_a_clean_run_passes_with_repeats_and_backfill(record):
    record.heard += [one._replace(live=False, arrived_s=700) for one in record.heard[:40]]
    assert failures(record) == [] and recoveries_s(record) == pytest.approx([1.01] * 50)


@pytest.mark.parametrize("seq", [1, 300, 600])
def test_a_lost_result_fails_wherever_it_is(record, seq):
    record.heard = [one for one in record.heard if (one.sensor, one.seq) != (MILL, seq)]
    assert failures(record) == ["Missing from `seq`"]


def test_a_number_given_to_another_result_fails(record):
    record.heard.append(record.heard[100]._replace(content=0))
    assert failures(record) == ["`seq` reused or out of step with time"]


@pytest.mark.parametrize(("clock", "age_s"), [*zip(CLOCKS, (1.4, 1.6, 6.6), strict=True)])
def test_one_good_result_from_old_input_fails_even_as_backfill(record, clock, age_s):
    change(record, clock, [9], value=9 - age_s, live=False)
    assert failures(record) == [f"Oldest input of a good result, `{clock}`"]


@pytest.mark.parametrize("fields", [{"good": False}, {"live": False}])
@pytest.mark.parametrize("sensor", [CLOCKS[0], MILL])
def test_a_sensor_that_is_not_good_and_live_before_the_next_fault_has_not_recovered(record, sensor, fields):
    change(record, sensor, range(12, 24), **fields)
    assert failures(record) == ["Slowest recovery, beyond warm-up"]


def test_a_recovery_after_more_than_ten_seconds_fails(record):
    record.episodes[1:3] = [record.episodes[1] + [Outage(Target.BROKER, Kind.KILL, 12, 13)]]
    change(record, CLOCKS[1], range(12, 24), good=False)
    assert failures(record) == ["Slowest recovery, beyond warm-up"] and max(recoveries_s(record)) == pytest.approx(
        13.01
    )


def test_leaks_too_few_faults_and_a_crash_fail(record):
    record.footprints = [Footprint(at_s, 200 + at_s / 100, at_s // 60, at_s // 60) for at_s in range(600)]
    record.episodes.pop()
    record.mishaps.append("the agent had exited")
    assert [what.split()[0] for what in failures(record)] == ["Kills", "Crashes,", "Resident", "Descriptors", "Threads"]


def test_a_seed_gives_the_same_faults_of_every_kind():
    first = list(islice(episodes(3), 100))
    assert first == list(islice(episodes(3), 100)) != list(islice(episodes(4), 100))
    kinds = {(fault.target, fault.kind) for episode in first for fault in episode}
    later = {(fault.target, fault.kind) for episode in first for fault in without_agent_kills(episode)}
    assert len(kinds) == 7 and kinds - later == {(Target.AGENT, Kind.KILL)}


async def test_the_observer_hears_all_that_a_broker_acknowledged_before_it_was_killed(tmp_path):
    result = {"sensor": "a", "time": "2026-03-14T08:00:00Z", "quality": "bad", "value": None, "reason": None}
    acknowledged, seqs = set(), count(1)
    with remembering_broker(tmp_path) as broker, Observer(broker, 0, time.time) as observer:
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
                    seq_of[agent.publish("softsensors/a", json.dumps(result | {"seq": seq}), 1).mid] = seq
                agent.loop(0.01)
            broker.kill()
            while agent.loop_read() == MQTT_ERR_SUCCESS and agent.socket():
                pass
            await eventually(lambda: not observer.ready.is_set())
            broker.start()
        await eventually(lambda: acknowledged <= {heard.seq for heard in observer.heard})
