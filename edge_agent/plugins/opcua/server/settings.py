"""Settings for the agent's own OPC UA server."""

from typing import Annotated, Self, get_args
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from edge_agent.plugins.opcua.settings import Policy, Security, split_address
from edge_agent.sections import Secret, Section

UserName = Annotated[str, Field(min_length=1, max_length=100)]


class Login(Section):
    password: Secret


class OpcUaServer(Section):
    """Serves the estimates, their history and their alarms. No client can write to it."""

    listen: str
    """Such as opc.tcp://10.0.0.7:4841. The host 0.0.0.0 means every network of this machine."""
    security: Security = "sign-and-encrypt"
    """`sign` admits signed clients as well as encrypted ones. Unless `none`, each client must be trusted."""
    policies: tuple[Policy, ...] = Field(get_args(Policy), min_length=1)
    """The security policies that are offered."""
    users: dict[UserName, Login] = Field(default_factory=dict)
    """Who may log in and read, besides those of `edge-agent user`."""
    operators: dict[UserName, Login] = Field(default_factory=dict)
    """Who may log in, read, and acknowledge or shelve alarms, besides those of `edge-agent user`."""
    anonymous: bool | None = None
    """Whether a client may read without logging in. Left out, it may unless `users` are named here."""

    @property
    def host(self) -> str:
        return str(urlsplit(self.listen).hostname)

    @property
    def port(self) -> int:
        return urlsplit(self.listen).port or 0

    @property
    def admits_anonymous(self) -> bool:
        return not self.users if self.anonymous is None else self.anonymous

    @field_validator("listen")
    @classmethod
    def _address(cls, listen: str) -> str:
        if "@" in listen:
            raise ValueError("a user name or password does not go in the address. Use `users` or `operators`.")
        try:
            parts = split_address(listen)
            if parts.port is None:
                raise ValueError
        except ValueError:
            raise ValueError(
                f'"{listen}" is not an address to listen on. Write it with a port, as opc.tcp://127.0.0.1:4841.'
            ) from None
        return parts.geturl()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := sorted(self.users.keys() & self.operators.keys()):
            raise ValueError(f'"{both[0]}" is among both `users` and `operators`. An operator may read too: keep one.')
        return self
