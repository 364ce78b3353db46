"""The queue of a journal. Each part is worked out when it is asked for, and only if the journal has moved on."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from terrablink.arrays import Array
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.queue import news, reasons
from terrablink.project.queue.cue_filter import Filter
from terrablink.project.queue.news import News
from terrablink.project.queue.order import QueueOrder, Standing
from terrablink.project.queue.predictions import BoardRow, GroupPredictions, HeadTrees
from terrablink.project.storage.cue_table import Cue, CueList, fill_in_area, list_by_ids

_PAGE_CUES = 64


class Queue:
    """What `Project` asks about the order and the groups of its cues."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._heads = journal.table.heads
        self._head_trees: HeadTrees = {}
        self._start_over()

    def _start_over(self) -> None:
        journal = self._journal
        if journal.table.heads is not self._heads:
            self._heads, self._head_trees = journal.table.heads, {}
        cloud_brought_back = journal.cue_labels.cloud_brought_back
        self._order = QueueOrder(journal.table, journal.band_groups, cloud_brought_back=cloud_brought_back)
        self._predictions = GroupPredictions(self._order, self._head_trees)
        self._ordered_version = self._predicted_version = -1
        self._new: tuple[tuple[int, str], Array] | None = None

    def update_order(self) -> QueueOrder:
        journal = self._journal
        same_choice = self._order.cloud_brought_back == journal.cue_labels.cloud_brought_back
        if self._order.table is not journal.table or not same_choice:
            earlier = self._order
            self._start_over()
            self._order.follow(earlier)
        if self._ordered_version != journal.version:
            self._order.update(journal.cue_labels)
            self._ordered_version = journal.version
        return self._order

    def update_predictions(self) -> GroupPredictions:
        self.update_order()
        if self._predicted_version != self._journal.version:
            self._predictions.update(self._journal.cue_labels)
            self._predicted_version = self._journal.version
        return self._predictions

    def prepare(self) -> None:
        """Fit all that the next label needs."""
        self.update_predictions().build_trees()

    def walk(self) -> Iterator[Cue]:
        """Every waiting cue, best first. What lies beyond the heads is read only when it is reached."""
        journal, order = self._journal, self.update_order()
        table, verdicts, rows = journal.table, journal.cue_labels, order.rows
        set_aside = verdicts.later[rows]
        waits_as_cloud = (table.suspected[rows] != "") & (not verdicts.cloud_brought_back)
        ground_end = 1 + np.flatnonzero(~set_aside & ~waits_as_cloud).max(initial=-1)
        yield from map(table.cue, rows[:ground_end])
        in_order, on_cloud = {table.ids[row] for row in np.r_[rows, verdicts.labelled]}, []
        for cue in self._read_beyond_heads():
            if cue.id in in_order:
                continue
            if cue.suspected and not verdicts.cloud_brought_back:
                on_cloud.append(cue)
            else:
                yield cue
        yield from map(table.cue, rows[ground_end:][~set_aside[ground_end:]])
        yield from on_cloud
        repeats = order.waiting[table.repeated[order.waiting]]  # which a search has found, and no page has
        yield from map(table.cue, repeats[~np.isin(repeats, rows)])
        yield from map(table.cue, rows[set_aside])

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

    def get_standing(self, row: int) -> Standing:
        verdicts, position = self._journal.cue_labels, self.update_predictions().group[row]
        return Standing(
            group=verdicts.groups.all[position] if position >= 0 else None,
            labelled=bool(verdicts.group[row] >= 0),
            set_aside=bool(verdicts.later[row]),
            shown=bool(verdicts.shown[row]),
        )

    def explain_rank(self, row: int) -> list[str]:
        return list(reasons.explain_rank(self._journal, self.update_order(), row))

    def build_board_row(self, group: Group | None, count: int) -> BoardRow:
        return self.update_predictions().build_board_row(self._journal.cue_labels, group, count)

    def list_confident(self, group: Group) -> CueList:
        return CueList(self._journal.table, self.update_predictions().list_confident(self._journal.cue_labels, group))

    def mask_new(self) -> Array:
        state = self._journal.version, self._journal.analyst
        if self._new is None or self._new[0] != state:
            self._new = state, news.mask_new(self._journal)
        return self._new[1]

    def gather_news(self) -> News:
        order = self.update_order().rows
        return news.gather_news(self._journal, order[self.mask_new()[order]], self.update_predictions().group)

    def select(self, wanted: Filter, order: CueList | None) -> CueList:
        """The cues that pass a filter. Those of `order` come first, as it has them."""
        if wanted.site is not None and not wanted.labelled:
            self._journal.hold(wanted.site)
        elif wanted.ids and (missing := next((one for one in wanted.ids if self._is_unread(one)), None)):
            self._journal.hold_cue(missing)
        table = self._journal.table
        keep, rows = wanted.mask(table), self._list_candidates(wanted, order)
        if wanted.new:
            keep &= self.mask_new()
        if wanted.group is not None:
            keys = [group.key for group in self._journal.groups.all]
            keep &= self.update_predictions().group == (keys.index(wanted.group) if wanted.group in keys else -1)
        return CueList(table, rows[keep[rows]])

    def _is_unread(self, cue_id: str) -> bool:
        return cue_id not in self._journal.table and self._journal.has_cue(cue_id)

    def _list_candidates(self, wanted: Filter, order: CueList | None) -> Array:
        table, verdicts = self._journal.table, self._journal.cue_labels
        if wanted.labelled:
            return self.list_labelled().rows_in(table)[::-1]
        if wanted.proposed_as is not None:
            cues = map(table.get_stored, range(len(table)))
            proposed = np.array(
                [cue.proposed_as == wanted.proposed_as and cue.origin != "forced" for cue in cues], bool
            )
            return np.flatnonzero(proposed & (verdicts.group < 0) & ~verdicts.removed)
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
        return rows[np.lexsort((rank[rows], verdicts.later[rows]))]
