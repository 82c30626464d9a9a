"""Networks with chosen or random weights, for tests that need a model and no training."""

import numpy as np

from edge_agent.networks.elman import Elman
from edge_agent.networks.ensemble import Ensemble, Member, Term
from edge_agent.networks.linear import Linear
from edge_agent.networks.rbf import Rbf
from edge_agent.networks.scaling import NO_SPIKE_LIMIT, Scaling
from edge_agent.networks.taps import Taps


def plain_scaling(count, clip=1e6, spike_limit=NO_SPIKE_LIMIT):
    ones = np.ones(count)
    return Scaling(0 * ones, ones, -clip * ones, clip * ones, spike_limit * ones)


def linear_ensemble(gains, offset=0.0):
    """offset + gains·inputs, with no memory."""
    term = Term(Taps.current(np.arange(len(gains))), Linear(np.array(gains, dtype=float)))
    return Ensemble(plain_scaling(len(gains)), (Member((term,)),), float(offset), 1.0)


def random_rbf(rng, features, centres):
    return Rbf(
        rng.uniform(0.2, 1, features),
        rng.normal(size=(centres, features)),
        rng.uniform(0.3, 3, centres),
        rng.normal(size=centres),
    )


def random_elman(rng, features, nodes):
    return Elman(
        rng.normal(size=(features, nodes)) / np.sqrt(features),
        rng.normal(size=(nodes, nodes)) * 0.4 / np.sqrt(nodes),
        rng.normal(size=nodes) * 0.2,
        rng.uniform(0, 0.9, nodes),
        rng.normal(size=nodes),
        rng.normal(size=nodes),
    )


def random_taps(rng, signals, count):
    return Taps(rng.integers(signals, size=count), rng.integers(7, size=count), rng.choice([0, 0.5, 0.9], count))


def random_ensemble(rng, inputs=3, spike_limit=NO_SPIKE_LIMIT):
    """One of every kind of network, on delayed and filtered features, with and without a guide."""
    linear = Term(random_taps(rng, inputs, 9), Linear(rng.normal(size=9)))
    rbf = Term(random_taps(rng, inputs, 4), random_rbf(rng, 4, 11))
    elman = Term(random_taps(rng, inputs, 5), random_elman(rng, 5, 13))
    guide = Term(random_taps(rng, inputs, 6), Linear(rng.normal(size=6) / 3))
    guided_rbf = Term(random_taps(rng, inputs, 2), random_rbf(rng, 3, 7), guide)
    guided_elman = Term(random_taps(rng, inputs, 3), random_elman(rng, 4, 6), guide)
    members = (
        Member((linear,), 0.1, 2.0),
        Member((linear, rbf), -0.2),
        Member((elman,), 0.3, 0.5, 0.6, 0.1),
        Member((guided_rbf,), 0.2),
        Member((guide, guided_elman), -0.1, 1.5, -0.4),
    )
    return Ensemble(plain_scaling(inputs, 8, spike_limit), members, 50.0, 4.0)
