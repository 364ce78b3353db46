"""The review as the window sees it: the open project, the listed cues and the selected one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.project import Cue, CueList, Effect, Event, Filter, Group, Maps, Project, Site, SiteMaps
from terrablink.ui.models.cue_selection import MultiSelection, OutlineCache, Route, find_edited_cue
from terrablink.ui.models.group_keys import GroupKeys
from terrablink.ui.models.queue_order import Ordering
from terrablink.units import format_count

QUICK = 0.09
"""Seconds of flight from the keyboard, where the next cue is wanted at once."""
SLOW = 0.6
NO_FLIGHT = -1.0


class Listing(Protocol):
    """Objects that are listed in place of the queue. They keep their rows when they are labelled."""

    def list_cues(self, project: Project) -> CueList: ...

    def advance(self) -> bool:
        """Select the next that waits for a verdict. False if there is none."""

    def describe_verdict(self, project: Project, ids: Sequence[str], group: str) -> str: ...


class Session(QObject):
    """The open project, its queue as it is filtered and ordered, and the selection. All edits go through it."""

    loaded = Signal()
    changed = Signal()
    """The labels, or what is listed."""
    revised = Signal()
    """As `changed`, and also after a training sample for the maps, which leaves the list as it is."""
    selection_changed = Signal(float)
    """With the seconds to fly there in, or NO_FLIGHT."""
    sites_changed = Signal()
    """Other sites than the one on view have been added or detected again. Unlike `loaded`, it upsets nothing."""
    site_changed = Signal()
    """Another site is on view. If a cue has led there, `selection_changed` follows."""
    leaving_site = Signal()
    """For another, or since the project is about to be closed."""
    closing = Signal()
    """The last moment at which the open project can be written to."""
    about_to_act = Signal()
    labelled = Signal(list, object)
    """With the ids of the cues that were given a group, and the `Effect` on the queue."""
    announced = Signal(str)
    failed = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.project: Project | None = None
        self.site: Site | None = None
        """The one on view, which is always that of the selected cue."""
        self.several_sites = False
        self.listed: CueList | None = None
        self.listing: Listing | None = None
        self.selected: str | None = None
        self.picks = MultiSelection(self)
        self.route = Route()
        self.keys = GroupKeys(None)
        self.filter = Filter()
        self.ordering = Ordering(self)
        self.found_as = ""
        """What the cues of `filter.ids` are, such as "similar places"."""
        self.outlines = OutlineCache()
        self._passed: list[str] = []
        self._listed_features = False
        """Whether the queue held only the analyst's own features, as it will again after the objects."""
        self._revision = -1
        self._site_revision = -1
        self.ordering.worker.failed.connect(self.failed)
        self.ordering.arrived.connect(lambda: self.refresh_list(hold=False))
        self.changed.connect(self._number_groups)  # before any panel hears of the change
        self.changed.connect(self.revised)

    def load(self, project: Project | None, site: Site | None = None) -> None:
        """Close the open project, and take this one instead, at one of its sites or else at the first."""
        self.leaving_site.emit()
        self.closing.emit()
        self.about_to_act.emit()
        self.ordering.reset()
        self.picks.clear()
        if self.project:
            self.project.close()
        self.project = project
        sites = project.sites() if project else []
        self.site = site or next(iter(sites), None)
        self.several_sites = len(sites) > 1
        self.keys = GroupKeys(project)
        self.outlines.clear()
        self.selected = None
        self.filter = Filter()
        self.listed = self.listing = None
        self._passed = []
        self._revision = project.revision if project else -1
        self._site_revision = self.site.revision if self.site else -1
        self.loaded.emit()
        self.refresh_list()
        self.site_changed.emit()
        self.selection_changed.emit(NO_FLIGHT)

    @property
    def cue(self) -> Cue | None:
        return self.project.cue(self.selected) if self.project and self.selected else None

    @property
    def position(self) -> int | None:
        """Where the selected cue stands in the list."""
        return self.listed.position(self.selected) if self.listed and self.selected else None

    @property
    def count(self) -> int:
        return len(self.listed or ())

    @property
    def groups(self) -> list[Group]:
        return self.project.groups(refresh=False) if self.project else []

    @property
    def mapped_groups(self) -> list[Group]:
        """Those that are not ignored, and so have a map."""
        return [group for group in self.groups if group.interest != "ignore"]

    def _number_groups(self) -> None:
        self.keys.follow(self.groups)

    @property
    def last_group(self) -> Group | None:
        """The group of the latest finding."""
        return self.project.last_finding_group() if self.project else None

    def predicted(self, ids: Iterable[str]) -> Group | None:
        """The group that all of these cues are in or are predicted for, if any of them still waits."""
        standings = list(map(self.project.standing, ids)) if self.project else []
        groups = {standing.group for standing in standings}
        return groups.pop() if len(groups) == 1 and not all(standing.labelled for standing in standings) else None

    def can_confirm(self, ids: Sequence[str]) -> bool:
        """Whether Enter would label any of them. Proposed objects need not share their group."""
        return self.predicted(ids) is not None or bool(self.keep_proposed(ids))

    def keep_proposed(self, ids: Iterable[str]) -> list[str]:
        """Those that a map proposes as objects, and that still wait."""
        project = self.project
        return [one for one in ids if project and project.cue(one).proposed_as and not project.standing(one).labelled]

    @property
    def maps(self) -> SiteMaps | None:
        """The maps of the site on view, or None if there is no project or the site's imagery is missing."""
        try:
            return self.project.maps(refresh=False).at(self.site.name) if self.project and self.site else None
        except Error:
            return None

    @property
    def all_maps(self) -> Maps | None:
        """The maps of all sites, which opens none. None if there is no project, or no map can be made."""
        try:
            return self.project.maps(refresh=False) if self.project else None
        except Error:
            return None

    def id_at(self, position: int) -> str:
        assert self.listed
        return self.listed[position]

    # The list

    def refresh_list(self, *, hold: bool = True) -> None:
        """Rank and filter again. With `hold`, the selected cue keeps its row, so the list does not jump."""
        if project := self.project:
            place, selected = self.position if hold else None, self.selected
            self._follow_ids(project)
            if project.revision != self._revision:
                place = place if self._follow_new_cues(project) else None
            listing = self.listing
            self.listed = listing.list_cues(project) if listing else self.ordering.list_cues(project, self.filter)
            if place is not None and self.selected and not listing:
                self.listed = self.listed.move(self.selected, place)
            if self.selected != selected:
                self.selection_changed.emit(NO_FLIGHT)
        self.changed.emit()

    def _follow_ids(self, project: Project) -> None:
        """Keep the selected and picked cues that the project still has, under the ids that they have now."""
        self.selected = project.cue(self.selected).id if self.selected and project.has_cue(self.selected) else None
        self.picks.set(project.cue(one).id for one in self.picks if project.has_cue(one))

    def _follow_new_cues(self, project: Project) -> bool:
        """True if they are all at other sites, so that the review goes on where it is."""
        assert self.site
        self._revision = project.revision
        self.several_sites = len(project.sites()) > 1
        goes_on = self.several_sites and self.site.revision == self._site_revision
        self._site_revision = self.site.revision
        if goes_on:
            self.sites_changed.emit()
        else:
            self.listed = self.listing = None
            self.ordering.forget_ranks()
            self.filter = replace(self.filter, among=None)
            self.loaded.emit()
            self.selection_changed.emit(NO_FLIGHT)
        self.ordering.rank(project, self.filter.site)
        return goes_on

    def set_listing(self, listing: Listing | None) -> None:
        """List objects in place of the queue, or with None return to it. Of the filter, only the site stays."""
        if not self.listing:
            self._listed_features = self.filter.imported
        self.listing = listing
        self.filter = Filter(site=self.filter.site, imported=self._listed_features and not listing)
        self.picks.clear()
        self.set_filter()

    @property
    def noun(self) -> str:
        """What the listed things are called."""
        return "object" if self.listing else "feature" if self.filter.imported else "cue"

    def count_cues(self, ids: Sequence[str]) -> str:
        return format_count(len(ids), self._choose_noun(ids))

    def _choose_noun(self, ids: Sequence[str]) -> str:
        """By what the first of them is."""
        if not (self.project and ids and self.project.has_cue(ids[0])):
            return self.noun
        [cue] = self.project.stored_cues([ids[0]])
        return "feature" if cue.origin == "imported" else "object" if self.listing or cue.is_object else "cue"

    def set_filter(self, **changes: Any) -> None:
        self.filter, self._passed = replace(self.filter, **changes), []
        if self.project and changes.get("site"):  # more of its cues may be listed than were ordered
            self.ordering.rank(self.project, self.filter.site)
        self.refresh_list(hold=False)
        if self.picks and self.listed is not None:  # a key must not label what the filter has just hidden
            self.picks.set(self.listed.only(self.picks))

    def clear_filter(self) -> None:
        self.filter = Filter()
        self.set_filter()

    def list_found(self, ids: Sequence[str], found_as: str) -> None:
        """List a search's results in place of the queue, if any of them is waiting."""
        self.found_as = found_as
        self.listing = None
        self.set_filter(ids=tuple(ids), labelled=False)
        if not self.count:
            self.announced.emit(f"There are no {found_as} to review")
            self.leave_found()

    def leave_found(self) -> None:
        self.set_filter(ids=None)

    def set_order(self, method: str) -> None:
        self.ordering.method, self._passed = method, []
        self.ordering.forget_ranks()
        if self.project:
            self.ordering.rank(self.project, self.filter.site)
        self.refresh_list(hold=False)

    def poll(self) -> None:
        """Read what another window or program has written to the project."""
        if self.project and (self.project.refresh() or self.project.revision != self._revision):
            self.refresh_list()

    # The site on view

    def go_to_site(self, name: str) -> None:
        """Put a site on view. A cue that was selected at another is let go."""
        if self.site and name != self.site.name:
            if self.selected:
                self.select(None, NO_FLIGHT)
            self._enter_site(name)

    def _enter_site(self, name: str) -> None:
        """A queue that is narrowed to the site on view follows."""
        assert self.project
        self.leaving_site.emit()
        self.site = self.project.site(name)
        self._site_revision = self.site.revision
        self.site_changed.emit()
        if self.filter.site not in (None, name):
            self.set_filter(site=name)

    def _follow_selected_cue(self) -> None:
        """An example from another project lies at no site."""
        if (cue := self.cue) and self.site and cue.site != self.site.name and np.isfinite(cue.x):
            self._enter_site(cue.site)

    # The selection

    def select(self, cue_id: str | None, seconds: float = SLOW) -> None:
        self.about_to_act.emit()
        self.selected = cue_id
        if cue_id not in self.picks:
            self.picks.clear()
        self._follow_selected_cue()
        self.selection_changed.emit(seconds)

    def pick(self, ids: Iterable[str]) -> None:
        """Select several. The selected cue stays on show only if it is one of them."""
        wanted = list(ids)
        if wanted and self.selected and self.selected not in wanted:
            self.select(None, NO_FLIGHT)
        self.picks.set(wanted)

    def toggle_pick(self, cue_id: str) -> None:
        """Add a cue to those that are chosen, or take it from them."""
        chosen = self.chosen
        if chosen == [cue_id]:
            self.select(None, NO_FLIGHT)
        else:
            self.pick([one for one in chosen if one != cue_id] if cue_id in chosen else [*chosen, cue_id])

    @property
    def chosen(self) -> list[str]:
        """The cues that a label would go to."""
        return list(self.picks) or ([self.selected] if self.selected else [])

    def step(self, by: int, seconds: float = QUICK) -> bool:
        """Select the next or previous cue. False at the end of the list."""
        if (ahead := self.route.list_ahead(self.selected, by)) is not None:
            return self._select_first(ahead, seconds)
        place = self.position
        if place is None and self.listing and self.listing.advance():
            return True
        wanted = 0 if place is None else place + by
        if not 0 <= wanted < self.count:
            return False
        if self.selected and place is not None and by > 0 and self.selected not in self._passed:
            self._passed.append(self.selected)
        self.select(self.id_at(wanted), seconds)
        return True

    def _select_first(self, ids: Sequence[str], seconds: float) -> bool:
        if ids:
            self.select(ids[0], seconds)
        return bool(ids)

    def upcoming(self, count: int) -> list[str]:
        start = 0 if (place := self.position) is None else place + 1
        return [self.id_at(at) for at in range(start, min(start + count, self.count))]

    # Actions

    def act(self, action: Callable[[Project], object], message: str = "") -> bool:
        """Run something on the project, re-rank, and say what it did. False if it was refused."""
        if not self._try_edit(action, message):
            return False
        self.refresh_list()
        return True

    def teach(self, action: Callable[[Project], object], message: str = "") -> bool:
        """Like `act`, for an edit of the maps. The queue is ranked again only if its groups or cues have changed."""
        self.about_to_act.emit()
        self.poll()
        groups = self.groups
        if not self._try_edit(action, message):
            return False
        if self.groups == groups and self.project and self.project.revision == self._revision:
            self.revised.emit()
        else:
            self.refresh_list()
        return True

    def _try_edit(self, action: Callable[[Project], object], message: str) -> bool:
        if self.project is None:
            return False
        self.about_to_act.emit()
        version = self.project.version
        try:
            result = action(self.project)
        except Error as error:
            self.failed.emit(str(error))
            if self.project.version != version:  # the attempt has taken in another's work
                self.refresh_list()
            return False
        if message:
            adds_nothing = result is None or (isinstance(result, Effect) and result == Effect())
            self.announced.emit(message if adds_nothing else f"{message}: {result}")
        return True

    def label(self, ids: Sequence[str], group: str, interest: str | None = None) -> None:
        def action(project: Project) -> object:
            effect = project.label(ids, group, interest)
            self.labelled.emit(list(ids), effect)
            return effect if self._choose_noun(ids) == "cue" else None  # it is about the detector's cues

        message = f"Labelled {self.name_cues(ids)} {group}"
        if self.listing and self.project:
            message = self.listing.describe_verdict(self.project, ids, group)
        self.act_and_advance(ids, action, message)

    def remove(self, ids: Sequence[str]) -> None:
        self.act_and_advance(ids, lambda project: project.remove(ids), f"Deleted {self.name_cues(ids)}")

    def name_cues(self, ids: Sequence[str]) -> str:
        return self.count_cues(ids) if len(ids) > 1 else "it"

    def accept(self, ids: Sequence[str], group: str) -> None:
        """Label cues with the group that is confidently predicted for them."""
        message = f"Accepted {self.count_cues(ids)} as {group}"
        self.act_and_advance(ids, lambda project: project.accept(group, ids), message)

    def act_and_advance(self, ids: Sequence[str], action: Callable[[Project], object], message: str) -> None:
        """Make an edit of some cues, and go on to the next if the selected one is among them."""
        ahead = self.route.list_ahead(self.selected, 1) if self.selected in ids else []
        if not self._try_edit(action, message):
            return
        self.picks.clear()
        if ahead is None:
            self._advance()
        else:
            self.refresh_list()
            self._select_first([one for one in ahead if one not in ids], QUICK)

    @property
    def lists_suspected_cloud(self) -> bool:
        return bool(self.listed and self.listed.suspected.any())

    def toggle_suspected_cloud(self) -> None:
        """Bring the cues on suspected cloud back into the queue, or send them to its end again."""
        if not (project := self.project):
            return
        back = not project.cloud_brought_back
        message = "Cues on suspected cloud " + ("now rank like any other" if back else "wait at the end again")
        if self._try_edit(lambda _: project.bring_back_cloud(back), message):
            self._passed = []
            self.refresh_list(hold=False)

    def set_aside(self, ids: Sequence[str]) -> None:
        what = f" {self.name_cues(ids)}" if len(ids) > 1 else ""
        where = "list" if self.listing else "queue"
        self.act_and_advance(
            ids, lambda project: project.set_aside(ids), f"Set{what} aside until the end of the {where}"
        )

    def _advance(self) -> None:
        """Select the best of the remaining cues. Those that were passed over stay above it."""
        project = self.project
        assert project
        if self.listing or project.revision != self._revision:
            self.refresh_list()
        if self.listing:
            self._deselect_if_gone()
            self.listing.advance()
            return
        start = self._relist_around_selection(project)
        positions = [at for at in (start, start + 1, self.count - 1) if 0 <= at < self.count]
        self.selected = next((one for one in map(self.id_at, positions) if one != self.selected), None)
        self._follow_selected_cue()
        self.changed.emit()
        self.selection_changed.emit(QUICK)

    def _relist_around_selection(self, project: Project) -> int:
        """List the cues again, and return the position at which the review goes on."""
        assert self.listed is not None
        place = self.position or 0
        now = self.ordering.list_cues(project, self.filter)
        if self.filter.labelled:  # going over old labels: keep their order
            self.listed = self.listed.among(now)
            return place + 1
        passed = self.listed.take(slice(place)).only(self._passed).among(now)
        self.listed = passed + now.without(passed)
        return len(passed)

    def undo(self) -> None:
        """Undo the last action, and return to the cue that it concerned."""
        if event := self._step_history(Project.undo, "Undone"):
            cue_id = None if event.action == "mark" else find_edited_cue(event)
            self.refresh_list(hold=cue_id is None)
            if cue_id and self._is_present(cue_id):
                is_in_view = event.action == "reshape" and cue_id == self.selected
                self.select(cue_id, NO_FLIGHT if is_in_view else QUICK)
            else:
                self._deselect_if_gone()

    def redo(self) -> None:
        """Redo an action, and move on from the cue that it concerned, as the action itself did."""
        if event := self._step_history(Project.redo, "Redone"):
            is_reshaped = any(edit.field == "outline" for edit in event.edits)
            cue_id = None if is_reshaped else find_edited_cue(event)
            self.refresh_list(hold=cue_id is None)
            self._deselect_if_gone()
            if cue_id and cue_id == self.selected:
                self.step(1)

    def _step_history(self, step: Callable[[Project], Event | None], message: str) -> Event | None:
        event = None

        def action(project: Project) -> None:
            nonlocal event
            if event := step(project):
                self.announced.emit(f"{message}: {project.describe(event)}")

        self.picks.clear()
        self._try_edit(action, "")
        if event is None:  # the attempt may still have taken in another window's work
            self.refresh_list()
        return event

    def _deselect_if_gone(self) -> None:
        if self.selected and not self._is_present(self.selected):
            self.select(None, NO_FLIGHT)

    def _is_present(self, cue_id: str) -> bool:
        return self.project is not None and self.project.has_cue(cue_id) and self.project.standing(cue_id).shown
