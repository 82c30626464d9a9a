"""Our certificate names the address that clients use, and is never replaced behind their backs."""

from ipaddress import ip_address
from types import SimpleNamespace

from asyncua import Client
from cryptography import x509
from structlog.testing import capture_logs

from edge_agent import host_names
from edge_agent.plugins.opcua.access import Access
from edge_agent.plugins.opcua.certificates import Certificates
from edge_agent.plugins.opcua.check import check_host
from edge_agent.plugins.opcua.server.settings import OpcUaServer
from tests.peers.loopback import free_port


def addresses(der):
    names = x509.load_der_x509_certificate(der).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return {str(address) for address in names.value.get_values_for_type(x509.IPAddress)}


def site_of(folder, listen):
    publish = SimpleNamespace(opcua_server=OpcUaServer(listen=listen))
    return SimpleNamespace(
        name="unit3", state_dir=folder, connections={"dcs": None}, tags_on=lambda _: {}, publish=publish
    )


async def served(server):
    return (await Client(server.url, timeout=60).connect_and_get_server_endpoints())[0].ServerCertificate


async def test_it_names_the_listen_address_even_if_the_client_made_it(serve, tmp_path):
    listen = f"opc.tcp://127.0.0.2:{free_port()}"
    Access.of(site_of(tmp_path, listen), "dcs").certificates.identity()
    assert "127.0.0.2" in addresses(await served(await serve(listen=listen, security=None)))


def test_it_names_every_address_of_the_machine_and_not_the_wildcard(tmp_path, monkeypatch):
    assert x509.IPAddress(ip_address("127.0.0.1")) in host_names.names_for("0.0.0.0")
    monkeypatch.setattr(host_names, "_own_ipv4", lambda: [bytes([192, 0, 2, 7])])
    identity = Certificates(tmp_path).identity(["0.0.0.0"])
    assert addresses(identity.certificate.der) == {"127.0.0.1", "192.0.2.7"}
    assert identity.address_warning("0.0.0.0") is identity.address_warning("192.0.2.7") is None


async def test_one_without_the_address_is_kept_and_the_advice_mends_it(serve, tmp_path):
    listen = f"opc.tcp://127.0.0.2:{free_port()}"
    old = Certificates(tmp_path).identity()
    [advice] = [
        found.text for found in check_host(site_of(tmp_path, listen)) if "does not name 127.0.0.2" in found.text
    ]
    assert f"delete {old.certificate_path}" in advice
    with capture_logs() as logs:
        server = await serve(listen=listen, security=None)
    assert await served(server) == old.certificate.der and advice in [entry.get("warning") for entry in logs]

    await server.stop()
    old.certificate_path.unlink()
    assert "127.0.0.2" in addresses(await served(await serve(listen=listen, security=None)))
