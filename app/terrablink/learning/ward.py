"""Ward clustering, in rounds of mutual nearest neighbours."""

import numpy as np

from terrablink import kernels
from terrablink.arrays import Array

_EXACT_ROWS = 2048
_BLOCK_ROWS = 512


def ward_tree(rows: Array) -> tuple[Array, Array]:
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
        blocks = [active] if len(active) <= _EXACT_ROWS else _blocks(centres, active, rng)
        left, right = np.concatenate([block[_mutual_pairs(centres[block], sizes[block])] for block in blocks]).T
        new = np.arange(made, made + len(left))
        sizes[new] = sizes[left] + sizes[right]
        centres[new] = centres[left] + (centres[right] - centres[left]) * (sizes[right] / sizes[new])[:, None]
        parent[left] = parent[right] = new
        active, made = np.r_[active[parent[active] == active], new], made + len(new)
    return parent, np.linalg.norm(centres - centres[parent], axis=1)


def _blocks(centres: Array, members: Array, rng: np.random.Generator) -> list[Array]:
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
    return _blocks(centres, members[order[:cut]], rng) + _blocks(centres, members[order[cut:]], rng)


def _mutual_pairs(centres: Array, sizes: Array) -> Array:
    """(pairs, 2) positions of clusters that are each other's cheapest merge. There is at least one."""
    centred = centres - centres.mean(axis=0)
    if (twins := _equal_pairs(centred)) is not None:
        return twins
    scaled = np.ascontiguousarray(centred.T / max(abs(centred).max(initial=0), np.finfo(float).tiny), np.float32)
    nearest = np.empty(len(centres), np.int64)
    kernels.cheapest_merges(scaled, sizes.astype(np.float32), nearest)
    own = np.arange(len(centres))
    first = own[(nearest[nearest] == own) & (own < nearest)]
    if not len(first):  # rounding can leave a ring of ties
        first = np.array([np.linalg.norm(centred - centred[nearest], axis=1).argmin()])
    return np.c_[first, nearest[first]]


def _equal_pairs(centres: Array) -> Array | None:
    """Equal rows would all name the same neighbour, and merge one pair a round."""
    keys = centres @ np.sqrt(np.arange(2, centres.shape[1] + 2) + 0.1)
    order = np.argsort(keys, kind="stable")
    equal = (centres[order[1:]] == centres[order[:-1]]).all(axis=1)
    if equal.sum() < max(2, len(centres) // 16):
        return None
    at = np.arange(len(equal))
    run_start = np.maximum.accumulate(np.where(equal, 0, at + 1))
    first = at[equal & ((at - run_start) % 2 == 0)]
    return np.c_[order[first], order[first + 1]]
