"""--from and --to, as the commands that take a span of time read them."""

from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo

from edge_agent.durations import parse_duration_ns, parse_time_ns
from edge_agent.errors import InputError


def parse_moment(option: str, text: str, zone: tzinfo, *, latest: bool = False) -> Callable[[int], int]:
    """An instant, given the one that a duration counts back from."""
    with suppress(InputError):
        before_ns = parse_duration_ns(text.removesuffix("ago"))
        return lambda reference_ns: reference_ns - before_ns
    try:
        time_ns = parse_time_ns(text.strip(), zone, latest=latest)
    except ValueError:
        raise InputError(f'{option} {text}: write a time such as "2026-03-14 08:00", or a span such as 30d.') from None
    return lambda _: time_ns
