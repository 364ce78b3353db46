"""Totals laid out for reading: a line for each part, and a column for each group."""

from typing import NamedTuple

from terrablink.project import FORMULA, Area, Totals
from terrablink.ui.models.units import Unit, unit_for


class TotalsTable(NamedTuple):
    corner: str
    columns: list[str]
    lines: list[tuple[str, list[Area]]]
    sums: list[Area]
    unit: Unit

    def number(self, area: Area) -> str:
        return self.unit.number(area, like=max(self.sums) if area.px else None)

    def cells(self) -> list[list[str]]:
        """Headings first, and the sums last."""
        headings = [self.corner, *(f"{column} ({self.unit.symbol})" for column in self.columns)]
        lines = [*self.lines, ("Total", self.sums)]
        return [headings, *([name, *map(self.number, areas)] for name, areas in lines)]

    def for_pasting(self) -> str:
        """Parted by tabs, with nothing that a spreadsheet would run or misread."""
        headings, *lines = self.cells()
        rows = [list(map(_inert, headings))]
        rows += [[_inert(name), *(number.replace(",", "") for number in numbers)] for name, *numbers in lines]
        return "".join("\t".join(row) + "\n" for row in rows)


def _inert(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def table_of(totals: Totals) -> TotalsTable:
    """Months and dates on which nothing was first present are left out."""
    areas = {(row.group, row.part): Area(row.area_px, row.area_m2) for row in totals.rows}
    if totals.by == "group":
        columns = ["Area"]
        lines = [(group, [areas[group, ""]]) for group in totals.groups]
    else:
        columns = list(totals.groups)
        lines = [(part, [areas[group, part] for group in totals.groups]) for part in totals.parts]
    if totals.by in ("month", "date"):
        lines = [(part, line) for part, line in lines if any(area.px for area in line)]
    nothing = Area(0, None if totals.seen.m2 is None else 0.0)
    sums = [Area.sum([nothing, *(line[at] for _, line in lines)]) for at in range(len(columns))]
    return TotalsTable(totals.by.capitalize(), columns, lines, sums, unit_for(Area.sum(sums)))
