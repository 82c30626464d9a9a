from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.agent.timing.downtime import Clocks, steady_after
from edge_agent.agent.timing.ticker import Instant, Ticker
from edge_agent.durations import SECOND_NS

S = SECOND_NS
HOUR_NS = 3600 * S
BOOT = Instant(123_456_789, 1_800_000_000 * S + 250_000_000)


class Machine:
    def __init__(self, *periods_ns):
        self.now = BOOT
        self.ticker = Ticker(BOOT)
        self.ticker.set_periods(periods_ns, BOOT)

    def wake(self, late_ns=0, step_ns=0):
        passed_ns = max(0, self.ticker.next_due_ns() - self.now.monotonic_ns) + late_ns
        self.now = Instant(self.now.monotonic_ns + passed_ns, self.now.wall_ns + passed_ns + step_ns)
        self.stepped_ns = self.ticker.follow_wall_clock(self.now)
        return self.ticker.due(self.now)


def test_each_period_ticks_on_its_own_multiples():
    machine = Machine(10 * S, S)
    beats = [beat for _ in range(20) for beat in machine.wake(late_ns=3_000_000)]
    start_ns = 1_800_000_000 * S
    assert [beat.time_ns - start_ns for beat in beats if beat.period_ns == S] == [n * S for n in range(1, 21)]
    assert [beat.time_ns - start_ns for beat in beats if beat.period_ns > S] == [10 * S, 20 * S]


def test_a_stall_gives_one_tick_and_counts_the_rest():
    machine = Machine(S)
    (before,) = machine.wake()
    (after,) = machine.wake(late_ns=60 * S + S // 2)
    assert (after.missed, after.time_ns - before.time_ns) == (60, 61 * S)
    assert machine.ticker.due(machine.now) == []


@pytest.mark.parametrize("step_ns", [HOUR_NS, -HOUR_NS])
def test_a_clock_step_changes_the_labels_and_not_the_rhythm(step_ns):
    machine = Machine(S)
    (before,) = machine.wake()
    (after,) = machine.wake(step_ns=step_ns)
    assert machine.stepped_ns == step_ns
    assert (after.time_ns - before.time_ns, after.steady_ns - before.steady_ns, after.missed) == (S + step_ns, S, 0)


def test_a_reload_keeps_the_rhythm_of_the_periods_that_stay():
    machine = Machine(S)
    machine.wake()
    overdue = Instant(machine.now.monotonic_ns + S + 5, machine.now.wall_ns + S + 5)
    machine.ticker.set_periods([S, 60 * S], overdue)
    assert [beat.period_ns for beat in machine.ticker.due(overdue)] == [S]


@given(st.lists(st.tuples(st.integers(0, 3 * S), st.just(0) | st.integers(-HOUR_NS, HOUR_NS)), max_size=30))
def test_no_stalls_and_steps_give_a_burst_or_a_label_off_the_grid(upsets):
    machine = Machine(S)
    beats = []
    for late_ns, step_ns in upsets:
        beats += (due := machine.wake(late_ns, step_ns))
        assert len(due) <= 1
        assert all(beat.time_ns % S == 0 and abs(machine.now.wall_ns - beat.time_ns) < 1.05 * S for beat in due)
    assert all(later.steady_ns - earlier.steady_ns >= S // 2 for earlier, later in pairwise(beats))


@pytest.mark.parametrize(("wall_passed_ns", "passed_ns"), [(HOUR_NS, HOUR_NS), (-9000 * HOUR_NS, BOOT.monotonic_ns)])
def test_steady_time_goes_on_through_a_reboot_and_never_back(wall_passed_ns, passed_ns):
    assert steady_after(Clocks(77, BOOT.wall_ns - wall_passed_ns, 5, "an earlier boot"), BOOT) == 77 + passed_ns


def test_an_action_that_comes_before_the_first_tick_after_a_suspend_has_the_right_time():
    ticker, woken = Ticker(Instant(0, 0)), Instant(S, 61 * S, asleep_ns=60 * S)
    before_ns = ticker.steady_ns(woken)
    assert ticker.follow_sleep(woken) and before_ns == ticker.steady_ns(woken) == 61 * S
