"""Which dates are radar, and how each is stored."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

import numpy as np
from msgspec.structs import replace

from terrablink.imagery import radar
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.grid import Box
from terrablink.imagery.radar import Radar
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import Shift

_WINDOWS_TRIED = 12
_FULL_ENOUGH = 0.9


def radars_of(
    stack: Stack, dates: Sequence[AcquisitionBands], strata: Sequence[Sequence[Box]], pool: Executor
) -> list[Radar | None]:
    """None for a date that is not radar."""
    middle_first = sorted((boxes[0] for boxes in strata), key=partial(_from_the_middle, stack.grid.box))
    found, medians = zip(*pool.map(partial(_recognised, stack, middle_first[:_WINDOWS_TRIED]), dates), strict=True)
    return radar.agreed(found, medians)


def _from_the_middle(whole: Box, box: Box) -> tuple[int, float]:
    """Whole windows come before those that the grid's edge cuts."""
    away = np.hypot(box.top + box.bottom - whole.bottom, box.left + box.right - whole.right)
    return -box.shape[0] * box.shape[1], float(away)


def _recognised(stack: Stack, boxes: Sequence[Box], date: AcquisitionBands) -> tuple[Radar | None, float]:
    """With its median value, or NaN where it cannot be radar. A shift would smooth the speckle, so none is made."""
    if not radar.may_be_radar(date.names):
        return None, np.nan
    unshifted, fullest = replace(date.acquisition, shift=Shift()), None
    for box in boxes:
        pixels = stack.read(unshifted, box, date.bands)
        if fullest is None or pixels.clear.sum() > fullest.clear.sum():
            fullest = pixels
        if fullest.clear.mean() >= _FULL_ENOUGH:
            break
    if fullest is None or not fullest.clear.any():
        return None, np.nan
    median = float(np.median(fullest.values[0][fullest.clear]))
    return radar.recognise_radar(fullest.values, fullest.clear, date.names), median
