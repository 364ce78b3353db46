"""Areas, lengths, shares and counts as text, in units that suit their size.

Every area and length that a person reads goes through here, so that one area reads the same in the window, a report
and the terminal. Positions are not lengths, and are in `imagery/positions.py`.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

_DIGITS = 3
_MIN_DIGITS = 2
_STORED_DIGITS = 9


class Area(NamedTuple):
    """An area in pixels and on the ground."""

    px: int
    m2: float | None
    """None where pixels have no known size."""

    @classmethod
    def of(cls, px: float, m2: float, *, in_metres: bool) -> "Area":
        """With no pixel it has no square metres either, though sums that should cancel may leave a trace."""
        return cls(round(px), float(m2) * bool(round(px)) if in_metres else None)

    def __str__(self) -> str:
        return choose_unit(self).format(self)


class Unit(NamedTuple):
    """A unit of area."""

    symbol: str
    name: str
    m2: float | None
    """None for the pixel."""

    def convert(self, area: Area) -> float:
        return area.px if self.m2 is None or area.m2 is None else area.m2 / self.m2

    def format_number(self, area: Area, like: Area | None = None) -> str:
        """With three digits, or with the decimals of the larger area `like`. Only an empty area reads as 0."""
        amount = self.convert(area)
        if self.m2 is None or not amount:
            return f"{amount:,.0f}"
        decimals = max(
            _count_decimals(self.convert(like or area) or amount, _DIGITS), _count_decimals(amount, _MIN_DIGITS)
        )
        return f"{amount:,.{decimals}f}"

    def format(self, area: Area) -> str:
        return f"{self.format_number(area)} {self.symbol}"


PIXEL = Unit("px", "pixels", None)
HECTARE = Unit("ha", "hectares", 1e4)
SQUARE_METRE = Unit("m²", "square metres", 1.0)
SQUARE_CENTIMETRE = Unit("cm²", "square centimetres", 1e-4)


def choose_unit(*areas: Area) -> Unit:
    """One unit for all of them, so that they are easy to compare."""
    largest = max(areas, key=lambda area: -1 if area.m2 is None else area.m2)
    if largest.m2 is None:
        return PIXEL
    suited = (unit for unit in (HECTARE, SQUARE_METRE, SQUARE_CENTIMETRE) if unit.convert(largest) >= 1)
    return next(suited, SQUARE_METRE)


def add_areas(areas: Iterable[Area]) -> Area:
    """The sum has no square metres if any of them has none."""
    listed = list(areas)
    known_m2 = [area.m2 for area in listed if area.m2 is not None]
    return Area(sum(area.px for area in listed), math.fsum(known_m2) if len(known_m2) == len(listed) else None)


def format_area(area_m2: float | None, area_px: float) -> str:
    return str(Area(round(area_px), area_m2))


def round_area(area: float | None) -> float | None:
    """For a file. It keeps significant digits, so that no small area becomes 0."""
    return None if area is None else float(f"{area:.{_STORED_DIGITS}g}")


def format_length(length: float, unit: str = "m", *, digits: int = 4) -> str:
    """With up to so many significant digits. From 1,000 m on, it is in kilometres."""
    if unit == "m" and length >= 1000:
        length, unit = length / 1000, "km"
    text = f"{length:,.{_count_decimals(length, digits) if 0 < length < math.inf else 0}f}"
    return f"{text.rstrip('0').rstrip('.') if '.' in text else text} {unit}"


def choose_scale_length(max_length: float) -> float:
    """The longest scale bar that fits: 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(max_length))
    return power * next((step for step in (5, 2) if step * power <= max_length), 1)


def format_count(count: int, noun: str) -> str:
    """As "1 image" or "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def format_share_range(low: float, high: float) -> str:
    """An interval of shares, rounded outwards. Its lower end is never 100%."""
    least, most = min(math.floor(100 * low), 99), math.ceil(100 * high)
    return f"at least {least}%" if most >= 100 and least else f"{least}% to {most}%"


def _count_decimals(amount: float, digits: int) -> int:
    return max(digits - 1 - math.floor(math.log10(amount)), 0)
