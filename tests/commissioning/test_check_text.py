"""What `check` lists of a large plant."""

import re

from edge_agent.commissioning.check_text import by_unit
from edge_agent.config.load import load_setup
from edge_agent.findings import Finding, Verdict
from edge_agent.storage.model_file import load_model

CONFIG = """\
connections: {dcs: {url: "opc.tcp://127.0.0.1:4840"}}
tags: {coal_feed: {from: dcs, node: "ns=1;s=Feed"}}
for_each:
  - unit: 1..1000
    tags: {"dp{unit}": {from: dcs, node: "ns=1;s=DP{unit}"}}
    sensors: {"air{unit}": {model: MODEL, inputs: {mill_dp: "dp{unit}"}, plant_unit: "mill{unit}"}}
"""


def test_a_thousand_units_take_a_screen_with_their_failures_first(tmp_path, mill_model):
    (tmp_path / "plant.yaml").write_text(CONFIG.replace("MODEL", str(mill_model)))
    setup = load_setup(tmp_path / "plant.yaml", load_model)

    def text(verdicts, **options):
        subjects = [*(f"tag {tag}" for tag in setup.config.tags), *(f"sensor {name}" for name in setup.config.sensors)]
        findings = [Finding(verdicts.get(subject, Verdict.OK), subject, "so.") for subject in reversed(subjects)]
        return "\n".join(by_unit(findings, setup, **options))

    said = text({"tag dp10": Verdict.FAIL, "sensor air2": Verdict.WARN, "tag coal_feed": Verdict.WARN})
    assert re.findall(r"^(?:Unit|Of) (\w+).*\n\w+ +\w+ (\w+)", said, re.MULTILINE) == [
        ("several", "coal_feed"),
        ("mill2", "air2"),
        ("mill10", "dp10"),
    ]
    assert "998 units: mill1, mill3" in said and len(said.splitlines()) < 15
    flood = {f"tag dp{unit}": Verdict.WARN for unit in range(1, 1000)} | {"tag dp1000": Verdict.FAIL}
    assert "FAIL  tag dp1000" in text(flood) and "0 failures and 970 warnings more" in text(flood)
    assert text({}, everything=True).count("ok    ") == 2001
