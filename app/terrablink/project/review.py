"""What the labels so far imply: the order of the queue, predicted groups, and the reasons."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from terrablink.arrays import Array
from terrablink.change import features
from terrablink.learning.ranking import Evidence, Ranker
from terrablink.learning.tree import GroupTree, with_leaves
from terrablink.project.groups import INTERESTS, Group, Groups
from terrablink.project.log import Log
from terrablink.project.table import CueTable

_MOVED = 0.5  # in log rank: a move that an analyst would notice
_REACH_SHARE = 0.04
_ALIKE = 0.35


@dataclass(frozen=True)
class Effect:
    """What an action did to the cues that are still in the queue."""

    moved_up: int = 0
    moved_down: int = 0

    def __str__(self) -> str:
        count, way = max((self.moved_down, "down"), (self.moved_up, "up"))
        return f"{count:,} similar cue{'s' * (count != 1)} moved {way}" if count else "no other cue moved much"


@dataclass(frozen=True)
class BoardRow:
    """Rows of the cue table. `group` is None for what no group has claimed."""

    group: Group | None
    examples: list[int]
    recommended: list[int]
    doubtful: list[int]
    labelled: int
    claimed: int


class Review:
    """Arrays have an entry for each row of the cue table."""

    def __init__(self, table: CueTable, parent: Array, length: Array) -> None:
        self.table, self._stored_tree = table, (parent, length)
        count = len(table)
        self.groups: list[Group] = []
        self.label = np.full(count, -1)
        """Positions in `groups`, or -1."""
        self.shown, self.later = np.zeros((2, count), bool)
        self.priority: Array = np.zeros(count)
        self.order = self._labelled = np.zeros(0, int)
        """The unlabelled cues, best first."""
        self._predicted: tuple[Array, Array] | None = None
        self._detected, self._example = table.origin == "detected", table.origin == "example"
        if count:
            self.spaces = features.spaces(table.features)
            # Examples from other projects lie nowhere: far from this one's cues, and from each other.
            nowhere = -1e5 - 1e3 * np.arange(count)[:, None]
            place = np.where(np.isnan(table.col)[:, None], nowhere, np.c_[table.col, table.row])
            promise = self.spaces.promise - 0.45 * table.crowding
            self.ranker = Ranker(
                Evidence(table.score, promise, table.rarity, self.spaces.appearance, self.spaces.kind, place)
            )

    def _rows(self, ids: list[str]) -> Array:
        return np.array([self.table.row_of(one) for one in ids if one in self.table], int)

    def update(self, log: Log, groups: Groups) -> Effect:
        self.groups, self._predicted = list(groups.all), None
        if not len(self.table):
            return Effect()
        position = {group.key: at for at, group in enumerate(self.groups)}
        rows = self._labelled = self._rows(list(groups.of_cue))
        self.label[:] = -1
        self.label[rows] = [position[group.key] for one, group in groups.of_cue.items() if one in self.table]
        self.later[:], self.shown[:] = False, self._detected
        self.later[self._rows(list(log.values("later")))] = True
        self.shown[self._rows(list(log.values("shown")))] = self.shown[rows] = True
        self.shown &= ~self._example
        interests = np.array([INTERESTS[group.interest] for group in self.groups], int)
        before = self.ranker.learnt
        self.priority = self.ranker.priorities(rows, interests[self.label[rows]])
        waiting = np.flatnonzero(self.shown & (self.label < 0))
        self.order = waiting[_best_first(self.priority[waiting] - 100 * self.later[waiting])]
        moves = (self.ranker.learnt - before)[waiting]
        moves -= np.median(moves[:: 1 + len(moves) // 2000]) if len(moves) else 0
        return Effect(int((moves > _MOVED).sum()), int((moves < -_MOVED).sum()))

    @cached_property
    def _tree(self) -> tuple[GroupTree, float]:
        parent, length = self._stored_tree
        leaves, rows = (len(parent) + 1) // 2, self.spaces.grouping
        if not leaves:
            parent, length, leaves = np.zeros(1, int), np.zeros(1), 1
        if leaves < len(rows):
            squares = (rows[:leaves] ** 2).sum(axis=1)
            beside = np.array([np.argmin(squares - 2 * rows[:leaves] @ row) for row in rows[leaves:]])
            parent, length = with_leaves(parent, length, beside, np.linalg.norm(rows[leaves:] - rows[beside], axis=1))
        tree = GroupTree.from_arrays(parent, length)
        return tree, tree.typical_distance(_REACH_SHARE) + 1e-9

    def predicted(self) -> tuple[Array, Array]:
        """Each cue's group by the tree (-1 beyond every label's reach), and its distance as a share of that reach."""
        if self._predicted is None:
            if not len(self._labelled):
                return np.full(len(self.table), -1), np.ones(len(self.table))
            tree, reach = self._tree
            labelled = set(self._labelled.tolist())
            for row in tree.labels.keys() - labelled:
                tree.unlabel(row)
            for row in labelled - tree.labels.keys():
                tree.label(row, True)
            nearest, distance = tree.nearest()
            # The tree's reach is set by the many weak cues, so a claim also needs a label of the same kind.
            kinds = self.ranker.kinds
            stretch = np.maximum(distance / reach, np.sqrt(np.log(kinds.likeness()) / np.log(_ALIKE)))
            group = np.where(self.label >= 0, self.label, self.label[self._labelled[kinds.nearest]])
            stretch = np.where(group == self.label[nearest], stretch, np.maximum(stretch, 0.9))
            self._predicted = np.where(stretch <= 1, group, -1), stretch
        return self._predicted

    def group_of(self, row: int) -> tuple[Group | None, bool]:
        """The cue's group, and whether that was labelled rather than predicted."""
        at = self.predicted()[0][row]
        return self.groups[at] if at >= 0 else None, bool(self.label[row] >= 0)

    def board_row(self, group: Group | None, count: int) -> BoardRow:
        if not len(self.table):
            return BoardRow(group, [], [], [], 0, 0)
        at = -1 if group is None else self.groups.index(group)
        predicted, distance = self.predicted()
        members = self.order[predicted[self.order] == at]
        examples = self._labelled[self.label[self._labelled] == at][::-1]
        unsure = (distance[members] > 0.85) & (group is not None)
        # The weak tail would fill the subtrees with cues that nobody would look at.
        sure = members[~unsure][: 40 * count]
        recommended = self._tree[0].representatives(sure, count, self.priority)
        return BoardRow(
            group,
            examples[:count].tolist(),
            recommended.tolist(),
            members[unsure][:count].tolist(),
            len(examples),
            len(members),
        )

    def reasons(self, row: int) -> list[str]:
        """Why a cue stands where it does, in plain words."""
        ranker, cue, total = self.ranker, self.table.cue(row), int(self._detected.sum())
        reasons = [{"marked": "Marked by hand", "similar": "Found by a search for similar changes"}.get(cue.origin, "")]
        alike = self.label[self._labelled[ranker.kinds.likeness_to_labelled(row) > _ALIKE]]
        counts = np.bincount(alike, minlength=len(self.groups))
        if self.label[row] >= 0:
            counts[self.label[row]] -= 1
        for at in [at for at in np.argsort(-counts)[:2] if counts[at] > 0]:
            reasons.append(f"Like {counts[at]} cue{'s' * int(counts[at] != 1)} in {self.groups[at].name}")
        if len(self._labelled) and not len(alike):
            reasons.append("Unlike anything seen so far")
        if self.label[row] < 0 and abs(lift := ranker.learnt[row] - np.median(ranker.learnt)) > _MOVED:
            reasons.append(f"Moved {'up' if lift > 0 else 'down'} by the labels so far")
        if cue.origin == "detected":
            reasons.append(f"Change number {int(ranker.score_rank[row]):,} of {total:,} by strength")
            if ranker.rarity_rank[row] <= max(5, 0.03 * total):
                reasons.append(f"A rare kind here: number {int(ranker.rarity_rank[row]):,} by rarity")
        if cue.lasted is not None:
            reasons.append("Still there on later dates" if cue.lasted else "Did not last")
        return [reason for reason in reasons if reason]


def _best_first(priority: Array) -> Array:
    """A stable descending argsort, as one fast sort of integers that hold both value and position."""
    steps = np.round((priority.max(initial=0) - priority.astype(float)) * 2**24).astype(np.int64)
    return np.sort(steps << 24 | np.arange(len(steps))) & (2**24 - 1)
