"""What only the sensors that one line of a template made can tell of each other."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from edge_agent.config.document import Block
from edge_agent.core.settings import SensorSettings
from edge_agent.plugin import Faults


class TemplateSensors:
    def __init__(self, root: Block, sensors: Iterable[SensorSettings]) -> None:
        self._root = root
        self._inputs: dict[int, set[str]] = defaultdict(set)  # Both are by the template's line.
        self._units: dict[int, set[str]] = defaultdict(set)
        for sensor in sensors:
            if unit := self._unit("sensors", sensor.name):
                self._inputs[self._line(sensor)].update(_inputs_of(sensor))
                self._units[self._line(sensor)].add(unit)

    def inputs(self, sensor: SensorSettings) -> Collection[str]:
        """Those of all its sisters' models."""
        return self._inputs[self._line(sensor)] if self._unit("sensors", sensor.name) else ()

    def faults(self, sensor: SensorSettings) -> Faults:
        """A model that is shared or copied would go on reading the unit that it was trained on."""
        if not (own := self._unit("sensors", sensor.name)):
            return
        for name in _inputs_of(sensor):
            unit = self._unit("tags", tag := sensor.tag_of(name))
            if unit != own and unit in self._units[self._line(sensor)] and name not in sensor.input_tags:
                yield (
                    ("sensors", sensor.name, "model"),
                    f'the input "{name}" would read "{tag}", a tag of unit {unit}. Check the model\'s file, or give'
                    ' this input\'s tag under "inputs", with {unit} in it unless that one is meant.',
                )
                return

    def _line(self, sensor: SensorSettings) -> int:
        line: int = self._root["sensors"].lines[sensor.name]
        return line

    def _unit(self, collection: str, name: str) -> str | None:
        entries = self._root.get(collection)
        return getattr(entries.get(name), "unit", None) if isinstance(entries, Block) else None


def _inputs_of(sensor: SensorSettings) -> tuple[str, ...]:
    return *sensor.model.inputs, *(sensor.shadow.inputs if sensor.shadow else ())
