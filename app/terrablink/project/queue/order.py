"""The order of the queue, given the labels so far.

`learning.ranking` gives each cue a priority. This module tells it which cues lead, which are the large changes, and
which wait: parts of other changes, suspected cloud, and what the analyst set aside. Sites whose bands cannot be
compared are ranked apart, and `learning.site_turns` makes one list of them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.feature_spaces import WEIGHTS, FeatureSpaces
from terrablink.change.cues.features import embedding
from terrablink.change.large.large_changes import LEADING_PROMINENCE
from terrablink.imagery.clouds.cloud_mask import SUSPECTED_CLOUDS
from terrablink.learning.ranking import PARAMS, PARAMS_WITH_MODEL, Likeness, Ranker, RankingFeatures
from terrablink.learning.site_turns import Looks, SiteTurns
from terrablink.learning.tables import rank_within
from terrablink.project.log.cue_labels import CueLabels
from terrablink.project.log.groups import INTERESTS, Group
from terrablink.project.storage.cue_table import CueTable

NOTICEABLE_MOVE = 0.5
"""In log rank. A smaller move is not reported."""

_SET_ASIDE_PENALTY = 100  # more than any priority spans
_NOWHERE_PX, _EXAMPLES_APART_PX = -1e5, 1e3
_MEDIAN_OF_ROWS = 2000  # a sample of this size stands for them all
_REPEATED_TIER = 2 * len(SUSPECTED_CLOUDS) + 2  # the last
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


class _Precedence(NamedTuple):
    """For each row of the table. `RankingFeatures` explains them."""

    tier: Array
    lead: Array
    behind: Array


class ComparableCues:
    """The rows of the table at some sites whose bands can be compared. Its own arrays have an entry for each."""

    def __init__(self, table: CueTable, sites: Sequence[str]) -> None:
        self._table, self.sites = table, tuple(sites)
        self.rows = np.sort(np.concatenate([table.rows_at(site) for site in sites]))
        self.fitted = int(np.searchsorted(self.rows, table.head_rows))
        """How many of them are in the heads."""
        self.ranker: Ranker

    @cached_property
    def _measured(self) -> tuple[FeatureSpaces, bool]:
        """The spaces, and whether an image model had a part in them."""
        measured = self._table.read_features(self.rows)
        spaces = FeatureSpaces.of(measured, self.fitted, self._table.site_number[self.rows])
        return spaces, embedding.find_group(measured.layout) is not None

    @property
    def spaces(self) -> FeatureSpaces:
        return self._measured[0]

    def holds(self, rows: Array) -> Array:
        return np.isin(rows, self.rows, kind="table")

    def locate(self, rows: Array) -> Array:
        """The positions here of those of the table's `rows` that are here, in their order."""
        return np.searchsorted(self.rows, rows[self.holds(rows)])

    def _gather(self, precedence: _Precedence) -> RankingFeatures:
        table, rows = self._table, self.rows
        return RankingFeatures(
            score=table.score[rows],
            promise=self.spaces.promise + WEIGHTS.crowding * table.crowding[rows],
            rarity=table.rarity[rows],
            tier=precedence.tier[rows],
            lead=precedence.lead[rows],
            site=table.site_number[rows],
            behind=precedence.behind[rows],
            fitted=self.fitted,
        )

    def build_ranker(self, precedence: _Precedence) -> None:
        pixels, (spaces, with_model) = self._table.pixels[self.rows], self._measured
        # Examples from other projects lie nowhere: far from this one's cues, and from each other.
        nowhere = _NOWHERE_PX - _EXAMPLES_APART_PX * np.arange(len(pixels))[:, None]
        likeness = Likeness(spaces.appearance, spaces.kind, np.where(np.isnan(pixels), nowhere, pixels))
        self.ranker = Ranker(self._gather(precedence), likeness, PARAMS_WITH_MODEL if with_model else PARAMS)

    def rank_again(self, precedence: _Precedence) -> None:
        self.ranker.rank_again(self._gather(precedence))


class QueueOrder:
    """The priorities and the order of one cue table. Arrays have an entry for each of its rows."""

    def __init__(self, table: CueTable, band_groups: Sequence[Sequence[str]], *, cloud_brought_back: bool) -> None:
        self.table, self.cloud_brought_back = table, cloud_brought_back
        comparable = (ComparableCues(table, sites) for sites in band_groups)
        self.comparable = [cues for cues in comparable if len(cues.rows)]
        self.priority: Array = np.zeros(len(table))
        self.learnt: Array = np.zeros(len(table), np.float32)
        """What the labels add to each priority."""
        self.waiting: Array = np.zeros(0, int)
        """The rows of the unlabelled cues. Those of any one site are best first."""
        self.rows: Array = np.zeros(0, int)
        """The queue: those of them that are in a head or were set aside, best first."""
        self.effect = Effect()
        """Of the last update."""
        self._tier: Array = np.zeros(len(table), int)
        self._accepted_large: list[int] | None = None
        """The rows of the large changes that are labelled, other than to be ignored."""

    def follow(self, earlier: "QueueOrder") -> None:
        """Measure the effect of the next update against the order of an earlier table."""
        rows = np.array([earlier.table.row_of(one) if one in earlier.table else -1 for one in self.table.ids], int)
        self.learnt = np.r_[earlier.learnt, np.float32(np.nan)][rows]

    def find_comparable(self, row: int) -> tuple[ComparableCues, int]:
        """The cues with which one is ranked, and its position among them."""
        cues = next(cues for cues in self.comparable if self.table.site[row] in cues.sites)
        return cues, int(np.searchsorted(cues.rows, row))

    def join_grouping_spaces(self) -> Array:
        """A row for each cue. Cues whose bands cannot be compared have columns of their own."""
        blocks = [cues.spaces.grouping for cues in self.comparable]
        edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
        joined = np.zeros((len(self.table), edges[-1]), np.float32)
        for cues, block, start in zip(self.comparable, blocks, edges[:-1], strict=True):
            joined[cues.rows, start : start + block.shape[1]] = block
        return joined

    def _follow_accepted(self, accepted_large: list[int]) -> None:
        """Rank the cues again, now that these large changes are accepted.

        Many sites have too many large changes to learn every label again after each.
        """
        precedence = self._find_precedence(accepted_large)
        for cues in self.comparable:
            if len(self.table.heads) == 1:
                cues.build_ranker(precedence)
                continue
            if self._accepted_large is None:
                cues.build_ranker(self._find_precedence([]))
            cues.rank_again(precedence)
        self._accepted_large, self._tier = accepted_large, precedence.tier

    def _find_precedence(self, accepted_large: list[int]) -> _Precedence:
        tier = self._assign_tiers(accepted_large)
        return _Precedence(tier, self._choose_leaders(tier), self._count_ahead(tier))

    def _assign_tiers(self, accepted_large: list[int]) -> Array:
        """0 for an ordinary cue. After all those come the parts of other changes, and then suspected cloud.

        A large change may be a shadow or a season, with new houses inside. So its parts keep their own rank until the
        analyst has accepted it as one event.
        """
        tier = self.table.part.astype(int)
        for parts in self.table.parts_of_large.values():
            tier[parts] = 0
        for large in accepted_large:
            tier[self.table.parts_of_large[large]] = 1
        if not self.cloud_brought_back:
            for number, name in enumerate(SUSPECTED_CLOUDS.values(), 1):
                tier[self.table.suspected == name] += 2 * number  # each has a tier for wholes and one for parts
        return np.where(self.table.repeated, _REPEATED_TIER, tier)

    def _choose_leaders(self, tier: Array) -> Array:
        """The prominence of the large changes that go first at their sites, and 0 for all other cues."""
        table = self.table
        prominence = np.where((tier == 0) & (table.prominence >= LEADING_PROMINENCE), table.prominence, 0)
        prominence[table.head_rows :] = 0
        return np.where(rank_within(prominence, table.site_number) <= _MAX_LEADING, prominence, 0)

    def _count_ahead(self, tier: Array) -> Array:
        """What each cue ranks behind, besides its own site's head: other sites' lower tiers, or its depth."""
        table, head = self.table, slice(self.table.head_rows)
        counts = np.zeros((len(table.heads), _REPEATED_TIER + 1), int)
        np.add.at(counts, (table.site_number[head], tier[head]), 1)
        lower = counts.cumsum(axis=1) - counts
        ahead = lower.sum(axis=0)[tier] + table.depth
        ahead[head] -= (lower[table.site_number, tier] + table.depth)[head]
        return ahead

    def update(self, verdicts: CueLabels) -> None:
        """Rank again for the labels that stand."""
        table, labelled = self.table, verdicts.labelled
        if not len(table):
            return
        interest = np.array([INTERESTS[group.interest] for group in verdicts.groups.all], int)[verdicts.group[labelled]]
        accepted = table.parts_of_large.keys() & labelled[interest >= 0].tolist()
        accepted_large = sorted(large for large in accepted if len(table.parts_of_large[large]))
        if accepted_large != self._accepted_large:
            self._follow_accepted(accepted_large)
        priority, learnt = np.zeros((2, len(table)), np.float32)
        for cues in self.comparable:
            priority[cues.rows] = cues.ranker.prioritise(cues.locate(labelled), interest[cues.holds(labelled)])
            learnt[cues.rows] = cues.ranker.learnt
        waiting = np.flatnonzero(verdicts.shown & (verdicts.group < 0))
        self.effect = _count_moves((learnt - self.learnt)[waiting])
        self.priority, self.learnt = priority, learnt
        self.waiting = waiting[_sort_best_first(priority[waiting] - _SET_ASIDE_PENALTY * verdicts.later[waiting])]
        self.rows = self.waiting
        if len(table.heads) > 1:
            self._take_turns(verdicts, wanted=interest >= 0)

    def _take_turns(self, verdicts: CueLabels, wanted: Array) -> None:
        """Interleave the sites' heads. What was set aside stays last."""
        table, placed = self.table, np.isfinite(self.table.pixels[verdicts.labelled, 0])
        looked = verdicts.labelled[placed]
        turns = SiteTurns(Looks(table.site_number[looked], wanted[placed], table.pixels[looked]), len(table.heads))
        set_aside = verdicts.later[self.waiting]
        rows = self.waiting[(self.waiting < table.head_rows) & ~set_aside]
        site, ordinary = table.site_number[rows], self._tier[rows] == 0
        # Cloud outscores all else, and must not lend its site that strength.
        self.priority[rows] += turns.weigh(site, table.score[rows] * ordinary)
        self.rows = np.r_[rows[turns.interleave(site, self.priority[rows], ordinary)], self.waiting[set_aside]]


def _count_moves(moves: Array) -> Effect:
    """What moves every cue alike changes no order. A cue that has only now been read has a move of NaN."""
    moves = moves[~np.isnan(moves)]
    if not len(moves):
        return Effect()
    moves = moves - np.median(moves[:: 1 + len(moves) // _MEDIAN_OF_ROWS])
    return Effect(int((moves > NOTICEABLE_MOVE).sum()), int((moves < -NOTICEABLE_MOVE).sum()))


def _sort_best_first(priority: Array) -> Array:
    """A stable descending argsort, as one fast sort of integers that hold both value and position."""
    steps = np.round((priority.max(initial=0) - priority.astype(float)) * 2**24).astype(np.int64)
    return np.sort(steps << 24 | np.arange(len(steps))) & (2**24 - 1)
