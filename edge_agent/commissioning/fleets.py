"""Which models are sisters: their files differ only in a unit's name, and they estimate the same thing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from edge_agent.commissioning.needs import names_of
from edge_agent.commissioning.unit_names import KKS, joined, runs, splits, words
from edge_agent.config.schema import as_name
from edge_agent.core.model.model import Model
from edge_agent.phrases import natural_order


@dataclass(frozen=True, slots=True)
class Fleet:
    before: str  # What its files' names have before the unit's, such as mill_.
    models: dict[str, dict[Path, Model]] = field(default_factory=dict)  # By unit.

    @property
    def label(self) -> str:
        """What a unit is, such as mill. It may be empty."""
        return _label(self.before)

    def title(self, unit: str) -> str:
        return self.before + unit

    def own_tag(self, unit: str, name: str) -> str:
        """In the config, of a name that every unit's history may have."""
        return f"{self.title(unit)}_{name}"

    def names(self, unit: str) -> dict[str, None]:
        """Those that the unit's sensors need a tag for, as an ordered set."""
        return dict.fromkeys(name for model in self.models[unit].values() for name in names_of(model))

    def targets(self, unit: str) -> list[str]:
        return [model.target for model in self.models[unit].values()]


def find_fleets(models: Mapping[Path, Model]) -> list[Fleet]:
    alike: dict[tuple[str, str, str], dict[str, Path]] = defaultdict(dict)
    for path, model in models.items():
        for before, unit, after in splits(as_name(path.stem)):
            for shape in (model.target, *_shapes(model, _label(before), unit)):
                alike[before, after, shape][unit] = path
    fleets: dict[str, Fleet] = {}
    left = dict(models)
    # The largest families first, each by the shortest names that tell its units apart.
    for (before, _, _), paths in sorted(alike.items(), key=lambda one: (-len(one[1]), -len(one[0][0] + one[0][1]))):
        paths = {unit: path for unit, path in paths.items() if path in left}
        if len(paths) > 1:
            for unit, path in paths.items():
                fleets.setdefault(before, Fleet(before)).models.setdefault(unit, {})[path] = left.pop(path)
    # A sensor that only one of the units has.
    for path in left:
        for before, unit, _ in splits(as_name(path.stem)):
            if before in fleets and unit in fleets[before].models:
                fleets[before].models[unit][path] = left[path]
                break
    return [
        Fleet(before, {unit: fleet.models[unit] for unit in sorted(fleet.models, key=natural_order)})
        for before, fleet in fleets.items()
    ]


def _label(before: str) -> str:
    return "".join(word for word in words(before)[-1:] if word.isalpha())


def _shapes(model: Model, label: str, unit: str) -> Iterator[str]:
    """Its target without the unit's name.

    A bare word is taken for a unit's name only if most inputs have it in the same company. Otherwise `air` and `coal`,
    which estimate `air_flow` and `coal_flow`, would pass for sisters.
    """
    target, bare = model.target, joined(words(unit))
    if code := KKS.search(target):
        yield f"{target[: code.start('number')]}\0{target[code.end('number') :]}"
    for start, end, run in runs(target):
        company = target[:end] if start else target[: end + 1]
        in_company = 2 * sum(tag.startswith(company) for tag in model.inputs) > len(model.inputs)
        if (label and run == label + bare) or (run == bare and in_company):
            yield f"{target[:start]}\0{target[end:]}"
