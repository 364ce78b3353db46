"""What is worked out once from all the cues of a site, as they are stored: rarity, crowding, depth and their tree."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from terrablink.arrays import Array
from terrablink.change.cues import feature_spaces, features
from terrablink.change.cues.feature_spaces import WEIGHTS, FeatureSpaces
from terrablink.imagery.grid import Grid
from terrablink.learning.ranking import Lanes, RankingFeatures
from terrablink.learning.tables import measure_crowding, rank_descending
from terrablink.learning.ward import build_ward_tree
from terrablink.project.storage.coordinates import peaks_px
from terrablink.project.storage.records import Detection, StoredCue, unpack_features
from terrablink.project.storage.store import CueTree, Store


@dataclass(frozen=True)
class SiteCueParams:
    crowding_px: float = 10.0
    suspected_one_in: int = 8
    """So much of a site's head is suspected cloud, for an analyst who brings it back."""


PARAMS = SiteCueParams()

_NOWHERE_PX = -1e6


def store_cues_with_tree(store: Store, cues: Sequence[StoredCue], detection: Detection) -> None:
    """Make these the cues of a stored site, with rarity, crowding and depth filled in. Their tree grows meanwhile.

    Objects are stored as they are, and play no part in any of that.
    """
    objects = [cue._replace(site=detection.site) for cue in cues if cue.is_object]
    if not (cues := [cue for cue in cues if not cue.is_object]):
        store.replace_cues(detection.site, objects, lambda: CueTree(np.zeros(0, int), np.zeros(0)))
        return
    measured = unpack_features(cues, detection.layout).conform(features.choose_layout(detection.layout))
    with threadpool_limits(1), ThreadPoolExecutor(1) as background:
        spaces = FeatureSpaces.of(measured)
        tree = background.submit(lambda: CueTree(*build_ward_tree(spaces.grouping)))
        # In a series, cloud that no mask caught is rare too. What did not last is not promoted for that.
        rarity = feature_spaces.rarity(measured) * np.array([cue.weight for cue in cues]) ** 2
        crowding = _measure_crowding(cues, detection.survey.grid)
        depth = _assign_depths(cues, detection, spaces.promise + WEIGHTS.crowding * crowding, rarity)
        filled = [
            cue._replace(site=detection.site, rarity=rare, crowding=crowded, depth=deep)
            for cue, rare, crowded, deep in zip(cues, rarity.tolist(), crowding.tolist(), depth.tolist(), strict=True)
        ]
        store.replace_cues(detection.site, filled + objects, tree.result)


def _measure_crowding(cues: Sequence[StoredCue], grid: Grid) -> Array:
    """From 0 to 1: how close a stronger cue lies. Often it is another part of the same change."""
    scores = np.array([cue.score for cue in cues])
    places = np.nan_to_num(peaks_px(cues, grid), nan=_NOWHERE_PX)
    return measure_crowding(places, scores, PARAMS.crowding_px)


def _assign_depths(cues: Sequence[StoredCue], detection: Detection, promise: Array, rarity: Array) -> Array:
    """The order in which a site's cues are read, from 1. The analyst's own have 0.

    It is the order before any label, into which go the best of the latest date and some on suspected cloud.
    """
    latest = detection.survey.acquisitions[-1].id
    suspected = np.array([bool(cue.suspected) for cue in cues])
    recent = np.array([latest in (cue.after_frame, cue.until_frame) for cue in cues]) & ~suspected
    lanes = Lanes(
        RankingFeatures(
            score=np.array([cue.score for cue in cues]),
            promise=promise,
            rarity=rarity,
            tier=suspected.astype(int),
            lead=np.array([cue.prominence for cue in cues]) * ~suspected,
        )
    )
    turn = rank_descending(lanes.unaided)
    turn[recent] = rank_descending(lanes.unaided[recent])
    turn[suspected] = PARAMS.suspected_one_in * rank_descending(lanes.unaided[suspected])
    return rank_descending(-turn).astype(int) * np.array([cue.origin == "detected" for cue in cues])
