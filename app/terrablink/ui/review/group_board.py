"""The group board: a row for each group, with its examples, recommendations and doubtful members."""

from collections.abc import Iterator
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QScrollArea, QStackedWidget, QWidget

from terrablink.project import BoardRow, Group
from terrablink.ui.models.session import Session
from terrablink.ui.review.cue_chips import paint_cue_chips
from terrablink.ui.review.group_audit import GroupAudit
from terrablink.ui.review.group_menus import GroupMenus
from terrablink.ui.widgets import controls, painting
from terrablink.ui.widgets.theme import ACCENT, LINE, QUIET, RAISED, TEXT

ROW_PX = 84
_HEAD_PX = 250
_TITLES_PX = 24
_MARGIN_PX = 12
_TEXT_LEFT_PX = 30
_SWATCH_PX = 10
_BUTTON_PX = 22
_GAP = 12
_CHIP_W = 146
_CHIP_H = 72
_PITCH = 152
_DRAG_PX = 6  # a press that moves further than this is a drag
_SCROLL_EDGE_PX = 8
_SCROLL_STEP_PX = 10
_RECOMMENDED = 1
_BUTTON_TEXTS = {"audit": "Audit", "accept": "Accept", "menu": "…"}
_TIPS = {
    "audit": "Show every label of this group, with those that look out of place first",
    "accept": "Label the recommended cues in this row",
    "menu": "Rename, recolour, merge or delete the group, or set its interest",
    "chip": "Click to look. Drag to a row to label. Double-click to start a group. Ctrl-click to select several.",
}


@dataclass(frozen=True)
class HitArea:
    """A rectangle of the board that takes clicks."""

    kind: str  # chip, audit, accept or menu
    place: QRectF
    line: int
    cue_id: str = ""
    section: int = 0


class GroupBoard(QWidget):
    """Rows of chips that can be dragged from one group to another. The first row holds what no group has claimed."""

    def __init__(self, session: Session, group_menus: GroupMenus) -> None:
        super().__init__()
        self._session = session
        self._group_menus = group_menus
        self._rows: dict[int, BoardRow] = {}
        self._order: list[Group | None] | None = None
        self._pressed: tuple[HitArea, QPointF] | None = None
        self._dragged_to: QPointF | None = None
        self._edge_scroll = QTimer(self, interval=30)
        self._edge_scroll.timeout.connect(self._scroll_with_drag)
        self._scroller = controls.configure(QScrollArea(), widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus)
        self._scroller.setWidget(self)
        self.audit = GroupAudit(session, group_menus)
        self.area = QStackedWidget()
        """What the window lays out: the rows, or an audit in their place."""
        self.area.addWidget(self._scroller)
        self.area.addWidget(self.audit)
        self.audit.closed.connect(lambda: self.area.setCurrentWidget(self._scroller))
        self.area.setMinimumHeight(_TITLES_PX + ROW_PX + 4)
        self.setMouseTracking(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        session.changed.connect(self._refresh)
        session.selection_changed.connect(self._repaint)
        session.picks.changed.connect(self._repaint)

    def show_audit(self, group: Group | None) -> None:
        """Of one group, or with None of all."""
        self.area.setCurrentWidget(self.audit)
        self.audit.start(group)

    @property
    def _groups(self) -> list[Group | None]:
        """While features wait, their grades come first, since the other groups' rows are empty then."""
        if self._order is None and (project := self._session.project):
            state = project.grading(refresh=False)
            grades = {count.group.key for count in state.counts} if state and state.waiting else set()
            self._order = [None, *sorted(self._session.groups, key=lambda group: group.key not in grades)]
        return self._order or []

    def _refresh(self) -> None:
        self._rows.clear()
        self._order = None
        self.setMinimumHeight(_TITLES_PX + ROW_PX * (len(self._session.groups) + 1))
        self.update()

    def _repaint(self) -> None:
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._rows.clear()

    def _slots(self) -> tuple[int, int, int]:
        """How many examples, recommendations and doubtful members fit."""
        total = max(3, (self.width() - _HEAD_PX - 2 * _GAP) // _PITCH)
        side = max(1, (total + 1) // 4)
        return side, total - 2 * side, side

    def _section_left(self, section: int) -> float:
        return _HEAD_PX + sum(self._slots()[:section]) * _PITCH + section * _GAP

    def row(self, line: int) -> BoardRow:
        assert self._session.project
        if line not in self._rows:
            count = self._slots()[1] if line else sum(self._slots()[1:])
            self._rows[line] = self._session.project.board_row(self._groups[line], count)
        return self._rows[line]

    def hit_areas(self, line: int) -> Iterator[HitArea]:
        assert self._session.project
        row = self.row(line)
        top = _TITLES_PX + line * ROW_PX
        slots = self._slots()
        shown = [row.examples, row.recommended, row.doubtful]
        if row.group:
            offered = {"audit": row.labelled, "accept": row.recommended}
            yield from self._place_buttons([kind for kind, has_cues in offered.items() if has_cues], line, top + 54)
        else:
            shown = [[], row.recommended, row.recommended[slots[1] :]]
        for section, (members, count) in enumerate(zip(shown, slots, strict=True)):
            for at, member in enumerate(members[:count]):
                place = QRectF(self._section_left(section) + at * _PITCH, top + 6, _CHIP_W, _CHIP_H)
                yield HitArea("chip", place, line, member, section if row.group else -1)

    def _place_buttons(self, kinds: list[str], line: int, top: float) -> Iterator[HitArea]:
        """Those of these kinds from the left, and the menu's at the right."""
        yield HitArea("menu", QRectF(_HEAD_PX - _MARGIN_PX - 30, top, 30, _BUTTON_PX), line)
        left = _TEXT_LEFT_PX
        for kind in kinds:
            width = self.fontMetrics().horizontalAdvance(_BUTTON_TEXTS[kind]) + 18
            yield HitArea(kind, QRectF(left, top, width, _BUTTON_PX), line)
            left += width + 6

    def _line_at(self, point: QPointF) -> int | None:
        line = int((point.y() - _TITLES_PX) // ROW_PX)
        return line if 0 <= line < len(self._groups) and self.visibleRegion().contains(point.toPoint()) else None

    def _hit_at(self, point: QPointF) -> HitArea | None:
        line = self._line_at(point)
        return None if line is None else next((hit for hit in self.hit_areas(line) if hit.place.contains(point)), None)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._session.project:
            return
        with QPainter(self) as painter:
            hint = "Drag chips between rows" if len(self._groups) > 1 else "Double-click a chip to start a group"
            painting.paint_text(painter, QRectF(_MARGIN_PX, 0, _HEAD_PX - _MARGIN_PX, _TITLES_PX), hint, QUIET)
            first, last = (max(0, (y - _TITLES_PX) // ROW_PX) for y in (event.rect().top(), event.rect().bottom()))
            for section, title in enumerate(("Labelled", "Recommended", "Doubtful") if len(self._groups) > 1 else ()):
                painting.paint_text(painter, QRectF(self._section_left(section), 0, _PITCH, _TITLES_PX), title, QUIET)
            for line in range(first, min(last + 1, len(self._groups))):
                self._paint_row(painter, line)
            if self._dragged_to and self._pressed:
                painter.setOpacity(0.85)
                ghost = QRectF(self._dragged_to.x() - _CHIP_W / 2, self._dragged_to.y() - _CHIP_H / 2, _CHIP_W, _CHIP_H)
                paint_cue_chips(painter, ghost, self._session, self._pressed[0].cue_id)

    def _paint_row(self, painter: QPainter, line: int) -> None:
        top = _TITLES_PX + line * ROW_PX
        if self._dragged_to and self._line_at(self._dragged_to) == line:
            painter.fillRect(QRectF(0, top, self.width(), ROW_PX), RAISED.lighter(130))
        painter.fillRect(QRectF(0, top, self.width(), 1), RAISED)
        self._paint_head(painter, self.row(line), top)
        for hit in self.hit_areas(line):
            if hit.kind == "chip":
                self._paint_chip(painter, hit)
            else:
                _paint_plate(painter, hit.place, RAISED)
                painter.setPen(TEXT)
                painter.drawText(hit.place, Qt.AlignmentFlag.AlignCenter, _BUTTON_TEXTS[hit.kind])

    def _paint_head(self, painter: QPainter, row: BoardRow, top: float) -> None:
        assert self._session.project
        if row.group:
            number = self._session.keys.number_of(row.group)
            title = f"{number}  {row.group.name}" if number else row.group.name
            facts = f"{row.labelled:,} labelled, {row.claimed:,} more"
        else:
            title = "Unclaimed"
            facts = f"{row.claimed:,} {'features' if row.of_features else 'cues'} like no group"
        if not row.of_features and self._session.project.count_unlisted():
            facts += " (listed)"
        swatch = QRectF(_MARGIN_PX, top + 13, _SWATCH_PX, _SWATCH_PX)
        _paint_plate(painter, swatch, QColor(row.group.colour) if row.group else LINE)
        line = QRectF(_TEXT_LEFT_PX, top + 9, _HEAD_PX - _TEXT_LEFT_PX - _MARGIN_PX, 18)
        interest = row.group.interest if row.group and row.group.interest != "neutral" else ""
        interest_px = painter.fontMetrics().horizontalAdvance(interest) + 2
        painting.paint_text(painter, line.adjusted(0, 0, -interest_px - 6, 0), title)
        painting.paint_text(painter, line.adjusted(line.width() - interest_px, 0, 0, 0), interest, QUIET)
        painting.paint_text(painter, line.translated(0, 20), facts, QUIET)

    def _paint_chip(self, painter: QPainter, hit: HitArea) -> None:
        paint_cue_chips(painter, hit.place, self._session, hit.cue_id, marked=True)
        if hit.cue_id in self._session.picks or hit.cue_id == self._session.selected:
            painter.setPen(QPen(ACCENT, 3))
            painter.drawRect(hit.place.adjusted(-2, -2, 1, 1))

    def _follow_cursor(self, at: QPointF) -> None:
        """Not in an override of `event`: PySide can crash on an exception that is raised inside one."""
        hit = self._hit_at(at)
        self.setToolTip(_TIPS[hit.kind] if hit else "")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        hit = self._hit_at(event.position())
        line = self._line_at(event.position())
        self._pressed = None
        group = self._groups[line] if line else None
        where = event.globalPosition().toPoint()
        if hit and hit.kind == "chip":
            self._press_chip(hit, event)
        elif hit and hit.kind == "audit":
            self.show_audit(group)
        elif hit and hit.kind == "accept" and group:
            recommended = [chip.cue_id for chip in self.hit_areas(hit.line) if chip.section == _RECOMMENDED]
            self._group_menus.assign(recommended, group)
        elif group and (hit or event.button() == Qt.MouseButton.RightButton):
            self._group_menus.group_menu(group).popup(where)
        else:
            self._session.picks.clear()
        self.update()

    def _press_chip(self, hit: HitArea, event: QMouseEvent) -> None:
        several = event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier)
        if event.button() == Qt.MouseButton.RightButton:
            self._group_menus.cue_menu(self._dragged_ids(hit)).popup(event.globalPosition().toPoint())
        elif several:
            self._toggle_pick(hit.cue_id)
        else:
            self._pressed = hit, event.position()

    def _toggle_pick(self, cue_id: str) -> None:
        """The selected cue joins in only if it is on the board, or a drag would label it unseen."""
        session = self._session
        on_board = {hit.cue_id for line in list(self._rows) for hit in self.hit_areas(line)}
        if session.picks or session.selected in on_board:
            session.toggle_pick(cue_id)
        else:
            session.pick([cue_id])

    def _dragged_ids(self, hit: HitArea) -> list[str]:
        picks = self._session.picks
        return list(picks) if hit.cue_id in picks else [hit.cue_id]

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._follow_cursor(event.position())
        if self._pressed and (self._dragged_to or (event.position() - self._pressed[1]).manhattanLength() > _DRAG_PX):
            self._dragged_to = event.position()
            self._edge_scroll.start()
            self.update()

    def _scroll_with_drag(self) -> None:
        if self._dragged_to:
            bar = self._scroller.verticalScrollBar()
            y = self._dragged_to.y() - bar.value()
            before = bar.value()
            if y < _SCROLL_EDGE_PX:
                bar.setValue(before - _SCROLL_STEP_PX)
            elif y > self._scroller.viewport().height() - _SCROLL_EDGE_PX:
                bar.setValue(before + _SCROLL_STEP_PX)
            self._dragged_to += QPointF(0, bar.value() - before)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed = self._pressed
        dragged = self._dragged_to
        line = self._line_at(event.position())
        self._pressed = self._dragged_to = None
        self._edge_scroll.stop()
        if pressed and dragged and line is not None:
            self._group_menus.assign(self._dragged_ids(pressed[0]), self._groups[line])
        elif pressed and not dragged:
            self._group_menus.fly_to(pressed[0].cue_id)
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        hit = self._hit_at(event.position())
        line = self._line_at(event.position())
        if hit and hit.kind == "chip":
            self._group_menus.new_group([hit.cue_id])
        elif not hit and line and (group := self._groups[line]) and event.position().x() < _HEAD_PX:
            self._group_menus.rename(group)


def _paint_plate(painter: QPainter, place: QRectF, colour: QColor) -> None:
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawRoundedRect(place, 3, 3)
    painter.restore()
