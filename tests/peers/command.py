"""The `edge-agent` command, run in this process."""

from typer.testing import CliRunner

from edge_agent.cli.main import build_app


def invoke(name, *arguments):
    """Typer's result. A refusal is raised as the InputError that it is, where `main` would print it and exit 2."""
    return CliRunner().invoke(build_app(name), [name, *map(str, arguments)], catch_exceptions=False)
