"""A folder of exports: each file in it is one unit's history, and so are all the files of each folder in it."""

from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from edge_agent.commissioning.unit_names import units_in
from edge_agent.config.placeholders import values_of, with_known_filled
from edge_agent.errors import InputError
from edge_agent.phrases import natural_order, one_of

MOST_UNITS = 10_000
_EXPORTS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".parquet")


@dataclass(frozen=True, slots=True)
class UnitExport:
    name: str  # Of its file or folder, such as mill_a.
    unit: str  # Such as a.
    files: tuple[Path, ...]
    fault: str | None = None

    def fill(self, given: Any) -> Any:
        """An option's value or a group of options, with {unit}, {UNIT} and {name} filled in."""
        if is_dataclass(given) and not isinstance(given, type):
            return replace(given, **{one.name: self.fill(getattr(given, one.name)) for one in fields(given)})
        if isinstance(given, Path):
            return Path(self.fill(str(given)))
        if isinstance(given, tuple):
            return tuple(map(self.fill, given))
        if isinstance(given, dict):
            return {self.fill(key): value for key, value in given.items()}
        return with_known_filled(given, values_of(self.unit) | {"name": self.name}) if type(given) is str else given


def unit_exports(folder: Path) -> tuple[list[UnitExport], list[Path]]:
    """The units in natural order, and the files that are not exports."""
    found: dict[str, list[tuple[Path, list[Path]]]] = {}
    others: list[Path] = []
    for entry in visible_in(folder):
        try:
            inside = visible_in(entry) if entry.is_dir() else [entry]
        except InputError:
            inside = []
        exports = [path for path in inside if path.suffix.lower() in _EXPORTS]
        # The models or reports of an earlier run may lie here, and an empty folder is a unit whose export is missing.
        if exports or not inside:
            found.setdefault(entry.name if entry.is_dir() else entry.stem, []).append((entry, exports))
        others += [path for path in inside if path not in exports] if exports else [entry] * bool(inside)
    if not any(exports for entries in found.values() for _, exports in entries):
        raise InputError(f"{folder} holds no export. Put one file for each unit in it, ending in {one_of(_EXPORTS)}.")
    if len(found) > MOST_UNITS:
        raise InputError(f"{folder} holds {len(found):,} units, and the limit is {MOST_UNITS:,}. Split it.")
    names = sorted(found, key=natural_order)
    units = []
    for name, unit in zip(names, units_in(names), strict=True):
        (entry, exports), *twins = found[name]
        fault = None if exports else f"{entry} holds no export that this user may read."
        if twins:
            fault = f"{entry} and {twins[0][0]} have one name. Remove one, or put one history's files in a folder."
        units.append(UnitExport(name, unit, tuple(exports), fault))
    return units, others


def visible_in(folder: Path) -> list[Path]:
    """In natural order, without hidden files and the lock of a workbook that is open."""
    try:
        entries = [path for path in folder.iterdir() if not path.name.startswith((".", "~$", "__MACOSX"))]
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check its name and permissions.") from None
    return sorted(entries, key=lambda path: natural_order(path.name))
