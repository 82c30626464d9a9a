"""A recording outlives a change in the fields of a result."""

import runpy
import shutil
import sqlite3
from contextlib import closing
from typing import NamedTuple, get_type_hints

from edge_agent.core.result import Drift, Result
from edge_agent.plugins.recorder.output import Recorder
from edge_agent.storage.recorder import chunks
from tests.recorder.ticks import result, tick
from tests.stored.goldens import RELEASED

ADDED = {"age_s": (float | None, None), "trend": (Drift, Drift.OK), "rounds": (int, 7), "held": (bool, False)}


def packed_and_read(content, one, **renamed):
    *_, chunk = chunks.pack([tick(0, [one])])
    fields = " ".join(renamed.get(name, name) for name in chunk.series.fields.split())
    return content(chunk.blob, fields).result(0, 0, one.sensor)


def test_fields_may_be_added_removed_and_moved(monkeypatch):
    hints = get_type_hints(Result)
    del hints["raw"]
    order = ["time_ns", "sensor", *reversed(list(hints)[2:])]
    fields = [(name, hints[name]) for name in order] + [(name, kind) for name, (kind, _) in ADDED.items()]
    later_result = NamedTuple("later_result", fields)
    later_result.__new__.__defaults__ = (None,) * len(order) + tuple(default for _, default in ADDED.values())
    monkeypatch.setattr("edge_agent.core.result.Result", later_result)
    later = runpy.run_path(chunks.__file__)["Content"]

    old = result(0, 50.0, suspect="dp", suspect_error=0.25, suspect_since_ns=2**62 + 1)
    shared = {name: getattr(old, name) for name in order}
    # As text, which also tells a word from its enum.
    assert repr(packed_and_read(later, old)) == repr(later_result(**shared))
    # As if the later release had written it, with fields of its own in the place of two of ours.
    theirs = {"raw": "age_s", "due_ns": "rounds"}
    stored = old._replace(raw=1.5, due_ns=0)
    assert repr(packed_and_read(later, stored, **theirs)) == repr(later_result(**shared, age_s=1.5, rounds=0))
    assert repr(packed_and_read(chunks.Content, stored, **theirs)) == repr(old._replace(raw=None))


async def test_a_recording_of_format_1_is_taken_over_without_rewriting_a_chunk(tmp_path):
    path = shutil.copy(RELEASED / "site" / "state" / "recorder.sqlite", tmp_path)

    def stored():
        with closing(sqlite3.connect(path)) as db:
            return db.execute("PRAGMA user_version").fetchone()[0], db.execute("SELECT * FROM chunks").fetchall()

    version, before = stored()
    recorder = Recorder(tmp_path, 2**26)
    unmigrated = await recorder.results("drifting", 0, 2**62, 100)
    await recorder.open()
    assert await recorder.results("drifting", 0, 2**62, 100) == unmigrated != []
    await recorder.close()
    assert version == 1 and stored() == (3, before)
