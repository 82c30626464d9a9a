"""`init` on a fleet: each unit gets its own tags, however they are named, or none."""

import json
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.commissioning.template import fold
from edge_agent.commissioning.unit_names import units_in
from edge_agent.config.load import load_setup
from edge_agent.config.placeholders import values_of
from edge_agent.storage.model_file import load_model, save_model
from tests.agent.models import flow_model
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.node_opcua import NodeOpcUaServer

CONFIG = Path("fleet.yaml")
KKS = ("HFB{}CF001", "HFC{}CP001", "HFE{}CF001")  # A mill's feeder, its bowl and its air are three systems.
NODES = ["#", "x#", "a#{", "1#1", "a"]  # With # for the unit.


def mills(pattern, units, names=("Feed", "DP", "Flow")):
    return {pattern.format(unit, name): 30.0 for unit in units for name in names}


SITES = {
    "Plain": mills("Mill{}.{}", "ABCG") | {"Boiler.Load": 1.0, "MillG.Amps": 1.0, "MillA.Temp": 1.0},
    "Flat": mills("MILL_{}_{}", "ABC"),
    "Numbers": mills("Unit1.Mill{}.{}", ("01", "02", "10", "11")),
    "Twice": mills("Unit1.Mill{}.{}", "12") | mills("Unit2.Mill{}.{}", "12"),
    "Letters": mills("Unit{}.MillA.{}", "12"),
    "Other": mills("Pulv{}.{}", "AB"),
    "Odd": mills("Mill{}.{}", "AB") | mills("Mill{}.{}", "C", ("Feed", "Diff{P}", "Flow")),
    "Lone": mills("{}.{}", ["Line"]),
    "Third": mills("Mill{}.{}", "C"),
    "Pulv": mills("Pulv{}.{}", "A"),
    "Boilers": mills("Unit1.Mill{}.{}", "AB") | {"Unit1.Load": 1.0, "Unit2.Steam": 1.0, "Unit1.Stack.O2": 1.0},
    "Spare": mills("Mill{}.{}", "AB") | {"PULV-3.Temp": 1.0, "FeederA.Speed": 1.0, "Amps": 1.0},
    "Kks": {f"{boiler}{code.format(number)}": 30.0 for boiler in (10, 20) for number in (10, 20, 30) for code in KKS}
    | {"10CJA10CE001": 1.0},
    "Deeper": mills("Mill{}.{}", "A")
    | mills("Mill{}.Process.{}", "B")
    | mills("Mill{}.{}", "C", ("Feed", "SealAir.DP", "Flow")),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tags = {f"{site}.{name}": value for site, own in SITES.items() for name, value in own.items()}
    tags |= {
        f"Ids.Mill{unit}.{name}": {"value": 30.0, "number": 91000 + 7 * row + column}
        for row, unit in enumerate("AB")
        for column, name in enumerate(("Feed", "DP", "Flow"))
    }
    with NodeOpcUaServer(tmp_path_factory.mktemp("fleet"), tags) as started:
        yield started


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return flow_model(tmp_path_factory.mktemp("models") / "flow.npz")


@pytest.fixture
def init(cli, server, model):
    def init(site, models, *more, url=None):
        """`models` has each file's name, or with it the names of its two inputs and its target."""
        for name in models:
            *inputs, target = models[name] if isinstance(models, dict) else ("feed", "dp", "flow")
            save_model(replace(model, inputs=tuple(inputs), target=target, units={}), Path(f"models/{name}.npz"))
        where = (url, "--wait", "1500ms") if url else (server.url, "--security", "none")
        under = ("--under", site) if site else ()
        return cli("init", "models", *where, "--out", CONFIG, "--force", *under, *more)

    return init


def reads():
    """By sensor: the ends of the nodes of its inputs and its hard sensor."""
    setup = load_setup(CONFIG, load_model)
    assert not setup.cautions
    tags = setup.config.tags
    return {one.name: [tags[tag].node.split(".", 1)[-1] for tag in one.all_tags()] for one in setup.sensors}


@pytest.mark.parametrize(
    ("site", "pattern", "files"),
    [
        ("Plain", "Mill{}.{}", {"mill_a": "A", "mill_b": "B", "mill_c": "C"}),
        ("Plain", "Mill{}.{}", {"a": "A", "b": "B"}),
        ("Plain", "Mill{}.{}", {"MillA_air": "A", "MillG_air": "G"}),
        ("Flat", "MILL_{}_{}", {"mill-a": "A", "mill-c": "C"}),
        ("Numbers", "Unit1.Mill{}.{}", {"mill1": "01", "mill2": "02", "mill10": "10"}),
        ("Other", "Pulv{}.{}", {"mill_a": "A", "mill_b": "B"}),
    ],
)
def test_each_unit_gets_its_own_tags_from_one_template(init, site, pattern, files):
    code, text = init(site, list(files))
    assert code == 0, text
    assert reads() == {name: list(mills(pattern, [unit])) for name, unit in files.items()}
    assert CONFIG.read_text().count("node:") == 3


def test_models_whose_tags_carry_their_units_name_need_no_mapping(init):
    models = {f"mill_{unit.lower()}": list(mills("Mill{}.{}", unit)) for unit in "ABC"}
    models["mill_a"][1] = "MillB.Feed"
    assert init("Plain", models)[0] == 0
    assert reads() == models and "inputs" not in CONFIG.read_text()


@pytest.mark.parametrize("files", ["10HFC10 10HFC20 10HFC30", "mill_a mill_b mill_c", "mill1 mill2 mill3"])
def test_sisters_named_by_kks_codes_get_one_template(init, files):
    codes = [[f"10{code.format(number)}" for code in KKS] for number in (10, 20, 30)]
    codes[0][0] = codes[1][0] = "10CJA10CE001"  # The boiler's load, whatever its number.
    models = dict(zip(files.split(), codes, strict=True))
    code, text = init("Kks", models)
    assert code == 0 and reads() == models and "All units" not in text
    assert CONFIG.read_text().count("node:") == 4 and CONFIG.read_text().count("model:") == 1


def test_kks_sisters_keep_their_own_boilers_tags_and_a_copy_is_found_out(init):
    codes = [[boiler + code.format(number) for code in KKS] for boiler in ("10", "20") for number in (10, 20)]
    models = {f"mill_{unit}": own for unit, own in zip("abcd", codes, strict=True)}
    assert init("Kks", models)[0] == 0 and reads() == models
    code, text = init("Kks", models | {"mill_d": codes[0]})
    assert code == 1 and "A model of mill_d estimates 10HFE10CF001" in text


@pytest.mark.parametrize("names", [("feed", "dp", "flow"), tuple(mills("Mill{}.{}", "C"))])
def test_a_lone_model_gets_another_units_tags_only_if_told_to(init, names):
    code, text = init("Third", {"mill_b": names})
    assert code == 1 and "0 of 3" in text and "only Third.MillC.DP, and mill_b.npz is named after another unit" in text
    assert init("Third.MillC", {"mill_b": names})[0] == 0


def test_a_lone_model_gets_its_own_units_tags_and_the_neighbours_that_it_names(init):
    models = {"mill_b": ["MillA.Feed", "MillB.DP", "MillB.Flow"]}
    assert init("Plain", models)[0] == 0 and reads() == models


@pytest.mark.parametrize(
    ("site", "files"),
    [
        ("Twice", ["mill_1", "mill_2"]),
        ("Letters", ["mill_1", "mill_2"]),
        ("Third", ["mill_a", "mill_b"]),
        ("Pulv", ["mill_a", "mill_b"]),
        ("Boilers", ["unit2_mill_a", "unit2_mill_b"]),
    ],
)
def test_where_the_unit_is_in_doubt_nothing_is_bound(init, site, files):
    code, text = init(site, files)
    assert code == 1 and "with 0 of 6 tags matched" in text


def test_a_copy_of_a_sisters_model_reads_nothing_until_it_is_given_its_own_units_tags(init):
    names = tuple(mills("Mill{}.{}", "A"))
    copies = dict.fromkeys(("mill_a", "mill_b", "mill_c"), names)
    code, text = init("Plain", copies)
    assert code == 1 and "mill_b  0 of 3" in text and "A model of mill_b estimates MillA.Flow" in text
    assert "mill_a  3 of 3" in text and "model of mill_a" not in text
    assert init("Plain", copies, *(f"--tag={name}={name.replace('MillA', 'Mill{UNIT}')}" for name in names))[0] == 0
    assert reads() == {f"mill_{unit.lower()}": list(mills("Mill{}.{}", unit)) for unit in "ABC"}


def test_the_files_names_choose_among_boilers(init):
    assert init("Twice", ["unit2_mill_1", "unit2_mill_2"])[0] == 0
    assert reads() == {f"unit2_mill_{unit}": list(mills("Unit2.Mill{}.{}", unit)) for unit in "12"}


@pytest.mark.parametrize(
    ("site", "name", "shared"),
    [
        ("Boilers", "load", "Unit1.Load"),
        ("Boilers", "o2", "Unit1.Stack.O2"),
        ("Boilers", "steam", None),
        ("Spare", "temp", None),
        ("Spare", "speed", None),
    ],
)
def test_only_a_tag_of_what_all_the_units_are_part_of_is_shared(init, site, name, shared):
    code, text = init(site, dict.fromkeys(("mill_a", "mill_b"), ("feed", name, "flow")))
    assert reads()["mill_b"][1] == shared if shared else code == 1 and f"mill_b_{name}  NOT MATCHED" in text


def test_a_tag_that_a_unit_lacks_is_not_made_up_for_by_a_namesake(init):
    code, text = init("Deeper", ["mill_a", "mill_b", "mill_c"])
    assert code == 1 and "8 of 9 tags" in text and "mill_c_dp  NOT MATCHED" in text
    assert init("Deeper", ["mill_a", "mill_b", "mill_c"], "--tag", "mill_c_dp=SealAir.DP")[0] == 0
    models = {f"mill_{unit.lower()}": list(mills("Mill{}.{}", unit)) for unit in "AB"}
    models["mill_b"][1] = "MillB.Spare.Amps"
    code, text = init("Spare", models)
    assert code == 1 and "MillB.Spare.Amps  NOT MATCHED" in text


def test_under_tells_the_units_apart(init):
    assert init("Letters.Unit{unit}", ["mill_1", "mill_2"])[0] == 0
    assert reads() == {f"mill_{unit}": list(mills("Unit{}.MillA.{}", unit)) for unit in "12"}


def test_a_tag_of_no_unit_is_shared_and_one_of_another_unit_never(init):
    def models(name):
        return dict.fromkeys(("mill_a", "mill_b"), ("feed", name, "flow"))

    code, text = init("Plain", models("load"))
    assert code == 0 and "All units read load from Plain.Boiler.Load" in text
    assert reads()["mill_b"] == ["MillB.Feed", "Boiler.Load", "MillB.Flow"]
    assert "The models of mill_a read load" in init("Plain", models("load") | {"mill_b": ("feed", "dp", "flow")})[1]
    for name, missed in (("amps", ["a", "b"]), ("temp", ["b"])):
        code, text = init("Plain", models(name))
        assert code == 1 and [unit for unit in "ab" if f"mill_{unit}_{name}  NOT MATCHED" in text] == missed
    assert init("Plain", models("temp"), "--tag", "mill_{unit}_temp=MillA.Temp")[0] == 0
    assert reads()["mill_b"][1] == "MillA.Temp"


@pytest.mark.parametrize("tag", ["dp=MillC.Diff{P}", "mill_c_dp=Diff{P}"])
def test_a_tag_that_one_unit_spells_differently_becomes_its_exception(init, tag):
    files = ["mill_a", "mill_b", "mill_c"]
    code, text = init("Odd", files)
    assert code == 1 and "mill_c_dp  NOT MATCHED" in text
    assert init("Odd", files, "--tag", tag)[0] == 0
    assert [tags[1] for tags in reads().values()] == ["MillA.DP", "MillB.DP", "MillC.Diff{P}"]
    assert "except:" in CONFIG.read_text()


def test_units_may_have_several_sensors_and_other_inputs(init):
    models = {f"mill_{unit}_air": ("feed", "dp", "flow") for unit in "abc"}
    models |= {"mill_a_air": ("feed", "temp", "flow"), "mill_b_coal": ("flow", "dp", "feed")}
    assert init("Plain", models)[0] == 0
    assert reads() == {
        name: [f"Mill{name[5].upper()}.{'DP' if tag == 'dp' else tag.title()}" for tag in tags]
        for name, tags in models.items()
    }


def test_numbered_nodes_are_written_out(init):
    assert init("Ids", ["mill_a", "mill_b"])[0] == 0
    assert [node[-4:] for node in reads()["mill_b"]] == ["1007", "1008", "1009"]


def test_two_models_of_one_unit_share_its_tags_and_that_is_said(init):
    code, text = init("Lone", ["air_v1", "air_v2"])
    assert code == 0 and "CHECK: air_v1, air_v2 all read the same tags" in text
    assert reads()["air_v1"] == reads()["air_v2"] == ["Line.Feed", "Line.DP", "Line.Flow"]


def test_sisters_on_a_broker(init, tmp_path):
    with Mosquitto(tmp_path) as broker, Subscriber(broker, "unused") as device:
        done = threading.Event()

        def publish():
            while not done.wait(0.05):
                for unit in (1, 2, 10):
                    device.publish(f"plant/mill{unit}", json.dumps({"feed": 40, "dp": 20, "flow": 100}))

        publisher = threading.Thread(target=publish)
        publisher.start()
        try:
            code, text = init(None, ["mill_1", "mill_10"], url=broker.url)
        finally:
            done.set()
            publisher.join()
    assert code == 0 and 'topic: "plant/mill{unit}"' in CONFIG.read_text(), text
    tags = load_setup(CONFIG, load_model).config.tags
    assert (tags["mill_10_dp"].topic, tags["mill_1_dp"].topic) == ("plant/mill10", "plant/mill1")


@pytest.mark.parametrize(
    ("names", "units"),
    [
        ("mill_a mill_b", "a b"),
        ("MillA_2026 MillB_2026", "A B"),
        ("mill1 mill10 mill11", "1 10 11"),
        ("mill_a mill_b notes", "a b notes"),
        ("north south", "north south"),
        ("磨煤机A 磨煤机B", "A B"),
        ("mill_g", "g"),
    ],
)
def test_a_unit_is_named_by_what_its_file_differs_in(names, units):
    assert units_in(names.split()) == units.split()


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.dictionaries(st.sampled_from(["a", "b", "1", "11"]), st.sampled_from(NODES), min_size=2))
def test_a_template_and_its_exceptions_make_the_very_tags_that_were_matched(nodes):
    values = {unit: values_of(unit) for unit in nodes}
    entries = {unit: {f"a1_{unit}": {"node": node.replace("#", unit)}} for unit, node in nodes.items()}
    folded = fold(entries, values)
    made = dict(folded.loose)
    for unit, own in values.items():
        for form, usual in folded.template.items():
            name = form.format_map(own)
            if (change := folded.exceptions.get(unit, {}).get(name, {})) is not None:
                made[name] = {"node": (usual | change)["node"].format_map(own)}
    assert made == {name: tag for own in entries.values() for name, tag in own.items()}
