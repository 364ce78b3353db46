"""Each unlabelled cue's probable group, and the rows of the group board.

A cue takes the group of the nearest labelled cue along Ward's tree of all cues. A label *claims* a cue only within its
reach in that tree, and only if some labelled cue is of the same kind. Near the end of either reach the claim is
doubtful. Where the nearest label by kind is in another group, the cue goes there, as doubtful. To recommend cues, a
group's part of the tree is cut at its costliest joins, and the best cue of each piece is shown.

Sites whose bands can be compared share a tree. A label claims no cue of another tree.

Imported features are predicted from each other, in `grades`. While any of them waits, the board shows them alone.
Their grades claim no other cue, which one key would then add to a count of buildings.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.learning.tables import space_evenly
from terrablink.learning.tree import GroupTree, add_leaves
from terrablink.learning.ward import build_ward_tree
from terrablink.project.log.cue_labels import CueLabels
from terrablink.project.log.groups import Group
from terrablink.project.queue.grades import GradePredictions
from terrablink.project.queue.order import ComparableCues, QueueOrder
from terrablink.project.storage.cue_table import CueTable
from terrablink.project.storage.store import CueTree

ALIKE = 0.35
"""The likeness from which two cues are of one kind."""

_REACH_SHARE = 0.04  # a label reaches as far as a typical cue must go to meet this share of the others
_DOUBTFUL_REMOTENESS = 0.85  # of that reach
_DISPUTED_REMOTENESS = 0.9  # where the tree and the kinds name different groups
_CANDIDATES_PER_PLACE = 40  # more would fill the subtrees with weak cues that nobody would open
_HUNG_AT_ONCE = 64


@dataclass(frozen=True)
class BoardRow:
    """Ids of cues. `group` is None for what no group has claimed."""

    group: Group | None
    examples: list[str]
    recommended: list[str]
    doubtful: list[str]
    labelled: int
    claimed: int
    of_features: bool = False
    """Whether it shows imported features, and no other cues."""


class HeadTree(NamedTuple):
    """The tree of some sites' heads. It serves until one of them changes."""

    tree: CueTree
    reach: float


HeadTrees = dict[tuple[str, ...], HeadTree]
"""By the names of the sites."""


def _find_nearest_leaves(leaves: Array, rows: Array) -> tuple[Array, Array]:
    """For each row, the number of the nearest leaf and its distance."""
    squares = (leaves**2).sum(axis=1)
    strips = (rows[start : start + _HUNG_AT_ONCE] for start in range(0, len(rows), _HUNG_AT_ONCE))
    beside = np.concatenate([np.argmin(squares - 2 * strip @ leaves.T, axis=1) for strip in strips])
    return beside, np.linalg.norm(rows - leaves[beside], axis=1)


def _hang_leaves(tree: CueTree, rows: Array) -> CueTree:
    """The tree with each of the `rows` that it lacks hung beside its nearest leaf."""
    leaves = (len(tree.parent) + 1) // 2
    return (
        tree if leaves == len(rows) else CueTree(*add_leaves(*tree, *_find_nearest_leaves(*np.split(rows, [leaves]))))
    )


class _Claims:
    """What the labels claim among cues that can be compared. Arrays have an entry for each of those.

    The tree's leaves are the heads' cues. Any other hangs from its nearest leaf, and needs no new tree.
    """

    def __init__(self, table: CueTable, cues: ComparableCues, head_trees: HeadTrees) -> None:
        self._table, self.cues, self._head_trees = table, cues, head_trees
        self._leaves = cues.spaces.grouping
        self._hung_from, self._gap = np.arange(cues.fitted), np.zeros(cues.fitted)
        self._label_at_leaf = np.full(cues.fitted, -1)

    @property
    def _head_tree(self) -> HeadTree:
        """A site that is alone and whole has its stored tree. That of several is built here."""
        cues = self.cues
        if cues.sites not in self._head_trees:
            rows = self._leaves
            stored = self._table.heads[cues.sites[0]].tree if len(cues.sites) == 1 else None
            tree = stored or CueTree(*build_ward_tree(rows))
            tree = _hang_leaves(tree if len(tree.parent) else CueTree(np.zeros(1, int), np.zeros(1)), rows)
            reach = GroupTree.from_arrays(*tree).measure_typical_distance(_REACH_SHARE) + 1e-9
            self._head_trees[cues.sites] = HeadTree(tree, reach)
        return self._head_trees[cues.sites]

    @cached_property
    def tree(self) -> GroupTree:
        return GroupTree.from_arrays(*self._head_tree.tree)

    def predict(self, group: Array, labelled: Array) -> tuple[Array, Array]:
        """Each cue's group and remoteness, from the labels' `group` and their positions, of which there are some."""
        nearest_in_tree, distance = self._find_nearest_labels(labelled)
        # The tree's reach is set by the many weak cues, so a claim also needs a label of the same kind.
        kinds = self.cues.ranker.kinds
        remoteness = np.maximum(distance / self._head_tree.reach, np.sqrt(np.log(kinds.likeness) / np.log(ALIKE)))
        by_kind = np.where(group >= 0, group, group[labelled[kinds.nearest]])
        disputed = by_kind != group[nearest_in_tree]
        remoteness = np.where(disputed, np.maximum(remoteness, _DISPUTED_REMOTENESS), remoteness)
        return np.where(remoteness <= 1, by_kind, -1), remoteness

    def _find_nearest_labels(self, labelled: Array) -> tuple[Array, Array]:
        """Each cue's nearest label along the tree, and its distance."""
        if len(new := self.cues.rows[len(self._gap) :]):
            hung_from, gap = _find_nearest_leaves(self._leaves, self.cues.measure(new).grouping)
            self._hung_from, self._gap = np.r_[self._hung_from, hung_from], np.r_[self._gap, gap]
        farthest_first = labelled[np.argsort(-self._gap[labelled], kind="stable")]
        label_at_leaf = np.full(len(self._leaves), -1)
        label_at_leaf[self._hung_from[farthest_first]] = farthest_first
        for leaf in np.flatnonzero(label_at_leaf != self._label_at_leaf).tolist():
            label = label_at_leaf[leaf]
            self.tree.set_nearest(leaf, self._gap[label] if label >= 0 else np.inf, label)
        self._label_at_leaf = label_at_leaf
        nearest, distance = self.tree.find_nearest()
        return nearest[self._hung_from], distance[self._hung_from] + self._gap

    def pick_representatives(self, members: Array, count: int, merit: Array) -> Array:
        """The few that are no leaves stand for themselves."""
        is_leaf = members < len(self._leaves)
        return np.r_[self.tree.pick_representatives(members[is_leaf], count, merit), members[~is_leaf]]


class GroupPredictions:
    def __init__(self, order: QueueOrder, head_trees: HeadTrees, grades: GradePredictions) -> None:
        self._order, self._table = order, order.table
        self._head_trees, self.grades = head_trees, grades
        self.group: Array = np.full(len(self._table), -1)
        """Each cue's position among the groups, labelled or predicted; -1 beyond every label's reach."""
        self._remoteness: Array = np.ones(len(self._table))
        """Each cue's distance from its group, as a share of that reach."""

    @cached_property
    def _claims(self) -> list[_Claims]:
        return [_Claims(self._table, cues, self._head_trees) for cues in self._order.comparable]

    def build_trees(self) -> list[GroupTree]:
        """Build them ahead of the first label, which would otherwise wait for them."""
        return [claims.tree for claims in self._claims]

    def update(self, verdicts: CueLabels) -> None:
        """After the order's own update."""
        self.group, self._remoteness = np.full(len(self._table), -1), np.ones(len(self._table))
        for claims in self._claims:
            rows = claims.cues.rows
            if len(labelled := claims.cues.locate(verdicts.teachers)):
                self.group[rows], self._remoteness[rows] = claims.predict(verdicts.group[rows], labelled)
        self.grades.update(verdicts)
        self.group[np.isin(self.group, self.grades.grade_groups)] = -1
        is_given = (self._table.is_object & ~verdicts.shown) | self._table.imported | (verdicts.group >= 0)
        self.group = np.where(is_given, np.maximum(verdicts.group, verdicts.proposed), self.group)
        self.group = np.where(self._table.imported & (verdicts.group < 0), self.grades.group, self.group)

    def list_confident(self, verdicts: CueLabels, group: Group) -> Array:
        """The rows of the waiting cues that the group claims beyond doubt, surest first. None that is held back."""
        waiting, held_back = self._order.rows, self._order.held_back
        members = waiting[(self.group[waiting] == verdicts.groups.all.index(group)) & ~held_back[waiting]]
        if self.grades.waits.any():
            return self.grades.split_by_confidence(members)[0]
        sure = members[self._remoteness[members] <= _DOUBTFUL_REMOTENESS]
        return sure[np.argsort(self._remoteness[sure], kind="stable")]

    def build_board_row(self, verdicts: CueLabels, group: Group | None, count: int) -> BoardRow:
        if not len(self._table):
            return BoardRow(group, [], [], [], 0, 0)
        position = -1 if group is None else verdicts.groups.all.index(group)
        waiting = self._order.rows
        examples = verdicts.labelled[verdicts.group[verdicts.labelled] == position][::-1]
        members = waiting[self.group[waiting] == position]
        if of_features := bool(self.grades.waits.any()):
            examples, members = examples[self._table.imported[examples]], members[self.grades.waits[members]]
            sure, doubtful = self.grades.split_by_confidence(members) if group else (members, members[:0])
            recommended = sure[space_evenly(0, len(sure) - 1, count)] if len(sure) else sure
        else:
            is_doubtful = (self._remoteness[members] > _DOUBTFUL_REMOTENESS) & (group is not None)
            recommended = self._pick_representatives(members[~is_doubtful][: _CANDIDATES_PER_PLACE * count], count)
            doubtful = members[is_doubtful]

        def ids(rows: Array) -> list[str]:
            return [self._table.ids[row] for row in rows[:count]]

        return BoardRow(group, ids(examples), ids(recommended), ids(doubtful), len(examples), len(members), of_features)

    def _pick_representatives(self, candidates: Array, count: int) -> Array:
        """The best of those that each tree puts forward."""
        priority, picked = self._order.priority, np.zeros(0, int)
        for claims in self._claims:
            if len(members := claims.cues.locate(candidates)):
                rows = claims.cues.rows
                picked = np.r_[picked, rows[claims.pick_representatives(members, count, priority[rows])]]
        return picked[np.argsort(-priority[picked], kind="stable")]
