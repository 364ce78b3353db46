"""Stepping through the maps' objects: finding them, keeping them up to date, and finishing with them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtCore import Signal

from terrablink.errors import Error
from terrablink.progress import Progress
from terrablink.project import MapObject, Project, open_project
from terrablink.ui.actions import can_map
from terrablink.ui.map.teaching import ActiveGroup
from terrablink.ui.models.session import NO_FLIGHT
from terrablink.ui.objects.heading import ObjectsHeading
from terrablink.ui.objects.object_list import ObjectList
from terrablink.ui.outlining.model_offer import SegmenterOffer
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import Worker, make_subprocess_task, make_timer
from terrablink.ui.workspace import Controller, Workspace
from terrablink.units import format_count

_QUIET_MS = 3000  # without a key or a click, after which the proposals follow what has been taught
_STEADY_PERCENTILE = 75  # of the objects' widths, which sets the zoom
_NO_MAP = "There is no map yet, and so no objects. Label a cue, or press Q and click a change."


class ObjectsController(Controller):
    """Lists the maps' objects in place of the queue. The review's own keys give the verdicts."""

    started = Signal()

    def __init__(self, workspace: Workspace, active_group: ActiveGroup, segmenters: SegmenterOffer) -> None:
        super().__init__(workspace)
        self._active_group = active_group
        self._segmenters = segmenters
        self.list: ObjectList | None = None
        self.heading = ObjectsHeading(self.session, workspace.actions)
        self._finding = Worker(self)
        self._quiet = make_timer(self, self._update_quietly, _QUIET_MS, once=True)
        self._found_on = ""
        """The digest of the maps whose objects are listed."""
        self._map_was_shown = False

        self.heading.chosen.connect(self.start)
        self.heading.left.connect(self.leave)
        self._finding.progressed.connect(self.heading.show_progress)
        self._finding.failed.connect(self._report_failure)
        self.session.about_to_act.connect(self._give_way)
        self.session.revised.connect(self._follow_session)
        self.session.selection_changed.connect(self._follow_selection)

    @property
    def busy(self) -> bool:
        return self._finding.busy

    # Coming and going

    def toggle(self) -> None:
        if self.list:
            self.leave()
        else:
            self.start(self._choose_group())

    def _choose_group(self) -> str | None:
        """All groups, as for the grades of one kind of thing. If any is said to have no count, the active one."""
        active = self._active_group.group
        return active.key if active and any(group.counted is False for group in self._active_group.groups) else None

    def start(self, group_key: str | None) -> None:
        """List a group's objects, or with None all groups'. A selected proposal stays selected."""
        session = self.session
        if not (session.project and (maps := session.all_maps) and maps.groups):
            raise Error(_NO_MAP)
        self.canvas.use_tool(None)
        for group in self._active_group.groups:
            if group.key == group_key:  # so that what is drawn among them joins them
                self._active_group.choose(group.name)
        if self.list or not session.keep_proposed(session.chosen):
            session.select(None, NO_FLIGHT)
        if not self.list:
            self._map_was_shown = self.display.shown.map
            self.display.judging_objects = True
            self.display.set(map=False, overlays=True)  # its colour would hide what is to be judged
        self.viewport.navigator.steady_widths_px = {}
        self.list = ObjectList(
            session, session.project, group_key, least_sure_first=self.heading.least_sure_first.isChecked()
        )
        self.list.exhausted.connect(self.update)
        session.set_listing(self.list)
        self.started.emit()
        self._find(self._go_on, keep=session.chosen)

    def leave(self) -> None:
        self.session.select(None, NO_FLIGHT)
        self.session.set_listing(None)
        self.display.pause()
        self.display.set(map=self._map_was_shown or self.display.shown.map)

    def _follow_session(self) -> None:
        """A search, a detection or another project may have taken the list's place, or its group may be gone."""
        if not self.list:
            return
        if self.session.listing is not self.list:
            self.list = None
            self._finding.cancel()
            self._quiet.stop()
            self.viewport.navigator.steady_widths_px = {}
            self.display.judging_objects = False
            self.display.set()
        elif not self.list.groups:
            self.leave()
        else:
            self._quiet.start()

    def _follow_selection(self) -> None:
        """A proposal that is selected from elsewhere, as by Undo or on reopening, brings its list back."""
        session = self.session
        if self.list:
            self.list.follow_selection()
            self._quiet.start()
        elif session.selected and can_map(self) and not self.canvas.in_hand and (cue := session.cue):
            is_mapped = any(group.key == cue.proposed_as for group in self._active_group.groups)
            if is_mapped and session.keep_proposed([cue.id]):
                self.start(self._choose_group() and cue.proposed_as)

    # Finding the objects

    def update(self) -> None:
        """Take in what the verdicts have taught the map."""
        self._find(self._go_on)

    def _update_quietly(self) -> None:
        """The objects on screen stay as they are, since a key may be on its way to them."""
        maps = self.session.all_maps if self.list else None
        if maps and maps.digest != self._found_on and not self.busy and can_map(self):
            self._find(lambda: None, keep=self.session.chosen)

    def _give_way(self) -> None:
        """What an update would bring is out of date, or would come under the analyst's hands."""
        if self.list and self.list.is_filled:
            self._finding.cancel()

    def _find(self, then: Callable[[], object], keep: Sequence[str] = ()) -> None:
        project, listing = self.session.project, self.list
        if not (project and listing and listing.groups):
            return
        finder = project.object_finder(listing.groups[0].name if listing.group_key else None, keep=keep)
        self._finding.start(finder, partial(self._take, project, listing, finder.maps.digest, then))

    def _take(
        self, project: Project, listing: ObjectList, digest: str, then: Callable[[], object], found: list[MapObject]
    ) -> None:
        self._found_on = digest
        self._steady_zoom(project, found)
        project.refresh()
        listing.fill(found)
        self.session.refresh_list()
        listing.follow_selection()
        if self.list is listing:
            then()

    def _steady_zoom(self, project: Project, found: Sequence[MapObject]) -> None:
        areas_px = defaultdict(list)
        for one in found:
            areas_px[one.site].append(one.area_px)
        for site, of_site in areas_px.items():
            width_px = float(np.percentile(of_site, _STEADY_PERCENTILE)) ** 0.5
            self.viewport.navigator.steady_widths_px.setdefault(project.site(site).survey.grid, width_px)

    def _go_on(self) -> None:
        """Select the next object that waits, unless the selected one does, or else say that none is left."""
        session, listing = self.session, self.list
        assert listing
        if (cue_id := listing.find_next()) is None:
            cue_id = listing.find_next(set_aside=True)
            session.announced.emit(self._describe_end(listing))
        if cue_id and cue_id != session.selected:
            session.select(cue_id)

    def _describe_end(self, listing: ObjectList) -> str:
        if not self.session.count:
            return "The map has no objects. Press Q and click some, to teach it."
        if waiting := len(listing.list_waiting()):
            return f"Nothing waits but {format_count(waiting, 'object')} that you set aside"
        return "Every object has its verdict. Draw any that were missed with Y; Esc goes back to the queue."

    def _report_failure(self, message: str) -> None:
        if self.list and not self.list.is_filled:
            self.leave()
        elif maps := self.session.all_maps:
            self._found_on = maps.digest  # so that it is not tried again at every pause
        self.errors.report(message)

    # Many at once

    def confirm_rest(self) -> None:
        """Ask first, and about the objects of the map as it is now."""
        self._find(self._ask_to_confirm)

    def _ask_to_confirm(self) -> None:
        session, project = self.session, self.session.project
        assert self.list and project
        standings = {one: project.standing(one) for one in self.list.list_waiting()}
        groups = {one: group.name for one, (group, _, set_aside, _) in standings.items() if group and not set_aside}
        if not groups:
            self._go_on()
            return
        what = format_count(len(groups), "object")
        counts = ", ".join(f"{count:,} {name}" for name, count in Counter(groups.values()).most_common())
        question = f"Confirm {what} as proposed: {counts}? They then count as checked by you, and teach the map."
        question += " Those that you set aside still wait." * (len(groups) < len(standings))

        def confirm() -> None:
            if session.project is project and session.act(lambda _: project.confirm(groups), f"Confirmed {what}"):
                self.update()

        dialogs.confirm(self.window, question, "Confirm them", confirm)

    def outline_all(self) -> None:
        """Have a segmenting model outline the listed groups' objects, or those that would be listed."""
        if not self._active_group.groups:
            raise Error(_NO_MAP)
        self._segmenters.require(self._outline_with)

    def _outline_with(self, model: str) -> None:
        if not (project := self.session.project):
            return
        key = self.list.group_key if self.list else self._choose_group()
        group = next((group.name for group in self._active_group.groups if group.key == key), None)
        outline = partial(_outline_objects, project.path, project.analyst, group, model)
        self.tasks.add(make_subprocess_task(outline, "Outlining the objects"), partial(self._show_outlined, project))

    def _show_outlined(self, project: Project, counts: tuple[int, int]) -> None:
        if self.session.project is project:
            self.session.poll()
            outlined, total = counts
            advice = "" if self.list else " Shift+O steps through them."
            self._update_quietly()
            self.session.announced.emit(f"The model outlined {outlined:,} of {format_count(total, 'object')}.{advice}")


def _outline_objects(path: Path, analyst: str, group: str | None, model: str, progress: Progress) -> tuple[int, int]:
    """How many objects have the model's outline, and how many there are."""
    with open_project(path, analyst=analyst) as project:
        found = project.objects(group, model=model, progress=progress)
    return sum(one.origin == "segmented" for one in found), len(found)
