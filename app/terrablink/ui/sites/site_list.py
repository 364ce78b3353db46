"""The list of a project's sites, under the view."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QTableView

from terrablink.ui.sites.site_rows import COLUMNS, SiteRow, SiteTableModel
from terrablink.ui.widgets import controls

_ROW_PX = 20
_HEADING_MARGINS_PX = 22
_MAX_ROWS_AT_FIRST = 7


class SiteList(QTableView):
    """It marks the site on view, whatever has been clicked."""

    chosen = Signal(object)
    """With a `SiteRow`."""

    def __init__(self) -> None:
        super().__init__()
        self.table = SiteTableModel(self)
        self._on_view: str | None = None
        self.setModel(self.table)
        controls.configure(self, wordWrap=False, showGrid=False, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(_ROW_PX)
        self.verticalHeader().setDefaultSectionSize(_ROW_PX)
        header = self.horizontalHeader()
        controls.configure(header, stretchLastSection=True, highlightSections=False, sortIndicatorClearable=True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        for at, column in enumerate(COLUMNS):
            title_px = header.fontMetrics().horizontalAdvance(column.title) + _HEADING_MARGINS_PX
            header.resizeSection(at, max(column.width_px, title_px))
        self.setSortingEnabled(True)
        self.table.layoutChanged.connect(self._mark)

    def sizeHint(self) -> QSize:
        rows = min(len(self.table.rows), _MAX_ROWS_AT_FIRST)
        height = self.horizontalHeader().sizeHint().height() + rows * _ROW_PX + 2 * self.frameWidth()
        return QSize(super().sizeHint().width(), height)

    def show_rows(self, rows: list[SiteRow]) -> None:
        self.table.show_rows(rows)
        self.updateGeometry()

    def show_on_view(self, name: str | None) -> None:
        self._on_view = name
        self._mark()
        for index in self.selectionModel().selectedRows():
            self.scrollTo(index)

    def _mark(self) -> None:
        selection = self.selectionModel()
        at = None if self._on_view is None else self.table.find(self._on_view)
        if at is None:
            selection.clear()
        else:
            flags = selection.SelectionFlag
            selection.select(self.table.index(at, 0), flags.ClearAndSelect | flags.Rows)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = self.indexAt(event.position().toPoint()).row()
        if at >= 0 and event.button() == Qt.MouseButton.LeftButton:
            self.chosen.emit(self.table.rows[at])

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """A drag would move the mark."""

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Its first click has chosen the site."""
