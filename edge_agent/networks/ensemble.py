"""A whole model's arithmetic: inputs → scaling → embedding → taps → networks → members → their weighted mean.

A model may have one guide: a linear term that is computed first, and that other terms read as their last feature.

`Ensemble` describes it and `Weights` is the same thing laid out for the kernels. Every model has the same Numba
type, and all that changes between ticks is one flat float64 array, the memory.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.kernels import Flags, Floats, Ints, kernel, long_kernel
from edge_agent.networks.arrays import pack, require
from edge_agent.networks.elman import Elman, elman_forward, elman_settle
from edge_agent.networks.embedding import SCRATCH_SIZE, embed
from edge_agent.networks.linear import Linear, linear_forward
from edge_agent.networks.rbf import Rbf, rbf_forward
from edge_agent.networks.scaling import LARGEST_READING, Scaling, scale
from edge_agent.networks.taps import Taps, read_taps

Network = Linear | Rbf | Elman

LARGEST_MEMORY = 1_000_000

_NETWORKS: dict[str, type[Network]] = {"linear": Linear, "rbf": Rbf, "elman": Elman}
_LINEAR, _RBF, _ELMAN, _MEMBER, _GUIDE, _ADD_GUIDE = range(6)
_MEMBER_NUMBERS = ("bias", "share", "bend", "offset")
_KINDS = {Linear: _LINEAR, Rbf: _RBF, Elman: _ELMAN}


class Weights(NamedTuple):
    """Row 0 of `plan` places the history and the embedding; each later row adds a term or closes a member."""

    plan: Ints
    numbers: Floats


@dataclass(frozen=True, eq=False)
class Term:
    taps: Taps
    network: Network
    guide: "Term | None" = None  # Its output is the network's last feature.

    def __post_init__(self) -> None:
        if len(self.taps) + bool(self.guide) != self.network.features:
            raise ValueError(f"a network of {self.network.features} features has {len(self.taps)} taps")
        if self.guide and (self.guide.guide or not isinstance(self.guide.network, Linear)):
            raise ValueError("a guide must be a linear network of taps alone")


@dataclass(frozen=True, eq=False)
class Member:
    """One opinion of the standardised target: offset + z + bend·(√(1+z²) − 1), with z its bias plus its terms."""

    terms: tuple[Term, ...]
    bias: float = 0.0
    share: float = 1.0  # Its weight in the mean, relative to the other members'.
    bend: float = 0.0  # Above 0 for a target that rests on a floor and peaks steeply, as an emission does.
    offset: float = 0.0

    def __post_init__(self) -> None:
        require("a member's bias and offset", np.array([self.bias, self.offset]), 2)
        require("a member's bend", np.array(self.bend), low=-1, high=1)
        require("a member's share", np.array(self.share), low=1e-12)


@dataclass(frozen=True, eq=False)
class Embedding:
    """Further signals: the standardised inputs' coordinates on a manifold."""

    landmarks: Floats  # [landmarks, inputs]
    coordinates: Floats  # [landmarks, dimension]

    def __post_init__(self) -> None:
        if self.landmarks.ndim != 2 or self.coordinates.ndim != 2 or not self.coordinates.size:
            raise ValueError("an embedding needs a table of landmarks and one of their coordinates")
        require("landmarks", self.landmarks, *self.landmarks.shape)
        require("landmark coordinates", self.coordinates, len(self.landmarks), self.coordinates.shape[1])


@dataclass(frozen=True, eq=False)
class Ensemble:
    scaling: Scaling
    members: tuple[Member, ...]
    target_mean: float
    target_deviation: float
    embedding: Embedding | None = None

    def __post_init__(self) -> None:
        target = np.array([self.target_mean, self.target_deviation])
        require("the target's scale", target, 2, low=-LARGEST_READING, high=LARGEST_READING)
        if not self.members or not self.input_count or self.target_deviation <= 0:
            raise ValueError("an ensemble needs an input, a member and a target that varies")
        if self.embedding and self.embedding.landmarks.shape[1] != self.input_count:
            raise ValueError("the landmarks do not have one column per input")
        if any(term.guide not in (None, self.guide) for term in self.terms):
            raise ValueError("an ensemble has at most one guide")
        for term in self.terms:
            require("tap signals", term.taps.signals, len(term.taps), low=0, high=self.signal_count - 1)
        if self.memory_size > LARGEST_MEMORY:
            raise ValueError(f"the ensemble remembers {self.memory_size} numbers; the limit is {LARGEST_MEMORY}")

    @cached_property
    def guide(self) -> Term | None:
        return next((term.guide for member in self.members for term in member.terms if term.guide), None)

    @property
    def terms(self) -> list[Term]:
        """In the order in which they are computed. The guide is there once, however many members add it."""
        others = [term for member in self.members for term in member.terms if term is not self.guide]
        return [self.guide, *others] if self.guide else others

    @property
    def input_count(self) -> int:
        return self.scaling.means.size

    @property
    def signal_count(self) -> int:
        return self.input_count + (self.embedding.coordinates.shape[1] if self.embedding else 0)

    @property
    def weights(self) -> Weights:
        return self._layout[0]

    @property
    def memory_size(self) -> int:
        return self._layout[1]

    @cached_property
    def _layout(self) -> tuple[Weights, int]:
        depth = 1 + max((int(term.taps.delays.max(initial=0)) for term in self.terms), default=0)
        history_at = 1 + self.scaling.state_size
        used = history_at + depth * self.signal_count
        plan = [[self.signal_count, history_at, used, 0, 0, 0]]
        numbers = [pack(self.target_mean, self.target_deviation, self.scaling.packed())]
        if self.embedding:
            plan[0][3:5] = len(self.embedding.landmarks), len(numbers[0])
            numbers.append(pack(self.embedding.landmarks, self.embedding.coordinates))
            used += SCRATCH_SIZE
        filled = sum(map(len, numbers))

        def place(term: Term, kind: int) -> None:
            nonlocal filled, used
            taps, network = term.taps.packed(self.signal_count), term.network.packed()
            state_at = used + term.network.features
            end = state_at + term.network.state_size
            plan.append([kind, filled, filled + len(taps), used, state_at, end])
            numbers.extend([taps, network])
            filled, used = filled + len(taps) + len(network), end

        if self.guide:
            place(self.guide, _GUIDE)
        for member in self.members:
            for term in member.terms:
                if term is self.guide:
                    plan.append([_ADD_GUIDE, 0, 0, 0, 0, 0])
                else:
                    place(term, _KINDS[type(term.network)])
            plan.append([_MEMBER, filled, 0, 0, 0, 0])
            numbers.append(pack(*(getattr(member, name) for name in _MEMBER_NUMBERS)))
            filled += len(_MEMBER_NUMBERS)
        return Weights(np.array(plan, dtype=np.int64), pack(*numbers)), used

    def run(self, inputs: Floats, starts: Flags) -> tuple[Floats, Floats]:
        """The estimate and the members' spread for each row of `inputs` [T, inputs].

        The memory starts afresh at the first row, where `starts` is set, and after a row that is not finite; such
        a row gives NaN.
        """
        if starts.ndim != 1 or inputs.shape != (len(starts), self.input_count):
            raise ValueError(f"expected {len(starts)} rows of {self.input_count} inputs, not {inputs.shape}")
        estimates, spreads = np.empty(len(inputs)), np.empty(len(inputs))
        rows, flags = np.require(inputs, np.float64, ["C", "W"]), np.require(starts, np.bool_, ["C", "W"])
        _run(self.weights, np.zeros(self.memory_size), rows, flags, estimates, spreads)
        return estimates, spreads

    def stored(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A JSON description and named arrays, from which `from_stored` rebuilds it."""
        arrays = _arrays("scaling", self.scaling)
        if self.embedding:
            arrays |= _arrays("embedding", self.embedding)
        if self.guide:
            arrays |= _arrays("guide.taps", self.guide.taps) | _arrays("guide.network", self.guide.network)
        names = {network: name for name, network in _NETWORKS.items()}
        members = []
        for m, member in enumerate(self.members):
            networks = [
                "guide" if term is self.guide else "guided " * bool(term.guide) + names[type(term.network)]
                for term in member.terms
            ]
            members.append({name: getattr(member, name) for name in _MEMBER_NUMBERS} | {"networks": networks})
            for t, term in enumerate(member.terms):
                if term is not self.guide:
                    arrays |= _arrays(f"member{m}.taps{t}", term.taps) | _arrays(f"member{m}.network{t}", term.network)
        return {"target_mean": self.target_mean, "target_deviation": self.target_deviation, "members": members}, arrays

    @classmethod
    def from_stored(cls, meta: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Ensemble":
        """Raises ValueError for anything missing, misshapen or out of range."""

        def read(prefix: str, part: Any) -> Any:
            names = {field.name: f"{prefix}.{field.name}" for field in fields(part)}
            return part(**{field: arrays[name] for field, name in names.items() if name in arrays})

        def read_term(m: int, t: int, name: str) -> Term:
            if name == "guide" and guide:
                return guide
            kind = str(name).removeprefix("guided ")
            taps, network = read(f"member{m}.taps{t}", Taps), read(f"member{m}.network{t}", _NETWORKS[kind])
            return Term(taps, network, guide if kind != name else None)

        def read_member(m: int, member: Mapping[str, Any]) -> Member:
            terms = tuple(read_term(m, t, name) for t, name in enumerate(member["networks"]))
            return Member(terms, *(float(member[name]) for name in _MEMBER_NUMBERS))

        try:
            guided = "guide.network.weights" in arrays
            guide = Term(read("guide.taps", Taps), read("guide.network", Linear)) if guided else None
            members = tuple(read_member(m, member) for m, member in enumerate(meta["members"]))
            embedding = read("embedding", Embedding) if "embedding.landmarks" in arrays else None
            mean, deviation = float(meta["target_mean"]), float(meta["target_deviation"])
            return cls(read("scaling", Scaling), members, mean, deviation, embedding)
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"the ensemble's description is incomplete ({error})") from error


def _arrays(prefix: str, part: Any) -> dict[str, NDArray[Any]]:
    arrays = {f"{prefix}.{field.name}": getattr(part, field.name) for field in fields(part)}
    return {name: array for name, array in arrays.items() if array is not None}


@kernel
def _tick(weights: Weights, memory: Floats, inputs: Floats, fresh: Any) -> tuple[float, float]:
    """`fresh` is a NumPy bool, because Numba would compile this again for each literal."""
    plan, numbers = weights
    signal_count, history = plan[0, 0], memory[plan[0, 1] : plan[0, 2]]
    newest = int(memory[0]) - signal_count
    # The upper test holds only for a memory that was not this model's, which must not reach outside the array.
    if fresh or newest < 0 or newest > len(history) - signal_count:
        newest = len(history) - signal_count
    memory[0] = newest
    scale(numbers[2:], inputs, memory[1 : plan[0, 1]], history[newest:], fresh)
    if plan[0, 3] > 0:
        count, width, table = plan[0, 3], (plan[0, 1] - 1) // 2, numbers[plan[0, 4] :]
        landmarks = table[: count * width].reshape((count, width))
        coordinates = table[count * width : count * signal_count].reshape((count, signal_count - width))
        embed(landmarks, coordinates, history[newest:], memory[plan[0, 2] :], history[newest + width :])
    if fresh:
        for place in range(newest - 1, -1, -1):
            history[place] = history[place + signal_count]

    guide = opinion = shares = mean = scatter = 0.0
    for row in range(1, len(plan)):
        kind, first = plan[row, 0], plan[row, 1]
        if kind == _MEMBER:
            z, share, bend = opinion + numbers[first], numbers[first + 1], numbers[first + 2]
            surprise = numbers[first + 3] + z + bend * (np.sqrt(1 + z * z) - 1) - mean
            scatter += share * shares / (shares + share) * surprise**2
            shares += share
            mean += share / shares * surprise
            opinion = 0.0
            continue
        if kind == _ADD_GUIDE:
            opinion += guide
            continue
        packed = numbers[plan[row, 2] :]
        features, state = memory[plan[row, 3] : plan[row, 4]], memory[plan[row, 4] : plan[row, 5]]
        taps = (plan[row, 2] - first) // 2
        read_taps(numbers[first:], history, newest, features[:taps], fresh)
        if taps < len(features):
            features[taps] = guide
        if kind == _GUIDE:
            guide = linear_forward(packed, features)
        elif kind == _LINEAR:
            opinion += linear_forward(packed, features)
        elif kind == _RBF:
            opinion += rbf_forward(packed, features, state)
        elif fresh:
            elman_settle(packed, features, state)
        else:
            opinion += elman_forward(packed, features, state)
    return numbers[0] + numbers[1] * mean, numbers[1] * np.sqrt(scatter / shares)


@kernel
def start(weights: Weights, memory: Floats, inputs: Floats) -> None:
    """Set the memory as if the inputs had always been so. Call `advance` next, for this same tick."""
    _tick(weights, memory, inputs, np.bool_(True))


@kernel
def advance(weights: Weights, memory: Floats, inputs: Floats) -> tuple[float, float]:
    """One tick: the estimate and the members' standard deviation, in engineering units. Both are always finite."""
    return _tick(weights, memory, inputs, np.bool_(False))


@kernel
def held_input(weights: Weights, memory: Floats) -> int:
    """The first input whose jump the spike guard held back at the last tick, or -1."""
    for j in range((weights.plan[0, 1] - 1) // 2):
        if memory[1 + 2 * j] != memory[2 + 2 * j]:
            return j
    return -1


@long_kernel
def _run(weights: Weights, memory: Floats, inputs: Floats, starts: Flags, estimates: Floats, spreads: Floats) -> None:
    running = False
    for t in range(len(inputs)):
        whole = True
        for j in range(inputs.shape[1]):
            whole &= np.isfinite(inputs[t, j])
        if not whole:
            estimates[t] = spreads[t] = np.nan
        else:
            if starts[t] or not running:
                start(weights, memory, inputs[t])
            estimates[t], spreads[t] = advance(weights, memory, inputs[t])
        running = whole
