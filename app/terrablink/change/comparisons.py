"""Which earlier dates a date is compared with, so that each place meets the last one that showed it clearly."""

from collections.abc import Sequence

import numpy as np

from terrablink.arrays import Array
from terrablink.change import pair_model, tiles
from terrablink.change.preparation import Dates
from terrablink.errors import Error
from terrablink.imagery.masks import NODATA

_MAX_COMPARISONS = 6
_RIM_PX = 2  # of an overview: what a shift leaves empty
_MIN_RIMMED_PX = 500  # on a smaller one the rim counts, and another fit costs little
_FARTHEST_BACK = 60
_NEGLIGIBLE_SHARE = 1e-3  # of the scene
_WORTHWHILE_SHARE = 0.1  # of the ground that is still uncompared


def target_for(dates: Dates, index: int, earlier: Sequence[int] | None = None) -> tiles.Target | None:
    """How to score a date, against those before it or some `earlier` ones. None if nothing can be compared with it."""
    if dates.radiometry(index) is None:
        return None
    if earlier is None:
        earlier = range(index - 1, max(index - _FARTHEST_BACK, 0) - 1, -1)
    fits = _on_the_ground(dates, index, earlier) or _under_suspected_cloud(dates, index, earlier)
    if not fits:
        return None
    comparisons, floors = zip(*fits, strict=True)
    to_overview = dates.whole_scene.unmade([dates.acquisitions[index], comparisons[0].before.date])
    return tiles.Target(dates.source(index), comparisons, floors[0], dates.area, to_overview)


def _may_touch_masks(dates: Dates) -> bool:
    """Two dates seen only in slivers are compared right up to their masks, if there is no other pair to be had."""
    return len(dates) <= _MAX_COMPARISONS


def _under_suspected_cloud(dates: Dates, index: int, earlier: Sequence[int]) -> list[pair_model.Fitted]:
    """Where suspected cloud leaves nothing to compare, it is compared as it is: suspicion deletes nothing."""
    for before in earlier:
        suspected = dates.clear_share(before) and (
            dates.source(index).suspected_cloud or dates.source(before).suspected_cloud
        )
        if suspected and (
            fitted := pair_model.fit_pair(dates, before, index, may_touch_masks=_may_touch_masks(dates), screened=False)
        ):
            return [fitted]
    return []


def _on_the_ground(dates: Dates, index: int, earlier: Sequence[int]) -> list[pair_model.Fitted]:
    if not dates.ground_share(index):
        return []
    fits: dict[int, pair_model.Fitted] = {}
    uncompared = None
    for before in earlier:
        if not dates.ground_share(before):
            continue
        if len(fits) == 1 and _shows_everything(dates, *fits):
            break
        if len(fits) > 1:  # a second is fitted whatever the sample shows, since that can miss a small cloud
            uncompared = _uncompared(dates, index, list(fits)) if uncompared is None else uncompared
            if len(fits) == _MAX_COMPARISONS or uncompared.mean() < _NEGLIGIBLE_SHARE:
                break
            if not _worth_comparing(_clear(dates, before), uncompared):
                continue
        if fitted := pair_model.fit_pair(dates, before, index, may_touch_masks=_may_touch_masks(dates)):
            fits[before], uncompared = fitted, None
    return list(fits.values())


def _shows_everything(dates: Dates, index: int) -> bool:
    """Asked only where the overview is at hand."""
    if dates.whole_scene.costly:
        return False
    state = dates.overview(index).state
    return min(state.shape) >= _MIN_RIMMED_PX and not state[_RIM_PX:-_RIM_PX, _RIM_PX:-_RIM_PX].any()


def _clear(dates: Dates, index: int) -> Array:
    """A flat mask over the sample."""
    source = dates.source(index)
    windows = dates.pool.map(lambda boxes: source.ground(dates.stack, boxes[0]).clear[::2, ::2], dates.strata)
    return np.concatenate([clear.ravel() for clear in windows])


def _uncompared(dates: Dates, index: int, earlier: Sequence[int]) -> Array:
    return _clear(dates, index) & ~np.any([_clear(dates, before) for before in earlier], axis=0)


def _worth_comparing(clear: Array, uncompared: Array) -> bool:
    least = max(_WORTHWHILE_SHARE * uncompared.sum(), _NEGLIGIBLE_SHARE * uncompared.size)
    return bool((uncompared & clear).sum() >= least)


def all_nodata(dates: Dates, index: int) -> bool:
    states = (dates.planes(index, boxes[0]).state for boxes in dates.strata)
    return dates.radiometry(index) is None and all((state == NODATA).all() for state in states)


def why_nothing_compares(dates: Dates) -> Error:
    acquisitions = dates.survey.acquisitions
    for index, acquisition in enumerate(acquisitions):
        if all_nodata(dates, index):
            return Error(f"{acquisition.name} has no valid pixel in the area. Give another image.")
        if dates.radiometry(index) is None:
            return Error(
                f"{acquisition.name} is all cloud, shadow or snow. Give a clearer date, or turn cloud masks off "
                "(--no-cloud-masks)."
            )
    return Error(
        f"{acquisitions[-1].name} shares too few clear pixels with {acquisitions[0].title} to compare. "
        "Give images that overlap more."
    )
