"""Times on the command line: --from, --to and their like."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from edge_agent.durations import is_date, parse_duration_ns, parse_time_ns, to_ns
from edge_agent.errors import InputError


def parse_moment(option: str, text: str, zone: tzinfo, *, latest: bool = False) -> Callable[[int], int]:
    """An instant, given the one that a duration counts back from. `latest`: the last that the text can mean."""
    with suppress(InputError):
        before_ns = parse_duration_ns(text.removesuffix("ago"))
        return lambda reference_ns: reference_ns - before_ns
    try:
        moment = datetime.fromisoformat(text := text.strip())
    except ValueError:
        raise InputError(f'{option} {text}: write a time such as "2026-03-14 08:00", or a span such as 30d.') from None
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    if not (latest or is_date(text)):
        require_one_instant(f"{option} {text}", moment)
    return lambda _: parse_time_ns(text, zone, latest=True) if latest else to_ns(moment)


def require_one_instant(written: str, moment: datetime) -> None:
    """Refuses a time that daylight saving skips or repeats. One without a zone is the machine's local time."""
    first, second = moment.timestamp(), moment.replace(fold=1).timestamp()
    if first > second:
        raise InputError(f"{written} does not exist, because the clocks went forward then. Check it and its zone.")
    if first < second:
        early, late = (datetime.fromtimestamp(one, UTC).astimezone(moment.tzinfo) for one in (first, second))
        raise InputError(f'{written} came twice, because the clocks went back then. Write "{early}" or "{late}".')
