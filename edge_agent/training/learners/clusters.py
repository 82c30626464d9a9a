"""Centres for RBF networks, and landmarks for the manifold."""

import numpy as np

from edge_agent.kernels import Floats

_MOST_ROUNDS = 30
_SETTLED_SHARE = 1e-4  # Of an input's variance: the centres' squared moves in one round.


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """[point, centre]"""
    distances = points @ (-2 * centres.T)
    distances += (points**2).sum(axis=1)[:, None]
    distances += (centres**2).sum(axis=1)
    return np.asarray(np.maximum(distances, 0, out=distances))


def k_means(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` centres by Lloyd's rounds, or fewer where there are fewer points. One that no point is nearest stays."""
    mean = points.mean(axis=0)
    points = points - mean
    centres = _seeds(points, min(count, len(points)), rng)
    # With a column of ones, one product gives each distance, less the point's own size.
    table, settled = np.asfortranarray(np.column_stack([points, np.ones(len(points))])), points.var(axis=0).mean()
    for _ in range(_MOST_ROUNDS):
        nearest = (table @ np.vstack([-2 * centres.T, (centres**2).sum(axis=1)])).argmin(axis=1)
        sums = np.column_stack([np.bincount(nearest, column, len(centres)) for column in table.T])
        before, centres = centres, np.where(sums[:, -1:], sums[:, :-1] / sums[:, -1:].clip(1), centres)
        if np.sum((centres - before) ** 2) <= _SETTLED_SHARE * settled:
            break
    return np.asarray(centres + mean)


def _seeds(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Greedy k-means++: each is the best of a few points, drawn by their squared distance from the seeds so far."""
    sizes, chosen = (points**2).sum(axis=1), []
    nearest, odds = np.full(len(points), np.inf), np.arange(1.0, len(points) + 1)
    for _ in range(count):
        tried = np.searchsorted(odds, rng.random(2 + int(np.log(count))) * odds[-1])
        distances = (sizes - 2 * points[tried] @ points.T + sizes[tried, None]).clip(0, nearest)
        best = distances.sum(axis=1).argmin()
        chosen.append(tried[best])
        nearest, odds = distances[best], distances[best].cumsum()
    return points[chosen]
