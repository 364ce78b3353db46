"""The rows of the list of sites, as a table model that works out a cell only when it is shown or sorted by."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import shapely
from PySide6.QtCore import QAbstractTableModel, QObject, Qt
from PySide6.QtGui import QColor

from terrablink.imagery.grid import Grid
from terrablink.project import Project, Site, SiteProgress
from terrablink.ui.models.display import Ruler
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.theme import NEW, PROBLEM, QUIET, TEXT
from terrablink.units import Area, add_areas, format_count

_NOTHING = SiteProgress(0, 0, 0, 0, 0.0)
_NO_VALUE = -1.0


class Cell(NamedTuple):
    text: str = ""
    order: Any = _NO_VALUE
    """What it sorts by."""
    tip: str = ""
    colour: QColor = TEXT


class MappedAreas(NamedTuple):
    by_site: Mapping[str, Mapping[str, Area]]
    """And then by group."""
    exact: bool


class SiteRow(NamedTuple):
    name: str
    site: Site | None
    """None until it has been detected."""
    progress: SiteProgress = _NOTHING
    mapped: Mapping[str, Area] = {}
    """By group."""
    mapped_exactly: bool = False
    new_dates: int = 0
    failure: str = ""
    learns_apart: bool = False
    standing_out: int = 0


def read_rows(project: Project, mapped: MappedAreas) -> list[SiteRow]:
    """The sites in the order in which they were added, and then those that have failed or still wait."""
    progress = project.progress()
    news = project.news(refresh=False).sites
    standing_out = Counter(project.shortlist().cues.sites)
    unfinished = project.unfinished_sites()
    largest_band_group = max(project.band_groups(), key=len)
    most_usual = set(largest_band_group)
    rows = [
        SiteRow(
            site.name,
            site,
            progress[site.name],
            mapped.by_site.get(site.name, {}),
            mapped.exact,
            len(news.get(site.name, ())),
            unfinished.get(site.name, ""),
            site.name not in most_usual,
            standing_out[site.name],
        )
        for site in project.sites()
    ]
    return rows + [SiteRow(name, None, failure=reason) for name, reason in unfinished.items() if name not in progress]


def _name_cell(row: SiteRow) -> Cell:
    """It has the colour of news or of a failure, since a narrow window cuts the notes off."""
    colour = PROBLEM if row.failure else NEW if row.new_dates else TEXT if row.site else QUIET
    return Cell(row.name, row.name.casefold(), row.name, colour)


def _dates_cell(row: SiteRow) -> Cell:
    if row.site is None:
        return Cell()
    acquisitions = row.site.survey.acquisitions
    days = [one.when for one in acquisitions if one.when]
    if not days:
        return Cell(f"Undated ({len(acquisitions)})", tip=", ".join(one.title for one in acquisitions))
    span = " to ".join(dict.fromkeys(f"{day:%Y-%m-%d}" for day in (days[0], days[-1])))
    return Cell(f"{span} ({len(acquisitions)})", days[-1].timestamp(), format_count(len(acquisitions), "date"))


def _area_cell(row: SiteRow) -> Cell:
    if row.site is None:
        return Cell()
    area = _measure_ground(row.site.survey.grid, row.site.survey.area_wkt, row.site.pixel_size)
    return Cell(str(area), area.m2 or area.px)


@lru_cache(4096)
def _measure_ground(grid: Grid, area_wkt: str | None, pixel_size_m: float | None) -> Area:
    ground_px = shapely.from_wkt(area_wkt) if area_wkt else shapely.box(*grid.box.bounds)
    if not (grid.geod or pixel_size_m):
        return Area(round(ground_px.area), None)
    hull_px = ground_px.envelope
    _, hull_m2 = Ruler(grid, pixel_size_m).measure(shapely.get_coordinates(hull_px))
    return Area(round(ground_px.area), hull_m2 * ground_px.area / hull_px.area)


def _count_cell(row: SiteRow, count: int) -> Cell:
    return Cell(f"{count:,}", count, colour=TEXT if count else QUIET) if row.site else Cell()


def _mapped_cell(row: SiteRow) -> Cell:
    if not row.mapped:
        return Cell()
    total = add_areas(row.mapped.values())
    tip = ", ".join(f"{group}: {area}" for group, area in row.mapped.items())
    return Cell(str(total) if row.mapped_exactly else f"≈ {total}", total.m2 or total.px, tip)


def _looked_cell(row: SiteRow) -> Cell:
    if row.site is None:
        return Cell()
    share, labelled = row.progress.looked_at, row.progress.labelled
    percent = "<1%" if 0 < share < 0.01 else f"{share:.0%}"
    tip = f"{percent} of its ground has been inspected, and {format_count(labelled, 'cue')} labelled"
    return Cell(percent, share, tip, TEXT if share else QUIET)


def _notes_cell(row: SiteRow) -> Cell:
    notes = []
    if row.failure:
        notes.append(Cell("Failed", 4, row.failure, PROBLEM))
    elif row.site is None:
        notes.append(
            Cell(
                "Not detected yet",
                2,
                "It waits for its turn. If the detection was stopped, open its folder again.",
                QUIET,
            )
        )
    if row.new_dates:
        notes.append(Cell(format_count(row.new_dates, "new date"), 3, "They have come since your last review.", NEW))
    if row.learns_apart:
        tip = "Its bands cannot be compared with those of most sites, so what you teach at those does not reach it."
        notes.append(Cell("Learns apart", 1, tip, QUIET))
    if not notes:
        return Cell()
    return notes[0]._replace(text=", ".join(note.text for note in notes), tip=" ".join(note.tip for note in notes))


class Column(NamedTuple):
    title: str
    tip: str
    width_px: int
    make_cell: Callable[[SiteRow], Cell]
    numeric: bool = True


COLUMNS = (
    Column("Site", "Click a site to fly there, or a heading to sort", 100, _name_cell, numeric=False),
    Column("Dates", "The first, the last and how many. It sorts by the last", 202, _dates_cell, numeric=False),
    Column("Area", "The site's ground", 88, _area_cell),
    Column("Stand out", "Waiting cues that stand out", 62, lambda row: _count_cell(row, row.standing_out)),
    Column("Waiting", "Cues without a label", 62, lambda row: _count_cell(row, row.progress.waiting)),
    Column("Findings", "Its confirmed objects", 66, lambda row: _count_cell(row, row.progress.findings)),
    Column("Mapped", "The area of all groups. It is measured while the Map tab is open", 84, _mapped_cell),
    Column("Looked at", "The share of its ground that has been sharp and close on screen", 78, _looked_cell),
    Column("Notes", "News, failures, and sites that learn apart", 100, _notes_cell, numeric=False),
)


class SiteTableModel(QAbstractTableModel):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.rows: list[SiteRow] = []
        """In the order in which they show."""
        self._as_added: list[SiteRow] = []
        self._sorted_by = -1
        self._descending = False

    def rowCount(self, parent: controls.ModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: controls.ModelIndex | None = None) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        column = COLUMNS[section]
        roles = Qt.ItemDataRole
        values: dict[int, object] = {
            roles.DisplayRole: column.title,
            roles.ToolTipRole: column.tip,
            roles.TextAlignmentRole: _align(column),
        }
        return values.get(role)

    def data(self, index: controls.ModelIndex, role: int = 0) -> Any:
        column = COLUMNS[index.column()]
        match role:
            case Qt.ItemDataRole.DisplayRole:
                return column.make_cell(self.rows[index.row()]).text
            case Qt.ItemDataRole.ForegroundRole:
                return column.make_cell(self.rows[index.row()]).colour
            case Qt.ItemDataRole.ToolTipRole:
                tip = column.make_cell(self.rows[index.row()]).tip
                return controls.escape_tooltip(tip) if tip else None
            case Qt.ItemDataRole.TextAlignmentRole:
                return _align(column)
        return None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sorted_by, self._descending = column, order == Qt.SortOrder.DescendingOrder
        self.show_rows(self._as_added)

    def show_rows(self, rows: list[SiteRow]) -> None:
        """The list keeps its sorting, and does not scroll."""
        self._as_added = rows
        if self._sorted_by >= 0:
            make_cell = COLUMNS[self._sorted_by].make_cell
            rows = sorted(rows, key=lambda row: make_cell(row).order, reverse=self._descending)
        self.layoutAboutToBeChanged.emit()
        self.rows = rows
        self.layoutChanged.emit()

    def find(self, name: str) -> int | None:
        return next((at for at, row in enumerate(self.rows) if row.name == name), None)


def _align(column: Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column.numeric else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter
