"""Every outline that a segmenting model sees in and near a map, with what each looks like on two dates.

The map's objects are sorted into overlapping windows, each of one picture. A thing lies whole in the window that holds
its middle furthest from an edge, or else gets a window of its own. A mask that an edge cuts is never used.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.embeddings.model import TOKEN_PX
from terrablink.embeddings.segmenter import Encoding, Mask, Prompt, Segmenter
from terrablink.imagery import polygons
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.mapping.objects.census import find_weighted_median
from terrablink.mapping.objects.records import TracedObject, list_shapes, measure_radii
from terrablink.progress import Progress, report_part

_STAGE = "Outlining objects with the model"
_STRIP_WINDOWS = 3
_PROMPTS_PER_STEP = 128  # between two chances to cancel


@dataclass(frozen=True)
class CandidateParams:
    """Lengths are in a picture's pixels."""

    thing_px: float = 34
    """The side that a group's typical object should have."""
    max_thing_px: float = 80
    """It is enlarged further, up to this side, where that takes no more pictures."""
    zooms: tuple[float, float] = (1 / 8, 8)
    spacing: float = 0.5
    reach: float = 1.5
    """Between the points that are prompted, and from the map to the furthest of them, in sides of a typical object."""
    view: float = 6
    """The side of what the model looks at round a point, in the same sides."""
    min_view_px: int = 192
    box_view: float = 1.5
    """The same round a box, in its longer sides."""
    margin_px: int = 96
    min_score: float = 0.4
    min_side_px: float = 8
    same_box: float = 0.85
    """Of masks whose boxes have this intersection over union, only the best scored is traced."""
    growth_px: float = 0.6
    """The model's masks of houses are usually a few hundredths smaller than their footprints."""


PARAMS = CandidateParams()


class PromptedWindow(NamedTuple):
    """The work on one box of two dates."""

    zoom: float
    box: Box
    dates: tuple[int, int]
    thing_px: float
    """The side of a typical object, on the grid."""
    points: Array
    """(points, 2) columns and rows to prompt at."""
    bounds: Array
    """(objects, 4) boxes to prompt with."""


class CandidateOutlines(NamedTuple):
    shapes: Array
    scores: Array
    """The model's own guess of each one's IoU with a thing."""
    boxed: Array
    """Whether it answers the box of a map's object, and so is not the model's unaided opinion."""
    seen_on: Array
    """The date that it was outlined on."""
    features: Array
    """(candidates, 2, channels): the encoder's mean features within it, before and after the change."""
    first: Array
    """The later of its window's dates."""

    def take(self, positions: Array) -> "CandidateOutlines":
        return CandidateOutlines(*(column[positions] for column in self))

    @classmethod
    def concatenate(cls, parts: Sequence["CandidateOutlines"]) -> "CandidateOutlines":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


# Planning


def measure_typical_side(shapes: Array) -> float:
    """Each counts by its side, so that neither many specks nor one hall decide.

    A map frays things, which makes them too narrow, and joins them, which makes them too large. So a side is taken
    between a shape's width and the root of its area.
    """
    sides_px = np.sqrt(2 * measure_radii(shapes) * np.sqrt(shapely.area(shapes)))
    return find_weighted_median(sides_px, sides_px)


def choose_zoom(thing_px: float, grid_box: Box, picture_px: int) -> float:
    """The power of two at which to outline things with this side."""
    suited = round(math.log2(PARAMS.thing_px / thing_px))
    free = math.floor(math.log2(min(PARAMS.max_thing_px / thing_px, picture_px / max(grid_box.shape))))
    return float(np.clip(2.0 ** max(suited, free), *PARAMS.zooms))


class _Tiling:
    """The windows of one zoom. They overlap by two margins or more, and there are as few as that allows."""

    def __init__(self, grid_box: Box, zoom: float, picture_px: int) -> None:
        self.grid_box, self.zoom, self._side_px = grid_box, zoom, round(picture_px / zoom)
        margin_px, self._align_px = min(PARAMS.margin_px, picture_px // 8) / zoom, max(round(1 / zoom), 1)
        self._starts = []
        for length_px in grid_box.shape[::-1]:
            spare_px = max(length_px - self._side_px, 0)
            starts = np.linspace(0, spare_px, 1 + math.ceil(spare_px / (self._side_px - 2 * margin_px)))
            self._starts.append(np.ceil(starts / self._align_px).astype(int) * self._align_px)

    def sort(self, col_row: Array) -> dict[Box, Array]:
        """By window, the positions of the places that are nearer to its middle than to any other's."""
        corners = np.empty(col_row.shape, int)
        for axis, starts in enumerate(self._starts):
            seams = (starts[:-1] + starts[1:] + self._side_px) / 2
            corners[:, axis] = starts[np.searchsorted(seams, col_row[:, axis])]
        corners, numbers, counts = np.unique(corners, axis=0, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(numbers, kind="stable"), np.cumsum(counts))
        return {self._place(*corner): some for corner, some in zip(corners.tolist(), members, strict=False)}

    def centre_on(self, col_row: Array) -> Box:
        """A window off the tiling."""
        steps = np.round((col_row - self._side_px / 2) / self._align_px).astype(int)
        return self._place(*(steps * self._align_px).tolist())

    def _place(self, left: int, top: int) -> Box:
        return Box(0, 0, self._side_px, self._side_px).move(left, top)


def plan_windows(
    objects: Sequence[TracedObject], wanted: Sequence[int], reader: Reader, picture_px: int
) -> list[PromptedWindow]:
    """Those that it takes to outline the objects at some positions. Neighbours come one after another.

    The other objects in those windows are prompted too, since they show what the group's things are like.
    """
    shapes = list_shapes(objects)
    groups, is_wanted = np.array([one.group for one in objects]), np.isin(np.arange(len(objects)), wanted)
    sides_px = {group: measure_typical_side(shapes[groups == group]) for group in np.unique(groups[is_wanted]).tolist()}
    alike, grid_box = defaultdict(list), reader.grid.box
    for at, one in enumerate(objects):
        if one.group in sides_px:
            alike[choose_zoom(sides_px[one.group], grid_box, picture_px), (one.before, one.first)].append(at)
    windows: list[PromptedWindow] = []
    for (zoom, dates), members in alike.items():
        if is_wanted[members].any():
            tiling, thing_px = _Tiling(grid_box, zoom, picture_px), min(sides_px[group] for group in groups[members])
            windows += _plan_alike(shapes[members], is_wanted[members], tiling, dates, thing_px)
    return sorted(windows, key=_rank_window)


def _rank_window(window: PromptedWindow) -> tuple[float, ...]:
    """Along one strip of rows after another, so that windows in a row make a compact block."""
    return window.zoom, window.box.top // (_STRIP_WINDOWS * window.box.shape[0]), window.box.left


def _plan_alike(
    shapes: Array, is_wanted: Array, tiling: _Tiling, dates: tuple[int, int], thing_px: float
) -> Iterator[PromptedWindow]:
    """Of objects that share a zoom and dates."""
    thing_px = float(np.clip(thing_px, PARAMS.thing_px / 2 / tiling.zoom, PARAMS.max_thing_px / tiling.zoom))
    points, is_point_wanted = _choose_points(shapes, is_wanted, thing_px, tiling.grid_box)
    bounds = shapely.bounds(shapes)
    middles = (bounds[:, :2] + bounds[:, 2:]) / 2
    points_in, objects_in, none = tiling.sort(points), tiling.sort(middles), np.empty(0, int)
    for box in points_in | objects_in:
        own_points, own = points_in.get(box, none), objects_in.get(box, none)
        is_whole = shapely.box(*box.bounds).buffer(1).covers(shapes[own])
        if is_point_wanted[own_points].any() or is_wanted[own].any():
            yield PromptedWindow(tiling.zoom, box, dates, thing_px, points[own_points], bounds[own[is_whole]])
        for at in own[~is_whole & is_wanted[own]]:
            centred = tiling.centre_on(middles[at])
            yield PromptedWindow(tiling.zoom, centred, dates, thing_px, points[none], bounds[[at]])


def _choose_points(shapes: Array, is_wanted: Array, thing_px: float, grid_box: Box) -> tuple[Array, Array]:
    """Those on and round some shapes, and whether each is near a wanted one."""
    reach_px = PARAMS.reach * thing_px
    around = shapely.bounds(shapes) + np.array([-1, -1, 1, 1]) * reach_px
    points = _lay_points(around, PARAMS.spacing * thing_px, grid_box)
    point_at, shape_at = shapely.STRtree(shapes).query(shapely.points(points), "dwithin", distance=reach_px)
    near = np.unique(point_at)
    return points[near], np.isin(near, point_at[is_wanted[shape_at]])


def _lay_points(bounds: Array, step_px: float, grid_box: Box) -> Array:
    """The points of one lattice that lie within any of some boxes."""
    cells = np.round(np.clip(bounds, 0, grid_box.bounds[2:] * 2) / step_px).astype(int)
    within = [np.mgrid[left:right, top:bottom].reshape(2, -1).T for left, top, right, bottom in cells.tolist()]
    return np.asarray((np.unique(np.concatenate(within), axis=0) + 0.5) * step_px)


# Prompting


def find_candidates(
    window: PromptedWindow, segmenter: Segmenter, reader: Reader, progress: Progress
) -> CandidateOutlines:
    """Both dates are prompted alike, since a thing that came shows on one and a thing that went on the other."""
    encodings, found = [], []
    for done, date in enumerate(window.dates):
        date_progress = report_part(progress, done, 2)
        date_progress(_STAGE, 0)
        encodings.append(segmenter.encode(reader, date, window.box, window.zoom))
        answers = _prompt(window, segmenter, encodings[-1], reader.grid.box, date_progress)
        found += [(mask, boxed, date) for boxed, masks in answers.items() for mask in _drop_duplicates(masks)]
    masks = [mask for mask, _, _ in found]
    candidates = CandidateOutlines(
        shapes=np.array([_trace(mask) for mask in masks], object),
        scores=np.array([mask.score for mask in masks]),
        boxed=np.array([boxed for _, boxed, _ in found], bool),
        seen_on=np.array([date for _, _, date in found], int),
        features=np.stack([_pool_features(masks, encoding) for encoding in encodings], axis=1),
        first=np.full(len(masks), window.dates[1]),
    )
    return candidates.take(np.flatnonzero(shapely.area(candidates.shapes)))


def _prompt(
    window: PromptedWindow, segmenter: Segmenter, encoding: Encoding, grid_box: Box, progress: Progress
) -> dict[bool, list[Mask]]:
    """The masks that are worth keeping, by whether they answer a box."""
    answers: dict[bool, list[Mask]] = {False: [], True: []}
    batches = list(_batch_prompts(window, segmenter.side_px // TOKEN_PX))
    for done, (prompts, view_tokens) in enumerate(batches):
        progress(_STAGE, done / len(batches))
        masks = chain.from_iterable(segmenter.segment(encoding, prompts, window_tokens=view_tokens))
        answers[bool(prompts[0].bounds)] += filter(None, (_isolate(mask, grid_box, window.zoom) for mask in masks))
    return answers


def _batch_prompts(window: PromptedWindow, max_tokens: int) -> Iterator[tuple[list[Prompt], int]]:
    """Prompts of one kind, with the side of the view that they need."""
    view_px = max(PARAMS.view * window.thing_px * window.zoom, PARAMS.min_view_px)
    min_view = min(math.ceil(view_px / TOKEN_PX), max_tokens)
    points = [Prompt(inside=[(col, row)]) for col, row in window.points.tolist()]
    for start in range(0, len(points), _PROMPTS_PER_STEP):
        yield points[start : start + _PROMPTS_PER_STEP], min_view
    sides_px = (window.bounds[:, 2:] - window.bounds[:, :2]).max(axis=1) * window.zoom
    views = np.clip(np.ceil(sides_px * PARAMS.box_view / TOKEN_PX), min_view, max_tokens).astype(int)
    for view in np.unique(views).tolist():
        yield [Prompt(bounds=tuple(bounds)) for bounds in window.bounds[views == view].tolist()], view


def _isolate(mask: Mask, grid_box: Box, zoom: float) -> Mask | None:
    """A mask's largest part. None if it is poor, tiny, or cut by the edge of its view."""
    if mask.score < PARAMS.min_score:
        return None
    count, parts, stats, _ = cv2.connectedComponentsWithStats((mask.logits > 0).view(np.uint8), connectivity=4)
    if count < 2:
        return None
    largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    left, top, width, height, cell_count = stats[largest].tolist()
    is_at_edge = np.equal((top, left, top + height, left + width), (0, 0, *parts.shape))
    is_inner_edge = np.subtract(mask.box, grid_box) * (1, 1, -1, -1) > 0
    if (is_at_edge & is_inner_edge).any() or math.sqrt(cell_count) * mask.cell_px * zoom < PARAMS.min_side_px:
        return None
    return mask._replace(logits=np.where(parts == largest, mask.logits, -abs(mask.logits)))


def _find_bounds(mask: Mask) -> Array:
    """Its left, top, width and height on the grid."""
    in_view = np.array(cv2.boundingRect((mask.logits > 0).view(np.uint8))) * mask.cell_px
    return in_view + np.array([mask.box.left, mask.box.top, 0, 0])


def _drop_duplicates(masks: list[Mask]) -> list[Mask]:
    boxes, scores = [_find_bounds(mask).tolist() for mask in masks], [mask.score for mask in masks]
    return [masks[at] for at in cv2.dnn.NMSBoxes(boxes, scores, 0, PARAMS.same_box)]


def _trace(mask: Mask) -> shapely.Polygon:
    """Without holes, to a pixel of the picture, which is a quarter of a logit."""
    step_px = mask.cell_px / 4
    left, top, width, height = np.round(_find_bounds(mask) / step_px).astype(int).tolist()
    cells = Box(top, left, top + height, left + width).grow(2)
    traced = polygons.trace_mask(mask.rasterise(cells, step_px), (cells.left, cells.top))
    filled = shapely.Polygon(max(shapely.get_parts(traced), key=shapely.area, default=shapely.Polygon()).exterior)
    grown = filled.simplify(1.5).buffer(PARAMS.growth_px, join_style="mitre", mitre_limit=2)
    return shapely.transform(grown, lambda points: points * step_px)


def _pool_features(masks: Sequence[Mask], encoding: Encoding) -> Array:
    features = encoding.output.read_features().transpose(1, 2, 0).copy()
    pooled = np.empty((len(masks), features.shape[2]), np.float16)
    for at, mask in enumerate(masks):
        top, left, bottom, right = mask.box.move(-encoding.box.left, -encoding.box.top).coarsen(encoding.token_px)
        shares = cv2.resize(np.float32(mask.logits > 0), (right - left, bottom - top), interpolation=cv2.INTER_AREA)
        rows, cols = np.nonzero(shares)
        pooled[at] = np.average(features[rows + top, cols + left], axis=0, weights=shares[rows, cols])
    return pooled
