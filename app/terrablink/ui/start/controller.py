"""The controller of the start page and the first hints."""

from terrablink.ui.projects.controller import ProjectsController
from terrablink.ui.widgets.controls import HintBar
from terrablink.ui.workspace import Controller, Workspace


class StartController(Controller):
    def __init__(self, workspace: Workspace, projects: ProjectsController) -> None:
        super().__init__(workspace)
        self.projects = projects
        self.hints = HintBar("", "")
