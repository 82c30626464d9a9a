"""What the outbox's and the recorder's SQLite files share: their format, their size and what an error says of them."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from edge_agent.storage.formats import Format, OtherVersionError
from edge_agent.storage.salvage import files_of

PAGE_BYTES = 4096
_MOST_FORMATS = 100  # A higher number is no later release's.

# Our statements never change, so if one has become invalid, the file's description of its tables is damaged.
_DAMAGE = (
    *(sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR),
    *(sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG),
)


def stored_version(db: sqlite3.Connection, stored_format: Format[sqlite3.Connection]) -> int:
    """0 for a new file. Raises OtherVersionError."""
    found = db.execute("PRAGMA user_version").fetchone()[0]
    if not 0 <= found <= _MOST_FORMATS:
        raise damage("its header is garbled")
    return stored_format.check(found) if found else 0


def prepare(db: sqlite3.Connection, stored_format: Format[sqlite3.Connection], tables: str, pragmas: str) -> None:
    """Make the tables, or bring them up to date, all or nothing. A file of an unknown format is left alone."""
    found = stored_version(db, stored_format)
    try:
        db.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL")
    except sqlite3.OperationalError as error:
        if _code(error) == sqlite3.SQLITE_READONLY and _may_write(db):
            raise damage("its header forbids writing") from None
        # That writes even to a file that has these settings, and on a full disk the file must still be read.
        if not found or _code(error) not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise
    db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF; {pragmas}")
    if found != stored_format.version:
        with db:
            db.executescript(f"BEGIN; {'' if found else tables}")
            stored_format.upgrade(db, found or stored_format.version)
            db.execute(f"PRAGMA user_version = {stored_format.version}")
    # A wrong letter can leave a description that is valid and means something else.
    with closing(sqlite3.connect(":memory:")) as sound:
        sound.executescript(tables)
        if not _columns(sound) <= _columns(db):
            raise damage("its tables are garbled")


def _columns(db: sqlite3.Connection) -> set[tuple[str, str, str, int]]:
    return set(db.execute("SELECT t.name, c.name, c.type, pk FROM sqlite_master t, pragma_table_info(t.name) c"))


def _may_write(db: sqlite3.Connection) -> bool:
    path = Path(db.execute("PRAGMA database_list").fetchone()[2])
    return all(os.access(one, os.W_OK) for one in (path.parent, *files_of(path)) if one.exists())


def file_bytes(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA page_count").fetchone()[0]) * PAGE_BYTES


def free_bytes(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA freelist_count").fetchone()[0]) * PAGE_BYTES


def used_bytes(db: sqlite3.Connection) -> int:
    return file_bytes(db) - free_bytes(db)


def oldest_until(db: sqlite3.Connection, table: str, column: str, wanted_bytes: int) -> int | None:
    """The id up to which the oldest rows hold that much in this column; None if there is no row."""
    last_id = None
    with closing(db.execute(f"SELECT id, ifnull(length({column}), 0) FROM {table} ORDER BY id")) as rows:
        while wanted_bytes > 0 and (row := rows.fetchone()):
            last_id, wanted_bytes = row[0], wanted_bytes - row[1]
    return last_id


def damage(how: str) -> sqlite3.DatabaseError:
    """The error for damage that SQLite did not notice."""
    error = sqlite3.DatabaseError(how)
    error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
    return error


def verify(db: sqlite3.Connection) -> None:
    """Reads the whole file, and raises if it is damaged. A search in a damaged table can miss rows without a word."""
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise damage("its structure is broken")


def is_damage(error: Exception) -> bool:
    """Whether the file itself is at fault, and not the disk or its permissions.

    SQLite has no checksums, so damage also shows as a row of the wrong shape, or as an error that quotes garbage.
    """
    if isinstance(error, sqlite3.Error):
        return _code(error) in _DAMAGE or str(error).startswith("Could not decode")
    return not isinstance(error, OSError | OtherVersionError)


def is_busy(error: Exception) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def _code(error: Exception) -> int:
    """The primary result code, or 0 for an error that SQLite itself did not report."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
