"""The default order of the queue: strength, rarity and labels in one number for each row.

A priority is in units of log rank, so adding 0.7 to a row about halves its distance from the top. It has four parts.

1. Two *lanes*. One orders the rows by strength, which is the rank of the score adjusted by the row's promise, and the
   other by rarity. Each gives odds that fall with the square of a row's rank in it, and the odds are added, so the
   better lane decides. The rarity lane counts for more once it has brought rows that were wanted.
2. Preference: a Gaussian process learns from the labels what is wanted, by appearance and by place.
3. Silence: an ignored row lowers the others of its kind, unless wanted rows are like it too.
4. Rows beside a labelled one are lowered a little, since they were on screen with it.

Rows may be of several sites. A row is ranked in the lanes among those of its own site, and lies beside only those.
Labels at any site teach all of them. `site_turns` then weighs the sites against each other.

The order depends only on the rows and on the labels that stand.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.learning.nearest_label import NearestLabel, Silence
from terrablink.learning.preference import Preference
from terrablink.learning.tables import rank_within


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
    preference: float = 3.0  # in log rank, for a difference of 1 between what is wanted and what is ignored
    lanes_in_preference: float = 0.6  # the weight of the two ranks, beside appearance
    head_rows: int = 1200  # features are scaled by the rows that will ever be shown, not by the long weak tail
    expectation: float = 0.2  # how much more is expected of a row for each log rank nearer the top
    even_rank: float = 60  # where a row is expected to be neither wanted nor unwanted
    least_expectation: float = -2.5  # in log rank
    # The rest of what labels do
    silence: float = 2.2  # in log rank
    kind_radius: float = 0.3  # the standard deviation of likeness in kind
    beside: float = 0.6  # a row beside a labelled one was on screen with it
    beside_px: float = 20.0


PARAMS = RankingParams()

PARAMS_WITH_MODEL = replace(PARAMS, preference=5.0, beside=3.0, beside_px=18.0)
"""An image model's features can be trusted further. But an object then has several cues, all of which look alike."""

_SITES_APART = 100  # in units of likeness, of which ten leave none


class RankingFeatures(NamedTuple):
    """What puts each row in the lanes, before any label."""

    score: Array
    promise: Array
    """What speaks for a row beside its score, in log rank."""
    rarity: Array
    tier: Array
    """Rows are ranked after all those of a lower tier. Labels can still lift them."""
    lead: Array
    """Rows where this is positive go first at their site, the highest first."""
    site: Array | None = None
    """The number of each row's site, if there are several."""
    behind: Array | int = 0
    """What is added to each row's ranks."""
    fitted: int | None = None
    """Only the first so many rows are ranked and set the scales. The rest stand where `behind` puts them."""


class Likeness(NamedTuple):
    """The spaces through which a label reaches other rows. Each is (rows, columns)."""

    appearance: Array
    """In which preference is learnt."""
    kind: Array
    """In which rows that changed alike lie together."""
    place_px: Array


class Lanes:
    """Each row's odds by strength and by rarity, among the rows of its site."""

    def __init__(self, features: RankingFeatures, params: RankingParams = PARAMS) -> None:
        self._features, self._params = features, params
        self.site: Array = np.zeros(len(features.score), int) if features.site is None else features.site
        self.fitted = slice(features.fitted)
        self.score_rank = self._rank(features.score)
        self.rarity_rank = self._rank(features.rarity)
        self.strong_odds = _rank_to_odds(self._rank(self._score_strength()), params.strength_offset)
        leading = features.lead > 0
        site = self.site[leading]
        above_the_first = -rank_within(-features.lead[leading], site) / (np.bincount(site)[site] + 1)  # from -1 to 0
        self.strong_odds[leading] = _rank_to_odds(above_the_first, params.lead_offset)
        self.rare_odds = _rank_to_odds(self.rarity_rank, params.rarity_offset, params.rare_share)
        self.unaided = self.join(np.float32(1))

    def _rank(self, values: Array) -> Array:
        ranks, fitted = np.zeros(len(values)), self.fitted
        ranks[fitted] = rank_within(values[fitted], self.site[fitted], self._features.tier[fitted])
        return ranks + self._features.behind

    def _score_strength(self) -> Array:
        """What orders the strength lane."""
        features, params = self._features, self._params
        by_score = -params.score_in_strength * np.log(self.score_rank + params.strength_offset)
        by_rarity = -params.rarity_in_strength * np.log(self.rarity_rank + params.rarity_offset)
        ordinary = (features.tier == 0) & (features.lead == 0)
        return by_score + by_rarity + features.promise + self._reward_outstanding(features.score * ordinary)

    def _reward_outstanding(self, score: Array) -> Array:
        """Ranks forget magnitudes, and a score far above all the rest should lead whatever else speaks for them."""
        params, site = self._params, self.site[self.fitted]
        top = rank_within(score[self.fitted], site) <= params.usual_rank
        usual = np.full(self.site.max() + 1, np.inf)
        np.minimum.at(usual, site[top], score[self.fitted][top])
        ratio = score / (params.outstanding_ratio * np.maximum(usual, 1e-6)[self.site])
        return params.outstanding * np.log(np.maximum(ratio, 1))

    def join(self, rarity_boost: np.float32) -> Array:
        return np.log(self.strong_odds + rarity_boost * self.rare_odds) / 2


class Ranker:
    """Prioritises fixed rows for any list of labels. It keeps its sums, so one more label costs little."""

    def __init__(self, features: RankingFeatures, likeness: Likeness, params: RankingParams = PARAMS) -> None:
        self._params = params
        self.lanes = self._first_lanes = Lanes(features, params)
        site = self.lanes.site
        self._preference = Preference(self._scale_for_preference(likeness.appearance), likeness.place_px, site)
        self.kinds = NearestLabel(likeness.kind / params.kind_radius)
        self._silence = Silence(likeness.kind / params.kind_radius)
        self._places = NearestLabel(np.c_[likeness.place_px / params.beside_px, _SITES_APART * site])
        self.learnt: Array = np.zeros(len(features.score), np.float32)
        """What the labels add to each row, as of the last call of `prioritise`."""

    def rank_again(self, features: RankingFeatures) -> None:
        """Put the rows in the lanes anew. What labels teach is still learnt from their first ranks, so it is quick."""
        self.lanes = Lanes(features, self._params)

    def prioritise(self, rows: Array, interest: Array) -> Array:
        """Given the labelled rows, oldest first, each with 1 (important), 0 or -1 (ignore)."""
        self.kinds.update(rows)
        self._places.update(rows)
        wanted = self._preference.fit(rows, interest / 2 - self._expect_interest(rows))
        silenced = self.kinds.spread(self._silence.weigh(rows, ignored=interest < 0))
        self.learnt = self._params.preference * wanted - self._params.silence * silenced
        already_on_screen = self._params.beside * self._places.likeness
        return self.lanes.join(self._weigh_rarity_lane(rows, interest)) + self.learnt - already_on_screen

    def _scale_for_preference(self, appearance: Array) -> Array:
        """Appearance and both ranks, centred and scaled to unit total variance over the head of the order."""
        fitted = self.lanes.fitted
        head = np.argsort(-self.lanes.unaided[fitted], kind="stable")[: self._params.head_rows]
        ranks = np.log(np.c_[self.lanes.score_rank, self.lanes.rarity_rank] + self._params.strength_offset)
        ranks -= ranks[fitted].mean(axis=0)
        ranks *= self._params.lanes_in_preference / (ranks[head].std() * np.sqrt(2) + 1e-6)
        rows = np.c_[appearance, ranks]
        return (rows - rows[head].mean(axis=0)) / (np.sqrt(rows[head].var(axis=0).sum()) + 1e-6)

    def _weigh_rarity_lane(self, rows: Array, interest: Array) -> np.float32:
        """From how often each lane has brought something that was not ignored."""
        by_rarity = self.lanes.rare_odds[rows] / (self.lanes.strong_odds[rows] + self.lanes.rare_odds[rows])
        credit = np.stack([1 - by_rarity, by_rarity])
        strong_rate, rare_rate = (credit @ (interest >= 0) + 1) / (credit.sum(axis=1) + 2)
        return np.float32((rare_rate / strong_rate) ** (2 * self._params.lane_learning))

    def _expect_interest(self, rows: Array) -> Array:
        """A row near the top was expected to pay, so a refusal there teaches more."""
        nearness = self._first_lanes.unaided[rows] + np.log(self._params.even_rank)
        return self._params.expectation * np.maximum(nearness, self._params.least_expectation)


def _rank_to_odds(rank: Array, offset: float, weight: float = 1.0) -> Array:
    return ((weight / (rank + offset)) ** 2).astype(np.float32)
