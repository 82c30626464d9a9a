"""Stored state. The first byte chooses the file, and the rest says how to spoil a sound one.

A checksum stops nearly all damage, so most cases spoil what is under it and then make it right again. That is the file
of a faulty release, or one that was edited by hand.
"""

import atexit
import json
import shutil
import sqlite3
import struct
import tempfile
import zlib
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import structlog

from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.agent.state.choices import CHOICES, read_choices, read_copies
from edge_agent.agent.state.lineup import line_up_at_start
from edge_agent.agent.state.store import take_up
from edge_agent.config.load import load_setup
from edge_agent.core.engine import Engine
from edge_agent.core.frame import Frame
from edge_agent.core.saved import LAYOUT_KEY
from edge_agent.core.settings import SensorSettings
from edge_agent.durations import SECOND_NS
from edge_agent.storage import model_file
from edge_agent.storage.audit import append_audit
from edge_agent.storage.checkpoint import CHECKPOINT, load_checkpoint, save_checkpoint
from edge_agent.storage.model_file import load_model
from edge_agent.storage.outbox import Lane, Outbox
from edge_agent.storage.recorder import schema
from edge_agent.storage.recorder.chunks import RESULTS
from edge_agent.storage.recorder.reader import LATEST_NS, Reader
from edge_agent.storage.recorder.writer import Writer

structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
WORK = Path(tempfile.mkdtemp(prefix="fuzz-state-", dir="/dev/shm" if Path("/dev/shm").is_dir() else None))
atexit.register(shutil.rmtree, WORK)
SITE = shutil.copytree(Path(__file__).parents[1] / "tests/stored/0.1.0/site", WORK / "site")
(SITE / "mills.yaml").write_text((SITE / "mills.yaml").read_text().replace("BROKER", "127.0.0.1"))
SETUP, STATE, SCRATCH = load_setup(SITE / "mills.yaml", load_model), SITE / "state", WORK / "scratch"
SAVED = load_checkpoint(STATE / "checkpoint")
SAVED_CHOICES = load_checkpoint(STATE / "choices", CHOICES)
COPIES = read_copies(STATE, read_choices(SAVED_CHOICES)[0])
ODD = (None, True, 0, -1, 1, 2**31, 2**63, -(2**63), 10**400, 0.5, 1e308, "", "nan", "x", "\0", [], [[]], {}, {"x": 1})


def edits(data):
    return struct.iter_unpack("<HBB", data[: len(data) // 4 * 4][:64])


def spoilt_bytes(sound, data):
    content = bytearray(sound)
    for block, offset, how in edits(data):
        place = (block * 256 + offset) % max(len(content), 1)
        if how == 0:
            del content[place:]
        elif how < 32:
            content[place : place + 16 * how + 16] = bytes(len(content[place : place + 16 * how + 16]))
        elif content:
            content[place] ^= how - 31
    return bytes(content)


def spoilt_json(sound, data):
    document = json.loads(json.dumps(sound))
    places, containers = [], [document]
    for container in containers:
        for key in container if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    for place, _, how in edits(data):
        container, key = places[place % len(places)]
        with suppress(LookupError):
            if how == 0:
                del container[key]
            else:
                container[key] = json.loads(json.dumps(ODD[how % len(ODD)]))
    return document


def tick(engine, sensor):
    """What has been taken up must be fit to run, to show and to save."""
    tags, now_ns = sensor.all_tags(), 1_800_000_000 * SECOND_NS
    usual = dict(zip(sensor.tags_of(sensor.model), sensor.model.calibration.mean, strict=True))
    values = np.array([usual.get(tag, 60.0) for tag in tags])
    made = engine.step(Frame(now_ns, now_ns, sensor.model.period_ns, tags, values, np.zeros(len(tags), np.int8), {}))
    json.dumps([one.fields() for one in (*made.results, *engine.alarms())], allow_nan=False)
    json.dumps(engine.snapshot())


def checkpoint(data):
    sensor = SETUP.sensors[data[0] % len(SETUP.sensors)]
    if data[0] > 127:  # It comes up with another model.
        sensor = replace(sensor, model=next(one for one in COPIES.values() if one != sensor.model), shadow=None)
    engine = Engine([sensor])
    save_checkpoint(
        path := SCRATCH / "checkpoint", spoilt_json({key: SAVED[key] for key in (sensor.name, LAYOUT_KEY)}, data[1:])
    )
    take_up(path, CHECKPOINT, engine.restore, Warnings(), "")
    tick(engine, sensor)


def torn_checkpoint(data):
    save_checkpoint(path := SCRATCH / "checkpoint", SAVED_CHOICES, CHOICES)
    path.write_bytes(spoilt_bytes(path.read_bytes(), data))
    restored = []
    take_up(path, CHOICES, lambda stored: restored.append(read_choices(stored)), Warnings(), "")
    assert restored == [read_choices(SAVED_CHOICES)]


def choices(data):
    first = next(iter(SAVED_CHOICES))
    decision = {"sensor": first, "time_ns": 1, "user": "anna", "action": "x", "old_model": "a", "model": "b"}
    sound = SAVED_CHOICES | {first: SAVED_CHOICES[first] | {"unaudited": decision}}
    save_checkpoint(path := SCRATCH / "choices", spoilt_json(sound, data), CHOICES)
    read = []
    take_up(path, CHOICES, lambda stored: read.append(read_choices(stored)), Warnings(), "")
    for saved, decisions in read:
        assert len(line_up_at_start(SETUP, saved, COPIES)[0].sensors) == len(SETUP.sensors)
        for one in decisions:
            append_audit(SCRATCH / "audit", one.time_ns, one.user, one.action, [one.details])


def torn_model(data):
    (path := SCRATCH / "model").write_bytes(spoilt_bytes((SITE / "next.npz").read_bytes(), data))
    assert load_model(path).id in COPIES


def model(data):
    meta, arrays = model_file._contents(list(COPIES.values())[data[0] % len(COPIES)])
    meta = spoilt_json(meta | {"card": {}}, data[1:])
    arrays["meta"] = np.frombuffer(json.dumps(meta | {"sha256": model_file._digest(meta, arrays)}).encode(), np.uint8)
    np.savez(path := SCRATCH / "model.npz", **arrays)
    sensor = SensorSettings("mill", load_model(path), hard_sensor="the hard sensor")
    tick(Engine([sensor]), sensor)


def read_history(path):
    with suppress(*schema.READ_ERRORS), closing(Reader(path)) as reader:
        if reader.open():
            return reader.results("drifting", 0, LATEST_NS, 1000, False), reader.alarm_log(None, 100)
    return [], []


def recorder(data):
    (path := SCRATCH / schema.FILE_NAME).write_bytes(spoilt_bytes((STATE / schema.FILE_NAME).read_bytes(), data))
    with closing(Writer(path, 10**8)) as writer, suppress(*schema.WRITE_ERRORS):
        writer.set_aside()
    assert {result.value for result in read_history(path)[0]} <= RECORDED


def chunk(data):
    shutil.copy(STATE / schema.FILE_NAME, path := SCRATCH / schema.FILE_NAME)
    with closing(sqlite3.connect(path)) as db, db:
        query = "SELECT chunks.id, blob FROM chunks JOIN series ON series.id = series WHERE kind = ?"
        chunk_id, blob = db.execute(query, (RESULTS,)).fetchone()
        content = zlib.decompress(blob)
        end = 4 + int.from_bytes(content[:4])
        header = json.dumps(spoilt_json(json.loads(content[4:end]), data)).encode()
        blob = zlib.compress(len(header).to_bytes(4) + header + content[end:], 1)
        db.execute("UPDATE chunks SET blob = ? WHERE id = ?", (blob, chunk_id))
    read_history(path)


def backlog(box):
    return [entry for lane in Lane for batch in box.read(lane, 0, box.last_id, 10**6) for entry in batch.entries]


def outbox(data):
    (path := SCRATCH / "outbox.sqlite").write_bytes(spoilt_bytes(OUTBOX, data))
    path.with_suffix(".seq").write_bytes(MARK)
    with closing(Outbox(path, 2**26)) as box:
        box.open()
        kept = backlog(box)
        assert set(kept) <= WAITING and (box.loss or set(kept) == WAITING)
        batch = box.append(Lane.RESULTS, [("air", b'{"value":1}')])
        assert batch.stored and json.loads(batch.entries[0][1])["seq"] > 100 and batch.entries[0] in backlog(box)


with closing(Outbox(WORK / "outbox.sqlite", 2**26)) as sound:
    sound.open()
    for number in range(100):
        sound.append(Lane.RESULTS, [(name, b'{"value":%d}' % 7 ** (number + 200)) for name in ("air", "dp")])
    sound.append(Lane.ALARMS, [("air", b'{"cause":"drift"}')])
    WAITING = set(backlog(sound))
OUTBOX, MARK = sound.path.read_bytes(), sound.path.with_suffix(".seq").read_bytes()
RECORDED = {result.value for result in read_history(STATE / schema.FILE_NAME)[0]}
CASES = checkpoint, torn_checkpoint, choices, torn_model, model, recorder, chunk, outbox


def run(data):
    if len(data) > 1:
        shutil.rmtree(SCRATCH, ignore_errors=True)
        SCRATCH.mkdir()
        CASES[data[0] % len(CASES)](data[1:])


SEEDS = [
    bytes([case, *edit]) for edit in ((3, 1, 4, 1, 5), (0, 0, 18, 86, 15, 0, 76, 57, 9)) for case in range(len(CASES))
]
