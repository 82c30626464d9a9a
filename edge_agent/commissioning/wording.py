"""A server's and a model's text, made safe for a terminal and for YAML."""

import math
import re

import yaml


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def quoted(text: str) -> str:
    """A YAML scalar on one line, in quotes unless it is a plain word."""
    if re.fullmatch(r"[A-Za-z_][\w.-]*", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=text.isprintable(), width=math.inf).rstrip("\n")


def tag_line(tag: str, connection: str, address: str, more: str = "") -> str:
    return f"  {quoted(tag)}: {{from: {connection}, node: {quoted(address)}{more and ', '}{more}}}"


def amount(number: float, unit: str | None = None) -> str:
    return f"{float(f'{number:.5g}'):.10g} {unit or ''}".rstrip()


def some(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
