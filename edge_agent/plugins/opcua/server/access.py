"""Who gets in: the endpoints that are offered, the channel's certificate and the user's password.

Offering only secure endpoints enforces nothing, since every server must accept an unsecured channel for discovery.
So a session is judged by the channel that it arrives on. The certificate of a signed channel is proven by its
handshake; one that a client merely presents is never looked at.
"""

import asyncio
import hmac
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import structlog
from asyncua import ua
from asyncua.crypto import security_policies, uacrypto

from edge_agent.core.roles import Role, User
from edge_agent.errors import InputError
from edge_agent.phrases import printable
from edge_agent.plugins.opcua.certificates import Certificate, Certificates, Identity
from edge_agent.plugins.opcua.policies import POLICIES
from edge_agent.plugins.opcua.server.settings import OpcUaServer
from edge_agent.ports import TooManyAttempts, Users

log = structlog.get_logger()
Mode = ua.MessageSecurityMode

WRONG_PASSWORD_DELAY_S = 1.0
REPEAT_LOG_AFTER_S = 600.0
MOST_LOGGED_REFUSALS = 100  # In that time.

_MODES = {"sign-and-encrypt": (Mode.SignAndEncrypt,), "sign": (Mode.SignAndEncrypt, Mode.Sign), "none": (Mode.None_,)}
_DECRYPT: Mapping[str | None, Callable[[Any, bytes], bytes]] = {
    "http://www.w3.org/2001/04/xmlenc#rsa-oaep": uacrypto.decrypt_rsa_oaep,
    "http://opcfoundation.org/UA/security/rsa-oaep-sha2-256": uacrypto.decrypt_rsa_oaep_sha256,
}


class Access:
    """A refusal is raised as ua.UaStatusCodeError, which the client is sent."""

    def __init__(self, settings: OpcUaServer, certificates: Certificates, users: Users) -> None:
        self._users = users
        self._settings = settings
        self._certificates = certificates
        self._passwords = {
            name: login.password.read().encode() for name, login in (settings.users | settings.operators).items()
        }
        for name, password in self._passwords.items():
            if not password:
                raise InputError(f'The password of the OPC UA user "{name}" is empty. Give it one.')
        self.identity: Identity | None = None
        self.refusals = 0
        self._logged: set[tuple[str, str]] = set()
        self._logged_since_s = time.monotonic()

    @property
    def has_users(self) -> bool:
        return bool(self._passwords) or self._users.exist

    def is_current(self, user: User) -> bool:
        """The config's users have no hash. They last as long as this server, which a change of theirs replaces."""
        return not user.password_hash or self._users.named(user.name) == user

    async def allows(self, user: User, role: Role) -> bool:
        if user.password_hash:
            await self._users.refresh()
        return self.is_current(user) and user.role.includes(role)

    def warnings(self) -> Iterator[str]:
        for name in filter(self._users.named, self._passwords):
            yield (
                f'"{name}" is in the user store and in publish.opcua_server, whose password goes on working if the user'
                " is changed or removed. Take the name out of the config."
            )
        if not (self.has_users or self._settings.admits_anonymous):
            yield "No client can log in to the OPC UA server. Add a user with `edge-agent user add`."

    def load_identity(self) -> None:
        """Blocks. Even an unsecured server needs a certificate if it has users, whose passwords it encrypts."""
        if self._settings.security != "none" or self.has_users:
            self.identity = self._certificates.identity([self._settings.host])

    def offers(self) -> Iterator[tuple[Any, ua.MessageSecurityMode]]:
        """Each policy and mode that a session may use, the strongest first."""
        for mode in _MODES[self._settings.security]:
            policies = [security_policies.SecurityPolicyNone] if mode == Mode.None_ else self._policies()
            yield from ((policy, mode) for policy in policies)

    def endpoints(self, application: ua.ApplicationDescription) -> list[ua.EndpointDescription]:
        offers = list(self.offers())
        return [
            ua.EndpointDescription(
                EndpointUrl=self._settings.listen,
                Server=application,
                ServerCertificate=self.identity.certificate.der if self.identity else None,
                SecurityMode=mode,
                SecurityPolicyUri=policy.URI,
                UserIdentityTokens=self._tokens(self._policies()[-1] if mode == Mode.None_ else policy),
                TransportProfileUri="http://opcfoundation.org/UA-Profile/Transport/uatcp-uasc-uabinary",
                SecurityLevel=0 if mode == Mode.None_ else len(offers) - rank,
            )
            for rank, (policy, mode) in enumerate(offers)
        ]

    def _policies(self) -> list[Any]:
        """The strongest first."""
        return [policy for name, policy in POLICIES.items() if name in self._settings.policies]

    def _tokens(self, password_policy: Any) -> list[ua.UserTokenPolicy]:
        tokens = []
        if self._settings.admits_anonymous:
            tokens.append(ua.UserTokenPolicy("anonymous", ua.UserTokenType.Anonymous))
        if self.has_users:
            tokens.append(
                ua.UserTokenPolicy("username", ua.UserTokenType.UserName, SecurityPolicyUri=password_policy.URI)
            )
        return tokens

    async def check_channel(self, mode: ua.MessageSecurityMode, certificate_der: bytes | None, client: str) -> None:
        if mode not in _MODES[self._settings.security]:
            fix = f"Set the client to {self._settings.security}."
            raise self._refusal(ua.StatusCodes.BadSecurityModeRejected, client, "its channel is not secured", fix=fix)
        if mode == Mode.None_:
            return
        try:
            certificate = Certificate.parse(certificate_der or b"")
        except ValueError:
            raise self._refusal(ua.StatusCodes.BadCertificateInvalid, client, "its certificate is not valid") from None
        trust = self._certificates.clients
        if not await asyncio.to_thread(trust.admits, certificate):
            raise self._refusal(
                ua.StatusCodes.BadCertificateUntrusted,
                client,
                f'its certificate "{certificate.name}" (SHA-1 {certificate.thumbprint}) is not trusted',
                fix=f"If it is yours: {trust.command_for(certificate)}",
            )

    async def log_in(self, token: Any, nonce: bytes, client: str) -> User | None:
        """The user, or None for an anonymous session. `nonce` is the one that the session was last sent."""
        # The standard takes an empty token as anonymous.
        if isinstance(token, ua.AnonymousIdentityToken) or (isinstance(token, ua.ExtensionObject) and not token.Body):
            if not self._settings.admits_anonymous:
                raise self._refusal(ua.StatusCodes.BadIdentityTokenRejected, client, "it gave no user name")
            return None
        if not isinstance(token, ua.UserNameIdentityToken) or not self.has_users or self.identity is None:
            raise self._refusal(ua.StatusCodes.BadIdentityTokenRejected, client, "no such way to log in is set up")
        if token.EncryptionAlgorithm not in _DECRYPT:
            raise self._refusal(ua.StatusCodes.BadIdentityTokenInvalid, client, "it sent a password in clear")
        try:
            sent = _DECRYPT[token.EncryptionAlgorithm](self.identity.private_key, token.Password or b"")
        except ValueError:
            sent = b""
        # After a length comes the password, then the nonce, without which a recorded login could be played again.
        name = token.UserName or ""
        # An unknown name is not logged: it may be a password, typed in the wrong box.
        known = name in self._passwords or self._users.named(name)
        reason = f'the password of "{printable(name[:100])}" is wrong' if known else "its user name is unknown"
        # One that is not sealed for this session is tried as empty, so the time tells nothing about its padding.
        password = sent[4:].removesuffix(nonce) if nonce and sent.endswith(nonce) else b""
        try:
            if user := await self._sign_in(name, password, client):
                return user
        except TooManyAttempts:
            reason = "it has tried too many wrong passwords, and must wait"
        refusal = self._refusal(ua.StatusCodes.BadUserAccessDenied, client, reason)
        await asyncio.sleep(WRONG_PASSWORD_DELAY_S)
        raise refusal

    async def _sign_in(self, name: str, password: bytes, client: str) -> User | None:
        if name in self._passwords:
            right = hmac.compare_digest(password, self._passwords[name])
            if right or not self._users.named(name):
                self._users.count_attempt(name, client, right=right)
                role = Role.OPERATOR if name in self._settings.operators else Role.VIEWER
                return User(name, role, "", "") if right else None
        return await self._users.sign_in(name, password.decode(errors="replace"), client)

    def _refusal(self, status: int, client: str, reason: str, **more: str) -> Exception:
        """Logged once in a while, since a refused client tries again every few seconds."""
        self.refusals += 1
        if time.monotonic() - self._logged_since_s > REPEAT_LOG_AFTER_S:
            self._logged, self._logged_since_s = set(), time.monotonic()
        if (client, reason) not in self._logged and len(self._logged) < MOST_LOGGED_REFUSALS:
            self._logged.add((client, reason))
            log.warning("opcua_client_refused", client=client, reason=reason, **more)
        refusal: Exception = ua.UaStatusCodeError(status)
        return refusal
