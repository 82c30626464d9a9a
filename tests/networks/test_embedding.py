import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.networks.embedding import SCRATCH_SIZE, embed, embed_rows

LANDMARKS = np.random.default_rng(0).normal(size=(80, 3))
COORDINATES = np.random.default_rng(1).normal(size=(80, 2))


def by_the_equations(landmarks, coordinates, sample):
    distances = np.linalg.norm(landmarks - sample, axis=1)
    nearest = np.argsort(distances)[:12]
    offsets = landmarks[nearest] - sample
    gram = offsets @ offsets.T
    weights = np.linalg.solve(gram + 0.01 * np.trace(gram) * np.eye(len(gram)), np.ones(len(gram)))
    return weights / weights.sum() @ coordinates[nearest], distances[nearest].mean()


@pytest.mark.parametrize(
    ("count", "inputs", "dimension"), [(300, 9, 4), (40, 30, 16), (12, 1, 1), (5, 3, 2), (1, 2, 1)]
)
def test_kernel_matches_its_equations(count, inputs, dimension):
    rng = np.random.default_rng(count)
    landmarks, coordinates = rng.normal(size=(count, inputs)), rng.normal(size=(count, dimension))
    samples = np.vstack([rng.normal(size=(50, inputs)), 30 * rng.normal(size=(5, inputs))])

    embedded, distances = embed_rows(landmarks, coordinates, samples)

    expected = [by_the_equations(landmarks, coordinates, sample) for sample in samples]
    np.testing.assert_allclose(embedded, [point for point, _ in expected], rtol=0, atol=1e-9)
    np.testing.assert_allclose(distances, [distance for _, distance in expected], rtol=0, atol=1e-9)


def test_a_bad_row_gives_no_number_and_spoils_no_other():
    samples = np.array([[0.1, 0.2, 0.3], [0.1, np.nan, 0.3], [0.1, 0.2, 0.3]])

    embedded, distances = embed_rows(LANDMARKS, COORDINATES, samples)

    assert np.isnan(embedded[1]).all() and np.isnan(distances[1])
    assert np.array_equal(embedded[0], embedded[2])


def test_a_sample_on_the_only_landmark_takes_its_coordinates():
    embedded, distances = embed_rows(LANDMARKS[:1], COORDINATES[:1], LANDMARKS[:1])

    assert np.array_equal(embedded, COORDINATES[:1]) and distances[0] == 0


@given(st.lists(st.floats(), min_size=3, max_size=3))
def test_any_sample_embeds_to_a_bounded_point_whatever_the_scratch_held(sample):
    out = np.empty(2)

    embed(LANDMARKS, COORDINATES, np.array(sample), np.full(SCRATCH_SIZE, np.nan), out)

    assert (np.abs(out) < 12 * np.abs(COORDINATES).max()).all()
