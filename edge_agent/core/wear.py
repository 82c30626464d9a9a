"""How a hard sensor's error has grown since it was last calibrated or cleaned: what `due` is worked out from."""

from typing import NamedTuple

from edge_agent.core.outcome import Moment
from edge_agent.core.tick.plan import Plan
from edge_agent.core.tick.state import State
from edge_agent.durations import SECOND_NS
from edge_agent.kernels import Floats


class Wear(NamedTuple):
    """Means of the error while it could be judged, oldest first."""

    times_ns: list[int]  # UTC.
    errors: list[float]
    proportional: bool  # An error is a share of the true value, and otherwise in the target's unit.
    limit: float | None  # The drift limit at the usual load, as such an error.


def wear_of(plan: Plan, state: State, means: Floats, now: Moment) -> Wear:
    began_ns = int(state.trend.began_ns) + now.time_ns - now.steady_ns
    seconds, errors, _ = means[: state.trend.means].T.tolist()
    times_ns = [began_ns + round(second * SECOND_NS) for second in seconds]
    scale, tolerance = state.trend.scale, max(plan.tolerance, plan.tolerance_share * state.trend.reading)
    return Wear(times_ns, errors, bool(state.correction.proportional), float(tolerance / scale) if scale else None)
