"""Ward clustering, in rounds of mutual nearest neighbours.

It is written by hand because the libraries' time grows with the square of the rows, and a queue has up to 40,000. For
10,000 rows fastcluster takes about six times as long, and scipy also holds all the pairwise distances in memory.
"""

import numpy as np

from terrablink.arrays import Array

_EXACT_ROWS = 2048
_BLOCK_ROWS = 512
_CLUSTERS_AT_ONCE = 64  # their costs stay in the processor's cache


def build_ward_tree(rows: Array) -> tuple[Array, Array]:
    """Each node's parent and the length of the edge to it.

    Rows are nodes 0 to n - 1, parents come after their children, and the root is its own parent.
    An edge is as long as the distance between the two nodes' centroids.

    Ward's criterion is reducible, so merging every mutually nearest pair at once gives the tree
    that merging one pair at a time would. While more than `_EXACT_ROWS` clusters are left,
    neighbours are sought within compact blocks, which are cut anew each round.
    """
    count = len(rows)
    total = max(2 * count - 1, 0)
    centres, sizes, parent = np.zeros((total, rows.shape[1])), np.ones(total), np.arange(total)
    centres[:count] = rows
    active, made, rng = np.arange(count), count, np.random.default_rng(0)
    while len(active) > 1:
        blocks = [active] if len(active) <= _EXACT_ROWS else _split_into_blocks(centres, active, rng)
        left, right = np.concatenate([block[_find_mutual_pairs(centres[block], sizes[block])] for block in blocks]).T
        new = np.arange(made, made + len(left))
        sizes[new] = sizes[left] + sizes[right]
        centres[new] = centres[left] + (centres[right] - centres[left]) * (sizes[right] / sizes[new])[:, None]
        parent[left] = parent[right] = new
        active, made = np.r_[active[parent[active] == active], new], made + len(new)
    return parent, np.linalg.norm(centres - centres[parent], axis=1)


def _split_into_blocks(centres: Array, members: Array, rng: np.random.Generator) -> list[Array]:
    """Halve, across a direction in which the members spread widely, until the parts are small."""
    if len(members) <= _BLOCK_ROWS:
        return [members]
    some = centres[rng.choice(members, 128)]
    some -= some.mean(axis=0)
    along = centres[members] @ (some.T @ (some @ (some.T @ rng.normal(size=len(some)))))
    order = np.argsort(along, kind="stable")
    # Cut at the widest gap near the middle, which seldom runs through a tight cluster.
    start = len(members) // 3
    gaps = np.diff(along[order][start : 2 * start])
    cut = start + 1 + int(gaps.argmax()) if gaps.any() else len(members) // 2
    return _split_into_blocks(centres, members[order[:cut]], rng) + _split_into_blocks(
        centres, members[order[cut:]], rng
    )


def _find_mutual_pairs(centres: Array, sizes: Array) -> Array:
    """(pairs, 2) positions of clusters that are each other's cheapest merge. There is at least one."""
    centred = centres - centres.mean(axis=0)
    if (twins := _pair_equal_rows(centred)) is not None:
        return twins
    nearest = _find_cheapest_merges(centred / max(abs(centred).max(initial=0), np.finfo(float).tiny), sizes)
    own = np.arange(len(centres))
    first = own[(nearest[nearest] == own) & (own < nearest)]
    if not len(first):  # rounding can leave a ring of ties
        first = np.array([np.linalg.norm(centred - centred[nearest], axis=1).argmin()])
    return np.c_[first, nearest[first]]


def _find_cheapest_merges(centres: Array, sizes: Array) -> Array:
    """For each cluster, the first other with the least Ward cost: |a - b|^2 / (1 / m + 1 / n) for sizes m and n."""
    squares, ones, inverse_sizes = (centres**2).sum(axis=1), np.ones(len(centres)), 1 / sizes
    # One matrix product gives |a|^2 - 2 a.b + |b|^2.
    left, right = np.c_[centres, squares, ones], np.c_[-2 * centres, ones, squares].T.copy()
    nearest = np.empty(len(centres), int)
    for start in range(0, len(centres), _CLUSTERS_AT_ONCE):
        strip = slice(start, start + _CLUSTERS_AT_ONCE)
        cost = left[strip] @ right
        cost /= inverse_sizes[strip, None] + inverse_sizes
        np.fill_diagonal(cost[:, strip], np.inf)
        nearest[strip] = cost.argmin(axis=1)
    return nearest


def _pair_equal_rows(centres: Array) -> Array | None:
    """Pairs of equal rows, if there are many. They would all name the same neighbour, and merge one pair a round."""
    keys = centres @ np.sqrt(np.arange(2, centres.shape[1] + 2) + 0.1)
    order = np.argsort(keys, kind="stable")
    equal = (centres[order[1:]] == centres[order[:-1]]).all(axis=1)
    if equal.sum() < max(2, len(centres) // 16):
        return None
    at = np.arange(len(equal))
    run_start = np.maximum.accumulate(np.where(equal, 0, at + 1))
    first = at[equal & ((at - run_start) % 2 == 0)]
    return np.c_[order[first], order[first + 1]]
