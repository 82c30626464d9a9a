"""Which results are current. Nothing else decides this, so no two outputs can disagree.

Times here are on the monotonic clock, as `Frame.sampled_ns` is.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain

from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Tick
from edge_agent.core.result import Result
from edge_agent.core.results import Results
from edge_agent.durations import SECOND_NS

LEAST_GRACE_NS = 2 * SECOND_NS  # By how much a tick may be late.


def life_ns(period_ns: int) -> int:
    """How long a result stands if no other follows."""
    return period_ns + max(LEAST_GRACE_NS, period_ns // 2)


def expires_ns(frame: Frame) -> int:
    """Until when the results of this frame are current, for an output that queues them."""
    return frame.sampled_ns + life_ns(frame.period_ns)


def write_by_ns(frame: Frame) -> int:
    """A DCS goes on believing what was written to it, so a write has none of the grace."""
    return frame.sampled_ns + max(frame.period_ns, SECOND_NS)


@dataclass(slots=True, eq=False)
class _Latest:
    """The latest tick of one roster."""

    tick: Tick
    whole: bool = True  # It is the latest of each of its sensors.


class Present:
    """Each sensor's latest result, for as long as it is current. Only a new roster takes time by the sensor."""

    def __init__(self) -> None:
        self._of_sensor: dict[str, _Latest] = {}
        self._of_period: dict[int, _Latest] = {}
        self._all: list[_Latest] = []

    def __contains__(self, sensor: str) -> bool:
        """Whether it has had a result since it was last changed."""
        return sensor in self._of_sensor

    def take(self, tick: Tick) -> None:
        latest, roster = self._of_period.get(tick.frame.period_ns), tick.results.roster
        if latest and latest.whole and latest.tick.results.roster is roster:
            latest.tick = tick
        else:
            self._of_period[tick.frame.period_ns] = latest = _Latest(tick)
            self._assign(self._of_sensor | dict.fromkeys(roster.sensors, latest))

    def keep_only(self, sensors: Collection[str]) -> None:
        """The result of a sensor that a reload changed is no longer its result."""
        self._assign({name: latest for name, latest in self._of_sensor.items() if name in sensors})

    def result(self, sensor: str, now_ns: int) -> Result | None:
        latest = self._of_sensor.get(sensor)
        return latest.tick.results.get(sensor) if latest and now_ns <= expires_ns(latest.tick.frame) else None

    def batches(self, now_ns: int) -> Iterator[Results]:
        """All the current results, each once. As a rule there is one batch for each period."""
        for latest in self._all:
            if now_ns <= expires_ns(latest.tick.frame):
                results = latest.tick.results
                if not latest.whole:
                    names = enumerate(results.roster.sensors)
                    results = results.only([place for place, name in names if self._of_sensor.get(name) is latest])
                yield results

    def results(self, now_ns: int) -> Iterator[Result]:
        return chain.from_iterable(self.batches(now_ns))

    def frame(self, sensor: str) -> Frame:
        """The tags behind a result that `result` has just given."""
        return self._of_sensor[sensor].tick.frame

    def _assign(self, of_sensor: dict[str, _Latest]) -> None:
        counts = Counter(of_sensor.values())
        self._of_sensor, self._all = of_sensor, list(counts)
        self._of_period = {period_ns: latest for period_ns, latest in self._of_period.items() if latest in counts}
        for latest, count in counts.items():
            latest.whole = count == len(latest.tick.results)
