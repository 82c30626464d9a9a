"""The one error that is the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches

_TRAIN_EXTRA = {"chardet", "fastexcel", "jinja2", "matplotlib", "polars", "scipy", "threadpoolctl"}


class InputError(Exception):
    """Bad input or config. The message says where, what and how to fix it; a command exits 2 with it."""


def missing_extra(error: ModuleNotFoundError, needer: str) -> str | None:
    """What to tell the user, if the module is one of the train extra."""
    if (error.name or "").partition(".")[0] not in _TRAIN_EXTRA:
        return None
    return (
        f'{needer} needs the "train" extra ({error.name} is missing).'
        ' Install it from the project\'s folder with: pip install ".[train]"'
    )


def why_unreadable(error: OSError, fix: str = "") -> str:
    """The cause with its fix, which is another for a file that is there but closed, as a service's files are."""
    if isinstance(error, PermissionError):
        fix = "For a command, use sudo. For the service, keep it out of home folders, and let its group read it."
    return f"{error.strerror}. {fix}".rstrip()


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or lists the first few."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f'Did you mean "{by_lower[close[0]]}"?'
    names = list(by_lower.values())
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:12])}{', …' if len(names) > 12 else ''}."
