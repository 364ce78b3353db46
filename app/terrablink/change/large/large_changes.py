"""Large changes between two overviews of a scene, such as a flood or a burn, and the evidence that ranks them."""

from dataclasses import dataclass
from itertools import islice

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.change.large.segmentation import (
    MIN_SIGMAS,
    MIN_VARIATION,
    SIGMA_PER_MEDIAN,
    Components,
    Departures,
    EdgeRule,
    Kind,
    Slices,
    spread_over,
    strongest_kind,
    values_at,
)
from terrablink.imagery.filters import dilate, erode

LEADS = 0.5
"""A change leads the queue from this confidence."""

LISTED = 0.3
"""Below this confidence a change is the ordinary coming and going of fields, and is not reported."""

LISTED_CLARITY = 10.0
"""A change this clear is reported however small its share of a huge scene. Fields in season stay below about 5."""

EVEN_PROMINENCE = 0.5
"""The prominence whose confidence is a half. The floods and fires it was set on reach 0.58 and more. Seasons in ten
urban and farm pairs reach 0.26, and one local change there 0.48."""

MAX_TIMES_ORDINARY = 50.0
"""Beyond this, calm surroundings make a change no surer."""

SHARP_EDGE_STEP = (0.1, 0.25)
"""Haze has no edge and stays below the first. Real events step by 0.35 to 0.75, and count in full from the second."""

OLD_EDGE_LIKENESS = (0.9, 0.96)
"""Haze and light leave gradients alike by more than the second. A real event draws a new edge, below the first."""

FEATURELESS_TEXTURE = (0.2, 0.5)
"""Open water has about the first on both dates, and changes colour with wind, glint and silt. Land has over 0.7."""

FEATURELESS_WEIGHT = 0.35
"""What a change of featureless ground counts for. It is not nothing, since a new island is one."""


class Traits(msgspec.Struct, frozen=True):
    share: float
    """Of the valid scene."""
    main_share: float
    """The same for its largest part alone."""
    parts: int
    log_ratio: float
    """The mean over planes of log(after / expected): above zero it became brighter, by exp(log_ratio) times."""
    strength: float
    """The root mean square of the same. Where it far exceeds abs(log_ratio), colour changed and brightness did not."""
    times_ordinary: float
    """Its departure in standard deviations of unchanged ground."""
    edge_step: float
    """How much of its departure is gained within a few pixels across its edge."""
    edge_likeness: float
    """The cosine between the two dates' gradients along its edge. Near 1, that edge was there before."""
    texture: float
    """Its detail on the date that has more, where the whole scene has 1."""

    @property
    def clarity(self) -> float:
        """strength * times_ordinary, discounted if it has no new edge or never had detail."""
        plain = self.strength * min(self.times_ordinary, MAX_TIMES_ORDINARY)
        textured = FEATURELESS_WEIGHT + (1 - FEATURELESS_WEIGHT) * _ramp(self.texture, *FEATURELESS_TEXTURE)
        sharp = _ramp(self.edge_step, *SHARP_EDGE_STEP)
        new = 1 - _ramp(self.edge_likeness, *OLD_EDGE_LIKENESS)
        return plain * textured * sharp * new

    @property
    def prominence(self) -> float:
        return self.clarity * self.main_share**0.5

    @property
    def confidence(self) -> float:
        """The prominence, put between 0 and 1. It is not a probability."""
        return self.prominence / (self.prominence + EVEN_PROMINENCE)

    @property
    def leads(self) -> bool:
        return self.confidence >= LEADS

    @property
    def worth_listing(self) -> bool:
        return self.confidence >= LISTED or self.clarity >= LISTED_CLARITY


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)


RIM_PX = 3
"""The width of the blurred rim around a change, which is neither changed nor ordinary."""

BOX_MARGIN_PX = 7
"""Holds the rim, and `EdgeRule.margin_px` at any factor."""

HEART_DEPTH = 0.5
"""The heart is at least this share as far from the edge as the deepest pixel is."""

HEART_REACH_PX = 8
"""The heart's strength is averaged over up to this distance, so that one odd roof does not draw it."""


@dataclass(frozen=True, eq=False)
class LargeChange:
    box: Slices
    """The rows and columns of the overview that hold it, with a margin wide enough for `edge`."""
    mask: Array
    """Its pixels within `box`."""
    row_col: tuple[int, int]
    """Its heart: a pixel of the overview well inside it, on strongly changed ground."""
    traits: Traits
    edge: EdgeRule


def described(compared: Departures, pieces: Components, parts: Array, cut_by: Kind) -> LargeChange:
    """The change made of some `parts` of the pieces that one kind's threshold cut out."""
    box = pieces.box(parts, margin_px=BOX_MARGIN_PX)
    mask, areas_px = pieces.mask(parts, box), pieces.area_px[parts]
    kind = Kind.of(np.average(pieces.mean[parts], axis=0, weights=areas_px), compared.ordinary)
    score = np.einsum("p,prc->rc", kind.direction, compared.departure[:, *box])
    outer_rim = dilate(mask, RIM_PX) & ~mask & compared.valid[box]
    inner_rim = dilate(outer_rim, RIM_PX) & mask
    valid_px = np.count_nonzero(compared.valid)
    traits = Traits(
        share=float(areas_px.sum() / valid_px),
        main_share=float(areas_px.max() / valid_px),
        parts=len(parts),
        log_ratio=kind.level * float(kind.direction.mean()),
        strength=kind.level / len(kind.direction) ** 0.5,
        times_ordinary=kind.level / kind.variation,
        edge_step=(_mean(score, inner_rim) - _mean(score, outer_rim)) / kind.level,
        edge_likeness=_edge_likeness(compared, *_sampled(inner_rim, box)),
        texture=_texture(compared, *_sampled(mask, box)),
    )
    row, col = _heart(score, mask)
    edge = EdgeRule(compared.matching, compared.balance, cut_by.direction, cut_by.threshold, compared.factor)
    return LargeChange(box, mask, (row + box[0].start, col + box[1].start), traits, edge)


def _sampled(mask: Array, box: Slices) -> tuple[Array, Array]:
    rows, cols = spread_over(mask)
    return rows + box[0].start, cols + box[1].start


def _mean(score: Array, mask: Array) -> float:
    """Zero for an empty mask, so a change with no seen ground around it has no edge."""
    return float(cv2.mean(score, mask.view(np.uint8))[0])


def _edge_likeness(compared: Departures, rows: Array, cols: Array) -> float:
    """The cosine between the two dates' gradients at some pixels, over all planes."""
    x = _gradients(compared.before, rows, cols)
    y = _gradients(compared.after, rows, cols) / compared.balance.gain[:, None]
    return float((x * y).sum() / (np.linalg.norm(x) * np.linalg.norm(y) + 1e-30))


def _gradients(planes: Array, rows: Array, cols: Array) -> Array:
    """(planes, 2 n) steps to the pixel above and to the one on the left."""
    here = values_at(planes, rows, cols).astype(float)
    above = values_at(planes, np.maximum(rows - 1, 0), cols)
    left = values_at(planes, rows, np.maximum(cols - 1, 0))
    return np.hstack([here - above, here - left])


def _texture(compared: Departures, rows: Array, cols: Array) -> float:
    step = compared.texture_step
    return float(np.median(compared.texture[rows // step, cols // step]))


def _heart(score: Array, mask: Array) -> tuple[int, int]:
    """The deep pixel of the mask that has the most change around it."""
    depth_px = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L1, 3)[1:-1, 1:-1]
    deepest_px = float(depth_px.max())
    side = 2 * min(int(deepest_px / 2), HEART_REACH_PX) + 1
    deep = depth_px >= HEART_DEPTH * deepest_px
    *_, (col, row) = cv2.minMaxLoc(cv2.blur(score, (side, side)), deep.view(np.uint8))
    return row, col


MIN_AREA_PX = 150
"""The least main piece, in overview pixels. Smaller changes are the small-change detector's."""

MAX_KINDS = 3
"""Kinds of change sought in one scene: water that came, water that went, and one more."""

MAX_OF_A_KIND = 8
"""Separate events of one kind that are reported. More than this are a pattern, such as a harvest."""

SOLID_PX = 2
"""Only pixels this far inside unusual ground say what kinds there are. Speckle and misregistered edges are thinner."""


def find_large_changes(before: Array, after: Array, valid: Array, *, factor: int = 1) -> list[LargeChange]:
    """The large changes between two (planes, rows, cols) float32 overviews, most confident first. No two overlap.

    `valid` is (rows, cols), and values outside it may be anything. An overview's pixel is `factor` pixels a side.
    Each kind of change, strongest first, claims its pixels, and their pieces are gathered into events.
    """
    if np.count_nonzero(valid) < 2 * MIN_AREA_PX:
        return []
    compared = Departures.of(before, after, valid, factor)
    unclaimed = _unusual(compared)
    changes: list[LargeChange] = []
    for _ in range(MAX_KINDS):
        solid = erode(unclaimed, SOLID_PX)
        if not solid.any():
            break
        kind = strongest_kind(values_at(compared.departure, *spread_over(solid)), compared.ordinary)
        mask = unclaimed & (np.tensordot(kind.direction, compared.departure, 1) > kind.threshold)
        changes += _events(compared, mask, kind)
        unclaimed &= ~dilate(mask, RIM_PX)
    return sorted(changes, key=lambda change: -change.traits.confidence)


def _unusual(compared: Departures) -> Array:
    """The pixels that depart far enough to be part of some change."""
    usual = SIGMA_PER_MEDIAN * float(np.median(np.linalg.norm(compared.ordinary, axis=0)))
    energy = np.einsum("prc,prc->rc", compared.departure, compared.departure)
    return energy > max(usual, MIN_SIGMAS * MIN_VARIATION) ** 2


def _events(compared: Departures, mask: Array, kind: Kind) -> list[LargeChange]:
    if np.count_nonzero(mask) < MIN_AREA_PX:
        return []
    pieces = Components.of(mask, compared.departure)
    strongest = islice(pieces.events(MIN_AREA_PX), MAX_OF_A_KIND)
    changes = [described(compared, pieces, parts, kind) for parts in strongest]
    return [change for change in changes if change.traits.worth_listing]
