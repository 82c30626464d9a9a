import json
import os
import resource
import shutil
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest

from edge_agent.errors import InputError
from edge_agent.storage import high_water
from edge_agent.storage.outbox import Lane, Outbox
from tests.storage.damage import spoilings


def opened(folder, max_bytes=10**9):
    outbox = Outbox(folder / "outbox.sqlite", max_bytes)
    outbox.open()
    return outbox


def numbers(batches):
    return [json.loads(message)["seq"] for batch in batches for _, message in batch.entries]


def add(outbox, count=1, sensors=("air",), lane=Lane.RESULTS, padding=8):
    return [
        outbox.append(lane, [(name, b'{"x":"%b"}' % os.urandom(padding).hex().encode()) for name in sensors])
        for _ in range(count)
    ]


def backlog(outbox):
    return outbox.read(Lane.RESULTS, 0, outbox.last_id, 10**9)


@pytest.fixture
def killed(tmp_path):
    """The files as a kill leaves them, after 200 results."""
    with closing(opened(tmp_path / "running")) as outbox:
        add(outbox, 200)
        return shutil.copytree(tmp_path / "running", tmp_path / "killed")


def test_each_sensor_and_its_alarms_count_by_themselves_across_restarts(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        batches = add(outbox, 2, ("air", "dp")) + add(outbox, 1, ("air", "air"), Lane.ALARMS) + add(outbox)
        assert numbers(batches) == [1, 1, 2, 2, 1, 2, 3]
        outbox.remove([(Lane.RESULTS, batches[0].id), (Lane.RESULTS, batches[3].id)])
    with closing(opened(tmp_path)) as outbox:
        assert backlog(outbox) == [batches[1]] and outbox.waiting == 4
        assert numbers(add(outbox, 1, ("air", "dp", "new"))) == [4, 3, 1]


def test_a_kill_loses_nothing(killed):
    with closing(opened(killed)) as outbox:
        add(outbox)
        assert numbers(backlog(outbox)) == list(range(1, 202)) and not outbox.loss


def test_a_start_on_a_full_disk_leaves_a_file_that_the_next_start_finds_whole(killed):
    with patch("sqlite3.connect", side_effect=sqlite3.OperationalError("database or disk is full")):
        outbox = opened(killed)
    with closing(outbox):
        assert outbox.fault and numbers(add(outbox, 1, ["dp"])) == [201]
    with closing(opened(killed)) as outbox:
        assert not outbox.loss and numbers(add(outbox, 1, ["air", "dp"])) == [201, 202] and outbox.waiting == 203


def test_no_number_comes_twice_after_a_run_that_could_store_nothing(killed):
    with patch("sqlite3.connect", side_effect=sqlite3.OperationalError("database or disk is full")):
        sent = numbers(add(opened(killed), 2, lane=Lane.ALARMS))
    with closing(opened(killed)) as outbox:
        assert [*sent, *numbers(add(outbox, 1, lane=Lane.ALARMS))] == [201, 202, 203]


def test_alarm_changes_wait_in_memory_for_a_full_disk(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        before = add(outbox, lane=Lane.ALARMS)
        with patch.object(Outbox, "_write_state", side_effect=sqlite3.OperationalError("database or disk is full")):
            sent, *unsent = add(outbox, 3, lane=Lane.ALARMS)
            outbox.remove([(Lane.ALARMS, sent.id)])
            assert outbox.fault and outbox.read(Lane.ALARMS, 0, outbox.last_id, 9) == before + unsent
            assert backlog(outbox) == []
    with closing(opened(tmp_path)) as outbox:
        assert outbox.read(Lane.ALARMS, 0, outbox.last_id, 9) == before + unsent and outbox.waiting == 3


def test_a_start_on_a_full_disk_reads_what_waits_so_that_new_alarm_changes_can_follow_it(killed):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with closing(opened(killed)) as outbox:
            change = add(outbox, lane=Lane.ALARMS)
            found = numbers(backlog(outbox)), outbox.read(Lane.ALARMS, 0, outbox.last_id, 9), bool(outbox.fault)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == (list(range(1, 201)), change, True)


def test_a_power_cut_skips_the_numbers_that_may_have_been_sent(killed, monkeypatch):
    monkeypatch.setattr(high_water, "boot_id", lambda: "next-boot")
    with closing(opened(killed)) as outbox:
        assert numbers(add(outbox)) == [201 + high_water.POWER_CUT_MARGIN] and outbox.waiting == 201
        assert not outbox.loss


def test_a_clean_reboot_skips_nothing(tmp_path, monkeypatch):
    with closing(opened(tmp_path)) as outbox:
        add(outbox, 3)
    monkeypatch.setattr(high_water, "boot_id", lambda: "next-boot")
    with closing(opened(tmp_path)) as outbox:
        assert numbers(add(outbox)) == [4]


DAMAGE = {
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
    "overwritten": lambda path: path.write_bytes(b"\xa5" * path.stat().st_size),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("files", ["*.sqlite", "*-wal", "*.seq", "*.s*"])
@pytest.mark.parametrize("stopped", ["killed", "running"])
def test_no_damage_stops_the_outbox_or_reuses_a_number(killed, stopped, files, damage):
    folder = killed.with_name(stopped)
    hit = list(folder.glob(files))
    for path in hit:
        DAMAGE[damage](path)
    nothing_left = not list(folder.iterdir())
    with closing(opened(folder)) as outbox:
        (batch,) = add(outbox)
        assert batch.stored and backlog(outbox)[-1] == batch
        assert numbers([batch])[0] > 200 or nothing_left
        assert outbox.loss or outbox.waiting == 201 or nothing_left


@pytest.mark.parametrize("running", [False, True])
def test_a_damaged_page_costs_only_its_own_rows(tmp_path, running):
    with closing(opened(tmp_path)) as outbox:
        add(outbox, 500, padding=200)
    outbox = opened(tmp_path) if running else None
    with (tmp_path / "outbox.sqlite").open("r+b") as file:
        file.seek(20 * 4096)
        file.write(b"\xa5" * 4096)
    if running:
        outbox._db.execute("PRAGMA shrink_memory")
    with closing(outbox or opened(tmp_path)) as outbox:
        assert 480 < len(backlog(outbox)) == outbox.waiting == 500 - outbox.ruined < 500
        assert "set aside" in outbox.loss and (tmp_path / "outbox.damaged").exists()
        (number,) = numbers(add(outbox))
        assert number > 500
    with closing(opened(tmp_path)) as outbox:
        assert numbers(add(outbox)) == [number + 1] and not outbox.loss


def test_wherever_it_is_zeroed_or_cut_it_goes_on_with_what_is_whole(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        sent = add(outbox, 300, ("air", "dp"), padding=60)
    sound, mark, saved = outbox.path.read_bytes(), (tmp_path / "outbox.seq").read_bytes(), []
    for spoilt in spoilings(sound, 60):
        outbox.path.write_bytes(spoilt)
        (tmp_path / "outbox.seq").write_bytes(mark)
        with closing(opened(tmp_path)) as outbox:
            kept = backlog(outbox)
            assert kept == [batch for batch in sent if batch in kept] and outbox.waiting == 2 * len(kept)
            assert outbox.loss or kept == sent
            (batch,) = add(outbox, 1, ("air", "dp"))
            assert batch.stored and min(numbers([batch])) > 300 and backlog(outbox) == [*kept, batch]
        saved.append(len(kept))
    assert min(sorted(saved[0::3] + saved[1::3])[4:]) > 250 and sum(saved[2::3]) > 20 * 300 / 4


@pytest.mark.parametrize(("sound", "garbled"), [(b"\x10\0\2\2", b"\x10\0\x35\2"), (b"R PRIMARY", b"R PJIMARY")])
def test_a_wrong_byte_in_the_file_s_description_of_itself_costs_nothing(tmp_path, sound, garbled):
    with closing(opened(tmp_path)) as outbox:
        add(outbox, 3)
    outbox.path.write_bytes(outbox.path.read_bytes().replace(sound, garbled))
    with closing(opened(tmp_path)) as outbox:
        add(outbox)
        assert numbers(backlog(outbox)) == [1, 2, 3, 4] and "set aside" in outbox.loss


def test_a_count_that_was_lowered_gives_no_number_twice(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        add(outbox, 3)
    with closing(sqlite3.connect(outbox.path)) as db, db:
        db.execute("UPDATE counts SET count = 0 WHERE series = 'air'")
    with closing(opened(tmp_path)) as outbox:
        add(outbox)
        assert numbers(backlog(outbox)) == [1, 2, 3, 4]


def test_a_file_that_the_first_release_wrote_to_after_a_rollback_is_not_damaged(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        add(outbox, 3)
    with closing(sqlite3.connect(outbox.path)) as db, db:  # As it numbers a result that is delivered at once.
        db.execute("REPLACE INTO counts VALUES ('air', 4)")
        db.execute("UPDATE state SET last_id = 4")
    with closing(opened(tmp_path)) as outbox:
        add(outbox)
        assert numbers(backlog(outbox)) == [1, 2, 3, 5] and not outbox.loss


def test_a_file_that_is_deleted_while_open_is_written_again_with_its_backlog(tmp_path):
    with closing(opened(tmp_path / "state")) as outbox:
        add(outbox, 3)
        shutil.rmtree(tmp_path / "state")
        add(outbox)
    with closing(opened(tmp_path / "state")) as outbox:
        add(outbox)
        assert numbers(backlog(outbox)) == [1, 2, 3, 4, 5] and not outbox.loss


def test_a_damaged_row_costs_only_itself(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        add(outbox, 3)
    with closing(sqlite3.connect(outbox.path)) as db, db:
        db.execute("UPDATE results SET body = x'00' WHERE id = 2")
    with closing(opened(tmp_path)) as outbox:
        assert numbers(backlog(outbox)) == [1, 3] and outbox.ruined == 1 and outbox.loss


def test_a_folder_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "state").touch()
    with closing(opened(tmp_path / "state")) as outbox:
        first, second = add(outbox, 2)
        assert not first.stored and "cannot be written" in outbox.fault
        (tmp_path / "state").unlink()
        (third,) = add(outbox)
        assert third.stored and not outbox.fault
    assert numbers([second, third]) == [numbers([first])[0] + 1, numbers([first])[0] + 2]


@pytest.mark.parametrize("padding", [100, 1900, 20_000])
def test_the_files_stay_near_the_cap_and_keep_the_newest(tmp_path, padding):
    with closing(opened(tmp_path, 200_000)) as outbox:
        while outbox.trimmed < 100:
            add(outbox, padding=padding)
        assert outbox.path.stat().st_size < 250_000 and (tmp_path / "outbox.sqlite-wal").stat().st_size < 1_200_000
        assert numbers(backlog(outbox)) == list(range(outbox.trimmed + 1, outbox.last_id + 1))
        assert outbox.waiting == outbox.last_id - outbox.trimmed > 3


def test_the_file_shrinks_after_a_backlog_has_gone(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        for batch in add(outbox, 100, padding=100_000):
            outbox.remove([(Lane.RESULTS, batch.id)])
    assert outbox.path.stat().st_size < 5_000_000


def test_a_second_agent_is_refused_the_same_file(tmp_path):
    with closing(opened(tmp_path)), pytest.raises(InputError, match="another agent"):
        opened(tmp_path)


def test_another_format_is_refused_and_left_alone(tmp_path):
    with closing(opened(tmp_path)) as outbox:
        add(outbox)
    with closing(sqlite3.connect(outbox.path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2"):
        opened(tmp_path)
    with closing(sqlite3.connect(outbox.path)) as db:
        assert db.execute("SELECT count(*) FROM results").fetchone() == (1,)
