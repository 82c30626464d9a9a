"""Who is signed in. Sessions are kept in memory alone, so none outlives the agent or can be read from its disk."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field

from edge_agent.core.roles import User
from edge_agent.ports import Users

MOST_OF_ONE_USER = 50


def _now_ns() -> int:
    """It cannot be set, and goes on while the machine sleeps."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


@dataclass(slots=True)
class Session:
    """Looking takes the cookie. Acting also takes the token, which only the page that signed in is told.

    A browser sends a cookie to every port of a host, so another server on this machine may come to know it.
    """

    user: User
    ends_ns: int
    cookie: str = field(default_factory=secrets.token_urlsafe, repr=False)
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)
    acts: dict[str, asyncio.Task[tuple[int, object]]] = field(default_factory=dict)  # The latest, by the page's id.

    @property
    def left_ns(self) -> int:
        return self.ends_ns - _now_ns()


class Sessions:
    def __init__(self, users: Users, lasts_ns: int) -> None:
        self._users = users
        self._lasts_ns = lasts_ns
        self._sessions: dict[str, Session] = {}  # By cookie, oldest first.

    def begin(self, user: User) -> Session:
        self._sessions = {cookie: one for cookie, one in self._sessions.items() if self.find(cookie)}
        for oldest in [one for one in self._sessions.values() if one.user == user][: 1 - MOST_OF_ONE_USER]:
            self.end(oldest)
        session = Session(user, _now_ns() + self._lasts_ns)
        self._sessions[session.cookie] = session
        return session

    def find(self, cookie: str) -> Session | None:
        session = self._sessions.get(cookie)
        is_valid = session and session.left_ns > 0 and self._users.named(session.user.name) == session.user
        return session if is_valid else None

    def end(self, session: Session) -> None:
        self._sessions.pop(session.cookie, None)
