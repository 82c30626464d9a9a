"""Sparkplug B payloads as Eclipse Tahu writes and reads them."""

import base64
import json
import subprocess
from pathlib import Path


class Tahu:
    def __enter__(self):
        script = Path(__file__).with_suffix(".js")
        self._node = subprocess.Popen(["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return self

    def __exit__(self, *_):
        self._node.communicate()

    def encode(self, payload):
        return base64.b64decode(self._ask(encode=payload))

    def decode(self, encoded):
        return self._ask(decode=base64.b64encode(encoded).decode())

    def _ask(self, **question):
        print(json.dumps(question), file=self._node.stdin, flush=True)
        return json.loads(self._node.stdout.readline())
