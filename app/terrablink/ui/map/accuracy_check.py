"""The accuracy check: the analyst judges a random sample of spots, which gives the true area and its interval."""

from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.progress import Progress
from terrablink.project import Estimate, Project, SampleSpot, open_project
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.map.pixel_focus import PixelFocus, SitePoint
from terrablink.ui.map.teaching import ActiveGroup
from terrablink.ui.models.display_settings import CompareMode, DisplaySettings
from terrablink.ui.models.session import NO_FLIGHT, Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import Worker, make_subprocess_task, make_timer
from terrablink.view.camera import Camera

_SPOTS_AHEAD = 2
_REREAD_DELAY_MS = 3000  # a change of the maps sends the estimate back to every site, so it waits for a pause


class AccuracyAssessment(QObject):
    """The sample of the active group, and the estimate from the spots that have been checked so far."""

    changed = Signal()
    asking = Signal()

    def __init__(self, session: Session, active_group: ActiveGroup) -> None:
        super().__init__(session)
        self._session = session
        self._active_group = active_group
        self.spots: list[SampleSpot] = []
        self.estimate: Estimate | None = None
        self.obstacle = ""
        """Why there is no estimate, though a sample has been drawn."""
        self.asked: SampleSpot | None = None
        """The spot that a check has on screen."""
        self._watched = False
        self._known_for: tuple[object, int] = None, 0
        self._estimated_for: tuple[object, int] = self._known_for
        self.worker = Worker(self)
        self.worker.failed.connect(self._show_obstacle)
        self._maps_digest = ""
        self._delay = make_timer(self, self._start_estimate, _REREAD_DELAY_MS, once=True)
        active_group.changed.connect(self._follow)
        session.loaded.connect(self._forget)

    @property
    def checked(self) -> int:
        return sum(spot.answered for spot in self.spots)

    @property
    def waiting(self) -> list[SampleSpot]:
        return [spot for spot in self.spots if not spot.answered]

    @property
    def to_confirm(self) -> list[SampleSpot]:
        """The spots that must be looked at again before the estimate is given."""
        ids = self.estimate.to_confirm if self.estimate else ()
        return [spot for spot in self.spots if spot.id in ids]

    @property
    def settled(self) -> bool:
        """Whether the estimate is that of the answers as they are now."""
        return self._estimated_for == self._known_for

    @property
    def busy(self) -> bool:
        return self.worker.busy or self._delay.isActive()

    def watch(self, watched: bool) -> None:
        """Say whether a panel shows it. If none does, it is kept up to date only in a check, or for one site."""
        self._watched = watched
        self._follow()

    def _forget(self) -> None:
        """The sites or their dates may be others now, and an estimate must not name those that are gone."""
        self.worker.cancel()
        self._delay.stop()
        self.estimate = self.asked = None
        self._known_for = None, 0

    def _follow(self) -> None:
        if self._watched or self.asked or (self.spots and not self._session.several_sites):
            self.refresh()

    def refresh(self) -> None:
        project = self._session.project
        group = self._active_group.group
        topic = project, group
        state = topic, project.version if project else 0
        if state == self._known_for:
            return
        if topic != self._known_for[0]:
            self.estimate = None
        self._known_for = state
        self.worker.cancel()
        self._delay.stop()
        self.spots = project.sampled(group.name) if project and group else []
        if project and group and project.was_sampled(group.name):
            maps, earlier_digest = self._session.all_maps, self._maps_digest
            self._maps_digest = maps.digest if maps else ""
            if self.estimate and self._session.several_sites and self._maps_digest != earlier_digest:
                self._delay.start()
            else:
                self._start_estimate()
        else:
            self._show_obstacle("")
        self.changed.emit()

    def _start_estimate(self) -> None:
        if (project := self._session.project) and (group := self._active_group.group):
            try:
                self.worker.start(project.estimator(group.name), self._show_estimate)
            except Error as error:
                self._show_obstacle(str(error))

    def _show_estimate(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self._estimated_for = self._known_for
        self.obstacle = ""
        self.changed.emit()

    def _show_obstacle(self, reason: str) -> None:
        self.estimate = None
        self._estimated_for = self._known_for
        self.obstacle = reason
        self.changed.emit()


def _draw_sample(
    path: Path, analyst: str, group: str, count: int, fresh: bool, extend: bool, progress: Progress
) -> None:
    with open_project(path, analyst=analyst) as project:
        project.sample(group, count, fresh=fresh, extend=extend, progress=progress)


def _locate(spot: SampleSpot) -> SitePoint:
    return SitePoint(spot.site, spot.x, spot.y, spot.dates)


class _View(NamedTuple):
    site: str
    shown: DisplaySettings
    camera: Camera


class AccuracyCheck:
    """Walks through the sample from site to site, with everything hidden that would give the map's answer away."""

    def __init__(
        self,
        window: QWidget,
        canvas: Canvas,
        active_group: ActiveGroup,
        assessment: AccuracyAssessment,
        focus: PixelFocus,
        tasks: Worker,
    ) -> None:
        self._window = window
        self._canvas = canvas
        self._session = canvas.session
        self._display = canvas.display
        self._active_group = active_group
        self._assessment = assessment
        self._focus = focus
        self._tasks = tasks
        self._mode: CompareMode = "side"
        self._view_before: _View | None = None
        assessment.changed.connect(self._ask_next)
        canvas.tool_changed.connect(self._end_for_tool)
        self._session.selection_changed.connect(self._end_for_cue)
        self._session.site_changed.connect(self._end_for_site)
        self._display.loaded.connect(self._end)

    @property
    def running(self) -> bool:
        return self._display.checking

    def toggle(self) -> None:
        if self.running:
            self.stop()
        else:
            self._start(fresh=False)

    def extend(self) -> None:
        self._start(fresh=False, extend=True)

    def ask_new_sample(self) -> None:
        self._assessment.refresh()
        if checked := self._assessment.checked:
            question = (
                f"A new sample sets aside your answers. {checked:,} spots of {self._active_group.name} are checked."
            )
            dialogs.confirm(self._window, question, "Draw a new sample", partial(self._start, fresh=True), risky=True)
        else:
            self._start(fresh=True)

    def _start(self, *, fresh: bool, extend: bool = False) -> None:
        project = self._session.project
        maps = self._session.all_maps
        if not (project and maps and self._active_group.group) or maps.is_empty:
            return
        self.stop()
        assessment = self._assessment
        assessment.refresh()
        group = self._active_group.name
        if assessment.checked and (assessment.waiting or assessment.to_confirm) and not (fresh or extend):
            self._begin(project, group, None)
        else:
            count, extend = 1 if fresh or extend else assessment.checked + 1, extend or assessment.estimate is not None
            draw = partial(_draw_sample, project.path, project.analyst, group, count, fresh, extend)
            self._tasks.add(make_subprocess_task(draw, "Drawing the sample"), partial(self._begin, project, group))

    def _begin(self, project: Project, group: str, _: None) -> None:
        if self._session.project is not project or self._display.project is not project or self.running:
            return
        self._session.poll()
        if self._active_group.name != group or not (site := self._session.site):
            return
        self._canvas.use_tool(None)
        self._session.select(None, NO_FLIGHT)
        self._assessment.refresh()
        self._view_before = _View(site.name, self._display.shown, self._canvas.viewport.navigator.destination)
        self._display.checking = True
        self._display.set(mode=self._mode)
        self._ask_next()

    def _ask_next(self) -> None:
        """Go to the first spot that has no answer, which after an undo is the one before.

        An answer that carries much of the estimate is asked for again first, as soon as that is known.
        """
        assessment = self._assessment
        if not self.running:
            return
        if assessment.settled and assessment.to_confirm:
            self._ask(assessment.to_confirm[0])
        elif assessment.waiting:
            self._ask(assessment.waiting[0])
        elif assessment.settled:
            self.stop()
            self._session.announced.emit("Every spot of this sample is checked.")

    def _ask(self, spot: SampleSpot) -> None:
        if spot != self._assessment.asked:
            self._assessment.asked = spot
            self._focus.show(_locate(spot), self._compare)
            upcoming = [one for one in self._assessment.waiting[: _SPOTS_AHEAD + 1] if one != spot]
            self._focus.look_ahead(list(map(_locate, upcoming[:_SPOTS_AHEAD])), self._mode)
            self._assessment.asking.emit()

    def look_at(self, spot_id: str) -> None:
        """Fly to a spot on which analysts disagree."""
        if (project := self._session.project) and (found := project.sampled_spot(spot_id)):
            self._end()
            self._session.select(None, NO_FLIGHT)
            self._focus.show(_locate(found[1]), self._compare)

    def _compare(self, before: int, after: int) -> None:
        if self._display.shown.mode != "single":
            self._mode = self._display.shown.mode
        self._display.set(date=after, other=before, mode=self._mode)

    def answer(self, truly: bool | Literal["cannot tell"]) -> None:
        """Record an answer. One that comes before the spot is on screen is dropped, since it cannot be about it."""
        if (spot := self._assessment.asked) and self._focus.arrived:
            self._session.teach(lambda project: project.verify(spot.id, truly))

    def stop(self) -> None:
        """End the check, and return to the view that it began from."""
        if self.running and (view := self._view_before):
            self._end()
            self._session.go_to_site(view.site)
            self._display.set(date=view.shown.date, other=view.shown.other, mode=view.shown.mode)
            viewport = self._canvas.viewport
            viewport.visit(view.site, partial(viewport.navigator.move, view.camera))

    def _end(self) -> None:
        if self.running:
            self._assessment.asked = None
            self._focus.clear()
            self._focus.look_ahead([], self._mode)
            self._display.checking = False
            self._display.set()

    def _end_for_tool(self) -> None:
        if self._canvas.tool not in (None, "measure"):
            self._end()

    def _end_for_site(self) -> None:
        """The analyst has gone to another site than the spot's."""
        spot, site = self._assessment.asked, self._session.site
        if spot and site and site.name != spot.site:
            self._end()

    def _end_for_cue(self) -> None:
        if self._session.selected:
            self._end()
