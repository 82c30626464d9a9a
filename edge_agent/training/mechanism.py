"""From the engineer's `--role ROLE=TAG[:UNIT]` options to derived inputs, with every unit checked."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edge_agent.core.mechanism import ATMOSPHERE_PA, ZERO_CELSIUS_K, DerivedInput
from edge_agent.errors import InputError, did_you_mean


class _Quantity(NamedTuple):
    name: str
    examples: str
    conversions: Mapping[str, tuple[float, float]]  # By `_spelling`: the scale and offset to °C, Pa or t/h.


class _Operand(NamedTuple):
    tag: str
    scale: float
    offset: float


def _spelling(unit: str) -> str:
    """`° C`, `℃` and `deg. C` are one unit, as are `kPa (g)` and `kPag`, and `mmH₂O` and `mm H2O`."""
    plain = unicodedata.normalize("NFKC", unit.replace("º", "°")).lower()
    return re.sub(r"degrees?|deg|[°\s()\[\]._]", "", plain)


_DEGREES = {
    **dict.fromkeys(("c", "celsius"), (1.0, 0.0)),
    **dict.fromkeys(("k", "kelvin"), (1.0, -ZERO_CELSIUS_K)),
    **dict.fromkeys(("f", "fahrenheit"), (5 / 9, -32 * 5 / 9)),
}
_PASCALS = {
    "pa": 1.0,
    "hpa": 100.0,
    "kpa": 1e3,
    "mpa": 1e6,
    "mbar": 100.0,
    "bar": 1e5,
    "psi": 6894.757,
    "mmhg": 133.3224,
    "kg/cm2": 98_066.5,
    "kgf/cm2": 98_066.5,
    **dict.fromkeys(("mmh2o", "mmwc", "mmwg", "mmws"), 9.80665),
    **dict.fromkeys(("inh2o", "inwc", "inwg"), 249.0889),
}
_TONNES = {"t": 1.0, "tonne": 1.0, "tonnes": 1.0, "kg": 1e-3, "lb": 4.5359237e-4, "klb": 0.45359237}
_PER_HOUR = {"h": 1.0, "hr": 1.0, "min": 60.0, "s": 3600.0, "d": 1 / 24}

_TEMPERATURE = _Quantity("temperature", "degC, K or degF", _DEGREES)
_PRESSURE = _Quantity(
    "pressure",
    "Pa, kPa, mbar, bar, psi, mmH2O or inH2O (gauge; add an a for absolute, as in bara)",
    {
        unit + suffix: (scale, offset)
        for unit, scale in _PASCALS.items()
        for suffix, offset in (("", 0.0), ("g", 0.0), ("a", -ATMOSPHERE_PA), ("abs", -ATMOSPHERE_PA))
    },
)
_DIFFERENCE = _Quantity(
    "pressure difference",
    "Pa, kPa, mbar, bar, psi, mmH2O or inH2O",
    {unit + suffix: (scale, 0.0) for unit, scale in _PASCALS.items() for suffix in ("", "d")},
)
_MASS_FLOW = _Quantity(
    "mass flow",
    "t/h, kg/s, kg/h, lb/h or klb/h",
    {f"{mass}/{time}": (tonnes * rate, 0.0) for mass, tonnes in _TONNES.items() for time, rate in _PER_HOUR.items()}
    | {"tph": (1.0, 0.0), "kpph": (_TONNES["klb"], 0.0)},
)

ROLES = {
    "inlet_temperature": _TEMPERATURE,
    "outlet_temperature": _TEMPERATURE,
    "hot_air_temperature": _TEMPERATURE,
    "cold_air_temperature": _TEMPERATURE,
    "inlet_pressure": _PRESSURE,
    "outlet_pressure": _PRESSURE,
    "differential_pressure": _DIFFERENCE,
    "coal_feed": _MASS_FLOW,
}

# The roles that each derived input needs, then the one it also takes if given, in the order of its operands.
_NEEDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "air_density": (("inlet_temperature",), ("inlet_pressure",)),
    "flow_head": (("inlet_temperature", "differential_pressure"), ("inlet_pressure",)),
    "flow_head_across": (("inlet_temperature", "inlet_pressure", "outlet_pressure"), ()),
    "mixing_ratio": (("hot_air_temperature", "cold_air_temperature", "inlet_temperature"), ()),
    "heat_balance": (("coal_feed", "inlet_temperature", "outlet_temperature"), ()),
}


def derived_inputs(roles: Sequence[str], units: Mapping[str, str]) -> tuple[DerivedInput, ...]:
    """Every derived input whose roles are all given.

    `units` has every tag that may play a role, with "" where the history gives no unit.
    """
    cast: dict[str, _Operand] = {}
    for option in roles:
        role, operand = _read_role(option, units)
        if role in cast:
            raise InputError(f"--role {option}: {role} is given twice. Give each role once.")
        if other := next((other for other, taken in cast.items() if taken.tag == operand.tag), None):
            raise InputError(f'--role {option}: "{operand.tag}" already plays {other}. Give each role its own tag.')
        cast[role] = operand

    derived = []
    unused = dict.fromkeys(cast)
    for name, (needed, optional) in _NEEDS.items():
        if all(role in cast for role in needed):
            playing = [role for role in needed + optional if role in cast]
            tags, scales, offsets = zip(*(cast[role] for role in playing), strict=True)
            derived.append(DerivedInput(name, tags, scales, offsets))
            for role in playing:
                unused.pop(role, None)
    for role in unused:
        name, needed = next((name, needed) for name, (needed, optional) in _NEEDS.items() if role in needed + optional)
        missing = " and ".join(f"--role {other}=TAG" for other in needed if other not in cast)
        raise InputError(f"--role {role} gives no derived input by itself. For {name}, add {missing}.")
    return tuple(derived)


def _read_role(option: str, units: Mapping[str, str]) -> tuple[str, _Operand]:
    role, _, tag = (part.strip() for part in option.partition("="))
    if not tag:
        raise InputError(f"--role {option}: write ROLE=TAG or ROLE=TAG:UNIT, such as inlet_temperature=TI101:degC.")
    role = role.lower().replace("-", "_")
    if (quantity := ROLES.get(role)) is None:
        raise InputError(f'--role {option}: there is no role "{role}". {did_you_mean(role, ROLES)}')

    # Tag names have colons of their own, so a name that the history has is never split.
    typed = ""
    if tag not in units and ":" in tag:
        tag, _, typed = (part.strip() for part in tag.rpartition(":"))
    if tag not in units:
        raise InputError(f'--role {option}: there is no input "{tag}". {did_you_mean(tag, units)}')

    recorded = units[tag]
    unit = typed or recorded
    if (conversion := quantity.conversions.get(_spelling(unit))) is None:
        problem = f'"{unit}" is not a unit of {quantity.name}' if unit else f'the history gives no unit for "{tag}"'
        raise InputError(
            f"--role {option}: {problem}. Write --role {role}={tag}:UNIT, where UNIT is {quantity.examples}."
        )
    if _contradicts(recorded, quantity, conversion):
        raise InputError(
            f'--role {option}: the history has "{tag}" in {recorded}, not {typed}.'
            " Check the tag, then leave the unit out or correct the history's."
        )
    return role, _Operand(tag, *conversion)


def _contradicts(recorded: str, quantity: _Quantity, conversion: tuple[float, float]) -> bool:
    """Only a unit that we know can contradict the typed one. Histories seldom say gauge or absolute; users may."""
    spelling = _spelling(recorded)
    if quantity is _PRESSURE and spelling in _PASCALS:
        return _PASCALS[spelling] != conversion[0]
    if spelling in quantity.conversions:
        return quantity.conversions[spelling] != conversion
    return any(spelling in other.conversions for other in ROLES.values())
