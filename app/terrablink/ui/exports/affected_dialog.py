"""Which of the analyst's own features a group affects: the question, and the answer in words and as a table."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPoint, Qt, Signal
from PySide6.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QHeaderView,
    QPushButton,
    QTableView,
    QVBoxLayout,
    QWidget,
)

from terrablink.export.report.affected_features import AffectedTable
from terrablink.progress import Progress
from terrablink.project import Affected, Maps, find_affected
from terrablink.ui.exports.pickers import FeaturesPicker, PeriodPicker
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import controls
from terrablink.ui.workers import Worker

_ROOT = QModelIndex()
_SIZE_PX = 560, 620
_BELOW_TOOLBAR_PX = 60
_LINE_PX = 20
_WORD_COLUMNS = 2  # those after them hold figures


class _AffectedModel(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.table: AffectedTable | None = None

    def show(self, table: AffectedTable | None) -> None:
        self.beginResetModel()
        self.table = table
        self.endResetModel()

    def rowCount(self, parent: controls.ModelIndex = _ROOT) -> int:
        return len(self.table.features) if self.table and not parent.isValid() else 0

    def columnCount(self, parent: controls.ModelIndex = _ROOT) -> int:
        return len(self.table.headings) if self.table and not parent.isValid() else 0

    def data(self, index: controls.ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if self.table and role == Qt.ItemDataRole.DisplayRole:
            return self.table.format_row(index.row())[index.column()]
        return _align(index.column()) if role == Qt.ItemDataRole.TextAlignmentRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if self.table and orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole:
            return self.table.headings[section]
        return _align(section) if role == Qt.ItemDataRole.TextAlignmentRole else None


def _align(column: int) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignLeft if column < _WORD_COLUMNS else Qt.AlignmentFlag.AlignRight
    return side | Qt.AlignmentFlag.AlignVCenter


class AffectedDialog(QDialog):
    """It stays open beside the view, and answers again whenever the question or the map changes."""

    save_wanted = Signal(object)
    feature_chosen = Signal(object, object)
    """With the answer, and the feature that was chosen."""

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self.setWindowTitle("What is affected")
        self.resize(*_SIZE_PX)
        self._session = session
        self._maps: Maps | None = None
        self.answer: Affected | None = None
        self.worker = Worker(self)
        self.group = QComboBox()
        self.features = FeaturesPicker("A vector file of points, lines or polygons")
        self.period = PeriodPicker()
        self.lead = controls.make_label(role="title", wrap=True)
        self.words = controls.make_label(wrap=True)
        self.problem = controls.make_label(role="problem", wrap=True)
        for label in (self.lead, self.words):
            label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._model = _AffectedModel(self)
        self.table = _make_table(self._model)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.save = buttons.addButton("Save…", QDialogButtonBox.ButtonRole.ActionRole)
        for button in buttons.findChildren(QPushButton):
            button.setAutoDefault(False)
        self._form = QFormLayout()
        self._lay_out(buttons)

        for changed in (self.group.activated, self.features.changed, self.period.changed):
            changed.connect(self._ask)
        for failed in (self.features.refused, self.worker.failed):
            failed.connect(self._show_problem)
        self.worker.progressed.connect(self._show_progress)
        self.table.selectionModel().selectionChanged.connect(self._choose_feature)
        self.save.clicked.connect(lambda: self.save_wanted.emit(self.answer))
        buttons.rejected.connect(self.reject)
        self.finished.connect(self.worker.cancel)
        session.loaded.connect(self.reject)
        session.revised.connect(self._follow_maps)

    def _lay_out(self, buttons: QDialogButtonBox) -> None:
        self._form.addRow("Group", controls.make_row(self.group, None))
        self._form.addRow("Your features", self.features)
        self._form.addRow("First present", self.period)
        layout = QVBoxLayout(self)
        layout.addLayout(self._form)
        layout.addSpacing(_LINE_PX // 2)
        for widget in (self.lead, self.words, self.problem):
            layout.addWidget(widget)
        layout.addWidget(self.table, 1)
        layout.addLayout(controls.make_row(controls.make_label("Click a row to go there.", "quiet"), None, buttons))

    def begin(self, group: str) -> None:
        """Show it for a group, with the file that it had last."""
        self.period.offer(self._session.project.sites() if self._session.project else ())
        self._form.setRowVisible(self.period, len(self.period.days) > 1)
        self._list_groups(group)
        if not self.isVisible() and (window := self.parentWidget()):
            corner = window.mapToGlobal(window.rect().topRight())
            self.move(corner + QPoint(-self.width(), _BELOW_TOOLBAR_PX))  # it leaves the middle of the view free
        self.show()
        self.raise_()
        self._ask()
        if self.features.file is None:
            self.features.ask()

    def _list_groups(self, chosen: str) -> None:
        self._maps = self._session.all_maps
        self.group.clear()
        for group in self._maps.groups if self._maps else ():
            self.group.addItem(controls.make_swatch(group.colour), group.name)
        self.group.setCurrentIndex(max(self.group.findText(chosen), 0))

    def _follow_maps(self) -> None:
        if self.isVisible() and self._session.all_maps != self._maps:
            self._list_groups(self.group.currentText())
            self._ask()

    def _ask(self) -> None:
        self.worker.cancel()
        self._show(None)
        if not (self._maps and self._maps.groups):
            self._show_problem("There is no mapped group. Label some cues, or teach a map.")
        elif file := self.features.file:
            group, layer, period = self.group.currentText(), self.features.layer, self.period.period
            find = partial(find_affected, self._maps, group, file, layer=layer, period=period)
            self.worker.start(partial(_tabulate, find), self._show)
            self._show_progress("Reading your features", 0)

    def _show(self, table: AffectedTable | None) -> None:
        self.answer = table.affected if table else None
        lead, *sentences = table.sentences if table else [""]
        self.lead.setText(lead)
        self.words.setText("\n".join(sentences))
        self.problem.hide()
        self.save.setEnabled(table is not None)
        self._model.show(table)
        if table:
            self.table.resizeColumnsToContents()
            self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

    def _show_progress(self, stage: str, fraction: float) -> None:
        if self.worker.busy:
            self.words.setText(f"{stage}… {fraction:.0%}")

    def _show_problem(self, text: str) -> None:
        if self.answer is None:
            self.words.clear()
        self.problem.setText(text)
        self.problem.show()

    def _choose_feature(self) -> None:
        if (table := self._model.table) and (rows := self.table.selectionModel().selectedRows()):
            self.feature_chosen.emit(table.affected, table.features[rows[0].row()])


def _tabulate(find: Callable[..., Affected], progress: Progress) -> AffectedTable:
    return AffectedTable(find(progress=progress))


def _make_table(model: _AffectedModel) -> QTableView:
    table = controls.configure(QTableView(), showGrid=False, wordWrap=False, tabKeyNavigation=False)
    table.setModel(model)
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(_LINE_PX)
    table.horizontalHeader().setHighlightSections(False)
    return table
