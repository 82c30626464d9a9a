"""Each tag's tie to the reading, by the plainest sign that it shows."""

from collections.abc import Sequence

import numpy as np

from edge_agent.kernels import Floats
from edge_agent.phrases import some
from edge_agent.training.prepare.leaks.copies import is_copy
from edge_agent.training.prepare.leaks.evidence import (
    JUDGED_ROWS,
    Evidence,
    Tie,
)
from edge_agent.training.prepare.leaks.identities import find_identities, results_of
from edge_agent.training.prepare.leaks.noise import by_noise, by_remainder
from edge_agent.training.prepare.record import in_runs

_RUN = 512


def find_ties(tags: Sequence[str], inputs: Floats, reading: Floats, target: str, *, snapshots: bool) -> dict[str, Tie]:
    """`inputs` [T, n] and `reading` [T] are as logged, with NaN where bad.

    `snapshots` says that ticks are so far apart that the process itself may look like noise.
    """
    measured = np.flatnonzero(np.isfinite(reading))
    if not tags:
        return {}
    evidence = Evidence(inputs, reading, in_runs(measured, JUDGED_ROWS, _RUN))
    ties: dict[int, Tie] = {}
    drifts = f'"{target}", and would drift with it'
    copies = {j for j in evidence.likely_copies() if is_copy(inputs[:, j], reading, measured)}
    for j in copies:
        ties[j] = Tie(f"is a copy of {drifts}", evidence.level_slope(j), leaks=True)
    if evidence.dense:
        for j in filter(evidence.is_setpoint, range(len(tags))):
            reason = f'looks like the setpoint of "{target}", which agrees with the reading however wrong that is'
            ties.setdefault(j, Tie(reason, 1.0, leaks=True))
        ties = by_noise(evidence, target, snapshots) | ties

    identities = find_identities(evidence, copies)
    tied = {j for one in identities for j in one.members}
    explained: set[int] = set()
    for one in identities:
        if explained.intersection(one.members):
            continue
        leaking = {j for j, tie in ties.items() if tie.leaks}
        computed = [j for j in one.members if j in leaking] or results_of(evidence, one, tags, tied | leaking)
        for j in computed:
            explained.add(j)
            others = some([f'"{tags[k]}"' for k in one.members if k != j], 3)
            slope = evidence.per_unit(j, 1 / one.weights[one.members.index(j)], logs=one.logs)
            ties[j] = Tie(f"is computed from {others} and {drifts}", slope, leaks=True)
    while evidence.dense and (found := by_remainder(evidence, {j for j, tie in ties.items() if tie.leaks})):
        ties[found[0]] = Tie(f"is computed from {drifts}", found[1], leaks=True)
    return {tags[j]: tie for j, tie in sorted(ties.items())}
