"""The user store, its command, and the limits on guessing."""

import asyncio
import json
import os
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from typer.testing import CliRunner

from edge_agent.agent.access import users as live
from edge_agent.agent.access.attempts import Attempts
from edge_agent.cli.main import build_app
from edge_agent.errors import InputError
from edge_agent.ports import TooManyAttempts
from edge_agent.storage.audit import read_audit
from edge_agent.storage.users import is_password, read_users
from tests.peers.users import PASSWORD, add_staff, stored_users

SAMPLE = Path(__file__).parents[2] / "config" / "mill.yaml"


@pytest.fixture
def user(tmp_path):
    (config := tmp_path / "mill.yaml").write_text(SAMPLE.read_text().replace("state/mill", "state"))

    def run(job, *words, typed=PASSWORD):
        arguments = ["user", job, str(config), *words]
        return CliRunner().invoke(build_app("user"), arguments, input=f"{typed}\n", catch_exceptions=False).output

    return run


def test_users_are_added_changed_listed_and_removed_and_each_change_is_audited(user, tmp_path):
    state = tmp_path / "state"
    assert "no users" in user("list")
    assert "now need a sign-in" in user("add", "Jürgen", "--role", "operator")
    user("add", "anna", "--role", "viewer")
    user("role", "ANNA", "--role", "engineer")
    user("password", "anna", typed="another long one")
    assert [line.split()[:2] for line in user("list").splitlines()] == [["anna", "engineer"], ["Jürgen", "operator"]]
    users = read_users(state)
    assert is_password(users["jürgen"], "gru\u0308ne Mu\u0308hle 3") and not is_password(users["anna"], PASSWORD)
    assert users["anna"].password_hash.startswith("$argon2id$") and (state / "users.json").stat().st_mode & 0o77 == 0
    user("remove", "jürgen")
    assert list(read_users(state)) == ["anna"]
    assert [entry["action"].removeprefix("user_") for entry in read_audit(state / "audit.jsonl")] == [
        "added", "added", "role_changed", "password_changed", "removed",
    ]  # fmt: skip
    assert "argon2" not in (state / "audit.jsonl").read_text()


def test_what_cannot_be_a_user_is_refused_and_changes_nothing(user, tmp_path):
    user("add", "anna", "--role", "viewer")
    before = read_users(tmp_path / "state")
    for words, typed, refusal in [
        (["add", "Anna", "--role", "engineer"], PASSWORD, "already"),
        (["add", "bert"], PASSWORD, "Add --role"),
        (["add", "anna (as root)", "--role", "viewer"], PASSWORD, "not a user name"),
        (["add", "edge-agent", "--role", "viewer"], PASSWORD, "audit log"),
        (["password", "anna"], "short", "12 to 200"),
        (["password", "anna"], "annaannaanna1", "easy to guess"),
        (["password", "anna"], "with a\ttab in it", "control key"),
        (["remove", "ana"], "", 'Did you mean "anna"'),
    ]:
        with pytest.raises(InputError, match=refusal):
            user(*words, typed=typed)
    assert read_users(tmp_path / "state") == before


def test_a_damaged_store_or_a_later_releases_is_never_written_over(user, tmp_path):
    add_staff(tmp_path / "state")
    stored = json.loads((file := tmp_path / "state" / "users.json").read_text())
    changed = [stored | {"users": [stored["users"][0] | fault]} for fault in ({"role": "x"}, {"password_hash": ""})]
    for content in ["", "[]", *map(json.dumps, [stored | {"format": 2}, *changed])]:
        file.write_text(content)
        with pytest.raises(InputError, match=r"damaged|later release"):
            user("add", "anna", "--role", "viewer")
        assert file.read_text() == content


def test_a_deleted_store_is_not_taken_for_no_users_and_can_be_made_anew(user, tmp_path):
    user("add", "anna", "--role", "viewer")
    (tmp_path / "state" / "users.json").unlink()
    with pytest.raises(InputError, match="is gone"):
        user("list")
    user("add", "anna", "--role", "viewer")
    user("remove", "anna")
    assert "no users" in user("list")


def test_a_link_to_a_store_that_is_gone_is_not_taken_for_no_users(tmp_path):
    (tmp_path / "users.json").symlink_to("shared.json")
    with pytest.raises(InputError, match="Restore it"):
        read_users(tmp_path)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize(("state", "the_services"), [(".", "."), ("yet/to/make", "."), (".", "lock")])
def test_under_sudo_the_files_belong_to_the_service(state, the_services):
    with TemporaryDirectory() as name:  # pytest's own is closed to other users.
        (folder := Path(name)).chmod(0o770)
        os.chown(folder, 0, 4321)
        (folder / the_services).touch()
        os.chown(folder / the_services, 4321, 4321)
        add_staff(folder / state)
        assert {file.stat().st_uid for file in folder.rglob("*")} == {4321} and os.geteuid() == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_store_that_the_service_could_not_read_is_not_made_and_a_copied_one_names_its_fix(monkeypatch):
    with TemporaryDirectory() as name:
        os.chown(folder := Path(name), 4321, 4321)
        with monkeypatch.context() as colleague:
            colleague.setattr(os, "geteuid", lambda: 4322)
            with pytest.raises(InputError, match="with sudo"):
                add_staff(folder)
        assert not list(folder.iterdir())
        add_staff(folder)
        os.chown(folder / "users.json", 0, 0)
        with pytest.raises(InputError, match=f"sudo chown --reference={folder} {folder}/users.json"):
            add_staff(folder)


@pytest.mark.parametrize(("addresses", "most_guesses"), [(1, 125), (200, 380)])
def test_an_hour_of_guessing_gets_few_tries_and_never_holds_up_the_night_operator(addresses, most_guesses):
    attempts, guesses = Attempts(), 0
    attempts.succeeded("otto", "control room")
    for second in range(3600):
        for address in (f"guesser {(second * 3 + turn) % addresses}" for turn in range(3)):
            if not attempts.wait_s("otto", address, second):
                attempts.begin("otto", address, second)
                guesses += 1
        assert attempts.wait_s("otto", "control room", second) == 0
        assert attempts.wait_s("otto", "a new phone", second) <= (0 if addresses == 1 else 10)
    assert most_guesses - 5 <= guesses <= most_guesses


async def test_hashing_is_off_the_loop_one_at_a_time_and_a_crowd_is_turned_away(tmp_path, monkeypatch):
    add_staff(tmp_path)
    users, running, seen = stored_users(tmp_path), [], set()

    def watched(user, password):
        running.append(user)
        seen.add((len(running), threading.current_thread() is threading.main_thread()))
        return is_password(user, password) and bool(running.pop())

    monkeypatch.setattr(live, "is_password", watched)
    outcomes = await asyncio.gather(
        *(users.sign_in("otto", PASSWORD, "dcs") for _ in range(12)), return_exceptions=True
    )
    assert [isinstance(outcome, TooManyAttempts) for outcome in outcomes] == [False] * 8 + [True] * 4
    assert seen == {(1, False)}
    # An unknown name is checked against another's hash, whose password must not let it in.
    assert await users.sign_in("nobody", PASSWORD, "dcs") is None
