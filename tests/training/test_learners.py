"""The searches and fits, each on a problem whose answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from edge_agent.networks.elman import Elman, elman_forward
from edge_agent.networks.ensemble import Member, Term
from edge_agent.networks.linear import Linear
from edge_agent.training.fit.selection import shares_of
from edge_agent.training.fit.skill import beats_the_mean
from edge_agent.training.learners import genetic
from edge_agent.training.learners.bptt import Parameters, Windows, backward, forward
from edge_agent.training.learners.clusters import k_means, squared_distances
from edge_agent.training.learners.dead_times import find_responses
from edge_agent.training.learners.guide import Guide
from edge_agent.training.learners.learner import Learner, validate
from edge_agent.training.learners.linear import _Bank, _Regression, linear_learner
from edge_agent.training.learners.rbf import PUBLISHED_GENES, Clustering, adaptive_spreads, empirical_spreads
from edge_agent.training.learners.rbf_outputs import activations, overlaps, solve_outputs
from edge_agent.training.learners.ridge import moments_of, solve_path
from edge_agent.training.learners.views import Sizes, dynamic_view
from edge_agent.training.prepare.record import Record
from edge_agent.training.smoothing import smoothed
from tests.networks.handmade import random_taps
from tests.training.records import lagged, wander


def record_of(signals, target):
    return Record.of(np.column_stack(signals).astype(np.float32), target, np.zeros(len(target), dtype=bool))


def random_batch(rng, ticks, count, retention):
    parameters, windows = Parameters.zeros(3, 5), Windows.of(ticks, count, 3, retention)
    parameters.flat[:] = rng.normal(0, 0.5, len(parameters.flat))
    windows.inputs[:, 1:] = rng.normal(size=(ticks * count, 3))
    return parameters, windows


@pytest.mark.parametrize("ticks", [1, 12])
def test_the_elman_gradient_matches_finite_differences_of_its_equations(ticks):
    rng = np.random.default_rng(0)
    retention, wanted = rng.uniform(0, 0.9, 5), rng.normal(size=2 * ticks)
    parameters, windows = random_batch(rng, ticks, 2, retention)
    windows.added[:] = rng.normal(size=2 * ticks)

    def loss(vector):
        rows, (bias, bend) = vector[:-2].reshape(-1, 5), vector[-2:]
        hidden, context, sums = np.zeros((2, 5)), np.zeros((2, 5)), []
        for inputs in windows.inputs.reshape(ticks, 2, 4):
            context = retention * context + (1 - retention) * hidden
            hidden = np.tanh(inputs @ rows[:4] + context @ rows[4:9])
            sums.append(hidden @ rows[9] + context @ rows[10] + bias)
        z = np.concatenate(sums) + windows.added
        return np.sum((z + bend * (np.sqrt(1 + z**2) - 1) - wanted) ** 2)

    gradient = Parameters.zeros(3, 5)
    forward(parameters, windows)
    windows.errors[:] = 2 * (windows.errors - wanted)
    backward(parameters, windows, gradient)

    nudges = 1e-5 * np.eye(len(parameters.flat))
    differences = [(loss(parameters.flat + nudge) - loss(parameters.flat - nudge)) / 2e-5 for nudge in nudges]
    assert_allclose(gradient.flat, differences, atol=1e-4)


def test_the_network_that_is_trained_is_the_one_that_runs():
    rng = np.random.default_rng(1)
    retention = rng.random(5)
    parameters, windows = random_batch(rng, 30, 1, retention)
    parameters.flat[-2:] = 0
    windows.inputs[::3, 1:] *= 20
    from_inputs, from_context, *outputs = (part.astype(float) for part in parameters[1:5])
    live = Elman(from_inputs[1:], from_context, from_inputs[0], retention, *outputs)
    state = np.zeros(live.state_size)
    expected = [elman_forward(live.packed(), x[1:].astype(float), state) for x in windows.inputs]
    forward(parameters, windows)
    assert_allclose(windows.errors, expected, atol=5e-5)


def test_the_features_that_are_fitted_are_those_of_the_live_kernel_across_gaps():
    rng = np.random.default_rng(2)
    signals, starts = rng.normal(size=(3000, 3)).astype(np.float32), rng.random(3000) < 0.002
    signals[rng.random(3000) < 0.002] = np.nan
    record, taps, weights = Record.of(signals, np.zeros(3000), starts), random_taps(rng, 3, 20), rng.normal(size=20)
    live, _ = record.estimates((Member((Term(taps, Linear(weights)),)),), slice(0, 3000))
    for rows in (np.flatnonzero(np.isfinite(live)), record.rows[-300:], record.rows[::170]):
        assert_allclose(record.features(taps, rows) @ weights, live[rows], atol=1e-9)


def test_no_fold_is_fitted_on_its_own_rows_and_no_rolling_fold_on_later_ones():
    record, seen = record_of([np.zeros(1050)], np.zeros(1050)), []

    def fit(rows):
        seen.append(rows)
        return (Member((), float(rows.sum())),)

    estimates = validate(Learner("", record, fit)).estimates

    for rows in seen:
        assert not (estimates[rows] == rows.sum()).any()
    for first, end in ((600, 750), (750, 900), (900, 1050)):
        assert (estimates[first:end] == sum(range(50, first))).all()


def test_ridge_solves_its_normal_equations():
    rng = np.random.default_rng(3)
    features, target = rng.normal(2, 1, (100, 4)), rng.normal(size=100)
    centred = features - features.mean(axis=0)
    bias, *weights = solve_path(moments_of(features, target), np.array([0.1]))[:, 0]
    assert_allclose(weights, np.linalg.solve(centred.T @ centred / 100 + 0.1 * np.eye(4), centred.T @ target / 100))
    assert bias == pytest.approx(np.mean(target - features @ weights))


def test_a_regression_is_the_least_of_its_errors_their_changes_its_gains_and_its_weights():
    rng = np.random.default_rng(7)
    record = record_of([wander(rng, 500), wander(rng, 500)], wander(rng, 500))
    bank = _Bank({"taps": [(0, 0, 0), (0, 3, 0), (1, 0, 0), (1, 0, 5), (1, 2, 0)]})
    features, target = record.features(bank.taps, record.rows), record.target[record.rows]

    def loss(solution):
        errors, weights = solution[0] + features @ solution[1:] - target, solution[1:]
        gains = np.bincount(bank.taps.signals, weights)
        squares = errors @ errors + 2 * np.diff(errors) @ np.diff(errors)
        return squares / len(errors) + 0.3 * gains @ gains + 0.1 * weights @ weights

    best = bank.solve(bank.moments(record, record.rows), _Regression("taps", 0.5, 0.3, np.array([0.1])))[:, 0]
    assert_allclose([loss(best + nudge) - loss(best - nudge) for nudge in 1e-3 * np.eye(6)], 0, atol=1e-12)


def test_dead_times_are_found_and_none_is_invented_by_a_wandering_residual():
    rng = np.random.default_rng(4)
    a, b, c, idle = wander(rng, 5000), wander(rng, 5000), wander(rng, 5000), wander(rng, 5000, ticks=200)
    target = lagged(a, 39, 6) - lagged(b, 8) + c + 0.5 * wander(rng, 5000, ticks=200) + 0.05 * rng.normal(size=5000)
    responses = find_responses(record_of([a, b, c, idle], target))
    assert responses.delays.tolist() == [39, 8, 0, 0]
    assert responses.time_constants.tolist() == [6, 0, 0, 0]


def test_k_means_finds_each_cluster_and_copes_with_fewer_points_than_centres():
    rng = np.random.default_rng(8)
    points = 1e6 + 10 * np.eye(12)[:, None] + rng.normal(0, 0.1, (12, 50, 12))
    centres = k_means(points.reshape(-1, 12), 12, rng)
    assert_allclose(centres[centres.argmax(axis=0)], points.mean(axis=1), rtol=1e-12)
    assert np.unique(k_means(np.tile([[1.0], [3.0]], (9, 1)), 5, rng)).tolist() == [1, 3]


def test_smoothing_is_the_first_order_filter():
    values = np.asfortranarray(np.random.default_rng(9).normal(size=(200, 3)))
    for some in (values, values[:, 1], values[:0]):
        assert_allclose(smoothed(some, 7), lfilter([1 / 7], [1, 1 / 7 - 1], some, axis=0), atol=1e-12)


def test_neighbouring_genes_differ_by_one_bit():
    numbers = np.arange(4096)
    gray = ((numbers ^ (numbers >> 1))[:, None] >> np.arange(11, -1, -1)) & 1
    assert_allclose(genetic.decode(gray.astype(bool), np.array([[0, 4095.0]]))[:, 0], numbers)


def test_the_genetic_search_finds_the_deepest_of_many_valleys_and_never_loses_it():
    tried = []

    def rastrigin(genes):
        tried.append(np.sum((genes - 1) ** 2 + 3 * (1 - np.cos(2 * np.pi * (genes - 1)))))
        return tried[-1]

    genes, error = genetic.minimise(rastrigin, np.array([[-5.0, 5.0]] * 4), 100, 100, np.random.default_rng(0))
    assert_allclose(genes, 1, atol=0.02)
    assert error == min(tried)


def test_the_spread_rules_are_the_papers():
    clustering = Clustering(np.ones(1), np.zeros((2, 1)), np.array([0.01, 0.04]), widest=1.5)
    assert_allclose(empirical_spreads(clustering), 0.75)
    assert_allclose(
        adaptive_spreads(PUBLISHED_GENES, clustering), 1.5086 * 1.5**-2.94 * 2**0.2918 * clustering.scatter**0.0674
    )
    assert_allclose(adaptive_spreads(np.array([-1.0, 1.0]), clustering), [0.075, 0.3])


@given(st.integers(0, 1000), st.integers(1, 12), st.floats(0.05, 20), st.floats(0, 2))
def test_the_rbf_output_fit_is_the_least_of_its_loss_for_any_spreads(seed, features, spread, variety):
    rng = np.random.default_rng(seed)
    centres, spreads = rng.random((12, features)), spread * np.exp(variety * rng.normal(size=12))
    centres[0] = centres[1]
    fired, target = activations(squared_distances(rng.random((80, features)), centres), spreads), rng.normal(3, 1, 80)

    bias, *weights = solve_outputs(moments_of(fired, target), centres, spreads, np.array([0.01]))[:, 0]

    assert bias == pytest.approx(target.mean())
    slope = fired.T @ (bias + fired @ weights - target) / 80 + 0.01 * overlaps(centres, spreads) @ weights
    assert_allclose(slope, 0, atol=1e-6)


def test_what_a_guided_network_is_shown_is_what_its_folded_weights_read_live():
    rng = np.random.default_rng(6)
    a, b = wander(rng, 9000), wander(rng, 9000)
    a[4000] = b[4000] = np.nan
    record = record_of([a, b], lagged(np.nan_to_num(a), 30, 6) + np.nan_to_num(b) + 0.1 * rng.normal(size=9000))
    responses = find_responses(record)
    guide = Guide(lambda: linear_learner(record, responses))
    view, guidance = dynamic_view(record, responses, guide, Sizes(0.5, 0.3, 2.0)), guide.fitted_on(record.rows)

    shown = view.features(record, np.arange(9000), guidance)[record.rows]

    assert_allclose(shown.std(axis=0)[[0, 1, -3, -2]], [0.5, 0.5, 0.3, 0.3], rtol=0.1)
    weights = rng.normal(size=shown.shape[1])
    live = Member((Term(view.taps, Linear(view.mixing @ weights), guidance.term),))
    assert_allclose(record.estimates((live,), slice(0, 9000))[0][record.rows], shown @ weights, atol=1e-4)
    assert guide.fitted_on(record.rows.copy()).term is guidance.term


@pytest.mark.parametrize(("rows", "ticks", "noise"), [(60, 10, 0), (400, 40, 0), (3000, 300, 0), (3000, 300, 0.7)])
def test_wandering_alike_is_no_skill_but_following_the_target_is(rows, ticks, noise):
    def judged(seed, related):
        rng = np.random.default_rng(seed)
        target, other = (wander(rng, rows + 2000, ticks)[-rows:] + rng.normal(0, noise, rows) for _ in "ab")
        # A slow signal strays from its long-run mean, so a lucky level alone beats that mean.
        estimates = target + 0.5 * other if related else target.mean() + 0.1 * other
        return beats_the_mean(record_of([other], target), estimates, np.zeros(rows))

    assert sum(judged(seed, related=False) for seed in range(40)) <= 2
    assert sum(judged(seed, related=True) for seed in range(40)) >= 36


def test_shares_go_to_those_that_hold_up():
    assert_allclose(shares_of([1, 1.02, 64]), [0.5, 0.5, 0], atol=0.1)
    assert shares_of([1, 1, 0.25])[2] == 1


@pytest.mark.parametrize("spacing", [1, 7, 500])
def test_an_excerpt_of_a_long_record_is_short_and_never_joins_distant_ticks(spacing):
    ticks = np.arange(1_000_000.0)
    signals, target, starts = record_of([ticks], np.where(ticks % spacing, np.nan, ticks)).excerpt(60_000)
    assert 40_000 < len(target) < 80_000 and np.isfinite(target).sum() > 1000
    assert np.array_equal(starts[1:], np.diff(signals[:, 0]) > 1) and np.nanmax(target) > 700_000
