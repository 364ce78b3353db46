"""What all features share, and the base class of the controller that each feature has."""

from collections.abc import Mapping

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.error_reporter import ErrorReporter
from terrablink.ui.models.display import Display
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.workers import Worker
from terrablink.view.renderer import Renderer


class Workspace:
    """The shared models, the canvas that shows them, and the workers whose progress the status bar shows."""

    def __init__(self, window: QWidget, renderer: Renderer, actions: Mapping[str, QAction]) -> None:
        self.window = window
        self.actions = actions
        """By name, for the panels' buttons."""
        self.session = Session(window)
        self.display = Display(window)
        self.viewport = Viewport(self.session, self.display, renderer, window)
        self.canvas = Canvas(self.session, self.viewport)
        self.loading = Worker(window)
        """Opening and detecting, where a new request replaces the old."""
        self.tasks = Worker(window)
        """Exports and searches, which cancel neither the loading nor each other."""
        self.errors = ErrorReporter(window, self.canvas.toast)
        for source in (self.session, self.loading, self.tasks):
            source.failed.connect(self.errors.report)
        self.viewport.failed.connect(self.canvas.toast)
        self.session.announced.connect(self.canvas.toast)


class Controller(QObject):
    """Makes one feature's models and panels, and is what that feature's actions are given."""

    changed = Signal()
    """State of its own has changed, on which an action's condition, tick or text may depend."""
    panel_wanted = Signal(QWidget)
    """With a panel whose tab should come forward."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.window)
        self.window = workspace.window
        self.session = workspace.session
        self.display = workspace.display
        self.viewport = workspace.viewport
        self.canvas = workspace.canvas
        self.loading = workspace.loading
        self.tasks = workspace.tasks
        self.errors = workspace.errors

    @property
    def busy(self) -> bool:
        """Whether background work of its own is about to change what is on screen."""
        return False

    def close(self) -> None:
        """Stop and save, since the window is closing."""
