"""The queue of a journal. Each part is worked out when it is asked for, and only if the journal has moved on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from terrablink.arrays import Array
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.queue import news, reasons, waiting_objects
from terrablink.project.queue.cue_filter import Filter
from terrablink.project.queue.grades import GradePredictions, Grading
from terrablink.project.queue.news import News
from terrablink.project.queue.order import QueueOrder, Standing
from terrablink.project.queue.predictions import BoardRow, GroupPredictions, HeadTrees
from terrablink.project.queue.shortlist import Shortlist, Shortlister
from terrablink.project.queue.waiting_objects import AnsweredCues, ProposalOrder
from terrablink.project.storage.cue_list import CueList, list_by_ids
from terrablink.project.storage.cue_table import Cue, fill_in_area

_PAGE_CUES = 64


class Queue:
    """What `Project` asks about the order and the groups of its cues."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._heads = journal.table.heads
        self._head_trees: HeadTrees = {}
        self._grades = GradePredictions(journal.table, journal.detections)
        self._start_over()

    def _start_over(self) -> None:
        journal = self._journal
        if journal.table.heads is not self._heads:
            self._heads, self._head_trees = journal.table.heads, {}
        cloud_brought_back = journal.cue_labels.cloud_brought_back
        self._order = QueueOrder(journal.table, journal.band_groups, cloud_brought_back=cloud_brought_back)
        if self._grades.table is not journal.table:
            self._grades = GradePredictions(journal.table, journal.detections)
        self._predictions = GroupPredictions(self._order, self._head_trees, self._grades)
        self._answered, self._proposals = AnsweredCues(journal.table), ProposalOrder(journal.table)
        self._shortlister = Shortlister(journal, self._order)
        self._ordered_state = self._predicted_state = -1, -1
        self._new: tuple[object, Array] | None = None

    @property
    def _state(self) -> tuple[int, int]:
        return self._journal.version, self._journal.table.puts

    def update_order(self) -> QueueOrder:
        journal, earlier = self._journal, self._order
        if earlier.table is journal.table and self._ordered_state == self._state:
            return earlier
        same_choice = earlier.cloud_brought_back == journal.cue_labels.cloud_brought_back
        if earlier.table is not journal.table or not same_choice or any(cues.is_stale for cues in earlier.comparable):
            self._start_over()
            self._order.follow(earlier)
        self._order.update(journal.cue_labels, self._answered.mask(journal))
        self._ordered_state = self._state
        return self._order

    def update_predictions(self) -> GroupPredictions:
        self.update_order()
        if self._predicted_state != self._state:
            self._predictions.update(self._journal.cue_labels)
            self._predicted_state = self._state
        return self._predictions

    def prepare(self) -> None:
        """Fit all that the next label needs."""
        self.update_predictions().build_trees()

    def walk(self) -> Iterator[Cue]:
        """Every waiting cue, best first. What lies beyond the heads is read only when it is reached."""
        journal, order = self._journal, self.update_order()
        table, verdicts, rows = journal.table, journal.cue_labels, order.rows
        held_back = order.held_back[rows]
        waits_as_cloud = (table.suspected[rows] != "") & (not verdicts.cloud_brought_back)
        ground_end = 1 + np.flatnonzero(~held_back & ~waits_as_cloud).max(initial=-1)
        yield from map(table.cue, rows[:ground_end])
        is_waiting = verdicts.shown & (verdicts.group < 0)
        in_order, on_cloud = {table.ids[row] for row in np.r_[rows, np.flatnonzero(~is_waiting)]}, []
        for cue in self._read_beyond_heads():
            if cue.id in in_order:
                continue
            if cue.suspected and not verdicts.cloud_brought_back:
                on_cloud.append(cue)
            else:
                yield cue
        yield from map(table.cue, rows[ground_end:][~held_back[ground_end:]])
        yield from on_cloud
        repeats = order.waiting[table.repeated[order.waiting]]  # which a search has found, and no page has
        yield from map(table.cue, repeats[~np.isin(repeats, rows)])
        yield from map(table.cue, rows[held_back])

    def _read_beyond_heads(self) -> Iterator[Cue]:
        """The sites take turns, a page of each being read at a time."""
        journal = self._journal
        read = {site: len(head.cues) for site, head in journal.table.heads.items() if not head.whole}
        while read:
            pages = {site: journal.store.bare_cues_by_depth(site, _PAGE_CUES, start) for site, start in read.items()}
            read = {site: read[site] + _PAGE_CUES for site, page in pages.items() if len(page) == _PAGE_CUES}
            for cue in chain.from_iterable(zip_longest(*pages.values())):
                if cue and cue.origin == "detected":
                    yield Cue.of(fill_in_area(cue, journal.detections[cue.site]))

    def list_labelled(self) -> CueList:
        """Oldest label first."""
        verdicts = self._journal.cue_labels
        return CueList(self._journal.table, verdicts.labelled[verdicts.shown[verdicts.labelled]])

    def list_all(self, site: str | None, *, proposals: bool) -> CueList:
        """In stored order. Of the objects, it has those that are listed, and the waiting proposals if wanted."""
        journal = self._journal
        if site is not None:
            journal.hold(site)
        if proposals:
            waiting_objects.hold_proposals(journal, site)
        table, verdicts = journal.table, journal.cue_labels
        keep = ~table.is_object | verdicts.shown | (proposals & (verdicts.proposed >= 0))
        return CueList(table, np.flatnonzero(keep if site is None else keep & table.mask_site(site)))

    def find_last_finding_group(self) -> Group | None:
        verdicts = self._journal.cue_labels
        groups, rows = verdicts.groups.all, self.list_labelled().rows_in(self._journal.table)
        of_interest = np.array([group.interest != "ignore" for group in groups], bool)
        findings = rows[of_interest[verdicts.group[rows]]]
        return groups[verdicts.group[findings[-1]]] if len(findings) else None

    def get_standing(self, row: int) -> Standing:
        verdicts, position = self._journal.cue_labels, self.update_predictions().group[row]
        return Standing(
            group=verdicts.groups.all[position] if position >= 0 else None,
            labelled=bool(verdicts.group[row] >= 0),
            set_aside=bool(verdicts.later[row]),
            shown=bool(verdicts.shown[row] or verdicts.proposed[row] >= 0),
        )

    def explain_rank(self, row: int) -> list[str]:
        if self._journal.table.imported[row]:
            return list(self.update_predictions().grades.explain(row))
        return list(reasons.explain_rank(self._journal, self.update_order(), row))

    def build_board_row(self, group: Group | None, count: int) -> BoardRow:
        return self.update_predictions().build_board_row(self._journal.cue_labels, group, count)

    def list_confident(self, group: Group) -> CueList:
        return CueList(self._journal.table, self.update_predictions().list_confident(self._journal.cue_labels, group))

    def describe_grading(self) -> Grading | None:
        if not self._journal.table.imported.any():
            return None
        return self.update_predictions().grades.describe(self.update_order().rows)

    def mask_new(self) -> Array:
        state = self._state, self._journal.table, self._journal.analyst
        if self._new is None or self._new[0] != state:
            self._new = state, news.mask_new(self._journal)
        return self._new[1]

    def gather_news(self) -> News:
        order, is_new = self.update_order().rows, self.mask_new()
        rows = order[is_new[order]]
        shortlist = self._shortlister.select(rows, is_new, noun="new cue")
        return news.gather_news(self._journal, rows, self.update_predictions().group, shortlist)

    def select(self, wanted: Filter, order: CueList | None) -> CueList:
        """The cues that pass a filter. Those of `order` come first, as it has them."""
        rows = self._list_candidates(wanted, order)
        return CueList(self._journal.table, rows[self._mask_passing(wanted)[rows]])

    def select_shortlist(self, wanted: Filter) -> Shortlist:
        rows = self._list_candidates(wanted, None)
        self.update_order()
        passing = self._mask_passing(wanted)
        shortlist = self._shortlister.select(rows[passing[rows]], passing, noun="new cue" if wanted.new else "cue")
        return replace(shortlist, is_partial=False) if wanted.site else shortlist

    def _mask_passing(self, wanted: Filter) -> Array:
        keep = wanted.mask(self._journal.table)
        if wanted.new:
            keep &= self.mask_new()
        if wanted.group is not None:
            keys = [group.key for group in self._journal.groups.all]
            keep &= self.update_predictions().group == (keys.index(wanted.group) if wanted.group in keys else -1)
        return keep

    def _hold(self, wanted: Filter) -> None:
        journal = self._journal
        if wanted.site is not None:
            journal.hold(wanted.site)
        elif missing := next(
            (one for one in wanted.ids or () if one not in journal.table and journal.has_cue(one)), None
        ):
            journal.hold_cue(missing)

    def _list_proposals(self, group_key: str, site: str | None) -> Array:
        journal = self._journal
        sites = waiting_objects.hold_proposals(journal, site)
        if self._proposals.table is not journal.table:
            self._proposals = ProposalOrder(journal.table)
        return self._proposals.list_waiting(journal, group_key, sites)

    def _list_candidates(self, wanted: Filter, order: CueList | None) -> Array:
        """It may give the journal another table."""
        if wanted.labelled:
            return self.list_labelled().rows_in(self._journal.table)[::-1]
        if wanted.proposed_as is not None:
            return self._list_proposals(wanted.proposed_as, wanted.site)
        self._hold(wanted)
        table, verdicts = self._journal.table, self._journal.cue_labels
        if wanted.ids is not None:
            rows = list_by_ids(table, wanted.ids).rows_in(table)
            return rows[verdicts.shown[rows] & (verdicts.group[rows] < 0) & ~verdicts.later[rows]]
        at_one_site = wanted.site is not None or (wanted.among is not None and len(set(wanted.among.sites)) == 1)
        rows = self.update_order().waiting if at_one_site else self.update_order().rows
        if order is None:
            return rows
        first = order.rows_in(table)
        rank = np.full(len(table), len(first))
        rank[first] = np.arange(len(first))
        return rows[np.lexsort((rank[rows], verdicts.later[rows], self._order.held_back[rows]))]
