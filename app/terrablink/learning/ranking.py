"""The default order: strength, rarity and labels in one number for each row.

Priorities are in units of log rank, so adding 0.7 to a row about halves its distance from the top.
Strength and rarity are two lanes. Each gives odds that fall with the square of a row's rank in it,
and the odds are added, so the better of the two leads.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.learning.nearest_label import NearestLabel, Silence
from terrablink.learning.preference import Preference
from terrablink.learning.tables import ranks


@dataclass(frozen=True)
class RankingParams:
    """Chosen on labelled pairs; docs/results.md says which."""

    # The lanes. An offset flattens the top of a lane: ranks well below it count as nearly equal.
    strength_offset: float = 10
    rarity_offset: float = 3
    lead_offset: float = 7  # a leading row counts as three or four ranks above the first
    score_in_strength: float = 0.95
    rarity_in_strength: float = 0.05
    rare_share: float = 0.15  # the rarity lane's weight against the strength lane, before any label
    lane_learning: float = 2.0  # the power of the lanes' ratio of success by which that weight moves
    # A score is outstanding from `outstanding_ratio` times the one at `usual_rank`.
    usual_rank: int = 10
    outstanding_ratio: float = 1.5
    outstanding: float = 2.0
    # Preference
    preference: float = 3.0
    lanes_in_preference: float = 0.6
    head_rows: int = 1200  # features are scaled by the rows that will ever be shown, not by the long weak tail
    expectation: float = 0.2  # how much more is expected of a row for each log rank nearer the top
    even_rank: float = 60  # where a row is expected to be neither wanted nor unwanted
    least_expectation: float = -2.5  # in log rank
    # The rest of what labels do
    silence: float = 2.2
    kind_radius: float = 0.3
    beside: float = 0.6  # a row beside a labelled one was on screen with it
    beside_px: float = 20.0


TUNING = RankingParams()

WITH_A_MODEL = replace(TUNING, preference=5.0, beside=3.0, beside_px=18.0)
"""An image model's features can be trusted further. But an object then has several cues, all of which look alike."""


class Evidence(NamedTuple):
    """What is known of each row before any label."""

    score: Array
    promise: Array
    rarity: Array
    appearance: Array
    kind: Array
    place_px: Array
    tier: Array
    """Rows are ranked after all those of a lower tier. Labels can still lift them."""
    lead: Array
    """Rows where this is positive go first, the highest first."""


class Ranker:
    def __init__(self, evidence: Evidence, tuning: RankingParams = TUNING) -> None:
        self._tuning = tuning
        self.score_rank, self.rarity_rank = ranks(evidence.score, evidence.tier), ranks(evidence.rarity, evidence.tier)
        self._strong_odds = _odds(ranks(self._merit(evidence), evidence.tier), tuning.strength_offset)
        leading = evidence.lead > 0
        self._strong_odds[leading] = _odds(-ranks(-evidence.lead[leading]) / (leading.sum() + 1), tuning.lead_offset)
        self._rare_odds = _odds(self.rarity_rank, tuning.rarity_offset, tuning.rare_share)
        self._unaided = self._lanes_joined(np.float32(1))
        self._preference = Preference(self._preference_rows(evidence.appearance), evidence.place_px)
        self.kinds = NearestLabel(evidence.kind / tuning.kind_radius)
        self._silence = Silence(evidence.kind / tuning.kind_radius)
        self._places = NearestLabel(evidence.place_px / tuning.beside_px)
        self.learnt: Array = np.zeros(len(evidence.score), np.float32)
        """What the labels add to each row, as of the last call of `priorities`."""

    def priorities(self, rows: Array, interest: Array) -> Array:
        """Given the labelled rows, oldest first, each with 1 (important), 0 or -1 (ignore)."""
        self.kinds.update(rows)
        self._places.update(rows)
        wanted = self._preference.fit(rows, interest / 2 - self._expected(rows))
        silenced = self.kinds.spread(self._silence.firmness(rows, ignored=interest < 0))
        self.learnt = self._tuning.preference * wanted - self._tuning.silence * silenced
        already_on_screen = self._tuning.beside * self._places.likeness()
        return self._lanes_joined(self._rarity_boost(rows, interest)) + self.learnt - already_on_screen

    def _merit(self, evidence: Evidence) -> Array:
        """What orders the strength lane."""
        by_score = -self._tuning.score_in_strength * np.log(self.score_rank + self._tuning.strength_offset)
        by_rarity = -self._tuning.rarity_in_strength * np.log(self.rarity_rank + self._tuning.rarity_offset)
        return (
            by_score
            + by_rarity
            + evidence.promise
            + _outstanding(evidence.score * ((evidence.tier == 0) & (evidence.lead == 0)), self._tuning)
        )

    def _lanes_joined(self, rarity_boost: np.float32) -> Array:
        return np.log(self._strong_odds + rarity_boost * self._rare_odds) / 2

    def _preference_rows(self, appearance: Array) -> Array:
        """Appearance and both ranks, centred and scaled to unit total variance over the head of the order."""
        head = np.argsort(-self._unaided, kind="stable")[: self._tuning.head_rows]
        lanes = np.log(np.c_[self.score_rank, self.rarity_rank] + self._tuning.strength_offset)
        lanes -= lanes.mean(axis=0)
        lanes *= self._tuning.lanes_in_preference / (lanes[head].std() * np.sqrt(2) + 1e-6)
        rows = np.c_[appearance, lanes]
        return (rows - rows[head].mean(axis=0)) / (np.sqrt(rows[head].var(axis=0).sum()) + 1e-6)

    def _rarity_boost(self, rows: Array, interest: Array) -> np.float32:
        """From how often each lane has brought something that was not ignored."""
        by_rarity = self._rare_odds[rows] / (self._strong_odds[rows] + self._rare_odds[rows])
        credit = np.stack([1 - by_rarity, by_rarity])
        strong_rate, rare_rate = (credit @ (interest >= 0) + 1) / (credit.sum(axis=1) + 2)
        return np.float32((rare_rate / strong_rate) ** (2 * self._tuning.lane_learning))

    def _expected(self, rows: Array) -> Array:
        """A row near the top was expected to pay, so a refusal there teaches more."""
        nearness = self._unaided[rows] + np.log(self._tuning.even_rank)
        return self._tuning.expectation * np.maximum(nearness, self._tuning.least_expectation)


def _odds(rank: Array, offset: float, weight: float = 1.0) -> Array:
    return ((weight / (rank + offset)) ** 2).astype(np.float32)


def _outstanding(score: Array, tuning: RankingParams) -> Array:
    """Ranks forget magnitudes, and a score far above all the rest should lead whatever else speaks for them."""
    usual = max(float(np.sort(score)[-tuning.usual_rank :][0]), 1e-6)
    return tuning.outstanding * np.log(np.maximum(score / (tuning.outstanding_ratio * usual), 1))
