"""The dashboard's certificate: the plant's, or one that the agent makes and renews. Every call blocks."""

import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from edge_agent.errors import InputError, why_unreadable
from edge_agent.host_names import names_for
from edge_agent.plugins.dashboard.settings import Dashboard
from edge_agent.storage.atomic import write_atomically

LIFETIME = timedelta(days=825)  # The longest that Apple's browsers accept.
NOTICE = timedelta(days=30)


def own_file(state_dir: Path) -> Path:
    """Key and certificate together, so that a power cut cannot part them."""
    return state_dir / "pki" / "dashboard.pem"


def load(settings: Dashboard, state_dir: Path) -> tuple[ssl.SSLContext, x509.Certificate]:
    """Raises InputError."""
    if settings.certificate:
        return _read(settings.certificate, settings.key)
    file, names = own_file(state_dir), _names(settings)
    try:
        context, certificate = _read(file, None)
        named = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        is_current = certificate.not_valid_before_utc <= datetime.now(UTC) and not expiry(certificate)
        if is_current and set(names) <= set(named):
            return context, certificate
    except (InputError, x509.ExtensionNotFound):
        pass
    try:
        file.parent.mkdir(exist_ok=True)
        write_atomically(file, _self_signed(names), 0o600)
    except OSError as error:
        raise InputError(f"{file}: cannot keep the dashboard's certificate: {error.strerror}.") from None
    return _read(file, None)


def fingerprint(certificate: x509.Certificate) -> str:
    """As browsers show it."""
    return certificate.fingerprint(hashes.SHA256()).hex()


def expiry(certificate: x509.Certificate) -> str | None:
    """None while the end is far off."""
    ends, now = certificate.not_valid_after_utc, datetime.now(UTC)
    if ends - now > NOTICE:
        return None
    tense = "expires" if ends > now else "expired"
    return f"The dashboard's certificate {tense} on {ends:%Y-%m-%d}. Replace its files, and reload."


def _read(file: Path, key: Path | None) -> tuple[ssl.SSLContext, x509.Certificate]:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(file, key, password="")  # Or OpenSSL would ask the terminal for one.
        return context, x509.load_pem_x509_certificate(file.read_bytes())
    except (ssl.SSLError, ValueError):
        raise InputError(
            f"{file}: the dashboard needs a PEM certificate, and its unencrypted PEM key in that file or as `key`."
        ) from None
    except OSError as error:
        raise InputError(
            f"{file}: cannot read the dashboard's certificate or its key: {why_unreadable(error)}"
        ) from None


def _names(settings: Dashboard) -> list[x509.GeneralName]:
    hosts = socket.gethostname(), settings.host, *settings.hosts, "localhost", "127.0.0.1"
    return list(dict.fromkeys(name for host in hosts for name in names_for(host)))


def _self_signed(names: list[x509.GeneralName]) -> bytes:
    """It is no authority, so a browser that trusts it trusts nothing else by it."""
    key, begins = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC) - timedelta(days=2)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"edge-agent on {names[0].value}"[:64])])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(begins)
        .not_valid_after(begins + LIFETIME - timedelta(seconds=1))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem) + key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
