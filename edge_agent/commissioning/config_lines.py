"""A server's and a model's text in the lines of a config, where it must stay text."""

import math
import re
from collections.abc import Mapping
from typing import Any

import yaml


def scalar(text: str) -> str:
    """A YAML scalar on one line, in quotes unless it is a plain word or a duration."""
    if re.fullmatch(r"[A-Za-z_][\w.-]*|\d+(ms|s|min|h|d)", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=text.isprintable(), width=math.inf).rstrip("\n")


def flow(setting: Any) -> str:
    """Text, a number, None or a block of them, on one line."""
    if isinstance(setting, Mapping):
        return f"{{{', '.join(f'{scalar(key)}: {flow(inner)}' for key, inner in setting.items())}}}"
    return scalar(setting) if isinstance(setting, str) else "null" if setting is None else f"{setting:.10g}"


def tag_line(tag: str, connection: str, settings: Mapping[str, Any]) -> str:
    return f"  {scalar(tag)}: {flow({'from': connection, **settings})}"
