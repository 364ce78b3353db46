"""The queue: its cues with their chips, its orders and filter, and the plot of findings against looks."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractListModel, QModelIndex, QRectF, Qt
from PySide6.QtGui import QAction, QColor, QMouseEvent, QPainter
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTableView, QVBoxLayout, QWidget

from terrablink.project import Cue, Filter, Project
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.review.cue_chips import paint_cue_chips
from terrablink.ui.review.filter_panel import FilterPanel
from terrablink.ui.widgets import controls, painting
from terrablink.ui.widgets.plots import Plot, PlotLine
from terrablink.ui.widgets.theme import ACCENT, QUIET, RAISED, TEXT
from terrablink.units import format_area, format_count

ROW_PX = 68
_CHIP_PX = 60
_ROWS_AHEAD = 3


class OrderChoice(NamedTuple):
    """An order in which the queue can be listed."""

    method: str
    """A method of `discover`, "score", or nothing for the queue's own ranking."""
    name: str
    explanation: str


ORDERS = (
    OrderChoice("", "Best first", "Learns from each label what you want."),
    OrderChoice("score", "Strongest first", "By score alone, whatever you label."),
    OrderChoice("auto", "Rare kinds first", "Shows each kind of change early."),
    OrderChoice("highpass-kernel", "Small clumps first", "A few alike, with few others near them."),
    OrderChoice("highpass-neighbours", "Close twins first", "Cues that have a handful of look-alikes."),
    OrderChoice("highpass-svm", "Dense spots first", "Where more are alike than chance gives."),
    OrderChoice("interleave", "One of each kind", "The oddest cue of each kind in turn."),
    OrderChoice("anomaly", "Oddest first", "The least like the average cue."),
    OrderChoice("anomaly-svm", "Loneliest first", "The least like any other cues."),
    OrderChoice("random", "Random", "A fair sample of all the cues."),
)


class QueuePanel(QWidget):
    def __init__(self, session: Session, viewport: Viewport, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session = session
        self.order = controls.make_combo_box("The order of the queue", lambda at: session.set_order(ORDERS[at].method))
        for at, order in enumerate(ORDERS):
            self.order.addItem(order.name, order.method)
            self.order.setItemData(at, order.explanation, Qt.ItemDataRole.ToolTipRole)
        self.explanation = controls.make_label(role="quiet", wrap=True)
        self.filters = FilterPanel(session, viewport)
        self.filters.hide()
        self.heading = controls.make_label(role="quiet", wrap=True)
        self.back = controls.make_button("Back to the queue", "Leave these results (Esc)", session.leave_found)
        self.back.hide()
        self.cloud = _CloudCount(session, actions["bring_back_cloud"])
        self._rows = _QueueModel(session, self)
        self.view = view = controls.configure(_QueueView(session), showGrid=False, focusPolicy=Qt.FocusPolicy.NoFocus)
        view.setModel(self._rows)
        view.setItemDelegate(_CueDelegate(session, self))
        view.setSelectionMode(QTableView.SelectionMode.NoSelection)
        view.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        view.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        view.verticalHeader().setDefaultSectionSize(ROW_PX)
        view.horizontalHeader().hide()
        view.verticalHeader().hide()
        self.progress = Plot("So far:", 84)
        self.progress.setToolTip(
            "Findings and kinds against looks. When both have levelled off, little is left to find."
        )
        self._layout = layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 6, 4, 2)
        layout.setSpacing(4)
        buttons = [controls.make_tool_button(actions[name]) for name in ("lasso", "accept_confident", "filter")]
        self._ordering = QWidget()
        self._ordering.setLayout(controls.make_column(controls.make_row(self.order, *buttons), self.explanation))
        for widget in (self._ordering, self.filters, self.heading, self.back, self.cloud, view, self.progress):
            layout.addWidget(widget)
        self.setMinimumWidth(250)
        session.changed.connect(self._show)
        session.picks.changed.connect(self._show)
        session.selection_changed.connect(self._show_selection)

    def add_heading(self, heading: QWidget) -> None:
        """Take in what heads the list of objects. The queue's own headings hide while objects are listed."""
        self._layout.insertWidget(0, heading)

    def _show(self) -> None:
        session = self._session
        self._rows.follow()
        self.view.viewport().update()
        self.back.setVisible(session.filter.ids is not None)
        for widget in (self._ordering, self.heading):
            widget.setVisible(not session.listing)
        if session.listing:
            self.progress.hide()
        else:
            self._show_queue()

    def _show_queue(self) -> None:
        session = self._session
        project = self._session.project
        self.order.setCurrentIndex(self.order.findData(session.order))
        self.explanation.setText(ORDERS[self.order.currentIndex()].explanation)
        findings, kinds = project.yield_curve() if project else ([0], [0])
        looks = range(len(findings))
        self.progress.setVisible(len(looks) > 1)
        lines = [
            PlotLine(f"findings {findings[-1]}", "#ffb020", looks, findings),
            PlotLine(f"kinds {kinds[-1]}", "#4aa8ff", looks, kinds),
        ]
        self.progress.plot(lines, [(0, "0"), (looks[-1], format_count(looks[-1], "look"))])
        text = self._count_text()
        if session.budget:
            left = session.budget - looks[-1]
            text += f" · {left} looks left" if left > 0 else " · the budget of looks is spent"
        self.heading.setText(text)

    def _count_text(self) -> str:
        session = self._session
        project = session.project
        if project is None:
            return "No cues yet."
        if session.picks:
            return f"{session.count_cues(list(session.picks))} selected"
        if session.filter.labelled:
            return f"{session.count:,} labelled cues"
        if session.filter.ids is not None:
            return f"{session.count:,} {session.found_as}"
        if not len(project.all_cues()):
            one_date = all(len(site.survey.acquisitions) < 2 for site in project.sites())
            return "One image has no changes. Add a date." if one_date else "Nothing changed."
        waiting = project.count_waiting()
        if session.count == waiting:
            return f"{waiting:,} cues waiting"
        if session.filter == Filter(imported=True):
            return f"{format_count(session.count, 'feature')} waiting"
        if session.filter == Filter():
            return f"The best {session.count:,} of {waiting:,} waiting cues. One site's queue has all of its own."
        if session.filter == Filter(site=session.filter.site):
            return f"{session.count:,} of {waiting:,} cues, at {session.filter.site}"
        return f"{session.count:,} of {waiting:,} cues, filtered"

    def _show_selection(self) -> None:
        if (position := self._session.position) is not None:
            if self._session.listing:  # which goes down the list, where the queue stays at its top
                self.view.scrollTo(self._rows.index(min(position + _ROWS_AHEAD, self._rows.rowCount() - 1)))
            self.view.scrollTo(self._rows.index(position))
        self.view.viewport().update()


class _QueueModel(QAbstractListModel):
    """It gives only the number of rows. The delegate reads each cue from the session as it paints."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self._session = session
        self._count = 0

    def rowCount(self, parent: controls.ModelIndex | None = None) -> int:
        return self._count

    def data(self, index: controls.ModelIndex, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return f"Cue {index.row() + 1}"
        return None

    def follow(self) -> None:
        """Rows are only added or removed at the end, so the list does not scroll."""
        count = self._session.count
        if count < self._count:
            self.beginRemoveRows(QModelIndex(), count, self._count - 1)
            self._count = count
            self.endRemoveRows()
        elif count > self._count:
            self.beginInsertRows(QModelIndex(), self._count, count - 1)
            self._count = count
            self.endInsertRows()


class _CueDelegate(QStyledItemDelegate):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self._session = session

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: controls.ModelIndex) -> None:
        session = self._session
        project = session.project
        if project is None or index.row() >= session.count:
            return
        cue = project.cue(session.id_at(index.row()))
        place = QRectF(option.rect)
        if cue.id in session.picks or cue.id == session.selected:
            painter.fillRect(place, RAISED.lighter(125))
            painter.fillRect(QRectF(place.left(), place.top(), 3, place.height()), ACCENT)
        paint_cue_chips(painter, QRectF(place.left() + 7, place.top() + 4, 2 * _CHIP_PX + 2, _CHIP_PX), session, cue.id)
        left = place.left() + 2 * _CHIP_PX + 17
        width = place.width() - 2 * _CHIP_PX - 19
        for at, (text, colour) in enumerate(self._describe(project, cue, index.row() + 1)):
            painting.paint_text(painter, QRectF(left, place.top() + 3 + 15.5 * at, width, 16), text, colour)

    def _describe(self, project: Project, cue: Cue, rank: int) -> list[tuple[str, QColor]]:
        """The lines beside a cue's chips: its rank and status, its site, its area, its date in a series, its group."""
        area = format_area(cue.area_m2, cue.area_px)
        acquisitions = project.site(cue.site).survey.acquisitions
        dates = [one.title for one in acquisitions if one.id == cue.after_frame and len(acquisitions) > 2]
        group, labelled, set_aside, _ = project.standing(cue.id)
        if self._session.listing and labelled:
            status = "rejected" if group and group.interest == "ignore" else "confirmed"
        else:
            status = _describe_origin(cue)
        lines = [(f"{rank}   {status}", TEXT)]
        if self._session.several_sites and cue.origin != "example":
            lines += [(cue.site, TEXT), (", ".join([area, *dates]), QUIET)]
        else:
            lines += [(text, QUIET) for text in (area, *dates)]
        if set_aside:
            lines.append(("set aside", QUIET))
        elif group:
            lines.append((group.name if labelled else f"{group.name}?", QColor(group.colour)))
        return lines


def _describe_origin(cue: Cue) -> str:
    if cue.origin == "imported":
        return f"change {cue.score:.1f}" if cue.score else "not seen"
    if cue.origin in ("detected", "compared"):
        return f"score {cue.score:.1f}"
    return "proposed" if cue.origin == "segmented" and cue.proposed_as else cue.origin


class _QueueView(QTableView):
    """A click selects one cue, Ctrl adds or removes one, and Shift takes all from the one clicked before."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._anchor = ""

    def mousePressEvent(self, event: QMouseEvent) -> None:
        session = self._session
        row = self.indexAt(event.position().toPoint()).row()
        if not (session.listed and 0 <= row < session.count):
            return
        cue_id = session.id_at(row)
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            start = session.listed.position(self._anchor) if session.picks else session.position
            first, last = sorted((row if start is None else start, row))
            self._anchor = cue_id if start is None else session.id_at(start)
            session.pick(session.listed.take(slice(first, last + 1)))
            return
        self._anchor = cue_id
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            session.toggle_pick(cue_id)
        else:
            session.picks.clear()
            session.select(cue_id)


class _CloudCount(QWidget):
    """How many of the listed cues lie on suspected cloud, and the button that moves them."""

    def __init__(self, session: Session, action: QAction) -> None:
        super().__init__()
        self._session = session
        self.count = controls.make_label(role="quiet", wrap=True)
        self.button = controls.make_button("", action.toolTip(), action.trigger)
        row = controls.make_row(self.count, self.button)
        row.setStretch(0, 1)
        self.setLayout(row)
        self.hide()
        session.changed.connect(self._show)

    def _show(self) -> None:
        session = self._session
        in_queue = session.filter.ids is None and not (session.filter.labelled or session.listing)
        count = int(session.listed.suspected.sum()) if session.listed and in_queue else 0
        back = bool(session.project and session.project.cloud_brought_back)
        self.count.setText(f"{count:,} on suspected cloud, " + ("brought back" if back else "at the end"))
        self.button.setText("Send to end" if back else "Bring back")
        self.setVisible(count > 0)
