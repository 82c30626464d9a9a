"""Each kernel against its equation in NumPy."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from edge_agent.networks.activation import decay, tanh
from edge_agent.networks.elman import SETTLING_STEPS, Elman, elman_forward
from edge_agent.networks.ensemble import Ensemble, Member, Term, advance, start
from edge_agent.networks.linear import Linear, add_product
from edge_agent.networks.rbf import Rbf, rbf_forward
from edge_agent.networks.taps import Taps
from tests.networks.handmade import linear_ensemble, plain_scaling, random_elman, random_ensemble, random_rbf

EXACT = {"atol": 1e-9, "rtol": 0}


def rbf_equation(rbf, rows):
    distances = (((rows * rbf.scales)[:, None] - rbf.centres) ** 2).sum(axis=2)
    return np.exp(-distances / (2 * rbf.spreads**2)) @ rbf.weights


def elman_equation(elman, rows, settled=False):
    context = hidden = np.zeros_like(elman.biases)
    for _ in range(SETTLING_STEPS * settled):
        target = np.tanh(rows[0] @ elman.from_inputs + context @ elman.from_context + elman.biases)
        context = hidden = (context + target) / 2
    estimates = []
    for x in rows:
        context = elman.retention * context + (1 - elman.retention) * hidden
        hidden = np.tanh(x @ elman.from_inputs + context @ elman.from_context + elman.biases)
        estimates.append(elman.hidden_weights @ hidden + elman.context_weights @ context)
    return np.array(estimates)


def term_equation(term, signals):
    features = signals[np.maximum(np.arange(len(signals))[:, None] - term.taps.delays, 0), term.taps.signals]
    for t in range(1, len(features)):
        features[t] = term.taps.retention * features[t - 1] + (1 - term.taps.retention) * features[t]
    if term.guide:
        features = np.column_stack([features, term_equation(term.guide, signals)])
    match term.network:
        case Linear():
            return features @ term.network.weights
        case Rbf():
            return rbf_equation(term.network, features)
        case Elman():
            return elman_equation(term.network, features, settled=True)


def no_starts(rows):
    return np.zeros(len(rows), dtype=bool)


def test_exp_and_tanh_match_numpy():
    points = np.concatenate([np.linspace(0, 50, 5001), [1e-300, 1e300]])
    assert_allclose([decay(x) for x in points], np.exp(-points), atol=1e-13, rtol=0)
    assert_allclose([tanh(-x) for x in points], np.tanh(-points), atol=1e-13, rtol=0)


@pytest.mark.parametrize(("features", "size"), [(1, 1), (9, 35), (9, 36), (3, 8), (20, 100)])
def test_networks_match_their_equations(features, size):
    rng = np.random.default_rng(size)
    rbf, elman = random_rbf(rng, features, size), random_elman(rng, features, size)
    rows = rng.normal(size=(300, features))

    packed, state = rbf.packed(), np.zeros(rbf.state_size)
    assert_allclose([rbf_forward(packed, x, state) for x in rows], rbf_equation(rbf, rows), **EXACT)

    packed, state = elman.packed(), np.zeros(elman.state_size)
    assert_allclose([elman_forward(packed, x, state) for x in rows], elman_equation(elman, rows), **EXACT)


def test_ensemble_matches_its_equations():
    rng = np.random.default_rng(1)
    ensemble, rows = random_ensemble(rng), 4 * rng.normal(size=(200, 3))
    opinions = np.array(
        [m.bias + sum(term_equation(term, rows.clip(-8, 8)) for term in m.terms) for m in ensemble.members]
    )
    bends, offsets = np.array([[member.bend, member.offset] for member in ensemble.members]).T[..., None]
    opinions += offsets + bends * (np.hypot(1, opinions) - 1)
    shares = [member.share for member in ensemble.members]
    mean = np.average(opinions, axis=0, weights=shares)

    estimates, spreads = ensemble.run(rows, no_starts(rows))

    assert_allclose(estimates, 50 + 4 * mean, **EXACT)
    assert_allclose(spreads, 4 * np.sqrt(np.average((opinions - mean) ** 2, axis=0, weights=shares)), **EXACT)


def test_nothing_is_remembered_across_a_start_or_a_bad_row():
    rng = np.random.default_rng(2)
    ensemble, rows = random_ensemble(rng), rng.normal(size=(90, 3))
    rows[29, 1] = np.nan
    starts = np.arange(90) == 60

    estimates, _ = ensemble.run(rows, starts)

    assert np.isnan(estimates[29])
    for part in (slice(30, 60), slice(60, 90)):
        assert_array_equal(estimates[part], ensemble.run(rows[part], no_starts(rows[part]))[0])


@given(st.lists(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3), min_size=1))
def test_any_finite_input_gives_a_finite_estimate(rows):
    ensemble = random_ensemble(np.random.default_rng(3), spike_limit=2.0)
    memory = np.full(ensemble.memory_size, np.nan)
    start(ensemble.weights, memory, np.array(rows[0]))
    for row in rows:
        assert np.isfinite(advance(ensemble.weights, memory, np.array(row))).all()


def test_a_spike_is_held_and_a_real_step_is_one_tick_late():
    passing = Member((Term(Taps.current(np.arange(1)), Linear(np.ones(1))),))
    ensemble = Ensemble(plain_scaling(1, spike_limit=2.0), (passing,), 0.0, 1.0)
    rows = np.array([[0, 1, 9, 1.5, 1, 7, 7, 8, 20, 30.0]]).T

    assert ensemble.run(rows, no_starts(rows))[0].tolist() == [0, 1, 1, 1.5, 1, 1, 7, 8, 8, 30]


def test_a_stored_ensemble_gives_the_same_numbers():
    rng = np.random.default_rng(4)
    ensemble, rows = random_ensemble(rng), rng.normal(size=(50, 3))
    meta, arrays = ensemble.stored()

    restored = Ensemble.from_stored(json.loads(json.dumps(meta)), arrays)

    assert_array_equal(restored.run(rows, no_starts(rows)), ensemble.run(rows, no_starts(rows)))


@pytest.mark.parametrize(
    "damage", [lambda a: a[:-1], lambda a: a * np.nan, lambda a: a + 1e200, lambda a: a.astype(str), lambda a: a[None]]
)
def test_any_damaged_array_is_refused(damage):
    meta, arrays = random_ensemble(np.random.default_rng(5)).stored()
    for name, array in arrays.items():
        with pytest.raises(ValueError):
            Ensemble.from_stored(meta, arrays | {name: damage(array)})


def test_a_tap_on_a_signal_that_does_not_exist_is_refused():
    meta, arrays = linear_ensemble([1, 2]).stored()
    with pytest.raises(ValueError, match="tap signals"):
        Ensemble.from_stored(meta, arrays | {"member0.taps0.signals": np.array([0, 2])})


def test_a_guide_that_is_missing_or_not_the_only_one_is_refused():
    rng = np.random.default_rng(6)
    one, other = random_ensemble(rng), random_ensemble(rng)
    meta, arrays = one.stored()
    with pytest.raises(ValueError):
        Ensemble.from_stored(meta, {name: array for name, array in arrays.items() if not name.startswith("guide")})
    with pytest.raises(ValueError, match="at most one guide"):
        Ensemble(one.scaling, one.members + other.members, 0.0, 1.0)


def test_nothing_is_held_when_the_whole_plant_moves():
    summing = Member((Term(Taps.current(np.arange(3)), Linear(np.ones(3))),))
    ensemble = Ensemble(plain_scaling(3, spike_limit=2.0), (summing,), 0.0, 1.0)
    rows = np.array([[0, 0, 0], [9, 0, 0], [0, 0, 0], [5, 1, 0.0]])

    assert ensemble.run(rows, no_starts(rows))[0].tolist() == [0, 0, 0, 6]


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_product_of_any_width_is_numpys_and_touches_nothing_beside_it(kind):
    rng = np.random.default_rng(0)
    for rows, width in itertools.product((0, 1, 5, 21), range(1, 27)):
        matrix, x, room = (rng.normal(size=size).astype(kind) for size in ((rows, width), rows, width + 16))
        expected = room + np.pad(x @ matrix, 8)
        add_product(room[8:-8], matrix.ravel(), x)
        assert_allclose(room, expected, atol=100 * np.finfo(kind).eps)
