import pytest
import yaml

from tests.peers.loopback import free_port


def test_lines_are_config_with_value_type_unit_and_status(cli, plant):
    code, text = cli("browse", plant.url, "mill_a", "--security", "none")
    assert code == 0
    assert yaml.safe_load(text) == {
        "unit3_mill_a_air_flow": {"from": "dcs", "node": "nsu=urn:plant;i=1042"},
        "unit3_mill_a_coal_feed": {"from": "dcs", "node": "nsu=urn:plant;s=Unit3.MillA.CoalFeed"},
        "unit3_mill_a_mill_dp": {"from": "dcs", "node": "nsu=urn:plant;s=Unit3.MillA.MillDP"},
    }
    assert "# 40 t/h, Double, Good, Feeder rate" in text
    assert "# 70, Float, Good, Unit3.MillA.AirFlow" in text
    assert "BadSensorFailure" in cli("browse", plant.url, "B*flow", "--under", "Unit3", "--security", "none")[1]


def test_a_folder_longer_than_a_page_is_read_to_its_end(cli, plant):
    _, text = cli("browse", plant.url, "--under", "Flat", "--limit", 2, "--security", "none")
    assert text.splitlines()[-1].startswith("# 1,100 tags; the first 2 are shown.")


def test_a_servers_names_stay_text(cli, plant):
    _, text = cli("browse", plant.url, "script", "--security", "none")
    assert "\x1b" not in text
    assert [tag["node"] for tag in yaml.safe_load(text).values()] == ['nsu=urn:plant;s=Odd.<script> "a/#": \x1b[2J']


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["127.0.0.1:4840"], "is not an OPC UA address"),
        (["opc.tcp://ada:hunter2@127.0.0.1"], "does not go in the URL"),
        (["{closed}"], "Nothing listens at"),
        (["{url}"], "It offers: none."),
        (["{url}", "--security", "off"], "--security: Input should be"),
        (["{url}", "--username", "ada"], "goes with one of --password-file"),
        (["{url}", "--security", "none", "--under", "Unit3.MilA"], 'Did you mean "Unit3.MillA"?'),
        (["unit3.yaml"], "cannot read the config"),
    ],
)
def test_a_slip_is_named(cli, plant, words, cause):
    closed = f"opc.tcp://127.0.0.1:{free_port()}"
    code, text = cli("browse", *(word.format(url=plant.url, closed=closed) for word in words))
    assert code == 2 and cause in text and "hunter2" not in text
