"""The files that a command writes for its user. None replaces an input, and none is left half written."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from edge_agent.errors import InputError
from edge_agent.storage.atomic import open_atomically


def refuse_overwriting(output: Path, inputs: Iterable[Path]) -> None:
    for source in inputs:
        if output.exists() and source.exists() and output.samefile(source):
            raise InputError(f"{output} is one of the inputs and would be lost. Choose another name for the output.")


def refuse_losses(out: Path, report: Path | None, inputs: Sequence[Path]) -> None:
    """For a command with --out and --report: neither may replace an input, or the other."""
    if report and report.resolve() == out.resolve():
        raise InputError(f"--out and --report both name {out}. Give the report its own name, such as report.html.")
    for path in filter(None, (out, report)):
        refuse_overwriting(path, inputs)


def refuse_other_formats(table: Path) -> None:
    """A spreadsheet goes by the name, and would call CSV under one of these damaged or put it in one column."""
    if table.suffix.lower() in (".xlsx", ".xls", ".parquet", ".tsv"):
        raise InputError(f"{table}: the table is written as CSV. Name the file {table.with_suffix('.csv').name}.")


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A text file that takes the place of `path` only if the block ends without an error."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    try:
        # A pipe or a device such as /dev/stdout must be written to, never replaced.
        if path.exists() and not path.is_file():
            with path.open("w", encoding="utf-8", newline="") as file:
                yield file
            return
        with open_atomically(path.resolve()) as binary:
            file = io.TextIOWrapper(binary, encoding="utf-8", newline="")
            yield file
            file.detach()  # Flushes it, and leaves the file open to be synced.
    except (ConnectionError, TimeoutError):
        raise  # The caller's own network trouble, not the file's.
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the folder and its free space.") from error
