"""Sums and products that hold among the reading and a few tags, and which of those tags is the result."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from edge_agent.kernels import Floats
from edge_agent.training.prepare.leaks.evidence import (
    Evidence,
    one_for_one,
    slope_of,
)
from edge_agent.training.prepare.stepwise import Stepwise, centred, correlations

_FEWEST_ROWS = 30
_MOST_OPERANDS = 8
# Shares of the variance that the reading explains of what a tag's other operands leave.
_CLOSE, _EXACT = 0.8, 0.999
_CHANCE = 4.5  # Three standard errors of a slope between jitters, whose neighbours are alike.
_COMPUTED_NAME = re.compile(r"ratio(?!n)|total|(?<![a-z])(sum|tot|avg|mean|per|calc|dev)(?![a-z])", re.IGNORECASE)


class Identity(NamedTuple):
    members: tuple[int, ...]  # With the reading, any one of these follows from the others.
    weights: Floats  # The reading is the weighted sum of the members, and a constant.
    logs: bool
    late: bool  # The first member is delayed or filtered, so it is the result.
    arithmetic: bool
    misfit: float  # A standard deviation, in the reading's terms.


def find_identities(evidence: Evidence, copies: set[int]) -> list[Identity]:
    """Sums and products that hold among the reading and a few tags, the plainest first."""
    found: list[Identity] = []
    for logs, lag in product((False, True), evidence.lags[:3]):
        known = evidence.levels(slice(None), lag, logs=logs)
        known[:, list(copies)] = 0
        whole = centred(known)
        for j in sorted(set(evidence.shortlist) - copies):
            # A ratio has no value while the plant is stopped, and only its other rows can show the identity.
            own = np.column_stack([evidence.levels(j, back, logs=logs) for back in (0, 1)])
            present = np.isfinite(own).all(axis=1) & np.isfinite(known[:, -1])
            if present.sum() < _FEWEST_ROWS:
                continue
            table = whole if present.all() else centred(known[present])
            (tag, last), operands, reading = centred(own[present]).T, table[:, :-1], table[:, -1]
            one = _identity(evidence, j, _operands(operands, j, tag, [reading]), lag, logs, 0.0)
            if not one and evidence.dense and lag < 2 and (chosen := _operands(operands, j, tag, [reading, last])):
                kept = _kept(tag, last, reading, operands[:, chosen])
                one = _identity(evidence, j, chosen, lag, logs, kept) if 0.1 < kept < 0.97 else None
            found += [one] if one else []
    return sorted(found, key=lambda one: (not one.arithmetic, len(one.members), one.misfit))


def _operands(offered: Floats, j: int, tag: Floats, given: list[Floats]) -> list[int]:
    fit, chosen = Stepwise(offered, tag), list[int]()
    fit.take(np.column_stack(given))
    for _ in range(min(_MOST_OPERANDS, len(tag) // 15)):
        shares = fit.shares()
        shares[j] = 0
        if shares.max() < 0.15 or fit.residual.var() < 1e-14 * tag.var():
            break
        chosen.append(int(shares.argmax()))
        fit.take(offered[:, chosen[-1]])
    return chosen


def _kept(tag: Floats, last: Floats, reading: Floats, operands: Floats) -> float:
    """The share of its last value that the tag keeps, if it is a filtered result; else 0."""
    kept = np.linalg.lstsq(np.column_stack([last, reading, operands]), tag)[0][0]
    # A slow cause of a noisy reading leans on its last value too, but that value then says nothing of the reading.
    by_tag, by_last = np.linalg.lstsq(np.column_stack([tag, last, operands]), reading)[0][:2]
    return float(kept) if -by_last * by_tag > kept / 2 * by_tag**2 else 0.0


def _identity(evidence: Evidence, j: int, chosen: list[int], lag: int, logs: bool, kept: float) -> Identity | None:
    """Whether tag j follows from the reading and some of those chosen, through a filter that keeps `kept` a tick."""
    tag = (evidence.levels(j, logs=logs) - kept * evidence.levels(j, 1, logs=logs)) / (1 - kept)
    while chosen:
        table = np.column_stack([tag, evidence.levels([-1, *chosen], lag, logs=logs)])
        table = centred(table[np.isfinite(table).all(axis=1)])
        if len(table) < _FEWEST_ROWS or not table.any(axis=0).all():
            return None
        sizes = np.linalg.norm(table, axis=0)
        precision = np.linalg.inv((table / sizes).T @ (table / sizes) + 1e-13 * np.eye(len(sizes)))
        explained = precision[0, 1:] ** 2 / (precision[0, 0] * np.diag(precision)[1:])
        if explained[1:].min() < 0.3 * explained[0]:
            del chosen[int(explained[1:].argmin())]
            continue
        gains = -precision[0, 1:] / precision[0, 0] * sizes[0] / sizes[1:]
        arithmetic = bool(explained[0] > _CLOSE and one_for_one(gains if logs else gains / gains[0], 0.04).all())
        # Separate instruments can obey a balance too, but then the tag lacks the reading's noise.
        jitter = np.diff(table, 2, axis=0)
        shares_noise = arithmetic and np.linalg.lstsq(jitter[:, 1:], jitter[:, 0])[0][0] / gains[0] > 0.9
        if not (shares_noise or explained[0] > _EXACT):
            return None
        weights, misfit = np.append(1, -gains[1:]) / gains[0], (table[:, 0] - table[:, 1:] @ gains).std()
        return Identity((j, *chosen), weights, logs, bool(lag or kept), arithmetic, abs(misfit / gains[0]))
    return None


def results_of(evidence: Evidence, identity: Identity, tags: Sequence[str], tied: set[int]) -> list[int]:
    """Which member is the result: none if the reading is, and all that may be if it cannot be told."""
    members, logs = list(identity.members), identity.logs
    if identity.late:
        return members[:1]
    # A result's rounding shows in the misfit. That of an operand does not.
    roundings = np.array([evidence.rounding(j, logs=logs) for j in (*members, -1)]) * np.abs([*identity.weights, 1])
    spread = evidence.levels(-1, logs=logs).std()
    *possible, reading_possible = roundings < 2 * identity.misfit + 1e-9 * spread
    results = [j for j, may in zip(members, possible, strict=True) if may]
    if len(results) == 1 and not reading_possible:
        return results
    if not results and reading_possible:
        return []
    if len(hinted := [j for j in members if _COMPUTED_NAME.search(tags[j])]) == 1:
        return hinted

    # Measured operands have separate noises, and the result has all of them.
    others = [j for j in evidence.shortlist if j not in tied]
    fit = Stepwise(evidence.jitters[:, :0], evidence.jitter(-1, logs=logs))
    fit.take(np.hstack([evidence.jitter(others), evidence.jitter(others, logs=True)]))
    own, terms = fit.residual, fit.beyond(evidence.jitter(members, logs=logs)) * identity.weights
    order = np.argsort(terms.var(axis=0))
    smaller, larger = terms[:, order[-2]], terms[:, order[-1]]
    # So the reading has the smaller term in full if it is the result, and none of it if it is an operand.
    share, chance = slope_of(own, smaller), _CHANCE * np.sqrt(own.var() / (len(own) * smaller.var() + 1e-300))
    # Where chance hides which, it takes an exact relation, plain arithmetic or a total in other units to drop a tag.
    exact = identity.misfit < 2 * np.linalg.norm(roundings) + 1e-3 * spread
    unscaled, total = one_for_one(identity.weights, 0.04), (identity.weights[1:] < 0).all()
    calculated = exact or (identity.arithmetic and (unscaled[0] or total))
    has_both = abs(share - 1) < chance and (share > chance or not calculated)
    if not has_both and (larger.var() > 0.9 * own.var() or share < 0.3):
        plain = len(members) > 2 or abs(correlations(smaller, own)) < 0.3 * abs(correlations(larger, own))
        return [members[order[-1]]] if plain else results or members
    # The reading looks like their result. So it does too beside its ratio to a tag that it follows, or its difference.
    follows = np.abs(correlations(centred(evidence.levels(members)), centred(evidence.levels(-1))))
    tracks = len(members) == 2 and follows.max() > 0.95 and unscaled[follows.argmax()]
    return [members[int(follows.argmin())]] if tracks else []
