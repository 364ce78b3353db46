"""The order of the queue, given the labels so far.

`learning.ranking` gives each cue a priority. This module tells it which cues lead, which are the large changes, and
which wait: parts of other changes, suspected cloud, and what the analyst set aside.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.feature_spaces import WEIGHTS, FeatureSpaces
from terrablink.change.cues.features import embedding
from terrablink.change.large.large_changes import LEADING_PROMINENCE
from terrablink.imagery.clouds.cloud_mask import SUSPECTED_CLOUDS
from terrablink.learning.ranking import PARAMS, PARAMS_WITH_MODEL, Ranker, RankingFeatures
from terrablink.learning.tables import rank_descending
from terrablink.project.log.groups import INTERESTS, Group
from terrablink.project.log.journal import CueLabels
from terrablink.project.storage.cue_table import CueTable

NOTICEABLE_MOVE = 0.5
"""In log rank. A smaller move is not reported."""

_SET_ASIDE_PENALTY = 100  # more than any priority spans
_NOWHERE_PX, _EXAMPLES_APART_PX = -1e5, 1e3
_MEDIAN_OF_ROWS = 2000  # a sample of this size stands for them all
_MAX_LEADING = 8  # more large changes than this are a season, and must not keep all the small ones waiting


@dataclass(frozen=True)
class Effect:
    """What an action did to the cues that are still in the queue."""

    moved_up: int = 0
    moved_down: int = 0

    def __str__(self) -> str:
        count, way = max((self.moved_down, "down"), (self.moved_up, "up"))
        return f"{count:,} similar cue{'s' * (count != 1)} moved {way}" if count else "no other cue moved much"


class Standing(NamedTuple):
    """Where the review has put a cue."""

    group: Group | None
    labelled: bool
    """Otherwise the group is a prediction."""
    set_aside: bool
    shown: bool
    """False for an example from another project, and for a mark that was undone."""


class QueueOrder:
    """The priorities and the order of one cue table. Arrays have an entry for each of its rows."""

    def __init__(self, table: CueTable, *, cloud_brought_back: bool) -> None:
        self.table, self.cloud_brought_back = table, cloud_brought_back
        self.priority: Array = np.zeros(len(table))
        self.rows: Array = np.zeros(0, int)
        """The rows of the unlabelled cues, best first."""
        self.effect = Effect()
        """Of the last update."""
        self._accepted_large: list[int] = []
        """The rows of the large changes that are labelled, other than to be ignored."""

    @cached_property
    def spaces(self) -> FeatureSpaces:
        return FeatureSpaces.of(self.table.features)

    @cached_property
    def ranker(self) -> Ranker:
        return self._build_ranker()

    def _build_ranker(self) -> Ranker:
        table, spaces, tier = self.table, self.spaces, self._assign_tiers()
        # Examples from other projects lie nowhere: far from this one's cues, and from each other.
        nowhere = _NOWHERE_PX - _EXAMPLES_APART_PX * np.arange(len(table))[:, None]
        features = RankingFeatures(
            score=table.score,
            promise=spaces.promise + WEIGHTS.crowding * table.crowding,
            rarity=table.rarity,
            appearance=spaces.appearance,
            kind=spaces.kind,
            place_px=np.where(np.isnan(table.pixels), nowhere, table.pixels),
            tier=tier,
            lead=self._choose_leaders(tier),
        )
        return Ranker(features, PARAMS_WITH_MODEL if embedding.of(table.features) else PARAMS)

    def _assign_tiers(self) -> Array:
        """0 for an ordinary cue. After all those come the parts of other changes, and then suspected cloud.

        A large change may be a shadow or a season, with new houses inside. So its parts keep their own rank until the
        analyst has accepted it as one event.
        """
        tier = self.table.part.astype(int)
        for parts in self.table.parts_of_large.values():
            tier[parts] = 0
        for large in self._accepted_large:
            tier[self.table.parts_of_large[large]] = 1
        if not self.cloud_brought_back:
            for number, name in enumerate(SUSPECTED_CLOUDS.values(), 1):
                tier[self.table.suspected == name] += 2 * number  # each has a tier for wholes and one for parts
        return tier

    def _choose_leaders(self, tier: Array) -> Array:
        """The prominence of the large changes that go first, and 0 for all other cues."""
        prominence = np.where((tier == 0) & (self.table.prominence >= LEADING_PROMINENCE), self.table.prominence, 0)
        return np.where(rank_descending(prominence) <= _MAX_LEADING, prominence, 0)

    def update(self, verdicts: CueLabels) -> None:
        """Rank again for the labels that stand."""
        if not len(self.table):
            return
        interests = np.array([INTERESTS[group.interest] for group in verdicts.groups.all], int)
        learnt_before = self.ranker.learnt
        interest = interests[verdicts.group[verdicts.labelled]]
        accepted_large = sorted(self.table.parts_of_large.keys() & verdicts.labelled[interest >= 0].tolist())
        if accepted_large != self._accepted_large:
            self._accepted_large = accepted_large
            self.ranker = self._build_ranker()
        self.priority = self.ranker.prioritise(verdicts.labelled, interest)
        waiting = np.flatnonzero(verdicts.shown & (verdicts.group < 0))
        self.rows = waiting[_sort_best_first(self.priority[waiting] - _SET_ASIDE_PENALTY * verdicts.later[waiting])]
        self.effect = _count_moves((self.ranker.learnt - learnt_before)[waiting])


def _count_moves(moves: Array) -> Effect:
    """What moves every cue alike changes no order."""
    if not len(moves):
        return Effect()
    moves = moves - np.median(moves[:: 1 + len(moves) // _MEDIAN_OF_ROWS])
    return Effect(int((moves > NOTICEABLE_MOVE).sum()), int((moves < -NOTICEABLE_MOVE).sum()))


def _sort_best_first(priority: Array) -> Array:
    """A stable descending argsort, as one fast sort of integers that hold both value and position."""
    steps = np.round((priority.max(initial=0) - priority.astype(float)) * 2**24).astype(np.int64)
    return np.sort(steps << 24 | np.arange(len(steps))) & (2**24 - 1)
