"""The order of the queue, given the labels so far.

`learning.ranking` gives each cue a priority. This module tells it which cues lead, which are the large changes, and
which wait: parts of other changes, suspected cloud, and what the analyst set aside. Sites whose bands cannot be
compared are ranked apart, and `learning.site_turns` makes one list of them all.

Objects stand beside all that. Imported features go first, most changed first, and proposals are not in the queue. A
labelled object teaches like any cue.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.feature_spaces import WEIGHTS, FeatureSpaces, Scales
from terrablink.change.cues.features import embedding
from terrablink.change.large.large_changes import LEADING_PROMINENCE
from terrablink.imagery.clouds.cloud_mask import SUSPECTED_CLOUDS
from terrablink.learning.ranking import PARAMS, PARAMS_WITH_MODEL, Likeness, Ranker, RankingFeatures
from terrablink.learning.site_turns import Looks, SiteTurns
from terrablink.learning.tables import rank_within
from terrablink.project.log.cue_labels import CueLabels
from terrablink.project.log.groups import INTERESTS, Group
from terrablink.project.storage.cue_list import SortedRows
from terrablink.project.storage.cue_table import CueTable, lengthen

NOTICEABLE_MOVE = 0.5
"""In log rank. A smaller move is not reported."""

_IMPORTED_PRIORITY = 100  # above any cue's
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
    """For each row of the heads. `RankingFeatures` explains them."""

    tier: Array
    lead: Array
    behind: Array


class ComparableCues:
    """The rows that are ranked together, at sites whose bands can be compared. Its own arrays have an entry for each.

    Those of the heads come first, and set the scales. Others are taken in when they wait or teach.
    """

    def __init__(self, table: CueTable, sites: Sequence[str], head_rows: Array) -> None:
        self._table, self.sites, self.rows = table, tuple(sites), head_rows
        self.fitted = len(head_rows)
        """How many of them are in the heads."""
        self._positions = np.full(len(table), -1)
        self._positions[head_rows] = np.arange(len(head_rows))
        self._scales, self._taken_ranks, self._put_numbers = Scales(), np.zeros(0), np.zeros(0, int)
        measured = table.read_features(head_rows)
        self.spaces = FeatureSpaces.of(measured, self._scales, table.site_number[head_rows])
        """Of the heads' rows."""
        self._params = PARAMS_WITH_MODEL if embedding.find_group(measured.layout) is not None else PARAMS
        self.ranker: Ranker

    def measure(self, rows: Array) -> FeatureSpaces:
        """Of any of the table's rows at these sites, on the heads' scales."""
        return FeatureSpaces.of(self._table.read_features(rows), self._scales)

    def mask_sites(self, rows: Array) -> Array:
        """Which of the table's `rows` lie at these sites."""
        numbers = [number for number, site in enumerate(self._table.heads) if site in self.sites] if len(rows) else []
        return np.isin(self._table.site_number[rows], numbers)

    def holds(self, rows: Array) -> Array:
        self._positions = lengthen(self._positions, len(self._table), -1)
        return self._positions[rows] >= 0

    def locate(self, rows: Array) -> Array:
        """The positions here of those of the table's `rows` that are here, in their order."""
        held = rows[self.holds(rows)]
        return self._positions[held]

    @property
    def is_stale(self) -> bool:
        """Whether a row that it has taken in has been replaced since."""
        return not np.array_equal(self._table.put_numbers[self.rows[self.fitted :]], self._put_numbers)

    def take_in(self, rows: Array, ranks: Array) -> None:
        """Rank those of some rows that lie at these sites and are not here yet, each at its rank."""
        is_new = ~self.holds(rows)
        is_new[is_new] = self.mask_sites(rows[is_new])
        if len(new := rows[is_new]):
            self._positions[new] = len(self.rows) + np.arange(len(new))
            self.rows, self._taken_ranks = np.r_[self.rows, new], np.r_[self._taken_ranks, ranks[is_new]]
            self._put_numbers = np.r_[self._put_numbers, self._table.put_numbers[new]]
            self._add_to_ranker(new, ranks[is_new])

    def _add_to_ranker(self, rows: Array, ranks: Array) -> None:
        self.ranker.add_rows(self._to_likeness(rows, self.measure(rows)), self._table.site_number[rows], ranks)

    def _to_likeness(self, rows: Array, spaces: FeatureSpaces) -> Likeness:
        pixels = self._table.measured_pixels[rows]
        # Examples from other projects lie nowhere: far from this one's cues, and from each other.
        nowhere = _NOWHERE_PX - _EXAMPLES_APART_PX * self._positions[rows, None]
        return Likeness(spaces.appearance, spaces.kind, np.where(np.isnan(pixels), nowhere, pixels))

    def _gather(self, precedence: _Precedence) -> RankingFeatures:
        table, rows = self._table, self.rows[: self.fitted]
        return RankingFeatures(
            score=table.score[rows],
            promise=self.spaces.promise + WEIGHTS.crowding * table.crowding[rows],
            rarity=table.rarity[rows],
            tier=precedence.tier[rows],
            lead=precedence.lead[rows],
            site=table.site_number[rows],
            behind=precedence.behind[rows],
        )

    def build_ranker(self, precedence: _Precedence) -> None:
        likeness = self._to_likeness(self.rows[: self.fitted], self.spaces)
        self.ranker = Ranker(self._gather(precedence), likeness, self._params)
        if len(taken := self.rows[self.fitted :]):
            self._add_to_ranker(taken, self._taken_ranks)

    def rank_again(self, precedence: _Precedence) -> None:
        self.ranker.rank_again(self._gather(precedence))


class QueueOrder:
    """The priorities and the order of one cue table. Arrays have an entry for each of its rows."""

    def __init__(self, table: CueTable, band_groups: Sequence[Sequence[str]], *, cloud_brought_back: bool) -> None:
        self.table, self.cloud_brought_back, self._band_groups = table, cloud_brought_back, band_groups
        self.priority: Array = np.zeros(len(table))
        self.learnt: Array = np.full(len(table), np.nan, np.float32)
        """What the labels add to each priority. It is NaN for a row that is not ranked."""
        self.unaided: Array = np.full(len(table), -np.inf, np.float32)
        """Each priority before any label."""
        self.waiting: Array = np.zeros(0, int)
        """The rows of the unlabelled cues. Those of any one site are best first."""
        self.rows: Array = np.zeros(0, int)
        """The queue: those of them that are objects, are in a head or were set aside, best first."""
        self.held_back: Array = np.zeros(len(table), bool)
        """Which wait at the end, because an object has answered them or they were set aside."""
        self.effect = Effect()
        """Of the last update."""
        self.tiers = self._assign_head_tiers([])
        """Of the heads' rows. It is another array whenever they have been ranked again."""
        self._tier_starts = np.r_[0, np.bincount(self.tiers, minlength=_REPEATED_TIER).cumsum()]
        self._accepted_large: list[int] | None = None
        """The rows of the large changes that are labelled, other than to be ignored."""
        self._imported = SortedRows(table, lambda rows: (table.site_number[rows], -table.score[rows]))

    @cached_property
    def comparable(self) -> list[ComparableCues]:
        """Sites that have no cues but objects have nothing to rank."""
        table, found = self.table, []
        for sites in self._band_groups:
            rows = np.sort(np.concatenate([table.rows_at(site) for site in sites]))
            if len(head_rows := rows[rows < table.head_rows]):
                found.append(ComparableCues(table, sites, head_rows))
        return found

    def follow(self, earlier: "QueueOrder") -> None:
        """Measure the effect of the next update against the order of an earlier table."""
        rows = np.array([earlier.table.row_of(one) if one in earlier.table else -1 for one in self.table.ids], int)
        self.learnt = lengthen(earlier.learnt, len(earlier.table) + 1, np.nan)[rows]

    def find_comparable(self, row: int) -> tuple[ComparableCues, int] | None:
        """The cues with which one is ranked, and its position among them. None if it is not ranked."""
        rows = np.array([row])
        return next(((cues, int(cues.locate(rows)[0])) for cues in self.comparable if cues.holds(rows)[0]), None)

    def find_tiers(self, rows: Array) -> Array:
        """0 for an ordinary cue, 1 for a part of another change, and more for suspected cloud or a repeat."""
        in_heads = rows < len(self.tiers)
        tiers, beside = np.zeros(len(rows), int), rows[~in_heads]
        tiers[in_heads] = self.tiers[rows[in_heads]]
        tiers[~in_heads] = self._assign_tiers(beside, self.table.part[beside])
        return tiers

    @property
    def usual_move(self) -> float:
        """What the labels add to the priority of most cues."""
        return _find_median(self.learnt[: self.table.head_rows]) if self.table.head_rows else 0.0

    def join_grouping_spaces(self, rows: Array) -> Array:
        """A row for each of these. Cues whose bands cannot be compared have columns of their own."""
        blocks = [np.zeros((len(rows), 0), np.float32)]
        for cues in self.comparable:
            is_own = cues.mask_sites(rows)
            grouping = cues.measure(rows[is_own]).grouping
            blocks.append(np.zeros((len(rows), grouping.shape[1]), np.float32))
            blocks[-1][is_own] = grouping
        return np.hstack(blocks)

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
        self._accepted_large, self.tiers = accepted_large, precedence.tier

    def _find_precedence(self, accepted_large: list[int]) -> _Precedence:
        tier = self._assign_head_tiers(accepted_large)
        return _Precedence(tier, self._choose_leaders(tier), self._count_ahead(tier))

    def _assign_head_tiers(self, accepted_large: list[int]) -> Array:
        """A large change may be a shadow or a season, with new houses inside. So its parts keep their own rank until
        the analyst has accepted it as one event.
        """
        is_part = self.table.part[: self.table.head_rows].copy()
        for parts in self.table.parts_of_large.values():
            is_part[parts] = False
        for large in accepted_large:
            is_part[self.table.parts_of_large[large]] = True
        return self._assign_tiers(np.arange(len(is_part)), is_part)

    def _assign_tiers(self, rows: Array, is_part: Array) -> Array:
        """0 for an ordinary cue. After all those come the parts of other changes, and then suspected cloud."""
        tier = is_part.astype(int)
        if not self.cloud_brought_back:
            for number, name in enumerate(SUSPECTED_CLOUDS.values(), 1):
                tier[self.table.suspected[rows] == name] += 2 * number  # each has a tier for wholes and one for parts
        return np.where(self.table.repeated[rows], _REPEATED_TIER, tier)

    def _choose_leaders(self, tier: Array) -> Array:
        """The prominence of the large changes that go first at their sites, and 0 for all other cues."""
        prominence, site = self.table.prominence[: len(tier)], self.table.site_number[: len(tier)]
        prominence = np.where((tier == 0) & (prominence >= LEADING_PROMINENCE), prominence, 0)
        return np.where(rank_within(prominence, site) <= _MAX_LEADING, prominence, 0)

    def _count_ahead(self, tier: Array) -> Array:
        """What each cue of a head ranks behind, besides that head: other sites' lower tiers."""
        site = self.table.site_number[: len(tier)]
        counts = np.zeros((len(self.table.heads), _REPEATED_TIER + 1), int)
        np.add.at(counts, (site, tier), 1)
        lower = counts.cumsum(axis=1) - counts
        return lower.sum(axis=0)[tier] - lower[site, tier]

    def _take_in(self, rows: Array) -> None:
        """Rank rows beside the heads: a cue by its tier and depth, and an object where nothing is expected of it."""
        table, rows = self.table, rows[rows >= self.table.head_rows]
        by_depth = self._tier_starts[self._assign_tiers(rows, table.part[rows])] + table.depth[rows]
        for cues in self.comparable:
            cues.take_in(rows, np.where(table.is_object[rows], PARAMS.even_rank, by_depth))

    def update(self, verdicts: CueLabels, answered: Array) -> None:
        """Rank again for the labels that stand. `answered` masks the cues that lie on a confirmed object."""
        table, teachers = self.table, verdicts.teachers
        interest = np.array([INTERESTS[group.interest] for group in verdicts.groups.all], int)[verdicts.group[teachers]]
        accepted = table.parts_of_large.keys() & teachers[interest >= 0].tolist()
        accepted_large = sorted(large for large in accepted if len(table.parts_of_large[large]))
        if accepted_large != self._accepted_large:
            self._follow_accepted(accepted_large)
        is_waiting = verdicts.shown & (verdicts.group < 0)
        ranked = np.flatnonzero(is_waiting & ~table.imported)
        self._take_in(np.r_[ranked, teachers])
        self._prioritise(teachers, interest, ranked)

        imported = self._imported.sort(table.imported)
        self.priority[imported] = _IMPORTED_PRIORITY + table.score[imported]
        waiting = np.r_[imported[is_waiting[imported]], ranked[_sort_best_first(self.priority[ranked])]]
        self.held_back = answered | verdicts.later
        at_the_end = waiting[self.held_back[waiting]]
        at_the_end = at_the_end[np.argsort(verdicts.later[at_the_end], kind="stable")]
        first = waiting[~self.held_back[waiting]]
        self.rows = self.waiting = np.r_[first, at_the_end]
        if len(table.heads) > 1:
            is_listed = (np.arange(len(table)) < table.head_rows) | table.is_object | verdicts.later
            in_turns = self._take_turns(first[(is_listed & ~table.imported)[first]], teachers, wanted=interest >= 0)
            self.rows = np.r_[first[table.imported[first]], in_turns, at_the_end[is_listed[at_the_end]]]

    def _prioritise(self, teachers: Array, interest: Array, waiting: Array) -> None:
        priority, learnt = np.zeros(len(self.table), np.float32), np.full(len(self.table), np.nan, np.float32)
        self.unaided = np.full(len(self.table), -np.inf, np.float32)
        for cues in self.comparable:
            self.unaided[cues.rows] = cues.ranker.lanes.unaided
            priority[cues.rows] = cues.ranker.prioritise(cues.locate(teachers), interest[cues.holds(teachers)])
            learnt[cues.rows] = cues.ranker.learnt
        self.effect = _count_moves(learnt[waiting] - lengthen(self.learnt, len(learnt), np.nan)[waiting])
        self.priority, self.learnt = priority, learnt

    def _take_turns(self, rows: Array, labelled: Array, wanted: Array) -> Array:
        """Interleave the sites' rows, which are best first."""
        table, placed = self.table, np.isfinite(self.table.pixels[labelled, 0])
        looked = labelled[placed]
        turns = SiteTurns(Looks(table.site_number[looked], wanted[placed], table.pixels[looked]), len(table.heads))
        site, ordinary = table.site_number[rows], lengthen(self.tiers, len(table))[rows] == 0
        # Cloud outscores all else, and must not lend its site that strength.
        self.priority[rows] += turns.weigh(site, table.score[rows] * ordinary)
        return rows[turns.interleave(site, self.priority[rows], ordinary)]


def _count_moves(moves: Array) -> Effect:
    """What moves every cue alike changes no order. A cue that has only now been read has a move of NaN."""
    moves = moves[~np.isnan(moves)]
    if not len(moves):
        return Effect()
    moves = moves - _find_median(moves)
    return Effect(int((moves > NOTICEABLE_MOVE).sum()), int((moves < -NOTICEABLE_MOVE).sum()))


def _find_median(values: Array) -> float:
    return float(np.median(values[:: 1 + len(values) // _MEDIAN_OF_ROWS]))


def _sort_best_first(priority: Array) -> Array:
    """A stable descending argsort, as one fast sort of integers that hold both value and position."""
    steps = np.round((priority.max(initial=0) - priority.astype(float)) * 2**24).astype(np.int64)
    return np.sort(steps << 24 | np.arange(len(steps))) & (2**24 - 1)
