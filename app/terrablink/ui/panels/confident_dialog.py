"""A group's confident predictions, to look over and accept in one step."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPen
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QListWidget, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from terrablink.project import Group, Project
from terrablink.ui.models.session import Session, counted
from terrablink.ui.panels.cue_chips import paint_cue_chips
from terrablink.ui.widgets import controls
from terrablink.ui.widgets.colours import TEXT

Index = QModelIndex | QPersistentModelIndex
_MAX_SHOWN = 200  # more than this would be accepted unseen
_CELL = QSize(174, 92)
_MARGIN_PX = 6
_LEFT_OUT_OPACITY = 0.25
_SIZE = QSize(930, 600)


class _Chip(QStyledItemDelegate):
    def __init__(self, session: Session, left_out: set[str], parent: QWidget) -> None:
        super().__init__(parent)
        self._session = session
        self._left_out = left_out

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return _CELL

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        place = QRectF(option.rect).adjusted(_MARGIN_PX, _MARGIN_PX, -_MARGIN_PX, -_MARGIN_PX)
        left_out = index.data() in self._left_out
        painter.save()
        painter.setOpacity(_LEFT_OUT_OPACITY if left_out else 1)
        paint_cue_chips(painter, place, self._session, index.data(), marked=True)
        if left_out:
            painter.setOpacity(1)
            painter.setPen(QPen(TEXT))
            painter.drawText(place, Qt.AlignmentFlag.AlignCenter, "Left out")
        painter.restore()


class ConfidentDialog(QDialog):
    def __init__(self, window: QWidget, session: Session, project: Project, first: Group | None) -> None:
        super().__init__(window)
        self.setWindowTitle("Accept confident predictions")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session = session
        self._project = project
        self._predictions = {group.name: project.confident(group.name) for group in session.groups}
        self._shown: list[str] = []
        self._left_out: set[str] = set()
        self.group = controls.choice("The group whose predictions are shown", lambda _: self._fill(), 28)
        for group in session.groups:
            count = len(self._predictions[group.name])
            self.group.addItem(controls.swatch(group.colour), f"{group.name} ({count:,})", group.name)
        self.group.setCurrentIndex(max(self.group.findData(first.name), 0) if first else 0)
        self.advice = controls.label(role="quiet", wrap=True)
        self.chips = self._make_grid()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setDefault(True)
        buttons.accepted.connect(self._accept_kept)
        buttons.rejected.connect(self.reject)
        layout = controls.column(controls.row(self.group, None), self.advice, self.chips, buttons)
        layout.setContentsMargins(10, 10, 10, 10)
        self.setLayout(layout)
        self.resize(_SIZE)
        self._fill()

    def _make_grid(self) -> QListWidget:
        grid = controls.configured(QListWidget(), uniformItemSizes=True, focusPolicy=Qt.FocusPolicy.NoFocus)
        grid.setViewMode(QListWidget.ViewMode.IconMode)
        grid.setMovement(QListWidget.Movement.Static)
        grid.setResizeMode(QListWidget.ResizeMode.Adjust)
        grid.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        grid.setItemDelegate(_Chip(self._session, self._left_out, grid))
        grid.pressed.connect(self._toggle)
        return grid

    @property
    def kept(self) -> list[str]:
        return [one for one in self._shown if one not in self._left_out]

    def _fill(self) -> None:
        predictions = self._predictions[self.group.currentData()]
        self._shown = list(predictions.take(slice(_MAX_SHOWN)))
        self.chips.clear()
        self.chips.addItems(self._shown)
        which = f"The {_MAX_SHOWN} surest" if len(predictions) > _MAX_SHOWN else "Surest first"
        advice = f"{which}, each before and after. Click any that is wrong to leave it out."
        self.advice.setText(advice if predictions else "No waiting cue is surely in this group. Label more examples.")
        self._show_count()

    def _toggle(self, index: QModelIndex) -> None:
        self._left_out.symmetric_difference_update({index.data()})
        self.chips.viewport().update()
        self._show_count()

    def _show_count(self) -> None:
        self.start.setText(f"Accept {counted(len(self.kept))}")
        self.start.setEnabled(bool(self.kept))

    def _accept_kept(self) -> None:
        name, kept = self.group.currentData(), self.kept
        self.accept()
        if self._session.project is self._project:
            self._session.accept(kept, name)
