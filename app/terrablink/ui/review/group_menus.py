"""The menus and dialogs through which groups are made, changed and filled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QColorDialog, QDialog, QDialogButtonBox, QMenu, QWidget

from terrablink.project import INTERESTS, Group, Project, clean_name
from terrablink.ui.models.session import Session
from terrablink.ui.review.chip_grid import ChipGrid
from terrablink.ui.review.cue_chips import paint_cue_chips
from terrablink.ui.widgets import controls, dialogs
from terrablink.ui.widgets.theme import TEXT

_MAX_SHOWN = 200  # more than this would be accepted unseen
_CELL = QSize(174, 92)
_CHIPS = QSizeF(162, 80)
_LEFT_OUT_OPACITY = 0.25
_SIZE = QSize(930, 600)


class GroupMenus:
    """What the board and the Review menu can do with a group, or with several cues."""

    def __init__(self, window: QWidget, session: Session) -> None:
        self._window = window
        self._session = session

    def fly_to(self, cue_id: str) -> None:
        """An example from another project lies nowhere, so it is only selected."""
        self._session.picks.clear()
        if self._session.project and self._session.project.cue(cue_id).origin == "example":
            self._session.pick([cue_id])
        else:
            self._session.select(cue_id)

    def assign(self, ids: Sequence[str], group: Group | None) -> None:
        """Label cues without moving on. No group unlabels them."""
        session = self._session
        session.picks.clear()
        if not (project := session.project):
            return
        if group:
            session.act(lambda _: project.label(ids, group.name), f"Labelled {session.count_cues(ids)} {group.name}")
        elif labelled := [one for one in ids if project.standing(one).labelled]:
            session.act(lambda _: project.unlabel(labelled), f"Unlabelled {session.count_cues(labelled)}")

    def show_confident(self, group: Group | None) -> None:
        if self._session.project and self._session.groups:
            ConfidentDialog(self._window, self._session, self._session.project, group).open()

    def ask_group(self, title: str, chosen: Callable[[str, str | None], object], name: str = "") -> None:
        """Ask for a group's name and interest. One that exists keeps its interest."""

        def answer(text: str, interest: str) -> None:
            known = self._session.project and self._session.project.find_group(text)
            chosen(clean_name(text), None if known else interest)

        prompt = "Name the kind of change, and say whether to bring more of it (important) or less (ignore)."
        dialogs.ask_text(self._window, title, prompt, answer, name, list(INTERESTS))

    def new_group(self, ids: Sequence[str]) -> None:
        title = f"New group of {self._session.count_cues(ids)}" if len(ids) > 1 else "New group"
        self.ask_group(title, partial(self._session.label, ids))

    def rename(self, group: Group) -> None:
        def answer(text: str, _: str) -> None:
            if project := self._session.project:
                project.edit_group(group.name, name=text)
                self._session.refresh_list()

        dialogs.ask_text(self._window, "Rename group", "New name:", answer, group.name)

    def _edit(self, group: Group, **changes: Any) -> None:
        self._session.act(lambda project: project.edit_group(group.name, **changes))

    def _ask_colour(self, group: Group) -> None:
        dialog = QColorDialog(QColor(group.colour), self._window)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.colorSelected.connect(lambda colour: self._edit(group, colour=colour.name()))
        dialog.open()

    def _menu(self) -> QMenu:
        menu = QMenu(self._window)
        menu.aboutToHide.connect(menu.deleteLater)
        return menu

    def group_menu(self, group: Group, menu: QMenu | None = None) -> QMenu:
        menu, act = menu or self._menu(), self._session.act
        for interest in INTERESTS:
            action = menu.addAction(interest.capitalize(), partial(self._edit, group, interest=interest))
            action.setCheckable(True)
            action.setChecked(interest == group.interest)
        menu.addSeparator()
        menu.addAction("Accept confident predictions…", partial(self.show_confident, group))
        menu.addAction("Rename…", partial(self.rename, group))
        menu.addAction("Colour…", partial(self._ask_colour, group))
        into = menu.addMenu("Merge into")
        into.setEnabled(len(self._session.groups) > 1)
        for other in self._session.groups:
            if other != group:
                merge = partial(
                    act, partial(Project.merge_groups, group=group.name, into=other.name), f"Merged into {other.name}"
                )
                into.addAction(controls.make_swatch(other.colour), controls.escape_menu_text(other.name), merge)
        menu.addAction(
            "Delete", partial(act, lambda project: project.delete_group(group.name), f"Deleted {group.name}")
        )
        return menu

    def fill_groups_menu(self, menu: QMenu) -> None:
        for group in self._session.groups:
            self.group_menu(
                group, menu.addMenu(controls.make_swatch(group.colour), controls.escape_menu_text(group.name))
            )
        if not self._session.groups:
            menu.addAction("No groups yet").setEnabled(False)

    def cue_menu(self, ids: Sequence[str]) -> QMenu:
        menu = self._menu()
        for group in self._session.groups:
            menu.addAction(
                controls.make_swatch(group.colour),
                controls.escape_menu_text(group.name),
                lambda group=group: self.assign(ids, group),
            )
        menu.addAction("New group…", lambda: self.new_group(ids))
        menu.addAction("Unlabel", lambda: self.assign(ids, None))
        return menu


class ConfidentDialog(QDialog):
    """A group's confident predictions, to look over and accept in one step."""

    def __init__(self, window: QWidget, session: Session, project: Project, first: Group | None) -> None:
        super().__init__(window)
        self.setWindowTitle("Accept confident predictions")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session = session
        self._project = project
        self._predictions = {group.name: project.confident(group.name) for group in session.groups}
        self._shown: list[str] = []
        self._left_out: set[str] = set()
        self.group = controls.make_combo_box("The group whose predictions are shown", lambda _: self._fill(), 28)
        for group in session.groups:
            count = len(self._predictions[group.name])
            self.group.addItem(controls.make_swatch(group.colour), f"{group.name} ({count:,})", group.name)
        self.group.setCurrentIndex(max(self.group.findData(first.name), 0) if first else 0)
        self.advice = controls.make_label(role="quiet", wrap=True)
        self.chips = ChipGrid(_CELL, self._paint_cell)
        self.chips.cell_pressed.connect(lambda at, _: self._toggle(at))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setDefault(True)
        buttons.accepted.connect(self._accept_kept)
        buttons.rejected.connect(self.reject)
        layout = controls.make_column(controls.make_row(self.group, None), self.advice, self.chips, buttons)
        layout.setContentsMargins(10, 10, 10, 10)
        self.setLayout(layout)
        self.resize(_SIZE)
        self._fill()

    def _paint_cell(self, painter: QPainter, cell: QRectF, at: int) -> None:
        place, left_out = QRectF(QPointF(), _CHIPS), self._shown[at] in self._left_out
        place.moveCenter(cell.center())
        painter.setOpacity(_LEFT_OUT_OPACITY if left_out else 1)
        paint_cue_chips(painter, place, self._session, self._shown[at], marked=True)
        if left_out:
            painter.setOpacity(1)
            painter.setPen(TEXT)
            painter.drawText(place, Qt.AlignmentFlag.AlignCenter, "Left out")

    @property
    def kept(self) -> list[str]:
        return [one for one in self._shown if one not in self._left_out]

    def _fill(self) -> None:
        predictions = self._predictions[self.group.currentData()]
        self._shown = list(predictions.take(slice(_MAX_SHOWN)))
        self.chips.fill(self._shown)
        self.chips.scrollToTop()
        which = f"The {_MAX_SHOWN} surest" if len(predictions) > _MAX_SHOWN else "Surest first"
        advice = f"{which}, each before and after. Click any that is wrong to leave it out."
        self.advice.setText(advice if predictions else "No waiting cue is surely in this group. Label more examples.")
        self._show_count()

    def _toggle(self, at: int) -> None:
        self._left_out.symmetric_difference_update({self._shown[at]})
        self.chips.viewport().update()
        self._show_count()

    def _show_count(self) -> None:
        self.start.setText(f"Accept {self._session.count_cues(self.kept)}")
        self.start.setEnabled(bool(self.kept))

    def _accept_kept(self) -> None:
        name, kept = self.group.currentData(), self.kept
        self.accept()
        if self._session.project is self._project:
            self._session.accept(kept, name)
            self._list_left_out_features()

    def _list_left_out_features(self) -> None:
        """Otherwise they would be given the same wrong grade when all predictions are accepted."""
        left_out = [one for one in self._shown if one in self._left_out and self._project.cue(one).origin == "imported"]
        if left_out:
            self._session.list_found(left_out, "features left out, to grade")
            self._session.select(left_out[0])
