"""An estimate of how many of the waiting cues would be labelled as findings. Changes that have no cue are not in it.

A logistic model gives each cue's chance from its place before any label, its score, what the labels have taught the
queue about it, and whether it is a part of another change. The estimate is the sum of those chances. Its error is
mostly the model's and little from chance, so its range is that of its errors on labelled pairs.
"""

from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array
from terrablink.learning import ranking
from terrablink.project.log.cue_labels import CueLabels
from terrablink.project.queue.order import QueueOrder
from terrablink.units import format_count


@dataclass(frozen=True)
class EstimateParams:
    """Fitted by tests/benchmarks/findings_left.py; docs/results.md says on which pairs."""

    min_labels: int = 20
    weights: tuple[float, ...] = (0.15, 0.64, 1.23, 1.21, 2.55)
    """In log odds, for each column of `tabulate_evidence`."""
    score_offset: float = 0.5
    range_factors: tuple[float, float] = (0.45, 2.8)
    """Four true counts in five lie between these multiples of the estimate, once both have `range_offset` added.
    They are a little wider than the fit's own, which has seen its pairs.
    """
    range_offset: float = 2.0


PARAMS = EstimateParams()


@dataclass(frozen=True)
class FindingsLeft:
    """A count of cues, of which one change may have several. As text it is one short line."""

    likely: int
    low: int
    high: int
    """The range from `low` to `high` holds the true count about four times in five."""
    is_partial: bool = False
    """Whether it leaves out cues that lie deeper in their sites than a list of many sites goes."""

    def __str__(self) -> str:
        count = f"About {format_count(self.likely, 'finding')}" if self.likely else "Probably no findings"
        return f"{count} left{' in this list' * self.is_partial} ({self.low:,} to {self.high:,})"


def estimate_findings_left(order: QueueOrder, verdicts: CueLabels) -> FindingsLeft | None:
    """None until enough cues have been labelled, and when none waits."""
    if len(_list_judged(order, verdicts)) < PARAMS.min_labels or not len(rows := list_open_rows(order, verdicts)):
        return None
    is_partial = not all(head.whole for head in order.table.heads.values())
    return sum_chances(tabulate_evidence(order, verdicts, rows), is_partial=is_partial)


def list_open_rows(order: QueueOrder, verdicts: CueLabels) -> Array:
    """The queue's cues, without the objects and the cues that an object has answered."""
    is_answered = order.held_back & ~verdicts.later
    return order.rows[~(order.table.is_object | is_answered)[order.rows]]


def tabulate_evidence(order: QueueOrder, verdicts: CueLabels, rows: Array) -> Array:
    """(rows, 5): a constant, the priority before any label, the log of the score, what was learnt, and being a part."""
    groups = verdicts.group[_list_judged(order, verdicts)]
    is_neutral = np.array([group.interest == "neutral" for group in verdicts.groups.all])
    # A neutral finding teaches the queue half as much as an important one, but it is as much a finding.
    unlearnt = ranking.PARAMS.preference / 2 * is_neutral[groups].mean()
    log_score = np.log(np.maximum(order.table.score[rows], 0) + PARAMS.score_offset)
    is_part = order.find_tiers(rows) == 1
    return np.c_[np.ones(len(rows)), order.unaided[rows], log_score, order.learnt[rows] + unlearnt, is_part]


def sum_chances(evidence: Array, params: EstimateParams = PARAMS, *, is_partial: bool = False) -> FindingsLeft:
    expected = float(np.sum(1 / (1 + np.exp(-evidence @ params.weights))))
    ends = (expected + params.range_offset) * np.array(params.range_factors) - params.range_offset
    likely, low, high = (int(np.clip(_round_roughly(count), 0, len(evidence))) for count in (expected, *ends))
    return FindingsLeft(likely, low, high, is_partial)


def _list_judged(order: QueueOrder, verdicts: CueLabels) -> Array:
    """The detected cues that were labelled by looking at them."""
    rows = verdicts.labelled
    return rows[order.table.detected[rows] & ~verdicts.accepted[rows]]


def _round_roughly(count: float) -> int:
    """To a whole number of two significant digits."""
    return round(float(f"{count:.2g}"))
