"""What `status` says of the correction."""

import re
from pathlib import Path

from edge_agent.agent.control.status_text import of_unit, render
from edge_agent.core.result import Drift
from edge_agent.tags import Quality
from tests.recorder.ticks import at, result


def text(**fields):
    now = result(0, 80.0, **fields).fields()
    sensor = {"name": "mill", "unit": "t/h", "hard_sensor": "air_flow", "result": now, "alarms": [], "bias": 0}
    sensor |= dict.fromkeys(("maintenance_until", "model", "configured_model", "learnt", "shadow"))
    status = {"name": "unit3", "sensors": [sensor], "links": {}, "warnings": [], "ticking": True, "pid": 1}
    status |= {"time": now["time"], "started": now["time"], "counters": {"ticks_total": 1, "ticks_missed_total": 0}}
    return " ".join(render(status, Path("unit3.yaml")).split())


def test_a_drift_is_given_with_its_present_size_and_a_sound_sensor_without_a_word():
    assert "gain" not in text(gain=1.002, corrected=80.5, corrected_quality=Quality.GOOD)
    drifting = {"gain": 0.95, "corrected": 84.7, "corrected_quality": Quality.GOOD}
    said = text(**drifting, due_ns=at(3600))
    assert "now reads 5.0% low (gain 0.950)" in said and "84.7 t/h (good)" in said and "is expected to reach" in said
    assert "reached its limit" in text(**drifting, drift=Drift.ALARM, due_ns=at(-3600))


def test_a_thousand_sensors_take_a_screen_with_the_worst_units_in_natural_order():
    def sensor(number):
        fields = result(0, 80.0).fields() | ({"quality": "uncertain"} if number in (2, 10, 900) else {})
        about = {"name": f"air{number}", "plant_unit": f"mill{number}", "unit": "t/h", "result": fields, "alarms": []}
        nothing = ("hard_sensor", "bias", "maintenance_until", "model", "configured_model", "learnt", "shadow")
        return about | dict.fromkeys(nothing)

    sensors = [sensor(number) for number in range(1000, 0, -1)]
    now = sensors[0]["result"]["time"]
    status = {"name": "plant", "sensors": sensors, "warnings": [], "ticking": True, "pid": 1, "time": now}
    status |= {"links": {f"plc{number}": "refused" for number in range(50)}, "started": now}
    status |= {"counters": {"ticks_total": 1, "ticks_missed_total": 0}}
    said = render(status, Path("plant.yaml"))
    assert len(said.splitlines()) < 50 and "Units: 997 of 1,000 are well." in said
    assert re.findall(r"^ +(\w+) +1 uncertain sensor$", said, re.MULTILINE) == ["mill2", "mill10", "mill900"]
    assert re.findall(r"^(\w+) +air\d+ +uncertain", said, re.MULTILINE) == ["mill2", "mill10", "mill900"]
    every_row = re.findall(r"^mill(\d+) ", render(status, Path("plant.yaml"), everything=True), re.MULTILINE)
    assert list(map(int, every_row)) == list(range(1, 1001))
    assert "plant, unit mill10: 1 uncertain sensor" in render(of_unit(status, "mill10"), Path("plant.yaml"))
