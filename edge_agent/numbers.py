"""Numbers as people type and read them."""

import math
import re


def _with_decimal_point(written: str) -> str:
    """Turn a decimal comma into a point. Raises ValueError where the comma could also separate thousands."""
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", written):
        raise ValueError(
            f'"{written}" can be read in two ways. Write {written.replace(",", "")} or {written.replace(",", ".")}.'
        )
    return written.replace(",", ".") if re.fullmatch(r"[+-]?[0-9]+,[0-9]+", written) else written


def parse_number(written: str) -> float:
    """A finite number. Raises ValueError."""
    with_point = _with_decimal_point(written.strip())
    try:
        number = float(with_point)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f'"{written}" is not a number. Write it without a unit, such as 12.5.')
    return number


def format_number(number: float, digits: int = 5, *, grouped: bool = False) -> str:
    """So many significant digits, with no exponent at the sizes that a plant has."""
    if 10**digits - 0.5 <= abs(number) < 1e12:
        return f"{number:,.0f}" if grouped else f"{number:.0f}"
    return f"{number + 0.0:.{digits}g}"  # Never -0.


def format_amount(number: float, unit: str | None = None, digits: int = 5, *, grouped: bool = False) -> str:
    return f"{format_number(number, digits, grouped=grouped)} {unit or ''}".rstrip()
