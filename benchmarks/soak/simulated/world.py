"""All that is outside the agent's process: the true time, the PC's clocks, the servers, and the storm. A `rig.Rig`."""

import heapq
import json
import os
import random
import resource
import select
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.soak import site
from benchmarks.soak.consumers import SUBSCRIPTIONS
from benchmarks.soak.record import Footprint, Mishap, Setting
from benchmarks.soak.schedule import Fault, Kind, Target
from benchmarks.soak.simulated.broker import Broker, Client
from benchmarks.soak.simulated.dcs import Dcs
from benchmarks.soak.simulated.wire import AgentSocket, Wire, address_of
from benchmarks.soak.storm import Plan, Storm
from edge_agent.agent.control.address import FORMAT_VERSION, socket_address

_PORTS = {1883: Target.FIELD_BROKER, 1884: Target.BROKER, 4840: Target.SERVER}
_DASHBOARD_PORT = 8080


class World:
    ways = ("socket",)

    def __init__(self, folder: Path, setting: Setting, plan: Plan) -> None:
        self.config = folder / "soak.yaml"
        self.setting = setting
        self.rng = random.Random(plan.seed + 1)
        self.now_ns = self.booted_ns = self.asleep_ns = self.boots = 0
        self.step_s = 0.0
        self.disk: Kind | None = None
        self.agent: Any = None  # The `Life` that is running.
        self.launched, self.finished = True, False
        self.notes: list[tuple] = []
        self._events: list[tuple] = []
        self._count = 0
        self._epoch_ns = round(setting.epoch_s * 1000) * 1_000_000
        self._wires: dict[int, Wire] = {}
        self._poll: select.poll | None = None
        field, broker, server = (f"127.0.0.1:{port}" for port in _PORTS)
        self._dcs = Dcs(self, f"opc.tcp://{server}")
        self._peers = {
            Target.FIELD_BROKER: Broker(self.now_s),
            Target.BROKER: Broker(self.now_s),
            Target.SERVER: self._dcs,
        }
        dcs = {"url": self._dcs.url, "security": "none"}
        config = site.config(
            setting.pace, f"mqtt://{field}", f"mqtt://{broker}", f"127.0.0.1:{_DASHBOARD_PORT}", dcs, None
        )
        self.write_config(config, at_restart=config)
        self.storm = Storm(self, plan, config)
        Client(self._peers[Target.BROKER], None, SUBSCRIPTIONS, self._hear)
        self.after(0, self.storm.start)
        self._tend()

    # Time.

    def now_s(self) -> float:
        return self.now_ns / 1e9

    def wall_ns(self) -> int:
        return self._epoch_ns + self.now_ns + round(self.step_s * 1e9)

    def uptime_ns(self) -> int:
        return 20 * 10**9 + self.now_ns - self.booted_ns

    def monotonic_ns(self) -> int:
        return self.uptime_ns() - self.asleep_ns

    def after(self, delay_s: float, call: Callable[..., None], *arguments: Any) -> None:
        self._count += 1
        heapq.heappush(self._events, (self.now_ns + round(delay_s * 1e9), self._count, call, arguments))

    def next_ns(self) -> int:
        return self._events[0][0]

    def work(self) -> None:
        """Read what the agent has sent, and do all that is due."""
        for descriptor, _ in self._poll.poll(0) if self._poll else ():
            wire = self._wires[descriptor]
            wire.read()
            self.after(self.latency_s(), wire.on_data)
        while self._events[0][0] <= self.now_ns:
            _, _, call, arguments = heapq.heappop(self._events)
            call(*arguments)
        for descriptor in [descriptor for descriptor, wire in self._wires.items() if not wire.socket]:
            self._poll.unregister(descriptor)
            del self._wires[descriptor]

    def run_until(self, done: Callable[[], bool]) -> None:
        """While the agent stands still or is dead."""
        self.work()
        while not done():
            self.now_ns = max(self.now_ns, self.next_ns())
            self.work()

    def latency_s(self) -> float:
        """Of the network or the disk."""
        return 0.0001 * 100 ** self.rng.random()

    def note(self, event: tuple) -> None:
        self.notes.append(event)

    # The network.

    def client(self, will: tuple[str, bytes] | None, topic: str | None, hear: Callable[[], None] | None) -> Client:
        return Client(self._peers[Target.FIELD_BROKER], will, (topic,) if topic else (), partial(_without_words, hear))

    def dial(self, port: int) -> AgentSocket:
        peer = self._peers[_PORTS[port]]
        if peer.cut or not peer.up:
            raise TimeoutError if peer.cut else ConnectionRefusedError(111, "Connection refused")
        ours, theirs = socket.socketpair()
        peer.accept(self._watch(ours))
        return AgentSocket(fileno=theirs.detach())

    def command(self, way: str, command: str, arguments: dict, then: Callable[[dict], None]) -> None:
        request = {"format": FORMAT_VERSION, "config": str(self.config), "command": command, "arguments": arguments}
        if not (state := self.config.with_name("state")).exists():
            self.after(0, then, {})
            return
        armed = sys.getprofile()
        sys.setprofile(None)  # A kill that struck in the product's code here would take the operator with it.
        with socket_address(state) as address:
            self._call(address, json.dumps(request).encode() + b"\n", partial(_reply, then))
        sys.setprofile(armed)
        if self.agent and command != "status":
            self.agent.notice_news()

    def get(self, path: str, then: Callable[[str | None], None]) -> None:
        request = f"GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n"
        self._call(address_of(_DASHBOARD_PORT), request.encode(), partial(_page, then))

    def _hear(self, topic: str, payload: bytes) -> None:
        self.storm.subscriber.hear(topic, payload)
        if self.agent and topic.endswith("/alarm"):
            self.agent.notice_news()

    def _call(self, address: str, request: bytes, then: Callable[[bytes], None]) -> None:
        """`then` gets all that came before the agent hung up."""
        caller = socket.socket(socket.AF_UNIX)
        caller.setblocking(False)
        if not self.agent or caller.connect_ex(address):
            caller.close()
            self.after(0, then, b"")
            return
        caller.sendall(request)
        wire = self._watch(caller)
        wire.on_data = partial(_when_whole, wire, then)

    def _watch(self, end: socket.socket) -> Wire:
        self._poll = self._poll or select.poll()
        self._poll.register(end, select.POLLIN)
        self._wires[end.fileno()] = wire = Wire(end)
        return wire

    def _tend(self) -> None:
        for peer in self._peers.values():
            peer.tend()
        self.after(self.setting.pace.unit_s, self._tend)

    # The agent's process.

    def write_config(self, config: dict, *, at_restart: dict) -> None:
        self._at_restart = at_restart
        self._limit_files(None)
        self.config.write_text(json.dumps(config))
        self._limit_files(self.disk)

    def launch(self, agent: Any) -> None:
        self.agent = agent
        self.write_config(self._at_restart, at_restart=self._at_restart)

    def bury(self, *, with_the_machine: bool) -> None:
        """What it had sent still arrives. The servers hear of its death unless the machine went too."""
        self.agent, self.launched = None, False
        sessions = [session.wire for peer in self._peers.values() for session in peer.sessions]
        for wire in self._wires.values():
            if wire.socket:
                wire.read()
                wire.hung_up |= not (with_the_machine and wire in sessions)
                wire.close()
                self.after(self.latency_s(), wire.on_data)
        self._wires, self._poll = {}, None

    def crashed(self, how: str) -> None:
        self.note(Mishap(self.now_s(), how))
        self.finished = True

    def measure(self) -> None:
        if self.agent:
            rss_mb = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
            descriptors = len(os.listdir("/proc/self/fd")) - len(self._wires)  # noqa: PTH208
            self.note(Footprint(self.now_s(), rss_mb, descriptors, None, sys.getallocatedblocks()))

    def finish(self) -> None:
        self.finished = True
        self.agent.stop(None)

    def _limit_files(self, disk: Kind | None) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (site.FULL_DISK_BYTES if disk is Kind.FULL else most, most))

    # Faults.

    def begin(self, fault: Fault, then: Callable[[float], None]) -> None:
        match fault.target, fault.kind:
            case Target.AGENT, _ if not self.agent:  # It is about to be launched.
                self.after(0.001, self.begin, fault, then)
                return
            case Target.AGENT, Kind.STOP:
                self.agent.stop(then)
                return
            case Target.AGENT, kind:
                self.agent.strike(kind, then)
                return
            case Target.DISK, kind:
                self.disk = kind
                self._limit_files(kind)
            case Target.CLOCK, _:
                self.step_s = fault.step * self.setting.pace.unit_s
            case Target.SERVER, Kind.BAD:
                self._dcs.clock_is_bad = True
            case Target.SERVER, Kind.SILENCE:
                self._dcs.silence_subscriptions()
            case target, Kind.KILL:
                self._peers[target].kill()
                if target is Target.BROKER:
                    self.storm.subscriber.lose_broker()
            case target, Kind.FREEZE:
                self._peers[target].frozen = True
            case target, Kind.CUT:
                self._peers[target].cut = True
        then(self.now_s())

    def end(self, fault: Fault, then: Callable[[float], None]) -> None:
        match fault.target, fault.kind:
            case Target.AGENT, Kind.FREEZE | Kind.SUSPEND:
                self.agent.held = False
            case Target.AGENT, kind:
                self.launched = True
                if kind is Kind.REBOOT:
                    self.booted_ns, self.asleep_ns, self.boots = self.now_ns, 0, self.boots + 1
            case Target.DISK, _:
                self.disk = None
                self._limit_files(None)
            case Target.CLOCK, _:
                self.step_s = 0.0
            case Target.SERVER, Kind.BAD:
                self._dcs.clock_is_bad = False
            case target, Kind.KILL:
                self._peers[target].start()
            case target, _:
                self._peers[target].resume()
        then(self.now_s())


def _without_words(hear: Callable[[], None], *_: object) -> None:
    hear()


def _when_whole(wire: Wire, then: Callable[[bytes], None]) -> None:
    if wire.hung_up:
        wire.hung_up = False  # Once.
        then(bytes(wire.received))


def _reply(then: Callable[[dict], None], line: bytes) -> None:
    then(json.loads(line) if line.endswith(b"\n") else {})


def _page(then: Callable[[str | None], None], response: bytes) -> None:
    head, _, body = response.partition(b"\r\n\r\n")
    whole = b" 200 " in head[:15] and b"Content-Length: %d\r\n" % len(body) in head + b"\r\n"
    then(body.decode() if whole else None)
