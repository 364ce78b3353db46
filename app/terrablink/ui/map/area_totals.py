"""The map's areas, kept up to date in the background while something shows them, and laid out as a table."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.formats.text import escape_formula
from terrablink.imagery.addresses import Address
from terrablink.progress import Progress
from terrablink.project import Area, Maps, Project, SiteMaps, Total, Totals, home, open_project
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.workers import Task, Worker, make_subprocess_task, make_timer
from terrablink.units import Unit

BREAKDOWNS = ("group", "year", "month", "date")
BY_ZONE = "zone"

_ZONES_MEMO = "zones"
_POLL_MS = 30
_ESTIMATE_DELAY_MS = 1500  # in a run of labels, the next cues need the cores and the memory
_COUNT_DELAY_MS = 2000  # a count of a large scene is lost at the next training sample

_UNKNOWN = "?"


class ZoneFile(NamedTuple):
    """A vector file whose polygons divide the totals, and the field that names them."""

    path: str
    layer: str
    field: str


class AreaTotals(QObject):
    """The area of each group. After a change it waits for the view, estimates, and then counts every pixel."""

    changed = Signal()
    failed = Signal(str)

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self._viewport = viewport
        self._session = viewport.session
        self.by = BREAKDOWNS[0]
        self.zones: ZoneFile | None = None
        self.areas: dict[str, Area] = {}
        """By group. They stay until newer ones are known."""
        self.exact = False
        self.counted = False
        """Whether `totals` are those of the map as it is now."""
        self._totals: dict[str, Totals] = {}
        self._maps: SiteMaps | None = None
        self._watched = False
        self._estimating = Worker(self)
        self.counting = Worker(self)
        self._awaiting_view = make_timer(self, self._start_when_drawn, _POLL_MS)
        self._estimate_delay = make_timer(self, self._estimate, _ESTIMATE_DELAY_MS, once=True)
        self._count_delay = make_timer(self, self._count, _COUNT_DELAY_MS, once=True)
        for worker in (self._estimating, self.counting):
            worker.failed.connect(self.failed)
        self._session.loaded.connect(self._reset)
        self._session.revised.connect(self._follow)
        self._session.selection_changed.connect(self._postpone)
        viewport.display.changed.connect(self._follow)

    @property
    def totals(self) -> Totals | None:
        return self._totals.get(self.by)

    @property
    def busy(self) -> bool:
        waiting = any(wait.isActive() for wait in (self._awaiting_view, self._estimate_delay, self._count_delay))
        return waiting or self._estimating.busy or self.counting.busy

    @property
    def area_texts(self) -> dict[str, str]:
        """By group, for the legend."""
        return {group: ("" if self.exact else "about ") + str(area) for group, area in self.areas.items()}

    def watch(self, watched: bool) -> None:
        """Say whether a panel shows the totals. The map's key does whenever the map is on."""
        self._watched = watched
        self._follow()

    def divide_by(self, breakdown: str) -> None:
        self.by = breakdown
        self.changed.emit()

    def use_zones(self, zones: ZoneFile) -> None:
        """Divide the totals by zone. The project remembers the file, if it can be written to."""
        self.zones = zones
        home.allow([zones.path])
        if project := self._session.project:
            with suppress(Error):
                project.set_memo(_ZONES_MEMO, msgspec.json.encode(zones))
        self.by = BY_ZONE
        self._totals.pop(BY_ZONE, None)
        self._restart()

    def _reset(self) -> None:
        project = self._session.project
        later = project.site().survey.acquisitions[1:] if project else ()
        years = {acquisition.when.year for acquisition in later if acquisition.when}
        self.by = "year" if len(years) > 1 else "group"
        self.zones = _load_zones(project) if project else None
        self._maps = None
        self._restart()

    def _follow(self) -> None:
        if self._maps is None and not (self._watched or self._viewport.display.shown.map):
            return
        maps = self._session.maps if self._watched or self._viewport.display.shown.map else None
        if maps and maps.is_empty:
            maps = None
        if maps != self._maps:
            self._maps = maps
            self._restart()

    def _restart(self) -> None:
        self._estimating.cancel()
        self.counting.cancel()
        self._estimate_delay.stop()
        self._count_delay.stop()
        self.counted = False
        if self._maps:
            self._awaiting_view.start()
        else:
            self._awaiting_view.stop()
            self.areas = {}
            self._totals = {}
        self.changed.emit()

    def _postpone(self) -> None:
        """While the analyst goes from cue to cue, a count that no panel shows waits for a pause."""
        for wait in (self._estimate_delay, self._count_delay):
            if wait.isActive() and not self._watched:
                wait.start()

    def _start_when_drawn(self) -> None:
        maps = self._maps
        if not (maps and self._viewport.render_loop.map_sharp):
            return
        self._awaiting_view.stop()
        if maps.quick_is_exact:
            self._count()
        elif self.areas and not (self._watched or self._viewport.display.teaching):
            self.exact = False
            self._estimate_delay.start()
            self.changed.emit()
        else:
            self._estimate()

    def _estimate(self) -> None:
        if maps := self._maps:
            self._estimating.start(lambda _: maps.quick_areas(), self._show_estimate)

    def _show_estimate(self, areas: dict[str, Area]) -> None:
        self.areas = areas
        self.exact = False
        self._count_delay.start()
        self.changed.emit()

    def _count(self) -> None:
        project = self._session.project
        assert project and self._maps
        task: Task = partial(_count_totals, project.maps(refresh=False), self.zones)
        if not self._maps.quick_is_exact:
            task = make_subprocess_task(partial(_count_totals_of_file, project.path, self.zones), "Counting")
        self.counting.start(task, self._show_count)

    def _show_count(self, counted: dict[str, Totals | str]) -> None:
        self._totals = {breakdown: totals for breakdown, totals in counted.items() if isinstance(totals, Totals)}
        self.areas = {row.group: Area(row.area_px, row.area_m2) for row in self._totals["group"].rows}
        self.exact = self.counted = True
        if isinstance(refusal := counted.get(BY_ZONE), str):
            self.zones = None
            if self.by == BY_ZONE:
                self.by = BREAKDOWNS[0]
                self.failed.emit(refusal)
        self.changed.emit()


def _load_zones(project: Project) -> ZoneFile | None:
    """The project's last zones, if their file is still there. A share that this user did not choose is not read."""
    memo = project.memo(_ZONES_MEMO)
    zones = msgspec.json.decode(memo, type=ZoneFile) if memo else None
    available = (
        zones and (not Address(zones.path).is_networked or home.allowed(zones.path)) and Path(zones.path).exists()
    )
    return zones if available else None


def _count_totals(maps: Maps, zones: ZoneFile | None, progress: Progress) -> dict[str, Totals | str]:
    """The totals in every breakdown. A zones file that is refused gives the reason in place of its totals."""
    counted: dict[str, Totals | str] = {
        breakdown: maps.totals(breakdown, progress=progress) for breakdown in BREAKDOWNS
    }
    if zones:
        try:
            counted[BY_ZONE] = maps.totals(
                zones.path, zone_field=zones.field or None, zone_layer=zones.layer, progress=progress
            )
        except Error as error:
            counted[BY_ZONE] = str(error)
    return counted


def _count_totals_of_file(path: Path, zones: ZoneFile | None, progress: Progress) -> dict[str, Totals | str]:
    with open_project(path) as project:
        return _count_totals(project.maps(), zones, progress)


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
        """The texts, headings first. What was not seen has a column only if there is any."""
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

    def to_tsv(self) -> str:
        """Tab-separated text, with nothing that a spreadsheet would run or misread."""
        headings, *lines = self.cells()
        rows = [list(map(escape_formula, headings))]
        rows += [[escape_formula(name), *(number.replace(",", "") for number in numbers)] for name, *numbers in lines]
        return "".join("\t".join(row) + "\n" for row in rows)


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
        lines = [line for line in lines if line.not_seen.px or any(row.area_px for row in line.totals)]
    overall = TotalsRow("Total", list(totals.overall), totals.not_seen)
    return TotalsTable(totals.by.capitalize(), list(totals.groups), lines, [overall], totals.unit)
