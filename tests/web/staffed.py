"""A real agent with a dashboard and one user of each role, and a client that speaks to it as the page does."""

import json
import uuid
from contextlib import asynccontextmanager

import aiohttp

from edge_agent.storage.audit import read_audit
from tests.peers.loopback import free_port
from tests.peers.users import PASSWORD, add_staff


class Visitor:
    def __init__(self, url, **options):
        self.url, self.options, self.headers = url, options, {}

    async def send(self, path, body=None, **headers):
        """The status and the answer. `headers` are written with underscores."""
        headers = self.headers | {name.replace("_", "-"): value for name, value in headers.items()}
        async with (
            aiohttp.ClientSession() as client,
            client.request(
                "GET" if body is None else "POST", self.url + path, json=body, headers=headers, **self.options
            ) as self.response,
        ):
            text = await self.response.text()
        return self.response.status, json.loads(text) if self.response.content_type == "application/json" else text

    async def status(self, path, body=None, **headers):
        return (await self.send(path, body, **headers))[0]

    async def sign_in(self, name, password=PASSWORD, **headers):
        status, answer = await self.send("/api/sign-in", {"name": name, "password": password}, **headers)
        if status == 200:
            self.headers["Cookie"] = self.response.headers["Set-Cookie"].partition(";")[0]
            self.headers["X-Session-Token"] = answer["token"]
        return status

    async def act(self, command, /, **arguments):
        return await self.send("/api/act", {"id": uuid.uuid4().hex, "command": command, "sensor": "mill"} | arguments)


@asynccontextmanager
async def staffed(mill, running, scheme="http", staff=True, **dashboard):
    state, url = mill.folder / "state", f"{scheme}://127.0.0.1:{free_port()}"
    mill.config["publish"] = {"dashboard": {"listen": url, **dashboard}}
    mill.config["sensors"]["mill"]["model"] = "quick.npz"
    if staff:
        add_staff(state)
    async with running(mill.save()) as agent:

        async def signed_in(name):
            visitor = Visitor(url)
            assert await visitor.sign_in(name) == 200
            return visitor

        def done():
            """Who did what, besides changing the users."""
            entries = read_audit(state / "audit.jsonl")
            return [(one["user"], one["action"]) for one in entries if not one["action"].startswith("user_")]

        agent.url, agent.state, agent.signed_in, agent.done = url, state, signed_in, done
        yield agent
