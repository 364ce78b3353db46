"""The Map tab, and its four steps: teach, totals, the accuracy check and export."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QSlider,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Area, Estimate, SampleSpot, Totals
from terrablink.ui.map.accuracy_check import AccuracyAssessment
from terrablink.ui.map.area_totals import BREAKDOWNS, BY_ZONE, AreaTotals, TotalsTable, build_totals_table
from terrablink.ui.map.teaching import ActiveGroup
from terrablink.ui.models.display import Display
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.plots import Bar, BarChart
from terrablink.ui.widgets.theme import QUIET
from terrablink.units import choose_unit, format_share_range

_MIN_OPACITY_PERCENT = 10

_CHART_PX = 96
_LINE_PX = 18
_MAX_LINES = 8
_MAX_COLUMN_PX = 130
_COLUMNS_THAT_FIT = 3

_INVITATION = "Answer yes or no at random spots, and get the true area with its 95% interval."
_GUIDE = (
    "Judge the framed pixel alone. Left and Right show other dates, and F flickers. "
    "Ctrl+Z takes an answer back. Esc stops, and you can go on later."
)
_LOOK_AGAIN = "One answer alone would carry much of the area. Look at its spot again, and the figure follows."
_TAUGHT_SINCE = "The map was taught after this sample was drawn. The area holds, but the accuracies may flatter it."


class MapPanel(QWidget):
    """The four sections. During a check the others are hidden, since they hint at the answers."""

    def __init__(
        self,
        display: Display,
        active_group: ActiveGroup,
        area_totals: AreaTotals,
        assessment: AccuracyAssessment,
        actions: Mapping[str, QAction],
    ) -> None:
        super().__init__()
        self._display = display
        self._watchers = area_totals, assessment
        self.teaching = TeachSection(display, active_group, actions)
        self.totals = TotalsSection(active_group, area_totals, actions)
        self.check = CheckSection(display, active_group, assessment, actions)
        self._exporting = QWidget()
        exports = controls.make_action_row(
            actions, {"export_pdf": "Report…", "map_polygons": "Polygons…", "map_raster": "COG…"}
        )
        self._exporting.setLayout(controls.make_column(controls.make_label("4  Hand it on", role="heading"), exports))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(8, 6, 8, 4)
        layout.setSpacing(8)
        for section in (self.teaching, self.totals, self.check, self._exporting):
            layout.addWidget(section)
        layout.addStretch()
        display.changed.connect(self._follow_display)

    def _follow_display(self) -> None:
        for section in (self.teaching, self.totals, self._exporting):
            section.setVisible(not self._display.checking)

    def showEvent(self, event: QShowEvent) -> None:
        for model in self._watchers:
            model.watch(True)

    def hideEvent(self, event: QHideEvent) -> None:
        for model in self._watchers:
            model.watch(False)


class TeachSection(QWidget):
    """The group to teach, the tools that teach it, and the map's opacity."""

    def __init__(self, display: Display, active_group: ActiveGroup, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._display = display
        self._active_group = active_group
        self._listed: object = None
        self.group = controls.make_combo_box(
            "The group that is taught and checked", lambda at: active_group.choose(self.group.itemText(at))
        )
        self.group.setPlaceholderText("No group yet")
        self.opacity = controls.configure(
            QSlider(Qt.Orientation.Horizontal),
            minimum=_MIN_OPACITY_PERCENT,
            maximum=100,
            focusPolicy=Qt.FocusPolicy.NoFocus,
            toolTip="The map's opacity",
        )
        self._follow_display()
        self.opacity.valueChanged.connect(self._set_opacity)
        picking = controls.make_row(controls.make_label("1  Teach", role="heading"), self.group)
        picking.addWidget(controls.make_action_button(actions["new_map_group"], "New…"))
        picking.setStretchFactor(self.group, 1)
        self.setLayout(
            controls.make_column(
                picking,
                controls.make_action_row(actions, {"teach": "Teach (Q)", "least_sure": "Least sure (J)"}),
                controls.make_action_row(
                    actions, {"force_in": "Force in", "force_out": "Force out", "least_patch": "Least patch…"}
                ),
                controls.make_row(controls.make_action_button(actions["map"], "Show map (W)"), self.opacity),
            )
        )
        active_group.changed.connect(self._fill)
        display.changed.connect(self._follow_display)

    def _fill(self) -> None:
        active_group = self._active_group
        listed = active_group.groups, active_group.name
        if listed == self._listed:
            return
        self._listed = listed
        self.group.clear()
        for group in active_group.groups:
            self.group.addItem(controls.make_swatch(group.colour), group.name)
        if active_group.name and not active_group.group:
            self.group.addItem(active_group.name)
        self.group.setCurrentIndex(self.group.findText(active_group.name))

    def _set_opacity(self, percent: int) -> None:
        if percent != round(100 * self._display.shown.map_opacity):
            self._display.set(map_opacity=percent / 100, map=True)

    def _follow_display(self) -> None:
        self.opacity.setValue(round(100 * self._display.shown.map_opacity))


class TotalsSection(QWidget):
    """The map's areas as a chart and a table."""

    def __init__(self, active_group: ActiveGroup, area_totals: AreaTotals, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._active_group = active_group
        self._area_totals = area_totals
        self._ask_zones = actions["zones"]
        self._filled_from: Totals | None = None
        self.by = controls.make_combo_box("How the totals are divided", self._pick)
        self.by.addItems([*(f"By {breakdown}" for breakdown in BREAKDOWNS), "By zone…"])
        self.chart = BarChart(_CHART_PX)
        self.table = _make_table()
        self.note = controls.make_label(role="quiet", wrap=True)
        heading = controls.make_row(controls.make_label("2  Totals", role="heading"), self.by)
        heading.addLayout(controls.make_action_row(actions, {"copy_totals": "Copy", "save_totals": "Save…"}))
        heading.setStretchFactor(self.by, 1)
        self.setLayout(controls.make_column(heading, self.chart, self.table, self.note))
        area_totals.changed.connect(self._show)
        area_totals.counting.progressed.connect(self._show_progress)
        self._show()

    def _pick(self, at: int) -> None:
        if at < len(BREAKDOWNS):
            self._area_totals.divide_by(BREAKDOWNS[at])
        elif self._area_totals.zones and self._area_totals.by != BY_ZONE:
            self._area_totals.divide_by(BY_ZONE)
        else:
            self._show()
            self._ask_zones.trigger()

    def _show(self) -> None:
        area_totals = self._area_totals
        totals = area_totals.totals
        self.by.setCurrentIndex((*BREAKDOWNS, BY_ZONE).index(area_totals.by))
        self.note.setText(self._note_text())
        self.table.setEnabled(area_totals.counted)
        for widget in (self.chart, self.table):
            widget.setVisible(totals is not None)
        if totals and totals is not self._filled_from:
            table = build_totals_table(totals)
            self._fill_table(table)
            self.chart.plot(self._build_bars(table, totals))
        self._filled_from = totals

    def _note_text(self) -> str:
        area_totals = self._area_totals
        if area_totals.counted and (totals := area_totals.totals):
            seen, not_seen = map(totals.unit.format, (totals.seen, totals.not_seen))
            text = f"Seen: {seen}. Not seen: {not_seen}." if totals.not_seen.px else f"All {seen} were seen."
            return text + " Some ground is in several lines, and counts once in the total." * totals.repeats_ground
        return "Counting…" if area_totals.busy else "Label a cue or teach a spot, and its group gets a map and an area."

    def _show_progress(self, _: str, fraction: float) -> None:
        if self._area_totals.counting.busy and not self._area_totals.exact:
            self.note.setText(f"Counting every pixel… {fraction:.0%}")

    def _fill_table(self, table: TotalsTable) -> None:
        headings, *lines = table.cells()
        self.table.setRowCount(len(lines))
        self.table.setColumnCount(len(headings))
        for column, heading in enumerate(headings):
            self.table.setHorizontalHeaderItem(column, _make_item(heading, column))
            for row, line in enumerate(lines):
                self.table.setItem(row, column, _make_item(line[column], column))
        scroll_bar_lines = len(headings) > _COLUMNS_THAT_FIT
        lines_px = _LINE_PX * (min(len(lines), _MAX_LINES) + scroll_bar_lines)
        self.table.setFixedHeight(self.table.horizontalHeader().sizeHint().height() + lines_px + 2)

    def _build_bars(self, table: TotalsTable, totals: Totals) -> list[Bar]:
        colours = {group.name: group.colour for group in self._active_group.groups}
        bars = []
        for name, rows, _ in table.lines:
            parts = [(table.unit.convert(row.area), colours.get(row.group, QUIET.name())) for row in rows]
            whole = Area(sum(row.area_px for row in rows), sum(row.area_m2 or 0 for row in rows))
            bars.append(Bar(name, "not seen" if all(row.unknown for row in rows) else table.number(whole), parts))
        return bars


def _make_table() -> QTableWidget:
    table = controls.configure(QTableWidget(), showGrid=False, wordWrap=False, focusPolicy=Qt.FocusPolicy.NoFocus)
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


def _make_item(text: str, column: int) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    side = Qt.AlignmentFlag.AlignRight if column else Qt.AlignmentFlag.AlignLeft
    item.setTextAlignment(side | Qt.AlignmentFlag.AlignVCenter)
    item.setToolTip(controls.escape_tooltip(text))
    return item


class CheckSection(QWidget):
    """The question of the check, and the estimate so far."""

    def __init__(
        self,
        display: Display,
        active_group: ActiveGroup,
        assessment: AccuracyAssessment,
        actions: Mapping[str, QAction],
    ) -> None:
        super().__init__()
        self._display = display
        self._active_group = active_group
        self._assessment = assessment
        self.question = controls.make_label(role="title", wrap=True)
        self.area = controls.make_label(role="heading", wrap=True)
        self.details = controls.make_label(role="quiet", wrap=True)
        self.details.setToolTip(
            "User's accuracy is the share of the mapped area that is truly the group.\n"
            "Producer's accuracy is the share of the true area that is mapped."
        )
        self.warning = controls.make_label(role="problem", wrap=True)
        self._asking = QWidget()
        answers = controls.make_action_row(
            actions, {"check_yes": "Yes (Y)", "check_no": "No (N)", "check_cannot_tell": "Cannot tell (Z)"}
        )
        self._asking.setLayout(
            controls.make_column(self.question, answers, controls.make_label(_GUIDE, role="quiet", wrap=True))
        )
        self.toggle = controls.make_action_button(actions["check"], "")
        self.extend = controls.make_action_button(actions["check_extend"], "Extend the check")
        heading = controls.make_row(controls.make_label("3  How sure", role="heading"), self.toggle)
        self.setLayout(controls.make_column(heading, self._asking, self.area, self.details, self.warning, self.extend))
        assessment.asking.connect(self._show)
        for source in (display, active_group, assessment):
            source.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        assessment = self._assessment
        estimate = assessment.estimate
        checking = self._display.checking
        acquisitions = self._display.project.site().survey.acquisitions if self._display.project else ()
        self._asking.setVisible(checking)
        if (spot := assessment.asked) and acquisitions:
            self.question.setText(_question_text(spot, assessment.checked + 1, self._active_group.name, acquisitions))
        self.toggle.setText("Stop" if checking else "Go on checking" if assessment.checked else "Check this map")
        given = estimate if estimate and not estimate.to_confirm and acquisitions else None
        self.area.setText(_area_line(given) if given else "")
        if given:
            self.details.setText(_accuracy_lines(given))
        elif estimate:
            self.details.setText(_LOOK_AGAIN)
        else:
            self.details.setText(assessment.obstacle or _INVITATION)
        self.warning.setText(_warning_text(given, acquisitions) if given else "")
        self.extend.setVisible(bool(given and not given.whole and not checking))
        for label in (self.area, self.warning):
            label.setVisible(bool(label.text()))


def _area_line(estimate: Estimate) -> str:
    unit = choose_unit(*estimate.interval)
    low, high = map(unit.format_number, estimate.interval)
    return f"{unit.format(estimate.area)}  (95%: {low} to {high})"


def _accuracy_lines(estimate: Estimate) -> str:
    users, producers = (
        format_share_range(*interval) if interval else "not known yet"
        for interval in (estimate.users_interval, estimate.producers_interval)
    )
    undecided = f", {estimate.undecided:,} undecided" if estimate.undecided else ""
    return f"From {estimate.checked:,} spots{undecided}. User's accuracy {users}, producer's {producers}."


def _warning_text(estimate: Estimate, acquisitions: Sequence[Acquisition]) -> str:
    text = []
    if not estimate.all_dates:
        text.append(
            f"This is for {acquisitions[estimate.dates[0]].title} to {acquisitions[estimate.dates[1]].title} only."
        )
    if estimate.unchecked.px:
        text.append(f"{estimate.unchecked} have been seen since the sample was drawn, and widen the interval.")
    return " ".join(text or [_TAUGHT_SINCE] * estimate.taught_since)


def _question_text(spot: SampleSpot, number: int, group: str, acquisitions: Sequence[Acquisition]) -> str:
    opening = "Look again" if spot.answered else f"Spot {number:,}"
    since, until = (acquisitions[at].title for at in spot.dates)
    if spot.dates[0]:
        return f"{opening}: did it first become {group} after {since}, and by {until}?"
    if len(acquisitions) == 2:
        return f"{opening}: is it {group}?"
    return f"{opening}: did it become {group} at any time up to {until}?"
