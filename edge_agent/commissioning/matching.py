"""Which of a peer's signals a historian's tag name means. Where two could be meant, neither is chosen."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Generic, Protocol, TypeVar

from edge_agent.errors import InputError, did_you_mean
from edge_agent.phrases import some
from edge_agent.plugins.opcua.catalogue import Variable, list_variables
from edge_agent.plugins.opcua.session import Session
from edge_agent.plugins.opcua.settings import NodeAddress

# What control systems call the measurement inside a tag's block.
_MEASUREMENT = ("pv", "value", "val", "cv", "fcv", "meas")


class Named(Protocol):
    @property
    def address(self) -> str: ...
    @property
    def path(self) -> tuple[str, ...]: ...
    @property
    def name(self) -> str: ...
    @property
    def identifier(self) -> str: ...


_Named = TypeVar("_Named", bound=Named)


def is_node_id(text: str) -> bool:
    try:
        NodeAddress.parse(text)
    except ValueError:
        return False
    return True


def plain(text: str) -> str:
    """`MillA.CoalFeed` and `mill_a_coal_feed` are one name, while `T1_11` and `T11_1` are two."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\d)[\W_]+(?=\d)", "ǀ", text.casefold()))


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[.:/\\|]", name) if plain(part)]


def _endings(parts: Sequence[str]) -> list[str]:
    """Longest first."""
    return [plain(".".join(parts[start:])) for start in range(len(parts))]


def _without_measurement(parts: list[str]) -> list[str]:
    return parts[:-1] if len(parts) > 1 and plain(parts[-1]) in _MEASUREMENT else parts


async def variables_under(session: Session, under: str | None) -> list[Variable]:
    """`under` is a folder's name, the end of its path, or its node id."""
    by_id = under is not None and is_node_id(under)
    variables = await list_variables(session, under if by_id else None)
    if under is None or (by_id and variables):
        return variables
    return inside_folder(variables, under, session.url)


def inside_folder(variables: Sequence[_Named], under: str, url: str) -> list[_Named]:
    folders = {variable.path[:depth] for variable in variables for depth in range(1, len(variable.path))}
    wanted = {folder for folder in folders if plain(under) in _endings(folder)}
    inside = [
        variable
        for variable in variables
        if any(variable.path[:depth] in wanted for depth in range(1, len(variable.path)))
        # A flat server has its folders only in its names.
        or any(
            plain(under) in _endings(parts[:depth])
            for parts in [_parts(variable.identifier)]
            for depth in range(len(parts))
        )
    ]
    if not inside:
        names = sorted(".".join(folder) for folder in folders)
        raise InputError(f'{url} has no tags under "{under}". {did_you_mean(under, names) if names else ""}')
    return inside


class Matcher(Generic[_Named]):
    """`by_node_id` has the variables that were looked up by their node id, which need not be among the others."""

    def __init__(
        self, variables: Sequence[_Named], absent: str = "is not on the server", by_node_id: Mapping[str, _Named] = {}
    ) -> None:
        self.variables, self._absent, self._by_node_id = variables, absent, by_node_id
        self._exact: dict[str, set[_Named]] = defaultdict(set)
        self._ending: dict[str, set[_Named]] = defaultdict(set)
        self._block: dict[str, set[_Named]] = defaultdict(set)
        self._whole: dict[str, set[_Named]] = defaultdict(set)
        for variable in variables:
            self._exact[variable.address].add(variable)
            for name in filter(None, (variable.name, variable.identifier)):
                self._exact[name].add(variable)
                parts = _parts(name)
                block = _without_measurement(parts)
                for ending in _endings(parts):
                    self._ending[ending].add(variable)
                for ending in _endings(block):
                    self._block[ending].add(variable)
                self._whole[plain(".".join(block))].add(variable)

    def candidates(self, tag: str) -> list[_Named]:
        """Those that fit best; one is a match."""
        if tag in self._by_node_id:
            return [self._by_node_id[tag]]
        parts = _parts(tag)
        block = _without_measurement(parts)
        endings = _endings(block)
        attempts = [
            self._exact.get(tag),
            # FT101 is often a structure with FT101.PV inside it, and both are found here.
            self._block.get(plain(tag)) or self._ending.get(plain(tag)),
            self._block.get(endings[0]) if endings else None,
            # A historian puts its own server or unit in front.
            *(self._whole.get(ending) for ending in endings[1:]),
        ]
        found = next(filter(None, attempts), set())
        parents = {variable.path[:-1] for variable in found}
        return sorted((variable for variable in found if variable.path not in parents), key=lambda one: one.path)

    def why_not(self, tag: str) -> str:
        """For a tag without a match, worded to follow its name."""
        if found := self.candidates(tag):
            return f"could be {some([variable.name for variable in found])}"
        close = get_close_matches(plain(tag), list(self._ending)[:100_000], n=3, cutoff=0.7)
        names = sorted({variable.name for ending in close for variable in self._ending[ending]})
        return f"{self._absent}; close to it: {some(names, 3)}" if names else self._absent
