"""Backpropagation through time for the Elman network, on a batch of windows that each start from a blank context.

It is in float32, which halves the work: the rounding is far below the noise of drawing the windows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_agent.kernels import Floats, allocating_kernel, kernel
from edge_agent.networks.linear import add_product
from edge_agent.training.prepare.record import Singles

_ONE, _SATURATED = np.float32(1), np.float32(6)
# Nine terms of the continued fraction of tanh(x)/x, as a ratio of polynomials in x². The highest power is first.
_ABOVE = tuple(np.array([1, 990, 135_135, 4_729_725, 34_459_425], np.float32))
_BELOW = tuple(np.array([45, 13_860, 945_945, 16_216_200, 34_459_425], np.float32))


class Parameters(NamedTuple):
    """Views into one flat vector, so that the optimiser treats them all at once."""

    flat: Singles
    from_inputs: Singles  # The first row holds the biases, whose input is 1.
    from_context: Singles
    hidden_weights: Singles
    context_weights: Singles
    output_bias: Singles
    bend: Singles

    @classmethod
    def zeros(cls, features: int, nodes: int) -> "Parameters":
        flat = np.zeros((1 + features + nodes + 2) * nodes + 2, np.float32)
        rows = flat[:-2].reshape(-1, nodes)
        return cls(flat, rows[: 1 + features], rows[1 + features : -2], rows[-2], rows[-1], flat[-2:-1], flat[-1:])


class Windows(NamedTuple):
    """Room for a batch, with a row for each window at each tick. `forward` fills it and `backward` then reads it."""

    inputs: Singles  # 1, then the features.
    added: Singles  # It joins the output before the bend.
    sums: Singles  # The output before the bend.
    errors: Singles  # The estimates, which the caller turns into the loss's derivative by each.
    hidden: Singles
    context: Singles
    slopes: Singles  # The loss's derivative by each node's sum,
    context_slopes: Singles  # and by each context.
    retention: Singles  # Once for each window.
    echo: Singles  # [window, node]
    to_context: Singles

    @classmethod
    def of(cls, ticks: int, count: int, features: int, retention: Floats) -> "Windows":
        rows, nodes = ticks * count, len(retention)
        added, sums, errors = np.zeros((3, rows), np.float32)
        hidden, context, slopes, context_slopes = np.zeros((4, rows, nodes), np.float32)
        inputs, tiled = np.ones((rows, 1 + features), np.float32), np.tile(retention, count).astype(np.float32)
        echo, to_context = np.zeros((count, nodes), np.float32), np.zeros((nodes, nodes), np.float32)
        return cls(inputs, added, sums, errors, hidden, context, slopes, context_slopes, tiled, echo, to_context)


@allocating_kernel
def forward(parameters: Parameters, windows: Windows) -> None:
    hidden, context, sums, estimates = windows.hidden, windows.context, windows.sums, windows.errors
    (count, nodes), retention = windows.echo.shape, windows.retention
    # Loops run over all the windows' nodes at once, since one window's would fill no whole vector.
    hiddens, contexts, echoes = hidden.reshape(-1), context.reshape(-1), windows.echo.reshape(-1)
    np.dot(windows.inputs, parameters.from_inputs, hidden)
    echoes[:] = 0
    for first in range(0, len(hidden), count):
        h = hiddens[first * nodes :]
        if first:
            before = (first - count) * nodes
            c, last_c, last_h = contexts[first * nodes :], contexts[before:], hiddens[before:]
            for i in range(len(echoes)):
                c[i] = last_h[i] + retention[i] * (last_c[i] - last_h[i])
            _small_product(c, parameters.from_context, echoes)
        for i in range(len(echoes)):
            h[i] = _tanh(h[i] + echoes[i])
    np.dot(hidden, parameters.hidden_weights, sums)
    np.dot(context, parameters.context_weights, estimates)
    bias, bend = parameters.output_bias[0], parameters.bend[0]
    for row in range(len(sums)):
        sums[row] = z = sums[row] + estimates[row] + windows.added[row] + bias
        estimates[row] = z + bend * (np.sqrt(_ONE + z * z) - _ONE)


@allocating_kernel
def backward(parameters: Parameters, windows: Windows, gradient: Parameters) -> None:
    """From the loss's derivative by each estimate to its derivative by each parameter."""
    errors, sums, bend = windows.errors, windows.sums, parameters.bend[0]
    by_bend = by_bias = np.float32(0)
    for row in range(len(errors)):
        root = np.sqrt(_ONE + sums[row] * sums[row])
        by_bend += errors[row] * (root - _ONE)
        errors[row] *= _ONE + bend * sums[row] / root
        by_bias += errors[row]
    gradient.bend[0], gradient.output_bias[0] = by_bend, by_bias

    hidden, slopes, context_slopes = windows.hidden, windows.slopes, windows.context_slopes
    (count, nodes), retention, echoes = windows.echo.shape, windows.retention, windows.echo.reshape(-1)
    hiddens, by_sums, by_contexts = hidden.reshape(-1), slopes.reshape(-1), context_slopes.reshape(-1)
    column, last = errors.reshape((len(errors), 1)), len(errors) - count
    np.dot(column, parameters.hidden_weights.reshape((1, nodes)), slopes)
    h, slope = hiddens[last * nodes :], by_sums[last * nodes :]
    for i in range(len(echoes)):
        slope[i] *= _ONE - h[i] * h[i]
    if last:
        np.dot(column, parameters.context_weights.reshape((1, nodes)), context_slopes)
        for i, j in np.ndindex(nodes, nodes):
            windows.to_context[i, j] = parameters.from_context[j, i]
        for later in range(last, 0, -count):
            _small_product(by_sums[later * nodes :], windows.to_context, echoes)
            first, carried = (later - count) * nodes, by_contexts[later * nodes :]
            h, slope, earlier = hiddens[first:], by_sums[first:], by_contexts[first:]
            for i in range(len(echoes)):
                by_context = carried[i] + echoes[i]
                slope[i] = (slope[i] + (_ONE - retention[i]) * by_context) * (_ONE - h[i] * h[i])
                earlier[i] += retention[i] * by_context
        np.dot(windows.context.T, slopes, gradient.from_context)
        np.dot(errors, windows.context, gradient.context_weights)
    np.dot(windows.inputs.T, slopes, gradient.from_inputs)
    np.dot(errors, hidden, gradient.hidden_weights)


@kernel
def _small_product(rows: NDArray[Any], square: NDArray[Any], product: NDArray[Any]) -> None:
    """`rows` and `product` are flat. BLAS would take longer to arrange so few numbers than to multiply them."""
    nodes, matrix = len(square), square.reshape(square.size)
    product[:] = 0
    for first in range(0, len(product), nodes):
        add_product(product[first : first + nodes], matrix, rows[first : first + nodes])


@kernel
def _tanh(x: Any) -> Any:
    """Within 1e-5."""
    x = x if x < _SATURATED else _SATURATED
    x = x if x > -_SATURATED else -_SATURATED
    square, above, below = x * x, _ABOVE[0], _BELOW[0]
    for power in range(1, len(_ABOVE)):
        above, below = above * square + _ABOVE[power], below * square + _BELOW[power]
    return x * above / below
