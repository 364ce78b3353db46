"""Measuring a cue whose place and outline are known, and framing those that are wider than a chip."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import tiles
from terrablink.change.cues import chips
from terrablink.change.cues.cue import GridCue, outlines_of
from terrablink.change.cues.extraction import describe
from terrablink.change.cues.pair_window import PairWindow
from terrablink.change.preparation import Dates
from terrablink.change.source import read_pair
from terrablink.errors import Error
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster.stack import chunk_size

_MIN_FRAME_PIXELS = 16  # of the overview; a frame with fewer is cut from the imagery itself


def window_around(dates: Dates, before: int, after: int, row: int, col: int) -> PairWindow:
    """Suspected cloud is left as it is."""
    if (radiometries := dates.radiometries(before, after)) is None:
        raise Error("One of these two dates shows no clear ground. Choose another pair of dates.")
    box = next(Box(row, col, row + 1, col + 1).cells(tiles.BLOCK_PX)).grown(tiles.HALO_PX)
    read = partial(read_pair, dates.stack, (dates.source(before), dates.source(after)), radiometries, screened=False)
    ids = dates.acquisitions[before].acquisition.id, dates.acquisitions[after].acquisition.id
    return PairWindow(read(box), radiometries, ids, box, dates.survey.grid.box, read)


def cue_at(dates: Dates, before: int, after: int, row: int, col: int, outline: shapely.Geometry) -> GridCue:
    """With a score of 0."""
    window = window_around(dates, before, after, row, col)
    rows, cols = np.array([row - window.box.top]), np.array([col - window.box.left])
    return describe(window, rows, cols, np.array([outline], object), np.zeros(1))[0]


def cut_chips_again(dates: Dates, cues: Sequence[GridCue]) -> None:
    """For cues that have grown, from before their first date to their last."""

    def cut(cue: GridCue) -> None:
        window = window_around(dates, *_chip_dates(dates, cue), cue.row, cue.col)
        rows, cols = np.array([cue.row - window.box.top]), np.array([cue.col - window.box.left])
        (cue.chips,), spans_px = chips.cut_chips(window, rows, cols, outlines_of([cue]))
        cue.chip_span_px = int(spans_px[0])

    for index in {index for cue in cues for index in _chip_dates(dates, cue)}:
        dates.radiometry(index)  # its first call may use the pool
    list(dates.pool.map(cut, sorted(cues, key=partial(_reading_order, dates))))


def _chip_dates(dates: Dates, cue: GridCue) -> tuple[int, int]:
    return dates.index_of[cue.before], dates.index_of[cue.until or cue.after]


def _reading_order(dates: Dates, cue: GridCue) -> tuple[int, ...]:
    """Cues that need the same chunks come together."""
    before, after = _chip_dates(dates, cue)
    side = chunk_size(dates.most_bands)
    return cue.row // side, cue.col // side, after, before


def common_bands(dates: Dates, indexes: tuple[int, int], x: Array, y: Array) -> tuple[Array, Array]:
    """The same bands of two dates' planes, if their names show that they differ in order or number."""
    first, second = (dates.acquisitions[index].names for index in indexes)
    shared = [name for name in first if name in second]
    if first == second or not shared or not all(map(dates.channels.matches_by_name, (first, second))):
        return x, y
    return x[[first.index(name) for name in shared]], y[[second.index(name) for name in shared]]


def frame_wide_cues(dates: Dates, cues: Sequence[GridCue]) -> None:
    """Give chips that show all of it to each cue whose outline is wider than those that it has."""
    acquisitions = chips.extents_for(outlines_of(cues), np.array([cue.chip_span_px for cue in cues]))
    for at in sorted(acquisitions, key=lambda at: _chip_dates(dates, cues[at])[::-1]):
        cue, acquisition = cues[at], acquisitions[at]
        before, after = _chip_dates(dates, cue)
        if radiometries := dates.radiometries(before, after):
            cue.chips = chips.framed_chips(
                [_square(dates, index, acquisition) for index in (before, after)], radiometries
            )
            cue.chip_span_px = acquisition.shape[0]


def _square(dates: Dates, index: int, acquisition: Box) -> Pixels:
    factor = dates.whole_scene.factor
    if acquisition.shape[0] < _MIN_FRAME_PIXELS * factor:
        acquisition_bands = dates.acquisitions[index]
        return dates.source(index).as_planes(
            dates.stack.read(acquisition_bands.acquisition, acquisition, acquisition_bands.bands)
        )
    top, left, side = acquisition.top // factor, acquisition.left // factor, acquisition.shape[0] // factor + 1
    coarse, overview = Box(top, left, top + side, left + side), dates.overview(index, screened=False)
    square = Pixels.nothing(len(overview.values), coarse.shape)
    square.paste(overview, dates.whole_scene.box, coarse)
    return square
