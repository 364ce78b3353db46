"""The map's totals, laid out for reading and for the clipboard."""

from typing import NamedTuple

from terrablink.formats.text import escape_formula
from terrablink.project import Area, Total, Totals
from terrablink.units import Unit

_UNKNOWN = "?"


class TotalsRow(NamedTuple):
    name: str
    totals: list[Total]
    not_seen: Area


class TotalsTable(NamedTuple):
    """Totals for reading: a row for each part, a column for each group, and one for what was not seen."""

    corner: str
    columns: list[str]
    lines: list[TotalsRow]
    overall: list[TotalsRow]
    """The line in which ground counts once, if the others are its parts."""
    unit: Unit

    def number(self, area: Area) -> str:
        largest = max(total.area for line in (*self.lines, *self.overall) for total in line.totals)
        return self.unit.format_number(area, like=max(largest, area))

    def cells(self) -> list[list[str]]:
        """The texts, headings first. Objects, and what was not seen, have columns only if there are any."""
        lines = [*self.lines, *self.overall]
        columns = [[self.corner, *(line.name for line in lines)]]
        for at, title in enumerate(self.columns):
            totals = [line.totals[at] for line in lines]
            areas = (_UNKNOWN if one.unknown else self.number(one.area) for one in totals)
            columns.append([f"{title} ({self.unit.symbol})", *areas])
            if any(one.count is not None for one in totals):
                columns.append([f"{title} (objects)" if self.overall else "Objects", *map(_format_objects, totals)])
        if any(line.not_seen.px for line in lines):
            columns.append([f"Not seen ({self.unit.symbol})", *(self.number(line.not_seen) for line in lines)])
        return [list(row) for row in zip(*columns, strict=True)]

    def to_tsv(self) -> str:
        """Tab-separated text, with nothing that a spreadsheet would run or misread."""
        headings, *lines = self.cells()
        rows = [list(map(escape_formula, headings))]
        rows += [[escape_formula(name), *(number.replace(",", "") for number in numbers)] for name, *numbers in lines]
        return "".join("\t".join(row) + "\n" for row in rows)


def _format_objects(total: Total) -> str:
    if total.unknown:
        return _UNKNOWN
    return "" if total.count is None else f"{total.count:,}"


def build_totals_table(totals: Totals) -> TotalsTable:
    """Lay totals out. Months and dates that were seen, and on which nothing was first present, are left out."""
    if totals.by == "group":
        return TotalsTable(
            "Group", ["Area"], [TotalsRow(row.group, [row], row.not_seen) for row in totals.rows], [], totals.unit
        )
    by_part = zip(
        totals.parts, zip(*map(totals.of_group, totals.groups), strict=True), totals.not_seen_by_part, strict=True
    )
    lines = [TotalsRow(part, list(rows), not_seen) for part, rows, not_seen in by_part]
    if totals.by in ("month", "date"):
        lines = [line for line in lines if line.not_seen.px or any(row.area_px or row.count for row in line.totals)]
    overall = TotalsRow("Total", list(totals.overall), totals.not_seen)
    return TotalsTable(totals.by.capitalize(), list(totals.groups), lines, [overall], totals.unit)
