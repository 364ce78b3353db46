"""The map's areas as a chart and a table."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from terrablink.project import Area, Totals
from terrablink.ui.models.subject import ActiveGroup
from terrablink.ui.models.tallies import BY_ZONE, WAYS, AreaTotals
from terrablink.ui.models.totals_table import TotalsTable, table_of
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.bars import Bar, BarChart
from terrablink.ui.widgets.colours import QUIET

_CHART_PX = 96
_LINE_PX = 18
_MAX_LINES = 8
_MAX_COLUMN_PX = 130
_COLUMNS_THAT_FIT = 3


def _new_table() -> QTableWidget:
    table = controls.configured(QTableWidget(), showGrid=False, wordWrap=False, focusPolicy=Qt.FocusPolicy.NoFocus)
    table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
    table.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
    table.verticalHeader().hide()
    table.verticalHeader().setMinimumSectionSize(_LINE_PX)
    table.verticalHeader().setDefaultSectionSize(_LINE_PX)
    header = table.horizontalHeader()
    header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    header.setMaximumSectionSize(_MAX_COLUMN_PX)
    header.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    header.setStretchLastSection(True)
    return table


def _cell(text: str, column: int) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    side = Qt.AlignmentFlag.AlignRight if column else Qt.AlignmentFlag.AlignLeft
    item.setTextAlignment(side | Qt.AlignmentFlag.AlignVCenter)
    item.setToolTip(controls.tip(text))
    return item


class TotalsSection(QWidget):
    def __init__(self, subject: ActiveGroup, tallies: AreaTotals, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._subject = subject
        self._tallies = tallies
        self._ask_zones = actions["zones"]
        self._filled_from: Totals | None = None
        self.by = controls.choice("How the totals are divided", self._pick)
        self.by.addItems([*(f"By {way}" for way in WAYS), "By zone…"])
        self.chart = BarChart(_CHART_PX)
        self.table = _new_table()
        self.note = controls.label(role="quiet", wrap=True)
        heading = controls.row(controls.label("2  Totals", role="heading"), self.by)
        heading.addLayout(controls.action_row(actions, {"copy_totals": "Copy", "save_totals": "Save…"}))
        heading.setStretchFactor(self.by, 1)
        self.setLayout(controls.column(heading, self.chart, self.table, self.note))
        tallies.changed.connect(self._show)
        tallies.counting.progressed.connect(self._show_progress)
        self._show()

    def _pick(self, at: int) -> None:
        if at < len(WAYS):
            self._tallies.divide_by(WAYS[at])
        elif self._tallies.zones and self._tallies.by != BY_ZONE:
            self._tallies.divide_by(BY_ZONE)
        else:
            self._show()
            self._ask_zones.trigger()

    def _show(self) -> None:
        tallies = self._tallies
        totals = tallies.totals
        self.by.setCurrentIndex((*WAYS, BY_ZONE).index(tallies.by))
        self.note.setText(self._note())
        self.table.setEnabled(tallies.counted)
        for widget in (self.chart, self.table):
            widget.setVisible(totals is not None)
        if totals and totals is not self._filled_from:
            table = table_of(totals)
            self._fill_table(table)
            self.chart.plot(self._bars(table, totals))
        self._filled_from = totals

    def _note(self) -> str:
        tallies = self._tallies
        if tallies.counted and (totals := tallies.totals):
            seen, not_seen = map(totals.unit.text, (totals.seen, totals.not_seen))
            said = f"Seen: {seen}. Not seen: {not_seen}." if totals.not_seen.px else f"All {seen} were seen."
            return said + " Some ground is in several lines, and counts once in the total." * totals.repeats_ground
        return "Counting…" if tallies.busy else "Label a cue or teach a spot, and its group gets a map and an area."

    def _show_progress(self, _: str, fraction: float) -> None:
        if self._tallies.counting.busy and not self._tallies.exact:
            self.note.setText(f"Counting every pixel… {fraction:.0%}")

    def _fill_table(self, table: TotalsTable) -> None:
        headings, *lines = table.cells()
        self.table.setRowCount(len(lines))
        self.table.setColumnCount(len(headings))
        for column, heading in enumerate(headings):
            self.table.setHorizontalHeaderItem(column, _cell(heading, column))
            for row, line in enumerate(lines):
                self.table.setItem(row, column, _cell(line[column], column))
        scroll_bar_lines = len(headings) > _COLUMNS_THAT_FIT
        lines_px = _LINE_PX * (min(len(lines), _MAX_LINES) + scroll_bar_lines)
        self.table.setFixedHeight(self.table.horizontalHeader().sizeHint().height() + lines_px + 2)

    def _bars(self, table: TotalsTable, totals: Totals) -> list[Bar]:
        colours = {group.name: group.colour for group in self._subject.groups}
        bars = []
        for name, rows, _ in table.lines:
            parts = [(table.unit.amount(row.area), colours.get(row.group, QUIET.name())) for row in rows]
            whole = Area(sum(row.area_px for row in rows), sum(row.area_m2 or 0 for row in rows))
            bars.append(Bar(name, "not seen" if all(row.unknown for row in rows) else table.number(whole), parts))
        return bars
