"""The commands and options that the manual shows are ones that the program has."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from edge_agent.cli.main import build_app

PROJECT = Path(__file__).parents[2]
PAGES = sorted([PROJECT / "README.md", *PROJECT.glob("docs/*.md"), *PROJECT.glob("config/*.yaml")])
COMMANDS = typer.main.get_command(build_app()).commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_only_commands_and_options_that_exist(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"(?:^|`|\$ |sudo |#   )edge-agent ([a-z][^`\n]*)", text, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        known = {option for one in COMMANDS[name].params for option in (*one.opts, *one.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= {*known, "--help"}, line
