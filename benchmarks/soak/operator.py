"""An operator who looks at `status` and acts, one thing at a time, and a viewer of the dashboard."""

import math
import random
from functools import partial
from typing import Any

from benchmarks.soak import consumers, site
from benchmarks.soak.record import Action, Output, Shown, Status
from benchmarks.soak.rig import Rig
from benchmarks.soak.truth import FLOW, SPARE

_PAGES = {
    "/api/overview": consumers.overview,
    f"/api/sensor?sensor={FLOW}": consumers.sensor_page,
    "/metrics": consumers.metrics,
}


class Operator:
    def __init__(self, rig: Rig, config: dict, seed: int, pause_s: float) -> None:
        self.acting = True
        self.backlog = math.inf  # Of both outboxes, at the last look.
        self._rig = rig
        self._config = config
        self._rng = random.Random(seed)
        self._pause_s = pause_s
        self._count = 0

    def start(self) -> None:
        self._look()
        for path in _PAGES:
            self._view(path)

    def _soon(self, call, *arguments: Any) -> None:
        self._rig.after(self._pause_s * self._rng.uniform(0, 2), call, *arguments)

    def _view(self, path: str) -> None:
        self._rig.get(path, partial(self._viewed, path, self._rig.now_s()))

    def _viewed(self, path: str, asked_s: float, page: str | None) -> None:
        for event in _PAGES[path](self._rig, asked_s, page) if page else ():
            self._rig.note(event)
        self._rig.after(2 * self._pause_s, self._soon, self._view, path)

    def _look(self) -> None:
        self._rig.command("socket", "status", {}, partial(self._looked, self._rig.now_s()))

    def _looked(self, asked_s: float, reply: dict) -> None:
        rig = self._rig
        if not (status := reply.get("answer")):
            self._soon(self._look)
            return
        self.backlog = sum(status["counters"].get(f"{kind}_backlog", math.inf) for kind in ("mqtt", "sparkplug"))
        sensors = {one["name"]: one for one in status["sensors"]}
        states = {(name, one["cause"]): one["state"] for name in sensors for one in sensors[name]["alarms"]}
        rig.note(Shown(Output.STATUS, asked_s, rig.now_s(), states))
        for sensor in sensors.values():
            if sensor["result"]:
                rig.note(consumers.result(rig, Output.STATUS, asked_s, sensor["result"]))
        flow = sensors[FLOW]
        waiting = [(one["cause"], one["raised"]) for one in flow["alarms"] if one["state"] in ("active", "returned")]
        facts = {
            "model": flow["model"],
            "shelved": states.get((FLOW, "drift")) == "shelved",
            "maintenance": flow["maintenance_until"] is not None,
            "samples": [one["sample"] for one in (flow["learnt"] or {}).get("latest", ())],
            "waiting": waiting,
            "spare": SPARE in sensors,
        }
        rig.note(Status(asked_s, rig.now_s(), facts))
        self._soon(self._act, facts)

    def _act(self, facts: dict[str, Any]) -> None:
        rig, rng, pace = self._rig, self._rng, self._rig.setting.pace
        lasts_s = pace.unit_s * rng.uniform(3, 20)
        duration = {"duration_ns": int(lasts_s * 1e9)}
        first, second = (rig.setting.models[file] for file in ("first.npz", "second.npz"))
        match rng.choice(["alarm"] * 4 + ["sample", "reload"] * 2 + ["model", "other"]) if self.acting else None:
            case "alarm" if facts["waiting"] and rng.random() < 0.6:
                cause, raised = rng.choice(facts["waiting"])
                self._do("ack", {"cause": cause}, {"acknowledged": (cause, raised)})
            case "alarm" if facts["shelved"] and rng.random() < 0.3:
                self._do("unshelve", {"cause": "drift"}, {"shelved": False})
            case "alarm" if rng.random() < 0.2:
                self._do("shelve", {"cause": "drift"} | duration, {"shelved": True, "acknowledged": None}, lasts_s)
            case "sample":
                taken_s = rig.now_s() - pace.unit_s * rng.uniform(1, 3)
                sample = {
                    "sample": pace.flow(taken_s),
                    "taken_ns": int((rig.setting.epoch_s + rig.step_s + taken_s) * 1e9),
                }
                self._do("reference", sample, {"samples": sample["sample"]})
            case "model":
                command, model = ("promote", second) if facts["model"] == first else ("rollback", first)
                self._ask("socket", command, {"sensor": FLOW}, {"model": model, "samples": None}, {"to": model})
            case "other" if facts["maintenance"]:
                self._do("end_maintenance", {}, {"maintenance": False})
            case "other" if rng.random() < 0.3:
                self._do("begin_maintenance", duration, {"maintenance": True}, lasts_s)
            case "other" if rng.random() < 0.2:
                self._do("forget", {}, {"samples": None, "forgotten": next(iter(facts["samples"]), None)})
            case "reload" if rng.random() < 0.5:
                self._reload()
            case _:
                self._look()

    def _reload(self) -> None:
        config = site.with_spare(self._config, spare := self._rng.random() < 0.6)
        if self._rng.random() < 0.5:
            config = site.tweaked(config, *self._rng.choice(list(site.TWEAKS.items())))
        if self._rng.random() < 0.15:
            self._rig.write_config(config | {"mistake": 1}, at_restart=self._config)
            self._ask("socket", "reload", {}, {}, None)
        else:
            self._config = config
            self._rig.write_config(config, at_restart=config)
            self._ask("socket", "reload", {}, {"spare": spare}, {"action": "reloaded"})

    def _do(self, command: str, arguments: dict, sets: dict, lasts_s: float = math.inf) -> None:
        self._count += 1
        comment = {"comment": f"number {self._count}"}
        way = self._rng.choice([way for way in self._rig.ways if way != "OPC UA" or command == "ack"])
        self._ask(way, command, {"sensor": FLOW} | arguments | comment, sets, comment, lasts_s)

    def _ask(
        self, way: str, command: str, arguments: dict, sets: dict, audited: dict | None, lasts_s: float = math.inf
    ) -> None:
        action = Action(command, way, self._rig.now_s(), 0, "", sets, audited, lasts_s)
        self._rig.command(way, command, arguments, partial(self._answered, action))

    def _answered(self, action: Action, reply: dict) -> None:
        if "answer" in reply:
            outcome = "unsaved" if reply["answer"].get("unsaved") else "confirmed"
        else:
            outcome = "refused" if "error" in reply else "unanswered"
        if reply.get("answer", {}).get("fate") in ("waits", "left_out"):  # The sample may rightly never be learnt.
            action = action._replace(sets={"samples": None})
        if action.command == "reload":
            self._rig.write_config(self._config, at_restart=self._config)
        self._rig.note(action._replace(answered_s=self._rig.now_s(), outcome=outcome))
        self._soon(self._look)
