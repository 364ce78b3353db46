"""The briefing's controller: the timeline and the recorder."""

from terrablink.ui.briefing.recorder import Recorder
from terrablink.ui.briefing.timeline import Timeline
from terrablink.ui.workspace import Controller, Workspace


class BriefingController(Controller):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.timeline = Timeline(self.display, workspace.actions)
        self.recorder = Recorder(self.window, self.canvas, self.tasks)

    def close(self) -> None:
        self.recorder.stop()
