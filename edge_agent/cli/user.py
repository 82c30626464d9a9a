"""`edge-agent user`: the users of the dashboard and the OPC UA server."""

import sys
from enum import StrEnum
from getpass import getpass
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.cli.options import option
from edge_agent.core.roles import Role
from edge_agent.errors import InputError


class Job(StrEnum):
    LIST = "list"
    ADD = "add"
    PASSWORD = "password"
    ROLE = "role"
    REMOVE = "remove"


def command(
    job: Annotated[Job, typer.Argument(metavar="|".join(Job))],
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The agent's config. It need not be running.")],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The user.")] = None,
    role: Annotated[Role | None, option(None, "For add and role.")] = None,
) -> None:
    """List, add, change or remove the users of the dashboard and the OPC UA server.

    A password is asked for, or read from standard input if that is no terminal. A running agent follows within a
    second, and ends the sessions of a user who was changed or removed.
    """
    from edge_agent.agent.access import editing
    from edge_agent.config.load import load_config
    from edge_agent.storage.users import check_name, had_store, hash_password, read_users

    if (name is None) != (job is Job.LIST):
        raise InputError("`user list` takes no name." if name is not None else "Name the user after the config.")
    if (role is not None) != (job in (Job.ADD, Job.ROLE)):
        raise InputError("--role goes with `user add` and `user role`." if role else f"Add --role {'|'.join(Role)}.")
    state_dir = load_config(config).state_dir
    users = read_users(state_dir, must_exist=job is not Job.ADD and had_store(state_dir))
    if name is None:
        width = max((len(user.name) for user in users.values()), default=0)
        lines = [f"{one.name:{width}}  {one.role:8}  changed {one.changed[:10]}" for _, one in sorted(users.items())]
        typer.echo("\n".join(lines) or "There are no users, so the dashboard is read-only.")
    elif job is Job.ADD and role:
        check_name(name)
        editing.require_new(users, name)
        editing.add_user(state_dir, name, role, hash_password(name, _password(name)))
        typer.echo(f"{name} can sign in as {role}.")
        if not users:
            typer.echo(
                "The dashboard's pages and /metrics now need a sign-in, unless `anonymous` lists them. From another"
                " machine that takes an https:// address in `listen`."
            )
    else:
        name = editing.existing(users, name).name
        if role:
            editing.set_role(state_dir, name, role)
            typer.echo(f"{name} is now {role}, and must sign in again.")
        elif job is Job.PASSWORD:
            editing.set_password(state_dir, name, hash_password(name, _password(name)))
            typer.echo(f"{name} has the new password, and must sign in again.")
        else:
            editing.remove_user(state_dir, name)
            last = " No user is left, so anyone who reaches the dashboard can read it." if len(users) == 1 else ""
            typer.echo(f"{name} is removed and signed out.{last}")


def _password(name: str) -> str:
    """Never an argument, which every user of the machine and the shell's history would see."""
    if not sys.stdin.isatty():
        return sys.stdin.buffer.readline(4096).decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
    password = getpass(f"New password for {name}: ")
    if getpass("Once more: ") != password:
        raise InputError("The two differ. Nothing was changed.")
    return password
