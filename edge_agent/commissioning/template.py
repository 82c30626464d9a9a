"""The units' tags or sensors, folded into the template and the exceptions that make exactly those again."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any

from edge_agent.config.placeholders import Values, escaped, names_in

Entries = Mapping[str, Mapping[str, Any]]  # Settings by name. A setting is text, a number or a block of them.

_MOST_PLACES = 12


@dataclass(frozen=True, slots=True)
class Folded:
    template: dict[str, Any] = field(default_factory=dict)
    exceptions: dict[str, dict[str, Any]] = field(default_factory=dict)  # By unit.
    loose: dict[str, Any] = field(default_factory=dict)  # What follows no pattern, to be written out.


def fold(entries: Mapping[str, Entries], values: Mapping[str, Values]) -> Folded:
    """Both are by unit."""
    forms = {(unit, name): _forms(name, values[unit]) for unit in entries for name in entries[unit]}
    votes = Counter(form for own in forms.values() for form in own)
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for (unit, name), own in forms.items():
        alike[max(own, key=votes.__getitem__)][unit] = name
    folded = Folded()
    for form, names in alike.items():
        settings = {unit: entries[unit][name] for unit, name in names.items()}
        differ = any(one != other for one, other in pairwise(settings.values()))
        is_usual = differ and names_in(form) and len(names) > len(entries) / 2
        if not is_usual or (usual := _usual(settings, values)) is None:
            folded.loose.update({names[unit]: own for unit, own in settings.items()})
            continue
        folded.template[form] = usual
        for unit in entries:
            change = _changes(usual, settings[unit], values[unit]) if unit in names else None
            if change != {}:
                folded.exceptions.setdefault(unit, {})[escaped(form.format_map(values[unit]))] = change
    return folded


def _forms(text: str, values: Values) -> list[str]:
    """The templates that give this text, plainest first."""
    places = sorted(_places(text, values), key=lambda place: -place[0])[:_MOST_PLACES][::-1]
    forms = []
    for count in range(4):
        for chosen in combinations(places, count):
            form, at = "", 0
            for start, end, name in chosen:
                if start < at:
                    break
                form, at = f"{form}{escaped(text[at:start])}{{{name}}}", end
            else:
                forms.append(form + escaped(text[at:]))
    return sorted(forms, key=lambda form: (len(names_in(form)), "{UNIT}" in form))


def _places(text: str, values: Values) -> Iterator[tuple[int, int, str]]:
    for name, value in values.items():
        start = text.find(value)
        while start >= 0:
            yield start, start + len(value), name
            start = text.find(value, start + 1)


def _usual(settings: Mapping[str, Any], values: Mapping[str, Values]) -> Any:
    """What most units have, or None where no two of them write a text alike."""
    first = next(iter(settings.values()))
    if isinstance(first, Mapping):
        blocks = {unit: own for unit, own in settings.items() if isinstance(own, Mapping)}
        usual = {
            key: _usual({unit: own[key] for unit, own in blocks.items() if key in own}, values)
            for key, count in Counter(key for own in blocks.values() for key in own).items()
            if count > len(blocks) / 2
        }
        return None if None in usual.values() else usual
    if not isinstance(first, str):
        return Counter(settings.values()).most_common(1)[0][0]
    votes = Counter(form for unit, own in settings.items() for form in _forms(own, values[unit]))
    ((form, count),) = votes.most_common(1)
    return form if count > 1 else None


def _changes(usual: Mapping[str, Any], own: Mapping[str, Any], values: Values) -> dict[str, Any]:
    changes: dict[str, Any] = dict.fromkeys(key for key in usual if key not in own)
    for key, setting in own.items():
        if isinstance(setting, Mapping):
            if inner := _changes(usual.get(key, {}), setting, values):
                changes[key] = inner
        elif not isinstance(setting, str):
            changes |= {} if usual.get(key) == setting else {key: setting}
        elif key not in usual or usual[key].format_map(values) != setting:
            changes[key] = escaped(setting)
    return changes


def with_escaped_keys(settings: Any) -> Any:
    """The keys within an entry are never folded, so their braces are their own."""
    if not isinstance(settings, Mapping):
        return settings
    return {escaped(key): with_escaped_keys(inner) for key, inner in settings.items()}
