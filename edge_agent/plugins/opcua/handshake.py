"""Logging in to a server: with the configured security or not at all, and only to one that we trust."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from asyncua import Client, ua
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import rsa

from edge_agent.plugins.opcua.certificates import Certificate, Certificates, Identity
from edge_agent.plugins.opcua.failures import WIRE_ERRORS, LinkError, plain_cancellation
from edge_agent.plugins.opcua.policies import POLICIES, policy_name
from edge_agent.plugins.opcua.server.internals.private_names import limit_answers
from edge_agent.plugins.opcua.settings import OpcUaConnection

LOGIN_REFUSED = ("BadUserAccessDenied", "BadIdentityTokenRejected", "BadIdentityTokenInvalid")

_MODES = {
    "sign-and-encrypt": ua.MessageSecurityMode.SignAndEncrypt,
    "sign": ua.MessageSecurityMode.Sign,
    "none": ua.MessageSecurityMode.None_,
}
_WEAK_PASSWORD_POLICIES = ("None", "Basic256", "Basic128Rsa15")  # Enough inside an encrypted channel.
_POLICY_REFUSED = ("BadIdentityTokenInvalid", "BadSecurityPolicyRejected")
_LARGEST_MESSAGE_BYTES = 64 * 2**20
_CHUNK_OVERHEAD_BYTES = 128  # Headers, padding and signature.
_TOKEN_BYTES = 256  # The session's, which each request gains as it is sent.


class UntrustedServerError(LinkError):
    def __init__(self, url: str, certificate: Certificate, certificates: Certificates, replaced: bool) -> None:
        self.certificate = certificate
        change = "has been replaced, and the new one " if replaced else ""
        super().__init__(
            f'The certificate of {url} {change}is not trusted: "{certificate.name}", SHA-1 {certificate.thumbprint}.'
            f" If the server shows the same, run: {certificates.servers.command_for(certificate)}"
        )


class RefusedCertificateError(LinkError):
    def __init__(self, url: str, identity: Identity, cause: LinkError) -> None:
        super().__init__(
            f"{url} does not accept our certificate ({cause.status or 'it closed the secure channel'}). In the"
            f' server\'s settings trust "{identity.certificate.name}", SHA-1 {identity.certificate.thumbprint}, or'
            f" give it the file {identity.certificate_path}",
            cause.status,
        )


class _Client(Client):  # type: ignore[misc]  # asyncua has no types.
    password_policy: ua.UserTokenPolicy | None = None

    def server_policy(self, token_type: ua.UserTokenType) -> ua.UserTokenPolicy:
        """asyncua takes the first that the server lists."""
        return self.password_policy or super().server_policy(token_type)


class Handshake:
    """One attempt. Only asyncua's single steps are used: its `connect` starts watchdogs that repair things wrongly."""

    def __init__(self, connection: OpcUaConnection, certificates: Certificates, timeout_s: float) -> None:
        self._connection = connection
        self._certificates = certificates
        self.server_certificate: Certificate | None = None
        self.timeout_s = timeout_s
        self.most_request_bytes = _LARGEST_MESSAGE_BYTES
        self.client = _Client(connection.url, timeout=timeout_s)
        self.client.name = self.client.description = "edge-agent"
        self.client.application_uri = self.client.product_uri = "urn:edge-agent"
        self.client.max_messagesize = _LARGEST_MESSAGE_BYTES
        # Short, so that a killed agent soon frees its place on a server that allows few sessions.
        self.client.session_timeout = int(2000 * timeout_s)

    async def log_in(self) -> None:
        """Raises LinkError, or InputError for a secret or certificate that cannot be read."""
        try:
            endpoint = await self._endpoint()
            if self._connection.security != "none":
                await self._require_trust(endpoint.ServerCertificate)
            await self._activate(await self._create_session(endpoint))
        except InvalidSignature:
            raise LinkError(f"{self._connection.url} does not hold the key of the certificate it shows.") from None
        except WIRE_ERRORS as error:
            raise LinkError.of(error, self._connection.url) from None

    async def introduce(self) -> RefusedCertificateError | None:
        """Show our certificate, so that it appears in the server's list. No login follows, so no trust is needed."""
        if self._connection.security == "none":
            return None
        try:
            await self._create_session(await self._endpoint())
        except RefusedCertificateError as refusal:
            return refusal
        except (LinkError, InvalidSignature, *WIRE_ERRORS):
            pass  # The real login will report it.
        finally:
            await self.log_out()
        return None

    async def log_out(self) -> None:
        try:
            with suppress(*WIRE_ERRORS):
                async with asyncio.timeout(1):
                    with plain_cancellation():
                        if self.client.uaclient.has_session:
                            await self.client.close_session()
                        await self.client.close_secure_channel()
        finally:
            self.client.disconnect_socket()

    async def _endpoint(self) -> ua.EndpointDescription:
        with plain_cancellation():
            endpoints = await self.client.connect_and_get_server_endpoints()
        return choose_endpoint(self._connection, endpoints or [])

    async def _require_trust(self, der: bytes | None) -> None:
        url, servers = self._connection.url, self._certificates.servers
        self.server_certificate = certificate = _usable_certificate(url, der)
        if not await asyncio.to_thread(servers.admits, certificate):
            known = await asyncio.to_thread(servers.trusted)
            replaced = any(old.application_uri == certificate.application_uri for old in known)
            raise UntrustedServerError(url, certificate, self._certificates, replaced)

    async def _create_session(self, endpoint: ua.EndpointDescription) -> ua.CreateSessionResult:
        url, client = self._connection.url, self.client
        identity = None
        if self._connection.security != "none":
            identity = await asyncio.to_thread(self._certificates.identity)
            client.application_uri = identity.application_uri
            # The channel is built on this very certificate, so only the holder of its key can answer.
            client.security_policy = POLICIES[policy_name(endpoint.SecurityPolicyUri)](
                _usable_certificate(url, endpoint.ServerCertificate).der,
                x509.load_der_x509_certificate(identity.certificate.der),
                identity.private_key,
                endpoint.SecurityMode,
            )
            client.uaclient.set_security(client.security_policy)
        with plain_cancellation():
            await client.connect_socket()
        limits = await client.uaclient.send_hello(client.server_url.geturl(), _LARGEST_MESSAGE_BYTES)
        limit_answers(client.uaclient.protocol, _LARGEST_MESSAGE_BYTES)
        try:
            await client.open_secure_channel()
            created = await client.create_session()
        except (ua.UaStatusCodeError, ConnectionError) as error:
            cause = LinkError.of(error, url)
            about_certificate = (cause.status or "BadSecurity").startswith(("BadSecurity", "BadCertificate"))
            if identity and about_certificate and cause.status != "BadCertificateTimeInvalid":
                raise RefusedCertificateError(url, identity, cause) from None
            raise cause from None
        self.most_request_bytes = _most_request_bytes(limits, created.MaxRequestMessageSize)
        return created

    def _password_policies(self, created: ua.CreateSessionResult) -> list[ua.UserTokenPolicy]:
        """Those that we speak and that keep the password secret.

        The best come first, since a server may list a deprecated one and then call the password wrong.
        """
        channel, encrypted = self.client.security_policy, self._connection.security == "sign-and-encrypt"
        listed = {
            token.PolicyId: replace(token, SecurityPolicyUri=token.SecurityPolicyUri or channel.URI)
            for endpoint in created.ServerEndpoints
            if (endpoint.SecurityMode, endpoint.SecurityPolicyUri) == (channel.Mode, channel.URI)
            and (endpoint.EndpointUrl or "").startswith("opc.tcp")
            for token in endpoint.UserIdentityTokens or ()
            if token.TokenType == ua.UserTokenType.UserName
        }
        tokens = listed.values() or [self.client.server_policy(ua.UserTokenType.UserName)]
        names = [*POLICIES, *(_WEAK_PASSWORD_POLICIES if encrypted else ())]
        if usable := [token for name in names for token in tokens if policy_name(token.SecurityPolicyUri) == name]:
            return usable
        url = self._connection.url
        if encrypted:
            raise LinkError(f"{url} takes a password by no policy that we speak. Turn on Basic256Sha256 for its users.")
        raise LinkError(
            f"{url} would take the password in clear or weakly encrypted, so it was not sent."
            " Use `security: sign-and-encrypt`."
        )

    async def _give_password(self, policies: list[ua.UserTokenPolicy], password: str) -> None:
        for policy in policies:
            self.client.password_policy = policy
            try:
                await self.client.activate_session(self._connection.username, password)
                return
            except ua.UaStatusCodeError as error:
                # A wrong password is tried once only, since servers lock the account.
                if policy is policies[-1] or ua.StatusCode(error.code).name not in _POLICY_REFUSED:
                    raise

    async def _activate(self, created: ua.CreateSessionResult) -> None:
        url, username, secret = self._connection.url, self._connection.username, self._connection.password
        try:
            if secret:
                policies = self._password_policies(created)
                if self._connection.security != "sign-and-encrypt":
                    # The password is encrypted for whoever showed this certificate.
                    await self._require_trust(self.client.security_policy.peer_certificate)
                await self._give_password(policies, await asyncio.to_thread(secret.read))
            else:
                await self.client.activate_session()
        except ua.UaStatusCodeError as error:
            status = ua.StatusCode(error.code).name
            if status not in LOGIN_REFUSED:
                raise
            if username:
                message = f'{url} refused the user "{username}" ({status}). Check the name and the password.'
            else:
                message = f"{url} allows no anonymous session ({status}). Give a `username` and a `password`."
            raise LinkError(message, status) from None


def choose_endpoint(connection: OpcUaConnection, endpoints: Sequence[ua.EndpointDescription]) -> ua.EndpointDescription:
    """Its security is taken, never its address: servers advertise host names that only they can resolve."""
    offered = {
        (endpoint.SecurityMode, policy_name(endpoint.SecurityPolicyUri)): endpoint
        for endpoint in endpoints
        if (endpoint.EndpointUrl or "").startswith("opc.tcp")
    }
    wanted = ["None"] if connection.security == "none" else [connection.policy] if connection.policy else [*POLICIES]
    for policy in wanted:
        if endpoint := offered.get((_MODES[connection.security], policy)):
            return endpoint
    words = {mode: word for word, mode in _MODES.items()}
    offers = ", ".join("none" if policy == "None" else f"{words.get(mode)} with {policy}" for mode, policy in offered)
    asked = "`security: none`" if connection.security == "none" else f"{connection.security} with {' or '.join(wanted)}"
    raise LinkError(
        f"{connection.url} does not offer {asked}. It offers: {offers or 'nothing'}."
        " Turn that on in the server, or set `security` or `policy` to one it offers."
    )


def _most_request_bytes(limits: ua.Acknowledge, for_session: int) -> int:
    """A server may state its limit in three ways, in each of which 0 means none (OPC 10000-6, 7.1.2.4)."""
    chunk_bytes = max(limits.ReceiveBufferSize, 1)
    stated = limits.MaxMessageSize, limits.MaxChunkCount * chunk_bytes, for_session, _LARGEST_MESSAGE_BYTES
    most = min(filter(None, stated))
    return int(most - (most // chunk_bytes + 1) * _CHUNK_OVERHEAD_BYTES - _TOKEN_BYTES)


def _usable_certificate(url: str, der: bytes | None) -> Certificate:
    with suppress(ValueError, UnsupportedAlgorithm):
        certificate = Certificate.parse(der or b"")
        key = x509.load_der_x509_certificate(certificate.der).public_key()
        if isinstance(key, rsa.RSAPublicKey) and key.key_size >= 2048:
            return certificate
    raise LinkError(f"{url} shows no certificate with an RSA key of 2048 bits or more. Make a new one in the server.")
