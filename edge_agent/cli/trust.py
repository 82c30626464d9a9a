"""`edge-agent trust`: list and trust OPC UA certificates."""

from pathlib import Path
from typing import Annotated

import typer

from edge_agent.errors import InputError


def command(
    place: Annotated[Path, typer.Argument(metavar="CONFIG|STATE_DIR", help="The agent's config, or its state folder.")],
    which: Annotated[
        str | None,
        typer.Argument(metavar="[FINGERPRINT|FILE]", help="The certificate to trust. Left out, all are listed."),
    ] = None,
    server: Annotated[bool, typer.Option("--server", help="It is a server that we connect to.")] = False,
    client: Annotated[bool, typer.Option("--client", help="It is a client of our own server.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Stop trusting it.")] = False,
) -> None:
    """List OPC UA certificates, or trust one by its fingerprint."""
    from edge_agent.commissioning.trust import certificates_of, distrust, listing, trust

    if server and client:
        raise InputError("Give --server or --client. For a peer that is both, run the command once with each.")
    if remove and not which:
        raise InputError("--remove needs the fingerprint of the certificate.")
    role = "server" if server else "client" if client else None
    try:
        certificates = certificates_of(place)
        lines = [(distrust if remove else trust)(certificates, which, role)] if which else listing(certificates)
    except PermissionError as error:
        raise InputError(f"{error.filename} is closed to this user. Run this with sudo.") from None
    print(*lines, sep="\n")
