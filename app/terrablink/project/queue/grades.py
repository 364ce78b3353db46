"""Predicting the grades of imported features from those that have one, by the band statistics within each.

The queue shows the most changed first, so the first grades say little of the rest. A prediction is therefore confident
only among features that changed about as much as some graded one. Accepted predictions teach nothing, and a feature
that was not seen gets none. Sites learn from each other if they have the same channels.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.learning.grader import Grader
from terrablink.learning.tables import choose_stride, rank_descending, space_evenly
from terrablink.project.log.cue_labels import CueLabels
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.storage.cue_list import CueList
from terrablink.project.storage.cue_table import CueTable
from terrablink.project.storage.records import Detection
from terrablink.project.storage.stored_events import Edit

_MAX_TEACHERS = 2000


@dataclass(frozen=True)
class GradingParams:
    confident_margin: float = 0.5
    reach: float = 0.1
    """How far the grades reach beyond the most and the least changed graded feature, as a share of all."""


PARAMS = GradingParams()


class GradeCount(NamedTuple):
    group: Group
    graded: int
    predicted: int
    """Of the features that wait."""


@dataclass(frozen=True)
class Grading:
    """How far the grading of the imported features has come."""

    counts: list[GradeCount]
    total: int
    waiting: CueList
    """Those that were seen and have neither a grade nor been set aside, most changed first."""
    unseen: int
    set_aside: int
    """Both without a grade. Neither kind is ever accepted."""
    doubtful: int
    """Of those that wait, how many have a prediction that is not confident."""
    beyond_reach: int
    """Of those that wait, how many changed much more, or much less, than any that has been graded."""
    teachers: int
    left_out_right: int
    """Of the grades that teach, how many are predicted rightly from the others."""

    def spread(self, count: int) -> list[str]:
        """Some of those that wait, evenly from the most changed to the least. Their grades teach most fairly."""
        return [self.waiting[at] for at in space_evenly(0, len(self.waiting) - 1, count)] if self.waiting else []


class _Comparable:
    """The seen features of sites that have the same channels.

    The parts of a split feature share its statistics. They are one row to the grader, so a split needs no new one.
    """

    def __init__(self, table: CueTable, rows: list[int]) -> None:
        self._table = table
        scores = {table.get_stored(row).statistics: table.score[row] for row in rows}
        distinct = sorted(scores)  # so that the order of imports changes nothing
        self._position_of = {statistics: at for at, statistics in enumerate(distinct)}
        self.grader = Grader(np.frombuffer(b"".join(distinct), np.float32).reshape(len(distinct), -1))
        self.ranks = rank_descending(np.array([scores[one] for one in distinct])) / len(distinct)
        """Of the grader's rows by change, from 0 to 1."""
        self.rows = self.positions = np.zeros(0, int)
        """In the table, and in the grader."""
        self.adopt(rows)

    def adopt(self, rows: list[int]) -> int:
        """Take in those whose statistics it has, and give their number."""
        found = [self._position_of.get(self._table.get_stored(row).statistics, -1) for row in rows]
        positions = np.array(found, int)
        known = positions >= 0
        self.rows, self.positions = (
            np.r_[self.rows, np.array(rows, int)[known]],
            np.r_[self.positions, positions[known]],
        )
        return int(known.sum())


def group_by_channels(table: CueTable, detections: Mapping[str, Detection], rows: Array) -> list[list[int]]:
    """Those of some features that were seen, in lists whose band statistics can be compared."""
    members = defaultdict(list)
    for row in rows.tolist():
        if (cue := table.get_stored(row)).statistics:
            members[detections[cue.site].layout.channels, len(cue.statistics)].append(row)
    return list(members.values())


class GradePredictions:
    """Arrays have an entry for each row of the table."""

    def __init__(self, table: CueTable, detections: Mapping[str, Detection]) -> None:
        self.table, self._detections = table, detections
        self._comparable: list[_Comparable] = []
        self._put_numbers = np.zeros(0, int)

    def update(self, verdicts: CueLabels) -> None:
        table = self.table
        seen = table.imported & ~table.dropped & (table.score > 0)
        self._follow_table(np.flatnonzero(seen))
        self._verdicts = verdicts
        self.waits: Array = seen & verdicts.shown & (verdicts.group < 0) & ~verdicts.later
        self.group: Array = np.full(len(table), -1)
        """The position of each feature's predicted group, or -1."""
        self._margin = np.zeros(len(table))
        """It is 0 beyond the grades' reach, and while there is only one grade."""
        graded = verdicts.group[verdicts.labelled]
        lead = np.bincount(graded, np.where(table.imported[verdicts.labelled], 1, -1))
        self.grade_groups: Array = np.flatnonzero(lead > 0)
        """The positions of the groups that mostly hold imported features."""
        self._is_reached = np.zeros(len(table), bool)
        self._teachers = self._left_out_right = 0
        for comparable in self._comparable:
            self._predict(comparable, verdicts)

    def _follow_table(self, seen: Array) -> None:
        known, put_numbers = len(self._put_numbers), self.table.put_numbers[seen]
        added = seen[known:].tolist()
        is_same = np.array_equal(put_numbers[:known], self._put_numbers)
        if not is_same or (added and sum(one.adopt(added) for one in self._comparable) != len(added)):
            alike = group_by_channels(self.table, self._detections, seen)
            self._comparable = [_Comparable(self.table, rows) for rows in alike]
        self._put_numbers = put_numbers

    def _predict(self, comparable: _Comparable, verdicts: CueLabels) -> None:
        rows, positions = comparable.rows, comparable.positions
        teachers = np.flatnonzero((verdicts.group[rows] >= 0) & ~verdicts.accepted[rows])
        if not len(teachers):
            return
        teachers = teachers[:: choose_stride(len(teachers), _MAX_TEACHERS)]
        given, ranks = verdicts.group[rows[teachers]], comparable.ranks[positions]
        grades = comparable.grader.predict(positions[teachers], given)
        reached = (ranks >= ranks[teachers].min() - PARAMS.reach) & (ranks <= ranks[teachers].max() + PARAMS.reach)
        has_choice = (given != given[0]).any()
        self.group[rows] = np.where(reached | has_choice, grades.classes[positions], -1)
        self._margin[rows] = grades.margins[positions] * (reached & has_choice)
        self._is_reached[rows] = reached
        self._teachers += len(teachers)
        self._left_out_right += grades.left_out_right

    def split_by_confidence(self, rows: Array) -> tuple[Array, Array]:
        """Of the features among some rows: the confident, surest first, and the rest, least sure first."""
        rows = rows[self.waits[rows]]
        rows = rows[np.argsort(-self._margin[rows], kind="stable")]
        is_confident = self._margin[rows] >= PARAMS.confident_margin
        return rows[is_confident], rows[~is_confident][::-1]

    def explain(self, row: int) -> Iterator[str]:
        """Sentences on a feature's place in the queue, and on its prediction."""
        table, verdicts = self.table, self._verdicts
        if not table.score[row]:
            yield "Imported, but not seen: cloud or a gap leaves no two dates that show it"
            return
        scores = table.score[table.imported & verdicts.shown]
        yield f"Imported: number {1 + (scores > table.score[row]).sum():,} of {len(scores):,} by change"
        if verdicts.group[row] >= 0:
            if verdicts.accepted[row]:
                yield "Its grade is a prediction that was accepted"
        elif self._teachers and not self._is_reached[row]:
            yield "Changed much less, or much more, than any that has been graded"
        elif self.group[row] >= 0:
            yield "A confident prediction" if self._margin[row] >= PARAMS.confident_margin else "A doubtful prediction"

    def describe(self, order: Array) -> Grading | None:
        """`order` has the rows of the queue. None if no feature is listed."""
        table, verdicts = self.table, self._verdicts
        groups = verdicts.groups.all
        listed = table.imported & verdicts.shown
        if not listed.any():
            return None
        ungraded = listed & (verdicts.group < 0)
        graded = np.bincount(verdicts.group[listed & ~ungraded], minlength=len(groups))
        predicted = np.bincount(self.group[self.waits & (self.group >= 0)], minlength=len(groups))
        return Grading(
            counts=[
                GradeCount(groups[at], int(graded[at]), int(predicted[at])) for at in np.flatnonzero(graded).tolist()
            ],
            total=int(listed.sum()),
            waiting=CueList(table, order[self.waits[order]]),
            unseen=int((ungraded & (table.score == 0)).sum()),
            set_aside=int((ungraded & (table.score > 0) & verdicts.later).sum()),
            doubtful=int((self.waits & (self.group >= 0) & (self._margin < PARAMS.confident_margin)).sum()),
            beyond_reach=int((self.waits & ~self._is_reached).sum()),
            teachers=self._teachers,
            left_out_right=self._left_out_right,
        )

    def make_accepting_edits(self, journal: Journal) -> list[Edit]:
        """The edits that give each waiting feature its predicted grade."""
        edits = []
        for at, group in enumerate(self._verdicts.groups.all):
            if ids := [self.table.ids[row] for row in np.flatnonzero(self.waits & (self.group == at))]:
                edits += journal.label_edits(ids, group.name, None)
        return edits
