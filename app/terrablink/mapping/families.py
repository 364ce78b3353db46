"""Families: groups that are grades of one kind of thing, since proposed objects have been regraded among them.

Each group's margin is fitted against all others, so a house that may be of any of three grades would have three
margins below 0. A family therefore has a margin of its own, to which its likeliest group is raised.
"""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from terrablink.arrays import Array
from terrablink.mapping.map_tiles import MAX_GROUPS, NO_GROUP

Family = tuple[int, ...]

_PAIRS_OF_GROUPS = (MAX_GROUPS + 1, MAX_GROUPS + 1)


def find_families(proposed_as: Array, labelled_as: Array) -> tuple[Family, ...]:
    """From the groups of the labelled cues. One that no map proposed was proposed as no group."""
    is_regraded = (proposed_as != labelled_as) & (proposed_as != NO_GROUP) & (labelled_as != NO_GROUP)
    links = np.unique(np.ravel_multi_index((proposed_as[is_regraded], labelled_as[is_regraded]), _PAIRS_OF_GROUPS))
    pairs = np.transpose(np.unravel_index(links, _PAIRS_OF_GROUPS))
    families = DisjointSet(pairs.ravel().tolist())
    for one, other in pairs.tolist():
        families.merge(one, other)
    return tuple(sorted(tuple(sorted(family)) for family in families.subsets()))


class FamilyRows:
    """For arrays that have a row for each of some groups, and then one for each family of two or more of those."""

    def __init__(self, groups: Array | Sequence[int], families: Sequence[Family]) -> None:
        self._group_count = len(groups)
        members = (np.flatnonzero(np.isin(groups, family)) for family in families)
        self._members = [rows for rows in members if len(rows) > 1]
        self.count = len(groups) + len(self._members)

    def extend(self, by_group: Array) -> Array:
        """A family's row has the most of its groups'."""
        if not self._members:
            return by_group
        return np.vstack([by_group, *(by_group[rows].max(axis=0) for rows in self._members)])

    def raise_groups(self, margins: Array) -> Array:
        """The groups' rows alone. Those of a family keep their order, and the highest is at least the family's."""
        for rows, of_family in zip(self._members, margins[self._group_count :], strict=True):
            margins[rows] += np.maximum(of_family - margins[rows].max(axis=0), 0)
        return margins[: self._group_count]
