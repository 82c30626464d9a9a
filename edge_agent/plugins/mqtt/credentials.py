"""What a connection proves itself with, read from its files."""

import ssl
from typing import NamedTuple

from edge_agent.errors import InputError, why_unreadable
from edge_agent.plugins.mqtt.settings import MqttConnection


class Credentials(NamedTuple):
    password: str | None
    tls: ssl.SSLContext | None

    def __repr__(self) -> str:
        return "Credentials(…)"


def read_credentials(connection: MqttConnection) -> Credentials:
    """Blocks on the disk. Each connection reads them anew, so a renewed certificate needs no restart."""
    password = connection.password.read() if connection.password else None
    if password and (len(password) > 16_000 or not password.isprintable()):
        raise InputError(f"The password for {connection.url} is not one line of text. Keep only the password there.")
    return Credentials(password, _tls(connection) if connection.tls else None)


def _tls(connection: MqttConnection) -> ssl.SSLContext:
    for path in (connection.ca, connection.certificate, connection.key):
        try:
            if path:
                path.open("rb").close()
        except OSError as error:
            raise InputError(f"{path}: cannot read it: {why_unreadable(error)}") from None
    try:
        context = ssl.create_default_context(cafile=connection.ca)
    except OSError:
        raise InputError(
            f"{connection.ca}: this is not a PEM certificate. Export it as Base-64, or convert it with:"
            " openssl x509 -inform der -in FILE -out ca.pem"
        ) from None
    if connection.ca:
        # Python 3.13 would refuse an authority with no key usage, which is what Mosquitto's manual has people make.
        # The chain, the dates and the host name are checked all the same.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if connection.certificate:
        # Without a password OpenSSL would ask for one on the terminal.
        password = connection.key_password.read() if connection.key_password else ""
        try:
            context.load_cert_chain(connection.certificate, connection.key, password)
        except (OSError, ValueError):
            raise InputError(
                f"{connection.certificate}: cannot use this certificate. It and its `key` must be PEM and belong"
                " together, and an encrypted key needs its `key_password`."
            ) from None
    return context
