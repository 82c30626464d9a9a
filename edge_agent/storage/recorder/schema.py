"""The recorder's SQLite file."""

import sqlite3

from edge_agent.storage.formats import Format, OtherVersionError
from edge_agent.storage.salvage import UNREADABLE

FILE_NAME = "recorder.sqlite"


def _name_the_fields(db: sqlite3.Connection) -> sqlite3.Connection:
    """Format 1 kept these fields of a result by their place. Its chunks stay as they are."""
    db.execute("ALTER TABLE series ADD COLUMN fields TEXT DEFAULT ''")
    fields = (
        "value low high hard raw residual limit suspect_error best"
        " quality reason drift suspect model suspect_since_ns best_quality best_source health"
    )
    db.execute("UPDATE series SET fields = ? WHERE kind = 'results'", (fields,))
    return db


_SUMMARIES = (
    "CREATE {}TABLE summaries (id INTEGER PRIMARY KEY, series INTEGER, step_ns INTEGER, time_ns INTEGER, blob BLOB)",
    "CREATE UNIQUE INDEX summaries_by_time ON summaries (series, step_ns, time_ns)",
    "CREATE INDEX summaries_by_age ON summaries (step_ns)",
    "CREATE {}TABLE summarised (id INTEGER PRIMARY KEY, chunk INTEGER)",
)


def _add_summaries(db: sqlite3.Connection) -> sqlite3.Connection:
    for_reader = db.execute("SELECT 1 FROM sqlite_temp_master WHERE name = 'series'").fetchone()
    for statement in _SUMMARIES:
        db.execute(statement.format("TEMP " if for_reader else ""))
    return db


# A reader may not write, so it migrates a copy of `series`. A migration of another table needs a copy of that too.
FORMAT = Format((_name_the_fields, _add_summaries))

# A chunk's id is the order of recording, which a step of the clock cannot upset.
TABLES = """
CREATE TABLE series (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, period_ns INTEGER, names TEXT, fields TEXT);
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
""" + "".join(f"{statement.format('')};" for statement in _SUMMARIES)

# Besides those of SQLite and the disk, the errors that a damaged row causes.
WRITE_ERRORS = *UNREADABLE, OSError, OtherVersionError
READ_ERRORS = *UNREADABLE, ValueError, TypeError, LookupError, OtherVersionError
