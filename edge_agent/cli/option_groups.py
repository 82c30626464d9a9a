"""Options that several commands share, declared once as the parameters of a function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_options(command: Callable[..., None], name: str, group: Callable[..., object]) -> Callable[..., None]:
    """Give a command the options of `group`, and pass it what `group` makes of them as its parameter `name`."""
    shared = inspect.signature(group).parameters
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != name]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @functools.wraps(command)
    def grouped(**arguments: Any) -> None:
        made = group(**{option: arguments.pop(option) for option in shared if option in arguments})
        command(**arguments, **{name: made})

    grouped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return grouped
