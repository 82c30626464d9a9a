"""What a page asks for, read from its request. Answers are plain JSON, with times in milliseconds since 1970."""

from typing import Any, NamedTuple

from aiohttp import web

from edge_agent.plugins.dashboard.condition import GROUPS

Json = dict[str, Any]

_MOST_FILTER_WORDS = 10
_MOST_DIGITS = 13  # Milliseconds until the year 2286.


class Filter(NamedTuple):
    words: tuple[str, ...] = ()
    group: str | None = None
    state: str | None = None
    unit: str | None = None
    link: str | None = None

    @classmethod
    def of(cls, request: web.Request) -> "Filter":
        words = request.query.get("filter", "").casefold().split()[:_MOST_FILTER_WORDS]
        wanted = cls(tuple(words), *(request.query.get(name) or None for name in cls._fields[1:]))
        if wanted.group not in (None, *GROUPS):
            raise web.HTTPBadRequest(text=f"group is one of {', '.join(GROUPS)}.\n")
        return wanted

    def finds(self, folded_text: str) -> bool:
        return all(word in folded_text for word in self.words)


def span_of(request: web.Request) -> tuple[int, int, int]:
    """Its start, its end and its least step."""
    start_ms, end_ms = whole(request, "start"), whole(request, "end")
    if end_ms < start_ms:
        raise web.HTTPBadRequest(text="end is before start.\n")
    return start_ms, end_ms, whole(request, "step", "1")


def whole(request: web.Request, name: str, default: str = "") -> int:
    written = request.query.get(name, default)
    if not (written.isascii() and written.isdigit() and len(written) <= _MOST_DIGITS):
        raise web.HTTPBadRequest(text=f"{name} is a whole number of up to {_MOST_DIGITS} digits.\n")
    return int(written)
