"""The config as a whole, composed of the agent's own sections and the plugins'."""

import re
from collections.abc import Callable, Hashable, Iterable
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, Union, get_origin

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, create_model

from edge_agent.config.sensor import Sensor
from edge_agent.core.result import PROCESS, UNKNOWN
from edge_agent.durations import SECOND_NS, format_duration
from edge_agent.phrases import one_of
from edge_agent.plugins import registered
from edge_agent.sections import ConfigPath, Connection, DurationNs, Section, Tag

_Own = TypeVar("_Own", bound=Section)

_CONNECTIONS = tuple(plugin.connection for plugin in registered() if plugin.connection)
_TAGS = tuple(kind for plugin in registered() for kind in plugin.tags)
_CONNECTION_KINDS = {scheme: kind for kind in _CONNECTIONS for scheme in kind.SCHEMES}
_TAG_KINDS = {key: kind for kind in _TAGS for key in kind.KEYS}
if TYPE_CHECKING:
    _AnyConnection = Connection
    _AnyTag = Tag
else:
    _AnyConnection, _AnyTag = Union[_CONNECTIONS], Union[_TAGS]  # noqa: UP007


def connection_kind(written: Any) -> type[Connection]:
    if not isinstance(written, dict) or not isinstance(written.get("url"), str):
        raise ValueError('a connection needs a "url", as in {url: "opc.tcp://10.0.0.5:4840"}.')
    if kind := _CONNECTION_KINDS.get(written["url"].strip().lower().partition(":")[0]):
        return kind
    raise ValueError(f'its "url" must begin with {one_of([f"{scheme}://" for scheme in _CONNECTION_KINDS])}.')


def tag_kind(written: Any) -> type[Tag]:
    if isinstance(written, dict):
        for key, kind in _TAG_KINDS.items():
            if key in written:
                return kind
        for key in list(written)[:10]:
            if close := get_close_matches(key.lower(), _TAG_KINDS, n=1):
                return _TAG_KINDS[close[0]]
    raise ValueError(f'a tag needs "from" and one of {one_of([kind.WRITTEN for kind in _TAGS])}.')


def _by_kind(kind_of: Callable[[Any], type[Section]], kinds: object) -> PlainValidator:
    def validate(written: Any, info: ValidationInfo) -> Section:
        return kind_of(written).model_validate(written, context=info.context)

    return PlainValidator(validate, json_schema_input_type=kinds)


def _with_keys_of(parts: Iterable[type[Section] | None]) -> Callable[[type[_Own]], type[_Own]]:
    """Adds the plugins' keys to a section: single blocks first, then those that hold a block for each name."""
    fields = [item for part in parts if part for item in part.model_fields.items()]
    fields.sort(key=lambda item: item[1].default_factory is dict)
    added: dict[str, Any] = {key: (field.annotation, field) for key, field in fields}
    return lambda own: create_model(own.__name__, __base__=own, __doc__=own.__doc__, **added)


def as_name(text: str) -> str:
    """The nearest thing to `text` that may name an agent, a connection or a sensor."""
    return re.sub(r"[^\w-]+", "_", text).strip("_")[:64] or "unnamed"


def _name(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise ValueError(
            "this name goes into topics and node ids, so it holds up to 64 letters, digits, _ and -."
            f' Write "{as_name(name)}".'
        )
    return name


def _tag_name(name: str) -> str:
    if name in (PROCESS, UNKNOWN):
        raise ValueError(f'as a suspect, "{name}" has a meaning of its own. Rename the tag, and map it with "inputs".')
    if not 0 < len(name) <= 1000:
        raise ValueError("a tag's name has between 1 and 1,000 characters.")
    return name


_Name = Annotated[str, AfterValidator(_name)]
_TagName = Annotated[str, AfterValidator(_tag_name)]


@_with_keys_of(plugin.publish for plugin in registered())
class Publish(Section):
    """Where results go. Nothing listens unless it is named here."""


@_with_keys_of(plugin.sections for plugin in registered())
class Config(Section):
    """An edge-agent config. Paths are relative to the file."""

    name: _Name = "edge-agent"
    """This agent's name in topics, client ids and its certificate. By default, the config file's name."""
    state_dir: ConfigPath = Field(Path("state"), validate_default=True)
    """The folder that this agent alone writes to: state, certificates, stored results and the audit log."""
    checkpoint_every_ns: DurationNs = Field(10 * SECOND_NS, alias="checkpoint_every")
    """How often the sensors' state is saved; less often if it is large. Alarms and actions are saved at once."""
    connections: dict[_Name, Annotated[_AnyConnection, _by_kind(connection_kind, _AnyConnection)]] = Field(
        default_factory=dict
    )
    """The plant's servers and brokers, by a name of your choice."""
    tags: dict[_TagName, Annotated[_AnyTag, _by_kind(tag_kind, _AnyTag)]] = Field(default_factory=dict)
    """Where each tag is read. A model's input reads the tag of the same name."""
    sensors: dict[_Name, Sensor]
    """The soft sensors, by name."""
    for_each: None = None  # It is written out before the rest is validated, and `json_schema` gives its form.
    """Templates, each of which makes tags and sensors for many units."""
    publish: Publish = Publish()

    @property
    def keeps_history(self) -> bool:
        return any(plugin.keeps_history(self) for plugin in registered())

    def tags_on(self, connection: str) -> dict[str, Any]:
        """All of the connection's own kind, once the config has been checked."""
        return {name: self.tags[name] for name in self._tag_names.get(connection, ())}

    @cached_property
    def _tag_names(self) -> dict[str, list[str]]:
        """By connection, of which a fleet may have one for each unit."""
        names: dict[str, list[str]] = {}
        for name, tag in self.tags.items():
            names.setdefault(tag.connection, []).append(name)
        return names

    def server_of(self, connection: str) -> Hashable:
        return self.connections[connection].server if connection in self.connections else connection


# The collections whose entries have names of the user's choice, and so can be made by a template.
NAMED_ENTRIES = (
    *((key,) for key, field in Config.model_fields.items() if get_origin(field.annotation) is dict),
    *(("publish", key) for key, field in Publish.model_fields.items() if get_origin(field.annotation) is dict),
)
TEMPLATE_KEYS = ("unit", "except")


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        for setting in section.get("properties", {}).values():
            default = setting.pop("default", None)
            if type(default) is int and setting.get("examples") == ["10s"]:
                setting["default"] = format_duration(default)
            elif default is not None and not isinstance(default, dict) and "examples" not in setting:
                setting["default"] = default
    del schema["properties"]["name"]["default"]
    _add_templates(schema)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "edge-agent config"}


def _add_templates(schema: dict[str, Any]) -> None:
    definitions, text = schema["$defs"], {"type": ["string", "number"]}

    def templated(part: Any) -> Any:
        """In a template a number, a switch or a choice may be a placeholder."""
        if not isinstance(part, dict):
            return [*map(templated, part)] if isinstance(part, list) else part
        if name := part.get("$ref", "").rpartition("/")[2]:
            definitions[f"{name}Template"] = templated(definitions[name])
            return part | {"$ref": f"{part['$ref']}Template"}
        if "enum" in part or part.get("type") in ("number", "integer", "boolean"):
            return {"anyOf": [part, {"type": "string", "pattern": "[{]"}]}
        return {key: templated(inner) for key, inner in part.items()}

    def block(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "additionalProperties": False}

    def by_name(entry: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": entry}

    made: dict[str, Any] = {"publish": block({})}
    for *above, key in NAMED_ENTRIES:
        source, target = (definitions["Publish"], made["publish"]["properties"]) if above else (schema, made)
        target[key] = templated(source["properties"][key])
    units = {
        "description": "What {unit} stands for: [a, b], 1..6, or with more placeholders, {a: {plc: 11}, b: {plc: 12}}.",
        "anyOf": [{"type": "array", "items": text, "minItems": 1}, {"type": "string"}, by_name(by_name({}))],
    }
    exceptions = by_name(block({key: {"type": "object"} for key in made}))
    exceptions["description"] = "By unit: the settings in which it differs from the template. `null` removes one."
    template = block({"unit": units, **made, "except": exceptions}) | {"required": ["unit"]}
    schema["properties"]["for_each"] |= {"type": "array", "items": template}
    schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["for_each"]}]
