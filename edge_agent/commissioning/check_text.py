"""What `check` found of tags and sensors, by plant unit. Of a large plant it lists only what needs attention."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from edge_agent.config.load import Setup
from edge_agent.findings import Finding, Verdict
from edge_agent.phrases import counted, natural_order, printable, some

MOST_IN_FULL = 100
MOST_FAULTS = 30
MOST_CONNECTIONS_AS_THEY_COME = 10
_OF_A_SENSOR = ("tag ", "sensor ", "write-back ")


def is_one_of_many(finding: Finding, setup: Setup) -> bool:
    """Then it is for `by_unit`. The others are shown as they come."""
    many_connections = len(setup.config.connections) > MOST_CONNECTIONS_AS_THEY_COME
    return finding.subject.startswith(_OF_A_SENSOR) or (many_connections and finding.subject.startswith("connection "))


def by_unit(findings: Sequence[Finding], setup: Setup, *, everything: bool = False) -> Iterator[str]:
    units = _units(setup)

    def unit_of(finding: Finding) -> str:
        kind, _, name = finding.subject.partition(" ")
        return units.get(("sensor", name.partition(".")[0]) if kind == "write-back" else (kind, name), "")

    faults = [finding for finding in findings if finding.verdict is not Verdict.OK]
    in_full = everything or len(findings) <= MOST_IN_FULL
    # Failures come first, and of those the ones of the first units, so that a unit's lines stay together.
    faults.sort(key=lambda one: (one.verdict is not Verdict.FAIL, natural_order(unit_of(one))))
    groups = defaultdict(list)
    for finding in findings if in_full else faults[:MOST_FAULTS]:
        groups[unit_of(finding)].append(finding)
    all_units = sorted(set(units.values()) - {""}, key=natural_order)
    for unit in sorted(groups, key=natural_order):
        if all_units:
            yield from ("", printable(f"Unit {unit}") if unit else "Of several units, or none")
        yield from map(str, groups[unit])
    if all_units and groups:
        yield ""
    if in_full:
        return
    if hidden := faults[MOST_FAULTS:]:
        counts = Counter(finding.verdict for finding in hidden)
        names = sorted(set(map(unit_of, hidden)) - {""}, key=natural_order)
        more = f"{counted(counts[Verdict.FAIL], 'failure')} and {counted(counts[Verdict.WARN], 'warning')} more"
        yield printable(f"And {more}{f', in {some(names)}' if names else ''}.")
    troubled = set(map(unit_of, faults))
    if sound := [unit for unit in all_units if unit not in troubled]:
        yield str(Finding(Verdict.OK, counted(len(sound), "unit"), f"{some(sound)}."))
    yield f"{len(findings) - len(faults):,} further lines are ok. --all lists every line."


def _units(setup: Setup) -> dict[tuple[str, str], str]:
    """A tag or a connection is of the unit whose sensors alone read it."""
    units: dict[tuple[str, str], str] = {}
    for sensor in setup.sensors:
        units["sensor", sensor.name] = unit = setup.config.sensors[sensor.name].plant_unit or ""
        for tag in sensor.all_tags():
            for key in (("tag", tag), ("connection", setup.config.tags[tag].connection)):
                units[key] = unit if units.get(key, unit) == unit else ""
    return units
