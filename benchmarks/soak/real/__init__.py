"""`edge-agent run` in its own process, among other makers' servers and clients on loopback.

It logs in to node-opcua with a password over sign-and-encrypt, and writes back there. It reads from one Mosquitto and
publishes to another. A node-opcua client reads its server. The seed fixes the faults, and the machine their timing.
"""
