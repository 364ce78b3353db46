"""Attributes: the table of a vector layer's features, and what the layers hold at a clicked place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from PySide6.QtWidgets import QAbstractItemView, QDialog, QLineEdit, QTableView, QVBoxLayout, QWidget

from terrablink.arrays import Array
from terrablink.imagery.grid import Grid
from terrablink.progress import Progress
from terrablink.ui.layers.layer_list import LayerFile
from terrablink.ui.widgets import controls
from terrablink.units import format_count
from terrablink.view.raster_layer import RasterFile
from terrablink.view.vector_layer import VectorFile, format_value

_ROOT = QModelIndex()
_SIZE_PX = 620, 300
_MAX_COLUMN_PX = 260
_ROW_PX = 22


class LayerValues(NamedTuple):
    """What one layer holds at a place."""

    name: str
    file: LayerFile
    values: dict[str, str]
    shape_px: shapely.Geometry | None = None
    position: int = 0
    """Of a feature, with its position in the file."""
    is_on_outline: bool = False


def read_values(
    files: Sequence[tuple[str, LayerFile]], grid: Grid, pixel: Array, reach_px: float, progress: Progress
) -> list[LayerValues]:
    """Of each named file that has anything there. It reads rasters, so it is for a worker."""
    found = []
    for name, file in files:
        if isinstance(file, RasterFile):
            if values := file.read_values(grid, pixel):
                found.append(LayerValues(name, file, values))
        elif hit := file.place(grid).find_at(pixel, reach_px):
            position, shape_px, is_on_outline = hit
            values = {field: format_value(value) for field, value in file.features.rows[position].items()}
            found.append(
                LayerValues(name, file, values or {"No.": str(position + 1)}, shape_px, position, is_on_outline)
            )
    return found


class FeatureTableModel(QAbstractTableModel):
    """The features that hold a text, in some order. It is as quick for 100,000 as Qt's proxy model is for a few."""

    def __init__(self, file: VectorFile, parent: QWidget) -> None:
        super().__init__(parent)
        self._file = file
        self._fields = list(file.features.fields)
        self._order = np.arange(len(file.features.rows))
        self._is_kept = np.ones(len(self._order), bool)
        self.positions = self._order
        """Of each row's feature, in the file."""

    def rowCount(self, parent: controls.ModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.positions)

    def columnCount(self, parent: controls.ModelIndex = _ROOT) -> int:
        return 0 if parent.isValid() else 1 + len(self._fields)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if orientation != Qt.Orientation.Horizontal:
            return None
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return self._choose_alignment(section)
        return ["No.", *self._fields][section] if role == Qt.ItemDataRole.DisplayRole else None

    def data(self, index: controls.ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return self._choose_alignment(index.column())
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        features, position = self._file.features, int(self.positions[index.row()])
        if not index.column():
            return str(features.locate_in_file(position) + 1)
        return format_value(features.rows[position].get(self._fields[index.column() - 1]))

    def _choose_alignment(self, column: int) -> Qt.AlignmentFlag:
        is_number = not column or self._file.features.fields[self._fields[column - 1]] in (int, float)
        return Qt.AlignmentFlag.AlignVCenter | (
            Qt.AlignmentFlag.AlignRight if is_number else Qt.AlignmentFlag.AlignLeft
        )

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        """By the field's own type. Features with no value come last either way."""
        rows = self._file.features.rows
        values = [row.get(self._fields[column - 1]) for row in rows] if column > 0 else list(range(len(rows)))
        keys = {at: value.casefold() if isinstance(value, str) else value for at, value in enumerate(values)}
        valued = {at: key for at, key in keys.items() if key is not None}
        ordered = sorted(valued, key=valued.__getitem__, reverse=order == Qt.SortOrder.DescendingOrder)
        self._order = np.array([*ordered, *(at for at in keys if at not in valued)], int)
        self._list_rows()

    def search(self, text: str) -> None:
        wanted = text.casefold().strip()
        self._is_kept = np.full(len(self._order), not wanted)
        for field in self._fields if wanted else ():
            self._is_kept |= [wanted in value.casefold() for value in self._file.list_texts(field)]
        self._list_rows()

    def _list_rows(self) -> None:
        self.beginResetModel()
        self.positions = self._order[self._is_kept[self._order]]
        self.endResetModel()


class AttributeTable(QDialog):
    """It blocks nothing, so the view beside it can fly to each row that is chosen."""

    feature_chosen = Signal(int)

    def __init__(self, parent: QWidget, name: str, file: VectorFile) -> None:
        super().__init__(parent)
        self.file = file
        self.setWindowTitle(f"Attributes of {name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.features = FeatureTableModel(file, self)
        self.search = controls.configure(QLineEdit(), placeholderText="Search", clearButtonEnabled=True)
        self.count = controls.make_label(role="quiet")
        self.table = controls.configure(QTableView(), showGrid=False, wordWrap=False, tabKeyNavigation=False)
        self.table.setModel(self.features)
        self.table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(_ROW_PX)
        header = self.table.horizontalHeader()
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        header.setResizeContentsPrecision(50)
        header.setMaximumSectionSize(_MAX_COLUMN_PX)
        self.table.setSortingEnabled(True)
        self.table.resizeColumnsToContents()
        layout = QVBoxLayout(self)
        layout.addLayout(controls.make_row(self.search, self.count))
        layout.addWidget(self.table)
        self.resize(*_SIZE_PX)

        self._is_following = False
        self.search.textChanged.connect(self.features.search)
        self.features.modelReset.connect(self._show_count)
        self.table.selectionModel().selectionChanged.connect(self._choose)
        self._show_count()

    def _show_count(self) -> None:
        listed, total = len(self.features.positions), self.file.features.total
        self.count.setText(f"{listed:,} of {total:,}" if listed < total else format_count(total, "feature"))

    def _choose(self) -> None:
        if not self._is_following and (rows := self.table.selectionModel().selectedRows()):
            self.feature_chosen.emit(int(self.features.positions[rows[0].row()]))

    def follow(self, position: int) -> None:
        """Select the row of a feature that was clicked on the view, which stays where it is."""
        self._is_following = True
        for row in np.flatnonzero(self.features.positions == position).tolist():
            self.table.selectRow(row)
            self.table.scrollTo(self.features.index(row, 0))
        self._is_following = False
