"""Storing what the analyst draws as a finding, in the group that they are working on and with the dates on view."""

from collections.abc import Callable
from functools import partial

import shapely
from PySide6.QtGui import QPainter, QPen

from terrablink.project import Drawing, Project, StoredCue
from terrablink.ui.canvas.sketch import BoxTool, PointTool, PolygonTool, Sketch
from terrablink.ui.canvas.tool import GroundView
from terrablink.ui.map.teaching import ActiveGroup
from terrablink.ui.models.session import NO_FLIGHT, Session
from terrablink.ui.review.group_menus import GroupMenus
from terrablink.ui.widgets.painting import to_polygon
from terrablink.ui.widgets.theme import SKETCH
from terrablink.ui.workers import Worker
from terrablink.ui.workspace import Workspace

FIRST_GROUP = "Missed changes"


class DrawnFindings:
    """Measures drawn outlines in the background, in order, and stores each as one undoable event."""

    def __init__(self, workspace: Workspace, active_group: ActiveGroup, group_menus: GroupMenus) -> None:
        self._session = workspace.session
        self._display = workspace.display
        self._active_group = active_group
        self._group_menus = group_menus
        self._outranked: str | None = None
        """The key of the latest finding's group at the time when the analyst chose another."""
        self.pending: list[shapely.Geometry] = []
        """The shapes that are being measured."""
        self._flights = 0
        self.worker = Worker(workspace.window)
        self.worker.busy_changed.connect(self._forget_pending)
        self.worker.busy_changed.connect(workspace.canvas.follow_tool)
        self._session.closing.connect(self.worker.finish_now)
        self._session.selection_changed.connect(self._count_flight)
        self._display.survey_changed.connect(self.pending.clear)
        self.worker.failed.connect(self._session.failed)
        active_group.chosen.connect(self._prefer_chosen_group)

    def _forget_pending(self, busy: bool) -> None:
        if not busy:
            self.pending.clear()

    def _count_flight(self, seconds: float) -> None:
        self._flights += seconds != NO_FLIGHT

    def _prefer_chosen_group(self) -> None:
        last = self._session.last_group
        self._outranked = last.key if last else None

    @property
    def group_name(self) -> str:
        """The Map panel's, if the map shows or it has just been chosen, and otherwise that of the latest finding.

        It is empty if there is no group yet, and then `store` asks for one.
        """
        last = self._session.last_group
        if last is None or last.key == self._outranked or self._display.map_visible:
            return self._active_group.name
        return last.name

    def describe_target(self) -> str:
        """What the analyst is to mark, for a tool's caption."""
        return f"what is {group}" if (group := self.group_name) else "the change"

    @property
    def dates(self) -> tuple[int, int]:
        """The compared two, or else the one on view and the one before it."""
        display = self._display
        return (display.scored_date - 1, display.scored_date) if display.shown.mode == "single" else display.pair

    def store(
        self,
        shape_px: shapely.Geometry,
        origin: str = "marked",
        then: Callable[[str], object] | None = None,
        *,
        group: str = "",
        dates: tuple[int, int] | None = None,
    ) -> None:
        """Make a finding of a point or polygon at the site on view. `then` is given its id.

        That call is left out if the analyst has gone on to another cue or site meanwhile.
        With one date of a series on view, it has the dates of the change that its ground shows then.
        """
        project, site, display = self._session.project, self._display.site, self._display
        if not (project and site) or display.project is not project or display.count < 2:
            return
        dates = dates or self.dates
        maps = self._session.maps if display.count > 2 else None
        drawing = Drawing(site.searcher(), maps, shape_px, dates, display.shown.mode != "single", origin)
        flights = self._flights

        def follow(cue_id: str) -> None:
            if then and self._flights == flights and self._session.site == site:
                then(cue_id)

        def measure(name: str, interest: str | None) -> None:
            self.pending.append(shape_px)
            self.worker.add(drawing.measure, partial(self._keep, project, name, interest, follow))

        if group := group or self.group_name:
            measure(group, None)
        else:
            before, after = (site.survey.acquisitions[at].title for at in dates)
            self._group_menus.ask_group(f"Mark a change between {before} and {after}", measure, FIRST_GROUP)

    def _keep(
        self, project: Project, group: str, interest: str | None, then: Callable[[str], object], cue: StoredCue
    ) -> None:
        session = self._session
        if not (session.project is project and session.act(lambda _: project.store_mark(cue, group, interest))):
            return
        then(cue.id)
        if cue.origin == "marked":
            session.announced.emit(f"Marked it {group}. A number or G moves it to another group.")

    def regrade(self, name: str) -> None:
        """Move the finding that was drawn last to a group, once it is stored. Without one, choose the next one's."""
        cue = self._session.cue
        if self.pending:
            self.worker.add(lambda _: None, lambda _: self._regrade_selected(name))
        elif cue and cue.origin == "marked":
            self._regrade_selected(name)
        else:
            self.choose_group(name)

    def _regrade_selected(self, name: str) -> None:
        cue = self._session.cue
        if cue and cue.origin == "marked" and self._session.act(lambda project: project.label(cue.id, name)):
            self._session.announced.emit(f"Moved it to {name}")
            if any(group.name == name for group in self._active_group.groups):
                self.choose_group(name)

    def choose_group(self, name: str) -> None:
        self._active_group.try_to_choose(name)


class _MarkTool(Sketch):
    """Makes one finding, whose group a number or G chooses beforehand."""

    takes_group = True

    def __init__(self, name: str, hint: str, findings: DrawnFindings, done: Callable[[shapely.Geometry], None]) -> None:
        """The hint has a place for what is to be marked."""
        super().__init__(name, hint, done)
        self._findings = findings

    def caption(self) -> str:
        return self.hint.format(self._findings.describe_target())

    def take_group(self, name: str) -> None:
        self._findings.choose_group(name)


class MarkPointTool(_MarkTool, PointTool):
    """By one click."""


class MarkBoxTool(_MarkTool, BoxTool):
    """By a drag."""


class DrawTool(PolygonTool):
    """Makes a finding of each polygon, and stays in hand for the next."""

    shows_cues = True
    stays_in_hand = True
    takes_group = True
    traces = True

    def __init__(self, findings: DrawnFindings, session: Session) -> None:
        select = partial(session.select, seconds=NO_FLIGHT)
        super().__init__("draw", "", partial(findings.store, then=select))
        self._findings = findings

    @property
    def has_work(self) -> bool:
        return bool(self.vertices or self._findings.pending)

    def caption(self) -> str:
        if self.vertices:
            return "Double-click or Enter finishes. A right click takes a corner back, and Esc all of them."
        return f"Click round {self._findings.describe_target()}. Esc ends."

    def take_group(self, name: str) -> None:
        """The view stays where it is. In the midst of a polygon, the number is that one's group."""
        (self._findings.choose_group if self.vertices else self._findings.regrade)(name)

    def undo(self) -> bool:
        """Take back a corner, or else what has not been stored yet."""
        if self.vertices or not self._findings.pending:
            return super().undo()
        self._findings.worker.cancel()
        return True

    def paint(self, painter: QPainter, view: GroundView) -> None:
        """A finished polygon stays on view until it is stored."""
        painter.setPen(QPen(SKETCH, 1))
        for ring in shapely.get_rings(self._findings.pending):
            painter.drawPolyline(to_polygon(view.drape(shapely.get_coordinates(ring))))
        super().paint(painter, view)
