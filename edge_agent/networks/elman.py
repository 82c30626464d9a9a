"""The improved Elman network, whose context remembers and feeds the output.

    c(t) = α c(t−1) + (1−α) h(t−1)
    h(t) = tanh(x(t)·Wx + c(t)·Wc + b)
    ŷ(t) = v·h(t) + u·c(t)

The plain Elman network has α = 0 and u = 0.
"""

from dataclasses import dataclass

from edge_agent.kernels import Floats, kernel
from edge_agent.networks.activation import tanh
from edge_agent.networks.arrays import pack, require
from edge_agent.networks.linear import add_product

SETTLING_STEPS = 24


@dataclass(frozen=True, eq=False)
class Elman:
    from_inputs: Floats  # [features, nodes] Wx
    from_context: Floats  # [nodes, nodes] Wc
    biases: Floats  # [nodes] b
    retention: Floats  # [nodes] α
    hidden_weights: Floats  # [nodes] v
    context_weights: Floats  # [nodes] u

    def __post_init__(self) -> None:
        nodes = self.biases.size
        require("Elman input weights", self.from_inputs, self.from_inputs.size // max(nodes, 1), nodes)
        require("Elman context weights", self.from_context, nodes, nodes)
        require("Elman retention", self.retention, nodes, low=0, high=1)
        for vector in (self.biases, self.hidden_weights, self.context_weights):
            require("an Elman vector", vector, nodes)

    @property
    def features(self) -> int:
        return len(self.from_inputs)

    @property
    def state_size(self) -> int:
        """The context, then the hidden nodes."""
        return 2 * self.biases.size

    def packed(self) -> Floats:
        """b, α, v, u, Wx, then whether there is a Wc: a perceptron has none, and it is most of the work."""
        vectors = (self.biases, self.retention, self.hidden_weights, self.context_weights)
        return pack(*vectors, self.from_inputs, float(self.from_context.any()), self.from_context)


@kernel
def elman_forward(packed: Floats, x: Floats, state: Floats) -> float:
    """One tick. `state` carries the context to the next; zeros are a blank one."""
    nodes = len(state) // 2
    context, hidden = state[:nodes], state[nodes:]
    retention, hidden_weights, context_weights = packed[nodes:], packed[2 * nodes :], packed[3 * nodes :]
    for i in range(nodes):
        context[i] = hidden[i] + retention[i] * (context[i] - hidden[i])
        hidden[i] = packed[i]
    add_product(hidden, packed[4 * nodes :], x)
    recurrence = packed[(4 + len(x)) * nodes :]
    if recurrence[0]:
        add_product(hidden, recurrence[1:], context)
    total = 0.0
    for i in range(nodes):
        hidden[i] = tanh(hidden[i])
        total += hidden_weights[i] * hidden[i] + context_weights[i] * context[i]
    return total


@kernel
def elman_settle(packed: Floats, x: Floats, state: Floats) -> None:
    """Bring the state near where it would rest under this x, by moving each context half way to its node."""
    nodes = len(state) // 2
    for i in range(len(state)):
        state[i] = 0.0
    for _ in range(SETTLING_STEPS):
        elman_forward(packed, x, state)
        for i in range(nodes):
            state[i] = state[nodes + i] = 0.5 * (state[i] + state[nodes + i])
