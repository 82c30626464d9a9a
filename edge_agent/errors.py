"""The one error that is the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input or config. The message says where, what and how to fix it; a command exits 2 with it."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or lists the first few."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f'Did you mean "{by_lower[close[0]]}"?'
    names = list(by_lower.values())
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:12])}{', …' if len(names) > 12 else ''}."
