"""The `edge-agent` command: its table of commands and its exit codes."""

import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from edge_agent.errors import InputError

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
    "check",
    "schema",
    "run",
    "status",
    "ack",
    "shelve",
    "unshelve",
    "calibrate",
    "reference",
    "reload",
    "promote",
    "rollback",
    "export",
    "simulate",
)

_TRAIN_EXTRA = {
    "charset_normalizer",
    "fastexcel",
    "jinja2",
    "matplotlib",
    "polars",
    "scipy",
    "sklearn",
    "threadpoolctl",
}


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
        app.command(name)(import_module(f"edge_agent.cli.{name}").command)
    return app


def main() -> None:
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="edge-agent")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _TRAIN_EXTRA:
            raise
        print(
            f'This command needs the "train" extra ({error.name} is missing).'
            ' Install it from the project\'s folder with: pip install ".[train]"',
            file=sys.stderr,
        )
        sys.exit(2)
