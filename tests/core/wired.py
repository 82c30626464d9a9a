"""Several of the made-up plants behind a sampler, with links to lose and tags to break."""

from dataclasses import replace

from edge_agent.core.alarms.alarm import AlarmState
from edge_agent.core.engine import Engine
from edge_agent.core.sampler import Sampler, TagRule
from edge_agent.core.settings import RunningWhen
from edge_agent.durations import SECOND_NS
from edge_agent.tags import LinkStatus, Quality, Reading
from tests.core.plant import INPUTS, history, moment, settings


class Wired:
    """Tags are named as `a.feed`. They come from "dcs", but for those that are `elsewhere`, on "plc"."""

    def __init__(self, names, elsewhere=(), seconds=2000, watches_motor=False):
        self.settings = [
            settings(name=name, hard_sensor=f"{name}.flow", input_tags={tag: f"{name}.{tag}" for tag in INPUTS})
            for name in names
        ]
        if watches_motor:
            self.settings = [replace(one, running_when=RunningWhen(f"{one.name}.motor", 0.5)) for one in self.settings]
        self.engine = Engine(self.settings)
        self._rules = [
            TagRule(f"{name}.{tag}", "plc" if tag in elsewhere else "dcs")
            for name in names
            for tag in (*INPUTS, "flow", "motor")
        ]
        self.sampler = Sampler(self._rules)
        self._columns = {tag: values.tolist() for tag, values in history(seconds).items()}
        self.down, self.dead, self.gains = set(), set(), {}
        self.second = 0
        self._alarms = []

    def tick(self, sampled_ns=0):
        for link in ("dcs", "plc"):
            self.sampler.link(LinkStatus.down(link, "refused") if link in self.down else LinkStatus(link, 2**62))
        for rule in self._rules:
            tag = rule.tag
            value = self._columns[tag.partition(".")[2]][self.second] * self.gains.get(tag, 1)
            broken = tag in self.dead
            self.sampler.take(Reading.bad(tag, "is broken", 0) if broken else Reading(tag, value, Quality.GOOD, 0))
        self.second += 1
        return self.engine.step(self.sampler.frame_at(sampled_ns, *moment(self.second), SECOND_NS))

    def run(self, seconds):
        for _ in range(seconds):
            self._alarms += self.tick().alarms
        return self

    def take_alarms(self):
        taken, self._alarms = self._alarms, []
        return taken

    def standing(self):
        return [alarm for alarm in self.engine.alarms() if alarm.state is not AlarmState.NORMAL]
