"""What the demo knows: the agent's results and alarms, beside the plants' true values."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from edge_agent.core.alarms.alarm import Alarm, Event
from edge_agent.core.outcome import Tick
from edge_agent.core.result import Result
from edge_agent.ports import Output
from edge_agent.simulation.plant import Plant
from edge_agent.tags import Quality

TREND_TICKS = 900


@dataclass
class Observed:
    """One soft sensor and its plant."""

    plant: Plant
    results: deque[Result] = field(default_factory=lambda: deque(maxlen=TREND_TICKS))
    was_good: bool = False

    @property
    def unit(self) -> str:
        return self.plant.units[self.plant.hard_sensor]


class Observations(Output):
    """One more of the agent's outputs."""

    def __init__(self, plants: Mapping[str, Plant]) -> None:
        self.sensors = {name: Observed(plant) for name, plant in plants.items()}
        self.ticking = asyncio.Event()
        self.events: list[tuple[str, bool]] = []  # Each text and whether it is an alarm, until the view takes them.
        self._start_s = time.monotonic()

    @property
    def clock(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self._start_s), 60)
        return f"{minutes:02}:{seconds:02}"

    def tell(self, text: str, *, alarm: bool = False) -> None:
        self.events.append((f"{self.clock}  {text}", alarm))

    def offer(self, tick: Tick) -> None:
        if not self.ticking.is_set():
            self._start_s = time.monotonic()  # The story's clock leaves out the compilation.
            self.ticking.set()
        for result in tick.results:
            # The user may have added a sensor to the demo's config and reloaded it.
            if observed := self.sensors.get(result.sensor):
                observed.results.append(result)
                if result.quality is Quality.GOOD and not observed.was_good:
                    observed.was_good = True
                    self.tell(f"{result.sensor} has warmed up, and its estimate is good.")

    def announce(self, alarms: Sequence[Alarm]) -> None:
        for alarm in alarms:
            if alarm.event in (Event.RAISED, Event.REWORDED):
                self.tell(f"ALARM {alarm.sensor}: {alarm.message}", alarm=True)
            else:
                by = f" by {alarm.user}" if alarm.user else ""
                self.tell(f"{alarm.sensor}: {alarm.cause} alarm {alarm.event}{by}.")
