"""One site's tiles: which squares and dates are worth having, and their images and masks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize

from terrablink.arrays import Array
from terrablink.export.dataset.annotations import Annotation, Standing
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.reader import Reader
from terrablink.mapping.map_tiles import NO_GROUP, MapTile
from terrablink.mapping.periods import is_clear_on
from terrablink.project import SiteMaps

NO_CHANGE, UNKNOWN = 0, 255

_NEAR_DATES = 12  # of a series, so many on each side of a change are tried for the clearest
_CLEAR_STEPS = 10  # dates whose clear shares round to the same tenth are as good, and the nearer is taken
_MIN_PART_PX = 0.5
_MIN_SEEN_SHARE = 0.5


class Tile(NamedTuple):
    """A square on two dates."""

    box: Box
    before: int
    after: int
    images: tuple[Pixels, Pixels]
    mask: Array
    objects: list[Annotation]
    hard_negatives: list[Annotation]
    """Both are cut to the square."""
    unconfirmed_px: int


def sort_into_squares(annotations: Sequence[Annotation], grid_box: Box, size_px: int) -> dict[Box, list[Annotation]]:
    """The squares in which an analyst has confirmed or rejected something, each with its part of every annotation."""
    by_square = defaultdict(list)
    for annotation in annotations:
        for square in Box.around(annotation.shape_px).intersect(grid_box).split_into_squares(size_px):
            part = shapely.intersection(annotation.shape_px, shapely.box(*square.intersect(grid_box).bounds))
            if part.area >= _MIN_PART_PX:
                by_square[square].append(annotation._replace(shape_px=part))
    judged = (square for square, parts in by_square.items() if any(one.standing != "in doubt" for one in parts))
    return {square: by_square[square] for square in sorted(judged)}


def cut_tiles(
    maps: SiteMaps, reader: Reader, square: Box, annotations: Sequence[Annotation], values: Mapping[str, int]
) -> Iterator[Tile]:
    """As few pairs of dates as show all that was judged in a square. `values` has each group's value in a mask."""
    mapped = maps.read(0, square)
    for before, after in _choose_dates(mapped, annotations, len(reader.times)):
        images = _read_all_bands(reader, before, square), _read_all_bands(reader, after, square)
        shown = [one for one in annotations if one.standing != "in doubt" and one.is_new_in(before, after)]
        doubted = [one for one in annotations if _is_in_doubt(one, before, after)]
        objects, rejected = _select(shown, "confirmed"), _select(shown, "rejected")

        is_rejected = _rasterize([(one.shape_px, 1) for one in rejected], square) == 1
        in_doubt = _rasterize([(one.shape_px, 1) for one in doubted], square) == 1
        largest_first = sorted(objects, key=lambda one: -one.shape_px.area)
        mask = _rasterize([(one.shape_px, values[one.group]) for one in largest_first], square)
        unconfirmed = (in_doubt | _mask_mapped_change(mapped, before, after)) & (mask == NO_CHANGE) & ~is_rejected
        # Suspected cloud hides the ground, unless it is the very thing that an analyst has rejected.
        is_clear = is_clear_on(mapped.clear_dates, before) & is_clear_on(mapped.clear_dates, after)
        seen = images[0].clear & images[1].clear & (is_clear | is_rejected)
        mask[unconfirmed | ~seen] = UNKNOWN

        objects, rejected = (_keep_seen(some, seen, square) for some in (objects, rejected))
        if objects or rejected:
            yield Tile(square, before, after, images, mask, objects, rejected, int((unconfirmed & seen).sum()))


def _is_in_doubt(annotation: Annotation, before: int, after: int) -> bool:
    """So is a confirmed object of which two dates show only a part, or its going."""
    is_truth = annotation.standing == "confirmed" and annotation.is_new_in(before, after)
    return annotation.standing != "rejected" and not is_truth and annotation.may_differ_in(before, after)


def _select(annotations: Sequence[Annotation], standing: Standing) -> list[Annotation]:
    return [one for one in annotations if one.standing == standing]


def _choose_dates(mapped: MapTile, annotations: Sequence[Annotation], date_count: int) -> list[tuple[int, int]]:
    """An object gets the clearest dates near its change. A rejected cue keeps its own, since it may be their haze."""

    def choose_clearest(nearest_first: range) -> int:
        def clearness(date: int) -> int:
            return round(_CLEAR_STEPS * float(is_clear_on(mapped.clear_dates, date).mean()))

        return max(nearest_first[:_NEAR_DATES], key=clearness)

    pairs: list[tuple[int, int]] = []
    for one in sorted(_select(annotations, "confirmed"), key=lambda one: (-one.whole_by, one.first)):
        if not any(one.is_new_in(*pair) for pair in pairs):
            present = range(one.whole_by, min(one.last + 1, date_count))
            pairs.append((choose_clearest(range(one.first - 1, -1, -1)), choose_clearest(present)))
    pairs += [(one.first - 1, one.whole_by) for one in _select(annotations, "rejected")]
    return sorted(set(pairs))


def _read_all_bands(reader: Reader, date: int, box: Box) -> Pixels:
    acquisition = reader.survey.acquisitions[date]
    return reader.read_bands(acquisition, range(len(acquisition.band_names)), box, screened=False)


def _mask_mapped_change(mapped: MapTile, before: int, after: int) -> Array:
    """Where an episode of any group is present on just one of two dates."""
    at_before, at_after = ((mapped.first <= date) & (date <= mapped.last) for date in (before, after))
    return np.asarray(((mapped.group != NO_GROUP) & (at_before != at_after)).any(axis=0))


def _rasterize(shapes: Sequence[tuple[shapely.Geometry, int]], box: Box) -> Array:
    blank = np.full(box.shape, NO_CHANGE, np.uint8)
    return rasterize(shapes, out=blank, transform=box.to_grid()) if shapes else blank


def _keep_seen(annotations: Sequence[Annotation], seen: Array, box: Box) -> list[Annotation]:
    def is_seen(annotation: Annotation) -> bool:
        around = Box.around(annotation.shape_px).intersect(box)
        inside = _rasterize([(annotation.shape_px, 1)], around) == 1
        return bool(seen[around.slices_in(box)][inside if inside.any() else ...].mean() >= _MIN_SEEN_SHARE)

    return list(annotations) if seen.all() else list(filter(is_seen, annotations))
