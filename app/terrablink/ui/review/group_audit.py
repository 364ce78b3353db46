"""The board's audit: every label of a group, with those that look out of place first."""

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QHideEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QWidget

from terrablink.project import AuditedLabel, Group
from terrablink.ui.models.session import Session
from terrablink.ui.review.chip_grid import ChipGrid
from terrablink.ui.review.cue_chips import paint_cue_chips
from terrablink.ui.review.group_menus import GroupMenus
from terrablink.ui.widgets import controls, painting
from terrablink.ui.widgets.theme import ACCENT, PROBLEM, QUIET
from terrablink.units import format_count

_CELL = QSize(160, 116)
_CHIPS = QSize(146, 72)
_LINE_PX = 16


class GroupAudit(QWidget):
    """The order is set when it opens, so that nothing moves under the cursor. The marks follow every label."""

    closed = Signal()

    def __init__(self, session: Session, group_menus: GroupMenus) -> None:
        super().__init__()
        self._session, self._group_menus = session, group_menus
        self._key: str | None = None
        """Of the group. None audits them all."""
        self._order: dict[str, None] = {}
        """The id of each that has been a member since it opened, so that an undo puts one back in its place."""
        self._anchor = ""
        self._version = -1
        self.members: list[AuditedLabel] = []
        self.group = controls.make_combo_box("The group whose labels are shown", self._choose_group, 18)
        self.summary = controls.make_label(role="quiet")
        self.take_advice = controls.make_button(
            "", "Move them to the group that they look more like", self._take_advice
        )
        self.relabel = controls.make_button("Move to…", "Or press a group's number", self._offer_groups)
        self.unlabel = controls.make_button("Unlabel", "Return them to the queue (U)", lambda: self._assign(None))
        self.back = controls.make_button("Back to the board", "Show all groups' rows", self.closed.emit)
        self.grid = ChipGrid(_CELL, self._paint_cell, self._explain)
        self._lay_out()
        self.grid.cell_pressed.connect(self._follow_press)
        session.changed.connect(self._follow_labels)
        session.loaded.connect(self.closed)
        session.selection_changed.connect(self._follow_selection)
        session.picks.changed.connect(self._show_choice)
        session.route.sources.append(self._list_route)

    def _lay_out(self) -> None:
        buttons = self.take_advice, self.relabel, self.unlabel, self.back
        for button in buttons:
            button.setProperty("role", "compact")
        heading = controls.make_row(self.group, self.summary, None, *buttons)
        heading.setContentsMargins(8, 0, 8, 0)
        heading.setSpacing(10)
        layout = controls.make_column(heading, self.grid)
        layout.setContentsMargins(4, 6, 4, 0)
        self.setLayout(layout)

    def start(self, group: Group | None) -> None:
        """List a group's labels, or with None all labels, and fly to the first."""
        self._key, self._order = group.key if group else None, {}
        self._read()
        self.grid.scrollToTop()
        if self.members:
            self._look_at(0)

    def _choose_group(self, at: int) -> None:
        self.start(self._session.groups[at - 1] if at else None)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self.closed.emit()

    def _follow_labels(self) -> None:
        if self.isVisible() and (project := self._session.project) and project.version != self._version:
            self._read()

    def _read(self) -> None:
        project, groups = self._session.project, self._session.groups
        group = next((one for one in groups if one.key == self._key), None)
        if not (project and groups) or (self._key and not group):
            self.closed.emit()
            return
        audited = {one.cue_id: one for one in project.audit(group.name if group else None)}
        self._version = project.version
        self._order = dict.fromkeys([*(one for one in audited if one not in self._order), *self._order])
        self.members = [audited[one] for one in self._order if one in audited]
        self.grid.fill([one.cue_id for one in self.members])
        self.group.clear()
        self.group.addItem("All groups")
        for one in groups:
            self.group.addItem(controls.make_swatch(one.colour), one.name)
        self.group.setCurrentIndex(1 + groups.index(group) if group else 0)
        self._show_choice()

    def list_shown(self) -> list[str]:
        """The ids of its members, or none while it is closed."""
        return [one.cue_id for one in self.members] if self.isVisible() else []

    def _list_route(self) -> list[str]:
        """The selected cue stays on it though it has just left the group, so that Down goes on from there."""
        if not self.isVisible():
            return []
        present = {self._session.selected, *self.list_shown()}
        return [one for one in self._order if one in present]

    # The selection

    @property
    def _chosen(self) -> list[AuditedLabel]:
        ids = set(self._session.chosen)
        return [one for one in self.members if one.cue_id in ids]

    @property
    def _chosen_ids(self) -> list[str]:
        return [one.cue_id for one in self._chosen]

    def _find(self, cue_id: str | None) -> int | None:
        return next((at for at, one in enumerate(self.members) if one.cue_id == cue_id), None)

    def _follow_press(self, at: int, event: QMouseEvent) -> None:
        session, cue_id = self._session, self.members[at].cue_id
        start = self._find(self._anchor if session.picks else session.selected)
        if event.button() == Qt.MouseButton.RightButton:
            if cue_id not in session.chosen:
                self._look_at(at)
            self._group_menus.cue_menu(self._chosen_ids).popup(event.globalPosition().toPoint())
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier and start is not None:
            self._anchor = self.members[start].cue_id
            session.pick(one.cue_id for one in self.members[min(start, at) : max(start, at) + 1])
        elif event.modifiers() & Qt.KeyboardModifier.ControlModifier and self._chosen:
            self._anchor = cue_id
            session.toggle_pick(cue_id)
        else:
            self._look_at(at)

    def _look_at(self, at: int) -> None:
        self._anchor = self.members[at].cue_id
        self._group_menus.fly_to(self._anchor)

    def _follow_selection(self) -> None:
        if self.isVisible() and (at := self._find(self._session.selected)) is not None:
            self.grid.scroll_to(at)
        self._show_choice()

    def _show_choice(self) -> None:
        if not self.isVisible():
            return
        chosen = self._chosen
        misfits = sum(bool(one.looks_like) for one in self.members)
        facts = [format_count(len(self.members), "label")]
        facts += [f"{misfits:,} {'looks' if misfits == 1 else 'look'} out of place"] if misfits else []
        facts += [f"{len(chosen):,} selected"] if len(chosen) > 1 else []
        self.summary.setText(" · ".join(facts))
        advised = self._find_advised()
        self.take_advice.setVisible(advised is not None)
        if advised:
            name = self.fontMetrics().elidedText(advised.name, Qt.TextElideMode.ElideRight, _CELL.width())
            self.take_advice.setText(f"Move to {controls.escape_menu_text(name)}")
        for button in (self.relabel, self.unlabel):
            button.setVisible(bool(chosen))
        self.grid.viewport().update()

    def _find_advised(self) -> Group | None:
        """The group that all of the chosen look more like."""
        rivals = {one.looks_like for one in self._chosen}
        return rivals.pop() if len(rivals) == 1 else None

    def _take_advice(self) -> None:
        if advised := self._find_advised():
            self._assign(advised)

    def _assign(self, group: Group | None) -> None:
        self._group_menus.assign(self._chosen_ids, group)

    def _offer_groups(self) -> None:
        menu = self._group_menus.cue_menu(self._chosen_ids)
        menu.popup(self.relabel.mapToGlobal(self.relabel.rect().bottomLeft()))

    # The cells

    def _explain(self, at: int) -> str:
        member = self.members[at]
        doubt = f" It looks more like {member.looks_like.name}." if member.looks_like else ""
        return f"{member.analyst} labelled it {member.group.name}.{doubt}"

    def _paint_cell(self, painter: QPainter, cell: QRectF, at: int) -> None:
        member, session = self.members[at], self._session
        chips = QRectF(cell.center().x() - _CHIPS.width() / 2, cell.top() + 5, _CHIPS.width(), _CHIPS.height())
        paint_cue_chips(painter, chips, session, member.cue_id, marked=True)
        line = QRectF(chips.left(), chips.bottom() + 5, chips.width(), _LINE_PX)
        if member.looks_like:
            painter.fillRect(QRectF(chips.left(), chips.bottom(), chips.width(), 2), PROBLEM)
            painting.paint_text(painter, line, f"Like {member.looks_like.name}", PROBLEM)
            line.translate(0, _LINE_PX)
        painting.paint_text(painter, line, member.analyst + ("" if self._key else f": {member.group.name}"), QUIET)
        if member.cue_id in session.picks or member.cue_id == session.selected:
            painter.setPen(QPen(ACCENT, 3))
            painter.drawRect(chips.adjusted(-2, -2, 1, 1))
