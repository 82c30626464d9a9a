"""Which learners each method tries, and the share that each then gets in the average."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from edge_agent.kernels import Floats, Ints
from edge_agent.networks.ensemble import Embedding, Member
from edge_agent.networks.taps import Taps
from edge_agent.training.dead_times import Responses, find_responses
from edge_agent.training.elman import Context, ElmanDesign, elman_learner
from edge_agent.training.learner import Learner, Validated
from edge_agent.training.linear import linear_learner
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.rbf import rbf_learner
from edge_agent.training.record import Record

_AUTO_ELMAN = ElmanDesign(nodes=24, steps=700, decay=0.2, bent=3, recency=1.0, level_discount=0.7)
_AUTO_PERCEPTRON = ElmanDesign(
    Context.NONE,
    nodes=24,
    networks=4,
    decay=0.1,
    bent=2,
    largest_pull=1.0,
    recency=1.0,
    windows=128,
    lead_in_ticks=0,
    scored_ticks=1,
)
# A context bridges a response shorter than this by itself.
_BRIDGED_TICKS = 24
_MOST_SHRINKAGE = 0.2
_SMALLEST_SHARE = 0.05
# The embedding costs more per tick than all the networks together, so it must beat every other candidate by this.
_EMBEDDING_MARGIN = 0.95
_MANIFOLD_TICKS = 60_000

Search = Callable[[], Learner]


def searches_of(record: Record, options: TrainOptions) -> dict[str, Search]:
    """By the learner's name."""
    method, seed, current = options.method, options.seed, Taps.current(np.arange(record.signal_count))
    paper = ElmanDesign(nodes=options.hidden or ElmanDesign().nodes)
    match method:
        case Method.LINEAR:
            return {method: lambda: linear_learner(record, find_responses(record))}
        case Method.SA_RBF | Method.EF_RBF | Method.RI_RBF:
            responses = find_responses(record)
            linear = linear_learner(record, responses) if options.linear_term else None
            return {method: lambda: rbf_learner(record, responses.taps, options, linear)}
        case Method.ELMAN:
            return {
                method: lambda: elman_learner("elman", record, current, replace(paper, context=Context.PLAIN), seed)
            }
        case Method.IMPROVED_ELMAN:
            return {method: lambda: elman_learner("improved-elman", record, current, paper, seed)}
        case Method.MANIFOLD_ELMAN:
            return {method: lambda: _manifold_learner(record, paper, seed)}
        case Method.AUTO:
            return _auto_searches(record, options)


def _auto_searches(record: Record, options: TrainOptions) -> dict[str, Search]:
    responses, seed = find_responses(record), options.seed
    linear = linear_learner(record, responses)
    elman = replace(_AUTO_ELMAN, nodes=options.hidden or _AUTO_ELMAN.nodes)
    current = Taps.current(np.arange(record.signal_count))
    slow, every = _current_and_slower(responses, _BRIDGED_TICKS), _current_and_slower(responses, 0)
    return {
        "linear": lambda: linear,
        "sa-rbf": lambda: rbf_learner(record, current, replace(options, method=Method.SA_RBF), linear),
        "perceptron": lambda: elman_learner("perceptron", record, every, _AUTO_PERCEPTRON, seed),
        "improved-elman": lambda: elman_learner("improved-elman", record, slow, elman, seed),
        "manifold-elman": lambda: _manifold_learner(record, replace(elman, networks=1), seed),
    }


def _current_and_slower(responses: Responses, ticks: float) -> Taps:
    """Every signal as it is, and again through its dead time and filter where those reach further back than this."""
    slow, taps = np.flatnonzero(responses.delays + responses.time_constants > ticks), responses.taps
    return Taps(
        np.append(taps.signals, slow),
        np.append(0 * taps.delays, taps.delays[slow]),
        np.append(0 * taps.retention, taps.retention[slow]),
    )


def _manifold_learner(record: Record, design: ElmanDesign, seed: int) -> Learner:
    """The network reads the manifold coordinates beside the inputs. Abnormal rows are scored but not fitted."""
    from edge_agent.training.manifold import fit_manifold  # scikit-learn takes a second to import.

    manifold = fit_manifold(*record.excerpt(_MANIFOLD_TICKS), seed)
    abnormal = manifold.abnormal(record.signals)
    record = replace(record, signals=np.hstack([record.signals, manifold.embed(record.signals)]))
    learner = elman_learner("manifold-elman", record, Taps.current(np.arange(record.signal_count)), design, seed)

    def fit(rows: Ints) -> tuple[Member, ...]:
        return learner.fit(rows if abnormal[rows].all() else rows[~abnormal[rows]])

    settings = f"{learner.settings}, {manifold.dimension} coordinates, ISOMAP share {manifold.mix:g}"
    return learner._replace(settings=settings, fit=fit, embedding=Embedding(manifold.landmarks, manifold.coordinates))


def shares_of(candidates: Sequence[Validated]) -> Floats:
    """Shares that sum to 1 and minimise the mean's validation error plus a part of each member's own.

    Fitted freely, shares follow the validation's noise; the added part draws them toward an even mix of those that
    validate about equally well.
    """
    errors = np.array([candidate.errors for candidate in candidates])
    products = errors @ errors.T / errors.shape[1] + 1e-18 * np.eye(len(errors))
    own = np.diag(products)
    plain = np.array([candidate.learner.embedding is None for candidate in candidates])
    taken = np.flatnonzero(plain | (own < _EMBEDDING_MARGIN**2 * own[plain].min(initial=np.inf)))
    # Members that differ little beside the target's noise need little drawing together.
    disagreement = errors[taken].var(axis=0).mean() / own.min()
    shrinkage = np.clip(1.5 * disagreement, 1e-6, _MOST_SHRINKAGE)
    cost = (products + shrinkage * np.diag(own))[np.ix_(taken, taken)] / own.min()
    # The least sᵀCs with s ≥ 0 and Σs = 1 is proportional to the least sᵀCs + (Σs − 1)² with s ≥ 0.
    system = np.vstack([np.linalg.cholesky(cost).T, np.ones(len(taken))])
    shares = np.zeros(len(candidates))
    shares[taken] = nnls(system, np.append(np.zeros(len(taken)), 1))[0]
    shares[shares < _SMALLEST_SHARE * shares.sum()] = 0
    return np.asarray(shares / shares.sum())
