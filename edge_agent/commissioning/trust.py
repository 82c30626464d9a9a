"""`trust`: whose certificates an agent accepts."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from edge_agent.errors import InputError, why_unreadable
from edge_agent.plugins.opcua.certificates import LARGEST_CERTIFICATE_BYTES, Certificate, Certificates, TrustList

_SHORTEST_FINGERPRINT = 16


def certificates_of(place: Path) -> Certificates:
    """Of a config or a state folder. Raises PermissionError."""
    if place.is_dir():
        if not (place / "pki").is_dir():
            raise InputError(f"{place} holds no certificates. Give the agent's config, or its state_dir.")
        return Certificates(place)
    from edge_agent.config.load import load_config  # It loads Numba, which a folder does not need.

    config = load_config(place)
    with suppress(FileNotFoundError, NotADirectoryError):
        (config.state_dir / "pki").stat()  # Or a folder that is closed to this user would look empty.
    return Certificates(config.state_dir, config.name)


def listing(certificates: Certificates) -> list[str]:
    identity = certificates.identity()
    lines = ["Our certificate, which each peer must trust:", *_describe(identity.certificate)]
    lines.append(f"    {identity.certificate_path}")
    for peers, title in ((certificates.servers, "servers"), (certificates.clients, "clients of our server")):
        trusted = peers.trusted()
        lines.append(f"Trusted {title}:" if trusted else f"Trusted {title}: none")
        lines += (line for certificate in trusted for line in _describe(certificate))
        if rejected := peers.rejected():
            lines.append(f"Refused {title}:")
            for certificate in rejected:
                lines += (*_describe(certificate), f"    To trust it: {peers.command_for(certificate)}")
    return lines


def trust(certificates: Certificates, which: str, role: str | None) -> str:
    """`which` is a fingerprint that was refused, or a certificate's file."""
    lists = _lists(certificates, role)
    if (path := Path(which)).is_file():
        if role is None:
            raise InputError(f"Say whose certificate {path} is: add --server or --client.")
        peers, certificate = lists[0], _read(path)
    else:
        known = [(peers, one) for peers in lists for one in (*peers.rejected(), *peers.trusted())]
        peers, certificate = _choose(which, known, "has been refused here. Connect once, or give its file")
    peers.trust(certificate)
    return f'The {peers.role} "{certificate.name}" is trusted. A running agent needs no restart.'


def distrust(certificates: Certificates, which: str, role: str | None) -> str:
    known = [(peers, one) for peers in _lists(certificates, role) for one in peers.trusted()]
    fingerprint = _read(Path(which)).fingerprint if Path(which).is_file() else which
    peers, certificate = _choose(fingerprint, known, "is trusted")
    peers.distrust(certificate)
    return (
        f'The {peers.role} "{certificate.name}" is no longer trusted. Restart the agent to end a session it has open.'
    )


def _lists(certificates: Certificates, role: str | None) -> list[TrustList]:
    return [peers for peers in (certificates.servers, certificates.clients) if role in (None, peers.role)]


def _choose(typed: str, known: list[tuple[TrustList, Certificate]], state: str) -> tuple[TrustList, Certificate]:
    digits = re.sub(r"[\s:\u200e-]", "", typed).lower()  # As Windows and OpenSSL show them.
    if not re.fullmatch(f"[0-9a-f]{{{_SHORTEST_FINGERPRINT},64}}", digits):
        raise InputError(
            f'"{typed}" is neither a file nor a fingerprint. Give at least the first {_SHORTEST_FINGERPRINT} digits'
            " of the certificate's SHA-256 or SHA-1."
        )
    found = {pair for pair in known if pair[1].fingerprint.startswith(digits) or pair[1].thumbprint.startswith(digits)}
    if not found:
        raise InputError(f"No certificate with the fingerprint {digits} {state}. Leave the fingerprint out for a list.")
    if len(found) > 1:
        raise InputError(f"{digits} fits more than one entry. Give the whole SHA-256, and add --server or --client.")
    return found.pop()


def _read(path: Path) -> Certificate:
    try:
        with path.open("rb") as file:
            return Certificate.parse(file.read(LARGEST_CERTIFICATE_BYTES + 1))
    except OSError as error:
        raise InputError(f"{path}: cannot read the certificate: {why_unreadable(error)}") from None
    except ValueError:
        raise InputError(f"{path} is not a certificate. Export it as DER or PEM, without its private key.") from None


def _describe(certificate: Certificate) -> list[str]:
    expiry = certificate.expiry(datetime.now(UTC)) or f"valid until {certificate.expires:%Y-%m-%d}"
    return [
        f'  "{certificate.name}", {expiry}',
        f"    SHA-256 {certificate.fingerprint}",
        f"    SHA-1   {certificate.thumbprint}",
    ]
