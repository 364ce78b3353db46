"""The ranking, on made-up rows. tests/test_quality.py tries it on imagery."""

import numpy as np
import pytest

from terrablink.learning import preference
from terrablink.learning.nearest_label import Silence
from terrablink.learning.ranking import Likeness, Ranker, RankingFeatures


def ranker(count=900):
    """Kind 0 is a flood of strong rows; every other row is a kind of its own."""
    rng = np.random.default_rng(0)
    flood = np.arange(count) < 100
    rows = np.where(flood[:, None], rng.normal(3, 0.05, (count, 6)), rng.normal(size=(count, 6)))
    features = RankingFeatures(
        np.linspace(9, 1, count), np.zeros(count), ~flood * rng.random(count), *np.zeros((2, count))
    )
    return Ranker(features, Likeness(rows, rows, rng.random((count, 2)) * 9000))


def top(ranked, rows, interest, count=20):
    priority = ranked.prioritise(np.array(rows, int), np.array(interest, int))
    priority[rows] = -np.inf
    return np.argsort(-priority)[:count]


def test_one_label_silences_a_kind():
    assert (top(ranker(), [], []) < 100).sum() > 15
    assert (top(ranker(), [0], [-1]) < 100).sum() == 0


def test_one_slip_does_not_bury_a_kind_for_good_but_a_second_label_does():
    def next_of_the_flood(rows):
        ranked = ranker()
        while len(rows) < 90 and (row := top(ranked, rows, [-1] * len(rows), 1)[0]) >= 100:
            rows = [*rows, row]
        return len(rows)

    assert 10 < next_of_the_flood([0]) < 50
    assert next_of_the_flood([0, 1]) == 90


def test_the_order_depends_only_on_the_labels_that_stand():
    rng = np.random.default_rng(1)
    rows, interest = (
        rng.permutation(900)[: preference.BLOCK * 3 + 20],
        rng.choice([-1, 0, 1], preference.BLOCK * 3 + 20),
    )
    used = ranker()
    for kept in (np.s_[:40], np.s_[:], np.s_[:-30], np.s_[1:]):
        assert used.prioritise(rows[kept], interest[kept]) == pytest.approx(
            ranker().prioritise(rows[kept], interest[kept]), abs=1e-3
        )


def test_a_score_far_above_the_rest_leads_whatever_speaks_for_them():
    rows = np.random.default_rng(0).normal(size=(50, 3))
    score, promise = np.r_[14, np.linspace(2, 1, 49)], np.r_[0, np.ones(49)]
    features = RankingFeatures(score, promise, np.zeros(50), *np.zeros((2, 50)))
    assert top(Ranker(features, Likeness(rows, rows, rows[:, :2] * 999)), [], [])[0] == 0


def test_one_more_label_is_compared_with_each_other_once(monkeypatch):
    """So its cost does not grow with the square of their number."""
    ranked, pairs, sums = ranker(), [], Silence._sum_likeness
    ranked.prioritise(np.arange(800), np.full(800, -1))
    monkeypatch.setattr(
        Silence, "_sum_likeness", lambda *given: pairs.append(len(given[1]) * len(given[2])) or sums(*given)
    )
    ranked.prioritise(np.arange(801), np.full(801, -1))
    assert sum(pairs) == 800 + 801
