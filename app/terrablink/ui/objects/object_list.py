"""The objects that are listed in place of the queue: their order, and where the analyst is among them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Signal

from terrablink.project import ANY_GROUP, CueList, Filter, Group, MapObject, Project
from terrablink.ui.models.session import QUICK, Session

_STRIP_PX = 128  # the list goes to and fro along strips of the ground, about one view high


class GroupCount(NamedTuple):
    group: Group
    confirmed: int
    proposed: int


class ObjectList(QObject):
    """One group's objects, or all groups'. Rows keep their order, and only those after the selected one are renewed."""

    exhausted = Signal()
    """The analyst has gone on, and nothing waits but what was set aside."""

    def __init__(self, session: Session, project: Project, group_key: str | None, *, least_sure_first: bool) -> None:
        super().__init__()
        self._session = session
        self._project = project
        self.group_key = group_key
        self._least_sure_first = least_sure_first
        self.is_filled = False
        """Whether its objects have been found."""
        self._rows = project.listed(Filter(ids=()))
        """All that have been listed. One that is deleted keeps its row here, for when that is undone."""
        self._place = -1
        """The row that was selected last."""
        self._labelled_before = self._rows
        self._forced: Counter[str] = Counter()
        """By group, the polygons that were forced into the map. They count as confirmed, but take no verdict."""

    @property
    def groups(self) -> list[Group]:
        mapped = self._session.mapped_groups
        return [group for group in mapped if self.group_key in (None, group.key)]

    # What is listed

    def fill(self, found: Sequence[MapObject]) -> None:
        """Take newly found objects. Those that lie behind the analyst come last."""
        self._forced = Counter(one.group for one in found if one.origin == "forced")
        self._labelled_before = self._project.listed(Filter(labelled=True))
        passed = self._rows.take(slice(self._place + 1))
        ahead = self._list_present(Filter()).only(one.id for one in found).without(passed)
        ahead = _sort_along_ground(ahead, start=passed.take(slice(-1, None)))
        if self._least_sure_first:  # a proposal's score is the map's confidence in it
            ahead = ahead.take(np.argsort(ahead.scores, kind="stable"))
        self._rows = passed + ahead
        self.is_filled = True

    def list_cues(self, project: Project) -> CueList:
        """An object that has been drawn or cut off since the last `fill` follows the selected one."""
        if not self.is_filled:
            return self._rows
        labelled_since = project.listed(Filter(labelled=True)).without(self._labelled_before)
        if new := (labelled_since + self._list_proposed(Filter())).without(self._rows):
            self._rows = self._rows.take(slice(self._place + 1)) + new + self._rows.take(slice(self._place + 1, None))
        return self._rows.among(self._list_present(self._session.filter))

    def _list_present(self, wanted: Filter) -> CueList:
        labelled = self._project.listed(replace(wanted, labelled=True))
        return labelled if wanted.labelled else labelled + self._list_proposed(wanted)

    def _list_proposed(self, wanted: Filter) -> CueList:
        return self._project.listed(replace(wanted, proposed_as=self.group_key or ANY_GROUP))

    def list_waiting(self) -> CueList:
        """The listed proposals, with those that were set aside."""
        assert self._session.listed is not None
        return self._session.listed.among(self._list_proposed(Filter()))

    def count_by_group(self) -> list[GroupCount]:
        """Of the listed objects. A regraded one counts in its new group."""
        assert self._session.listed is not None
        groups, waiting = self._session.groups, self.list_waiting()
        labelled, proposed = (
            np.bincount(self._project.group_positions(cues), minlength=len(groups)).tolist()
            for cues in (self._session.listed.without(waiting), waiting)
        )
        return [
            GroupCount(group, labelled[at] + self._forced[group.name], proposed[at])
            for at, group in enumerate(groups)
            if labelled[at] + proposed[at]
        ]

    # Going on

    def follow_selection(self) -> None:
        if self._session.selected and (place := self._rows.position(self._session.selected)) is not None:
            self._place = place

    def find_next(self, *, set_aside: bool = False) -> str | None:
        """The first that waits from the selected row on, or else from the top."""
        start, waiting = max(self._place, 0), self.list_waiting()
        onward = (self._rows.take(slice(start, None)) + self._rows.take(slice(start))).among(waiting)
        others = (one for one in onward if not (set_aside and one == self._session.selected))
        return next((one for one in others if self._project.standing(one).set_aside == set_aside), None)

    def advance(self) -> bool:
        if cue_id := self.find_next():
            self._session.select(cue_id, QUICK)
        elif self.is_filled:
            self.exhausted.emit()
        return cue_id is not None

    def describe_verdict(self, project: Project, ids: Sequence[str], group: str) -> str:
        what, chosen = self._session.name_cues(ids), project.find_group(group)
        if chosen.interest == "ignore" if chosen else group == "Ignore":
            return f"Rejected {what}"
        is_proposed = chosen is not None and self._session.predicted(ids) == chosen
        return f"{'Confirmed' if is_proposed else 'Regraded'} {what} as {group}"


def _sort_along_ground(cues: CueList, start: CueList) -> CueList:
    """Site by site, so that each flight is short. The round begins after the cue of `start`, if it has one."""
    cols, rows = np.r_[start.pixels, cues.pixels].T
    _, sites = np.unique(np.r_[start.sites, cues.sites], return_inverse=True)
    strips = rows // _STRIP_PX
    order = np.lexsort((np.where(strips % 2, -cols, cols), strips, sites))
    if start:
        order = np.roll(order, -np.argmin(order))[1:] - 1
    return cues.take(order)
