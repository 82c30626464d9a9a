"""Prints the status and value of the estimate on the agent's OPC UA server. It encrypts, and logs in as anna."""

import asyncio
import sys
from pathlib import Path

from asyncua import Client
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from cryptography.x509.oid import ExtendedKeyUsageOID

KEY, CERTIFICATE = Path("/root/client.pem"), Path("/root/client.der")


async def read():
    client = Client("opc.tcp://127.0.0.1:4841", timeout=20)
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
    await setup_self_signed_certificate(KEY, CERTIFICATE, client.application_uri, "localhost", uses, {})
    await client.set_security(SecurityPolicyBasic256Sha256, CERTIFICATE, KEY)
    client.set_user("anna")
    client.set_password(sys.argv[1])
    async with client:
        namespace = await client.get_namespace_index("urn:edge-agent:sensors")
        node = client.get_node(f"ns={namespace};s=mill_a_air.Value")
        estimate = await node.read_data_value(raise_on_bad_status=False)
        print(estimate.StatusCode.name, estimate.Value.Value)


asyncio.run(read())
