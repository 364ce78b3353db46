"""What the dates that were added since an analyst's last review have brought."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project.log import updates
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.queue.shortlist import Shortlist
from terrablink.project.storage.cue_list import CueList, list_by_ids
from terrablink.units import format_count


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
    sites: Mapping[str, tuple[Acquisition, ...]]
    """The new dates of each site that has any."""
    cues: CueList
    """The new ones that have no label yet, best first."""
    shortlist: Shortlist
    """Those of them that stand out."""
    by_group: tuple[Resemblance, ...]
    """All of them again: important groups first, then those like no group, then neutral groups, then ignored ones."""
    grew: tuple[Growth, ...]
    faded: tuple[str, ...]
    """The ids of the findings that did not last."""
    revised: tuple[updates.RevisedTotal, ...] = ()
    """The earlier totals that these dates have changed."""
    among_several: bool = False
    """Whether the project has several sites."""
    unlisted: int = 0
    """How many more new cues wait deeper in their sites. A filter by site lists them."""

    @property
    def dates(self) -> tuple[Acquisition, ...]:
        """Those of all sites, one site after another."""
        return tuple(acquisition for dates in self.sites.values() for acquisition in dates)

    def __bool__(self) -> bool:
        return bool(self.sites)

    def __str__(self) -> str:
        if not self:
            return "Nothing is new since your last review."
        listed = f" (the best {len(self.cues):,} are listed)" if self.unlisted else ""
        parts = [format_count(len(self.dates), "date"), format_count(len(self.cues) + self.unlisted, "cue") + listed]
        if self.grew:
            parts.append(f"{format_count(len(self.grew), 'finding')} grew")
        if self.faded:
            parts.append(f"{format_count(len(self.faded), 'finding')} did not last")
        if self.revised:
            parts.append(f"{format_count(len(self.revised), 'earlier total')} revised")
        where = f" at {join_names(list(self.sites))}" if self.among_several else ""
        return f"New{where} since your last review: {', '.join(parts)}." + (f" {self.shortlist}" if self.cues else "")


_PLACE_BY_INTEREST = {"important": 0, None: 1, "neutral": 2, "ignore": 3}


def _list_new_dates(unreviewed: Mapping[updates.SiteUpdate, updates.Addition]) -> dict[str, list[str]]:
    """Acquisition ids, by site. An id is a digest of a date, so it tells nothing without its site."""
    by_site: dict[str, list[str]] = defaultdict(list)
    for update, addition in unreviewed.items():
        by_site[update.site] += addition.acquisitions
    return dict(by_site)


def mask_new(journal: Journal) -> Array:
    """Over the table: the cues that appear or grow on a new date, or are seen against one, labelled or not."""
    table, unreviewed = journal.table, updates.find_unreviewed(journal)
    new = np.zeros(len(table), bool)
    for site, acquisition_ids in _list_new_dates(unreviewed).items():
        rows = table.rows_at(site)
        for frames in (table.after_frame, table.until_frame, table.before_frame):
            new[rows] |= np.isin(frames[rows], acquisition_ids)
    backdated = (cue_id for addition in unreviewed.values() for cue_id in addition.backdated)
    new[list_by_ids(table, backdated).rows_in(table)] = True
    return new


def gather_news(journal: Journal, rows: Array, claimed: Array, shortlist: Shortlist) -> News:
    """`rows` are those of the new cues in the queue, and `claimed` has each cue's position among the groups."""
    unreviewed = updates.find_unreviewed(journal)
    table, additions = journal.table, list(unreviewed.values())
    new_ids = _list_new_dates(unreviewed)
    earliest_px = {one: area for addition in reversed(additions) for one, area in addition.grew.items()}
    grew = [
        Growth(table.own_id(one), float(table.area_px[table.row_of(one)] / max(area_px, 1)))
        for one, area_px in earliest_px.items()
        if _is_finding(journal, one)
    ]
    faded = dict.fromkeys(one for addition in additions for one in addition.faded if _is_finding(journal, one))
    return News(
        sites={
            site: tuple(acquisition for acquisition in detection.survey.acquisitions if acquisition.id in new_ids[site])
            for site, detection in journal.detections.items()
            if site in new_ids
        },
        cues=CueList(table, rows),
        shortlist=shortlist,
        by_group=_split_by_group(journal, rows, claimed),
        grew=tuple(sorted((one for one in grew if one.factor > 1), key=lambda one: -one.factor)),
        faded=tuple(table.own_id(one) for one in faded if table.lasted[table.row_of(one)] == 0),
        revised=updates.read_revised_totals(journal, unreviewed),
        among_several=len(journal.detections) > 1,
        unlisted=_count_waiting(journal, unreviewed) - len(rows),
    )


def _count_waiting(journal: Journal, unreviewed: Mapping[updates.SiteUpdate, updates.Addition]) -> int:
    """The new cues that have no label, whether or not the table has them."""
    table, verdicts, new, new_ids = journal.table, journal.cue_labels, mask_new(journal), _list_new_dates(unreviewed)
    waiting = int((new & verdicts.shown & (verdicts.group < 0)).sum())
    if table.is_whole:
        return waiting
    backdated = journal.store.find_bare_cues(one for addition in unreviewed.values() for one in addition.backdated)
    on_old_dates = (
        cue for cue in backdated if {cue.before_frame, cue.after_frame, cue.until_frame}.isdisjoint(new_ids[cue.site])
    )
    detected = sum(journal.store.count_cues(site, set(ids)) for site, ids in new_ids.items())
    detected += sum(cue.origin == "detected" and not cue.repeated for cue in on_old_dates)
    return waiting + detected - int((new & verdicts.detected).sum())


def _is_finding(journal: Journal, cue_id: str) -> bool:
    group = journal.groups.of_cue(journal.table.own_id(cue_id)) if cue_id in journal.table else None
    return group is not None and group.interest != "ignore"


def _split_by_group(journal: Journal, rows: Array, claimed: Array) -> tuple[Resemblance, ...]:
    found = []
    for position in dict.fromkeys(claimed[rows].tolist()):
        group = journal.groups.all[position] if position >= 0 else None
        found.append(Resemblance(group, CueList(journal.table, rows[claimed[rows] == position])))
    return tuple(sorted(found, key=lambda one: _PLACE_BY_INTEREST[one.group.interest if one.group else None]))
