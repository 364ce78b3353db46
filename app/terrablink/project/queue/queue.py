"""The queue of a journal. Each part is worked out when it is asked for, and only if the journal has moved on."""

import numpy as np

from terrablink.arrays import Array
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.queue import news, predictions
from terrablink.project.queue.cue_filter import Filter
from terrablink.project.queue.news import News
from terrablink.project.queue.order import Review, Standing
from terrablink.project.queue.predictions import BoardRow, Claims
from terrablink.project.storage.cue_table import CueList, of_ids


class Queue:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._start_over()

    def _start_over(self) -> None:
        self._review = Review(self._journal.table, cloud_brought_back=self._journal.verdicts.cloud_brought_back)
        self._claims = Claims(self._review)
        self._reviewed_version = self._claimed_version = -1
        self._new: tuple[tuple[int, str], Array] | None = None

    def review(self) -> Review:
        journal = self._journal
        same_choice = self._review.cloud_brought_back == journal.verdicts.cloud_brought_back
        if self._review.table is not journal.table or not same_choice:
            self._start_over()
        if self._reviewed_version != journal.version:
            self._review.update(journal.verdicts)
            self._reviewed_version = journal.version
        return self._review

    def claims(self) -> Claims:
        self.review()
        if self._claimed_version != self._journal.version:
            self._claims.update(self._journal.verdicts)
            self._claimed_version = self._journal.version
        return self._claims

    def labelled(self) -> CueList:
        """Oldest label first."""
        verdicts = self._journal.verdicts
        return CueList(self._journal.table, verdicts.labelled[verdicts.shown[verdicts.labelled]])

    def standing(self, row: int) -> Standing:
        verdicts, position = self._journal.verdicts, self.claims().group[row]
        return Standing(
            group=verdicts.groups.all[position] if position >= 0 else None,
            labelled=bool(verdicts.group[row] >= 0),
            set_aside=bool(verdicts.later[row]),
            shown=bool(verdicts.shown[row]),
        )

    def reasons(self, row: int) -> list[str]:
        return list(predictions.reasons(self.review(), self._journal.verdicts, row))

    def board_row(self, group: Group | None, count: int) -> BoardRow:
        return self.claims().board_row(self._journal.verdicts, group, count)

    def confident(self, group: Group) -> CueList:
        return CueList(self._journal.table, self.claims().confident(self._journal.verdicts, group))

    def new_mask(self) -> Array:
        state = self._journal.version, self._journal.analyst
        if self._new is None or self._new[0] != state:
            self._new = state, news.new_mask(self._journal)
        return self._new[1]

    def news(self) -> News:
        order = self.review().order
        return news.news(self._journal, order[self.new_mask()[order]], self.claims().group)

    def listed(self, wanted: Filter, order: CueList | None) -> CueList:
        table = self._journal.table
        keep, rows = wanted.passes(table), self._candidates(wanted, order)
        if wanted.new:
            keep &= self.new_mask()
        if wanted.group is not None:
            keys = [group.key for group in self._journal.groups.all]
            keep &= self.claims().group == (keys.index(wanted.group) if wanted.group in keys else -1)
        return CueList(table, rows[keep[rows]])

    def _candidates(self, wanted: Filter, order: CueList | None) -> Array:
        table, verdicts = self._journal.table, self._journal.verdicts
        if wanted.labelled:
            return self.labelled().rows_in(table)[::-1]
        if wanted.ids is not None:
            rows = of_ids(table, wanted.ids).rows_in(table)
            return rows[verdicts.shown[rows] & (verdicts.group[rows] < 0) & ~verdicts.later[rows]]
        rows = self.review().order
        if order is None:
            return rows
        first = order.rows_in(table)
        rank = np.full(len(table), len(first))
        rank[first] = np.arange(len(first))
        return rows[np.lexsort((rank[rows], verdicts.later[rows]))]
