"""A server's and a model's text in the lines of a config, where it must stay text."""

import math
import re

import yaml


def scalar(text: str) -> str:
    """A YAML scalar on one line, in quotes unless it is a plain word."""
    if re.fullmatch(r"[A-Za-z_][\w.-]*", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=text.isprintable(), width=math.inf).rstrip("\n")


def tag_line(tag: str, connection: str, address: str, more: str = "") -> str:
    return f"  {scalar(tag)}: {{from: {connection}, node: {scalar(address)}{more and ', '}{more}}}"
