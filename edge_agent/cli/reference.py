"""`edge-agent reference`: enter a lab or manual sample."""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated

import typer

from edge_agent.cli.operating import CommentOption, ConfigArgument, number, tell
from edge_agent.cli.time_options import require_one_instant
from edge_agent.durations import parse_duration_ns, to_datetime, to_ns
from edge_agent.errors import InputError


def command(
    config: ConfigArgument,
    sensor: Annotated[str, typer.Argument(metavar="SENSOR")],
    value: Annotated[
        str, typer.Argument(metavar="VALUE", help="In the estimate's unit. Put -- before a negative one.")
    ],
    at: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help='When the sample was taken: 14:30, "2026-03-14 14:30", "40min ago" or now. Local time, unless it'
            " ends in Z or an offset.",
        ),
    ],
    comment: CommentOption = None,
) -> None:
    """Enter a lab or manual measurement. It is compared with the estimate of its time, and corrects the model."""
    from edge_agent.agent.control.status_text import figure, local_time

    taken_ns = taken_at(at, time.time_ns())
    record = tell(config, "reference", sensor=sensor, sample=number("VALUE", value), taken_ns=taken_ns, comment=comment)
    effect = f"The correction goes from {record['old_bias']:+.3g} to {record['bias']:+.3g}."
    if record["fate"] == "waits":
        effect = (
            "The inputs were abnormal then, and an error from a blockage or a wrong input must not be learnt. Such"
            " samples count only once the change has lasted two days, or after `edge-agent accept`."
        )
    elif record["fate"] == "left_out":
        effect = (
            "It is not learnt from, because it was taken at the start or end of a fault in the inputs, or in one that"
            " is over. Take another once they are steady."
        )
    elif record["new_normal"]:
        effect += " Samples have borne the estimate out in the new conditions, which now count as normal."
    typer.echo(
        f"{sensor}: the sample of {local_time(record['taken'])} is {figure(record['sample'])}, and the estimate was"
        f" {figure(record['estimate'])}. {effect}"
    )


def taken_at(written: str, now_ns: int) -> int:
    """A time of day alone is its latest occurrence."""
    text = written.strip()
    if text.lower() == "now":
        return now_ns
    if text.lower().endswith("ago"):
        return now_ns - parse_duration_ns(text[:-3])
    local_now, moment = to_datetime(now_ns).astimezone().replace(tzinfo=None), None
    text = re.sub(r"(?<![0-9:+-])([0-9]:)", r"0\1", text)
    with suppress(ValueError):
        if re.fullmatch(r"[0-9]{2}:[0-9]{2}(:[0-9]{2})?", text):
            moment = datetime.fromisoformat(f"{local_now.date()} {text}")
            # A wrist watch may be a minute or two fast.
            moment -= timedelta(days=1 if moment > local_now + timedelta(minutes=5) else 0)
        elif re.match(r"2[01][0-9]{2}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:", text):
            moment = datetime.fromisoformat(text)
    if moment is None:
        raise InputError(f'--at: "{written}" is not a time. Write 14:30, "2026-03-14 14:30", "40min ago" or now.')
    require_one_instant(f"--at {written}", moment)
    return to_ns(moment.astimezone())
