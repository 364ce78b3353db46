"""Totals laid out for reading: a line for each part, a column for each group, and one for what was not seen."""

from typing import NamedTuple

from terrablink.project import FORMULA, Total, Totals
from terrablink.units import Area, Unit

_UNKNOWN = "?"


class Line(NamedTuple):
    name: str
    totals: list[Total]
    not_seen: Area


class TotalsTable(NamedTuple):
    corner: str
    columns: list[str]
    lines: list[Line]
    overall: list[Line]
    """The line in which ground counts once, if the others are its parts."""
    unit: Unit

    def number(self, area: Area) -> str:
        largest = max(total.area for line in (*self.lines, *self.overall) for total in line.totals)
        return self.unit.number(area, like=max(largest, area))

    def cells(self) -> list[list[str]]:
        """Headings first. What was not seen has a column only if there is any."""
        lines = [*self.lines, *self.overall]
        hidden = any(line.not_seen.px for line in lines)
        headings = [f"{column} ({self.unit.symbol})" for column in (*self.columns, *["Not seen"] * hidden)]
        rows = [
            [
                name,
                *(_UNKNOWN if one.unknown else self.number(one.area) for one in totals),
                *[self.number(not_seen)] * hidden,
            ]
            for name, totals, not_seen in lines
        ]
        return [[self.corner, *headings], *rows]

    def for_pasting(self) -> str:
        """Parted by tabs, with nothing that a spreadsheet would run or misread."""
        headings, *lines = self.cells()
        rows = [list(map(_inert, headings))]
        rows += [[_inert(name), *(number.replace(",", "") for number in numbers)] for name, *numbers in lines]
        return "".join("\t".join(row) + "\n" for row in rows)


def _inert(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def table_of(totals: Totals) -> TotalsTable:
    """Months and dates that were seen, and on which nothing was first present, are left out."""
    if totals.by == "group":
        return TotalsTable(
            "Group", ["Area"], [Line(row.group, [row], row.not_seen) for row in totals.rows], [], totals.unit
        )
    by_part = zip(
        totals.parts, zip(*map(totals.of_group, totals.groups), strict=True), totals.not_seen_by_part, strict=True
    )
    lines = [Line(part, list(rows), not_seen) for part, rows, not_seen in by_part]
    if totals.by in ("month", "date"):
        lines = [line for line in lines if line.not_seen.px or any(row.area_px for row in line.totals)]
    overall = Line("Total", list(totals.overall), totals.not_seen)
    return TotalsTable(totals.by.capitalize(), list(totals.groups), lines, [overall], totals.unit)
