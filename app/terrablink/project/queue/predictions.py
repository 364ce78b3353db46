"""Each unlabelled cue's probable group, the rows of the group board, and the reasons for a cue's rank.

A cue takes the group of the nearest labelled cue along Ward's tree of all cues. A label *claims* a cue only within its
reach in that tree, and only if some labelled cue is of the same kind. Near the end of either reach the claim is
doubtful. Where the nearest label by kind is in another group, the cue goes there, as doubtful. To recommend cues, a
group's part of the tree is cut at its costliest joins, and the best cue of each piece is shown.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from terrablink.arrays import Array
from terrablink.change.large.large_changes import LargeChangeTraits
from terrablink.learning.tree import GroupTree, add_leaves
from terrablink.learning.ward import build_ward_tree
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import CueLabels
from terrablink.project.queue.order import NOTICEABLE_MOVE, QueueOrder

ALIKE = 0.35
"""The likeness from which two cues are of one kind."""

_REACH_SHARE = 0.04  # a label reaches as far as a typical cue must go to meet this share of the others
_DOUBTFUL_REMOTENESS = 0.85  # of that reach
_DISPUTED_REMOTENESS = 0.9  # where the tree and the kinds name different groups
_CANDIDATES_PER_PLACE = 40  # more would fill the subtrees with weak cues that nobody would open


@dataclass(frozen=True)
class BoardRow:
    """Ids of cues. `group` is None for what no group has claimed."""

    group: Group | None
    examples: list[str]
    recommended: list[str]
    doubtful: list[str]
    labelled: int
    claimed: int


class GroupPredictions:
    def __init__(self, order: QueueOrder) -> None:
        self._order, self._table = order, order.table
        self._in_tree = np.zeros(len(self._table), bool)
        self.group: Array = np.full(len(self._table), -1)
        """Each cue's position among the groups, labelled or predicted; -1 beyond every label's reach."""
        self._remoteness: Array = np.ones(len(self._table))
        """Each cue's distance from its group, as a share of that reach."""

    @cached_property
    def tree(self) -> GroupTree:
        """The stored one, with each cue that was added since hung beside its nearest."""
        parent, length = self._table.tree or build_ward_tree(self._order.spaces.grouping)
        leaves, rows = (len(parent) + 1) // 2, self._order.spaces.grouping
        if not leaves:
            parent, length, leaves = np.zeros(1, int), np.zeros(1), 1
        if leaves < len(rows):
            old, added = rows[:leaves], rows[leaves:]
            squares = (old**2).sum(axis=1)
            beside = np.array([np.argmin(squares - 2 * old @ row) for row in added])
            parent, length = add_leaves(parent, length, beside, np.linalg.norm(added - old[beside], axis=1))
        return GroupTree.from_arrays(parent, length)

    @cached_property
    def reach(self) -> float:
        return self.tree.measure_typical_distance(_REACH_SHARE) + 1e-9

    def update(self, verdicts: CueLabels) -> None:
        """After the order's own update."""
        if not len(verdicts.labelled):
            self.group, self._remoteness = np.full(len(self._table), -1), np.ones(len(self._table))
            return
        labelled = verdicts.group >= 0
        self._label_tree(labelled)
        nearest_in_tree, distance = self.tree.find_nearest()
        # The tree's reach is set by the many weak cues, so a claim also needs a label of the same kind.
        kinds = self._order.ranker.kinds
        remoteness = np.maximum(distance / self.reach, np.sqrt(np.log(kinds.likeness) / np.log(ALIKE)))
        by_kind = np.where(labelled, verdicts.group, verdicts.group[verdicts.labelled[kinds.nearest]])
        disputed = by_kind != verdicts.group[nearest_in_tree]
        self._remoteness = np.where(disputed, np.maximum(remoteness, _DISPUTED_REMOTENESS), remoteness)
        self.group = np.where(self._remoteness <= 1, by_kind, -1)

    def _label_tree(self, labelled: Array) -> None:
        for row in np.flatnonzero(self._in_tree & ~labelled).tolist():
            self.tree.unlabel(row)
        for row in np.flatnonzero(labelled & ~self._in_tree).tolist():
            self.tree.label(row, True)
        self._in_tree = labelled

    def list_confident(self, verdicts: CueLabels, group: Group) -> Array:
        """The rows of the waiting cues that the group claims beyond doubt, surest first. None that was set aside."""
        waiting = self._order.rows
        members = waiting[(self.group[waiting] == verdicts.groups.all.index(group)) & ~verdicts.later[waiting]]
        sure = members[self._remoteness[members] <= _DOUBTFUL_REMOTENESS]
        return sure[np.argsort(self._remoteness[sure], kind="stable")]

    def build_board_row(self, verdicts: CueLabels, group: Group | None, count: int) -> BoardRow:
        if not len(self._table):
            return BoardRow(group, [], [], [], 0, 0)
        position = -1 if group is None else verdicts.groups.all.index(group)
        waiting = self._order.rows
        examples = verdicts.labelled[verdicts.group[verdicts.labelled] == position][::-1]
        members = waiting[self.group[waiting] == position]
        doubtful = (self._remoteness[members] > _DOUBTFUL_REMOTENESS) & (group is not None)
        candidates = members[~doubtful][: _CANDIDATES_PER_PLACE * count]
        recommended = self.tree.pick_representatives(candidates, count, self._order.priority)

        def ids(rows: Array) -> list[str]:
            return [self._table.ids[row] for row in rows[:count]]

        return BoardRow(group, ids(examples), ids(recommended), ids(members[doubtful]), len(examples), len(members))


_ORIGINS = {
    "marked": "Marked by hand",
    "similar": "Found by a search for similar changes",
    "compared": "Found by comparing two chosen dates or periods",
}
_SUSPECTED_CLOUDS = {
    "cloud": "Suspected cloud",
    "haze": "Suspected haze beside cloud",
    "shadow": "Suspected cloud shadow",
}
_MOSTLY_BRIGHTNESS = 0.6  # of a change's size; with less, it is one of colour
_GROUPS_NAMED = 2
_RARE_SHARE, _RARE_AT_LEAST = 0.03, 5


def explain_rank(order: QueueOrder, verdicts: CueLabels, row: int) -> Iterator[str]:
    """Short sentences for the analyst, on why a cue is where it is."""
    cue = order.table.cue(row)
    if cue.origin in _ORIGINS:
        yield _ORIGINS[cue.origin]
    if cue.suspected:
        yield _SUSPECTED_CLOUDS[cue.suspected] + ("" if order.cloud_brought_back else ", so it waits at the end")
    if traits := order.table.get_stored(row).traits:
        yield from _explain_size(traits)
    if order.table.get_stored(row).seasonal:
        yield "Found between the same season of two years, which the chips show"
    if order.table.get_stored(row).until_frame:
        yield "Grew over several dates; the outline and chips show all of it"
    if order.table.part[row]:
        yield "Part of a larger or stronger change, which has its own cue"
    yield from _explain_labels(order, verdicts, row)
    if cue.origin == "detected" and not cue.large:
        yield from _explain_ranks(order, row)
    if cue.lasted is not None:
        yield "Still there on later dates" if cue.lasted else "Did not last"


def _explain_size(traits: LargeChangeTraits) -> Iterator[str]:
    share = f"{traits.share:.0%}" if traits.share >= 0.01 else f"{traits.share:.2%}"
    yield f"A large change: {share} of the ground seen" + (f", in {traits.parts} parts" if traits.parts > 1 else "")
    if abs(traits.log_ratio) < _MOSTLY_BRIGHTNESS * traits.strength:
        what = "Changed colour"
    else:
        what = f"{np.exp(abs(traits.log_ratio)):.1f} times {'brighter' if traits.log_ratio > 0 else 'darker'}"
    yield f"{what}, which is {traits.times_ordinary:.0f} times what unchanged ground varies"


def _explain_labels(order: QueueOrder, verdicts: CueLabels, row: int) -> Iterator[str]:
    ranker, groups = order.ranker, verdicts.groups.all
    alike = verdicts.labelled[ranker.kinds.compare_with_labelled(row) > ALIKE]
    counts = np.bincount(verdicts.group[alike[alike != row]], minlength=len(groups))
    for at in np.argsort(-counts)[:_GROUPS_NAMED]:
        if counts[at]:
            yield f"Like {counts[at]} cue{'s' * int(counts[at] != 1)} in {groups[at].name}"
    if len(verdicts.labelled) and not len(alike):
        yield "Unlike anything seen so far"
    lift = ranker.learnt[row] - np.median(ranker.learnt)
    if verdicts.group[row] < 0 and abs(lift) > NOTICEABLE_MOVE:
        yield f"Moved {'up' if lift > 0 else 'down'} by the labels so far"


def _explain_ranks(order: QueueOrder, row: int) -> Iterator[str]:
    ranker, total = order.ranker, int((order.table.origin == "detected").sum())
    yield f"Change number {int(ranker.score_rank[row]):,} of {total:,} by strength"
    if ranker.rarity_rank[row] <= max(_RARE_AT_LEAST, _RARE_SHARE * total):
        yield f"A rare kind here: number {int(ranker.rarity_rank[row]):,} by rarity"
