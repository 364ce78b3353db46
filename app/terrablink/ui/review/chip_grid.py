"""A scrolling grid of cells, each painted when it comes into view, so that thousands cost no more than a few."""

from collections.abc import Callable, Sequence
from typing import Protocol

from PySide6.QtCore import QRectF, QSize, QStringListModel, Qt, Signal
from PySide6.QtGui import QHelpEvent, QMouseEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QListView, QStyledItemDelegate, QStyleOptionViewItem, QToolTip

from terrablink.ui.widgets import controls

_SCROLL_STEP_PX = 24


class CellPainter(Protocol):
    def __call__(self, painter: QPainter, cell: QRectF, at: int, /) -> None: ...


class ChipGrid(QListView):
    """Cells are at least `cell` wide, and share the width evenly. It never takes the keyboard."""

    cell_pressed = Signal(int, QMouseEvent)

    def __init__(self, cell: QSize, paint: CellPainter, explain: Callable[[int], str] | None = None) -> None:
        """`explain` gives a cell's tooltip, as plain text."""
        super().__init__()
        self._min_width_px = cell.width()
        self._titles = QStringListModel(self)
        self.setModel(self._titles)
        self.setItemDelegate(_CellDelegate(self, paint, explain))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setSelectionMode(QListView.SelectionMode.NoSelection)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        controls.configure(self, isWrapping=True, uniformItemSizes=True, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.viewport().setAutoFillBackground(False)
        self.setGridSize(cell)

    def count(self) -> int:
        return self._titles.rowCount()

    def fill(self, titles: Sequence[str]) -> None:
        """Have a cell for each, without scrolling. A screen reader is given the titles."""
        scrolled = self.verticalScrollBar().value()
        self._titles.setStringList(list(titles))
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)

    def set_cell_height(self, height_px: int) -> None:
        self.setGridSize(QSize(self.gridSize().width(), height_px))

    def locate(self, at: int) -> QRectF:
        return QRectF(self.visualRect(self._titles.index(at)))

    def scroll_to(self, at: int) -> None:
        self.scrollTo(self._titles.index(at))

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Qt wraps as if the scroll bar always showed."""
        width = self.maximumViewportSize().width() - self.verticalScrollBar().sizeHint().width() - 1
        columns = max(width // self._min_width_px, 1)
        self.setGridSize(QSize(width // columns, self.gridSize().height()))
        super().resizeEvent(event)

    def updateGeometries(self) -> None:
        super().updateGeometries()
        self.verticalScrollBar().setSingleStep(_SCROLL_STEP_PX)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (index := self.indexAt(event.position().toPoint())).isValid():
            self.cell_pressed.emit(index.row(), event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)


class _CellDelegate(QStyledItemDelegate):
    def __init__(self, grid: ChipGrid, paint: CellPainter, explain: Callable[[int], str] | None) -> None:
        super().__init__(grid)
        self._grid, self._paint, self._explain = grid, paint, explain

    def sizeHint(self, option: QStyleOptionViewItem, index: controls.ModelIndex) -> QSize:
        return self._grid.gridSize()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: controls.ModelIndex) -> None:
        painter.save()
        self._paint(painter, QRectF(option.rect), index.row())
        painter.restore()

    def helpEvent(
        self, event: QHelpEvent, view: QAbstractItemView, option: QStyleOptionViewItem, index: controls.ModelIndex
    ) -> bool:
        text = self._explain(index.row()) if self._explain and index.isValid() else ""
        QToolTip.showText(event.globalPos(), controls.escape_tooltip(text) if text else "", view)
        return bool(text)
