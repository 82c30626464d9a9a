"""The Elman paper's preprocessing: a fused ISOMAP + LLE kernel, its mix and dimension by BIC, and screening.

The kernel is built on k-means landmarks instead of every row, so its cost does not grow with the record.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import eigh, eigvals, solve
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist

from edge_agent.kernels import Flags, Floats, Ints
from edge_agent.networks.embedding import NEIGHBOURS, RIDGE, embed_rows
from edge_agent.training.learners.clusters import k_means
from edge_agent.training.prepare.record import thinned
from edge_agent.training.smoothing import smoothed

LANDMARKS = 300
MIXES = (0.0, 0.01, 0.5, 1.0)
MAX_DIMENSION = 16
NORMAL_QUANTILE = 0.995

_ROWS_PER_LANDMARK = 4
_MAX_CLUSTERED_ROWS = 10_000
_MAX_JUDGED_TARGETS = 20_000
_PROXY_FIT_SHARE = 0.7
_PROXY_FILTER_TICKS = (3, 10, 30)
_PROXY_PENALTIES = 10.0 ** np.arange(-4, 2)


@dataclass(frozen=True)
class Manifold:
    """What `networks.embedding.embed` needs, and how it was chosen."""

    landmarks: Floats  # [L, m], standardised inputs
    coordinates: Floats  # [L, d], standardised
    mix: float  # ISOMAP's share of the kernel

    @property
    def dimension(self) -> int:
        return int(self.coordinates.shape[1])

    def embed(self, scaled: Floats) -> Floats:
        """[T, m] → [T, d]; a row with a NaN gives NaN."""
        return embed_rows(self.landmarks, self.coordinates, np.ascontiguousarray(scaled))[0]

    def abnormal(self, scaled: Floats) -> Flags:
        """The training rows that lie farthest from the manifold, whose targets should not be fitted."""
        distances = embed_rows(self.landmarks, self.coordinates, np.ascontiguousarray(scaled))[1]
        return distances > np.nanquantile(distances, NORMAL_QUANTILE)


def fit_manifold(scaled: Floats, target: Floats, starts: Flags, seed: int) -> Manifold:
    """Fit on training rows: standardised inputs [T, m] (NaN where bad), target [T] (NaN where not to be fitted).

    Mix and dimension minimise BIC = N ln(MSE) + d ln N on the last 30% of the targets, with ridge on the filtered
    embedding standing in for the network.
    """
    usable = np.isfinite(scaled).all(axis=1)
    landmarks = find_landmarks(scaled[usable], seed)
    distances = cdist(landmarks, landmarks)
    if len(landmarks) < 3:
        # Two points lie on a line already, and have no neighbourhoods to unfold.
        return Manifold(landmarks, np.ascontiguousarray(np.sign(distances[:, :1])), mix=1.0)

    isomap, lle = isomap_kernel(geodesics(distances)), lle_kernel(landmarks, distances)
    widest = min(scaled.shape[1], MAX_DIMENSION, len(landmarks) - 1)
    judged = thinned(np.flatnonzero(usable & np.isfinite(target)), _MAX_JUDGED_TARGETS)
    candidates = [leading_coordinates(fuse(isomap, lle, mix), widest) for mix in MIXES]
    # Neighbour weights do not depend on the coordinates, so one pass embeds every candidate.
    embedded = embed_rows(landmarks, np.hstack(candidates), np.ascontiguousarray(scaled))[0]
    features = _with_filters(embedded, starts, judged).reshape(len(judged), len(MIXES), widest, -1)
    _, best, dimension = min(
        (_bic(features[:, n, :d].reshape(len(judged), -1), target[judged], d), n, d)
        for n in range(len(MIXES))
        for d in range(1, widest + 1)
    )
    return Manifold(landmarks, np.ascontiguousarray(candidates[best][:, :dimension]), MIXES[best])


def find_landmarks(rows: Floats, seed: int) -> Floats:
    """Distinct k-means centres that cover the rows."""
    rows = rows[thinned(np.arange(len(rows)), _MAX_CLUSTERED_ROWS)]
    distinct = np.unique(rows.round(9), axis=0)
    count = min(LANDMARKS, max(len(rows) // _ROWS_PER_LANDMARK, NEIGHBOURS + 1))
    if len(distinct) <= count:
        return distinct
    return np.unique(k_means(rows, count, np.random.default_rng(seed)), axis=0)


def geodesics(distances: Floats) -> Floats:
    """Shortest paths through each landmark's neighbours; the spanning tree joins operating modes that lie apart."""
    graph = minimum_spanning_tree(distances).toarray()
    rows, neighbours = np.arange(len(distances))[:, None], _neighbours(distances)
    graph[rows, neighbours] = distances[rows, neighbours]
    return np.asarray(shortest_path(graph, method="D", directed=False))


def isomap_kernel(paths: Floats) -> Floats:
    """K(D²) + 2cK(D) + ½c²H with K(A) = −½HAH: Choi and Choi's constant c makes it positive semidefinite."""
    size = len(paths)
    squared, plain = -0.5 * _centred(paths**2), -0.5 * _centred(paths)
    shift = eigvals(np.block([[np.zeros((size, size)), 2 * squared], [-np.eye(size), -4 * plain]])).real.max()
    return np.asarray(squared + 2 * shift * plain + 0.5 * shift**2 * _centred(np.eye(size)))


def lle_kernel(landmarks: Floats, distances: Floats) -> Floats:
    """H(λmax·I − M)H with M = (I − W)ᵀ(I − W), where W rebuilds each landmark from its neighbours (Ham et al.)."""
    neighbours = _neighbours(distances)
    offsets = landmarks[neighbours] - landmarks[:, None]
    gram = offsets @ offsets.transpose(0, 2, 1)
    gram += RIDGE * np.trace(gram, axis1=1, axis2=2)[:, None, None] * np.eye(neighbours.shape[1])
    weights = np.linalg.solve(gram, np.ones((*neighbours.shape, 1)))[..., 0]
    residual = np.eye(len(landmarks))
    residual[np.arange(len(landmarks))[:, None], neighbours] = -weights / weights.sum(axis=1, keepdims=True)
    cost = residual.T @ residual
    return _centred(_largest_eigenvalue(cost) * np.eye(len(cost)) - cost)


def fuse(isomap: Floats, lle: Floats, mix: float) -> Floats:
    """Each kernel is scaled to a largest eigenvalue of 1 first, or ISOMAP's would be thousands of times larger."""
    return mix * isomap / _largest_eigenvalue(isomap) + (1 - mix) * lle / _largest_eigenvalue(lle)


def leading_coordinates(kernel: Floats, dimension: int) -> Floats:
    """VΛ^½ with standardised columns, which leaves √L·V, largest eigenvalue first."""
    size = len(kernel)
    vectors = eigh(kernel, subset_by_index=(size - dimension, size - 1))[1][:, ::-1]
    # An eigenvector's sign is arbitrary; fixing it keeps the model the same from one LAPACK to the next.
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(dimension)])
    return np.ascontiguousarray(np.sqrt(size) * vectors * signs)


def _neighbours(distances: Floats) -> Ints:
    return np.argsort(distances, axis=1, kind="stable")[:, 1 : NEIGHBOURS + 1]


def _centred(matrix: Floats) -> Floats:
    return np.asarray(matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean())


def _largest_eigenvalue(matrix: Floats) -> float:
    return float(np.linalg.eigvalsh(matrix)[-1]) or 1.0


def _with_filters(embedded: Floats, starts: Flags, rows: Ints) -> Floats:
    """[rows, column, filter]: each column as it is and through each filter, restarted with every segment."""
    features = np.repeat(embedded[rows, :, None], 1 + len(_PROXY_FILTER_TICKS), axis=2)
    bad = np.isnan(embedded[:, 0])
    edges = np.flatnonzero(starts[1:] | (bad[1:] != bad[:-1])) + 1
    for first, end in pairwise([0, *edges, len(embedded)]):
        inside = slice(*np.searchsorted(rows, (first, end)))
        if inside.start == inside.stop:
            continue
        for n, ticks in enumerate(_PROXY_FILTER_TICKS, start=1):
            filtered = smoothed(embedded[first:end], -1 / np.expm1(-1 / ticks), embedded[first])
            features[inside, :, n] = filtered[rows[inside] - first]
    return features


def _bic(features: Floats, target: Floats, dimension: int) -> float:
    split = int(_PROXY_FIT_SHARE * len(target))
    features, target = features - features[:split].mean(axis=0), target - target[:split].mean()
    gram, moment = features[:split].T @ features[:split] / split, features[:split].T @ target[:split] / split
    error = min(
        np.mean((features[split:] @ solve(gram + penalty * np.eye(len(gram)), moment) - target[split:]) ** 2)
        for penalty in _PROXY_PENALTIES
    )
    count = len(target) - split
    return float(count * np.log(error + 1e-300) + dimension * np.log(count))
