"""Caches that draw from one allowance."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from terrablink.budget import Budget, Worth
from terrablink.cache import Cache

MB = 1_000_000
MEGABYTE = np.zeros(MB, np.uint8)


def fill(cache, count):
    for key in range(count):
        cache.put(key, MEGABYTE)


def test_caches_that_threads_fill_stay_within_their_budget_together():
    budget = Budget(100 * MB)
    caches = [budget.admit(Cache(), worth) for worth in Worth]
    with ThreadPoolExecutor(len(caches)) as pool:
        list(pool.map(fill, caches, [500] * len(caches)))
    assert 95 * MB <= sum(cache.held for cache in caches) <= 100 * MB


def test_what_is_costly_outlasts_newer_values_that_are_cheap_but_not_for_ever():
    budget = Budget(100 * MB)
    costly, cheap = budget.admit(Cache(), Worth.COSTLY), budget.admit(Cache(), Worth.CHEAP)
    fill(costly, 20)
    fill(cheap, 100)
    assert costly.held == 20 * MB
    fill(cheap, 2000)
    assert costly.held == 0


def test_a_reservation_larger_than_the_budget_is_kept_and_others_have_room_until_they_rest():
    budget = Budget(50 * MB)
    view, chunks = budget.admit(Cache(), Worth.CHEAP), budget.admit(Cache(), Worth.COSTLY)
    view.reserved = 80 * MB
    fill(view, 80)
    fill(chunks, 500)
    assert view.held == 80 * MB
    assert 10 * MB < chunks.held < 100 * MB
    budget.rest()
    assert chunks.held
    budget.rest()
    assert (view.held, chunks.held) == (80 * MB, 0)
    view.reserved = 0
    budget.rest()
    assert budget.held_bytes <= 50 * MB


def test_a_cache_that_is_gone_counts_no_more():
    budget = Budget(50 * MB)
    fill(budget.admit(Cache(), Worth.COSTLY), 40)
    assert budget.held_bytes == 0
