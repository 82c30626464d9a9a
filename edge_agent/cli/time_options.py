"""--from and --to, as the commands that take a span of time read them."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, tzinfo

from edge_agent.durations import parse_duration_ns, to_ns
from edge_agent.errors import InputError


def parse_moment(option: str, text: str, zone: tzinfo) -> Callable[[int], int]:
    """An instant, given the one that a duration counts back from."""
    with suppress(InputError):
        before_ns = parse_duration_ns(text.removesuffix("ago"))
        return lambda reference_ns: reference_ns - before_ns
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f'{option} {text}: write a time such as "2026-03-14 08:00", or a span such as 30d.') from None
    return lambda _: to_ns(moment if moment.tzinfo else moment.replace(tzinfo=zone))
