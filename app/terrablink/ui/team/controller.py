"""The controller of the History tab."""

from terrablink.ui.team.history_panel import HistoryPanel
from terrablink.ui.workspace import Controller, Workspace


class TeamController(Controller):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.history = HistoryPanel(self.session)
