"""The `edge-agent` command: its table of commands and its exit codes."""

import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from edge_agent.errors import InputError, missing_extra

# Each is the function `command` in the module of that name. A run imports only the one it needs.
COMMANDS = (
    "demo",
    "inspect",
    "train",
    "card",
    "replay",
    "browse",
    "fetch",
    "init",
    "trust",
    "user",
    "check",
    "schema",
    "run",
    "status",
    "ack",
    "shelve",
    "unshelve",
    "calibrate",
    "reference",
    "accept",
    "learnt",
    "reload",
    "retrain",
    "promote",
    "rollback",
    "export",
    "simulate",
)


class _EachOptionOnce(TyperCommand):
    """Left to itself, the parser takes the last of a repeated option and says nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for one in dict.fromkeys(given):
            if not isinstance(one, TyperOption) or one.multiple or given.count(one) == 1:
                continue
            if one.secondary_opts or not one.is_flag:
                name = " or ".join([*one.opts, *one.secondary_opts])
                fix = "A model has one target, so train one model for each." if name == "--target" else "Give it once."
                raise InputError(f"{name} is given {given.count(one)} times, and takes one value. {fix}")
        return super().parse_args(ctx, args)


def _show_version(asked: bool) -> None:
    if asked:
        print(version("edge-agent"))
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Soft sensors for process plants: train on history, run live, alarm when the hard sensor drifts."""


def build_app(first_word: str | None = None) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_options)
    for name in (first_word,) if first_word in COMMANDS else COMMANDS:
        app.command(name, cls=_EachOptionOnce)(import_module(f"edge_agent.cli.{name}").command)
    return app


def main() -> None:
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="edge-agent")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if not (message := missing_extra(error, "This command")):
            raise
        print(message, file=sys.stderr)
        sys.exit(2)
