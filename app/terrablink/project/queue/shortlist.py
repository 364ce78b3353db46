"""Which of the waiting cues stand out, so that an analyst knows when to stop.

Every scene has peaks, even where nothing changed, and a larger scene has higher ones. The *chance level* is about the
highest score that an unchanged scene of its size reaches. A cue stands out if it scores more than that, or is a leading
large change. So do as many from the head of its site's order, which holds the rare kinds too. Labels then lift cues
that are like the findings, and sink those like what was ignored.
"""

from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array
from terrablink.change.large.large_changes import LEADING_PROMINENCE
from terrablink.learning import ranking
from terrablink.learning.tables import rank_within
from terrablink.project.log.journal import Journal
from terrablink.project.queue.order import NOTICEABLE_MOVE, QueueOrder
from terrablink.project.storage.cue_list import CueList
from terrablink.project.storage.cue_table import CueTable
from terrablink.units import format_count


@dataclass(frozen=True)
class ShortlistParams:
    """Chosen on simulated unchanged pairs and on labelled ones; docs/results.md says which."""

    chance_level: float = 3.5
    """In a scene of a million pixels."""
    chance_per_decade: float = 0.5
    """What ten times the pixels add to it."""
    unconfirmed_weight: float = 0.5
    """The most that a series gives a change which no later date shows yet. It is not held against the change."""
    sinking_move: float = 1.0
    """In log rank. Labels must lower a cue by so much before that counts."""
    full_head: float = 0.5
    """Where this share of a site's head stands out, more are likely to lie beyond it."""


PARAMS = ShortlistParams()

_EVEN_PRIORITY = -np.log(ranking.PARAMS.even_rank + ranking.PARAMS.strength_offset)


@dataclass(frozen=True)
class Shortlist:
    """The waiting cues that stand out. As text it is a sentence that counts them."""

    cues: CueList
    """Best first."""
    is_partial: bool
    """Whether more of them lie deeper in their sites than a list of many sites goes."""
    is_quiet: bool
    """Whether none stood out before any label either."""
    noun: str
    """What its sentence calls them."""

    @property
    def headline(self) -> str:
        if not self.cues:
            return f"No {self.noun} stands out" if self.is_quiet else f"No more {self.noun}s stand out"
        verb = "stands" if len(self.cues) == 1 else "stand"
        return f"{'At least ' * self.is_partial}{format_count(len(self.cues), self.noun)} {verb} out"

    def __str__(self) -> str:
        return f"{self.headline}."


class Shortlister:
    """Judges the rows of one order. What labels seldom change is kept from one call to the next."""

    def __init__(self, journal: Journal, order: QueueOrder) -> None:
        self._order = order
        pixel_counts = [detection.survey.count_pixels() for detection in journal.detections.values()]
        self._chance_levels = PARAMS.chance_level + PARAMS.chance_per_decade * np.log10(
            np.maximum(pixel_counts, 1) / 1e6
        )
        self._tiers: Array | None = None
        self._cuts: Array = np.zeros(0)
        self._head_counts: Array = np.zeros(0, int)

    def select(self, rows: Array, passing: Array, noun: str) -> Shortlist:
        """Of the waiting `rows`, in their order. `passing` masks the cues that were asked for, labelled or not."""
        order, table = self._order, self._order.table
        strong = self._mask_strong()
        if self._tiers is not order.tiers:
            self._tiers = order.tiers
            self._find_cuts(strong)
        stands_out = (self._follow_labels(strong) | table.is_object) & ~order.held_back
        chosen = rows[stands_out[rows]]
        return Shortlist(CueList(table, chosen), self._is_cut_short(chosen), not (strong & passing).any(), noun)

    def _mask_strong(self) -> Array:
        """The cues above their site's chance level. Suspected cloud and the parts of other changes are not."""
        table = self._order.table
        strong = _allow_for_unconfirmed(table) >= self._chance_levels[table.site_number]
        strong = (strong | (table.prominence >= LEADING_PROMINENCE)) & ~table.is_object
        strong[strong] = self._order.find_tiers(np.flatnonzero(strong)) == 0
        return strong

    def _find_cuts(self, strong: Array) -> None:
        """For each site, the priority down to which its order has as many cues as it has strong ones."""
        table, site_count = self._order.table, len(self._chance_levels)
        site, unaided = table.site_number[: table.head_rows], self._order.unaided[: table.head_rows]
        self._head_counts = np.bincount(site[strong[: table.head_rows]], minlength=site_count)
        is_last = rank_within(unaided, site) == self._head_counts[site]
        self._cuts = np.full(site_count, np.inf)
        self._cuts[site[is_last]] = unaided[is_last]

    def _follow_labels(self, strong: Array) -> Array:
        """A lifted cue need only come to where one is as likely to be wanted as not, so a quiet site has some too."""
        order, learnt = self._order, np.nan_to_num(self._order.learnt)
        lowering = np.maximum(learnt, learnt - order.usual_move)  # a run of false alarms lowers every cue alike
        lifted, sunk = learnt > NOTICEABLE_MOVE, lowering < -PARAMS.sinking_move
        priority = order.unaided + lifted * learnt + sunk * lowering
        cuts = self._cuts[order.table.site_number]
        return (priority >= np.where(lifted, np.minimum(cuts, _EVEN_PRIORITY), cuts)) | (strong & ~sunk)

    def _is_cut_short(self, chosen: Array) -> bool:
        """Whether any of them is at a site whose head is too short for all that stand out there."""
        table = self._order.table
        depths = np.array([np.inf if head.whole else len(head.cues) for head in table.heads.values()])
        is_full = self._head_counts >= PARAMS.full_head * depths
        return bool(is_full[table.site_number[chosen]].any())


def _allow_for_unconfirmed(table: CueTable) -> Array:
    """The scores, with those of a series' latest changes raised to what they would be if they lasted."""
    raised = np.minimum(table.score / PARAMS.unconfirmed_weight, table.pair_score)
    return np.where(np.isnan(table.lasted), raised, table.score)
