"""The files that a command writes for its user. None replaces an input, and none is left half written."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from edge_agent.errors import InputError
from edge_agent.storage.atomic import open_atomically


class Kind(NamedTuple):
    what: str
    suffixes: tuple[str, ...]


TABLE = Kind("the table is written as CSV", (".csv", ".txt"))
MODEL = Kind("this is where the model goes", (".npz",))
REPORT = Kind("the report is written as HTML", (".html", ".htm"))
CONFIG = Kind("the config is written as YAML", (".yaml", ".yml"))

# A name with another kind's ending would mislead, and is likely that of a file which the user means to keep.
_KNOWN_SUFFIXES = {suffix for kind in (TABLE, MODEL, REPORT, CONFIG) for suffix in kind.suffixes}
_KNOWN_SUFFIXES |= {".tsv", ".xlsx", ".xls", ".parquet", ".der", ".pem", ".key", ".password", ".sqlite"}


def require_writable(path: Path, kind: Kind, inputs: Iterable[Path] = ()) -> None:
    """Called before the work, so that a slip in a name costs neither time nor a file."""
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is one of the inputs and would be lost. Choose another name for the output.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():
        if kind is MODEL:
            raise InputError(f"{path} is a device or a pipe. Name a file to write.")
        return
    if path.suffix.lower() in _KNOWN_SUFFIXES.difference(kind.suffixes):
        raise InputError(f"{path}: {kind.what}. Name the file {path.with_suffix(kind.suffixes[0]).name}.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {path}: you may not write in {path.parent}. Choose another folder.")


def require_writable_report(report: Path | None, out: Path, inputs: Iterable[Path]) -> None:
    if report and report.resolve() == out.resolve():
        raise InputError(f"--out and --report both name {out}. Give the report its own name, such as report.html.")
    if report:
        require_writable(report, REPORT, inputs)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from None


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
