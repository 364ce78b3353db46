"""The controller of the Display tab."""

from terrablink.ui.bands.display_panel import DisplayPanel
from terrablink.ui.workspace import Controller, Workspace


class BandsController(Controller):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.panel = DisplayPanel(self.viewport, workspace.actions)
