"""What no section can see alone: that names refer to something, and that each model fits its sensor."""

import json
from collections.abc import Collection, Mapping
from itertools import count

from edge_agent.config.document import Place
from edge_agent.config.explanations import MOST_SUGGESTIONS
from edge_agent.config.schema import Config
from edge_agent.core.model.model import Model
from edge_agent.core.settings import OTHER_INPUTS, SensorSettings
from edge_agent.durations import format_duration
from edge_agent.errors import did_you_mean
from edge_agent.plugin import Faults
from edge_agent.plugins import plugin_of, registered
from edge_agent.sections import Connection


class Checks:
    """`declared` has the names written under connections, tags and sensors, also those with a fault of their own.

    Unless `live`, tags are the columns of a history file and need not be declared.
    """

    def __init__(self, config: Config, declared: Mapping[str, Collection[str]] | None = None, *, live: bool = True):
        self._config = config
        self._declared = declared or {"connections": config.connections, "tags": config.tags, "sensors": config.sensors}
        self._live = live
        self._suggestions = count()

    def references(self) -> Faults:
        config = self._config
        if not self._declared["sensors"]:
            yield ("sensors",), 'there is none. Add one, as in "mill_a_air: {model: mill_a.npz}".'
        if not self._live:
            return
        kinds = {tag: plugin.connection for plugin in registered() if plugin.connection for tag in plugin.tags}
        for name, tag in config.tags.items():
            yield from self.connection(("tags", name, "from"), tag.connection, kinds[type(tag)])
        for name, sensor in config.sensors.items():
            if sensor.hard_sensor is not None:
                yield from self._tag(("sensors", name, "hard_sensor"), sensor.hard_sensor)
            for key, user in (("running_when", sensor.running_when), ("reference", sensor.reference)):
                if user:
                    yield from self._tag(("sensors", name, key, "tag"), user.tag)
            for model_input, tag_name in sensor.inputs.items():
                if model_input != OTHER_INPUTS:
                    yield from self._tag(("sensors", name, "inputs", model_input), tag_name)
        for plugin in registered():
            yield from plugin.check_config(config, self)

    def fit(self, sensor: SensorSettings, sisters_inputs: Collection[str] = ()) -> Faults:
        """The sensor against its model and its shadow. A template may name inputs that only other units' models use."""
        here = ("sensors", sensor.name)
        models = {"model": sensor.model} | ({"shadow": sensor.shadow} if sensor.shadow else {})
        inputs = [name for model in models.values() for name in model.inputs]
        for key, model in models.items():
            yield from self._inputs(sensor, key, model)
        for name in sensor.input_tags:
            if name not in (OTHER_INPUTS, *inputs) and name not in sisters_inputs:
                yield (*here, "inputs", name), f"the model has no such input. {self._suggest(name, inputs)}"
        watched = [*map(sensor.tag_of, inputs), sensor.hard_sensor or ""]
        for tag in sensor.frozen_after_ns:
            if tag not in watched and self._config.sensors[sensor.name].input_on(tag) not in sisters_inputs:
                fix = self._suggest(tag, list(filter(None, watched)))
                yield (*here, "frozen_after", tag), f"this is neither an input nor the hard sensor. {fix}"
        if sensor.hard_sensor is None and (sensor.tolerance or sensor.on_delay_ns):
            yield (*here, "drift"), f'there is nothing to watch. Add "hard_sensor: {sensor.model.target}".'
        if sensor.reference and sensor.hard_sensor and self._same(sensor.reference.tag, sensor.hard_sensor):
            yield (
                (*here, "reference"),
                "this is the hard sensor. The estimate would follow its drift. Name a lab or manual tag.",
            )
        if sensor.shadow:
            yield from _comparable(sensor.model, sensor.shadow, (*here, "shadow"))

    def quantity(self, sensor: SensorSettings) -> Faults:
        """A target or unit that is written must be that of the model, or of the shadow that is to follow it."""
        written, models = self._config.sensors[sensor.name], filter(None, (sensor.model, sensor.shadow))
        targets, units = zip(*((model.target, model.units.get(model.target)) for model in models), strict=True)
        for key, wanted, found in (("target", written.target, targets), ("unit", written.unit, units)):
            if wanted is not None and wanted not in found and found[0]:
                yield (
                    ("sensors", sensor.name, key),
                    f'the model\'s {key} is "{found[0]}". Check that it is the right model file, or correct this.',
                )

    def change(self, name: str, old: Model, new: Model) -> str | None:
        """Why one model may not follow another, if so: its numbers would be taken for the old quantity."""
        written, missing = self._config.sensors[name], []
        # A model that is retrained from the recorder has the tag's name as its target.
        if new.target not in (
            old.target,
            written.target,
            written.hard_sensor,
            written.reference and written.reference.tag,
        ):
            missing.append(f"target: {json.dumps(new.target, ensure_ascii=False)}")
        if not new.measures_as(old) and (unit := new.units[new.target]) != written.unit:
            missing.append(f"unit: {json.dumps(unit, ensure_ascii=False)}")
        if not missing:
            return None
        return (
            f'"{name}" estimates {_quantity(old)}, and the model {new.id} estimates {_quantity(new)}. Check that it is'
            f" the right file. If the change is meant, add {{{', '.join(missing)}}} to the sensor, and reload."
        )

    def _inputs(self, sensor: SensorSettings, key: str, model: Model) -> Faults:
        for name, tag in zip(model.inputs, sensor.tags_of(model), strict=True):
            if sensor.hard_sensor is not None and self._same(tag, sensor.hard_sensor):
                how = "" if tag == sensor.hard_sensor else f' (the tag "{tag}" reads the same signal)'
                yield (
                    ("sensors", sensor.name, "hard_sensor"),
                    f'"{sensor.hard_sensor}" is also the {key}\'s input "{name}"{how}, so the estimate would follow'
                    " its drift. Correct the tag, or train the model without that input.",
                )
            elif self._live and name not in sensor.input_tags and tag not in self._declared["tags"]:
                guess = self._suggest(tag, self._declared["tags"], only_close=True)
                lacks = "has no tag" if tag == name else f'has no tag "{tag}"'
                yield (
                    ("sensors", sensor.name, key),
                    f'the input "{name}" {lacks}. {guess}Add it under "tags", or give its tag under "inputs".',
                )

    def connection(self, place: Place, name: str, kind: type[Connection]) -> Faults:
        connection = self._config.connections.get(name)
        if name not in self._declared["connections"]:
            yield place, f'there is no connection "{name}". {self._suggest(name, self._declared["connections"])}'
        elif connection and not isinstance(connection, kind):
            fix = f'Give the tag a "{plugin_of(connection).tags[0].KEYS[0]}", or name' if place[0] == "tags" else "Name"
            yield place, f'"{name}" is {connection.CALLED} connection. {fix} {kind.CALLED} one.'

    def sensor(self, place: Place, name: str) -> Faults:
        if name not in self._declared["sensors"]:
            yield place, f"there is no such sensor. {self._suggest(name, self._declared['sensors'])}"

    def _tag(self, place: Place, name: str) -> Faults:
        if name not in self._declared["tags"]:
            yield place, f'there is no tag "{name}". {self._suggest(name, self._declared["tags"])}'

    def _suggest(self, name: str, known: Collection[str], *, only_close: bool = False) -> str:
        # A search of 10,000 names takes a good part of a second.
        if next(self._suggestions) >= (MOST_SUGGESTIONS if len(known) < 500 else 3):
            return ""
        sentence = did_you_mean(name, known)
        if only_close:
            return f"{sentence} " if sentence.endswith("?") else ""
        return sentence

    def _same(self, one: str, other: str) -> bool:
        """Whether two tags read one signal, as far as can be told without asking a server."""
        config = self._config
        if one == other or not (first := config.tags.get(one)) or not (second := config.tags.get(other)):
            return one == other
        alike = type(first) is type(second) and first.reads_as(second)
        return alike and config.server_of(first.connection) == config.server_of(second.connection)


def _quantity(model: Model) -> str:
    return f"{model.target} in {unit}" if (unit := model.units.get(model.target)) else model.target


def _comparable(model: Model, shadow: Model, place: Place) -> Faults:
    if shadow.period_ns != model.period_ns:
        period = format_duration(model.period_ns)
        yield (
            place,
            f"its period is {format_duration(shadow.period_ns)} and the model's is {period}."
            f" Train it with --period {period}, or run it as a sensor of its own.",
        )
    if not shadow.measures_as(model):
        unit, shadow_unit = model.units[model.target], shadow.units[shadow.target]
        yield place, f"it estimates in {shadow_unit} and the model in {unit}. Train both in one unit."
