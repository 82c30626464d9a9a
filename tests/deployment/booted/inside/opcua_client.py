"""Prints the status and value of the estimate on the agent's OPC UA server, to which it logs in as an operator."""

import sys

from asyncua.sync import Client

client = Client("opc.tcp://127.0.0.1:4841", timeout=20)
client.set_user("anna")
client.set_password(sys.argv[1])
with client:
    namespace = client.get_namespace_index("urn:edge-agent:sensors")
    estimate = client.get_node(f"ns={namespace};s=mill_a_air.Value").read_data_value(raise_on_bad_status=False)
    print(estimate.StatusCode.name, estimate.Value.Value)
