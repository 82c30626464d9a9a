"""What the storm, the field and the operator need of a run, real or simulated. They use callbacks, not coroutines,
because the simulation hands them from one process to the next."""

from collections.abc import Callable
from typing import Any, Protocol

from benchmarks.soak.record import Setting
from benchmarks.soak.schedule import Fault


class Client(Protocol):
    """Of the field broker. It connects by itself, and counts its connections."""

    connected: bool
    connections: int

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None: ...

    def hang_up(self) -> None:
        """Without a word, so that the broker publishes its will. It stays away until `come_back`."""

    def come_back(self) -> None: ...


class Rig(Protocol):
    setting: Setting
    step_s: float  # How far the agent's clock is off.
    ways: tuple[str, ...]  # In which an operator can act.

    def now_s(self) -> float: ...

    def after(self, delay_s: float, call: Callable[..., None], *arguments: Any) -> None: ...

    def note(self, event: tuple) -> None: ...

    def begin(self, fault: Fault, then: Callable[[float], None]) -> None:
        """`then` gets the time at which it struck."""

    def end(self, fault: Fault, then: Callable[[float], None]) -> None: ...

    def client(self, will: tuple[str, bytes] | None, topic: str | None, hear: Callable[[], None] | None) -> Client: ...

    def write_config(self, config: dict, *, at_restart: dict) -> None: ...

    def command(self, way: str, command: str, arguments: dict, then: Callable[[dict], None]) -> None:
        """`then` gets a reply with an `answer` or an `error`, or an empty one if the agent did not answer."""

    def get(self, path: str, then: Callable[[str | None], None]) -> None:
        """From the dashboard's port."""

    def measure(self) -> None:
        """Note the agent's footprint."""

    def finish(self) -> None:
        """Stop the agent, and end the run."""
