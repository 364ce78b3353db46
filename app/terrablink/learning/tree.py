"""Grouping rows from a few labels, as in CHISSL: each row takes the group of the nearest labelled leaf of a tree.

The tree is Ward's clustering of the rows, and a branch is as long as the distance between the centres of its two ends.
It is two arrays by node, with the rows first: `parent`, in which the root is its own, and each branch's `length`.
"""

from collections.abc import Hashable
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.learning.tables import to_table
from terrablink.learning.ward import build_ward_tree


class GroupTree:
    """Groups any table from a few labels.

    The rows are only used to build the tree. A label then takes one pass up and one down the
    parent array, so it is O(n), and the result does not depend on the order of the labels.
    """

    def __init__(self, rows: ArrayLike) -> None:
        self._index_nodes(*build_ward_tree(to_table(rows)))

    @classmethod
    def from_arrays(cls, parent: Array, length: Array) -> "GroupTree":
        """A tree from another's `parent` and `length`, without the rows."""
        tree = cls.__new__(cls)
        cls._index_nodes(tree, parent, length)
        return tree

    def _index_nodes(self, parent: Array, length: Array) -> None:
        self.parent, self.length = parent, length
        self.rows = (len(parent) + 1) // 2
        self.labels: dict[int, Hashable] = {}
        nodes = np.arange(len(parent))
        below_root = nodes[parent != nodes]
        children = below_root[np.argsort(parent[below_root], kind="stable")].reshape(-1, 2)
        # Each node gets a slot, in order of depth, so that each level is one slice and siblings are adjacent.
        levels = [nodes[parent == nodes]]
        while len(inner := levels[-1][levels[-1] >= self.rows]):
            levels.append(children[inner - self.rows].ravel())
        order = np.concatenate(levels)
        self._slot = np.empty(len(parent), np.intp)
        self._slot[order] = nodes
        edges = np.cumsum([len(level) for level in levels]).tolist()
        self._levels = [slice(*pair) for pair in pairwise(edges)]
        self._parent_slot, self._branch_length = self._slot[parent[order]], length[order].astype(float)
        self._distance_below, self._leaf_below = np.full(len(parent), np.inf), np.full(len(parent), -1)
        self._nearest: tuple[Array, Array] | None = None

    def label(self, row: int, group: Hashable) -> None:
        """Put a row in a group, whatever it was in before."""
        self.set_nearest(row, 0.0, row)
        self.labels[int(row)] = group

    def unlabel(self, row: int) -> None:
        self.set_nearest(row, np.inf, -1)
        self.labels.pop(int(row), None)

    def set_nearest(self, row: int, distance: float, leaf: int) -> None:
        """Let the label `leaf`, or -1 for none, lie at a distance from a row. Only the row's ancestors can change."""
        if not 0 <= row < self.rows:
            raise Error(f"There is no row {row}. Rows run from 0 to {self.rows - 1}.")
        distances, leaves, node = self._distance_below, self._leaf_below, int(self._slot[row])
        distances[node], leaves[node] = distance, leaf
        while node:
            first = node - 1 + node % 2
            by_first, by_second = (distances[child] + self._branch_length[child] for child in (first, first + 1))
            node = int(self._parent_slot[node])
            distances[node], leaves[node] = (min(by_first, by_second), leaves[first + int(by_second < by_first)])
        self._nearest = None

    def find_nearest(self) -> tuple[Array, Array]:
        """For every row, the nearest labelled row (-1 for none) and its distance along the tree."""
        if self._nearest is None:
            distances, leaves = self._distance_below.copy(), self._leaf_below.copy()
            for level in self._levels:
                above = self._parent_slot[level]
                from_above = distances.take(above) + self._branch_length[level]
                np.copyto(leaves[level], leaves.take(above), where=from_above < distances[level])
                np.minimum(distances[level], from_above, out=distances[level])
            self._nearest = leaves.take(self._slot[: self.rows]), distances.take(self._slot[: self.rows])
        return self._nearest

    def predict(self) -> Array:
        """A group for every row; None for all of them before the first label."""
        if not self.labels:
            return np.full(self.rows, None)
        groups = list(self.labels.values())
        alike = len(set(map(type, groups))) == 1 and np.isscalar(groups[0])
        table = np.array(groups) if alike else np.fromiter(groups, object)
        label_of = np.zeros(self.rows, np.intp)
        label_of[list(self.labels)] = np.arange(len(groups))
        return table.take(label_of.take(self.find_nearest()[0]))

    def measure_typical_distance(self, share: float) -> float:
        """The distance within which a typical row has `share` of the others."""
        probe, found = GroupTree.from_arrays(self.parent, self.length), []
        for row in np.linspace(0, self.rows - 1, 15).astype(int):
            probe.label(row, 0)
            found.append(np.quantile(probe.find_nearest()[1], share))
            probe.unlabel(row)
        return float(np.median(found))

    @cached_property
    def _leaf_order(self) -> tuple[Array, Array]:
        """Each row's position from left to right, and Ward's cost of the merge that joins it to the next."""
        size = np.zeros(len(self.parent), int)
        size[self._slot[: self.rows]] = 1
        for level in reversed(self._levels):
            size[self._parent_slot[level][::2]] = size[level][::2] + size[level][1::2]
        start, joins = np.zeros(len(self.parent), int), np.zeros(self.rows)
        for level in self._levels:
            above = self._parent_slot[level][::2]
            start[level][::2], start[level][1::2] = start[above], start[above] + size[level][::2]
            apart = self._branch_length[level][::2] + self._branch_length[level][1::2]
            joins[start[level][1::2] - 1] = apart**2 * size[level][::2] * size[level][1::2] / size[above]
        return start[self._slot[: self.rows]], joins

    def pick_representatives(self, members: Array, count: int, merit: Array) -> Array:
        """Cut the members' part of the tree at its top into `count` subtrees, and take the best of each."""
        if len(members) > count:
            position, joins = self._leaf_order
            slots = np.full(self.rows, -1)
            slots[position[members]] = members
            at = np.flatnonzero(slots >= 0)
            apart = np.maximum.reduceat(joins, at)[:-1]
            cuts = np.sort(np.argpartition(-apart, count - 1)[: count - 1]) + 1
            members = np.array([part[merit[part].argmax()] for part in np.split(slots[at], cuts)])
        return members[np.argsort(-merit[members], kind="stable")]


def add_leaves(parent: Array, length: Array, beside: Array, distances: Array) -> tuple[Array, Array]:
    """The tree with a new last row hung beside each of the rows `beside`, at `distances` from them."""
    rows, extra = (len(parent) + 1) // 2, len(beside)
    new_parent = np.r_[parent[:rows], np.zeros(extra, int), parent[rows:], np.zeros(extra, int)]
    new_parent[new_parent >= rows] += extra
    new_length = np.r_[length[:rows], distances, length[rows:], np.zeros(extra)]
    for number, leaf in enumerate(beside):
        joint = len(parent) + extra + number
        new_parent[joint] = joint if new_parent[leaf] == leaf else new_parent[leaf]
        new_length[joint], new_length[leaf] = new_length[leaf], 0
        new_parent[leaf] = new_parent[rows + number] = joint
    return new_parent, new_length
