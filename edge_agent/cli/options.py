"""Declaring options: briefly, and in groups that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer


def option(metavar: str | None, text: str, *names: str, **limits: Any) -> Any:
    """An option whose help text says what its default is."""
    return typer.Option(*names, metavar=metavar, help=text, show_default=False, **limits)


def with_options(command: Callable[..., None], name: str, group: Callable[..., object]) -> Callable[..., None]:
    """Give a command the options of `group`, and pass it what `group` makes of them as its parameter `name`."""
    shared = inspect.signature(group).parameters
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != name]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @functools.wraps(command)
    def grouped(**arguments: Any) -> None:
        made = group(**{key: arguments.pop(key) for key in shared if key in arguments})
        command(**arguments, **{name: made})

    grouped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return grouped
