"""What an error says about an SQLite file."""

import sqlite3

# Our statements never change, so if one has become invalid, the file's description of its tables is damaged.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


def is_damage(error: Exception) -> bool:
    """Whether the file itself is at fault, and not the disk or its permissions.

    SQLite has no checksums, so damage also shows as a row of the wrong shape, or as an error that quotes garbage.
    """
    if isinstance(error, sqlite3.Error):
        return _code(error) in _DAMAGE
    return not isinstance(error, OSError)


def is_busy(error: Exception) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def _code(error: Exception) -> int:
    """The primary result code, or 0 for an error that SQLite itself did not report."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
