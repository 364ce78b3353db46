"""The rows of the queue: each cue with its chips, and one row that stands for the cues that are folded away."""

from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QRectF, Qt
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPainterPath
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView, QWidget

from terrablink.project import Cue, Project
from terrablink.ui.models.session import Session
from terrablink.ui.review.cue_chips import paint_cue_chips
from terrablink.ui.widgets import controls, painting
from terrablink.ui.widgets.theme import ACCENT, LINE, QUIET, RAISED, TEXT
from terrablink.units import format_area, format_count

ROW_PX = 68
_CHIP_PX = 58
_PADDING_PX = (ROW_PX - _CHIP_PX) / 2
_CORNER_PX = 4
_LINE_PX = 15
_ROWS_AHEAD = 3


class _QueueModel(QAbstractListModel):
    """It gives only the number of rows. The delegate reads each cue from the session as it paints."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self._session = session
        self._count = 0
        self.fold: int | None = None
        """The row that stands for all the cues from there on. None if every cue has a row."""

    def rowCount(self, parent: controls.ModelIndex | None = None) -> int:
        return self._count

    def data(self, index: controls.ModelIndex, role: int = 0) -> Any:
        if index.row() == self.fold and role == Qt.ItemDataRole.ToolTipRole:
            return "These do not stand out. Going on past the last cue shows them too"
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return self.describe_fold() if index.row() == self.fold else f"Cue {index.row() + 1}"
        return None

    def describe_fold(self) -> str:
        count = self._session.count - (self.fold or 0)
        return f"Show {format_count(count, 'more cue' if self.fold else 'weaker cue')}"

    def follow(self) -> None:
        """Rows are only added or removed at the end, so the list does not scroll."""
        session = self._session
        self.fold = None if session.listing else session.ordering.find_fold(session.listed, session.chosen)
        count = session.count if self.fold is None else self.fold + 1
        if count < self._count:
            self.beginRemoveRows(QModelIndex(), count, self._count - 1)
            self._count = count
            self.endRemoveRows()
        elif count > self._count:
            self.beginInsertRows(QModelIndex(), self._count, count - 1)
            self._count = count
            self.endInsertRows()


class QueueView(QTableView):
    """A click selects one cue, Ctrl adds or removes one, and Shift takes all from the one clicked before."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._anchor = ""
        self.rows = _QueueModel(session, self)
        controls.configure(self, showGrid=False, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.setModel(self.rows)
        self.setItemDelegate(_RowDelegate(session, self.rows))
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().setDefaultSectionSize(ROW_PX)
        self.horizontalHeader().hide()
        self.verticalHeader().hide()
        self.viewport().setAutoFillBackground(False)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_Hover)
        session.changed.connect(self._show)
        session.picks.changed.connect(self._show)
        session.selection_changed.connect(self._show_selection)

    def _show(self) -> None:
        self.rows.follow()
        self.viewport().update()

    def _show_selection(self) -> None:
        self._show()
        if (position := self._session.position) is not None:
            if self._session.listing:  # which goes down the list, where the queue stays at its top
                self.scrollTo(self.rows.index(min(position + _ROWS_AHEAD, self.rows.rowCount() - 1)))
            self.scrollTo(self.rows.index(position))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        session = self._session
        row = self.indexAt(event.position().toPoint()).row()
        if row == self.rows.fold:
            session.ordering.unfolded = True
            self._show()
            return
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


class _RowDelegate(QStyledItemDelegate):
    def __init__(self, session: Session, rows: _QueueModel) -> None:
        super().__init__(rows)
        self._session, self._rows = session, rows

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: controls.ModelIndex) -> None:
        session = self._session
        if session.project is None or index.row() >= session.count:
            return
        place = QRectF(option.rect).adjusted(0, 1, 0, -1)
        is_pointed_at = bool(option.state & QStyle.StateFlag.State_MouseOver)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if index.row() == self._rows.fold:
            self._paint_fold(painter, place, is_pointed_at=is_pointed_at)
        else:
            self._paint_cue(painter, place, session.project, index.row(), is_pointed_at=is_pointed_at)
        painter.restore()

    def _paint_fold(self, painter: QPainter, place: QRectF, *, is_pointed_at: bool) -> None:
        button = place.adjusted(_PADDING_PX, _PADDING_PX, -_PADDING_PX, -place.height() / 2 + _PADDING_PX)
        painter.fillPath(_round_corners(button), LINE if is_pointed_at else RAISED)
        painter.setPen(TEXT)
        painter.drawText(button, Qt.AlignmentFlag.AlignCenter, self._rows.describe_fold())

    def _paint_cue(self, painter: QPainter, place: QRectF, project: Project, row: int, *, is_pointed_at: bool) -> None:
        session = self._session
        cue = project.cue(session.id_at(row))
        if cue.id in session.picks or cue.id == session.selected:
            painter.fillPath(_round_corners(place), ACCENT.darker(320))
        elif is_pointed_at:
            painter.fillPath(_round_corners(place), RAISED)
        chips = QRectF(place.left() + _PADDING_PX, place.center().y() - _CHIP_PX / 2, 2 * _CHIP_PX + 2, _CHIP_PX)
        paint_cue_chips(painter, chips, session, cue.id)
        painter.setPen(LINE)  # where a chip reaches past the scene it is dark, and would seem smaller without a frame
        for left in (chips.left(), chips.right() - _CHIP_PX):
            painter.drawRect(QRectF(left + 0.5, chips.top() + 0.5, _CHIP_PX - 1, _CHIP_PX - 1))

        lines = self._describe(project, cue)
        left, top = chips.right() + 2 * _PADDING_PX, place.center().y() - len(lines) * _LINE_PX / 2
        for at, (text, colour) in enumerate(lines):
            line = QRectF(left, top + at * _LINE_PX, place.right() - left - 2, _LINE_PX)
            painting.paint_text(painter, line, text, colour)

    def _describe(self, project: Project, cue: Cue) -> list[tuple[str, QColor]]:
        """The lines beside a cue's chips: its status, its site, its area, its date in a series, and its group."""
        area = format_area(cue.area_m2, cue.area_px)
        acquisitions = project.site(cue.site).survey.acquisitions
        titles = [one.title for one in acquisitions if one.id == cue.after_frame and len(acquisitions) > 2]
        dates = [title.removesuffix(" (simulated)") for title in titles]  # the view says so, and a row has no room
        group, labelled, set_aside, _ = project.standing(cue.id)
        if self._session.listing and labelled:
            status = "rejected" if group and group.interest == "ignore" else "confirmed"
        else:
            status = _describe_origin(cue)
        lines = [(status.capitalize(), TEXT)]
        if self._session.several_sites and cue.origin != "example":
            lines += [(cue.site, QUIET), (", ".join([area, *dates]), QUIET)]
        else:
            lines += [(text, QUIET) for text in (area, *dates)]
        if set_aside:
            lines.append(("Set aside", QUIET))
        elif group:
            lines.append((group.name if labelled else f"{group.name}?", QColor(group.colour)))
        return lines


def _describe_origin(cue: Cue) -> str:
    if cue.origin == "imported":
        return f"change {cue.score:.1f}" if cue.score else "not seen"
    if cue.origin in ("detected", "compared"):
        return f"score {cue.score:.1f}"
    return "proposed" if cue.origin == "segmented" and cue.proposed_as else cue.origin


def _round_corners(place: QRectF) -> QPainterPath:
    path = QPainterPath()
    path.addRoundedRect(place, _CORNER_PX, _CORNER_PX)
    return path
