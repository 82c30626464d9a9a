"""Putting subscribers right after a kill, which may leave the checkpoint and the outbox a few alarm changes apart."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from edge_agent.core.alarms.alarm import Alarm, AlarmState, Cause, Event

_FORGOTTEN = "The agent has restarted, and this alarm does not stand. If its cause does, it will be raised again."


def states_of(alarms: Iterable[Alarm]) -> dict[str, str | None]:
    """By sensor and cause; None for normal."""
    return {f"{one.sensor}/{one.cause}": None if one.state is AlarmState.NORMAL else one.state for one in alarms}


def restatements(told: Mapping[str, str], alarms: Iterable[Alarm], time_ns: int) -> dict[str, Alarm]:
    """A change for each alarm whose state is not the one that was last told."""
    standing = {f"{one.sensor}/{one.cause}": one for one in alarms if one.state is not AlarmState.NORMAL}
    changes = {key: replace(one, time_ns=time_ns) for key, one in standing.items() if told.get(key) != one.state}
    for key in told:
        # It comes from a file, and goes into a topic.
        if key not in standing and (named := re.fullmatch(rf"([\w-]+)/({'|'.join(Cause)})", key)):
            changes[key] = Alarm(named[1], Cause(named[2]), message=_FORGOTTEN, event=Event.CLEARED, time_ns=time_ns)
    return changes
