import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import dijkstra

from terrablink import Error, GroupTree
from terrablink.learning.tree import add_leaves

STEPS = st.lists(st.tuples(st.integers(0, 99), st.sampled_from(["a", "b", "c", None])), max_size=15)


def path_lengths(tree):
    nodes = np.arange(len(tree.parent))
    graph = sparse.coo_array((tree.length + 1e-300, (nodes, tree.parent)), shape=(len(nodes),) * 2).tocsr()
    return dijkstra(graph, directed=False)[: tree.rows, : tree.rows]


@given(st.integers(1, 40), st.integers(0, 9), STEPS, st.booleans(), st.integers(0, 3))
def test_every_row_takes_the_nearest_label_along_the_tree(count, seed, steps, repeats, hung):
    rng = np.random.default_rng(seed)
    tree = GroupTree(rng.normal(size=(count, 2)).round(0 if repeats else 9))
    tree = GroupTree.from_arrays(
        *add_leaves(tree.parent, tree.length, rng.integers(count, size=hung), rng.random(hung))
    )
    labels, lengths = {}, path_lengths(tree)
    for row, group in steps:
        row %= tree.rows
        tree.label(row, group) if group else tree.unlabel(row)
        labels = {key: value for key, value in (labels | {row: group}).items() if value}
    predicted = tree.predict()
    for row in range(tree.rows):
        least = min((lengths[row, other] for other in labels), default=0)
        allowed = {group for other, group in labels.items() if lengths[row, other] <= least + 1e-9} or {None}
        assert predicted[row] in ({labels[row]} if row in labels else allowed)


@given(st.permutations(range(8)))
def test_the_order_of_labels_does_not_matter(order):
    rows = np.random.default_rng(0).integers(0, 4, (60, 2))
    first, second = GroupTree(rows), GroupTree(rows)
    for row in range(8):
        first.label(row, row % 3)
        second.label(order[row], order[row] % 3)
    assert (first.predict() == second.predict()).all()


def clusters(parent, count):
    members = {row: frozenset([row]) for row in range(count)}
    for node, above in enumerate(parent[:-1]):
        members[above] = members.get(above, frozenset()) | members[node]
    return set(members.values())


def test_the_tree_is_wards():
    rows = np.random.default_rng(0).normal(size=(300, 5))
    theirs = {frozenset(node.pre_order()) for node in hierarchy.to_tree(hierarchy.ward(rows), rd=True)[1]}
    assert clusters(GroupTree(rows).parent, 300) == theirs


def test_a_large_table_is_grouped_from_one_label_each():
    rng = np.random.default_rng(0)
    kinds = np.arange(6000) % 12
    tree = GroupTree(rng.normal(rng.normal(0, 8, (12, 6))[kinds]))
    for row in range(12):
        tree.label(row, f"kind {row}")
    assert (tree.predict() == [f"kind {kind}" for kind in kinds]).mean() > 0.995


def test_thousands_of_equal_rows_make_a_shallow_tree():
    tree = GroupTree(np.zeros((5000, 3)))
    tree.label(7, "all")
    assert set(tree.predict()) == {"all"}
    ancestors = np.arange(tree.rows)
    for _ in range(40):
        ancestors = tree.parent[ancestors]
    assert len(set(ancestors)) == 1


def test_recommendations_come_from_different_subtrees():
    kinds = np.repeat(range(4), [200, 10, 10, 10])
    tree = GroupTree(np.random.default_rng(0).normal(kinds[:, None] * 50.0, 1, (230, 2)))
    assert tree.pick_representatives(np.arange(230), 4, merit=-np.arange(230)).tolist() == [0, 200, 210, 220]


@pytest.mark.parametrize("rows", [[[1, np.nan]], [["a"]], [[1, 2], [3]], np.zeros((2, 2, 2))])
def test_what_is_not_a_table_of_numbers_is_refused(rows):
    with pytest.raises(Error, match=r"[Rr]ow"):
        GroupTree(rows)
