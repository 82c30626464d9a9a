"""Signing in to the dashboard of a real agent, and what is open without."""

import asyncio
import base64
import ssl
from datetime import timedelta

import aiohttp
import pytest
from cryptography import x509
from structlog.testing import capture_logs

from edge_agent.agent.access import editing
from edge_agent.core.roles import Role
from edge_agent.durations import HOUR_NS
from edge_agent.errors import InputError
from edge_agent.plugins.dashboard import listener, sessions, tls
from edge_agent.plugins.dashboard.output import DashboardOutput
from edge_agent.plugins.dashboard.settings import Dashboard
from edge_agent.storage.users import hash_password
from tests.peers.users import PASSWORD, add_staff
from tests.web.staffed import Visitor, staffed

OPEN = {"/", "/static/app.js", "/healthz", "/api/session"}


def addresses(agent_output):
    routes = agent_output._runner.app.router.routes()
    return {route.resource.canonical.replace("{file}", "app.js") for route in routes if route.method == "GET"}


async def test_the_first_user_closes_every_address_and_a_damaged_store_opens_none(mill, running, monkeypatch):
    outputs, describe = [], DashboardOutput.describe
    monkeypatch.setattr(DashboardOutput, "describe", lambda self, *more: outputs.append(self) or describe(self, *more))
    async with staffed(mill, running, staff=False) as agent:
        anyone = Visitor(agent.url)

        async def open_addresses():
            return {path for path in addresses(outputs[0]) if await anyone.status(path) != 401}

        assert await open_addresses() > OPEN | {"/metrics", "/api/overview"}
        assert (await anyone.act("begin_maintenance", duration="1h"))[0] == 401
        assert await anyone.sign_in("erik") == 401

        add_staff(agent.state)
        erik = await agent.signed_in(" Erik")
        assert await open_addresses() == OPEN
        assert list((await anyone.send("/healthz"))[1]) == ["status"] and "links" in (await erik.send("/healthz"))[1]
        for password, status in ((PASSWORD, 200), ("wrong", 401)):
            basic = "Basic " + base64.b64encode(f"vera:{password}".encode()).decode()
            assert await anyone.status("/metrics", Authorization=basic) == status

        for harm in (lambda file: file.write_text("{"), lambda file: file.unlink()):
            harm(agent.state / "users.json")
            assert await anyone.sign_in("erik") == await erik.status("/api/overview") == 401
            assert await open_addresses() == OPEN
            assert "Nobody can sign in" in str((await agent.ask("status"))["warnings"])
            assert "restore users.json" in (await anyone.send("/api/sign-in", {"name": "erik", "password": ""}))[1]


async def test_a_store_that_is_damaged_or_gone_at_the_start_opens_nothing_until_it_is_mended(mill, running):
    (state := mill.folder / "state").mkdir()
    (state / "users.json").write_text('{"format": 1, "users": {}}')  # As if copied here, so no command has seen it.
    for fault in ("is damaged", "is gone"):
        async with staffed(mill, running, staff=False) as agent:
            anyone = Visitor(agent.url)
            assert await anyone.status("/api/overview") == await anyone.status("/metrics") == 401
            assert fault in str((await agent.ask("status"))["warnings"])
            if fault == "is gone":
                add_staff(state)
                assert await anyone.sign_in("erik") == 200 and (await anyone.send("/api/session"))[1]["fault"] is None
        (state / "users.json").unlink()


async def test_a_session_ends_by_time_by_signing_out_and_by_any_change_to_its_user(mill, running, monkeypatch):
    async with staffed(mill, running, session="2h", anonymous=["metrics"]) as agent:
        later_ns = sessions._now_ns() + 3 * HOUR_NS
        bystander = await agent.signed_in("vera")
        for end in (
            lambda: editing.set_password(agent.state, "otto", hash_password("otto", PASSWORD)),
            lambda: [editing.set_role(agent.state, "otto", role) for role in (Role.VIEWER, Role.OPERATOR)],
            lambda: editing.remove_user(agent.state, "otto"),
        ):
            otto = await agent.signed_in("otto")
            end()
            assert (await otto.act("ack"))[0] == await otto.status("/api/overview") == 401
        erik = await agent.signed_in("erik")
        assert {"HttpOnly", "SameSite=Strict"} <= set(erik.response.headers["Set-Cookie"].split("; "))
        await erik.send("/api/sign-out", {})
        assert (await erik.act("ack"))[0] == 401
        assert await bystander.status("/api/overview") == 200
        monkeypatch.setattr(sessions, "_now_ns", lambda: later_ns)
        assert [await bystander.status(path) for path in ("/api/overview", "/metrics")] == [401, 200]


async def test_a_cookie_alone_or_another_origin_cannot_act(mill, running):
    async with staffed(mill, running) as agent:
        otto, act = await agent.signed_in("otto"), {"id": "1", "command": "begin_maintenance", "duration": "1h"}
        for headers, status in [
            ({"X_Session_Token": ""}, 401),
            ({"Cookie": ""}, 401),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec_Fetch_Site": "same-site"}, 403),
            ({"Content_Type": "text/plain"}, 403),
        ]:
            assert await otto.status("/api/act", act, **headers) == status
        assert (await otto.send("/api/session", X_Session_Token=""))[1]["user"] is None
        assert not agent.done()
        assert await otto.status("/api/act", act, Origin=agent.url) == 200


async def test_a_password_is_taken_only_where_nobody_on_the_way_could_read_it(mill, running, monkeypatch):
    async with staffed(mill, running, hosts=["plant.example"]) as agent:
        anyone, browser = Visitor(agent.url), {"Sec_Fetch_Site": "same-origin"}
        # As a proxy on loopback passes requests on.
        for headers, status in [
            (browser | {"Origin": "http://plant.example"}, 403),
            ({"X_Forwarded_For": "192.0.2.9"}, 403),
            ({"Host": "plant.example"}, 403),
            ({"X_Forwarded_For": "192.0.2.9", "X_Forwarded_Proto": "https"}, 200),
            (browser | {"Origin": "https://plant.example"}, 200),
        ]:
            assert await anyone.sign_in("otto", **headers) == status
        assert "Secure" in anyone.response.headers["Set-Cookie"]
        monkeypatch.setattr(aiohttp.web.BaseRequest, "remote", "192.0.2.9")
        assert await anyone.sign_in("otto", **browser, Origin="https://plant.example") == 403
        assert not (await anyone.send("/api/session"))[1]["private"]
        # Nor is a scraper there asked for one.
        assert "in clear" in (await Visitor(agent.url).send("/metrics"))[1]
        basic = "Basic " + base64.b64encode(f"vera:{PASSWORD}".encode()).decode()
        assert await Visitor(agent.url).status("/metrics", Authorization=basic) == 403


async def test_wrong_passwords_hold_up_only_their_own_address_and_are_never_logged(mill, running):
    async with staffed(mill, running) as agent:
        anyone = Visitor(agent.url)

        def by_proxy(address):
            return {"X_Forwarded_For": f"192.0.2.1, {address}", "X_Forwarded_Proto": "https"}

        with capture_logs() as logs:
            tried = [await anyone.sign_in("otto", f"secret {n}", **by_proxy("192.0.2.9")) for n in range(6)]
            assert await anyone.sign_in("my secret", "") == 401
        assert tried == [401] * 5 + [429] and logs and "secret" not in str(logs)
        assert await anyone.sign_in("otto", **by_proxy("192.0.2.9")) == 429
        assert 0 < int(anyone.response.headers["Retry-After"]) <= 30
        assert await anyone.sign_in("otto", **by_proxy("192.0.2.1")) == 200


async def test_tls_with_its_own_certificate_and_then_with_the_plants(mill, running, tmp_path):
    async def served(trusted):
        visitor = Visitor(agent.url, ssl=ssl.create_default_context(cafile=trusted))
        assert await visitor.sign_in("otto") == 200 and (await visitor.act("ack"))[0] == 200
        assert visitor.headers["Cookie"].startswith("__Host-")

    async with staffed(mill, running, "https") as agent:
        await served(own := tls.own_file(agent.state))
        assert own.stat().st_mode & 0o077 == 0
        with pytest.raises(aiohttp.ClientError):
            await Visitor(agent.url.replace("https", "http")).send("/healthz")

        (plants := tmp_path / "plant.pem").write_text("no certificate")
        mill.config["publish"]["dashboard"]["certificate"] = plants.name
        mill.save()
        with pytest.raises(InputError, match="needs a PEM certificate"):
            await agent.ask("reload")
        await served(own)
        for _ in range(2):  # A renewed file is taken up although the config reads as before.
            plants.write_bytes(tls._self_signed(tls._names(Dashboard())))
            await agent.ask("reload")
            await served(plants)


async def test_handshakes_that_never_finish_do_not_pile_up(mill, running, monkeypatch):
    monkeypatch.setattr(listener, "MOST_HANDSHAKES", 3)
    monkeypatch.setattr(listener, "_HANDSHAKE_S", 3600)
    async with staffed(mill, running, "https") as agent:
        silent = [await asyncio.open_connection("127.0.0.1", Dashboard(listen=agent.url).port) for _ in range(8)]
        assert await Visitor(agent.url, ssl=False).status("/api/session") == 200
        assert [await reader.read() for reader, _ in silent[:6]] == [b""] * 6
        for _, writer in silent:
            writer.close()


def test_its_own_certificate_is_kept_until_it_runs_out_or_lacks_a_name(tmp_path, monkeypatch):
    def certificate(**settings):
        return tls.load(Dashboard(listen="https://127.0.0.1:8443", **settings), tmp_path)[1]

    with monkeypatch.context() as short:
        short.setattr(tls, "LIFETIME", timedelta(days=20))
        old = certificate()
    renewed = certificate()
    assert tls.expiry(old) and not tls.expiry(renewed) and certificate() == renewed
    names = certificate(hosts=["unit3.example"]).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    assert x509.DNSName("unit3.example") in names.value
