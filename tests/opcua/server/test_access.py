import asyncio
import gc
import logging
import struct
import sys
from contextlib import asynccontextmanager, suppress

import pytest
from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from pydantic import ValidationError
from structlog.testing import capture_logs

from edge_agent.errors import InputError
from edge_agent.plugins.opcua.certificates import Certificates
from edge_agent.plugins.opcua.server import access
from edge_agent.plugins.opcua.server.internals import listener
from edge_agent.plugins.opcua.server.settings import OpcUaServer
from tests.peers.loopback import eventually
from tests.peers.node_opcua_client import RefusedError
from tests.recorder.ticks import result

POLICIES = ("Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss")
VALUE = "ns=2;s=mill.Value"
errors = ua.uaerrors


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(access, "WRONG_PASSWORD_DELAY_S", 0)


@pytest.fixture(scope="module")
def dcs(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("dcs"), "dcs").identity()


@asynccontextmanager
async def channel(client):
    """An open channel with no session, and without the checks that a careful client makes for itself."""
    await client.connect_socket()
    try:
        await client.send_hello()
        await client.open_secure_channel()
        yield client
    finally:
        if client._renew_channel_task:
            client._renew_channel_task.cancel()
        client.disconnect_socket()


async def create_session(client, certificate=None):
    wanted = ua.CreateSessionParameters(ClientCertificate=certificate, RequestedSessionTimeout=60_000)
    return await client.uaclient.create_session(wanted)


async def activate(client):
    await client.uaclient.activate_session(ua.ActivateSessionParameters(UserIdentityToken=ua.AnonymousIdentityToken()))


async def secured_client(server, certificate_path, key_path):
    client = Client(server.url, timeout=60, watchdog_intervall=60)
    await client.set_security(
        security_policies.SecurityPolicyBasic256Sha256,
        certificate_path,
        key_path,
        server_certificate=server.certificates.certificate_path,
    )
    return client


async def test_by_default_a_client_is_refused_until_trusted_and_may_then_use_any_modern_policy(serve, node):
    server = await serve(security=None, operators=["anna"])
    await server.publish(result(0, 80.0))
    with capture_logs() as logs:
        for _ in range(2):
            with pytest.raises(RefusedError, match="BadCertificateUntrusted"):
                await node.connect(server.url, policy=POLICIES[0])
    [rejected] = server.certificates.clients.rejected()
    [said] = logs
    assert f"edge-agent trust {server.certificates.state_dir} {rejected.fingerprint} --client" in said["fix"]

    server.trust_rejected()
    for policy in POLICIES:
        await node.connect(server.url, policy=policy, user="anna", password="anna-secret")
        assert (await node.read("mill.Value"))["value"] == 80
    for weaker in ({}, {"policy": POLICIES[0], "mode": "Sign"}):
        with pytest.raises(RefusedError):
            await node.connect(server.url, **weaker)

    server.certificates.clients.distrust(rejected)
    with pytest.raises(RefusedError, match="BadCertificateUntrusted"):
        await node.connect(server.url, policy=POLICIES[0])


async def test_a_subscriber_misses_nothing_while_its_secure_channel_is_renewed(serve, node):
    server = await serve(security=None)
    with pytest.raises(RefusedError):
        await node.connect(server.url, policy=POLICIES[0])
    server.trust_rejected()
    await node.connect(server.url, policy=POLICIES[0], channel_lifetime_ms=5000)
    await node.subscribe("mill.Value")
    count = 0
    while not await node.ask("renewals"):
        count += 1
        await server.publish(result(count, float(count)))
        await asyncio.sleep(0.1)
    await server.publish(result(0, -1.0))
    seen = await node.values("mill.Value", lambda seen: seen[-1]["value"] == -1)
    assert [reading["value"] for reading in seen[1:-1]] == list(range(1, count + 1))


async def test_only_what_the_config_names_is_offered_and_no_password_goes_in_clear(serve):
    async def offered(**settings):
        server = await serve(operators=["anna"], **settings)
        endpoints = await Client(server.url, timeout=60).connect_and_get_server_endpoints()
        for endpoint in endpoints:
            [login] = [token for token in endpoint.UserIdentityTokens if token.TokenType == ua.UserTokenType.UserName]
            assert login.SecurityPolicyUri.partition("#")[2] in POLICIES
        return {(found.SecurityMode.name, found.SecurityPolicyUri.partition("#")[2]) for found in endpoints}

    assert await offered(security=None) == {("SignAndEncrypt", policy) for policy in POLICIES}
    assert await offered(security="none") == {("None_", "None")}
    assert await offered(security="sign", policies=["Basic256Sha256"]) == {
        ("Sign", "Basic256Sha256"),
        ("SignAndEncrypt", "Basic256Sha256"),
    }


async def test_an_unsecured_channel_gives_no_access_even_with_a_trusted_certificate_or_a_live_token(serve, dcs):
    server = await serve(security=None)
    server.certificates.clients.trust(dcs.certificate)
    async with await secured_client(server, dcs.certificate_path, dcs.key_path) as trusted:
        plain = Client(server.url, timeout=60)
        plain.security_policy.host_certificate = dcs.certificate.der
        async with channel(plain):
            with pytest.raises(errors.BadSecurityModeRejected):
                await create_session(plain, dcs.certificate.der)
            plain.uaclient.protocol.authentication_token = trusted.uaclient.protocol.authentication_token
            with pytest.raises(errors.BadSessionIdInvalid):
                await activate(plain)
            with pytest.raises(errors.BadUserAccessDenied):
                await plain.uaclient.protocol.send_request(ua.ReadRequest())
        assert await trusted.get_node("ns=2;s=mill.Quality").read_value() == 2


async def test_a_trusted_certificate_without_its_key_opens_no_channel(serve, dcs, tmp_path):
    server = await serve(security=None)
    server.certificates.clients.trust(dcs.certificate)
    other = Certificates(tmp_path / "other").identity()
    with pytest.raises((ConnectionError, ua.UaError)):
        await (await secured_client(server, dcs.certificate_path, other.key_path)).connect()

    async with channel(await secured_client(server, other.certificate_path, other.key_path)) as client:
        with pytest.raises(errors.BadCertificateUntrusted):
            await create_session(client, dcs.certificate.der)


async def test_users_need_their_password_and_naming_them_ends_anonymous_access(serve, node):
    server = await serve(users=["dcs"])
    await node.connect(server.url, user="dcs", password="dcs-secret")
    with capture_logs() as logs:
        for user, password in [("dcs", "dcs-secre"), ("dcs-secret", "dcs"), ("admin", "admin")]:
            with pytest.raises(RefusedError, match="BadUserAccessDenied"):
                await node.connect(server.url, user=user, password=password)
    assert logs
    assert "secre" not in str(logs)

    async with channel(Client(server.url, timeout=60)) as client:
        await create_session(client)
        with pytest.raises(errors.BadIdentityTokenRejected):
            await activate(client)
        with pytest.raises(errors.BadSessionNotActivated):
            await client.uaclient.protocol.send_request(ua.ReadRequest())


async def test_a_password_counts_only_if_encrypted_for_this_very_session(serve):
    server = await serve(users=["dcs"])
    key = server.certificates.identity().private_key.public_key()

    async def log_in(client, password, algorithm="http://www.w3.org/2001/04/xmlenc#rsa-oaep"):
        token = ua.UserNameIdentityToken("username", "dcs", password, algorithm)
        await client.uaclient.activate_session(ua.ActivateSessionParameters(UserIdentityToken=token))

    async with channel(Client(server.url, timeout=60)) as first, channel(Client(server.url, timeout=60)) as second:
        secret = b"dcs-secret" + (await create_session(first)).ServerNonce
        sealed = uacrypto.encrypt_rsa_oaep(key, struct.pack("<I", len(secret)) + secret)
        await log_in(first, sealed)
        await create_session(second)
        with pytest.raises(errors.BadUserAccessDenied):
            await log_in(second, sealed)
        with pytest.raises(errors.BadIdentityTokenInvalid):
            await log_in(second, b"dcs-secret", None)


@pytest.mark.parametrize("user", [None, "admin"])
async def test_no_client_writes_or_changes_a_node_not_even_one_called_admin(serve, user):
    server = await serve(operators=["admin"])
    await server.publish(result(0, 80.0))
    client = Client(server.url, timeout=60)
    if user:
        client.set_user(user)
        client.set_password("admin-secret")
    async with client:
        estimate = client.get_node(VALUE)
        for target in (estimate, client.get_node(ua.ObjectIds.Server_ServerDiagnostics_EnabledFlag)):
            with pytest.raises(errors.BadNotWritable):
                await target.write_value(1.0)
        for change in (
            client.nodes.objects.add_variable(2, "extra", 1.0),
            client.nodes.server.delete(delete_references=False),
            client.nodes.objects.add_reference(estimate, ua.ObjectIds.Organizes),
            client.nodes.objects.delete_reference(client.nodes.server, ua.ObjectIds.Organizes),
        ):
            with pytest.raises(errors.BadUserAccessDenied):
                await change
        with pytest.raises(errors.BadServiceUnsupported):
            await client.uaclient.register_server(ua.RegisteredServer())
        assert await estimate.read_value() == 80


async def test_a_client_cannot_touch_the_subscription_of_another(serve):
    server = await serve()
    async with Client(server.url, timeout=60) as owner, Client(server.url, timeout=60) as other:
        subscription = await owner.create_subscription(100, object())
        [status] = await other.uaclient.delete_subscriptions([subscription.subscription_id])
        assert status.name == "BadSubscriptionIdInvalid"
        assert len(list(server.output._listener.subscriptions())) == 1


async def test_what_is_past_a_limit_is_refused_and_the_others_are_served(serve, monkeypatch):
    monkeypatch.setattr(listener, "MOST_CONNECTIONS", 2)
    server = await serve()
    server.output._listener.max_pending_activation_seconds = 0  # Else time alone would drop a connection.
    address = "127.0.0.1", int(server.url.rpartition(":")[2])

    async def until_dropped_after(content):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(content)
        with suppress(ConnectionError):
            await reader.read()
        writer.close()

    async with Client(server.url, timeout=60) as client:
        await until_dropped_after(b"HELF" + struct.pack("<I", 2**31) + bytes(200_000))
        with pytest.raises(errors.BadTooManyOperations):
            await client.read_attributes([client.get_node(VALUE)] * 10_001)
        async with Client(server.url, timeout=60):
            await until_dropped_after(b"")
        assert await client.get_node("ns=2;s=mill.Quality").read_value() == 2


async def test_a_silent_client_loses_its_session_and_its_socket(serve):
    server = await serve()
    server.output._listener.min_session_timeout_ms = server.output._listener.max_session_timeout_ms = 300
    async with channel(Client(server.url, timeout=60)) as client:
        await create_session(client)
        await eventually(lambda: not server.output._listener.connections)


async def test_two_thousand_clients_come_and_go_and_leave_nothing_behind(serve, caplog):
    caplog.set_level(logging.CRITICAL, "asyncua")
    server = await serve()

    async def visit(number):
        async with channel(Client(server.url, timeout=60)) as client:
            send = client.uaclient.protocol.send_request
            if number % 4:
                await create_session(client)
            if number % 4 > 1:
                await activate(client)
                wanted = ua.CreateSubscriptionParameters(1000, 1000, 100)
                answer = await send(ua.CreateSubscriptionRequest(Parameters=wanted))
                created = ua.ua_binary.struct_from_binary(ua.CreateSubscriptionResponse, answer).Parameters
                item = ua.MonitoredItemCreateRequest(ua.ReadValueId(ua.NodeId.from_string(VALUE), 13), 2)
                items = ua.CreateMonitoredItemsParameters(created.SubscriptionId, ItemsToCreate=[item])
                [made] = await client.uaclient.create_monitored_items(items)
                made.StatusCode.check()
            if number % 4 == 3:
                await client.uaclient.close_session(True)

    async def level_after(count):
        for first in range(0, count, 20):
            await asyncio.gather(*map(visit, range(first, first + 20)))
        await eventually(lambda: len(asyncio.all_tasks()) <= tasks_at_rest)
        gc.collect()
        return sys.getallocatedblocks()

    tasks_at_rest = len(asyncio.all_tasks())
    halfway = await level_after(1000)
    assert await level_after(1000) - halfway < 1000
    counters = server.output.counters()
    assert (counters["opcua_server_sessions"], counters["opcua_server_watched_values"]) == (0, 0)


async def test_an_empty_password_is_refused_at_the_start(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("EMPTY", "")
    settings = OpcUaServer(listen="opc.tcp://127.0.0.1:4841", operators={"anna": {"password": {"env": "EMPTY"}}})
    with pytest.raises(InputError, match='"anna" is empty'):
        access.Access(settings, Certificates(tmp_path), None)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"listen": "127.0.0.1:4841"}, "opc.tcp://127.0.0.1:4841"),
        ({"listen": "opc.tcp://127.0.0.1"}, "with a port"),
        ({"listen": "opc.tcp://anna:hunter2@127.0.0.1:4841"}, "does not go in the address"),
        ({"operators": {"anna": {"password": "hunter2"}}}, "a secret is not written here"),
    ],
)
def test_a_mistake_in_the_settings_is_named(written, said):
    with pytest.raises(ValidationError, match=said) as refusal:
        OpcUaServer(**{"listen": "opc.tcp://127.0.0.1:4841"} | written)
    assert "hunter2" not in str(refusal.value)
