"""Units of area that suit the size of what is measured."""

import math
from typing import NamedTuple

_DIGITS = 3
_MIN_DIGITS = 2


class Area(NamedTuple):
    px: int
    m2: float | None
    """None where pixels have no known size."""

    @classmethod
    def of(cls, px: float, m2: float, *, in_metres: bool) -> "Area":
        """Sums of square metres that should cancel may leave a trace."""
        return cls(round(px), float(m2) * bool(round(px)) if in_metres else None)

    def __str__(self) -> str:
        return unit_for(self).text(self)


class Unit(NamedTuple):
    symbol: str
    name: str
    m2: float | None
    """None for the pixel."""

    def amount(self, area: Area) -> float:
        return area.px if self.m2 is None or area.m2 is None else area.m2 / self.m2

    def number(self, area: Area, like: Area | None = None) -> str:
        """With three digits, or with the decimals of a larger area that it is `like`. Only nothing reads as 0."""
        amount = self.amount(area)
        if self.m2 is None or not amount:
            return f"{amount:,.0f}"
        decimals = max(_decimals(self.amount(like or area) or amount, _DIGITS), _decimals(amount, _MIN_DIGITS))
        return f"{amount:,.{decimals}f}"

    def text(self, area: Area) -> str:
        return f"{self.number(area)} {self.symbol}"


PIXEL = Unit("px", "pixels", None)
HECTARE = Unit("ha", "hectares", 1e4)
SQUARE_METRE = Unit("m²", "square metres", 1.0)
SQUARE_CENTIMETRE = Unit("cm²", "square centimetres", 1e-4)


def unit_for(*areas: Area) -> Unit:
    """One for all of them, so that they compare at a glance."""
    largest = max(areas, key=lambda area: -1 if area.m2 is None else area.m2)
    if largest.m2 is None:
        return PIXEL
    suited = (unit for unit in (HECTARE, SQUARE_METRE, SQUARE_CENTIMETRE) if unit.amount(largest) >= 1)
    return next(suited, SQUARE_METRE)


def area_text(area_m2: float | None, area_px: float) -> str:
    return str(Area(round(area_px), area_m2))


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def share_range(low: float, high: float) -> str:
    """Rounded outwards. It never says that all is certain."""
    least, most = min(math.floor(100 * low), 99), math.ceil(100 * high)
    return f"at least {least}%" if most >= 100 and least else f"{least}% to {most}%"


def _decimals(amount: float, digits: int) -> int:
    return max(digits - 1 - math.floor(math.log10(amount)), 0)
