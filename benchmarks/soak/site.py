"""The agent's models and config. At a unit of 1 s, every timeout is the default."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.soak.truth import CLOCKS, FIELD_NODE, FLOW, GROUP, MODEL_ERRORS, NAME, PREFIX, SPARE, Pace
from edge_agent.core.model.calibration import Calibration
from edge_agent.core.model.model import Model
from edge_agent.storage.model_file import save_model
from tests.networks.handmade import linear_ensemble

WRITTEN_BACK = ("mqtt_clock", FLOW)
PLANT_NODE = "nsu=urn:plant;s={}"
# A full disk is a limit on the size of the agent's files. A tiny one can still be overwritten in place.
FULL_DISK_BYTES = 100


def write_models(folder: Path, pace: Pace) -> dict[str, str]:
    """Returns each file's id. No model has a warm-up or a check for frozen tags, which could hide an old value."""
    wide = 1e6
    models = {"clock.npz": _model(pace, {"clock": (1, 0, wide)}, 0, -wide, wide)}
    for file, error in MODEL_ERRORS.items():
        models[file] = _model(pace, {"feed": (2, 40, 3), "dp": (1, 20, 2)}, error, 90, 110)
    return {file: save_model(model, folder / file).id for file, model in models.items()}


def _model(pace: Pace, inputs: dict[str, tuple], offset: float, low: float, high: float) -> Model:
    """Each input has its gain, its mean and how far it swings."""
    gain, mean, swing = np.array(list(inputs.values()), float).T.copy()
    calibration = Calibration(
        mean=mean,
        deviation=swing,
        low=mean - 1.1 * swing,
        high=mean + 1.1 * swing,
        precision=np.eye(len(inputs)),
        frozen_ticks=0 * gain,
        error_limit=3 + 0 * gain,
        sensitivity=gain * swing,
        ride_error=-1 + 0 * gain,
        distance_limit=20.0,
        upset_limit=20.0,
        drift_limit=4.0,
        interval_floor=2.0,
        interval_per_spread=0.0,
        interval_per_distance=0.0,
        target_low=low,
        target_high=high,
        target_frozen_ticks=0,
        sparse_target=False,
        longest_gap_ticks=0,
        filter_ticks=3,
        steady_ticks=3,
        gross_error=10.0,
    )
    card = {"validation": {"rmse": 1.0}}
    period_ns = round(pace.period_s * 1e9)
    return Model("flow", tuple(inputs), {}, period_ns, (), linear_ensemble(gain, offset), 0, calibration, card)


def config(pace: Pace, field_broker: str, broker: str, dashboard: str, dcs: dict, server: dict | None) -> dict:
    """`dcs` is the connection to the plant's OPC UA server, and `server` is the agent's own."""

    def scaled(**defaults: float) -> dict[str, str]:
        return {} if pace.unit_s == 1 else {key: f"{units * pace.unit_s:g}s" for key, units in defaults.items()}

    node = {"from": "field", "sparkplug": f"{GROUP}/{FIELD_NODE}/Mill"}
    tags = {
        "opcua_clock": {"from": "dcs", "node": PLANT_NODE.format("opcua_clock")},
        "mqtt_clock": {"from": "field", "topic": "plant/mill", "field": "clock"},
        "dated_clock": {"from": "field", "topic": "plant/dated", "field": "v", "time_field": "t", "quality_field": "q"},
        "sparkplug_clock": node | {"metric": "clock"},
        "feed": {"from": "dcs", "node": PLANT_NODE.format("feed")},
        "dp": node | {"metric": "dp"},
        "meter": {"from": "field", "topic": "plant/meter"},
        "lab": {"from": "field", "topic": "plant/lab"},
    }
    timeouts = scaled(max_delay=1.5, timeout=5)
    connections = {
        "dcs": dcs | scaled(link_timeout=1.2),
        "field": {"url": field_broker} | timeouts,
        "broker": {"url": broker} | timeouts,
    }
    write_back = {
        sensor: {"to": "dcs", "value": {"node": PLANT_NODE.format(f"{sensor}/value"), "min": -1e6, "max": 1e6}}
        | {key: PLANT_NODE.format(f"{sensor}/{key}") for key in ("quality", "heartbeat")}
        for sensor in WRITTEN_BACK
    }
    publish = {
        "mqtt": {"to": "broker", "prefix": PREFIX},
        "sparkplug": {"to": "broker", "group": GROUP},
        "dashboard": {"listen": dashboard, "anonymous": ["pages", "metrics"]},
        "write_back": write_back,
        **({"opcua_server": server} if server else {}),
    }
    sensors = {name: {"model": "clock.npz", "inputs": {"clock": name}} for name in CLOCKS}
    sensors[FLOW] = {"model": "first.npz", "shadow": "second.npz", "hard_sensor": "meter"}
    sections = {"connections": connections, "tags": tags, "sensors": sensors, "publish": publish}
    return {"name": NAME} | scaled(checkpoint_every=10) | sections


def with_spare(before: dict, present: bool) -> dict:
    """It comes first, so that every other sensor changes its place."""
    spare = {SPARE: {"model": "first.npz", "hard_sensor": "meter", "reference": {"tag": "lab"}}} if present else {}
    return before | {"sensors": spare | {name: one for name, one in before["sensors"].items() if name != SPARE}}


# Each has a source or an output replaced, and changes nothing that is checked.
TWEAKS: dict[tuple[str, ...], Any] = {
    ("publish", "mqtt", "backfill_rate"): 2001,
    ("publish", "sparkplug", "backfill_rate"): 2001,
    ("publish", "dashboard", "hosts"): ["soak.example"],
    ("publish", "opcua_server", "policies"): ["Basic256Sha256"],
    ("publish", "write_back", FLOW, "value", "scale"): 1 + 1e-12,
    ("connections", "field", "client_id"): "soak-field",
    ("connections", "dcs", "sampling"): "60ms",
    ("recorder",): {"max_size": "2GB"},
}


def tweaked(before: dict, keys: tuple[str, ...], value: Any) -> dict:
    """With the value set, or removed if it was set. Unchanged if the config has no such section."""
    key, *inner = keys
    if inner:
        return before | {key: tweaked(before[key], tuple(inner), value)} if key in before else before
    return {name: one for name, one in before.items() if name != key} if key in before else before | {key: value}
