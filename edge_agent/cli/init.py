"""`edge-agent init`: write a config from a model and a server."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.cli.options import option, with_options
from edge_agent.cli.server_options import AnyLogin, Under
from edge_agent.errors import InputError


@with_options(login=AnyLogin)
def command(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="What `train` wrote, or its folder.")],
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as opc.tcp://10.0.0.5:4840 or mqtt://10.0.0.6.")],
    out: Annotated[Path, option("CONFIG", "The config to write. It names the agent.")],
    under: Under = None,
    tag: Annotated[
        list[str] | None, option("TAG=NAME", "The server's name for one of the model's tags. May be repeated.")
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="URL", help="Where the agent serves its estimates.")
    ] = "opc.tcp://127.0.0.1:4841",
    dashboard: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the agent serves its dashboard.")
    ] = "127.0.0.1:8080",
    force: Annotated[bool, typer.Option("--force", help="Replace the config if there is one.")] = False,
    *,
    login: AnyLogin,
) -> None:
    """Write a config for a model, finding its tags on an OPC UA server or an MQTT broker by name.

    Models of sister units, such as mill_a.npz and mill_b.npz, get one template. --under and --tag may then hold {unit}.
    """
    import asyncio

    from edge_agent.commissioning.binding import match_tags
    from edge_agent.commissioning.draft import draft_config
    from edge_agent.commissioning.unit_exports import visible_in
    from edge_agent.config.schema import as_name
    from edge_agent.plugins.dashboard.settings import Dashboard
    from edge_agent.plugins.opcua.access import Access
    from edge_agent.plugins.opcua.server.settings import OpcUaServer
    from edge_agent.sections import section_from_options
    from edge_agent.storage.model_file import load_model
    from edge_agent.storage.output_file import CONFIG, replacing, require_writable

    for folder in [path for path in models if path.is_dir()]:
        if not (inside := [path for path in visible_in(folder) if path.suffix.lower() == ".npz"]):
            raise InputError(f"{folder} holds no model. Name the folder that `edge-agent train --out` wrote to.")
        models = [one for path in models for one in (inside if path == folder else [path])]
    access = login.by_address(url, login.state_dir or out.parent / "state", as_name(out.stem))
    own_server = section_from_options(OpcUaServer, {"listen": listen})
    pages = section_from_options(Dashboard, {"listen": dashboard}, named="dashboard")
    require_writable(out, CONFIG, [*models, *filter(None, [login.password_file])])
    if out.exists() and not force:
        raise InputError(f"{out} exists. Add --force to replace it, or choose another name.")
    if len({as_name(path.stem) for path in models}) < len(models):
        raise InputError("Each sensor is named after its model's file, and two have the same name. Rename one.")
    given = {name.strip(): text.strip() for name, _, text in (pair.partition("=") for pair in tag or ())}
    if not all(given.values()):
        raise InputError("--tag takes the model's tag and the server's name for it, as in --tag air_flow=MillA.FT101.")
    loaded = {path: load_model(path) for path in models}
    if isinstance(access, Access):
        # If the certificate is made now, it should name the address that clients will use.
        access.certificates.identity([own_server.host])

    matches = asyncio.run(match_tags(access, loaded, under, given))
    draft = draft_config(out, loaded, access, matches, listen, pages.listen)
    with replacing(out) as file:
        file.write(draft.text)
    total = len(matches.found) + len(matches.missed)
    print(f"Wrote {out}, with {len(matches.found)} of {total} tags matched:", *draft.report, sep="\n")
    if matches.missed:
        print(
            "" if not draft.complete else "Every input has its tag, so it runs as it is. ",
            f"To match the rest, fill them in from `edge-agent browse {shlex.quote(url)} WORD`, or run this again"
            " with --force and --under FOLDER or --tag TAG=NAME.",
            sep="",
        )
    if not draft.complete:
        raise typer.Exit(1)
    print(f"Next: edge-agent check {shlex.quote(str(out))}")
