"""The demo's set-up: ports, config and models, as an engineer would write them for any agent."""

from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, Self

import yaml

from edge_agent.durations import SECOND_NS
from edge_agent.simulation import broker, opcua_server
from edge_agent.simulation.kiln import Kiln
from edge_agent.simulation.live import KILN_TOPIC, mill_node
from edge_agent.simulation.loopback import HOST, free_port
from edge_agent.simulation.mill import Mill
from edge_agent.storage.model_file import load_model, save_model

MILL_SENSOR = "mill_a_air"
AGED_SENSOR = "mill_b_air"
AGED_TAGS = {tag: f"b_{tag}" for tag, *_ in Mill.instruments}  # By the model's names.
AGED_TOPIC = "plant/mill_b"
KILN_SENSOR = "kiln_burning_zone"
PREFIX = "softsensors"
TICK_NS = SECOND_NS // 10

# A laptop that is busy with something else should slow the demo down, not show it a network fault.
_PATIENCE = "10s"
_TRUST_AFTER_CALIBRATION = "20s"


@dataclass(frozen=True)
class Ports:
    mill: int = opcua_server.USUAL_PORT
    broker: int = broker.USUAL_PORT
    agent: int = 4841
    dashboard: int = 8080

    def where_free(self) -> Self:
        chosen = [free_port(self.mill)]
        # Where another mill is served, its agent may be about to take the other ports.
        alone = chosen == [self.mill]
        for usual in astuple(self)[1:]:
            chosen.append(free_port(usual if alone else 0, chosen))
        return type(self)(*chosen)


def shipped_model(plant: str) -> Path:
    """A wheel has the checkout's `models` folder inside this package."""
    here = Path(__file__).parent
    installed = here / "models"
    return (installed if installed.is_dir() else here.parents[1] / "models") / f"{plant}.npz"


def write_site(folder: Path, ports: Ports) -> Path:
    """Write the config and its models, and return the config's path.

    A network counts ticks, not seconds. So the only change that accelerated time needs is a shorter period in the
    models, and the agent does not know that it is in a demo.
    """
    for plant in (Mill, Kiln):
        save_model(replace(load_model(shipped_model(plant.name)), period_ns=TICK_NS), folder / f"{plant.name}.npz")
    path = folder / "demo.yaml"
    path.write_text(yaml.safe_dump(_config(ports), sort_keys=False, default_flow_style=None), encoding="utf-8")
    return path


def _config(ports: Ports) -> dict[str, Any]:
    mill_tags = {tag: {"from": "dcs", "node": mill_node(tag)} for tag, *_ in Mill.instruments}
    kiln_tags = {tag: {"from": "broker", "topic": KILN_TOPIC, "field": tag} for tag, *_ in Kiln.instruments}
    aged_tags = {tag: {"from": "broker", "topic": AGED_TOPIC, "field": name} for name, tag in AGED_TAGS.items()}
    # With a reference tag the past is kept tick by tick. Without, a sample would meet the mean of ten mill minutes.
    lab_tags = {tag: {"from": "broker", "topic": f"lab/{tag}"} for tag in ("traverse", "b_traverse")}
    return {
        "name": "demo",
        "state_dir": "state",
        "connections": {
            "dcs": {"url": f"opc.tcp://{HOST}:{ports.mill}", "security": "none", "link_timeout": _PATIENCE},
            "broker": {"url": f"mqtt://{HOST}:{ports.broker}", "max_delay": _PATIENCE},
        },
        "tags": mill_tags | aged_tags | kiln_tags | lab_tags,
        "sensors": {
            MILL_SENSOR: {
                "model": "mill.npz",
                "hard_sensor": "air_flow",
                "reference": {"tag": "traverse", "delay": "2min"},
                "trust_after_calibration": _TRUST_AFTER_CALIBRATION,
            },
            AGED_SENSOR: {
                "model": "mill.npz",
                "inputs": {"*": "b_*"},
                "hard_sensor": "b_air_flow",
                "reference": {"tag": "b_traverse", "delay": "2min"},
                "drift": {"on_delay": "15s"},  # Until the crew's traverses have corrected the model.
            },
            KILN_SENSOR: {"model": "kiln.npz", "hard_sensor": "burning_zone_temp"},
        },
        "publish": {
            "opcua_server": {"listen": f"opc.tcp://{HOST}:{ports.agent}", "security": "none"},
            "mqtt": {"to": "broker", "prefix": PREFIX},
            "dashboard": {"listen": f"{HOST}:{ports.dashboard}", "anonymous": ["pages", "metrics"]},
        },
    }
