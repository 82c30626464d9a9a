"""The dashboard's part of `check`: its port, its certificate, and whether anyone can sign in."""

from collections.abc import Iterator
from pathlib import Path

from edge_agent.errors import InputError
from edge_agent.findings import Finding, Verdict, check_port
from edge_agent.phrases import counted
from edge_agent.plugins.dashboard import tls
from edge_agent.plugins.dashboard.settings import Dashboard
from edge_agent.storage.users import had_store, read_users


def check_host(settings: Dashboard, state_dir: Path) -> Iterator[Finding]:
    try:
        users = read_users(state_dir, must_exist=had_store(state_dir))
        remark = counted(len(users), "user") if users else "read-only until `edge-agent user add`"
    except InputError as error:
        users, remark = {}, "its users are unknown"
        yield Finding(Verdict.WARN, "users", str(error))
    yield check_port("dashboard", settings.listen, settings.host, settings.port, remark)
    if users and not (settings.tls or settings.is_local):
        who = "users" if "metrics" in settings.anonymous else "users and whatever scrapes /metrics"
        fix = "Begin `listen` with https://."
        yield Finding(Verdict.WARN, "dashboard", f"without TLS, {who} can sign in only on this machine. {fix}")
    if settings.certificate:
        try:
            if warning := tls.expiry(tls.load(settings, state_dir)[1]):
                yield Finding(Verdict.WARN, "dashboard", warning)
        except InputError as error:
            yield Finding(Verdict.FAIL, "dashboard", str(error))
