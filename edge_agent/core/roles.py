"""What a user may do, by any way in but the control socket. Each action names the role that it needs."""

from dataclasses import dataclass, field
from enum import StrEnum


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ENGINEER = "engineer"

    def includes(self, needed: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(needed)


@dataclass(frozen=True, slots=True)
class User:
    """A session holds the user as they signed in, and ends once the store has anything else."""

    name: str
    role: Role
    password_hash: str = field(repr=False)
    changed: str  # When. A role that is changed and changed back must not revive a session.
