"""Measuring a cue whose place and outline are known, and cutting chips for one that has outgrown its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.change import tiles
from terrablink.change.cues import chips
from terrablink.change.cues.cue import GridCue, parse_outlines
from terrablink.change.cues.extraction import describe_cues
from terrablink.change.cues.pair_window import PairWindow
from terrablink.change.preparation import Dates, PreparedDate
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster.stack import chunk_size
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress

_MIN_OVERVIEW_EXTENT_PX = 16  # a chip that spans fewer of the overview's pixels is cut from the imagery itself
_MEASURED_TILE_PX = 512
_CLOSE_UP_MARGIN, _MIN_CLOSE_UP_PX = 1.25, 20


class DatedOutline(NamedTuple):
    """A polygon that lies at least partly on the grid, in its pixels, with the numbers of some dates."""

    shape_px: shapely.Geometry
    before: int
    after: int
    last: int | None = None
    """The last date that shows it, if it is known to have gone."""


def make_blank_cues(outlines: Sequence[DatedOutline], survey: Survey) -> list[GridCue]:
    """Cues with no features or chips. Each has its peak in the middle of its part of the grid."""
    shapes = np.array([outline.shape_px for outline in outlines], object)
    on_the_grid = shapely.intersection(shapes, shapely.box(*survey.grid.box.bounds))
    middles = shapely.centroid(on_the_grid)
    peaks = np.where(shapely.intersects(on_the_grid, middles), middles, shapely.point_on_surface(on_the_grid))
    col_row = np.minimum(shapely.get_coordinates(peaks).astype(int), (survey.grid.width - 1, survey.grid.height - 1))
    ids = [acquisition.id for acquisition in survey.acquisitions]
    return [
        GridCue(
            ids[outline.before],
            ids[outline.after],
            row,
            col,
            pair_score=0.0,
            outline=wkb,
            features=b"",
            chips=b"",
            chip_span_px=0,
            until="" if outline.last is None else ids[outline.last],
            lasted=None if outline.last is None else False,
        )
        for outline, (col, row), wkb in zip(outlines, col_row.tolist(), shapely.to_wkb(shapes), strict=True)
    ]


def measure_outlines(
    dates: Dates, outlines: Sequence[DatedOutline], progress: Progress, *, close_up: bool = False
) -> list[GridCue]:
    """A cue for each, in order, measured like a detected one but with a score of 0. Neighbours share one reading.

    With `close_up`, the chips show little more than the outline.
    """
    cues = make_blank_cues(outlines, dates.survey)
    numbers = sorted({date for outline in outlines for date in (outline.before, outline.after, outline.last or 0)})
    prepared = {number: dates.prepare(number) for number in numbers}
    by_tile: dict[tuple[int, ...], list[GridCue]] = defaultdict(list)
    for cue, outline in zip(cues, outlines, strict=True):
        by_tile[cue.row // _MEASURED_TILE_PX, cue.col // _MEASURED_TILE_PX, outline.before, outline.after].append(cue)

    def measure_tile(key: tuple[int, ...]) -> None:
        near, (before, after) = by_tile[key], key[-2:]
        rows, cols = np.array([(cue.row, cue.col) for cue in near]).T
        core = Box(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
        window = read_window(dates.reader, prepared[before], prepared[after], core)
        rows, cols = rows - window.box.top, cols - window.box.left
        measured = describe_cues(window, rows, cols, parse_outlines(near), np.zeros(len(near)))
        for cue, own in zip(near, measured, strict=True):
            cue.features, cue.chips, cue.chip_span_px = own.features, own.chips, own.chip_span_px
        if close_up:
            _frame_closely(window, near)

    for done, _ in enumerate(dates.pool.map(measure_tile, sorted(by_tile)), 1):
        progress("Measuring the outlines", done / len(by_tile))
    frame_wide_cues(dates.reader, cues, prepared.values())
    return cues


def _frame_closely(window: PairWindow, cues: Sequence[GridCue]) -> None:
    """New chips for those whose frames lie within the window."""
    observed = [Pixels(one.values, np.where(window.on_the_grid, one.state, NODATA)) for one in window.pair.observed]
    for cue, (left, top, right, bottom) in zip(cues, shapely.bounds(parse_outlines(cues)).tolist(), strict=True):
        reach_px = max(round(_CLOSE_UP_MARGIN * max(right - left, bottom - top) / 2), _MIN_CLOSE_UP_PX // 2)
        frame = Box.of_pixel(int((top + bottom) / 2), int((left + right) / 2)).grow(reach_px)
        if frame.intersect(window.box) == frame:
            squares = [pixels.crop(*frame.slices_in(window.box)) for pixels in observed]
            cue.chips, cue.chip_span_px = chips.draw_wide_chips(squares, window.dates), frame.shape[0]


def read_window(reader: Reader, before: PreparedDate, after: PreparedDate, core: Box) -> PairWindow:
    """A pair of dates in a box and as far around it as a tile would see. Suspected cloud is left as it is."""
    top, left = (edge - edge % tiles.BLOCK_PX for edge in (core.top, core.left))
    box = tiles.add_halo(Box(top, left, core.bottom, core.right))
    pair = tiles.read_pair(reader, before, after, box, screened=False)
    return tiles.make_window(reader, before, after, box, pair, screened=False)


def measure_cue(
    reader: Reader, before: PreparedDate, after: PreparedDate, row: int, col: int, outline: shapely.Geometry
) -> GridCue:
    """With its features and chips, and a score of 0."""
    window = read_window(reader, before, after, Box.of_pixel(row, col))
    rows, cols = np.array([row - window.box.top]), np.array([col - window.box.left])
    return describe_cues(window, rows, cols, np.array([outline], object), np.zeros(1))[0]


def recut_chips(dates: Dates, cues: Sequence[GridCue]) -> None:
    """Give cues that have grown over several dates chips from before their first date to their last."""
    ids = sorted({one for cue in cues for one in _chip_ids(cue)}, key=dates.index_of.__getitem__)
    prepared = {one: dates.prepare(dates.index_of[one]) for one in ids}
    chunk_px = chunk_size(dates.reader.band_count)

    def reading_order(cue: GridCue) -> tuple[int, ...]:
        """Cues that need the same chunks come together."""
        before, after = (prepared[one].index for one in _chip_ids(cue))
        return cue.row // chunk_px, cue.col // chunk_px, after, before

    def cut(cue: GridCue) -> None:
        before, after = (prepared[one] for one in _chip_ids(cue))
        window = read_window(dates.reader, before, after, Box.of_pixel(cue.row, cue.col))
        rows, cols = np.array([cue.row - window.box.top]), np.array([cue.col - window.box.left])
        (cue.chips,), spans_px = chips.cut_chips(window, rows, cols, parse_outlines([cue]))
        cue.chip_span_px = int(spans_px[0])

    list(dates.pool.map(cut, sorted(cues, key=reading_order)))
    frame_wide_cues(dates.reader, cues, prepared.values())


def frame_wide_cues(reader: Reader, cues: Sequence[GridCue], their_dates: Iterable[PreparedDate]) -> None:
    """Give each cue whose outline is wider than its chips new ones that show all of it."""
    prepared = {date.id: date for date in their_dates}
    extents = chips.find_wide_extents(
        parse_outlines(cues), np.array([cue.chip_span_px for cue in cues]), reader.grid.box
    )
    pairs = {at: [prepared[one] for one in _chip_ids(cues[at])] for at in extents}
    for at in sorted(extents, key=lambda at: [date.index for date in reversed(pairs[at])]):  # few overviews are kept
        (before, after), extent = pairs[at], extents[at]
        if before.radiometry and after.radiometry:
            squares = [_read_square(reader, date, extent) for date in (before, after)]
            cues[at].chips = chips.draw_wide_chips(squares, (before.radiometry, after.radiometry))
            cues[at].chip_span_px = extent.shape[0]


def _chip_ids(cue: GridCue) -> tuple[str, str]:
    return cue.before, cue.until or cue.after


def _read_square(reader: Reader, date: PreparedDate, extent: Box) -> Pixels:
    factor = reader.overview_factor
    if extent.shape[0] < _MIN_OVERVIEW_EXTENT_PX * factor:
        return reader.read(date, extent, screened=False)
    top, left, side = extent.top // factor, extent.left // factor, extent.shape[0] // factor + 1
    coarse, overview = Box(top, left, top + side, left + side), reader.read_overview(date, screened=False)
    square = Pixels.nodata(len(overview.values), coarse.shape)
    square.paste(overview, reader.overview_box, coarse)
    return square
