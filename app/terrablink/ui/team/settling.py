"""Going through the disagreements. One can be settled only while the view shows what it is about."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Signal

from terrablink.arrays import Array
from terrablink.imagery import vectors
from terrablink.project import Disagreement, Filter, Project, SampleSpot
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.session import NO_FLIGHT

_FLIGHT_S = 0.35  # long enough that a double click cannot settle the next one too


class Choice(NamedTuple):
    """One of a disagreement's answers, and who gave it."""

    answer: str
    analysts: list[str]


class Dispute(NamedTuple):
    """A disagreement, and what the view shows for it."""

    disagreement: Disagreement
    question: str
    cue_id: str | None = None
    """For a group's interest it is the group's latest cue, if there is one."""
    spot: SampleSpot | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.disagreement.field, self.disagreement.subject

    @property
    def is_about_cue(self) -> bool:
        return self.disagreement.field in ("label", "outline")

    @property
    def choices(self) -> list[Choice]:
        opinions = self.disagreement.opinions
        answers = dict.fromkeys(answer for _, answer in opinions)
        return [Choice(answer, [analyst for analyst, given in opinions if given == answer]) for answer in answers]


def list_disputes(project: Project) -> list[Dispute]:
    """A spot whose sample has lapsed is left out, since its answers no longer count."""
    disagreements, disputes = project.disagreements(), []
    groups = project.groups(refresh=False) if any(one.field == "verdict" for one in disagreements) else []
    spots = {spot.id: (group, spot) for group in groups for spot in project.sampled(group.name)}
    for one in disagreements:
        if one.field == "interest":
            disputes.append(Dispute(one, f"How much does {one.subject} matter?", _find_latest(project, one.subject)))
        elif one.field == "verdict" and one.subject in spots:
            group, spot = spots[one.subject]
            disputes.append(Dispute(one, f"Is this spot {group.name}?", spot=spot))
        elif one.field != "verdict" and project.has_cue(one.subject):
            question = "Which group is it in?" if one.field == "label" else "Which outline is right?"
            disputes.append(Dispute(one, question, one.subject))
    return disputes


def _find_latest(project: Project, name: str) -> str | None:
    group = project.find_group(name)
    return next(iter(project.listed(Filter(labelled=True, group=group.key))), None) if group else None


class Settling(QObject):
    """The open disagreements, and the one that the view is on. They are read only while they are watched."""

    listed = Signal()
    changed = Signal()
    """Which is current, or whether it is on view."""
    spot_wanted = Signal(str)

    def __init__(self, canvas: Canvas) -> None:
        super().__init__(canvas)
        self._canvas, self._session, self._viewport = canvas, canvas.session, canvas.viewport
        self.disputes: list[Dispute] = []
        self.current: Dispute | None = None
        self.rival_outlines_px: Array = np.zeros(0, object)
        """If the current one is about an outline, that of each of its choices."""
        self._watched = self._was_on_view = False
        self._settled: set[tuple[str, str]] = set()
        self._session.loaded.connect(self._settled.clear)
        self._session.revised.connect(self._read)
        self._session.selection_changed.connect(self._follow_selection)
        self._session.route.sources.append(
            lambda: [one.disagreement.subject for one in self.disputes if one.is_about_cue]
        )
        for changed in (self._viewport.navigator.moved, self._viewport.changed, self._session.picks.changed):
            changed.connect(self._follow_view)

    def watch(self, watched: bool) -> None:
        self._watched = watched
        self._read()

    def _read(self) -> None:
        """One that an undo has opened again is shown again."""
        project, known = self._session.project, {one.key for one in self.disputes}
        disputes = list_disputes(project) if project and self._watched else []
        if not (disputes or self.disputes):
            return
        self.disputes = disputes
        current = next((one for one in disputes if self.current and one.key == self.current.key), None)
        self.listed.emit()
        self._set_current(current)
        self._follow_selection()
        reopened = [one for one in disputes if one.key in self._settled - known]
        self._settled -= {one.key for one in disputes}
        if reopened and not reopened[0].is_about_cue:  # the session itself returns to a cue
            self.show(reopened[0])

    def _follow_selection(self) -> None:
        selected = self._session.selected
        if not (self.current and self.current.cue_id == selected) and (self.current or self.disputes):
            self._set_current(next((one for one in self.disputes if one.is_about_cue and one.cue_id == selected), None))
        self._follow_view()

    def _set_current(self, dispute: Dispute | None) -> None:
        if self.current and self.current.spot and dispute != self.current and self._shows_spot(self.current.spot):
            self._canvas.target = None
        self.current, self.rival_outlines_px = dispute, np.zeros(0, object)
        if dispute and dispute.disagreement.field == "outline" and (project := self._session.project):
            cue_id = dispute.disagreement.subject
            rivals, grid = project.rival_outlines(cue_id), project.site_of(cue_id).survey.grid
            self.rival_outlines_px = vectors.to_pixels(
                np.array([rivals[one.answer] for one in dispute.choices]), None, grid
            )
        self._was_on_view = self.on_view
        self._canvas.update()
        self.changed.emit()

    def _follow_view(self) -> None:
        if self.on_view != self._was_on_view:
            self._was_on_view = self.on_view
            self.changed.emit()

    @property
    def on_view(self) -> bool:
        """Whether the view has arrived at the current one, and has neither left it nor had others selected."""
        session, viewport, dispute = self._session, self._viewport, self.current
        if not (dispute and session.project and viewport.scene) or viewport.navigator.flying:
            return False
        if viewport.display.on_globe or session.chosen != ([dispute.cue_id] if dispute.cue_id else []):
            return False
        if len(self.rival_outlines_px) and not viewport.display.shown.overlays:
            return False
        if dispute.spot:
            return self._shows_spot(dispute.spot) and self._sees(np.asarray(self._canvas.target))
        if not dispute.cue_id or session.project.cue(dispute.cue_id).origin == "example":
            return True  # it lies nowhere, so the list shows all that there is of it
        return self._sees(session.outlines.of(session.project, dispute.cue_id).centre)

    @property
    def _is_left(self) -> bool:
        """Whether the view has been taken away from the current one, and is not still on its way there."""
        return not (self.on_view or self._viewport.navigator.flying) and self._viewport.scene is not None

    def _shows_spot(self, spot: SampleSpot) -> bool:
        site, target = self._session.site, self._canvas.target
        if not (site and site.name == spot.site) or target is None:
            return False
        return bool((abs(target - site.survey.grid.to_pixel(spot.x, spot.y)) <= 0.5).all())

    def _sees(self, pixel: Array) -> bool:
        view = self._canvas.ground_view
        return bool(view and view.camera.sees(view.to_screen(pixel[None])).all())

    def show(self, dispute: Dispute) -> None:
        self._session.picks.clear()
        if dispute.spot:
            self.spot_wanted.emit(dispute.spot.id)
        else:
            self._session.select(dispute.cue_id, _FLIGHT_S if dispute.cue_id else NO_FLIGHT)
        if dispute.disagreement.field == "outline":
            self._viewport.display.set(overlays=True)
        self._set_current(dispute)

    def show_next(self) -> None:
        """Or return to the current one, if the view has left it. After the last comes the first."""
        if self.disputes:
            at = self.disputes.index(self.current) + (not self._is_left) if self.current else 0
            self.show(self.disputes[at % len(self.disputes)])

    def allow_label(self) -> bool:
        """A label would settle the current one too. So if the view has left it, the key only brings the view back."""
        dispute = self.current
        if dispute and dispute.disagreement.field == "label" and not self._session.picks and self._is_left:
            self.show(dispute)
            return False
        return True

    def can_settle(self, number: int) -> bool:
        return self.current is not None and number < len(self.current.choices) and self.on_view

    def settle(self, number: int) -> None:
        """Take the current one's choice of this number, from 0, and go on to the next."""
        asked = self.current
        self._session.poll()
        if not (asked and asked == self.current and self.can_settle(number)):
            return
        at, answer = self.disputes.index(asked), asked.choices[number].answer
        if self._session.act(lambda project: project.decide(asked.disagreement, answer), f"Settled as {answer}"):
            self._settled.add(asked.key)
            if self.disputes:
                self.show(self.disputes[at % len(self.disputes)])
