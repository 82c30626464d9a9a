"""The promises between the agent and its protocol adapters. Every call is made on the event loop."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from edge_agent.core.actions import Action
from edge_agent.core.alarms.alarm import Alarm
from edge_agent.core.envelope import Envelope
from edge_agent.core.outcome import Outcome, Tick
from edge_agent.core.present import Present
from edge_agent.core.result import Result
from edge_agent.core.roles import Role, User
from edge_agent.core.wear import Wear
from edge_agent.tags import LinkStatus, Reading


@dataclass(frozen=True, slots=True)
class InputInfo:
    tag: str
    unit: str | None
    trained_low: float
    trained_high: float


@dataclass(frozen=True, slots=True)
class SensorInfo:
    """What an output needs to know to present a soft sensor."""

    name: str
    model: str
    period_ns: int
    unit: str | None
    range_low: float  # For an analog item's EURange.
    range_high: float
    hard_sensor: str | None
    inputs: tuple[InputInfo, ...]
    card: Mapping[str, Any]
    plant_unit: str | None = None  # The mill or line that it belongs to. Sort these by `phrases.natural_order`.


class Inlet(Protocol):
    """Where a source puts what it hears. Neither call blocks or raises."""

    def take(self, reading: Reading) -> None: ...

    def link(self, status: LinkStatus) -> None: ...


class Source(Protocol):
    async def run(self, inlet: Inlet) -> None:
        """Feed the inlet until cancelled, reconnecting for ever. Raises only on a bug."""

    def retag(self, tags: Mapping[str, Any], period_ns: int) -> None:
        """Take its tags after a reload, with the shortest period. Those that stay as they were keep their values."""

    def counters(self) -> Mapping[str, float]:
        """As `Output.counters`."""

    def warnings(self) -> Sequence[str]:
        """As `Output.warnings`. A link that is down is told to the inlet instead."""


class Output(Protocol):
    """One that inherits from this may leave out all but `offer` and `announce`."""

    def describe(self, sensors: Sequence[SensorInfo], alarms: Sequence[Alarm]) -> None:
        """The sensors and their alarms; one that is left out is normal. Called before `open`, and after each reload."""
        return

    async def open(self) -> None:
        """Bind ports and open files, without waiting for a peer. Raises InputError for what the user must fix."""
        return

    async def run(self) -> None:
        """Deliver until cancelled. Raises only on a bug."""
        await asyncio.Future()

    async def close(self) -> None:
        """After `run` was cancelled: store what is queued, mark the estimates bad or offline, and let go."""
        return

    def offer(self, tick: Tick) -> None:
        """Queue a tick's results. Never waits; the queue is bounded, and what it drops is counted."""

    def announce(self, alarms: Sequence[Alarm]) -> None:
        """Queue alarm changes, from a tick or from an operator, oldest first. Never waits."""

    def counters(self) -> Mapping[str, float]:
        """For `status` and `/metrics`. A name that ends in `_total` only rises; the others are gauges."""
        return {}

    def warnings(self) -> Sequence[str]:
        """Its standing troubles, as sentences for `Vitals`."""
        return ()


class Linked(Protocol):
    """An output with a connection of its own."""

    @property
    def link_fault(self) -> str | None:
        """Why it is down, or None."""


class Operate(Protocol):
    async def __call__(self, action: Action, user: str) -> Outcome:
        """An operator's action is stored, audited and announced on return, or refused with InputError."""


class Commands(Protocol):
    """Those of the control socket, for a user who comes by the network. Arguments and answers are plain JSON."""

    def open_to(self, role: Role) -> Sequence[str]: ...

    async def give(self, command: str, user: User, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Raises InputError, also if the user's role does not allow it."""

    def about(self, sensor: str) -> dict[str, Any]:
        """Its part of `status`. Raises InputError."""


class TooManyAttempts(Exception):
    def __init__(self, wait_s: int) -> None:
        self.wait_s = wait_s


class Users(Protocol):
    """The user store, as it was at most a second ago."""

    @property
    def exist(self) -> bool:
        """Also while the store is damaged, which must not open what it had closed."""

    @property
    def are_lost(self) -> bool:
        """The store cannot be read, so nobody can sign in."""

    def named(self, name: str) -> User | None: ...

    async def refresh(self) -> None:
        """Read the store now."""

    async def sign_in(self, name: str, password: str, address: str) -> User | None:
        """None for a wrong name or password. Raises TooManyAttempts."""

    def count_attempt(self, name: str, address: str, *, right: bool) -> None:
        """For a password that is kept elsewhere. Raises TooManyAttempts, also if it is right."""


class Archive(Protocol):
    """The recorder's past. Times are UTC, and both ends are included."""

    async def results(
        self, sensor: str, start_ns: int, end_ns: int, limit: int, *, newest_first: bool = False
    ) -> Sequence[Result]: ...

    async def trend(self, sensor: str, start_ns: int, end_ns: int, step_ns: int) -> Envelope:
        """With a step of whole minutes, in a time that grows with the number of steps and not with the span."""

    async def raised(self, sensor: str, start_ns: int, end_ns: int, step_ns: int) -> Sequence[Alarm]:
        """Of each cause, the first alarm that was raised in each step."""

    async def alarm_log(self, sensor: str | None, limit: int) -> Sequence[Alarm]:
        """The latest alarm changes, newest first."""


@dataclass(frozen=True, slots=True)
class Vitals:
    """The agent's own condition."""

    name: str
    ticking: bool  # No period's tick is overdue.
    links: Mapping[str, str | None]  # Connection name to why it is down; None while it is up.
    counters: Mapping[str, float]  # The agent's and all its outputs', named as in `Output.counters`.
    warnings: Sequence[str]  # Standing troubles, such as a full disk, clock skew or a refused reload.


@dataclass(frozen=True, slots=True)
class Services:
    """What the agent offers to its outputs. Each stays valid across reloads."""

    operate: Operate
    commands: Commands
    users: Users
    present: Present
    archive: Archive  # Empty while no history is kept.
    vitals: Callable[[], Vitals]
    sources: Mapping[str, Source]  # Those that run, by connection.
    card_of: Callable[[str], Any]  # By the sensor's name: its model's card, as `reports.card.sheet` gives it.
    wear_of: Callable[[str], Wear]
