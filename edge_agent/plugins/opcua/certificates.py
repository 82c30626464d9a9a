"""Our OPC UA certificate, and whose we trust.

    <state_dir>/pki/own/                          certificate.der, private-key.pem
    <state_dir>/pki/{servers,clients}/trusted/    a peer is trusted exactly when its certificate is here
    <state_dir>/pki/{servers,clients}/rejected/   those that were refused, for `edge-agent trust` to offer

The folders are read at each question, so a change needs no restart. Every call blocks on the disk.
"""

import fcntl
import hashlib
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

from edge_agent.errors import InputError
from edge_agent.host_names import names_for
from edge_agent.phrases import printable
from edge_agent.plugins.opcua.self_signed import self_signed
from edge_agent.storage.atomic import write_atomically

WARN_BEFORE = timedelta(days=180)
MOST_REJECTED = 100
LARGEST_CERTIFICATE_BYTES = 65_536


@dataclass(frozen=True, slots=True)
class Certificate:
    der: bytes
    name: str  # The subject's common name: the peer's own claim, made printable.
    application_uri: str | None
    expires: datetime

    @classmethod
    def parse(cls, content: bytes) -> "Certificate":
        """The first certificate of DER or PEM content, which may be a chain. Raises ValueError."""
        if len(content) > LARGEST_CERTIFICATE_BYTES:
            raise ValueError("too large for a certificate")
        try:
            if content.startswith(b"\x30\x82"):
                parsed = x509.load_der_x509_certificate(content[: int.from_bytes(content[2:4]) + 4])
            else:
                parsed = x509.load_pem_x509_certificate(content)
            uris = [
                uri
                for extension in parsed.extensions
                if isinstance(extension.value, x509.SubjectAlternativeName)
                for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier)
            ]
        except (x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType) as error:
            raise ValueError(str(error)) from None
        names = parsed.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        name = printable(str(names[0].value)[:80]) if names else "unnamed"
        der = parsed.public_bytes(serialization.Encoding.DER)
        return cls(der, name, uris[0] if uris else None, parsed.not_valid_after_utc)

    @property
    def fingerprint(self) -> str:
        """SHA-256, which decides trust."""
        return hashlib.sha256(self.der).hexdigest()

    @property
    def thumbprint(self) -> str:
        """SHA-1, which is what most OPC UA products display."""
        return hashlib.sha1(self.der, usedforsecurity=False).hexdigest()

    def expiry(self, now: datetime) -> str | None:
        """Worded to follow "the certificate"; None while the end is far off."""
        if self.expires - now > WARN_BEFORE:
            return None
        return f"{'expires' if self.expires > now else 'expired'} on {self.expires:%Y-%m-%d}"


@dataclass(frozen=True, slots=True)
class Identity:
    """This agent, as a client and as a server."""

    certificate: Certificate
    private_key: rsa.RSAPrivateKey
    application_uri: str  # From the certificate, so that renaming the host or the agent changes nothing.
    certificate_path: Path
    key_path: Path

    def warning(self, now: datetime) -> str | None:
        if expiry := self.certificate.expiry(now):
            return (
                f"Our OPC UA certificate {expiry}. Delete {self.key_path.parent} and restart to make a new one,"
                " then have each peer trust it."
            )
        return None

    def address_warning(self, host: str) -> str | None:
        """For a server that listens on `host`. Peers trust this very certificate, so only the user may replace it."""
        extensions = x509.load_der_x509_certificate(self.certificate.der).extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        named = {str(name.value).lower() for name in names}
        if missing := [str(name.value) for name in names_for(host) if str(name.value).lower() not in named]:
            return (
                f"Our OPC UA certificate does not name {', '.join(missing)}, so a client that checks the address will"
                f" refuse it. If one does, delete {self.certificate_path} and restart to make a new one, then have each"
                " peer trust it."
            )
        return None


class TrustList:
    """The servers that we connect to, or the clients of our own server. Trust in one role gives none in the other."""

    def __init__(self, state_dir: Path, role: str) -> None:
        self.role = role
        self._state_dir = state_dir
        self.trusted_folder = state_dir / "pki" / f"{role}s" / "trusted"
        self.rejected_folder = state_dir / "pki" / f"{role}s" / "rejected"

    def trusted(self) -> list[Certificate]:
        return list(_certificates_in(self.trusted_folder).values())

    def rejected(self) -> list[Certificate]:
        trusted = self.trusted()
        return [found for found in _certificates_in(self.rejected_folder).values() if found not in trusted]

    def admits(self, certificate: Certificate) -> bool:
        """Whether it is trusted. If not, it is kept among the rejected, of which the oldest are dropped."""
        if certificate in self.trusted():
            return True
        path = self.rejected_folder / f"{certificate.fingerprint}.der"
        # A full disk must not turn a refusal into a crash.
        with suppress(OSError):
            if not path.exists():
                _store(path, certificate.der)
                for old in sorted(self.rejected_folder.glob("*.der"), key=os.path.getmtime)[:-MOST_REJECTED]:
                    old.unlink()
        return False

    def trust(self, certificate: Certificate) -> None:
        try:
            _store(self.trusted_folder / f"{certificate.fingerprint}.der", certificate.der)
            (self.rejected_folder / f"{certificate.fingerprint}.der").unlink(missing_ok=True)
        except OSError as error:
            raise _unusable(error, self.trusted_folder) from None

    def distrust(self, certificate: Certificate) -> None:
        try:
            for path, found in _certificates_in(self.trusted_folder).items():
                if found == certificate:
                    path.unlink()
        except OSError as error:
            raise _unusable(error, self.trusted_folder) from None

    def command_for(self, certificate: Certificate) -> str:
        """What the user types to trust a rejected certificate."""
        option = " --client" if self.role == "client" else ""
        return f"edge-agent trust {shlex.quote(str(self._state_dir))} {certificate.fingerprint}{option}"


class Certificates:
    """All that one agent keeps. Making this object touches no file."""

    def __init__(self, state_dir: Path, name: str = "edge-agent", hosts: Sequence[str] = ()) -> None:
        self.state_dir = state_dir.absolute()
        self.certificate_path = self.state_dir / "pki" / "own" / "certificate.der"
        self.servers = TrustList(self.state_dir, "server")
        self.clients = TrustList(self.state_dir, "client")
        self._name = name
        self._hosts = hosts  # Where our server listens, in case the client comes first.
        self._identity: Identity | None = None

    def identity(self, hosts: Sequence[str] = ()) -> Identity:
        """Made at the first call ever, for this machine and `hosts`, and never replaced. Raises InputError."""
        if self._identity is None:
            folder = self.certificate_path.parent
            try:
                _make_folder(folder)
                lock = os.open(folder, os.O_RDONLY)
                try:
                    # The client, the server and a `check` may all come first.
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    self._identity = self._kept_identity(folder / "private-key.pem", [*self._hosts, *hosts])
                finally:
                    os.close(lock)
            except OSError as error:
                raise _unusable(error, folder) from None
        return self._identity

    def _kept_identity(self, key_path: Path, hosts: Sequence[str]) -> Identity:
        if not self.certificate_path.exists() and not key_path.exists():
            pem = rsa.generate_private_key(public_exponent=65537, key_size=2048).private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            _store(key_path, pem, 0o600)
        try:
            if key_path.stat().st_mode & 0o077:
                key_path.chmod(0o600)
            key = serialization.load_pem_private_key(key_path.read_bytes(), None)
            if not isinstance(key, rsa.RSAPrivateKey):
                raise ValueError
            if not self.certificate_path.exists():
                _store(self.certificate_path, self_signed(key, self._name, hosts))
            certificate = Certificate.parse(self.certificate_path.read_bytes())
            public_key = x509.load_der_x509_certificate(certificate.der).public_key()
            if public_key != key.public_key() or not certificate.application_uri:
                raise ValueError
        except (ValueError, TypeError, UnsupportedAlgorithm, FileNotFoundError):
            raise InputError(
                f"{key_path.parent} does not hold an OPC UA certificate with its unencrypted RSA key. Restore both"
                " from a backup, or delete the folder to make a new pair, which each peer must then trust."
            ) from None
        return Identity(certificate, key, certificate.application_uri, self.certificate_path, key_path)


def _certificates_in(folder: Path) -> dict[Path, Certificate]:
    """By content, so that a file copied in by hand counts under any name. What cannot be read is not trusted."""
    found = {}
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            with suppress(OSError, ValueError):
                if path.is_file() and path.stat().st_size <= LARGEST_CERTIFICATE_BYTES:
                    found[path] = Certificate.parse(path.read_bytes())
    return found


def _store(path: Path, content: bytes, mode: int = 0o644) -> None:
    _make_folder(path.parent)
    write_atomically(path, content, mode)
    _hand_over(path)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _hand_over(folder)


def _hand_over(path: Path) -> None:
    """What root makes goes to the owner of its folder, so that `sudo edge-agent trust` works for the service."""
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def _unusable(error: OSError, folder: Path) -> InputError:
    fix = " Run this with sudo, or as the service's user." if isinstance(error, PermissionError) else ""
    return InputError(f"{folder}: cannot keep certificates here: {error.strerror}.{fix}")
