"""Which faults come, from a seed. Times are in the units of a `truth.Pace`."""

import random
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple


class Target(StrEnum):
    AGENT = "agent"
    DISK = "disk"
    CLOCK = "clock"
    SERVER = "server"  # The plant's OPC UA server.
    FIELD_BROKER = "field broker"  # The agent reads from this one,
    BROKER = "broker"  # and publishes to this one.
    NODE = "Sparkplug node"
    PUBLISHER = "publisher"
    INPUT = "input"
    HARD_SENSOR = "hard sensor"


class Kind(StrEnum):
    KILL = "kill"
    STOP = "stop"
    REBOOT = "reboot"
    FREEZE = "freeze"
    SUSPEND = "suspend"
    CUT = "cut"  # The network holds all that passes between it and the agent.
    FULL = "full"
    HANG = "hang"
    STEP = "step"
    SILENCE = "silence"
    BAD = "bad quality"
    GARBAGE = "garbage"
    OLD = "old value"
    GAP = "lost message"
    WRONG = "wrong value"


ENDS_A_LIFE = (Kind.KILL, Kind.STOP, Kind.REBOOT)

Menu = Mapping[Target, tuple[Kind, ...]]  # A kind that is named twice comes twice as often.

FIELD_FAULTS: Menu = {
    Target.NODE: (Kind.KILL, Kind.BAD, Kind.GARBAGE, Kind.OLD, Kind.GAP),
    Target.PUBLISHER: (Kind.SILENCE, Kind.BAD, Kind.GARBAGE, Kind.OLD),
    Target.INPUT: (Kind.WRONG,),
    Target.HARD_SENSOR: (Kind.WRONG, Kind.WRONG, Kind.WRONG, Kind.SILENCE),
}


class Fault(NamedTuple):
    target: Target
    kind: Kind
    after: float  # From the start of its episode, or from the end of the target's fault before it.
    lasts: float
    step: float = 0.0


def episode(rng: random.Random, menu: Menu, longest: float, *, spare_the_agent: bool) -> list[Fault]:
    """Several targets at once, each of which is struck up to three times, so also while it recovers."""
    faults = []
    for target in rng.sample(list(menu), min(rng.randint(3, 9), len(menu))):
        kinds = [k for k in menu[target] if not (spare_the_agent and target is Target.AGENT and k in ENDS_A_LIFE)]
        if target is Target.HARD_SENSOR:
            # It must last until the links are back, to be judged.
            faults.append(Fault(target, rng.choice(kinds), rng.uniform(0, 2), rng.uniform(3, 25)))
            continue
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(kinds)
            step = rng.choice([-1, 1]) * 0.1 * 600 ** rng.random() if kind is Kind.STEP else 0.0
            faults.append(Fault(target, kind, rng.uniform(0, 0.7), _length(rng, longest), step))
    return faults


def _length(rng: random.Random, longest: float) -> float:
    """Most are near the agent's own timeouts, of 1.2 s to 1.5 s. A few outlast sessions and keep-alives."""
    return 5 * (longest / 5) ** rng.random() ** 2 if rng.random() < 0.03 else 0.1 * 30 ** rng.random()
