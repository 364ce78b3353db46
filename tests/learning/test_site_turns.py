"""Which site gets the next look, on made-up rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from terrablink.learning.site_turns import PARAMS, Looks, SiteTurns

ROWS = 100


def order(looks, scores):
    """The site and the rank there of each row of the queue. `looks` are (site, wanted, place along a line)."""
    site_of_look, wanted, along = np.reshape(looks, (-1, 3)).T.astype(int)
    turns = SiteTurns(Looks(site_of_look, wanted > 0, np.c_[along, 0 * along]), len(scores))
    rank, site = np.divmod(np.arange(ROWS * len(scores)), len(scores))
    weighed = -np.log(rank + 10) + turns.weigh(site, np.take(scores, site))
    queue = turns.interleave(site, weighed, np.ones(len(site), bool))
    return site[queue].tolist(), rank[queue].tolist()


def test_equal_sites_take_turns():
    assert order([], [5, 5, 5])[0] == [0, 1, 2] * ROWS


def test_a_quiet_site_waits_behind_strong_changes():
    assert order([], [2, 15])[0][:8] == [1] * 8


def test_looks_go_where_the_recent_ones_paid():
    at_first, lately = [(0, 1), (1, 0)] * 10, [(0, 0), (1, 1)] * 10
    looks = [(site, wanted, 1000 * number) for number, (site, wanted) in enumerate(at_first + lately)]
    assert order(looks[:20], [5, 5])[0][:5] == [0] * 5
    assert order(looks, [5, 5])[0][:5] == [1] * 5


def test_more_of_one_change_pays_less_than_new_changes():
    looks = [(site, 1, number * (2, 1000)[site]) for number in range(6) for site in (0, 1)]
    assert order(looks, [5, 5])[0][:5] == [1] * 5


def test_a_site_that_never_pays_still_gets_its_turn():
    looks = []
    for number in range(85):
        site = order(looks, [9, 9, 1])[0][0]
        looks.append((site, site != 2, 1000 * number))
    visits = [number for number, (site, *_) in enumerate(looks, 1) if site == 2]
    assert np.diff([0, *visits]) == pytest.approx([3 * PARAMS.max_wait_rounds] * 5, abs=1)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.integers(0, 300)), max_size=40),
    st.lists(st.floats(0, 50), min_size=3, max_size=3),
)
def test_each_site_keeps_its_own_order(looks, scores):
    sites, ranks = np.array(order(looks, scores))
    assert all(ranks[sites == site].tolist() == list(range(ROWS)) for site in range(3))


def test_a_site_that_has_only_suspected_cloud_gets_one_turn_at_a_time():
    site = np.repeat([0, 1], ROWS)
    turns = SiteTurns(Looks(np.zeros(0, int), np.zeros(0, bool), np.zeros((0, 2))), 2)
    queue = turns.interleave(site, -np.arange(2.0 * ROWS), site == 0)
    assert np.flatnonzero(site[queue][:ROWS]).tolist() == [2 * PARAMS.max_wait_rounds - 1]
