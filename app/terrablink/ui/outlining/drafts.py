"""The outline in the making, and what each click makes of it. It runs on a worker, and knows no widget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from terrablink.embeddings.model import TOKEN_PX
from terrablink.embeddings.segmenter import ColRow, Mask, Prompt
from terrablink.imagery import polygons
from terrablink.imagery.grid import Box
from terrablink.mapping.objects.squaring import clean_outline
from terrablink.ui.outlining.encodings import PARAMS as SCALE_PARAMS
from terrablink.ui.outlining.encodings import Encodings, Place


@dataclass(frozen=True)
class GuessParams:
    """A guess's merit is the model's own score, with these added."""

    stability: float = 0.5
    """For the share of a mask that does not depend on the threshold."""
    compactness: float = 0.5
    """For the share that it fills of the smallest rectangle round it."""
    likely_date: float = 0.15
    """For each reason to expect the thing on its date."""
    open_ground: float = -1.0
    """For a mask that runs out of its window along more than `open_share` of the edge."""
    open_share: float = 0.1
    oversize: float = -0.15
    """For each doubling of its width beyond what the zoom suits. The ground that a thing stood on is larger than it."""
    unusual_size: float = -0.1
    """For each factor of two between its width and that of the last outlines, up to `max_unusual`."""
    max_unusual: float = 2
    windows: tuple[float, ...] = (0.25, 0.5)
    """The sides of those that are always tried, as shares of a tile's. A small one suits a small thing best."""
    max_halvings: int = 3
    """Of the zoom, for a thing that runs out of its tile."""
    min_hole: float = 0.05
    """As a share of the outline's area. Smaller ones are chimneys and skylights."""
    max_gap: float = 0.75
    """Between two parts of one thing, in cells of a mask."""
    min_whole: float = 0.6
    """The share of the usual area from which an outline is taken for a whole thing."""


PARAMS = GuessParams()

_OUTSIDE_LOGIT = -4.0


class Click(NamedTuple):
    """A click on the ground."""

    place: Place
    likely_dates: tuple[int, ...] = ()
    """The date under the cursor, if only one shows there, and that of the last outline that was kept."""
    usual_size_px: float | None = None
    """The root of the usual area of the outlines that were kept."""
    denies: bool = False
    joins: bool = False
    """Whether it is to be added even if it lies apart."""

    @property
    def col_row(self) -> ColRow:
        col, row = self.place.pixel.tolist()
        return col, row


@dataclass(frozen=True, eq=False)
class Guess:
    """The part of a mask that holds a click."""

    mask: Mask
    place: Place
    """With only the date that it was seen on."""
    merit: float
    is_cut: bool
    """Whether it runs out of the window in which the model looked."""

    @cached_property
    def ground(self) -> shapely.Geometry:
        return _tidy(self.mask.trace(), self.place)


@dataclass(frozen=True, eq=False)
class Draft:
    """An outline that has not been kept yet, in the grid's pixels."""

    click: Click
    """The one that began it."""
    guess: Guess
    ground: shapely.Geometry
    others: tuple[Guess, ...] = ()
    """What else that click may have meant, best first. There are none once a click has corrected it."""
    inside: tuple[ColRow, ...] = ()
    outside: tuple[ColRow, ...] = ()

    @cached_property
    def shape(self) -> shapely.Geometry:
        """Each part is squared, if that fits it."""
        parts = [clean_outline(part) for part in shapely.get_parts(self.ground)]
        cleaned = _tidy(shapely.union_all(parts), self.click.place)
        return cleaned if cleaned.area else self.ground

    @property
    def date(self) -> int:
        return self.guess.place.dates[0]


def answer_click(encodings: Encodings, draft: Draft | None, click: Click) -> Draft | None:
    """The draft as a click corrects it, or a new one if the click is on another thing. None if it changes nothing."""
    with encodings.segmenter.limit_threads(1):  # more would wait on each other while a tile is being encoded
        if draft and shapely.contains_xy(draft.shape, *click.col_row):
            return _take_away(encodings, draft, click) if click.denies else _take_next_guess(encodings, draft)
        if click.denies or not (guesses := _make_guesses(encodings, click)):
            return None
        best, *others = guesses
        if draft and (click.joins or _is_part_of(draft, best, click.usual_size_px)):
            return _add(encodings, draft, click, guesses)
        return Draft(click, best, best.ground, tuple(others), (click.col_row,))


# A first click


def _make_guesses(encodings: Encodings, click: Click) -> list[Guess]:
    """On both dates, best first. The best is whole, if any scale holds it."""
    *narrow, widest = PARAMS.windows
    guesses = [guess for side in narrow for guess in _look(encodings, click, click.place, side) if not guess.is_cut]
    guesses += _look(encodings, click, click.place, widest)
    guesses.sort(key=lambda guess: -guess.merit)
    return list(dropwhile(lambda guess: not guess.ground, _complete_first(encodings, click, guesses)))


def _complete_first(encodings: Encodings, click: Click, guesses: list[Guess]) -> list[Guess]:
    """While the first guess is cut, look wider on its date: at the whole tile, and then at ever coarser ones."""
    for _ in range(PARAMS.max_halvings + 1):
        if not (guesses and (first := guesses[0]).is_cut):
            break
        place = first.place
        if first.mask.box.shape[0] * place.zoom >= encodings.segmenter.side_px:
            if place.zoom <= SCALE_PARAMS.min_zoom:
                break
            place = place._replace(zoom=place.zoom / 2)
        kept = [guess for guess in guesses if not (guess.is_cut and guess.place.dates == place.dates)]
        guesses = sorted([*kept, *_look(encodings, click, place, 1)], key=lambda guess: -guess.merit)
    return guesses


def _look(encodings: Encodings, click: Click, place: Place, window: float) -> Iterator[Guess]:
    """`window` is a share of a tile's side."""
    segmenter = encodings.segmenter
    tokens = round(window * segmenter.side_px / TOKEN_PX)
    for tile in encodings.find_tiles(place):
        [masks] = segmenter.segment(encodings.get(tile), [Prompt([click.col_row])], window_tokens=tokens)
        for mask in masks:
            if part := _keep_part_at(mask, click.col_row):
                edge_share, is_cut = _measure_edges(part, place.imagery.box)
                merit = _rate_shape(mask, part) + _rate_size(part, click)
                merit += PARAMS.likely_date * click.likely_dates.count(tile.date)
                merit += PARAMS.open_ground * (edge_share > PARAMS.open_share)
                yield Guess(part, place._replace(dates=(tile.date,)), merit, is_cut)


def _keep_part_at(mask: Mask, col_row: ColRow) -> Mask | None:
    """None if the mask does not hold the place."""
    _, parts = cv2.connectedComponents((mask.logits > 0).view(np.uint8), connectivity=4)
    col, row = (np.subtract(col_row, mask.box.bounds[:2]) // mask.cell_px).astype(int)
    if not (0 <= row < parts.shape[0] and 0 <= col < parts.shape[1] and parts[row, col]):
        return None
    is_other = (parts > 0) & (parts != parts[row, col])
    return mask._replace(logits=np.where(is_other, np.float32(_OUTSIDE_LOGIT), mask.logits))


def _rate_shape(mask: Mask, part: Mask) -> float:
    stability = np.count_nonzero(mask.logits > 1) / np.count_nonzero(mask.logits > -1)
    cells = cv2.findNonZero((part.logits > 0).view(np.uint8))
    _, (length, width), _ = cv2.minAreaRect(cells)
    compactness = len(cells) / ((length + 1) * (width + 1))
    return float(mask.score + PARAMS.stability * stability + PARAMS.compactness * compactness)


def _rate_size(mask: Mask, click: Click) -> float:
    size_px = math.sqrt(mask.area_px)
    oversize = max(math.log2(size_px * click.place.zoom / SCALE_PARAMS.sizes_px[1]), 0)
    unusual = abs(math.log2(size_px / (click.usual_size_px or size_px)))
    return PARAMS.oversize * oversize + PARAMS.unusual_size * min(unusual, PARAMS.max_unusual)


def _measure_edges(mask: Mask, grid_box: Box) -> tuple[float, bool]:
    """The share of its window's edge that a mask lies on, and whether that cuts it. The scene's own edge does not."""
    box = mask.box
    rows, cols = (int(side / mask.cell_px) for side in box.intersect(grid_box).shape)
    on = mask.logits[: max(rows, 1), : max(cols, 1)] > 0
    shares = np.array([edge.mean() for edge in (on[0], on[:, 0], on[-1], on[:, -1])])
    are_inner = [box.top > 0, box.left > 0, box.bottom < grid_box.bottom, box.right < grid_box.right]
    return float(shares.mean()), bool(shares[are_inner].any())


# Further clicks


def _is_part_of(draft: Draft, guess: Guess, usual_size_px: float | None) -> bool:
    """Whether they touch. Two that each have the usual size are neighbours, as in a terrace, even so."""
    if not shapely.dwithin(guess.ground, draft.ground, _measure_gap_px(draft)):
        return False
    smaller_px = min(draft.ground.area, (guess.ground - draft.ground).area)
    return not usual_size_px or smaller_px < PARAMS.min_whole * usual_size_px**2


def _take_next_guess(encodings: Encodings, draft: Draft) -> Draft | None:
    """The next that looks different. The present one goes to the end, so that clicks go round."""
    solid = (guess for guess in draft.others if guess.ground)
    different = [guess for guess in solid if not polygons.is_nearly_same(guess.ground, draft.ground)]
    if not different:
        return None
    first, *others = different
    first = next((whole for whole in _complete_first(encodings, draft.click, [first]) if whole.ground), first)
    return replace(draft, guess=first, ground=first.ground, others=(*others, draft.guess))


def _add(encodings: Encodings, draft: Draft, click: Click, guesses: list[Guess]) -> Draft:
    """It never takes ground away."""
    draft = replace(draft, others=(), inside=(*draft.inside, click.col_row))
    added = _refine(encodings, draft)
    if not shapely.contains_xy(added, *click.col_row):
        added = next((guess for guess in guesses if guess.place.dates == (draft.date,)), guesses[0]).ground
    gap_px = _measure_gap_px(draft)
    joined = (draft.ground | added).buffer(gap_px, join_style="mitre").buffer(-gap_px, join_style="mitre")
    return replace(draft, ground=_tidy(_keep_clicked_parts(joined, draft) or joined, click.place))


def _take_away(encodings: Encodings, draft: Draft, click: Click) -> Draft | None:
    """It never adds ground. If the model holds on to the place, the smallest thing there is cut out."""
    inside = tuple(point for point in draft.inside if math.dist(point, click.col_row) > _measure_gap_px(draft))
    if not inside:
        return None
    draft = replace(draft, others=(), inside=inside, outside=(*draft.outside, click.col_row))
    place = draft.guess.place._replace(pixel=click.place.pixel)
    things = sorted(_look(encodings, click, place, PARAMS.windows[0]), key=lambda guess: guess.mask.area_px)
    nearest = shapely.voronoi_polygons(shapely.MultiPoint([click.col_row, *inside]), extend_to=draft.ground)
    cuts = [*(thing.ground for thing in things), *(cell for cell in nearest.geoms if _holds(cell, click.col_row))]
    gap_px = _measure_gap_px(draft)
    for left in [draft.ground & _refine(encodings, draft), *(draft.ground - cut for cut in cuts)]:
        solid = left.buffer(-gap_px, join_style="mitre").buffer(gap_px, join_style="mitre")  # without slivers
        if not _holds(solid, click.col_row) and (ground := _keep_clicked_parts(solid, draft)):
            return replace(draft, ground=ground)
    return None


def _refine(encodings: Encodings, draft: Draft) -> shapely.Geometry:
    """What the model makes of all the clicks together, in a window that holds them and the draft."""
    segmenter, guess = encodings.segmenter, draft.guess
    prompt = Prompt(draft.inside, draft.outside, earlier=guess.mask)
    [tile] = encodings.find_tiles(guess.place)
    encoding = encodings.get(tile)
    reach_px = abs(np.vstack([prompt.points, shapely.get_coordinates(draft.ground)]) - prompt.middle_px).max()
    tokens = max(guess.mask.box.shape[0], 3 * reach_px) / encoding.token_px
    [[mask]] = segmenter.segment(encoding, [prompt], window_tokens=math.ceil(tokens), several=False)
    return _tidy(mask.trace(), guess.place)


def _holds(shape: shapely.Geometry, col_row: ColRow) -> bool:
    return bool(shapely.intersects_xy(shape, *col_row))


def _measure_gap_px(draft: Draft) -> float:
    return PARAMS.max_gap * draft.guess.mask.cell_px


def _keep_clicked_parts(shape: shapely.Geometry, draft: Draft) -> shapely.Geometry:
    clicked = shapely.MultiPoint(draft.inside)
    return shapely.union_all([part for part in shapely.get_parts(shape) if part.area and part.intersects(clicked)])


def _tidy(shape: shapely.Geometry, place: Place) -> shapely.Geometry:
    """The polygons of a shape that lie on the grid, without their small holes."""
    shape &= shapely.box(*place.imagery.box.bounds)
    least_px = PARAMS.min_hole * shape.area
    parts = [
        shapely.Polygon(part.exterior, [ring for ring in part.interiors if shapely.Polygon(ring).area >= least_px])
        for part in shapely.get_parts(shape)
        if part.area
    ]
    return shapely.union_all(parts)
