"""The Outline tool: its clicks and keys in order, the outline that they make, and how that is drawn and kept."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import shapely
from PySide6.QtCore import QLineF, QPointF, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPen

from terrablink.embeddings.segmenter import ColRow
from terrablink.imagery import polygons, vectors
from terrablink.ui.canvas.tool import GroundView, Pointer, Tool
from terrablink.ui.models.session import NO_FLIGHT
from terrablink.ui.outlining.drafts import Click, Draft, answer_click
from terrablink.ui.outlining.look_ahead import LookAhead
from terrablink.ui.search.drawn_findings import FIRST_GROUP, DrawnFindings
from terrablink.ui.widgets.painting import to_path, to_polygon
from terrablink.ui.widgets.theme import SKETCH
from terrablink.ui.workers import Worker
from terrablink.ui.workspace import Workspace
from terrablink.view.outline import Outline, project_strokes

_HALO = QColor(0, 0, 0, 170)
_SIGN_PX = 3.5  # half the width of the plus or minus that shows a click
_REPLACEABLE = ("proposed", "segmented", "marked")
_COVERED_OF_OLD = 0.6  # more than half, so that one house never replaces an outline of two
_COVERED_OF_NEW = 0.3

Step = Click | Callable[[], object]
"""A click, or what a key does."""


class OutlineTool(Tool):
    """Clicks and keys are taken in order, each when the one before has been answered, so none is lost by haste."""

    name = "outline"
    shows_cues = True
    takes_group = True
    traces = True

    def __init__(self, workspace: Workspace, findings: DrawnFindings, look_ahead: LookAhead) -> None:
        self._canvas, self._session, self._display = workspace.canvas, workspace.session, workspace.display
        self._findings, self._look_ahead = findings, look_ahead
        self._drafts: list[Draft] = []
        """After each click on the present thing."""
        self._steps: deque[Step] = deque()
        """The clicks and keys that wait for their turn."""
        self._asked: Click | None = None
        self._answer: Draft | None = None
        self._being_stored: list[Outline] = []
        self._shown: Outline | None = None
        self._group = ""
        """The one whose number was pressed last, until its finding has been stored."""
        self._last_date: int | None = None
        self._last_id = ""
        self._has_flown = False
        """Whether the analyst has gone to another cue since the last click."""
        self._replaced: str | None = None
        """The selected object, if the draft is another outline of the same thing."""
        self.worker = Worker(workspace.window)
        look_ahead.changed.connect(self._take_steps)
        self._session.selection_changed.connect(self._follow_selection)
        findings.worker.busy_changed.connect(lambda: QTimer.singleShot(0, self.worker, self._follow_storing))

    @property
    def draft(self) -> Draft | None:
        return self._drafts[-1] if self._drafts else None

    @property
    def is_waiting(self) -> bool:
        return bool(self._steps or self.worker.busy or self._being_stored)

    @property
    def has_work(self) -> bool:
        return bool(self._drafts) or self.is_waiting

    @property
    def cursor(self) -> Qt.CursorShape:
        return Qt.CursorShape.CrossCursor if self._look_ahead.is_ready else Qt.CursorShape.BusyCursor

    def caption(self) -> str:
        group = self._group or self._findings.group_name
        if not self._look_ahead.encodings:
            return "Loading the segmenting model… You can click already."
        shown = self._display.shown
        if self.draft and shown.mode == "single" and shown.date != self.draft.date:
            title = self.draft.click.place.imagery.source.survey.acquisitions[self.draft.date].title
            return f"This outlines what “{title}” shows. Click on it to retry, or keep it with Enter."
        if self.draft:
            keeps = "replaces the old outline" if self._replaced else f"keeps it as {group}" if group else "keeps it"
            return f"Enter, or the next thing, {keeps}. Click beside it to add, on it to retry. Right-click takes away."
        if not self._look_ahead.is_ready:
            return "The model is reading this view… You can click already."
        return f"Click a thing to outline it{f' as {group}' if group else ''}. Esc ends."

    # The mouse and the keys

    def hover(self, pointer: Pointer | None) -> None:
        self._look_ahead.follow_cursor(pointer.pixel if pointer else None)

    def click(self, pointer: Pointer) -> bool:
        survey, pixel = self._display.survey, pointer.pixel
        on_scene = survey and self._display.site and pixel is not None and survey.grid.holds(*pixel)
        if on_scene and pixel is not None and pointer.button != Qt.MouseButton.MiddleButton:
            likely = tuple(date for date in (pointer.date, self._last_date) if date is not None)
            place = self._look_ahead.locate(pixel)
            joins = bool(pointer.modifiers & Qt.KeyboardModifier.ShiftModifier)
            self._has_flown = False
            self._add_step(Click(place, likely, self._look_ahead.usual_size_px, pointer.denies, joins))
        return True

    def double_click(self, pointer: Pointer) -> None:
        """It keeps the outline that was there before, so its first click must not have asked for the next guess."""
        if pointer.is_plain and not pointer.denies:
            self._add_step(self._take_back_retry)
            self.finish()

    def finish(self) -> None:
        self._add_step(self._keep)

    def take_group(self, name: str) -> None:
        self._add_step(lambda: self._keep(name) if self.draft else self._regroup_last(name))

    def undo(self) -> bool:
        if taken := self.has_work:
            self._add_step(lambda: self._set_drafts(self._drafts[:-1]) if self.draft else self._session.undo())
        return taken

    def cancel(self) -> bool:
        dropped = bool(self._drafts or self._steps or self.worker.busy)
        self.worker.cancel()
        self._steps.clear()
        self._set_drafts([])
        self._take_steps()
        return dropped

    def save_work(self) -> None:
        """There may be no time to ask for a first group."""
        self._keep(fallback_group=FIRST_GROUP)

    def _follow_selection(self, seconds: float) -> None:
        """An outline that is flown away from is kept, since the keys are now about what is flown to."""
        if seconds != NO_FLIGHT:
            self._has_flown = True
            if self.has_work:
                self._add_step(self.save_work)

    def reset(self) -> None:
        self.cancel()
        self._being_stored, self._group, self._last_date, self._last_id = [], "", None, ""

    # Steps

    def _add_step(self, step: Step) -> None:
        self._steps.append(step)
        self._take_steps()

    def _take_steps(self) -> None:
        while self._steps and self._can_take(self._steps[0]):
            step = self._steps.popleft()
            if isinstance(step, Click):
                self._ask(step)
            else:
                step()
        self._look_ahead.pause(self.worker.busy)
        self._canvas.follow_tool()

    def _can_take(self, step: Step) -> bool:
        """Without a draft, a key is about the outline that was kept last, which must be stored first."""
        if isinstance(step, Click):
            return not self.worker.busy and self._look_ahead.encodings is not None
        return not self.worker.busy and bool(self._drafts or not self._being_stored)

    def _ask(self, click: Click) -> None:
        encodings, draft, self._asked = self._look_ahead.encodings, self.draft, click
        assert encodings
        self.worker.start(lambda _: answer_click(encodings, draft, click), partial(self._take_answer, click))

    def _take_answer(self, click: Click, answer: Draft | None) -> None:
        self._answer = answer
        if answer is None:
            self._session.announced.emit(_explain_no_answer(click, self.draft))
        elif answer.click is not click:
            self._set_drafts([*self._drafts, answer])
        else:
            self._keep()
            self._set_drafts([answer])
        self._take_steps()

    def _set_drafts(self, drafts: list[Draft]) -> None:
        self._drafts = drafts
        self._shown = Outline(drafts[-1].shape) if drafts else None
        self._replaced = self._find_replaced(drafts[-1].shape) if drafts else None

    def _take_back_retry(self) -> None:
        if len(self._drafts) > 1 and self._drafts[-1].others and self._drafts[-1] is self._answer:
            self._set_drafts(self._drafts[:-1])

    # Keeping

    def _keep(self, group: str = "", *, fallback_group: str = "") -> None:
        draft, outline, replaced = self.draft, self._shown, self._replaced
        if not (draft and outline):
            return
        self._set_drafts([])
        self._last_date = draft.date
        self._look_ahead.kept_sizes_px.append(draft.shape.area**0.5)
        if replaced:
            self._replace(replaced, draft, group)
            return
        if self._is_known(draft.shape):
            self._session.announced.emit("That one has been outlined already. Select it first, to replace its outline.")
            return
        self._group = group or self._group
        group = self._group or self._findings.group_name or fallback_group
        before, after = draft.click.place.dates
        then = None if self._has_flown else self._select_kept
        self._findings.store(draft.shape, "segmented", then, group=group, dates=(before, after))
        if self._findings.worker.busy:  # otherwise it is asking for the first group
            self._being_stored.append(outline)

    def _find_replaced(self, shape: shapely.Geometry) -> str | None:
        """The analyst's own features keep their outlines, and a detector's cue is no object yet."""
        project, cue = self._session.project, self._session.cue
        if not (project and cue and cue.origin in _REPLACEABLE) or self._session.picks:
            return None
        old = self._session.outlines.of(project, cue.id).shape
        shared_px = (old & shape).area
        is_same_thing = shared_px >= _COVERED_OF_OLD * old.area and shared_px >= _COVERED_OF_NEW * shape.area
        return cue.id if is_same_thing else None

    def _replace(self, cue_id: str, draft: Draft, group: str) -> None:
        outline = vectors.to_map(draft.shape, draft.click.place.imagery.source.survey.grid)
        if self._session.act(lambda project: project.reshape(cue_id, outline), "Replaced its outline"):
            self._last_id = cue_id
            if group:
                self._regroup_last(group)

    def _is_known(self, shape: shapely.Geometry) -> bool:
        """Whether a finding in view has nearly this outline, so that the thing would count twice."""
        project, session = self._session.project, self._session
        assert project
        around = self._canvas.marks.within(shape.envelope)
        findings = [session.outlines.of(project, one) for one in around if project.standing(one).labelled]
        return any(polygons.is_nearly_same(shape, known.shape) for known in [*findings, *self._being_stored])

    def _select_kept(self, cue_id: str) -> None:
        """So that the editing keys apply to it."""
        if not self._display.teaching:
            self._last_id = cue_id
            self._session.select(cue_id, NO_FLIGHT)

    def _regroup_last(self, group: str) -> None:
        """Unlike a label in the queue, it leaves the view where it is. With no last one, it is the next one's group."""
        if self._session.chosen != [self._last_id]:
            self._findings.choose_group(group)
        elif self._session.act(lambda project: project.label(self._last_id, group)):
            self._session.announced.emit(f"Moved it to {group}")

    def _follow_storing(self) -> None:
        if self._being_stored and not self._findings.worker.busy:
            self._being_stored, self._group = [], ""
            self._take_steps()

    # Painting

    def paint(self, painter: QPainter, view: GroundView) -> None:
        zoom = view.camera.zoom(view.terrain)
        for outline in filter(None, [*self._being_stored, self._shown]):
            path = to_path(*project_strokes([outline.drape(*view, zoom)], *view))
            width_px = 2 if outline is self._shown else 1
            painter.strokePath(path, QPen(_HALO, width_px + 2))
            painter.strokePath(path, QPen(SKETCH, width_px))
        if draft := self.draft:
            _paint_signs(painter, view, draft.inside, is_plus=True)
            _paint_signs(painter, view, draft.outside, is_plus=False)
        for step in [self._asked if self.worker.busy else None, *self._steps]:
            if isinstance(step, Click):
                _paint_signs(painter, view, [step.col_row], is_plus=not step.denies)


def _paint_signs(painter: QPainter, view: GroundView, clicks: Sequence[ColRow], *, is_plus: bool) -> None:
    across, down = QPointF(_SIGN_PX, 0), QPointF(0, _SIGN_PX)
    points = to_polygon(view.to_screen(np.reshape(clicks, (-1, 2)))).toList()
    lines = [QLineF(point - arm, point + arm) for point in points for arm in ((across, down) if is_plus else (across,))]
    for pen in (QPen(_HALO, 3.5), QPen(SKETCH, 1.5)):
        painter.setPen(pen)
        painter.drawLines(lines)


def _explain_no_answer(click: Click, draft: Draft | None) -> str:
    is_inside = draft is not None and shapely.contains_xy(draft.shape, *click.col_row)
    if click.denies:
        return "Nothing would be left. Esc drops the outline." if is_inside else "Right-click on a part to take it away"
    return "The model has no other guess" if is_inside else "The model sees nothing there. Y draws an outline by hand."
