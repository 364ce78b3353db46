"""The main window. It puts the features under the menus, and holds no logic."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QWidget

from terrablink.ui.app_context import AppContext
from terrablink.ui.menus import Menus
from terrablink.ui.workspace import Workspace
from terrablink.view.renderer import Renderer


class MainWindow(QMainWindow):
    def __init__(self, renderer: Renderer) -> None:
        super().__init__()
        self.menus = Menus(self)
        self.context = AppContext(Workspace(self, renderer, self.menus.actions))
        self.setCentralWidget(self.context.layout)
        self.setStatusBar(self.context.viewer.status_bar)
        self.setAcceptDrops(True)
        _FocusKeeper(self, self.context.canvas)
        self.menus.attach(self.context)
        self.context.session.loaded.connect(self._show_title)
        self._show_title()
        self.context.canvas.setFocus()

    def _show_title(self) -> None:
        project = self.context.session.project
        self.setWindowTitle(f"{project.path.stem} – Terrablink" if project else "Terrablink")

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls())

    def dropEvent(self, event: QDropEvent) -> None:
        urls = [url for url in event.mimeData().urls() if url.isLocalFile() or url.scheme() in ("http", "https")]
        if urls:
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
