import threading
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from edge_agent.config.load import load_config
from edge_agent.storage.model_file import load_model, save_model
from tests.peers.loopback import free_port
from tests.peers.mosquitto import Mosquitto, Subscriber

CONFIG = Path("unit3.yaml")


@pytest.fixture
def init(cli, plant, mill_model):
    listen = f"opc.tcp://127.0.0.1:{free_port()}"
    usual = ("init", mill_model, plant.url, "--out", CONFIG, "--security", "none", "--listen", listen)
    usual += ("--dashboard", str(free_port()))
    return lambda *more: cli(*usual, *more)


def edit(**blocks):
    config = yaml.safe_load(CONFIG.read_text())
    CONFIG.write_text(yaml.safe_dump(config | {key: config[key] | more for key, more in blocks.items()}))


def line_on(subject, text):
    (line,) = (line for line in text.splitlines() if line[6:].startswith(f"{subject}:"))
    return line


def test_init_matches_by_name_converts_the_unit_and_passes_check(cli, init):
    code, text = init("--under", "MillA")
    assert code == 0 and "converted from Pa to kPa" in text
    config = load_config(CONFIG)
    assert {name: (tag.node, tag.scale) for name, tag in config.tags.items()} == {
        "coal_feed": ("nsu=urn:plant;s=Unit3.MillA.CoalFeed", 1),
        "mill_dp": ("nsu=urn:plant;s=Unit3.MillA.MillDP", 0.001),
        "air_flow": ("nsu=urn:plant;i=1042", 1),
    }
    sensor = config.sensors["mill_air"]
    assert (sensor.hard_sensor, sensor.running_when.tag, sensor.running_when.above) == ("air_flow", "coal_feed", 10)

    code, text = cli("check", CONFIG, "--wait", "60s")
    assert code == 0 and line_on("tag mill_dp", text).startswith("ok    tag mill_dp: 3 kPa; trained on 2")
    assert float(line_on("sensor mill_air", text).split("estimates ")[1].split(",")[0]) == pytest.approx(70, abs=0.3)


def test_init_keeps_both_limits_of_a_running_tag_and_names_a_condition_that_it_cannot_keep(cli, plant, mill_model):
    model, conditions = load_model(mill_model), ["coal_feed above 10", "burners > 1", "coal_feed below 70"]
    save_model(replace(model, card={**model.card, "data": {"running_when": conditions}}), Path("mill.npz"))
    code, text = cli("init", "mill.npz", plant.url, "--out", CONFIG, "--security", "none", "--under", "MillA")
    running = load_config(CONFIG).sensors["mill"].running_when
    assert code == 0 and (running.tag, running.above, running.below) == ("coal_feed", 10, 70)
    assert text.count("CHECK") == 1 and "CHECK: training kept to burners > 1," in text


def test_init_never_guesses_between_two_mills_and_keeps_a_config_unless_forced(init):
    code, text = init("--tag", "coal_feed=MillB.CoalFeed")
    assert code == 1 and "NOT MATCHED: it could be Unit3.MillA.MillDP, Unit3.MillB.MillDP" in text
    assert list(yaml.safe_load(CONFIG.read_text())["tags"]) == ["coal_feed"]
    written = CONFIG.read_text()
    assert init("--under", "MillA")[0] == 2 and CONFIG.read_text() == written
    assert 'Did you mean "mill_dp"?' in init("--force", "--tag", "mil_dp=X")[1]
    assert init("--under", "MillA", "--force")[0] == 0


def test_check_gives_each_fault_a_line_with_its_fix_and_writes_nothing(cli, init, plant):
    init("--under", "MillB")
    value = {"node": plant.node("Soft.Air"), "min": 0, "max": 1e5}
    edit(
        connections={"spare": {"url": f"opc.tcp://127.0.0.1:{free_port()}"}},
        tags={
            "coal_feed": {"from": "dcs", "node": plant.node("Unit3.MillB.CoalFead")},
            "indexed": {"from": "dcs", "node": "ns=2;s=Flat.T0001"},
        },
        publish={"write_back": {"mill_air": {"to": "dcs", "value": value, "heartbeat": plant.node("Soft.Beat")}}},
    )
    code, text = cli("check", CONFIG, "--wait", "60s")
    assert code == 1 and text.endswith("Not ready: failures 7, warnings 2.\n")
    for subject, words in {
        "tag mill_dp": '"scale: 0.001"',
        "tag coal_feed": "does not exist on the server",
        "tag air_flow": "BadSensorFailure",
        "connection spare": "Nothing listens",
        "write-back mill_air.value": "Int16, which cannot hold 0 to 100000",
        "write-back mill_air.heartbeat": "read-only",
        "sensor mill_air": "no estimate without coal_feed",
    }.items():
        assert line_on(subject, text).startswith("FAIL") and words in line_on(subject, text)
    assert 'Write node: "nsu=urn:plant;s=Flat.T0001"' in text
    assert plant.ask_now("writes") == []


def test_check_hears_a_broker_too(cli, init, tmp_path):
    init("--under", "MillA")
    with Mosquitto(tmp_path) as broker, Subscriber(broker, "unused") as device:
        edit(
            connections={"broker": {"url": broker.url, "max_delay": "20s"}},
            tags={"mill_dp": {"from": "broker", "topic": "mill/dp"}},
        )
        done = threading.Event()

        def publish():
            while not done.wait(0.1):
                device.publish("mill/dp", "3000")

        publisher = threading.Thread(target=publish)
        publisher.start()
        try:
            code, text = cli("check", CONFIG, "--wait", "60s")
        finally:
            done.set()
            publisher.join()
    assert line_on("connection broker", text).startswith("ok")
    assert code == 1 and '"scale: 0.001"' in line_on("tag mill_dp", text)
    assert line_on("connection broker", cli("check", CONFIG, "--wait", "500ms")[1]).startswith("FAIL")


def test_a_bad_config_is_refused_before_any_connection(cli):
    CONFIG.write_text("sensors: {air: {model: absent.npz}}")
    code, text = cli("check", CONFIG)
    assert code == 2 and text.startswith("unit3.yaml:1:")
