"""The recorder's SQLite file."""

import sqlite3
from pathlib import Path

FILE_NAME = "recorder.sqlite"
VERSION = 1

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
PRAGMA user_version = {VERSION};
COMMIT;
"""

# SQLite has no checksums, so damage also shows as a row of the wrong shape, or as an error that quotes garbage.
WRITE_ERRORS = sqlite3.Error, OSError, UnicodeDecodeError
READ_ERRORS = sqlite3.Error, ValueError, TypeError, LookupError
# Our statements never change, so if one has become invalid, the file's description of its tables is damaged.
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT


class OtherVersionError(sqlite3.DatabaseError):
    def __init__(self, found: int) -> None:
        super().__init__(f"it has format {found}, and this version of edge-agent knows format {VERSION}")


def has_tables(connection: sqlite3.Connection) -> bool:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found not in (0, VERSION):
        raise OtherVersionError(found)
    return found == VERSION


def is_damage(error: Exception) -> bool:
    """Whether the file itself is at fault, and not the disk or its permissions."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
    return not isinstance(error, OSError)


def files_of(path: Path) -> list[Path]:
    return [path.with_name(path.name + ending) for ending in ("", "-wal", "-shm")]
