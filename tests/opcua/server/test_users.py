"""The user store's users and roles, as another maker's client meets them."""

import pytest

from edge_agent.agent.access import editing
from edge_agent.core.alarms.alarm import Cause
from edge_agent.core.roles import Role
from edge_agent.plugins.opcua.server import access
from tests.peers.loopback import eventually
from tests.peers.node_opcua_client import RefusedError
from tests.peers.users import PASSWORD, STAFF, add_staff
from tests.recorder.ticks import raised


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(access, "WRONG_PASSWORD_DELAY_S", 0)


async def test_users_added_to_a_running_server_act_by_their_roles_and_shut_no_dcs_out(serve, node, tmp_path):
    server = await serve(alarms=[raised()])
    add_staff(tmp_path)
    await server.users.refresh()
    await eventually(lambda: len(server.output._listener.endpoints[0].UserIdentityTokens) == 2)
    for name, role in {None: Role.VIEWER, **STAFF}.items():
        server.announce(raised())
        await node.connect(server.url, **({"user": name, "password": PASSWORD} if name else {}))
        [alarm] = await node.alarms()
        outcomes = {await node.acknowledge(alarm), await node.shelve(alarm, 60_000), await node.unshelve(alarm)}
        may = role is not Role.VIEWER
        assert outcomes == {"Good" if may else "BadUserAccessDenied"}
        assert server.alarms["mill", Cause.DRIFT].user == (name if may else None)


async def test_a_change_ends_the_users_session_and_the_configs_users_go_on(serve, node, tmp_path):
    add_staff(tmp_path)
    server = await serve(users=["dcs"], operators=["erik"])
    assert '"erik" is in the user store and in' in server.output.warnings()[0]
    await node.connect(server.url, user="otto", password=PASSWORD)
    editing.remove_user(tmp_path, "otto")
    await server.users.refresh()
    await eventually(lambda: server.output.counters()["opcua_server_sessions"] == 0)
    for name, password in (("otto", PASSWORD), ("vera", "wrong")):
        with pytest.raises(RefusedError, match="BadUserAccessDenied"):
            await node.connect(server.url, user=name, password=password)
    for name in ("dcs", "erik"):
        await node.connect(server.url, user=name, password=f"{name}-secret")


async def test_a_server_that_nobody_can_enter_says_so(serve):
    assert "No client can log in" in (await serve(anonymous=False)).output.warnings()[0]


async def test_the_limit_on_guessing_holds_for_the_configs_users(serve, node):
    server = await serve(users=["dcs", "historian"])
    for password in [*"12345", "dcs-secret"]:
        with pytest.raises(RefusedError, match="BadUserAccessDenied"):
            await node.connect(server.url, user="dcs", password=password)
    for _ in range(7):
        await node.connect(server.url, user="historian", password="historian-secret")
