"""What follows for each cue from all the others: its rarity, its crowding, and its place in the tree."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from terrablink.arrays import Array
from terrablink.change.cues import features, spaces
from terrablink.imagery.grid import Grid
from terrablink.learning.tables import nearest_rows
from terrablink.learning.ward import ward_tree
from terrablink.project.storage.placing import peaks_px
from terrablink.project.storage.rows import Detection, StoredCue, features_of
from terrablink.project.storage.store import Store, Tree

_CROWDING_PX = 10.0
_CROWDING_NEIGHBOURS = 12
_NOWHERE_PX = -1e6


def _crowding(cues: Sequence[StoredCue], grid: Grid) -> Array:
    """From 0 to 1: how close a stronger cue lies. Often it is another part of the same site."""
    scores = np.array([cue.score for cue in cues])
    places = np.nan_to_num(peaks_px(cues, grid), nan=_NOWHERE_PX)
    distances, near = nearest_rows(places, _CROWDING_NEIGHBOURS)
    closeness = np.exp(-0.5 * (distances / _CROWDING_PX) ** 2)
    return np.where(scores[near] > scores[:, None], closeness, 0).max(axis=1)


def store_related(store: Store, cues: Sequence[StoredCue], detection: Detection) -> None:
    """Make these the store's cues, with their rarity and crowding filled in. Their tree grows meanwhile."""
    if not cues:
        store.replace_cues([], lambda: Tree(np.zeros(0, int), np.zeros(0)))
        return
    measured = features_of(cues, detection.layout).conformed(features.usable(detection.layout))
    with threadpool_limits(1), ThreadPoolExecutor(1) as beside:
        tree = beside.submit(lambda: Tree(*ward_tree(spaces.Spaces.of(measured).grouping)))
        # In a series, cloud that no mask caught is rare too. What did not last is not promoted for that.
        rarities = spaces.rarity(measured) * np.array([cue.weight for cue in cues]) ** 2
        columns = zip(cues, rarities.tolist(), _crowding(cues, detection.survey.grid).tolist(), strict=True)
        filled = [cue._replace(rarity=rarity, crowding=crowding) for cue, rarity, crowding in columns]
        store.replace_cues(filled, tree.result)
