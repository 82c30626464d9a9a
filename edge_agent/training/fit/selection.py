"""Which learners each method tries, and the share that each then gets in the average."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edge_agent.kernels import Floats
from edge_agent.networks.ensemble import Embedding
from edge_agent.training.learners.dead_times import find_responses
from edge_agent.training.learners.elman import Context, ElmanDesign, elman_learner
from edge_agent.training.learners.guide import Guide
from edge_agent.training.learners.learner import Learner, merits
from edge_agent.training.learners.linear import linear_learner
from edge_agent.training.learners.rbf import rbf_learner
from edge_agent.training.learners.views import Sizes, current_view, dynamic_view
from edge_agent.training.options import Method, TrainOptions
from edge_agent.training.prepare.record import Record

_ELMAN = ElmanDesign(
    nodes=16, networks=2, steps=700, decay=0.1, bent=True, largest_pull=1.5, recency=1.0, level_discount=0.7
)
_PERCEPTRON = ElmanDesign(
    Context.NONE,
    nodes=24,
    networks=1,
    decay=0.1,
    bent=True,
    largest_pull=1.5,
    recency=1.0,
    windows=128,
    lead_in_ticks=0,
    scored_ticks=1,
)
_GUIDED_PERCEPTRON = replace(_PERCEPTRON, steps=1200, decay=0.05)
# A context bridges a shorter response by itself.
_ELMAN_SIZES = Sizes(levels=1.0, moves=0.2, slower_than_ticks=24)
_GUIDED_ELMAN_SIZES = Sizes(levels=0.6, moves=0.5, guide=1.0, slower_than_ticks=24)
_PERCEPTRON_SIZES = Sizes(levels=0.6, moves=0.3)
_GUIDED_PERCEPTRON_SIZES = Sizes(levels=0.5, moves=0.3, guide=2.0, slower_than_ticks=np.inf)

_SOFTNESS = 0.1
_SMALLEST_SHARE = 0.05
_MANIFOLD_TICKS = 60_000

Search = Callable[[], Learner]


def searches_of(record: Record, options: TrainOptions) -> dict[str, Search]:
    """By the name that the card shows."""
    method, seed = options.method, options.seed
    paper = ElmanDesign(nodes=options.hidden or ElmanDesign().nodes)

    def linear() -> Learner:
        return linear_learner(record, find_responses(record))

    match method:
        case Method.LINEAR:
            return {method: linear}
        case Method.SA_RBF | Method.EF_RBF | Method.RI_RBF:
            return {method: partial(rbf_learner, record, Guide(linear), options)}
        case Method.ELMAN | Method.IMPROVED_ELMAN:
            design = replace(paper, context=Context.PLAIN) if method is Method.ELMAN else paper
            return {method: partial(elman_learner, record, current_view(record), design, seed)}
        case Method.MANIFOLD_ELMAN:
            return {method: partial(_manifold_learner, record, paper, seed)}
        case Method.AUTO:
            return _auto_searches(record, options)


def _auto_searches(record: Record, options: TrainOptions) -> dict[str, Search]:
    """Each kind of network twice: guided, which is surer where the plant is near linear or lags, and on its own."""
    responses, seed = find_responses(record), options.seed
    guide = Guide(partial(linear_learner, record, responses))
    view = partial(dynamic_view, responses=responses, guide=guide)
    elman = replace(_ELMAN, nodes=options.hidden or _ELMAN.nodes)
    rbf = replace(options, method=Method.SA_RBF)
    networks = {
        "perceptron": (_PERCEPTRON_SIZES, _PERCEPTRON),
        "guided perceptron": (_GUIDED_PERCEPTRON_SIZES, _GUIDED_PERCEPTRON),
        "improved-elman": (_ELMAN_SIZES, elman),
        "guided improved-elman": (_GUIDED_ELMAN_SIZES, elman),
    }
    return {
        "sa-rbf": partial(rbf_learner, record, guide, replace(rbf, current_inputs=True, centres=rbf.centres or 40)),
        "guided sa-rbf": partial(rbf_learner, record, guide, replace(rbf, linear_term=True, centres=rbf.centres or 25)),
        **{
            name: partial(elman_learner, record, view(record, sizes=sizes), design, seed)
            for name, (sizes, design) in networks.items()
        },
    }


def _manifold_learner(record: Record, design: ElmanDesign, seed: int) -> Learner:
    """The network reads the manifold coordinates beside the inputs."""
    # Its parts of SciPy are slow to import, which the other methods need not wait for.
    from edge_agent.training.learners.manifold import fit_manifold

    manifold = fit_manifold(*record.excerpt(_MANIFOLD_TICKS), seed)
    signals = record.signals.astype(float)
    abnormal = manifold.abnormal(signals)
    record = replace(record, signals=np.hstack([signals, manifold.embed(signals)], dtype=np.float32))
    learner = elman_learner(record, current_view(record), design, seed, abnormal)
    settings = f"{learner.settings}, {manifold.dimension} coordinates, ISOMAP share {manifold.mix:g}"
    return learner._replace(settings=settings, embedding=Embedding(manifold.landmarks, manifold.coordinates))


def shares_of(squared_errors: Sequence[float]) -> Floats:
    """Shares that sum to 1: even among those that validate about equally well, and none for one far behind."""
    shares = merits(np.array(squared_errors) + 1e-18, _SOFTNESS)
    shares[shares < _SMALLEST_SHARE * shares.sum()] = 0
    return np.asarray(shares / shares.sum())
