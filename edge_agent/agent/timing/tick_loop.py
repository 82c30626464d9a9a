"""The tick loop: frames from the sampler, through the engine, to the outputs. A tick waits for nothing."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from edge_agent.agent.reporting.systemd import Notifier
from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.agent.timing.downtime import Clocks, clocks_at, steady_after
from edge_agent.agent.timing.ticker import Beat, Instant, Ticker, now
from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.core.outcome import Moment, Tick
from edge_agent.core.present import LEAST_GRACE_NS
from edge_agent.core.sampler import Sampler
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import MILLISECOND_NS, SECOND_NS, format_time
from edge_agent.waking import note_followed

LONG_PERIOD_NS = 5 * SECOND_NS
_PREVIEW_WITHIN_NS = 3 * SECOND_NS
_PREVIEW_POLL_NS = SECOND_NS // 4
_TIMER_ERROR_NS = 2 * MILLISECOND_NS


class TickLoop:
    """`deliver` gets each tick, and `preview` the early result of a sensor whose first tick is far off.

    `on_waking` is called after the machine was suspended, before the next tick.
    """

    def __init__(
        self,
        sampler: Sampler,
        engine: Engine,
        notifier: Notifier,
        warnings: Warnings,
        deliver: Callable[[Tick], None],
        preview: Callable[[Tick], None],
        on_waking: Callable[[], None],
    ) -> None:
        self.counters: dict[str, float] = {
            "ticks_total": 0,
            "ticks_missed_total": 0,
            "tick_seconds_total": 0,
            "clock_steps_total": 0,
        }
        self._sampler = sampler
        self._engine = engine
        self._notifier = notifier
        self._warnings = warnings
        self._deliver = deliver
        self._preview = preview
        self._on_waking = on_waking
        self._ticker = Ticker(now())
        self._woken = asyncio.Event()
        self._unseen: dict[str, SensorSettings] = {}
        self._preview_by_ns: int | None = None

    def take_on(self, sensors: Sequence[SensorSettings], new: Iterable[SensorSettings]) -> None:
        """After the engine has changed. `new` are the sensors with no result yet."""
        at = now()
        self._ticker.set_periods(self._engine.periods_ns, at)
        unseen = self._unseen.keys() | {sensor.name for sensor in new}
        self._unseen = {
            one.name: one for one in sensors if one.name in unseen and one.model.period_ns >= LONG_PERIOD_NS
        }
        self._preview_by_ns = at.monotonic_ns + _PREVIEW_WITHIN_NS
        self._woken.set()

    def moment(self) -> Moment:
        at = now()
        return Moment(at.wall_ns, self._ticker.steady_ns(at))

    def clocks(self) -> Clocks:
        at = now()
        return clocks_at(at, self._ticker.steady_ns(at))

    def resume(self, saved: Clocks) -> None:
        """Before the first tick."""
        at = now()
        self._ticker.resume(steady_after(saved, at), at)

    @property
    def ticking(self) -> bool:
        return time.monotonic_ns() - self._ticker.next_due_ns() < LEAST_GRACE_NS

    async def run(self) -> None:
        while True:
            at = now()
            self._follow_sleep(at)
            self._follow_wall_clock(at)
            for beat in self._ticker.due(at):
                self._tick(beat)
            note_followed(at.asleep_ns)
            if self._unseen:
                self._preview_unseen(at)
            done_ns = time.monotonic_ns()
            self._notifier.feed_watchdog(done_ns)
            longest_ns = min(self._notifier.feed_every_ns or SECOND_NS, _PREVIEW_POLL_NS if self._unseen else SECOND_NS)
            # In overload the sources and outputs still get a share of the loop, and ticks are missed instead.
            rest_ns = min(max(self._ticker.next_due_ns() - done_ns, (done_ns - at.monotonic_ns) // 4), longest_ns)
            await self._rest(rest_ns)

    async def _rest(self, rest_ns: int) -> None:
        """The loop's timers are up to 2 ms late, so ours is set early and the last of the wait is slept exactly."""
        early_ns = min(_TIMER_ERROR_NS, rest_ns // 10)
        self._woken.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout((rest_ns - early_ns) / SECOND_NS):
                await self._woken.wait()
        if 0 < (left_ns := self._ticker.next_due_ns() - time.monotonic_ns()) <= early_ns:
            time.sleep(left_ns / SECOND_NS)  # noqa: ASYNC251

    def _tick(self, beat: Beat) -> None:
        began_ns = time.monotonic_ns()
        self._deliver(self._engine.step(self._sampler.frame_at(began_ns, beat.time_ns, beat.steady_ns, beat.period_ns)))
        self.counters["ticks_total"] += 1
        self.counters["tick_seconds_total"] += (time.monotonic_ns() - began_ns) / SECOND_NS
        if self._unseen:
            self._unseen = {name: one for name, one in self._unseen.items() if one.model.period_ns != beat.period_ns}
        if beat.missed:
            self.counters["ticks_missed_total"] += beat.missed
            message = (
                f"Ticks were missed, last at {format_time(beat.time_ns)}: {beat.missed:,} then, and"
                f" {self.counters['ticks_missed_total']:,} since the start. The machine was paused or is overloaded."
            )
            self._warnings.report("ticks_missed", message, lasts_s=600)

    def _follow_sleep(self, at: Instant) -> None:
        if slept_ns := self._ticker.follow_sleep(at):
            self._on_waking()
            message = (
                f"This machine was suspended for {slept_ns / SECOND_NS:,.0f} s, and nothing was estimated meanwhile."
                " Turn that off with: systemctl mask sleep.target"
            )
            self._warnings.report("machine_slept", message, lasts_s=86_400)

    def _follow_wall_clock(self, at: Instant) -> None:
        if abs(step_ns := self._ticker.follow_wall_clock(at)) >= SECOND_NS:
            self.counters["clock_steps_total"] += 1
            message = (
                f"This machine's clock was stepped by {step_ns / SECOND_NS:+,.0f} s. Results carry the new time;"
                " delays and expiries are not affected."
            )
            self._warnings.clear("clock_stepped", quietly=True)
            self._warnings.report("clock_stepped", message, lasts_s=3600)

    def _preview_unseen(self, at: Instant) -> None:
        """Preview each sensor once its tags are in. If they are late, say so once meanwhile."""
        late = self._preview_by_ns is not None and at.monotonic_ns >= self._preview_by_ns
        if late:
            self._preview_by_ns = None
        for period_ns in {sensor.model.period_ns for sensor in self._unseen.values()}:
            coming = Instant(self._ticker.next_due_ns(period_ns), 0)
            frame = self._sampler.frame_at(at.monotonic_ns, at.wall_ns, self._ticker.steady_ns(coming), period_ns)
            waiting = [sensor for sensor in self._unseen.values() if sensor.model.period_ns == period_ns]
            ready = [sensor for sensor in waiting if _has_its_tags(sensor, frame)]
            if shown := waiting if late else ready:
                self._preview(Tick(frame, self._on_a_copy(shown).step(frame).results))
            for sensor in ready:
                del self._unseen[sensor.name]

    def _on_a_copy(self, sensors: Sequence[SensorSettings]) -> Engine:
        """A step between two ticks would shift the real engine's lags. Nor may it tell of an alarm that none raised."""
        copy = Engine([])
        copy.restore({sensor.name: self._engine.point(sensor.name).snapshot() for sensor in sensors}, sensors)
        for sensor in sensors:
            copy.point(sensor.name).estimator.hold_alarms()
        return copy


def _has_its_tags(sensor: SensorSettings, frame: Frame) -> bool:
    tags = (*sensor.tags_of(sensor.model), *([sensor.running_when.tag] if sensor.running_when else []))
    return not any(tag in frame.reasons for tag in tags)
