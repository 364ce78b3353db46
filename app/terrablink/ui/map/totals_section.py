"""The second step of the Map tab: the areas and counts, as a chart and a table."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from terrablink.project import Totals
from terrablink.ui.map.area_totals import BY_SITE, BY_ZONE, ESTIMATING, AreaTotals
from terrablink.ui.map.teaching import ActiveGroup
from terrablink.ui.map.totals_table import TotalsTable, build_totals_table
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.plots import Bar, BarChart
from terrablink.ui.widgets.theme import QUIET
from terrablink.units import add_areas

_CHART_PX = 96
_LINE_PX = 18
_MAX_LINES = 8
_MAX_COLUMN_PX, _MAX_NAME_PX = 130, 90
_COLUMNS_THAT_FIT = 4


class TotalsSection(QWidget):
    """The areas of all sites. A click on a site's line goes there."""

    def __init__(
        self, session: Session, active_group: ActiveGroup, area_totals: AreaTotals, actions: Mapping[str, QAction]
    ) -> None:
        super().__init__()
        self._session = session
        self._active_group = active_group
        self._area_totals = area_totals
        self._ask_zones = actions["zones"]
        self._filled_from: Totals | None = None
        self.by = controls.make_combo_box("How the totals are divided", self._pick)
        self._choices: tuple[str, ...] = ()
        self.summary = controls.make_label(wrap=True)
        self.chart = BarChart(_CHART_PX)
        self.table = _make_table()
        self.table.cellClicked.connect(self._go_to_site)
        self.note = controls.make_label(role="quiet", wrap=True)
        heading = controls.make_row(controls.make_label("2  Totals", role="heading"), self.by)
        heading.addLayout(controls.make_action_row(actions, {"copy_totals": "Copy"}))
        heading.setStretchFactor(self.by, 1)
        objects = controls.make_action_row(actions, {"objects": "Step through (Shift+O)", "counted": "Count objects"})
        self.setLayout(controls.make_column(heading, self.summary, self.chart, self.table, self.note, objects))
        area_totals.changed.connect(self._show)
        active_group.changed.connect(self._summarise)
        area_totals.counting.progressed.connect(self._show_progress)
        self._show()

    def _pick(self, at: int) -> None:
        if self._choices[at] != BY_ZONE:
            self._area_totals.divide_by(self._choices[at])
        elif self._area_totals.zones and self._area_totals.by != BY_ZONE:
            self._area_totals.divide_by(BY_ZONE)
        else:
            self._show()
            self._ask_zones.trigger()

    def _show(self) -> None:
        area_totals = self._area_totals
        totals = area_totals.totals
        if (choices := (*area_totals.breakdowns, BY_ZONE)) != self._choices:
            self._choices = choices
            self.by.clear()
            self.by.addItems([*(f"By {breakdown}" for breakdown in area_totals.breakdowns), "By zone…"])
        self.by.setCurrentIndex(choices.index(area_totals.by))
        self._summarise()
        self.note.setText(self._note_text())
        self.table.setEnabled(area_totals.counted)
        self.table.setVisible(totals is not None)
        if totals and totals is not self._filled_from:
            table = build_totals_table(totals)
            self._fill_table(table)
            self.chart.plot(self._build_bars(table, totals))
        self._filled_from = totals
        # One bar says no more than its number, and sites' names do not fit under bars.
        self.chart.setVisible(totals is not None and totals.by != BY_SITE and len(self.chart.bars) > 1)
        self._mark_site_on_view()

    def _summarise(self) -> None:
        """The active group's objects, and its area at all sites beside that at the one on view."""
        area_totals, group, site = self._area_totals, self._active_group.name, self._session.site
        overall = area_totals.overall_texts.get(group)
        if site and self._session.several_sites:
            amounts = {"all sites": overall, f"{site.name} alone": area_totals.area_texts.get(group)}
            text = "; ".join(f"{amount} at {where}" for where, amount in amounts.items() if amount)
        else:
            text = overall if overall and area_totals.totals and group not in area_totals.uncounted else ""
        self.summary.setText(f"{group}: {text}.")
        self.summary.setVisible(bool(text))

    def _list_sites(self) -> Sequence[str]:
        """Those of the table's first lines."""
        totals = self._filled_from
        return totals.parts if totals and totals.by == BY_SITE else ()

    def _mark_site_on_view(self) -> None:
        on_view = self._session.site.name if self._session.site else None
        for row, site in enumerate(self._list_sites()):
            if (item := self.table.item(row, 0)) and item.font().bold() != (site == on_view):
                font = item.font()
                font.setBold(site == on_view)
                item.setFont(font)
                if site == on_view:
                    self.table.scrollToItem(item)

    def _go_to_site(self, row: int) -> None:
        if row < len(sites := self._list_sites()):
            self._session.go_to_site(sites[row])

    def _note_text(self) -> str:
        area_totals = self._area_totals
        if area_totals.counted and (totals := area_totals.totals):
            seen, not_seen = map(totals.unit.format, (totals.seen, totals.not_seen))
            text = f"Seen: {seen}. Not seen: {not_seen}." if totals.not_seen.px else f"All {seen} were seen."
            text += " Some ground is in several lines, and counts once in the total." * totals.repeats_ground
            return " ".join([text, *totals.notes])
        return "Counting…" if area_totals.busy else "Label a cue or teach a spot, and its group gets a map and an area."

    def _show_progress(self, stage: str, fraction: float) -> None:
        if self._area_totals.counting.busy and not self._area_totals.exact:
            self.note.setText(f"{stage if stage == ESTIMATING else 'Counting every pixel'}… {fraction:.0%}")

    def _fill_table(self, table: TotalsTable) -> None:
        headings, *lines = table.cells()
        self.table.setRowCount(len(lines))
        self.table.setColumnCount(len(headings))
        for column, heading in enumerate(headings):
            self.table.setHorizontalHeaderItem(column, self._make_heading(heading, column))
            for row, line in enumerate(lines):
                self.table.setItem(row, column, _make_item(line[column], column))
        scroll_bar_lines = len(headings) > _COLUMNS_THAT_FIT
        self.table.horizontalHeader().setStretchLastSection(not scroll_bar_lines)  # or it would be squeezed
        lines_px = _LINE_PX * (min(len(lines), _MAX_LINES) + scroll_bar_lines)
        self.table.setFixedHeight(self.table.horizontalHeader().sizeHint().height() + lines_px + 2)

    def _make_heading(self, heading: str, column: int) -> QTableWidgetItem:
        """The unit goes under the name, so that four columns fit."""
        item = _make_item(heading, column)
        name, bracket, unit = heading.rpartition(" (")
        if bracket:
            item.setText(f"{self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, _MAX_NAME_PX)}\n({unit}")
        return item

    def _build_bars(self, table: TotalsTable, totals: Totals) -> list[Bar]:
        colours = {group.name: group.colour for group in self._active_group.groups}
        bars = []
        for name, rows, _ in table.lines:
            parts = [(table.unit.convert(row.area), colours.get(row.group, QUIET.name())) for row in rows]
            whole = add_areas(row.area for row in rows)
            bars.append(Bar(name, "not seen" if all(row.unknown for row in rows) else table.number(whole), parts))
        return bars


def _make_table() -> QTableWidget:
    table = controls.configure(QTableWidget(), showGrid=False, wordWrap=False, focusPolicy=Qt.FocusPolicy.NoFocus)
    table.setProperty("role", "tight")
    table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
    table.verticalHeader().hide()
    table.verticalHeader().setMinimumSectionSize(_LINE_PX)
    table.verticalHeader().setDefaultSectionSize(_LINE_PX)
    header = table.horizontalHeader()
    header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    header.setMaximumSectionSize(_MAX_COLUMN_PX)
    return table


def _make_item(text: str, column: int) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    side = Qt.AlignmentFlag.AlignRight if column else Qt.AlignmentFlag.AlignLeft
    item.setTextAlignment(side | Qt.AlignmentFlag.AlignVCenter)
    item.setToolTip(controls.escape_tooltip(text))
    return item
