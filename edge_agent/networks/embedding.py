"""Place a live sample on the manifold that training found.

A sample x is written as a sum-to-one mix w of its nearest landmarks Xₙ, and the same mix of their coordinates Yₙ is
its embedding (Saul and Roweis's extension of LLE to new samples):

    G = (Xₙ − x)(Xₙ − x)ᵀ,   (G + RIDGE · tr(G) · I) w ∝ 1,   Σw = 1,   y = wᵀYₙ
"""

import numpy as np

from edge_agent.kernels import Floats, allocating_kernel, kernel

NEIGHBOURS = 12
RIDGE = 0.01
# Squared distances, landmark numbers and weights, then G.
SCRATCH_SIZE = NEIGHBOURS * (3 + NEIGHBOURS)
_NUMBERS, _WEIGHTS, _GRAM = NEIGHBOURS, 2 * NEIGHBOURS, 3 * NEIGHBOURS


@kernel
def _find_nearest(landmarks: Floats, sample: Floats, count: int, scratch: Floats) -> None:
    for n in range(count):
        scratch[n] = np.inf
        scratch[_NUMBERS + n] = n
    for landmark in range(landmarks.shape[0]):
        squared = 0.0
        for i in range(landmarks.shape[1]):
            squared += (landmarks[landmark, i] - sample[i]) ** 2
        if squared < scratch[count - 1]:
            n = count - 1
            while n > 0 and scratch[n - 1] > squared:
                scratch[n] = scratch[n - 1]
                scratch[_NUMBERS + n] = scratch[_NUMBERS + n - 1]
                n -= 1
            scratch[n] = squared
            scratch[_NUMBERS + n] = landmark


@kernel
def _solve_weights(landmarks: Floats, sample: Floats, count: int, scratch: Floats) -> None:
    """Solve for w, not yet summing to one, by Cholesky. G is divided by its trace, so every pivot is ≥ RIDGE."""
    trace = 0.0
    for n in range(count):
        trace += scratch[n]
    if not 1e-200 < trace < 1e200:
        # The neighbours all coincide with the sample, or are too far away to be told apart.
        for n in range(count):
            scratch[_WEIGHTS + n] = 1.0
        return

    for a in range(count):
        row_a, landmark_a = _GRAM + a * NEIGHBOURS, int(scratch[_NUMBERS + a])
        for b in range(a + 1):
            row_b, landmark_b = _GRAM + b * NEIGHBOURS, int(scratch[_NUMBERS + b])
            entry = 0.0
            for i in range(landmarks.shape[1]):
                entry += (landmarks[landmark_a, i] - sample[i]) * (landmarks[landmark_b, i] - sample[i])
            entry /= trace
            for c in range(b):
                entry -= scratch[row_a + c] * scratch[row_b + c]
            scratch[row_a + b] = np.sqrt(entry + RIDGE) if a == b else entry / scratch[row_b + b]

    for a in range(count):
        rest = 1.0
        for b in range(a):
            rest -= scratch[_GRAM + a * NEIGHBOURS + b] * scratch[_WEIGHTS + b]
        scratch[_WEIGHTS + a] = rest / scratch[_GRAM + a * NEIGHBOURS + a]
    for a in range(count - 1, -1, -1):
        rest = scratch[_WEIGHTS + a]
        for b in range(a + 1, count):
            rest -= scratch[_GRAM + b * NEIGHBOURS + a] * scratch[_WEIGHTS + b]
        scratch[_WEIGHTS + a] = rest / scratch[_GRAM + a * NEIGHBOURS + a]


@kernel
def embed(landmarks: Floats, coordinates: Floats, sample: Floats, scratch: Floats, out: Floats) -> float:
    """Write the embedding of one standardised sample to `out`; return its mean distance to its neighbours.

    landmarks [L, m] with L ≥ 1, coordinates [L, d], sample [≥ m], scratch [≥ SCRATCH_SIZE], out [≥ d].
    Nothing is allocated, `scratch` keeps nothing between calls, and `out` is finite whatever the sample.
    """
    count = min(NEIGHBOURS, landmarks.shape[0])
    _find_nearest(landmarks, sample, count, scratch)
    _solve_weights(landmarks, sample, count, scratch)

    total = distance = 0.0
    for n in range(count):
        total += scratch[_WEIGHTS + n]
        distance += np.sqrt(scratch[n])
    for j in range(coordinates.shape[1]):
        mixed = 0.0
        for n in range(count):
            mixed += scratch[_WEIGHTS + n] * coordinates[int(scratch[_NUMBERS + n]), j]
        out[j] = mixed / total
    return distance / count


@allocating_kernel
def embed_rows(landmarks: Floats, coordinates: Floats, samples: Floats) -> tuple[Floats, Floats]:
    """`embed` for samples [T, m]: embeddings [T, d] and mean distances [T], NaN for a row that has a NaN."""
    embedded = np.full((samples.shape[0], coordinates.shape[1]), np.nan)
    distances = np.full(samples.shape[0], np.nan)
    scratch = np.empty(SCRATCH_SIZE)
    for t in range(samples.shape[0]):
        if not np.isnan(samples[t].sum()):
            distances[t] = embed(landmarks, coordinates, samples[t], scratch, embedded[t])
    return embedded, distances
