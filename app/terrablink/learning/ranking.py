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
_FARTHEST = 30  # in spreads of the first rows, which may be too few to have any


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
        self.score_rank = self._rank(features.score)
        self.rarity_rank = self._rank(features.rarity)
        self.strong_odds = _rank_to_odds(self._rank(self._score_strength()), params.strength_offset)
        leading = features.lead > 0
        site = self.site[leading]
        above_the_first = -rank_within(-features.lead[leading], site) / (np.bincount(site)[site] + 1)  # from -1 to 0
        self.strong_odds[leading] = _rank_to_odds(above_the_first, params.lead_offset)
        self.rare_odds = _rank_to_odds(self.rarity_rank, params.rarity_offset, params.rare_share)
        self.unaided = self.join(np.float32(1))

    def add_rows(self, site: Array, ranks: Array) -> None:
        """They stand at these ranks in both lanes, and displace no other row."""
        params = self._params
        self.site = np.r_[self.site, site]
        self.score_rank, self.rarity_rank = np.r_[self.score_rank, ranks], np.r_[self.rarity_rank, ranks]
        self.strong_odds = np.r_[self.strong_odds, _rank_to_odds(ranks, params.strength_offset)]
        self.rare_odds = np.r_[self.rare_odds, _rank_to_odds(ranks, params.rarity_offset, params.rare_share)]
        self.unaided = self.join(np.float32(1))

    def _rank(self, values: Array) -> Array:
        return rank_within(values, self.site, self._features.tier) + self._features.behind

    def _score_strength(self) -> Array:
        """What orders the strength lane."""
        features, params = self._features, self._params
        by_score = -params.score_in_strength * np.log(self.score_rank + params.strength_offset)
        by_rarity = -params.rarity_in_strength * np.log(self.rarity_rank + params.rarity_offset)
        ordinary = (features.tier == 0) & (features.lead == 0)
        return by_score + by_rarity + features.promise + self._reward_outstanding(features.score * ordinary)

    def _reward_outstanding(self, score: Array) -> Array:
        """Ranks forget magnitudes, and a score far above all the rest should lead whatever else speaks for them."""
        params, site = self._params, self.site
        top = rank_within(score, site) <= params.usual_rank
        usual = np.full(site.max() + 1, np.inf)
        np.minimum.at(usual, site[top], score[top])
        ratio = score / (params.outstanding_ratio * np.maximum(usual, 1e-6)[site])
        return params.outstanding * np.log(np.maximum(ratio, 1))

    def join(self, rarity_boost: np.float32) -> Array:
        return np.log(self.strong_odds + rarity_boost * self.rare_odds) / 2


class _PreferenceSpace:
    """Appearance and both ranks, centred and scaled to unit total variance over the head of the order."""

    def __init__(self, appearance: Array, lanes: Lanes, params: RankingParams) -> None:
        self._offset = params.strength_offset
        head = np.argsort(-lanes.unaided, kind="stable")[: params.head_rows]
        ranks = np.log(np.c_[lanes.score_rank, lanes.rarity_rank] + self._offset)
        self._rank_weight = params.lanes_in_preference / ((ranks - ranks.mean(axis=0))[head].std() * np.sqrt(2) + 1e-6)
        rows = np.c_[appearance, self._rank_weight * ranks][head]
        self._mean, self._spread = rows.mean(axis=0), np.sqrt(rows.var(axis=0).sum()) + 1e-6

    def place(self, appearance: Array, score_rank: Array, rarity_rank: Array) -> Array:
        ranks = np.log(np.c_[score_rank, rarity_rank] + self._offset)
        return (np.c_[appearance, self._rank_weight * ranks] - self._mean) / self._spread


class Ranker:
    """Prioritises rows for any list of labels. It keeps its sums, so one more label or row costs little."""

    def __init__(self, features: RankingFeatures, likeness: Likeness, params: RankingParams = PARAMS) -> None:
        self._params = params
        self.lanes = self._first_lanes = lanes = Lanes(features, params)
        self._space = _PreferenceSpace(likeness.appearance, lanes, params)
        placed = self._space.place(likeness.appearance, lanes.score_rank, lanes.rarity_rank)
        self._preference = Preference(placed, likeness.place_px, lanes.site)
        self.kinds = NearestLabel(likeness.kind / params.kind_radius)
        self._silence = Silence(likeness.kind / params.kind_radius)
        self._places = NearestLabel(self._scale_places(likeness.place_px, lanes.site))
        self.learnt: Array = np.zeros(len(features.score), np.float32)
        """What the labels add to each row, as of the last call of `prioritise`."""

    def add_rows(self, likeness: Likeness, site: Array, ranks: Array) -> None:
        """Rows that stand beside the first ones, at these ranks. Until they are labelled, they change no other."""
        for lanes in {self.lanes, self._first_lanes}:
            lanes.add_rows(site, ranks)
        placed = np.clip(self._space.place(likeness.appearance, ranks, ranks), -_FARTHEST, _FARTHEST)
        self._preference.add_rows(placed, likeness.place_px, site)
        self.kinds.add_rows(likeness.kind / self._params.kind_radius)
        self._silence.add_rows(likeness.kind / self._params.kind_radius)
        self._places.add_rows(self._scale_places(likeness.place_px, site))

    def rank_again(self, features: RankingFeatures) -> None:
        """Put the first rows in the lanes anew. Labels still teach by the first ranks, so it is quick."""
        added = slice(len(features.score), None)
        self.lanes = Lanes(features, self._params)
        self.lanes.add_rows(self._first_lanes.site[added], self._first_lanes.score_rank[added])

    def prioritise(self, rows: Array, interest: Array) -> Array:
        """Given the labelled rows, oldest first, each with 1 (important), 0 or -1 (ignore)."""
        self.kinds.update(rows)
        self._places.update(rows)
        wanted = self._preference.fit(rows, interest / 2 - self._expect_interest(rows))
        silenced = self.kinds.spread(self._silence.weigh(rows, ignored=interest < 0))
        self.learnt = self._params.preference * wanted - self._params.silence * silenced
        already_on_screen = self._params.beside * self._places.likeness
        return self.lanes.join(self._weigh_rarity_lane(rows, interest)) + self.learnt - already_on_screen

    def _scale_places(self, place_px: Array, site: Array) -> Array:
        return np.c_[place_px / self._params.beside_px, _SITES_APART * site]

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
