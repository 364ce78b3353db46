"""The main window. It puts the features under the menus, and holds no logic."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDragLeaveEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QToolBar, QWidget

from terrablink.ui.app_context import AppContext
from terrablink.ui.menus import Menus
from terrablink.ui.workspace import Workspace
from terrablink.view.renderer import Renderer


class MainWindow(QMainWindow):
    def __init__(self, renderer: Renderer) -> None:
        super().__init__()
        self.menus = Menus(self)
        self.context = AppContext(Workspace(self, renderer, self.menus.actions))
        self._pages = QStackedWidget()
        self._pages.addWidget(self.context.layout)
        self._pages.addWidget(self.context.start.page)
        self.setCentralWidget(self._pages)
        self.setStatusBar(self.context.viewer.status_bar)
        self.setAcceptDrops(True)
        _FocusKeeper(self, self.context.canvas)
        self.menus.attach(self.context)
        self.context.session.loaded.connect(self._show_title)
        self.context.start.changed.connect(self._turn_page)
        self.context.loading.busy_changed.connect(self._show_bars)
        self._show_title()
        self.context.canvas.setFocus()

    def _show_title(self) -> None:
        project = self.context.session.project
        self.setWindowTitle(f"{project.path.stem} – Terrablink" if project else "Terrablink")

    def _turn_page(self) -> None:
        context = self.context
        self._pages.setCurrentWidget(context.start.page if context.start.showing else context.layout)
        (context.start.page if context.start.showing else context.canvas).setFocus()
        self._show_bars()

    def _show_bars(self) -> None:
        """The start page has no toolbar, and a status bar only for the progress of an opening."""
        is_working = not self.context.start.showing
        for toolbar in self.findChildren(QToolBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
            toolbar.setVisible(is_working)
        self.statusBar().setVisible(is_working or self.context.loading.busy)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls())
        self.context.start.page.drop_target.light_up(event.isAccepted())

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self.context.start.page.drop_target.light_up(False)

    def dropEvent(self, event: QDropEvent) -> None:
        self.context.start.page.drop_target.light_up(False)
        urls = [url for url in event.mimeData().urls() if url.isLocalFile() or url.scheme() in ("http", "https")]
        if urls:
            self.context.start.leave()  # or a dropped layer would go unseen
            self.context.projects.open([url.toLocalFile() or url.toString() for url in urls])

    def closeEvent(self, event: QCloseEvent) -> None:
        self.context.close()


class _FocusKeeper(QObject):
    """Keeps the keyboard on the view, where plain keys are actions. A text box has it only after a click in it."""

    def __init__(self, window: QWidget, view: QWidget) -> None:
        super().__init__(view)
        self._view = view
        # A click on something that takes no focus passes it up to the window, and so on to the view.
        window.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        window.setFocusProxy(view)
        window.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowBlocked:  # by a dialog
            self._view.setFocus()
        return False
