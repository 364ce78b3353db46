"""Large changes between two overviews of a scene, such as a flood or a burn, and the traits that rank them.

The detectors take whatever is common for ordinary, so they cannot see a change that covers much of the scene.
"""

from dataclasses import dataclass
from itertools import islice

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.change.large.params import PARAMS
from terrablink.change.large.segmentation import (
    SIGMA_PER_MEDIAN,
    ChangeKind,
    Components,
    EdgeRule,
    LogRatio,
    Slices,
    compute_log_ratio,
    find_strongest_kind,
    read_pixels,
    sample_pixels,
)
from terrablink.change.pair import log_brightness
from terrablink.imagery.filters import dilate, erode

LEADING_PROMINENCE = PARAMS.leading_prominence

_MAX_KINDS = 3  # such as water that came, water that went, and one more
_MAX_EVENTS_OF_A_KIND = 8  # more are a pattern, such as a harvest
_BOX_MARGIN_PX = 7  # holds the rim, and `EdgeRule.margin_px` at any factor


class LargeChangeTraits(msgspec.Struct, frozen=True):
    """What is measured of a large change. It is stored with the change's cue."""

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
    texture: float
    """Its detail on the date that has more, where the whole scene has 1."""
    tone: float = 0.0
    """The share of its departure that is only a difference in the tone of the two images."""

    @property
    def clarity(self) -> float:
        """strength * times_ordinary, both without what is only tone. A soft edge or featureless ground lowers it."""
        beyond_tone = self.strength * min(self.times_ordinary, PARAMS.max_times_ordinary) * (1 - self.tone) ** 2
        sharp = np.interp(self.edge_step, PARAMS.sharp_edge_step, (0, 1))
        textured = np.interp(self.texture, PARAMS.land_texture, (PARAMS.featureless_weight, 1))
        return float(beyond_tone * sharp * textured)

    @property
    def prominence(self) -> float:
        """Only the largest part counts, since scattered shadows and harvests add up to much ground too."""
        return self.clarity * self.main_share**0.5

    @property
    def prominence_with_tone(self) -> float:
        return msgspec.structs.replace(self, tone=0.0).prominence

    @property
    def leads(self) -> bool:
        return self.prominence >= PARAMS.leading_prominence

    @property
    def is_worth_listing(self) -> bool:
        return self.prominence >= PARAMS.listed_prominence or self.clarity >= PARAMS.listed_clarity


@dataclass(frozen=True, eq=False)
class LargeChange:
    box: Slices
    """The rows and columns of the overview that hold it, with a margin wide enough for `edge`."""
    mask: Array
    """Its pixels within `box`."""
    row_col: tuple[int, int]
    """The pixel of the overview that lies deepest inside it."""
    traits: LargeChangeTraits
    edge: EdgeRule


def find_large_changes(before: Array, after: Array, valid: Array, *, factor: int = 1) -> list[LargeChange]:
    """The large changes between two (planes, rows, cols) float32 overviews, most prominent first. No two overlap.

    `valid` is (rows, cols), and values outside it may be anything. An overview's pixel is `factor` pixels a side.
    Each kind of change, strongest first, claims its pixels, and their patches are grouped into events.
    """
    if np.count_nonzero(valid) < 2 * PARAMS.min_area_px:
        return []
    ratio = compute_log_ratio(before, after, valid, factor)
    unclaimed = _mask_unusual(ratio)
    changes: list[LargeChange] = []
    for _ in range(_MAX_KINDS):
        solid = erode(unclaimed, PARAMS.solid_px)
        if not solid.any():
            break
        kind = find_strongest_kind(read_pixels(ratio.departure, sample_pixels(solid)))
        mask = unclaimed & (kind.project(ratio.departure) > kind.threshold)
        patches = Components.of(mask, ratio.departure)
        for parts in islice(patches.group_into_events(), _MAX_EVENTS_OF_A_KIND):
            changes.append(_describe_event(ratio, patches, parts, kind))
        unclaimed &= ~dilate(mask, PARAMS.rim_px)
    listed = (change for change in changes if change.traits.is_worth_listing)
    return sorted(listed, key=lambda change: -change.traits.prominence)


def _mask_unusual(ratio: LogRatio) -> Array:
    """The pixels that depart far enough to be part of some change."""
    usual = SIGMA_PER_MEDIAN * float(np.median(np.linalg.norm(ratio.unchanged, axis=0)))
    energy = np.einsum("prc,prc->rc", ratio.departure, ratio.departure)
    return energy > max(usual, PARAMS.min_variation) ** 2


def _describe_event(ratio: LogRatio, patches: Components, parts: Array, cut_by: ChangeKind) -> LargeChange:
    """The change made of some `parts` of the patches that one kind's threshold cut out."""
    box, mask = patches.cut_out(parts, _BOX_MARGIN_PX)
    corner = np.array([box[0].start, box[1].start])
    inside = sample_pixels(mask) + corner[:, None]
    areas_px, valid_px = patches.area_px[parts], int(np.count_nonzero(ratio.valid))
    kind = ChangeKind.of(np.average(patches.mean_departure[parts], axis=0, weights=areas_px))
    variation = SIGMA_PER_MEDIAN * float(np.median(abs(kind.project(ratio.unchanged))))
    traits = LargeChangeTraits(
        share=float(areas_px.sum() / valid_px),
        main_share=_measure_main_area_px(mask) / valid_px,
        parts=len(parts),
        log_ratio=kind.level * float(kind.direction.mean()),
        strength=kind.level / len(kind.direction) ** 0.5,
        times_ordinary=kind.level / max(variation, PARAMS.min_variation),
        edge_step=_measure_edge_step(ratio, kind, box, mask),
        texture=ratio.detail.median_at(ratio.detail.texture, inside),
        tone=_predict_from_before(ratio, kind, inside) * _measure_kept_detail(ratio, inside, box, mask),
    )
    row, col = (corner + _find_deepest(mask)).tolist()
    return LargeChange(box, mask, (row, col), traits, EdgeRule(ratio.matching, ratio.fit, cut_by, ratio.factor))


def _measure_main_area_px(mask: Array) -> int:
    """Of the largest part. Patches whose rims meet are one part, as the fields of a flood are across their dykes."""
    _, labels = cv2.connectedComponents(dilate(mask, PARAMS.rim_px).view(np.uint8))
    return int(np.bincount(labels[mask]).max())


def _measure_edge_step(ratio: LogRatio, kind: ChangeKind, box: Slices, mask: Array) -> float:
    """An empty rim has a mean of zero, so a change with no valid ground around it has no edge."""
    score = kind.project(ratio.departure[:, *box])
    outer_rim = dilate(mask, PARAMS.rim_px) & ~mask & ratio.valid[box]
    inner_rim = dilate(outer_rim, PARAMS.rim_px) & mask
    inner, outer = (cv2.mean(score, rim.view(np.uint8))[0] for rim in (inner_rim, outer_rim))
    return (inner - outer) / kind.level


def _predict_from_before(ratio: LogRatio, kind: ChangeKind, inside: Array) -> float:
    """The share of a change's departure that follows, by a regression over the scene, from how its ground looked.

    Haze or a contrast stretch moves all ground of one brightness alike, such as every tree, so this is near 1. An event
    spares much ground that looked the same, so it is near 0.
    """
    scene, black, lift = ratio.sample, ratio.fit.black[:, None], ratio.fit.lift[:, None]
    looks, its_looks = (log_brightness(read_pixels(ratio.before, at), black, lift).T for at in (scene, inside))
    usual_look, score = looks.mean(axis=0), kind.project(read_pixels(ratio.departure, scene))
    slopes = np.linalg.lstsq(looks - usual_look, score - score.mean())[0]
    predicted = (its_looks.mean(axis=0) - usual_look) @ slopes
    return float(np.clip(predicted / max(kind.level - score.mean(), 1e-9), 0, 1))


def _measure_kept_detail(ratio: LogRatio, inside: Array, box: Slices, mask: Array) -> float:
    """From 0 to 1: the contrast and structure terms of SSIM within a change, beside those of the rest of the scene.

    A lake that drains whole is predicted by its look too, but a difference of tone leaves the detail as it was.
    """
    changed = np.zeros(ratio.valid.shape, bool)
    changed[box] = mask
    outside = ratio.sample[:, ~changed[*ratio.sample]]
    if not outside.size:
        return 1.0
    before, after = (
        _measure_roughness(date, inside) / _measure_roughness(date, outside) for date in (ratio.before, ratio.after)
    )
    contrast = 2 * before * after / (before**2 + after**2)
    likeness, usual_likeness = (ratio.detail.median_at(ratio.detail.likeness, at) for at in (inside, outside))
    return contrast * float(np.clip(1 + likeness - usual_likeness, 0, 1))


def _measure_roughness(planes: Array, row_col: Array) -> float:
    """The median step in brightness from some pixels to those above and to the left."""
    here, above, left = (
        read_pixels(planes, np.maximum(row_col - step, 0)).mean(axis=0) for step in (0, [[1], [0]], [[0], [1]])
    )
    return float(np.median(abs(np.r_[here - above, here - left]))) + 1e-12


def _find_deepest(mask: Array) -> Array:
    """The row and column farthest from the mask's edge."""
    depth_px = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L1, 3)[1:-1, 1:-1]
    return np.array(np.unravel_index(depth_px.argmax(), mask.shape))
