"""Which faults come, from a seed."""

import random
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

# The agent is killed only in this first share of a run, since a kill resets its memory.
KILLING_SHARE = 0.4


class Target(StrEnum):
    SERVER = "server"
    BROKER = "broker"
    AGENT = "agent"
    PUBLISHER = "publisher"


class Kind(StrEnum):
    KILL = "kill"
    FREEZE = "freeze"
    SILENCE = "silence"


class Fault(NamedTuple):
    target: Target
    kind: Kind
    after_s: float  # Counted from the start of its episode, or from the end of the target's fault before it.
    lasts_s: float


def episodes(seed: int) -> Iterator[list[Fault]]:
    """One to three faults at a time, which overlap or hit a target again while it recovers."""
    rng = random.Random(seed)
    while True:
        faults = [
            Fault(
                rng.choice([Target.SERVER, Target.BROKER, Target.AGENT]),
                rng.choice([Kind.KILL, Kind.FREEZE]),
                rng.uniform(0, 2),
                _length_s(rng),
            )
            for _ in range(rng.choice([1, 1, 2, 2, 3]))
        ]
        if rng.random() < 0.1:
            faults.append(Fault(Target.PUBLISHER, Kind.SILENCE, rng.uniform(0, 2), rng.uniform(4, 8)))
        yield faults


def without_agent_kills(faults: list[Fault]) -> list[Fault]:
    return [fault._replace(kind=Kind.FREEZE) if fault.target is Target.AGENT else fault for fault in faults]


def _length_s(rng: random.Random) -> float:
    """Most are near the agent's own timeouts, of 1.2 s to 5 s. A few outlast sessions and keep-alives."""
    return rng.uniform(10, 40) if rng.random() < 0.04 else 0.2 * 40 ** rng.random()
