"""The recorder's SQLite file."""

import sqlite3
from pathlib import Path

FILE_NAME = "recorder.sqlite"
FORMAT_VERSION = 1

# A chunk's id is the order of recording, which a step of the clock cannot upset.
TABLES = f"""
BEGIN;
CREATE TABLE series (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, period_ns INTEGER, names TEXT);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, series INTEGER, first_ns INTEGER, last_ns INTEGER, blob BLOB
);
CREATE INDEX chunks_by_time ON chunks (series, first_ns, last_ns);
CREATE TABLE alarms (id INTEGER PRIMARY KEY, sensor TEXT, alarm TEXT);
CREATE INDEX alarms_by_sensor ON alarms (sensor);
CREATE TABLE exclusions (
    tag TEXT, why TEXT, first_ns INTEGER, last_ns INTEGER, chunk INTEGER, PRIMARY KEY (tag, why, first_ns)
) WITHOUT ROWID;
CREATE INDEX exclusions_by_chunk ON exclusions (chunk);
CREATE TABLE sensors (name TEXT PRIMARY KEY, units TEXT);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

# Besides those of SQLite and the disk, the errors that a damaged row causes.
WRITE_ERRORS = sqlite3.Error, OSError, UnicodeDecodeError
READ_ERRORS = sqlite3.Error, ValueError, TypeError, LookupError


class OtherVersionError(sqlite3.DatabaseError):
    def __init__(self, found: int) -> None:
        super().__init__(f"it has format {found}, and this version of edge-agent knows format {FORMAT_VERSION}")


def has_tables(connection: sqlite3.Connection) -> bool:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found not in (0, FORMAT_VERSION):
        raise OtherVersionError(found)
    return found == FORMAT_VERSION


def files_of(path: Path) -> list[Path]:
    return [path.with_name(path.name + ending) for ending in ("", "-wal", "-shm")]
