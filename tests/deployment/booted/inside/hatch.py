"""Runs the check's commands in the guest: a line of JSON in, and one out."""

import json
import os
import socket
import subprocess
from pathlib import Path

PORT = Path("/dev/virtio-ports/commands")

if PORT.is_socket():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(PORT))
    port = connection.detach()
else:
    port = os.open(PORT, os.O_RDWR)

with os.fdopen(port) as requests, os.fdopen(os.dup(port), "w") as answers:
    print("up", file=answers, flush=True)
    for request in requests:
        script, text = json.loads(request)
        done = subprocess.run(
            ["sh", "-ec", script], input=text.encode(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        print(json.dumps([done.returncode, done.stdout.decode(errors="replace")]), file=answers, flush=True)
