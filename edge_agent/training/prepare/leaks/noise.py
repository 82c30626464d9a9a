"""Tags that have the reading's own noise, which a separate instrument lacks."""

import numpy as np

from edge_agent.training.prepare.leaks.evidence import (
    SUSPECT,
    Evidence,
    Tie,
    one_for_one,
    remainders,
    slope_of,
)
from edge_agent.training.prepare.stepwise import centred, correlations

# Correlations of jitter at which a tag leaks if it moves one for one, if the noise is the instrument's, and anyway.
_SHARED, _PLAINLY_SHARED, _NEARLY_ALL = 0.2, 0.4, 0.9


def by_noise(evidence: Evidence, target: str, snapshots: bool) -> dict[int, Tie]:
    """Where the reading's own noise stands out, a tag that has the same noise got it from the reading."""
    ties: dict[int, Tie] = {}
    lasting = evidence.lasting_variance(-1)
    if lasting < max(0.1, 4 / np.sqrt(len(evidence.rows))) * evidence.levels(-1).var():
        return ties  # Beyond chance, nothing outlasts a tick, so noise cannot be told from the process.
    strengths, noisy = np.abs(evidence.sharing).max(axis=0), evidence.is_noise(-1, 0)
    leak = f'has the very noise of "{target}", so it is computed from it and would drift with it'
    sharers = {}
    for j in np.flatnonzero(strengths > max(SUSPECT, 6 / np.sqrt(len(evidence.rows)))).tolist():
        lag = int(np.abs(evidence.sharing[:, j]).argmax())
        slopes = [
            slope_of(evidence.jitter(j, logs=logs), evidence.jitter(-1, lag, logs=logs)) for logs in (False, True)
        ]
        # A filter hides that it is noise, but the process alone is too little of the jitter to give so much.
        noise = noisy and (evidence.is_noise(j, lag) or strengths[j] > 0.7)
        if noise and strengths[j] > _SHARED and one_for_one(slopes, 0.15).any():
            ties[j] = Tie(leak, slopes[0], leaks=True)
        elif not snapshots and evidence.opposes(j):
            ties[j] = Tie(f'looks like the output of a controller that acts on "{target}"', 0.0, leaks=False)
        elif noise:
            sharers[j] = slopes[0]

    # A flicker that several tags share is the process's own, as the turbulence in a duct is.
    plain = _NEARLY_ALL if snapshots or len(sharers) > 1 else _PLAINLY_SHARED
    for j, slope in sharers.items():
        # Two instruments on one quantity share it too, but each has noise that the other lacks.
        apart = evidence.reads_alike(j) and max(slope, strengths[j] ** 2 / slope) < 0.85
        # A tag that only flickers lacks the reading's slow part. It is a cause.
        if not apart and evidence.lasting_variance(j) > 0.3 * slope**2 * lasting:
            if strengths[j] > plain:
                ties[j] = Tie(leak, slope, leaks=True)
            elif strengths[j] > plain / 2:
                ties[j] = Tie("", slope, leaks=False)
    return ties


def by_remainder(evidence: Evidence, leaking: set[int]) -> tuple[int, float] | None:
    """A tag and its slope, if it repeats the part of the reading's jitter that no other tag sees.

    This finds a result whose other operand was not exported, where the process hides the reading's noise.
    """
    listed = [j for j in evidence.shortlist if j not in leaking]
    found, most = [], np.zeros((2, len(listed)))
    for lag in evidence.lags[:2]:
        for logs in (False, True):
            now, then = evidence.jitter(listed, logs=logs), evidence.jitter([*listed, -1], lag, logs=logs)
            for place, j in enumerate(listed):
                reading = then[:, -1]
                own, tag = remainders(np.delete(then[:, :-1], place, axis=1), reading, now[:, place])
                shared, slope = correlations(tag, own) ** 2, slope_of(tag, own)
                # Neighbouring jitters are alike, so a tag that moves with the reading also seems to repeat it late.
                if shared < most[int(logs), place]:
                    continue
                most[int(logs), place], arithmetic = shared, one_for_one([slope], 0.05).all()
                # Unless the others see the process, this tag may simply be the one that does.
                if own.var() > 0.2 * reading.var() or shared < (0.25 if arithmetic else 0.8):
                    continue
                # Another instrument on the same quantity agrees at least as well in the long run.
                levels = centred(evidence.levels([*listed[:place], *listed[place + 1 :], -1], lag, logs=logs))
                slow = remainders(levels[:, :-1], levels[:, -1], centred(evidence.levels(j, logs=logs)))
                if correlations(*slow) ** 2 < (0.8 if arithmetic else 0.4) * shared and not evidence.reads_alike(j):
                    found.append((float(shared), j, evidence.per_unit(j, slope, logs=logs)))
    return max(found)[1:] if found else None
