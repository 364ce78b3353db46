"""Caches: what they drop, what they make once, and the allowance that a window's share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from terrablink.cache import Cache, share_memory
from terrablink.view.loader import HeldTiles

FORTY_BYTES = np.zeros(40, np.uint8)


@pytest.fixture
def hundred_shared_bytes():
    share_memory(100)
    yield
    share_memory(None)


def test_the_least_recently_used_goes_when_the_bytes_run_out():
    cache = Cache(100)
    for key in "abac":
        cache.get(key, lambda: FORTY_BYTES)
    assert [key in cache for key in "abc"] == [True, False, True]


def test_a_value_larger_than_the_cache_is_returned_and_not_kept():
    cache = Cache(10)
    cache.put("a", FORTY_BYTES)
    assert cache.get("b", lambda: FORTY_BYTES) is FORTY_BYTES
    assert len(cache) == 0


def test_a_smaller_cache_keeps_the_latest():
    cache = Cache.counting(3)
    for key in "abca":
        cache.get(key, key.upper)
    cache.resize(2)
    assert [cache.peek(key) for key in "abc"] == ["A", None, "C"]


def test_a_failure_is_not_kept():
    cache = Cache.counting(1)
    with pytest.raises(ZeroDivisionError):
        cache.get("a", lambda: 1 / 0)
    assert not cache.is_being_made("a")
    assert cache.get("a", lambda: 1) == 1


def test_a_value_that_threads_want_together_is_made_once():
    cache, calls, started, may_finish = Cache.counting(1), [], threading.Event(), threading.Event()

    def make():
        calls.append(1)
        started.set()
        return may_finish.wait(60)

    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(cache.get, "a", make) for _ in range(4)]
        started.wait(60)
        was_busy = cache.is_being_made("a")
        may_finish.set()
    assert (was_busy, calls, [result.result() for result in results]) == (True, [1], [True] * 4)


def test_shared_caches_push_each_other_out_and_keep_their_own_keys(hundred_shared_bytes):
    one, other, apart = Cache(shared=True), Cache(shared=True), Cache(100)
    for cache, key in ((apart, "a"), (one, "a"), (one, "b"), (other, "a")):
        cache.put(key, FORTY_BYTES)
    assert ("a" in apart, "a" in one, "a" in other) == (True, False, True)
    other.clear()
    assert (len(one), len(other)) == (1, 0)


def test_the_view_holds_more_than_the_allowance_until_it_moves_on(hundred_shared_bytes):
    tiles = HeldTiles()
    for key in tiles.hold("abcde"):
        tiles.put(key, FORTY_BYTES)
    assert tiles.hold("abcde") == []
    assert tiles.hold("f") == ["f"]
    assert tiles.hold("abcde") == ["c", "d", "e"]
