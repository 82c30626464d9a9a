"""Settings for reading from, and writing to, a plant's OPC UA server."""

import re
from base64 import b64decode
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import SplitResult, urlsplit
from uuid import UUID

from pydantic import AfterValidator, Field, field_validator, model_validator

from edge_agent.sections import Connection, DurationNs, Scale, Secret, Section, Tag

Security = Literal["sign-and-encrypt", "sign", "none"]
Policy = Literal["Aes256Sha256RsaPss", "Aes128Sha256RsaOaep", "Basic256Sha256"]

_NODE = re.compile(r"(?:nsu=(?P<uri>.+?);|ns=(?P<index>[0-9]{1,5});)?(?P<kind>[isgb])=(?P<name>.+)", re.DOTALL)


class NodeAddress(NamedTuple):
    """A node id as written, before a server has said which index its namespace has today."""

    namespace: str | int
    identifier: int | str | UUID | bytes

    @classmethod
    @lru_cache(256)  # A config's checks compare each hard sensor with each of its inputs.
    def parse(cls, written: str) -> "NodeAddress":
        try:
            if not (match := _NODE.fullmatch(written)) or not written.isprintable():
                raise ValueError
            name = match["name"]
            identifier: int | str | UUID | bytes = name
            if match["kind"] == "i":
                identifier = int(name)
                if not 0 <= identifier < 2**32:
                    raise ValueError
            elif match["kind"] == "g":
                identifier = UUID(name)
            elif match["kind"] == "b":
                identifier = b64decode(name, validate=True)
        except ValueError:
            raise ValueError(
                f'"{written}" is not a node id. Write it as "nsu=urn:plant;s=MillA.AirFlow" or "nsu=urn:plant;i=1042";'
                " `edge-agent browse` prints them."
            ) from None
        return cls(match["uri"] or int(match["index"] or 0), identifier)

    @property
    def may_move(self) -> bool:
        """The standard fixes namespaces 0 and 1. A server may renumber the others at any restart."""
        return isinstance(self.namespace, int) and self.namespace > 1


def split_address(written: str) -> SplitResult:
    """The parts of an opc.tcp:// address, which may lack a port. Raises ValueError."""
    parts = urlsplit(written.strip())
    if parts.scheme != "opc.tcp" or not parts.hostname or parts.port == 0 or " " in parts.netloc:
        raise ValueError
    parts.hostname.encode("idna")
    return parts


def _node(written: str) -> str:
    NodeAddress.parse(written.strip())
    return written.strip()


def _written_node(written: str) -> str:
    if NodeAddress.parse(written).may_move:
        raise ValueError(
            "a node that is written to is named by its namespace URI (nsu=…), since an index can come to mean"
            " another node. `edge-agent browse` prints that form."
        )
    return written


Node = Annotated[str, Field(max_length=4096), AfterValidator(_node)]
WrittenNode = Annotated[Node, AfterValidator(_written_node)]


class OpcUaConnection(Connection):
    """A plant's OPC UA server."""

    CALLED = "an OPC UA"
    SCHEMES = ("opc.tcp",)

    url: str
    """Such as opc.tcp://10.0.0.5:4840. It is used as written, whatever host name the server advertises."""
    security: Security = "sign-and-encrypt"
    """Never lowered: a server that does not offer it is refused."""
    policy: Policy | None = None
    """Left out, the strongest that the server offers."""
    username: str | None = Field(None, min_length=1)
    """Left out, the session is anonymous."""
    password: Secret | None = None
    sampling_ns: DurationNs | None = Field(None, alias="sampling")
    """How often the server looks at each tag. Left out, a quarter of the shortest period, and 1s at most."""
    link_timeout_ns: DurationNs | None = Field(None, alias="link_timeout")
    """How long the server may be silent before its tags are bad. Left out, the shortest period, within 1.2s to 5s."""

    @field_validator("url")
    @classmethod
    def _address(cls, url: str) -> str:
        if "@" in url:
            raise ValueError("a user name or password does not go in the URL. Use `username` and `password`.")
        try:
            parts = split_address(url)
        except ValueError:
            raise ValueError(f'"{url}" is not an OPC UA address. Write it as opc.tcp://10.0.0.5:4840.') from None
        return parts._replace(netloc=parts.netloc if parts.port else f"{parts.netloc.rstrip(':')}:4840").geturl()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` go together. Give both or neither.")
        if self.policy and self.security == "none":
            raise ValueError("`policy` has no effect with `security: none`. Remove one of them.")
        return self


class OpcUaTag(Tag):
    """A variable on an OPC UA server."""

    KEYS = ("node",)
    WRITTEN = '"node" (OPC UA)'
    FIX = "Check the instrument, or find the right node with `edge-agent browse`."
    FIRST_READING_TELLS = True

    connection: str = Field(alias="from")
    """The name of an OPC UA connection."""
    node: Node
    """Such as "nsu=urn:plant;s=MillA.AirFlow", as `edge-agent browse` prints it."""
    scale: Scale = 1.0
    """The server's number is multiplied by this, to give the unit that the model was trained in."""
    offset: float = 0.0
    """Added after `scale`."""
    stale_after_ns: DurationNs | None = Field(None, alias="stale_after")
    """Bad when neither value nor timestamp has changed for this long. Left out, a steady tag lives with its link."""

    def holds_for_ns(self, period_ns: int) -> int | None:
        return self.stale_after_ns

    @property
    def scaling(self) -> tuple[float, float]:
        return self.scale, self.offset

    def reads_as(self, other: Self) -> bool:
        ours, theirs = NodeAddress.parse(self.node), NodeAddress.parse(other.node)
        undecided = type(ours.namespace) is not type(theirs.namespace)  # An index may mean any URI.
        return ours.identifier == theirs.identifier and (undecided or ours.namespace == theirs.namespace)


class WrittenValue(Section):
    """A node that takes a number. One outside the limits is not written, and its quality is bad."""

    node: WrittenNode
    min: float
    max: float
    scale: float = Field(1.0, gt=0)
    """The number is multiplied by this once it has passed the limits: 10 writes tenths to an integer node."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max:
            raise ValueError("`min` must be below `max`.")
        return self


# The key of each number that can be written, and that of its quality.
WRITTEN_QUALITIES = {"value": "quality"} | {key: f"{key}_quality" for key in ("best", "corrected", "gain", "due")}


class WriteBack(Section):
    """The nodes on a plant's server that one soft sensor is written to."""

    connection: str = Field(alias="to")
    """The name of an OPC UA connection."""
    value: WrittenValue | None = None
    """The estimate."""
    quality: WrittenNode | None = None
    """Takes 0 good, 1 uncertain or 2 bad; a Boolean node is true only while good."""
    alarm: WrittenNode | None = None
    """True, or 1, while the drift alarm stands."""
    heartbeat: WrittenNode | None = None
    """Changes at every tick. The DCS must stop using all these numbers when it stands still."""
    best: WrittenValue | None = None
    best_quality: WrittenNode | None = None
    corrected: WrittenValue | None = None
    corrected_quality: WrittenNode | None = None
    gain: WrittenValue | None = None
    gain_quality: WrittenNode | None = None
    """Good while there is a gain, and otherwise bad."""
    due: WrittenValue | None = None
    """The hours until the drift reaches its limit; negative once it has."""
    due_quality: WrittenNode | None = None
    """Good while there is a clear trend, and otherwise bad."""

    @property
    def numbers(self) -> dict[str, WrittenValue]:
        """Those that are set, by key."""
        return {key: number for key in WRITTEN_QUALITIES if (number := getattr(self, key))}

    @property
    def nodes(self) -> dict[str, str]:
        """Those that are set, by key."""
        others = {key: getattr(self, key) for key in (*WRITTEN_QUALITIES.values(), "alarm", "heartbeat")}
        nodes = {key: number.node for key, number in self.numbers.items()} | others
        return {key: node for key, node in nodes.items() if node}

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if not self.nodes:
            raise ValueError("name at least one node, such as `value`, `quality`, `alarm` or `heartbeat`.")
        for key in self.numbers:
            if not self.heartbeat:
                raise ValueError(
                    f"`{key}` needs a `heartbeat` node. Without one the DCS cannot tell a live number from the last"
                    " one before a failure."
                )
            if key != "value" and WRITTEN_QUALITIES[key] not in self.nodes:
                raise ValueError(
                    f"`{key}` needs a `{WRITTEN_QUALITIES[key]}` node. The heartbeat goes on while there is no"
                    f" good `{key}`, and its node then keeps the last number."
                )
        if len(set(self.nodes.values())) < len(self.nodes):
            raise ValueError("two of these name the same node. Give each its own.")
        return self
