"""The controller of the Display tab."""

from terrablink.ui.bands.choices import BandChoices
from terrablink.ui.bands.display_panel import DisplayPanel
from terrablink.ui.workspace import Controller, Workspace


class BandsController(Controller):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.choices = BandChoices(self.viewport)
        self.panel = DisplayPanel(self.viewport, self.choices, workspace.actions)

    @property
    def busy(self) -> bool:
        return self.choices.worker.busy or self.panel.formula.busy or self.panel.worker.busy

    def type_formula(self) -> None:
        self.panel_wanted.emit(self.panel)
        self.panel.type_formula()
