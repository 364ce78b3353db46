"""Where the panels sit, and which of them show."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QScrollArea, QSplitter, QTabWidget, QVBoxLayout, QWidget

from terrablink.ui.widgets import controls

_WIDTHS_PX = (262, 800, 310)
_MIN_TABS_WIDTH_PX = 306
_MAX_DRAWER_SHARE = 0.4


def _make_column(view: QWidget, parts: Sequence[QWidget]) -> QWidget:
    column = QWidget()
    layout = QVBoxLayout(column)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    for part in parts:
        layout.addWidget(part, 1 if part is view else 0)
    return column


def _put_above(upper: QWidget, lower: QWidget) -> QSplitter:
    """The lower has the height that it asks for, until the user drags the divider."""
    splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
    splitter.addWidget(upper)
    splitter.addWidget(lower)
    splitter.setStretchFactor(0, 1)
    return splitter


def _make_scroller(panel: QWidget) -> QScrollArea:
    """The bar keeps its room when it is not needed. Wrapped text could otherwise make it come and go for ever."""
    scroller = controls.configure(QScrollArea(), widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus)
    scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    scroller.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
    bar = scroller.verticalScrollBar()
    bar.setEnabled(False)
    bar.rangeChanged.connect(lambda low, high: bar.setEnabled(high > low))
    scroller.setWidget(panel)
    return scroller


def _make_tabs(panels: Mapping[str, QWidget]) -> QTabWidget:
    tabs = controls.configure(QTabWidget(), documentMode=True, focusPolicy=Qt.FocusPolicy.NoFocus)
    tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.NoFocus)
    tabs.tabBar().setExpanding(True)
    tabs.setUsesScrollButtons(False)
    tabs.setMinimumWidth(_MIN_TABS_WIDTH_PX)
    for title, panel in panels.items():
        tabs.addTab(_make_scroller(panel), title)
    return tabs


class PanelLayout(QSplitter):
    """The `view` lies in the `middle` column, and `under_middle` ends that column whenever it shows.

    At most one of the `drawers`, each with its height, is open below all three columns.
    """

    drawer_changed = Signal()

    def __init__(
        self,
        *,
        left: QWidget,
        middle: Sequence[QWidget],
        view: QWidget,
        under_middle: QWidget,
        tabs: Mapping[str, QWidget],
        drawers: Mapping[QWidget, int],
    ) -> None:
        super().__init__(Qt.Orientation.Vertical)
        self._view = view
        self._drawers = drawers
        self._tab_panels = list(tabs.values())
        self._tabs = _make_tabs(tabs)
        self._left = left
        self._across = across = QSplitter(childrenCollapsible=False)
        for part in (left, _put_above(_make_column(view, middle), under_middle), self._tabs):
            across.addWidget(part)
        across.setStretchFactor(1, 1)
        across.setSizes(_WIDTHS_PX)
        self.setChildrenCollapsible(False)
        self.addWidget(across)
        self.setStretchFactor(0, 1)
        for drawer in drawers:
            self.addWidget(drawer)
            drawer.hide()

    def show_left(self, shown: bool) -> None:
        if shown == self._left.isHidden():
            self._left.setVisible(shown)
            self._across.refresh()  # at once, so that the next click finds the view where it will stay

    def show_tab(self, panel: QWidget) -> None:
        self._tabs.setCurrentIndex(self._tab_panels.index(panel))

    @property
    def has_open_drawer(self) -> bool:
        return not all(drawer.isHidden() for drawer in self._drawers)

    def set_drawer(self, drawer: QWidget, opened: bool) -> None:
        if opened != drawer.isHidden():
            return
        for other in self._drawers:
            other.setVisible(opened and other is drawer)
        if opened:
            height = min(self._drawers[drawer], int(self.height() * _MAX_DRAWER_SHARE))
            self.setSizes([self.height() - height, *[height] * len(self._drawers)])
        self._view.setFocus()
        self.drawer_changed.emit()
