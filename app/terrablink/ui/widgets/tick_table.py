"""A table that sorts, selects many rows, and has a tick in each. Rows are known by keys, since their order changes."""

from collections.abc import Container, Mapping, Sequence

from PySide6.QtCore import QItemSelection, QItemSelectionModel, Qt, Signal
from PySide6.QtGui import QIcon, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QTableView, QWidget

from terrablink.ui.widgets import controls
from terrablink.ui.widgets.text_entry import ShortcutBlocker, is_finish_key

_KEY = Qt.ItemDataRole.UserRole
_ORDER = Qt.ItemDataRole.UserRole + 1
_MAX_COLUMN_PX = 320


def make_cell(text: str, order: float | None = None) -> QStandardItem:
    """A read-only cell that sorts by `order`, or else by its text."""
    item = QStandardItem(text)
    item.setEditable(False)
    item.setData(text.casefold() if order is None else float(order), _ORDER)
    return item


def _check_state(on: bool) -> Qt.CheckState:
    return Qt.CheckState.Checked if on else Qt.CheckState.Unchecked


class _EditorDelegate(QStyledItemDelegate):
    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: controls.ModelIndex) -> QWidget:
        editor = super().createEditor(parent, option, index)
        ShortcutBlocker(editor, is_finish_key)
        return editor


class TickTable(QTableView):
    chosen = Signal()
    """The user has moved to a row."""
    ticked = Signal(list, bool)
    """With the keys, and the state. A tick in a selected row is meant for all the selected rows."""
    edited = Signal(str, int, str)
    """With the key, the column and the text."""

    def __init__(self, columns: Sequence[str], *, row_px: int, sorted_by: int) -> None:
        super().__init__()
        self._rows = QStandardItemModel(self)
        self._rows.setHorizontalHeaderLabels(list(columns))
        self._rows.setSortRole(_ORDER)
        self._first_cells: dict[str, QStandardItem] = {}
        self._writing = False
        """The changes that the model reports are not the user's."""
        self.setModel(self._rows)
        self.setItemDelegate(_EditorDelegate(self))
        controls.configure(self, wordWrap=False, showGrid=False, sortingEnabled=True, tabKeyNavigation=False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        self.setEditTriggers(QTableView.EditTrigger.DoubleClicked | QTableView.EditTrigger.EditKeyPressed)
        self.sortByColumn(sorted_by, Qt.SortOrder.AscendingOrder)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(row_px)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setMaximumSectionSize(_MAX_COLUMN_PX)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self._rows.itemChanged.connect(self._report_change)
        self.selectionModel().currentRowChanged.connect(self._report_choice)
        self.clicked.connect(self._report_choice)

    def key_at(self, row: int) -> str:
        return str(self._rows.item(row, 0).data(_KEY))

    @property
    def current_key(self) -> str | None:
        row = self.currentIndex().row()
        return self.key_at(row) if row >= 0 else None

    @property
    def selected_keys(self) -> list[str]:
        return [self.key_at(index.row()) for index in self.selectionModel().selectedRows()]

    def fill(self, rows: Mapping[str, list[QStandardItem]], ticked: Container[str]) -> None:
        """Replace the rows. The order, the selection and the scrolling stay as they are."""
        current = self.current_key
        selected = self.selected_keys
        scrolled = self.verticalScrollBar().value()
        self._writing = True
        self._rows.setRowCount(0)
        self._first_cells = {key: cells[0] for key, cells in rows.items()}
        for key, cells in rows.items():
            cells[0].setData(key, _KEY)
            cells[0].setCheckable(True)
            cells[0].setCheckState(_check_state(key in ticked))
            self._rows.appendRow(cells)
        header = self.horizontalHeader()
        self._rows.sort(header.sortIndicatorSection(), header.sortIndicatorOrder())
        self.resizeColumnsToContents()
        if rows:
            current = current if current is not None and current in rows else self.key_at(0)
            self._select([key for key in selected if key in rows] or [current], current)
        self.verticalScrollBar().setValue(scrolled)
        self._writing = False

    def _select(self, keys: Sequence[str], current: str) -> None:
        flags = QItemSelectionModel.SelectionFlag
        selection = QItemSelection()
        for key in keys:
            index = self._first_cells[key].index()
            selection.select(index, index)
        self.selectionModel().setCurrentIndex(self._first_cells[current].index(), flags.NoUpdate)
        self.selectionModel().select(selection, flags.ClearAndSelect | flags.Rows)

    def show_ticks(self, ticked: Container[str]) -> None:
        self._writing = True
        for key, item in self._first_cells.items():
            item.setCheckState(_check_state(key in ticked))
        self._writing = False

    def set_icon(self, key: str, icon: QIcon) -> None:
        self._writing = True
        self._first_cells[key].setIcon(icon)
        self._writing = False

    def _report_choice(self) -> None:
        if not self._writing:
            self.chosen.emit()

    def _report_change(self, item: QStandardItem) -> None:
        if self._writing:
            return
        key = self.key_at(item.row())
        if item.column():
            self.edited.emit(key, item.column(), item.text())
        else:
            selected = self.selected_keys
            self.ticked.emit(selected if key in selected else [key], item.checkState() == Qt.CheckState.Checked)
