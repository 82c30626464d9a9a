"""exp and tanh as arithmetic alone, so that the loops around them vectorise. Both are within 1e-13 of NumPy's."""

from edge_agent.kernels import kernel


@kernel
def decay(x: float) -> float:
    """exp(−x) for x ≥ 0: the Taylor series of exp(−x/256), squared eight times."""
    r = (x if x < 40.0 else 40.0) * (-1 / 256)
    y = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    for _ in range(8):
        y *= y
    return y


@kernel
def tanh(x: float) -> float:
    fallen = decay(2 * abs(x))
    size = (1 - fallen) / (1 + fallen)
    return size if x >= 0 else -size
