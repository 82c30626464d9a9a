import dataclasses
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edge_agent.config.document import read_document
from edge_agent.config.schema import json_schema
from edge_agent.core.settings import ReferenceTag, RunningWhen, SensorSettings, Tolerance
from edge_agent.durations import SECOND_NS
from edge_agent.errors import InputError
from edge_agent.storage.model_file import load_model

CONFIG = """\
connections:
  dcs: {url: "opc.tcp://127.0.0.1:4840", security: none}
  broker: {url: "mqtt://127.0.0.1:1883"}
tags:
  feed: {from: dcs, node: "nsu=urn:plant;s=Feed"}
  flow: {from: dcs, node: "nsu=urn:plant;s=Flow"}
  dp: {from: broker, topic: plant/dp}
  lab: {from: broker, topic: plant/lab, stale_after: 8h}
sensors:
  mill:
    model: flow.npz
    hard_sensor: flow
    running_when: {tag: feed, above: 10}
    drift:
      tolerance: 3%
publish:
  mqtt: {to: broker}
"""
MORE = "    hard_sensor: flow\n"


def with_sensor(*lines):
    return CONFIG.replace(MORE, MORE + "".join(f"    {line}\n" for line in lines))


def test_name_and_paths_follow_the_file(load, tmp_path):
    config = load(CONFIG).config
    assert (config.name, config.state_dir) == ("unit3", tmp_path / "state")


def test_every_setting_of_a_sensor_can_be_written(load, tmp_path):
    text = with_sensor(
        "inputs: {dp: mill_dp}",
        "frozen_after: {feed: 10min, mill_dp: never}",
        "ride_through: yes",
        "reference: {tag: lab, delay: 30min}",
        "shadow: next.npz",
        "trust_after_calibration: never",
    )
    (sensor,) = load(text.replace("  dp: {", "  mill_dp: {").replace("3%", "3%\n      on_delay: 5s")).sensors
    assert dataclasses.asdict(dataclasses.replace(sensor, model=None, shadow=None)) == {
        "name": "mill",
        "model": None,
        "input_tags": {"dp": "mill_dp"},
        "hard_sensor": "flow",
        "running_when": dataclasses.asdict(RunningWhen("feed", 10)),
        "tolerance": dataclasses.asdict(Tolerance(0.03, relative=True)),
        "on_delay_ns": 5 * SECOND_NS,
        "frozen_after_ns": {"feed": 600 * SECOND_NS, "mill_dp": None},
        "ride_through": True,
        "reference": dataclasses.asdict(ReferenceTag("lab", 1800 * SECOND_NS)),
        "shadow": None,
        "trusted_ns": 0,
        "calibrated_ns": (),
    }
    assert sensor.shadow == load_model(tmp_path / "next.npz")
    plain = SensorSettings("other", None)
    unset = [one.name for one in dataclasses.fields(plain) if getattr(sensor, one.name) == getattr(plain, one.name)]
    assert unset == ["calibrated_ns"]  # Only a replay has it.


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CONFIG.encode(),
        CONFIG.encode("utf-16"),
        CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("\n", " \t\n"),
        CONFIG.replace("model: ", "model:\t"),
        CONFIG.replace("3%", "3 %"),
        CONFIG.replace("3%", "3,0 %"),
        CONFIG.replace("above: 10", 'above: "10,0"'),
        f"---\n{CONFIG}---\n",
        json.dumps(yaml.safe_load(CONFIG), indent="\t"),
    ],
    ids=range(10),
)
def test_a_config_as_people_save_and_type_it_reads_the_same(load, saved):
    assert load(saved) == load(CONFIG)


@pytest.mark.parametrize("name", ["no", "on", "007", "1.10", "1e3", "2026-01-01", "12:30", "=1+1", "<script>", "a/#"])
def test_a_tag_name_stays_text(load, name):
    setup = load(CONFIG.replace("  flow: {", f"  {name}: {{").replace("hard_sensor: flow", f"hard_sensor: {name}"))
    assert setup.sensors[0].hard_sensor == name
    assert name in setup.config.tags


@pytest.mark.parametrize(
    ("written", "slip", "line", "said"),
    [
        ("hard_sensor", "hard_senor", 12, 'sensors.mill: unknown setting "hard_senor". Did you mean "hard_sensor"?'),
        ("model:", "modle:", 11, 'Did you mean "model"?'),
        ("sensors:", "sensor:", 9, 'Did you mean "sensors"?'),
        ("tags:", "Tags:", 4, 'Did you mean "tags"?'),
        ("topic: plant/dp", "topik: plant/dp", 7, 'tags.dp: unknown setting "topik". Did you mean "topic"?'),
        ("    drift:\n      tol", "    tol", 14, 'It belongs under "drift"'),
        ("tags:", "username: a\ntags:", 4, 'It belongs under "connections"'),
        ("tolerance: 3%", "ride_through: true", 15, "indented too far"),
        ("hard_sensor: flow", "hard_sensor: Flow", 12, 'there is no tag "Flow". Did you mean "flow"?'),
        ("tolerance: 3%", "tolerance:", 15, '"tolerance" has no value'),
        ("  dp: {", "  dP: {", 11, 'the input "dp" has no tag. Did you mean "dP"?'),
        ("  lab: {", "  dp: {", 8, '"dp" is already set on line 7'),
        ("to: broker", "to: brokr", 17, 'there is no connection "brokr". Did you mean "broker"?'),
        ("to: broker", "to: dcs", 17, '"dcs" is an OPC UA connection'),
        ("to: broker", "prefix: a", 17, '"to" is missing'),
        ("to: broker", "to:broker", 17, "needs a space after its colon"),
        ("broker, topic: plant/dp", "dcs, topic: plant/dp", 7, 'Give the tag a "node"'),
        ("mqtt://", "http://", 3, "must begin with opc.tcp://, mqtt:// or mqtts://"),
        ("security: none", "security: off", 2, "write sign-and-encrypt, sign or none"),
        ("    hard_sensor", "   hard_sensor", 12, "must start in the same column"),
        ("  mill:", "  a/#:", 10, 'Write "a"'),
        ("    model", "  - model", 10, 'with no "-" before them'),
        ("above: 10", "above: 10,5", 13, "Write decimals with a point"),
        ("above: 10", 'above: "1,500"', 13, "Write 1500 or 1.500"),
        ("above: 10", "above: 10 A", 13, "without a unit"),
        ("above: 10", "above: .nan", 13, "is not a number"),
        ("above: 10", "above: 10, below: 5", 13, "Swap the two"),
        ("above: 10}", "above: 10", 13, "Close the { with }"),
        ("3%", "-3%", 15, "is not a tolerance"),
        ("8h", "8", 8, "is not a duration"),
        ("    model", "\tmodel", 11, "indented with a tab"),
        ("    hard_sensor", "\xa0\xa0\xa0\xa0hard_sensor", 12, "non-breaking space"),
        ("flow.npz", '"C:\\models\\flow.npz"', 11, "backslash"),
        ("connections:", "name:\xa0x\nconnections:", 1, "non-breaking space"),
        ("connections:", "```yaml\nconnections:", 1, "Markdown"),
        ("flow.npz", "gone.npz", 11, "gone.npz: cannot read the model"),
        ("flow.npz", '"a\\0b"', 11, "control character"),
        ("flow.npz", "!!python/object/apply:os.getpid []", 11, "YAML type"),
        (MORE, "", 13, 'Add "hard_sensor: flow"'),
        (MORE, f"{MORE}    inputs: {{fed: feed}}\n", 13, 'no such input. Did you mean "feed"?'),
        (MORE, f"{MORE}    frozen_after: {{lab: 1h}}\n", 13, "neither an input nor the hard sensor"),
        (MORE, f"{MORE}    reference: {{tag: flow}}\n", 13, "this is the hard sensor"),
        (MORE, f"{MORE}    shadow: slow.npz\n", 13, "Train it with --period 100ms"),
    ],
)
def test_one_slip_gives_one_message_with_its_line_and_fix(refusal, written, slip, line, said):
    (message,) = refusal(CONFIG.replace(written, slip))
    assert message.startswith(f"unit3.yaml:{line}: ")
    assert said in message


def test_every_problem_is_reported_at_once(refusal):
    text = CONFIG.replace("8h", "soon").replace("hard_sensor: flow", "hard_sensor: feed").replace("to: broker", "to: x")
    assert [line.split(":")[1] for line in refusal(text + "colour: red\n")] == ["8", "12", "17", "18"]


def test_a_file_that_is_not_utf8_names_its_line(refusal):
    assert refusal(CONFIG.replace("tags:", "tags: # Mühle").encode("cp1252"))[0].startswith("unit3.yaml:4: this is not")


@pytest.mark.parametrize(
    "typed",
    [
        "password: hunter2",
        "password: {value: hunter2}",
        "pasword: hunter2",
        "password: {hunter2}",
        "password: *hunter2",
        "password: a,hunter2",
        "password: a,hunter2: b",
        "password hunter2",
        "password=hunter2",
    ],
)
def test_a_password_typed_into_the_config_is_not_repeated(refusal, typed):
    assert "hunter2" not in str(refusal(CONFIG.replace("security: none", f"username: u, {typed}")))


@pytest.mark.parametrize(
    "changes",
    [
        {"hard_sensor: flow": "hard_sensor: feed"},
        {MORE: f"{MORE}    inputs: {{feed: flow}}\n"},
        {"s=Feed": "s=Flow"},
        {"nsu=urn:plant;s=Feed": "ns=2;s=Flow"},
        {"hard_sensor: flow": "hard_sensor: lab", "plant/lab": "plant/dp"},
        {
            "tags:": '  again: {url: "opc.tcp://127.0.0.1"}\ntags:',
            "feed: {from: dcs": "feed: {from: again",
            "s=Feed": "s=Flow",
        },
    ],
)
def test_a_model_that_reads_its_own_hard_sensor_is_refused_under_any_name(refusal, changes):
    text = CONFIG
    for written, changed in changes.items():
        text = text.replace(written, changed)
    (message,) = refusal(text)
    assert "the estimate would follow its drift" in message


def test_write_back_may_not_overwrite_an_input(refusal):
    (message,) = refusal(CONFIG + '  write_back: {mill: {to: dcs, alarm: "nsu=urn:plant;s=Flow"}}\n')
    assert 'also read as the tag "flow"' in message


def test_replay_needs_no_connection_tag_or_secret(load):
    assert load("sensors: {mill: {model: flow.npz, hard_sensor: flow}}", live=False).sensors[0].hard_sensor == "flow"
    assert load(CONFIG.replace("security: none", "username: u, password: {file: absent}"), live=False).sensors


def test_sensors_share_settings_by_anchor_and_read_one_model_file_once(load):
    read = []
    text = CONFIG.replace("  mill:", "  mill: &mill").replace(
        "publish:", "  twin: {<<: *mill, model: ./flow.npz, running_when: null}\npublish:"
    )
    mill, twin = load(text, reader=lambda path: read.append(path) or load_model(path)).sensors
    assert len(read) == 1
    assert twin == dataclasses.replace(mill, name="twin", running_when=None)


def test_a_whole_plant_loads_and_a_slip_copied_to_every_tag_gives_a_screenful(load, refusal):
    tags = "".join(f'  t{n}: {{from: dcs, node: "nsu=urn:plant;s=T{n}"}}\n' for n in range(10_000))
    sensors = "".join(f"  s{n}: {{model: flow.npz, inputs: {{feed: t{n}, dp: t{n + 1000}}}}}\n" for n in range(1000))
    text = CONFIG.replace("tags:\n", f"tags:\n{tags}").replace("sensors:\n", f"sensors:\n{sensors}")
    assert len(load(text).sensors) == 1001
    assert refusal(text.replace("from: dcs", "from: DCS"))[30:] == ["unit3.yaml: and 9,972 more problems."]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "at most 500,000",
        ),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)), "nested at most 16"),
        ("a: " + "[" * 100_000, "nested at most 16"),
        ("a: &a [*a]", "no &a stands above"),
        ("#" * 9_000_000, "at most 8 MB"),
        ("# nothing yet\n", "is empty"),
        ("time,flow\n1,2\n", "not a config"),
    ],
    ids=range(7),
)
def test_what_is_no_config_or_beyond_the_limits_is_refused(refusal, text, said):
    assert said in refusal(text)[-1]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_no_edit_gives_a_traceback(load, data):
    start = data.draw(st.integers(0, len(CONFIG)))
    typed = data.draw(st.lists(st.sampled_from([*"{}[]:,-#&*!?'\" \n\t0", "null", "<<", ": ", "\n  "]), max_size=3))
    try:
        assert load(CONFIG[:start] + "".join(typed) + CONFIG[start + data.draw(st.integers(0, 30)) :]).sensors
    except InputError as error:
        assert "unit3.yaml:" in str(error)


def test_the_json_schema_takes_a_good_config_and_catches_a_misspelt_key():
    schema = json_schema()
    jsonschema.validate(yaml.safe_load(with_sensor("frozen_after: {feed: never}", "reference: {tag: lab}")), schema)
    assert schema["properties"]["checkpoint_every"]["default"] == "10s"
    for written, slip in (("hard_sensor", "hard_senor"), ("topic", "topik")):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(CONFIG.replace(written, slip)), schema)


def test_the_manuals_samples_load(load, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/config.md").read_text()
    whole, anchors = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "flow.npz").rename(tmp_path / "mill_a.npz")
    assert load(whole).sensors[0].all_tags() == ("feed", "mill_a_dp", "air_flow", "mill_current")
    assert [sensor.hard_sensor for sensor in load(anchors, live=False).sensors] == ["air_flow", None]


def test_a_model_in_use_is_not_unpacked_again_until_its_file_changes(load, tmp_path):
    (first,) = load(CONFIG).sensors
    assert load(CONFIG).sensors[0].model is first.model
    (tmp_path / "flow.npz").write_bytes((tmp_path / "next.npz").read_bytes())
    assert load(CONFIG).sensors[0].model.id == load_model(tmp_path / "next.npz").id != first.model.id


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_state_folder_is_found_without_reading_the_rest(tmp_path, encoding):
    (path := tmp_path / "unit3.yaml").write_text("a: {state_dir: no}\nstate_dir: kept\nb: 1\nc: [", encoding)
    assert read_document(path, until="state_dir").root["state_dir"] == "kept"
