"""Starting the servers and the agent, and striking them. A `rig.Rig`."""

import asyncio
import json
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.soak import consumers, site
from benchmarks.soak.real.agent import AgentCommand
from benchmarks.soak.real.clients import FieldClient, Observer, remembering_broker
from benchmarks.soak.record import Lag, Mishap, Output, Record, Setting, Shown
from benchmarks.soak.schedule import FIELD_FAULTS, Fault, Kind, Target
from benchmarks.soak.storm import Plan, Storm
from benchmarks.soak.truth import CLOCKS, FLOW, Pace
from edge_agent.agent.control.client import Unreachable, ask
from edge_agent.errors import InputError
from tests.peers.agent import edge_agent
from tests.peers.loopback import eventually, free_port
from tests.peers.mosquitto import Mosquitto
from tests.peers.node_opcua import NodeOpcUaServer
from tests.peers.users import PASSWORD, add_staff

PACE = Pace(period_s=0.25, scan_s=0.1)
# A start of the agent or of node-opcua takes seconds of CPU, so their kills are the rarer faults.
MENU = {
    Target.AGENT: (*[Kind.KILL] * 3, Kind.STOP, *[Kind.FREEZE] * 4),
    Target.DISK: (Kind.FULL,),
    Target.SERVER: (Kind.KILL, Kind.FREEZE, Kind.FREEZE, Kind.FREEZE, Kind.BAD, Kind.SILENCE),
    Target.FIELD_BROKER: (Kind.KILL, Kind.FREEZE),
    Target.BROKER: (Kind.KILL, Kind.FREEZE),
    **FIELD_FAULTS,
}

_ENGINEER = "erik"
_FIRST_START_S = 600  # It may have to compile the kernels.
_MOST_S_A_FAULT = 5
_SERVER_RUNS_S = 2400  # The plant's server is given so much of the future at each start.
_WAITING_FOR_INITIAL_DATA, _SENSOR_FAILURE = 0x80320000, 0x808C0000


def soak(folder: Path, plan: Plan) -> Record:
    rig = _Rig(folder, plan)
    asyncio.run(rig.run())
    results, alarms = folder / "results.csv", folder / "alarms.csv"
    edge_agent("export", rig.agent.config, "--results", "--out", results)
    edge_agent("export", rig.agent.config, "--alarms", "--out", alarms)
    for event in consumers.stored(rig, results, alarms, folder / "state"):
        rig.note(event)
    log = rig.agent.log.read_text()
    for text, what in (("Traceback", "a traceback"), (PASSWORD[-7:], "a password")):
        if text in log:
            rig.note(Mishap(0, f"the agent's log holds {what}"))
    return rig.record


class _Rig:
    step_s = 0.0
    ways = ("socket", "dashboard", "OPC UA")

    def __init__(self, folder: Path, plan: Plan) -> None:
        outputs = tuple(output for output in Output if output is not Output.HOST)
        models = site.write_models(folder, PACE)
        self.setting = Setting(PACE, int(time.time()), (*CLOCKS, FLOW), models, outputs, storing_s=0.75, transit_s=0.5)
        self.record = Record([self.setting])
        self.note = self.record.note
        self.agent = AgentCommand(folder / "soak.yaml")
        self._folder, self._plan = folder, plan
        self._brokers = {Target.FIELD_BROKER: Mosquitto(folder), Target.BROKER: remembering_broker(folder)}
        tags = {tag: {"value": 0, "status": _WAITING_FOR_INITIAL_DATA} for tag in ("opcua_clock", "feed")}
        for sensor in site.WRITTEN_BACK:
            tags |= {f"{sensor}/{key}": {"value": 2, "writable": True} for key in ("value", "quality", "heartbeat")}
        self._writes = folder / "writes.jsonl"
        options = {"users": {"soak": PASSWORD}, "most_sessions": 1000, "write_log": str(self._writes)}
        self._server = NodeOpcUaServer(folder, tags, secure=True, trusts_everyone=True, **options)
        self._dashboard, self._own_server = f"127.0.0.1:{free_port()}", f"opc.tcp://127.0.0.1:{free_port()}"
        self._token = ""
        self._acknowledged: Callable[[dict], None] | None = None
        self._work: set[asyncio.Task] = set()

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._over = self._loop.create_future()
        self._loop.set_exception_handler(lambda _, context: self._fail(context.get("exception")))
        async with AsyncExitStack() as running:
            for broker in self._brokers.values():
                running.enter_context(broker)
            running.push(self._server)
            await self._start_server()
            config = self._first_config()
            self._storm = storm = Storm(self, self._plan, config)
            broker, subscriber = self._brokers[Target.BROKER], storm.subscriber
            observer = Observer(broker, consumers.SUBSCRIPTIONS, subscriber.hear, subscriber.lose_broker)
            self._observer = running.enter_context(observer)
            await eventually(observer.ready.is_set)
            broker.save()
            await eventually((self._folder / "mosquitto.db").exists)
            self._web = await running.enter_async_context(
                aiohttp.ClientSession(
                    f"http://{self._dashboard}",
                    cookie_jar=aiohttp.CookieJar(unsafe=True),
                    timeout=aiohttp.ClientTimeout(120),
                )
            )
            await self._start_hmi(running)
            self.write_config(config, at_restart=config)
            self.agent.start()
            running.callback(self.agent.kill)
            running.callback(lambda: [task.cancel() for task in self._work])
            self._spawn(self._watch())
            storm.start(_FIRST_START_S)
            try:
                await asyncio.wait_for(self._over, _FIRST_START_S + _MOST_S_A_FAULT * self._plan.faults)
            except TimeoutError:
                self.note(Mishap(self.now_s(), f"time ran out after {storm.struck} faults"))
        self._read_writes()

    def _first_config(self) -> dict:
        state = self._folder / "state"
        add_staff(state)
        (self._folder / "password").write_text(PASSWORD)
        (trusted := state / "pki" / "servers" / "trusted").mkdir(parents=True)
        (trusted / "plant.pem").write_bytes(self._server.certificate_path.read_bytes())
        dcs = {"url": self._server.url, "username": "soak", "password": {"file": "password"}}
        urls = (broker.url for broker in self._brokers.values())
        return site.config(PACE, *urls, self._dashboard, dcs, {"listen": self._own_server, "security": "none"})

    # Time.

    def now_s(self) -> float:
        return time.time() - self.setting.epoch_s

    def after(self, delay_s: float, call: Callable[..., None], *arguments: Any) -> None:
        self._loop.call_later(delay_s, lambda: self._over.done() or call(*arguments))

    def _spawn(self, work: Coroutine, then: Callable[[Any], None] = lambda _: None) -> None:
        def done(task: asyncio.Task) -> None:
            self._work.discard(task)
            if not (task.cancelled() or self._over.done()):
                then(task.result())

        self._work.add(task := asyncio.create_task(work))
        task.add_done_callback(done)

    def _fail(self, error: BaseException | None) -> None:
        if error and not self._over.done():
            self._over.set_exception(error)

    async def _watch(self) -> None:
        """For lags, and for an agent that ends by itself."""
        said = 0
        while True:
            due_s = self.now_s() + 0.05
            await asyncio.sleep(0.05)
            if self.now_s() - due_s > 0.05:
                self.note(Lag(due_s, self.now_s()))
            if waited_s := self.agent.waited_s():
                self.note(Lag(self.now_s() - waited_s, self.now_s(), "agent"))
            if self.agent.process and (code := self.agent.process.poll()) is not None:
                self.note(Mishap(self.now_s(), f"the agent exited with code {code}"))
                self._launch()
            if self._storm.struck >= said + 50:
                said = self._storm.struck
                print(f"{self.now_s():5.0f} s: {said} faults", file=sys.stderr)

    # The plant and its operator.

    def client(self, will: tuple[str, bytes] | None, topic: str | None, hear: Callable[[], None] | None) -> FieldClient:
        return FieldClient(self._brokers[Target.FIELD_BROKER].port, will, topic, hear)

    async def _start_server(self) -> None:
        with self._writes.open("a") as writes:
            print("null", file=writes)
        await self._server.start()
        first = int(self.now_s() / PACE.scan_s)
        times_s = [scan * PACE.scan_s for scan in range(first, first + int(_SERVER_RUNS_S / PACE.scan_s))]
        rows = [(PACE.clock(at_s), PACE.feed(at_s)) for at_s in times_s]
        since_ms = round((self.setting.epoch_s + times_s[0]) * 1000)
        times = {"since_ms": since_ms, "row_ms": PACE.scan_s * 1000, "scan_ms": 25}
        await self._server.ask("follow", {"ids": ["opcua_clock", "feed"], "rows": rows} | times)

    def _read_writes(self) -> None:
        controller = consumers.Controller(self)
        for line in self._writes.read_text().splitlines():
            if write := json.loads(line):
                controller.written(write[0], write[1], write[2] / 1000 - self.setting.epoch_s)
            else:
                controller.restart()

    async def _start_hmi(self, running: AsyncExitStack) -> None:
        settings = {"url": self._own_server, "folder": str(self._folder / "hmi"), "sensors": self.setting.sensors}
        arguments = Path(__file__).with_name("hmi.js"), json.dumps(settings | {"user": _ENGINEER, "password": PASSWORD})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._hmi = await asyncio.create_subprocess_exec("node", *arguments, **pipes)
        running.push_async_callback(self._hmi.wait)
        running.callback(self._hmi.stdin.close)
        self._spawn(self._hear_hmi(), lambda _: self._fail(RuntimeError("the OPC UA client has ended")))

    async def _hear_hmi(self) -> None:
        async for line in self._hmi.stdout:
            if not line.startswith(b"@"):  # The library prints notices of its own.
                continue
            said = json.loads(line[1:])
            from_s, at_s = (said.get(key, 0) / 1000 - self.setting.epoch_s for key in ("from_ms", "at_ms"))
            match said["kind"]:
                case "read":
                    self.note(consumers.result(self, Output.SERVER, at_s, said))
                case "subscription":
                    self.note(consumers.result(self, Output.SUBSCRIPTION, at_s, said))
                case "alarms":
                    states = {tuple(key.split()): state for key, state in said["states"] if state != "normal"}
                    self.note(Shown(Output.SUBSCRIPTION, from_s, at_s, states))
                case "lag":
                    self.note(Lag(from_s, at_s, "station"))
                case "reply":
                    self._acknowledged(said["reply"])

    def write_config(self, config: dict, *, at_restart: dict) -> None:
        self._at_restart = at_restart
        (new := self._folder / "new.yaml").write_text(json.dumps(config))
        new.replace(self.agent.config)

    def command(self, way: str, command: str, arguments: dict, then: Callable[[dict], None]) -> None:
        if way == "OPC UA":
            self._acknowledged = then
            self._hmi.stdin.write(json.dumps(arguments).encode() + b"\n")
        elif way == "dashboard":
            self._spawn(self._act_on_page(command, arguments), then)
        else:
            self._spawn(asyncio.to_thread(self._ask, command, arguments), then)

    def _ask(self, command: str, arguments: dict) -> dict:
        try:
            return {"answer": ask(self.agent.config, command, patience_s=120, **arguments)}
        except InputError as error:
            return {"error": str(error)}
        except Unreachable:
            return {}

    async def _act_on_page(self, command: str, arguments: dict) -> dict:
        act = {"id": uuid.uuid4().hex, "command": command} | arguments
        with suppress(aiohttp.ClientError, TimeoutError):
            for _ in range(2):
                async with self._web.post("/api/act", json=act, headers={"X-Session-Token": self._token}) as response:
                    if response.status != 401:
                        return {"answer": await response.json()} if response.ok else {"error": await response.text()}
                async with self._web.post("/api/sign-in", json={"name": _ENGINEER, "password": PASSWORD}) as response:
                    self._token = (await response.json())["token"]
        return {}

    def get(self, path: str, then: Callable[[str | None], None]) -> None:
        async def get() -> str | None:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self._web.get(path, raise_for_status=True) as response:
                    return await response.text()
            return None

        self._spawn(get(), then)

    def measure(self) -> None:
        if footprint := self.agent.footprint(self.now_s()):
            self.note(footprint)

    def finish(self) -> None:
        async def finish() -> None:
            await self._stop()
            await asyncio.sleep(1)

        self._spawn(finish(), self._over.set_result)

    # Faults.

    def begin(self, fault: Fault, then: Callable[[float], None]) -> None:
        self._spawn(self._begin(fault), then)

    def end(self, fault: Fault, then: Callable[[float], None]) -> None:
        self._spawn(self._end(fault), then)

    async def _begin(self, fault: Fault) -> float:
        began_s = self.now_s()
        match fault.target, fault.kind:
            case target, Kind.FREEZE:
                self._process(target).freeze()
            case Target.DISK, _:
                self.agent.fill_disk(True)
            case Target.AGENT, Kind.STOP:
                await self._stop()
            case Target.SERVER, Kind.KILL:
                await self._server.kill()
            case Target.SERVER, Kind.BAD:
                await self._server.ask("disown", {"opcua_clock": _SENSOR_FAILURE})
            case Target.SERVER, _:
                await self._server.ask("silence_subscriptions")
            case target, _:
                self._process(target).kill()
                if target is Target.BROKER:
                    await eventually(lambda: not self._observer.ready.is_set())
        # A freeze holds up only what was made before it had struck.
        return self.now_s() if fault.kind is Kind.FREEZE else began_s

    async def _end(self, fault: Fault) -> float:
        match fault.target, fault.kind:
            case target, Kind.FREEZE:
                self._process(target).thaw()
            case Target.DISK, _:
                self.agent.fill_disk(False)
            case Target.AGENT, _:
                self._launch()
            case Target.SERVER, Kind.KILL:
                await self._start_server()
            case Target.SERVER, _:
                await self._server.ask("disown", {})
            case target, _:
                await asyncio.to_thread(self._brokers[target].start)
                # Until then the broker holds the observer's messages in memory, and must not be killed again.
                await eventually(lambda: target is Target.FIELD_BROKER or self._observer.ready.is_set())
        return self.now_s()

    def _process(self, target: Target) -> Any:
        return {Target.SERVER: self._server, Target.AGENT: self.agent, **self._brokers}[target]

    def _launch(self) -> None:
        self.write_config(self._at_restart, at_restart=self._at_restart)
        self.agent.start()

    async def _stop(self) -> None:
        process, self.agent.process = self.agent.process, None
        process.terminate()
        try:
            # Until its imports are done, the signal ends it.
            if (code := await asyncio.to_thread(process.wait, 90)) not in (0, -signal.SIGTERM):
                self.note(Mishap(self.now_s(), f"the agent stopped with code {code}"))
        except subprocess.TimeoutExpired:
            self.note(Mishap(self.now_s(), "the agent did not stop"))
        finally:
            process.kill()
