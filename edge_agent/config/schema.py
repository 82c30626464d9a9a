"""The config as a whole, composed of each protocol's sections."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo

from edge_agent.config.fields import ConfigPath, DurationNs, Section
from edge_agent.config.mqtt import SCHEMES, MqttConnection, MqttPublish, MqttTag, SparkplugPublish, SparkplugTag
from edge_agent.config.opcua import OpcUaConnection, OpcUaTag, WriteBack
from edge_agent.config.opcua_server import OpcUaServer
from edge_agent.config.recorder import Recording
from edge_agent.config.sensor import Sensor
from edge_agent.config.web import Dashboard
from edge_agent.core.result import PROCESS, UNKNOWN
from edge_agent.durations import SECOND_NS, format_duration

Connection = OpcUaConnection | MqttConnection
Tag = OpcUaTag | MqttTag | SparkplugTag

_TAG_KINDS: dict[str, type[Tag]] = {
    "node": OpcUaTag,
    "topic": MqttTag,
    "sparkplug": SparkplugTag,
    "metric": SparkplugTag,
}


def connection_kind(written: Any) -> type[Connection]:
    if not isinstance(written, dict) or not isinstance(written.get("url"), str):
        raise ValueError('a connection needs a "url", as in {url: "opc.tcp://10.0.0.5:4840"}.')
    scheme = written["url"].strip().lower().partition(":")[0]
    if scheme in SCHEMES:
        return MqttConnection
    if scheme == "opc.tcp":
        return OpcUaConnection
    raise ValueError('its "url" must begin with opc.tcp://, mqtt:// or mqtts://.')


def tag_kind(written: Any) -> type[Tag]:
    if isinstance(written, dict):
        for key, kind in _TAG_KINDS.items():
            if key in written:
                return kind
        for key in list(written)[:10]:
            if close := get_close_matches(key.lower(), _TAG_KINDS, n=1):
                return _TAG_KINDS[close[0]]
    raise ValueError('a tag needs "from" and one of "node" (OPC UA), "topic" (MQTT) or "sparkplug" with "metric".')


def _connection(written: Any, info: ValidationInfo) -> Connection:
    return connection_kind(written).model_validate(written, context=info.context)


def _tag(written: Any, info: ValidationInfo) -> Tag:
    return tag_kind(written).model_validate(written, context=info.context)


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


class Publish(Section):
    """Where results go. Nothing listens unless it is named here."""

    opcua_server: OpcUaServer | None = None
    mqtt: MqttPublish | None = None
    sparkplug: SparkplugPublish | None = None
    dashboard: Dashboard | None = None
    write_back: dict[str, WriteBack] = Field(default_factory=dict)
    """By sensor: the nodes on the plant's own server that it is written to."""


class Config(Section):
    """An edge-agent config. Paths are relative to the file."""

    name: _Name = "edge-agent"
    """This agent's name in topics, client ids and its certificate. By default, the config file's name."""
    state_dir: ConfigPath = Field(Path("state"), validate_default=True)
    """The folder that this agent alone writes to: state, certificates, stored results and the audit log."""
    checkpoint_every_ns: DurationNs = Field(10 * SECOND_NS, alias="checkpoint_every")
    """How often the sensors' state is saved. Alarm changes and operators' actions are saved at once."""
    connections: dict[_Name, Annotated[Connection, PlainValidator(_connection, json_schema_input_type=Connection)]] = (
        Field(default_factory=dict)
    )
    """The plant's servers and brokers, by a name of your choice."""
    tags: dict[_TagName, Annotated[Tag, PlainValidator(_tag, json_schema_input_type=Tag)]] = Field(default_factory=dict)
    """Where each tag is read. A model's input reads the tag of the same name."""
    sensors: dict[_Name, Sensor]
    """The soft sensors, by name."""
    publish: Publish = Publish()
    recorder: Recording = Recording.model_validate({})


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        for setting in section.get("properties", {}).values():
            default = setting.pop("default", None)
            if type(default) is int and setting.get("type") == "string":
                setting["default"] = format_duration(default)
            elif default is not None and not isinstance(default, dict):
                setting["default"] = default
    del schema["properties"]["name"]["default"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "edge-agent config"}
