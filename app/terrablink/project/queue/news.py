"""What the dates that were added since an analyst's last review have brought."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Acquisition
from terrablink.project.log import updates
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.storage.cue_table import CueList, list_by_ids


class Growth(NamedTuple):
    """A finding that has grown."""

    cue_id: str
    factor: float
    """Its area now, over its area at the last review."""


class Resemblance(NamedTuple):
    """The new cues that are predicted to be of one group."""

    group: Group | None
    """None for the cues that are like no group."""
    cues: CueList

    @property
    def title(self) -> str:
        return f"Like {self.group.name} ({self.group.interest})" if self.group else "Like no group"

    def take_best(self, count: int) -> CueList:
        """Its first cues, or none if the group is ignored."""
        ignored = self.group is not None and self.group.interest == "ignore"
        return self.cues.take(slice(0 if ignored else count))


@dataclass(frozen=True)
class News:
    dates: tuple[Acquisition, ...]
    cues: CueList
    """The new ones that have no label yet, best first."""
    by_group: tuple[Resemblance, ...]
    """The same cues: important groups first, then those like no group, then neutral groups, then ignored ones."""
    grew: tuple[Growth, ...]
    faded: tuple[str, ...]
    """The ids of the findings that did not last."""
    revised: tuple[updates.RevisedTotal, ...] = ()
    """The earlier totals that these dates have changed."""

    def __bool__(self) -> bool:
        return bool(self.dates)

    def __str__(self) -> str:
        if not self:
            return "Nothing is new since your last review."
        parts = [_format_count(len(self.dates), "date"), _format_count(len(self.cues), "cue")]
        if self.grew:
            parts.append(f"{_format_count(len(self.grew), 'finding')} grew")
        if self.faded:
            parts.append(f"{_format_count(len(self.faded), 'finding')} did not last")
        if self.revised:
            parts.append(f"{_format_count(len(self.revised), 'earlier total')} revised")
        return f"New since your last review: {', '.join(parts)}."


_PLACE_BY_INTEREST = {"important": 0, None: 1, "neutral": 2, "ignore": 3}


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def mask_new(journal: Journal) -> Array:
    """Over the table: the cues that appear or grow on a new date, or are seen against one, labelled or not."""
    table, additions = journal.table, updates.find_unreviewed(journal).values()
    acquisitions = [one for addition in additions for one in addition.acquisitions]
    if not acquisitions:
        return np.zeros(len(table), bool)
    new = (
        np.isin(table.after_frame, acquisitions)
        | np.isin(table.until_frame, acquisitions)
        | np.isin(table.before_frame, acquisitions)
    )
    new[list_by_ids(table, (one for addition in additions for one in addition.backdated)).rows_in(table)] = True
    return new


def gather_news(journal: Journal, rows: Array, claimed: Array) -> News:
    """`rows` are those of the new cues in the queue, and `claimed` has each cue's position among the groups."""
    unreviewed = updates.find_unreviewed(journal)
    table, additions = journal.table, list(unreviewed.values())
    acquisition_ids = {one for addition in additions for one in addition.acquisitions}
    earliest_px = {one: area for addition in reversed(additions) for one, area in addition.grew.items()}
    grew = [
        Growth(table.own_id(one), float(table.area_px[table.row_of(one)] / max(area_px, 1)))
        for one, area_px in earliest_px.items()
        if _is_finding(journal, one)
    ]
    faded = dict.fromkeys(one for addition in additions for one in addition.faded if _is_finding(journal, one))
    return News(
        dates=tuple(
            acquisition
            for acquisition in journal.get_detection().survey.acquisitions
            if acquisition.id in acquisition_ids
        ),
        cues=CueList(table, rows),
        by_group=_split_by_group(journal, rows, claimed),
        grew=tuple(sorted((one for one in grew if one.factor > 1), key=lambda one: -one.factor)),
        faded=tuple(table.own_id(one) for one in faded if table.lasted[table.row_of(one)] == 0),
        revised=updates.read_revised_totals(journal, unreviewed),
    )


def _is_finding(journal: Journal, cue_id: str) -> bool:
    group = journal.groups.of_cue(journal.table.own_id(cue_id)) if cue_id in journal.table else None
    return group is not None and group.interest != "ignore"


def _split_by_group(journal: Journal, rows: Array, claimed: Array) -> tuple[Resemblance, ...]:
    found = []
    for position in dict.fromkeys(claimed[rows].tolist()):
        group = journal.groups.all[position] if position >= 0 else None
        found.append(Resemblance(group, CueList(journal.table, rows[claimed[rows] == position])))
    return tuple(sorted(found, key=lambda one: _PLACE_BY_INTEREST[one.group.interest if one.group else None]))
