"""A second mill, which its model no longer fits, with the recorded past that retraining needs."""

import asyncio
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from edge_agent.agent.control.client import Unreachable, ask
from edge_agent.agent.state.store import AUDIT_FILE
from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Tick
from edge_agent.core.results import Results
from edge_agent.demo.observations import Observations
from edge_agent.demo.site import AGED_SENSOR, AGED_TAGS, TICK_NS
from edge_agent.durations import format_time
from edge_agent.errors import InputError
from edge_agent.kernels import Floats
from edge_agent.simulation.mill import Mill
from edge_agent.storage.audit import append_audit
from edge_agent.storage.recorder.schema import FILE_NAME
from edge_agent.storage.recorder.writer import Writer

SEAL_AIR_T_H = 6.0
_PAST_TICKS = 20_000  # Enough to have seen most loads.
_PAST_TRAVERSES = 40
_LIVE_TRAVERSES = 10
_TRAVERSES_APART_S = 0.4


class AgedMill(Mill):
    """Since a rebuild it takes seal air, of which no input tells."""

    def step(self) -> Floats:
        readings = super().step()
        readings[-1] += SEAL_AIR_T_H
        self.truth += SEAL_AIR_T_H
        return readings


def record_past(mill: AgedMill, state_dir: Path) -> None:
    """As if an agent had recorded it until now, and been given a traverse now and then."""
    state_dir.mkdir()
    tags, good, ticks = tuple(AGED_TAGS.values()), np.zeros(len(AGED_TAGS), np.int8), []
    no_results = Results.of([])
    now_ns = time.time_ns() // TICK_NS * TICK_NS
    for time_ns in range(now_ns - _PAST_TICKS * TICK_NS, now_ns, TICK_NS):
        ticks.append(Tick(Frame(time_ns, time_ns, TICK_NS, tags, mill.step(), good, {}), no_results))
        if len(ticks) % (_PAST_TICKS // _PAST_TRAVERSES) == 100:
            entry = {"sensor": AGED_SENSOR, "sample": round(mill.truth, 1), "taken": format_time(time_ns)}
            append_audit(state_dir / AUDIT_FILE, time_ns, "simulated crew", "sample_accepted", [entry])
    with closing(Writer(state_dir / FILE_NAME, 10**9)) as writer:
        writer.write([], ticks, [])


async def traverse(config: Path, seen: Observations) -> None:
    """A crew measures the true flow several times, from which the agent learns that the model has aged."""
    observed = seen.sensors[AGED_SENSOR]
    entered = 0
    while entered < _LIVE_TRAVERSES:
        await asyncio.sleep(_TRAVERSES_APART_S)
        if observed.was_good:
            sample = {"sample": round(observed.plant.truth, 1), "taken_ns": time.time_ns()}
            with suppress(InputError, Unreachable):  # A busy machine has left a gap. The crew tries again.
                await asyncio.to_thread(ask, config, "reference", sensor=AGED_SENSOR, comment="Simulated", **sample)
                entered += 1
    seen.tell(
        f"Simulated traverses show that the model of {AGED_SENSOR} has been {SEAL_AIR_T_H:g} t/h low since a rebuild."
        " They correct it for now. Retrain it on its page, compare the two models, and promote the new one."
    )
