"""Templates: what they make, and what is said of a slip in one."""

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.config.placeholders import escaped, names_in
from edge_agent.config.schema import json_schema
from tests.agent.models import flow_model

FLEET = """\
connections:
  dcs: {url: "opc.tcp://127.0.0.1:4840", security: none}
tags:
  feed: {from: dcs, node: "nsu=urn:plant;s=Feed"}
for_each:
  - unit: [a, b, c]
    tags:
      "mill_{unit}_dp": {from: dcs, node: "nsu=urn:plant;s=Mill_{unit}.DP"}
    sensors:
      "mill_{unit}_air": {model: flow.npz, inputs: {dp: "mill_{unit}_dp"}}
"""


def nodes(setup):
    return {name: tag.node.partition(";s=")[2] for name, tag in setup.config.tags.items() if name != "feed"}


def test_a_template_makes_what_would_have_been_written_out(load):
    written = yaml.safe_load(FLEET) | {"sensors": {}}
    del written["for_each"]
    for unit in "abc":
        written["tags"][f"mill_{unit}_dp"] = {"from": "dcs", "node": f"nsu=urn:plant;s=Mill_{unit}.DP"}
        sensor = {"model": "flow.npz", "inputs": {"dp": f"mill_{unit}_dp"}, "plant_unit": unit}
        written["sensors"][f"mill_{unit}_air"] = sensor
    assert load(FLEET) == load(yaml.safe_dump(written))


@pytest.mark.parametrize(
    ("units", "made"),
    [
        ("[1, 2, 10]", ["1", "2", "10"]),
        ("[01, 007, no, 1e3]", ["01", "007", "no", "1e3"]),
        ("08..10", ["08", "09", "10"]),
        ("[1..2, spare]", ["1", "2", "spare"]),
    ],
)
def test_a_unit_stays_as_it_was_typed(load, units, made):
    setup = load(FLEET.replace("[a, b, c]", units))
    assert nodes(setup) == {f"mill_{unit}_dp": f"Mill_{unit}.DP" for unit in made}
    assert [sensor.plant_unit for sensor in setup.config.sensors.values()] == made


def test_units_have_their_own_values_connections_credentials_and_write_back(load):
    setup = load("""\
for_each:
  - unit: {a: {plc: 11, idle: 9.5}, b: {plc: 12, idle: "{plc}0"}}
    connections:
      "plc_{unit}": {url: "opc.tcp://127.0.0.{plc}", username: soft, password: {credential: "plc_{unit}"}}
    tags:
      "{unit}_feed": {from: "plc_{unit}", node: "nsu=urn:plant;s={{{UNIT}}}.{{unit}}.{idle}"}
      "{unit}_dp": {from: "plc_{unit}", node: "nsu=urn:plant;s=DP"}
    sensors:
      "{unit}_air": {model: flow.npz, inputs: {"*": "{unit}_*"}, plant_unit: "Mill {UNIT}"}
    publish:
      write_back:
        "{unit}_air": {to: "plc_{unit}", alarm: "nsu=urn:plant;s=Alarm"}
  - unit: [k1]
    sensors:
      "{unit}": {model: next.npz, inputs: {"*": "a_*", dp: b_dp}, plant_unit: null}
""")
    config = setup.config
    assert nodes(setup) == {"a_feed": "{A}.{unit}.9.5", "a_dp": "DP", "b_feed": "{B}.{unit}.{plc}0", "b_dp": "DP"}
    assert config.connections["plc_b"].url == "opc.tcp://127.0.0.12:4840"
    assert config.connections["plc_b"].password.credential == config.publish.write_back["b_air"].connection == "plc_b"
    assert [sensor.all_tags() for sensor in setup.sensors] == [
        ("a_feed", "a_dp"),
        ("b_feed", "b_dp"),
        ("a_feed", "b_dp"),
    ]
    assert [sensor.plant_unit for sensor in config.sensors.values()] == ["Mill A", "Mill B", None]
    assert not setup.cautions


def test_an_exception_changes_or_removes_for_its_unit_alone(load):
    setup = load(
        FLEET
        + """\
    except:
      b:
        tags: {"mill_{unit}_dp": {node: "nsu=urn:plant;s=Mill_{UNIT}.DiffP", scale: 0.001}}
        sensors: {mill_b_air: {model: next.npz}}
      c: {sensors: {mill_c_air: null}}
"""
    )
    assert nodes(setup) == {"mill_a_dp": "Mill_a.DP", "mill_b_dp": "Mill_B.DiffP", "mill_c_dp": "Mill_c.DP"}
    assert [tag.scale for tag in setup.config.tags.values()] == [1, 1, 0.001, 1]
    made = [(one.model.name, one.inputs, one.plant_unit) for one in setup.config.sensors.values()]
    assert made == [("flow.npz", {"dp": "mill_a_dp"}, "a"), ("next.npz", {"dp": "mill_b_dp"}, "b")]


def test_a_template_may_name_an_input_that_only_some_units_models_use(load, refusal, tmp_path):
    for unit in "abc":
        flow_model(tmp_path / f"{unit}.npz", inputs=("feed", "amps" if unit == "b" else "dp"))
    fleet = FLEET.replace("flow.npz", '"{unit}.npz"').replace("inputs: {", 'inputs: {amps: "mill_{unit}_dp", ')
    assert [sensor.all_tags()[1] for sensor in load(fleet).sensors] == ["mill_a_dp", "mill_b_dp", "mill_c_dp"]
    assert "inputs.ampz: the model has no such input" in refusal(fleet.replace("amps", "ampz"))[0]


@pytest.mark.parametrize(
    ("right", "slip", "line", "words"),
    [
        ("Mill_{unit}", "Mill_{uint}", 8, 'no placeholder {uint}. Did you mean "{unit}"?'),
        ("Mill_{unit}", "Mill_{unit.__class__}", 8, 'For the sign itself, write "{{"'),
        ("Mill_{unit}", "Mill_{unit:>99999999}", 8, "no part of a placeholder"),
        ("Mill_{unit}", "Mill_{0}", 8, "no part of a placeholder"),
        ("flow.npz", "mill_{unit}.npz", 10, 'put the whole name or value in quotes, as in "mill_{unit}.npz"'),
        ("flow.npz", "{unit}.npz", 10, "in quotes"),
        ("flow.npz", "flow.npz, plant_unit: {unit}", 10, "If it is the placeholder, put"),
        ('"mill_{unit}_dp":', "{unit}_dp:", 8, "quote"),
        ('"mill_{unit}_air"', "mill_air", 10, "unit a has this name too. Put {unit} in it, or move"),
        ("  feed: {", "  mill_b_dp: {", 8, "line 4 has this name too"),
        ("model:", "modle:", 10, 'unknown setting "modle". Did you mean "model"? (for units a, b, c)'),
        ("[a, b, c]", "[a, b, a]", 6, '"a" is listed twice'),
        ("[a, b, c]", "a, b, c", 6, "list the units"),
        ("[a, b, c]", "[]", 6, "list the units"),
        ("[a, b, c]", "[a..f]", 6, "not a range of numbers"),
        ("[a, b, c]", "6..1", 6, "lower number first"),
        ("[a, b, c]", "[a, {b: 1}]", 6, "For units with values of their own"),
        ("[a, b, c]", "[a, b/c]", 10, 'Write "mill_b_c_air". (for unit b/c)'),
        ("[a, b, c]", "1..999999999", 6, "at most 50,000 units"),
        ("[a, b, c]", "1..50000\n    connections: {x: {url: y}}", 6, "1,000,000 keys and values"),
        ("- unit:", "- units:", 6, 'Did you mean "unit"?'),
        ("    sensors:", "    write_back:", 9, 'It belongs under "publish"'),
        ("for_each", "foreach", 5, 'Did you mean "for_each"?'),
        ("    sensors:", "    except: {d: {}}\n    sensors:", 9, '"d" is not one of this block\'s units'),
        ("    sensors:", "    except: {c: {tags: {mill_b_dp: null}}}\n    sensors:", 9, 'makes no "mill_b_dp"'),
        ("    sensors:", "    except: {c: {tags: {mill_c_dp: {scale: x}}}}\n    sensors:", 9, "12.5. (for unit c)"),
    ],
)
def test_a_slip_is_reported_on_the_templates_line(refusal, right, slip, line, words):
    said = refusal(FLEET.replace(right, slip))
    assert any(one.startswith(f"unit3.yaml:{line}: ") and words in one for one in said), said


def test_tags_written_as_a_list_are_refused_beside_a_template_that_makes_none(refusal):
    said = refusal('tags: [feed]\nfor_each:\n  - {unit: [a, b], sensors: {"{unit}": {model: flow.npz}}}')
    assert said[0].startswith("unit3.yaml:1: ") and 'with no "-" before them' in said[0]


def test_a_unit_without_a_value_is_named(refusal):
    fleet = FLEET.replace("[a, b, c]", "{a: {dcs: X}, b: {}}").replace("Mill_{unit}", "{dcs}")
    assert refusal(fleet) == ['unit3.yaml:8: for_each: {dcs} has no value for b. Give each one under "unit".']


def test_long_values_are_refused_by_what_they_would_make(refusal):
    fleet = FLEET.replace("[a, b, c]", f"{{a: {{long: {'x' * 100_000}}}}}").replace("Mill_{unit}", "{long}" * 1000)
    assert "64 MB of text" in refusal(fleet)[0]


def test_one_slip_in_a_large_fleet_is_a_few_lines(refusal):
    fleet = FLEET.replace("[a, b, c]", "1..200")
    (said,) = refusal(fleet.replace("inputs", "input"))
    assert said.endswith('Did you mean "inputs"? (for units 1, 2, 3, 4, 5 and 195 more)')
    first, _, _, rest = refusal(fleet.replace("flow.npz", '"{unit}.npz"'))
    assert "1.npz: cannot read the model" in first and first.endswith("(for unit 1)") and "197 more on this" in rest


def test_a_line_that_kept_one_units_name_is_pointed_out(load):
    assert not load(FLEET).cautions
    (caution,) = load(FLEET.replace("Mill_{unit}", "Mill_a")).cautions
    assert 'unit3.yaml:8: "mill_{unit}_dp" reads one signal for every unit' in caution
    (caution,) = load(FLEET.replace('dp: "mill_{unit}_dp"', "dp: mill_a_dp")).cautions
    assert 'unit3.yaml:10: every unit reads "mill_a_dp", a tag of unit a' in caution


@pytest.mark.parametrize(("trained_on", "inputs"), [("mill_a_", "{}"), ("", '{"*": "mill_a_*", feed: feed}')])
def test_one_units_tags_never_feed_the_others_unless_they_are_listed(load, refusal, tmp_path, trained_on, inputs):
    flow_model(tmp_path / "a.npz", inputs=("feed", dp := f"{trained_on}dp"))
    fleet = FLEET.replace('flow.npz, inputs: {dp: "mill_{unit}_dp"}', "a.npz, inputs: INPUTS")
    (said,) = refusal(fleet.replace("INPUTS", inputs))
    assert said.startswith("unit3.yaml:10: ") and '"mill_a_dp", a tag of unit a' in said and "units b, c)" in said
    for tag, last in (("mill_{unit}_dp", "mill_c_dp"), ("mill_a_dp", "mill_a_dp")):
        assert load(fleet.replace("INPUTS", f'{{{dp}: "{tag}"}}')).sensors[2].all_tags() == ("feed", last)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("{}unit", max_size=8), min_size=1, max_size=3), st.text("{}unit", max_size=8))
def test_any_text_can_be_written_around_a_placeholder(literals, unit):
    text = "{unit}".join(map(escaped, literals))
    assert names_in(text) == ["unit"] * (len(literals) - 1) and text.format(unit=unit) == unit.join(literals)


def test_the_json_schema_knows_templates():
    schema = json_schema()
    jsonschema.validate(yaml.safe_load(FLEET.replace('.DP"', '.DP", scale: "{scale}"')), schema)
    for written, slip in (("model:", "modle:"), ("- unit", "- units"), ('.DP"', '.DP", scale: big')):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(FLEET.replace(written, slip)), schema)
