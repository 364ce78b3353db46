"""Outlining a thing with one click, by the segmenting model."""

from functools import partial

from terrablink.project import image_models
from terrablink.ui.dates.controller import DatesController
from terrablink.ui.outlining.look_ahead import LookAhead
from terrablink.ui.outlining.model_offer import SegmenterOffer
from terrablink.ui.outlining.tool import OutlineTool
from terrablink.ui.search.drawn_findings import DrawnFindings
from terrablink.ui.workspace import Controller, Workspace


class OutliningController(Controller):
    """Hands out the Outline tool, and has the model look ahead while that is in hand."""

    def __init__(self, workspace: Workspace, findings: DrawnFindings, dates: DatesController) -> None:
        super().__init__(workspace)
        self.models = SegmenterOffer(workspace, dates)
        self.look_ahead = LookAhead(workspace, findings)
        self.tool = OutlineTool(workspace, findings, self.look_ahead)
        self.canvas.add_tool(self.tool)
        self.canvas.tool_changed.connect(self._follow_tool)
        self.models.chosen.connect(self._take_up)
        self.look_ahead.failed.connect(self._give_up)
        self.tool.worker.failed.connect(self._give_up)
        self.display.loaded.connect(self._put_down)

    @property
    def busy(self) -> bool:
        return self.tool.is_waiting

    @property
    def in_hand(self) -> bool:
        return self.canvas.in_hand is self.tool

    def toggle_tool(self) -> None:
        if self.in_hand:
            self._put_down()
        else:
            self.models.require(lambda _: self._take_up())

    def _take_up(self) -> None:
        if site := self.session.site:
            self.viewport.visit(site.name, partial(self.canvas.use_tool, self.tool.name))

    def _put_down(self) -> None:
        if self.in_hand:
            self.canvas.use_tool(None)

    def _follow_tool(self) -> None:
        if self.in_hand:
            self.look_ahead.start(image_models.get_segmenter())
        else:
            self.look_ahead.stop()

    def _give_up(self, text: str) -> None:
        self._put_down()
        self.errors.report(text)
