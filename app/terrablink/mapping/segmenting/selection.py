"""Which of a segmenting model's candidate outlines are a group's objects.

The model knows where things end, and the map knows roughly which have changed. What the group's things are like, in
size and in look, and which date shows them, is learnt from the outlines on which the two agree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.mapping.objects.census import find_weighted_median
from terrablink.mapping.objects.overlaps import DatedShapes
from terrablink.mapping.segmenting.candidates import CandidateOutlines

_TINY = 1e-6


@dataclass(frozen=True)
class SelectionParams:
    """A candidate's merit starts as the model's own score, from 0 to 1."""

    box_doubt: float = 2
    """The model scores well almost anything that fills a box it was given, so it is doubted so many times as much."""
    agreement_bonus: float = 0.3
    max_overlap: float = 0.25

    mapped_share: float = 0.4
    """So much of an example must be mapped."""
    example_power: float = 6
    taught_weight: float = 3
    max_example: float = 2
    """In usual areas. A larger example weighs no more."""

    size_slack: float = 0.4
    small_cost: float = 0.4
    large_cost: float = 0.15
    """For each unit by which the logarithm of an area is off the examples', beyond the slack."""
    whole_agreement: float = 0.7
    """A large outline that agrees so well with the map gains as much instead, so that a hall wins over its roofs."""

    date_cost: float = 0.2
    """Of being outlined on the date that none of the examples is, and less as more of them are."""

    likeness_weight: float = 0.3
    likeness_sharpness: float = 3
    max_likened: int = 256
    """Of the examples, which bounds the memory."""
    min_contrast: float = 0.1
    likeness_range: tuple[float, float] = (-1, 0.2)

    merit_range: tuple[float, float] = (0.5, 0.7)
    """From an outline that is surely no thing to one that surely is."""
    full_share: float = 0.6
    """A thing of which the map has so much is taken to be in the group."""
    ridge: float = 5
    few_things: float = 10
    """With so many things in the group, a thing's look counts as much as its own evidence, and with more, more."""
    min_belief: float = 0.3


PARAMS = SelectionParams()


class Evidence(NamedTuple):
    """What the map and the analyst say of each candidate."""

    share: Array
    """How much of it is mapped."""
    agreement: Array
    """Its best intersection over union with one of the map's patches or objects."""
    is_taught: Array
    is_denied: Array
    is_cut: Array
    """By the edge of the imagery."""

    def take(self, positions: Array) -> "Evidence":
        return Evidence(*(column[positions] for column in self))


def select_candidates(shapes: DatedShapes, candidates: CandidateOutlines, evidence: Evidence) -> tuple[Array, Array]:
    """The positions of those that are objects, and their merits.

    Both dates' outlines of a place compete, so each thing is outlined on the date that shows it better.
    """
    doubt = (1 - candidates.scores) * np.where(candidates.boxed, PARAMS.box_doubt, 1)
    merit = 1 - doubt + PARAMS.agreement_bonus * evidence.agreement
    is_mapped = evidence.share > PARAMS.mapped_share
    examples = shapes.suppress_overlaps(merit, is_mapped & ~evidence.is_denied, PARAMS.max_overlap)
    if not len(examples):
        return examples, merit[examples]

    areas_px, looks = shapely.area(shapes.shapes), _normalise(candidates.features)
    usual_px, weights = _weigh_examples(merit[examples], areas_px[examples], evidence.take(examples))
    merit += _rate_size(areas_px / usual_px, evidence)
    merit += _rate_date((candidates.seen_on == candidates.first).astype(int), examples, weights)
    merit += PARAMS.likeness_weight * _rate_likeness(looks, examples, weights)

    # A mapped outline that is denied has run over its thing's edge. An unmapped one shows what the group is not.
    things = shapes.suppress_overlaps(merit, ~(is_mapped & evidence.is_denied), PARAMS.max_overlap)
    chosen = things[_classify(looks[things], merit[things], evidence.take(things))]
    return chosen, merit[chosen]


def _normalise(features: Array) -> Array:
    """Rows of unit length, in which every channel of both dates counts alike."""
    rows = features.reshape(len(features), -1).astype(np.float32)
    rows = (rows - rows.mean(axis=0)) / (rows.std(axis=0) + _TINY)
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _TINY))


def _weigh_examples(merit: Array, areas_px: Array, evidence: Evidence) -> tuple[float, Array]:
    """The usual area of a thing, and each example's weight.

    They count by area, since the model is surest of small bright scraps. But the usual thing is no larger than the
    usual taught one, so that one hall does not make scraps of the houses.
    """
    trust = np.maximum(merit, _TINY) ** PARAMS.example_power * evidence.share
    trust *= np.where(evidence.is_taught, PARAMS.taught_weight, 1)
    usual_px = find_weighted_median(areas_px, trust * areas_px)
    if evidence.is_taught.any():
        usual_px = min(usual_px, find_weighted_median(areas_px, trust * evidence.is_taught))
    return usual_px, trust * np.minimum(areas_px, PARAMS.max_example * usual_px)


def _rate_size(relative_areas: Array, evidence: Evidence) -> Array:
    shortfall = np.maximum(-np.log(relative_areas) - PARAMS.size_slack, 0) * ~evidence.is_cut
    excess = np.maximum(np.log(relative_areas) - PARAMS.size_slack, 0)
    is_whole = evidence.agreement > PARAMS.whole_agreement
    return np.asarray(PARAMS.large_cost * np.where(is_whole, excess, -excess) - PARAMS.small_cost * shortfall)


def _rate_date(is_after: Array, examples: Array, weights: Array) -> Array:
    shares = np.bincount(is_after[examples], weights, 2) / weights.sum()
    return np.asarray(PARAMS.date_cost * (shares[is_after] - shares.max()))


def _rate_likeness(looks: Array, examples: Array, weights: Array) -> Array:
    """A soft maximum of the cosines to the examples. It is 0 for the usual example, and -1 for the usual candidate."""
    heaviest = np.argsort(-weights, kind="stable")[: PARAMS.max_likened]
    examples, weights = examples[heaviest], weights[heaviest]
    cosines = looks @ looks[examples].T
    cosines[examples, np.arange(len(examples))] = 0
    likeness = np.log(np.exp(PARAMS.likeness_sharpness * cosines) @ weights) / PARAMS.likeness_sharpness
    exemplary = find_weighted_median(likeness[examples], weights)
    contrast = max(exemplary - float(np.median(likeness)), PARAMS.min_contrast)
    return np.asarray(np.clip((likeness - exemplary) / contrast, *PARAMS.likeness_range))


def _classify(looks: Array, merit: Array, evidence: Evidence) -> Array:
    """Which of some separate things are in the group. The map's word on each is checked against its word on the rest.

    So a house that the map has missed is found where the houses like it are mapped, and a mapped pond is left out.
    """
    soundness = np.interp(merit, PARAMS.merit_range, (0, 1))
    is_taught = evidence.is_taught & (soundness > 0)
    own = np.where(is_taught, 1, soundness * np.minimum(evidence.share / PARAMS.full_share, 1)) * ~evidence.is_denied
    by_look = _predict_left_out(looks, own) * np.minimum(2 * soundness, 1)
    look_weight = own.sum() / (own.sum() + PARAMS.few_things)
    belief = (1 - look_weight) * own + look_weight * by_look
    return np.asarray(((belief > PARAMS.min_belief) | is_taught) & ~evidence.is_denied)


def _predict_left_out(looks: Array, targets: Array) -> Array:
    """Each target by a ridge regression on all the others, in closed form."""
    design = np.c_[looks, np.ones(len(looks))]
    solved = np.linalg.solve(design.T @ design + PARAMS.ridge * np.eye(design.shape[1]), design.T).T
    leverage = (solved * design).sum(axis=1)
    return np.asarray((solved @ (design.T @ targets) - leverage * targets) / (1 - leverage))
