"""A map's areas as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from terrablink.arrays import Array
from terrablink.mapping.measuring.tally import MAPPED, NOT_SEEN, SEEN
from terrablink.units import Area, Unit, unit_for


class Total(NamedTuple):
    """The ground on which an episode of a group began, in one period or zone."""

    group: str
    part: str
    """A year, month, date or zone. Empty in totals by group."""
    area_px: int
    area_m2: float | None
    seen: Area
    not_seen: Area
    """Of its own ground, in its own period. Any of that may have changed too."""

    @property
    def area(self) -> Area:
        return Area(self.area_px, self.area_m2)

    @property
    def unknown(self) -> bool:
        """Whether none of its ground was seen, so that its area of 0 says nothing."""
        return bool(self.not_seen.px) and not self.seen.px


@dataclass(frozen=True)
class Totals:
    by: str
    """One of "group", "year", "month", "date" and "zone"."""
    groups: tuple[str, ...]
    parts: tuple[str, ...]
    rows: tuple[Total, ...]
    """One for each group and part, in that order, empty ones included."""
    overall: tuple[Total, ...]
    """One for each group. Ground counts once, though episodes recur or zones overlap."""
    seen: Area
    not_seen: Area
    """In the whole period. With `seen`, it is the whole area of interest."""
    not_seen_by_part: tuple[Area, ...]
    """What none of the groups has mapped."""

    @property
    def unit(self) -> Unit:
        """One for all of its figures."""
        mapped = [row.area for row in self.overall if row.area_px]
        return unit_for(*(mapped or (self.seen, self.not_seen)))

    @property
    def repeats_ground(self) -> bool:
        return any(sum(row.area_px for row in self.of_group(one.group)) > one.area_px for one in self.overall)

    def of_group(self, group: str) -> list[Total]:
        return [row for row in self.rows if row.group == group]


def tabulate(
    by: str, groups: Sequence[str], parts: Sequence[str], by_part: Array, overall: Array, *, in_metres: bool
) -> Totals:
    """From a tally for each part, and one for the whole."""

    def area(amount: Array) -> Area:
        return Area.of(*amount, in_metres=in_metres)

    def total(group: str, part: str, amounts: Array) -> Total:
        return Total(group, part, *area(amounts[MAPPED]), area(amounts[SEEN]), area(amounts[NOT_SEEN]))

    rows = [total(name, part, by_part[at, row]) for row, name in enumerate(groups) for at, part in enumerate(parts)]
    return Totals(
        by=by,
        groups=tuple(groups),
        parts=tuple(parts),
        rows=tuple(rows),
        overall=tuple(total(name, "", overall[row]) for row, name in enumerate(groups)),
        seen=area(overall[-1, SEEN]),
        not_seen=area(overall[-1, NOT_SEEN]),
        not_seen_by_part=tuple(map(area, by_part[:, -1, NOT_SEEN])),
    )
