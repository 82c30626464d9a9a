"""Settings for the dashboard, `/metrics` and `/healthz`."""

import re
from ipaddress import IPv4Address, IPv6Address
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from edge_agent.durations import HOUR_NS, MINUTE_NS
from edge_agent.sections import ConfigPath, DurationNs, Section

_NAME = r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,10}"
_ADDRESS = re.compile(
    rf"(?:http://|(?P<tls>https://))?(?:(?:(?P<host>{_NAME}|\[[0-9a-f:.]+\]))?:)?(?P<port>[0-9]{{1,5}})/?"
)

Part = Literal["pages", "metrics"]


class Dashboard(Section):
    """The pages, /metrics and /healthz. It is read-only until `edge-agent user` adds a user."""

    listen: str = "127.0.0.1:8080"
    """Only this machine can reach 127.0.0.1. The host 0.0.0.0 means all its networks. https:// before it means TLS."""
    hosts: tuple[str, ...] = ()
    """DNS names by which browsers reach it. IP addresses, localhost and this machine's own name always work."""
    certificate: ConfigPath | None = None
    """The plant's PEM certificate for https://, with its chain. Left out, the agent makes its own."""
    key: ConfigPath | None = None
    """Its unencrypted PEM key, if that is in another file."""
    anonymous: tuple[Part, ...] = ()
    """What can be read without signing in, once there are users."""
    session_ns: DurationNs = Field(13 * HOUR_NS, alias="session")
    """How long a sign-in lasts. The default outlasts a shift."""

    @property
    def tls(self) -> bool:
        return self.listen.startswith("https://")

    @property
    def url(self) -> str:
        return f"{'' if self.tls else 'http://'}{self.listen}/"

    @property
    def is_local(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")

    @property
    def host(self) -> str:
        return self.listen.removeprefix("https://").rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])

    @field_validator("listen")
    @classmethod
    def _address(cls, listen: str) -> str:
        written = _ADDRESS.fullmatch(listen.strip().lower())
        try:
            if not written or not 0 < int(written["port"]) < 2**16:
                raise ValueError
            host = written["host"] or "127.0.0.1"
            if host.startswith("["):
                IPv6Address(host[1:-1])
            elif host.replace(".", "").isdigit():
                IPv4Address(host)
        except ValueError:
            raise ValueError(
                f'"{listen}" is not an address to listen on. Write a host and a port, as 127.0.0.1:8080.'
            ) from None
        return f"{written['tls'] or ''}{host}:{int(written['port'])}"

    @field_validator("hosts")
    @classmethod
    def _names(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(host.strip().lower().removesuffix(".") for host in hosts)
        for name in names:
            if not re.fullmatch(_NAME, name):
                raise ValueError(f'"{name}" is not a host name. Write the name alone, as unit3.plant.example.')
        return names

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.certificate and not self.tls:
            raise ValueError("a certificate needs TLS. Begin `listen` with https://.")
        if self.key and not self.certificate:
            raise ValueError("a key needs its `certificate`.")
        if self.session_ns < MINUTE_NS:
            raise ValueError("a `session` under 1min would end before anything is done.")
        return self
