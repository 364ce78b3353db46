"""A table of totals as CSV."""

import csv
import os
from pathlib import Path

from terrablink.errors import Error
from terrablink.export.receipts import Receipts
from terrablink.mapping.writing.patch import rounded
from terrablink.project import FORMULA, Destination, Project, Totals
from terrablink.units import HECTARE, Area

_AMOUNTS, _UNITS = ("area", "not_seen", "seen"), ("m2", "ha", "px")


def write_totals(project: Project, totals: Totals, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Without `overwrite`, it raises `WouldOverwrite` rather than replace anything but an unedited export."""
    target = Path(path).expanduser().absolute()
    if target.suffix.lower() != ".csv":
        raise Error(f"Totals are written as CSV. End the name {target.name} in .csv.")
    in_parts = totals.by != "group"
    # The byte order mark is how Excel knows UTF-8.
    with (
        Destination(project.survey, target, overwrite=overwrite, receipts=Receipts(project)).draft() as draft,
        draft.open("w", newline="", encoding="utf-8-sig") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["group", *[totals.by] * in_parts, *(f"{what}_{unit}" for what in _AMOUNTS for unit in _UNITS)])
        for row in totals.rows:
            names = [f"'{name}" if FORMULA.match(name) else name for name in (row.group, *[row.part] * in_parts)]
            area = [None] * len(_UNITS) if row.unknown else _cells(row.area)  # a 0 would read as no change
            writer.writerow([*names, *area, *_cells(row.not_seen), *_cells(row.seen)])


def _cells(area: Area) -> list[float | None]:
    return [rounded(area.m2), rounded(None if area.m2 is None else HECTARE.amount(area)), area.px]
