"""A vector file as a layer: its features placed on each site, found under a click, and painted on tiles."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle, pairwise, repeat
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.formats.text import parse_colour
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.imagery.own_features import FieldValue, OwnFeatures, read_own_features
from terrablink.view.quadtree import FINEST_LEVEL, SIDE, Tile
from terrablink.view.terrain import measure_margin_px

COLOURS = {
    "#ffd84d": "Yellow",
    "#4ee6e6": "Cyan",
    "#ff7ab8": "Pink",
    "#9dff6b": "Green",
    "#ff9a4d": "Orange",
    "#b79cff": "Violet",
    "#ffffff": "White",
    "#ff5d5d": "Red",
    "#6bb6ff": "Blue",
    "#c9b58a": "Sand",
}
"""Bright, since they lie on imagery."""


@dataclass(frozen=True)
class VectorParams:
    """Lengths are in texels, which are about as large as the screen's pixels."""

    point_radius: float = 3.5
    smallest_outline: float = 2
    """A smaller shape is drawn as a dot."""
    tolerance: float = 0.25
    """Of simplifying."""
    rim_opacity: float = 0.5
    """A dark rim makes a line show on any ground."""
    fill_opacity: float = 0.35
    max_categories: int = 24
    """A field with more values is not offered to colour by."""
    placed_sites: int = 6


PARAMS = VectorParams()

_FRACTION_BITS = 4  # OpenCV draws at fixed-point positions


class FoundFeature(NamedTuple):
    position: int
    """In the file."""
    shape_px: shapely.Geometry
    is_on_outline: bool


class PlacedShapes:
    """A file's features on one site's grid, in its pixels."""

    def __init__(self, features: OwnFeatures, grid: Grid) -> None:
        placed = features.place(grid, measure_margin_px(grid))
        self.positions = placed.positions
        """Of each shape, among the file's features."""
        self.shapes = placed.shapes_px
        self.bounds = shapely.bounds(self.shapes)
        self.sizes_px = (self.bounds[:, 2:] - self.bounds[:, :2]).max(axis=1)
        shuffled = np.random.default_rng(0).permutation(len(self.shapes))
        self.ranks = np.argsort(np.lexsort([shuffled, -self.sizes_px]))
        """From 0 for the largest. Among equals they are shuffled, so that the first few are spread out."""
        self.dimensions = shapely.get_dimensions(self.shapes)
        self.middles = find_middles(self.shapes)
        self.index = shapely.STRtree(self.shapes)

    def find_at(self, pixel: Array, reach_px: float) -> FoundFeature | None:
        """The one whose outline is nearest, if any is within reach. Otherwise the smallest that holds the place."""
        point = shapely.Point(pixel)
        if not len(near := self.index.query(point, "dwithin", reach_px)):
            return None
        distances = shapely.distance(_to_outlines(self.shapes[near]), point)
        is_on_outline = bool(distances.min() <= reach_px)
        best = near[np.argmin(distances if is_on_outline else self.sizes_px[near])]
        return FoundFeature(int(self.positions[best]), self.shapes[best], is_on_outline)


def find_middles(shapes: Array) -> Array:
    """(shapes, 2) points for labels: inside each polygon, and half way along each line."""
    middles = shapely.point_on_surface(shapes)
    is_line = shapely.get_type_id(shapes) == shapely.GeometryType.LINESTRING
    middles[is_line] = shapely.line_interpolate_point(shapes[is_line], 0.5, normalized=True)
    return shapely.bounds(middles)[:, :2]


def _to_outlines(shapes: Array) -> Array:
    is_area = np.isin(shapely.get_type_id(shapes), (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON))
    outlines = shapes.copy()
    outlines[is_area] = shapely.boundary(shapes[is_area])
    return outlines


class VectorFile:
    """One layer of a file, in memory. For any thread."""

    def __init__(self, path: Path, grids: Mapping[str, Grid], layer: str | None = None) -> None:
        self.features = read_own_features(path, grids, layer)
        self.styled_field, self._styled_colours = vectors.read_category_colours(path, layer)
        """The field by which the file's own style colours it, if any."""
        self._placed: Cache[PlacedShapes] = Cache.counting(PARAMS.placed_sites)
        self.dimension = int(shapely.get_dimensions(self.features.shapes).max())
        """2 if it has any polygon, else 1 if it has any line."""
        self._texts = {
            field: np.array([format_value(row.get(field)) for row in self.features.rows], object)
            for field in self.features.fields
        }
        counts = {field: Counter(self.list_texts(field)) for field in self.features.fields}
        self._categories = {
            field: [text for text, _ in count.most_common() if text]
            for field, count in counts.items()
            if 1 < len(count) <= PARAMS.max_categories or field == self.styled_field
        }

    @property
    def category_fields(self) -> list[str]:
        return list(self._categories)

    def list_texts(self, field: str) -> Array:
        """Each feature's value, which is empty if there is no such field."""
        return self._texts[field] if field in self._texts else np.full(len(self.features.rows), "", object)

    def choose_colours(self, field: str) -> dict[str, str]:
        """A colour for each value of a field. Empty if it is not among `category_fields`."""
        chosen = dict(zip(self._categories.get(field, ()), cycle(COLOURS), strict=False))
        styled = self._styled_colours if field == self.styled_field else {}
        return {text: styled.get(text, chosen[text]) for text in sorted(chosen)}

    def place(self, grid: Grid) -> PlacedShapes:
        """The first call for a site may take seconds."""
        return self._placed.get(grid, partial(PlacedShapes, self.features, grid))

    def get_placed(self, grid: Grid) -> PlacedShapes | None:
        """None until it has been placed on that site."""
        return self._placed.peek(grid)


def format_value(value: FieldValue) -> str:
    return f"{value:.10g}" if isinstance(value, float) else vectors.to_name(value)


@dataclass(frozen=True)
class VectorTiles:
    """Paints a file's features in one style."""

    file: VectorFile
    colour: str
    colour_field: str = ""
    """With one, `colour` is only for the features that have no value there."""
    is_filled: bool = False

    has_lines = True

    @cached_property
    def _palette(self) -> tuple[list[str], Array]:
        """The colours in use, and each feature's number among them."""
        by_text = self.file.choose_colours(self.colour_field)
        numbers = {text: number for number, text in enumerate(by_text, 1)}
        texts = self.file.list_texts(self.colour_field)
        return [self.colour, *by_text.values()], np.fromiter(map(numbers.get, texts, repeat(0)), int)

    def get_colour(self, position: int) -> str:
        colours, numbers = self._palette
        return colours[numbers[position]]

    def find_finest_level(self, grid: Grid) -> int:
        return FINEST_LEVEL

    def paint(self, grid: Grid, tile: Tile, density: float) -> Array | None:
        placed = self.file.place(grid)
        sheet = _Sheet(tile, density)
        near = placed.index.query(shapely.box(*sheet.window_px))
        if not len(near):
            return None
        colours, numbers = self._palette
        numbers = numbers[placed.positions[near]]
        for number in np.unique(numbers):
            sheet.draw(placed, near[numbers == number], colours[number], is_filled=self.is_filled)
        return sheet.finish()


class _Sheet:
    """A tile that is being drawn, with a margin for the shapes that reach in from its neighbours."""

    def __init__(self, tile: Tile, density: float) -> None:
        self._width = max(1, round(density))
        self._point_width = round(2 * PARAMS.point_radius * density)
        self._margin = self._point_width + self._width
        self._texel_px = 2.0**tile.level
        self.window_px = np.multiply(tile.box.grow(self._margin).bounds, self._texel_px)
        self._shape = (SIDE + 2 * self._margin,) * 2
        self._colours = np.zeros((*self._shape, 4), np.uint8)
        self._strokes = np.zeros(self._shape, np.uint8)

    def draw(self, placed: PlacedShapes, chosen: Array, colour: str, *, is_filled: bool) -> None:
        is_tiny = (placed.sizes_px[chosen] < PARAMS.smallest_outline * self._texel_px) & (placed.dimensions[chosen] > 0)
        clipped = shapely.clip_by_rect(placed.shapes[chosen[~is_tiny]], *self.window_px)
        simple = shapely.simplify(clipped, PARAMS.tolerance * self._texel_px, preserve_topology=False)
        parts = shapely.get_parts(shapely.get_parts(np.where(shapely.is_empty(simple), clipped, simple)))
        dimensions = shapely.get_dimensions(parts)
        rings, area_of_ring = shapely.get_rings(parts[dimensions == 2], return_index=True)

        strokes = np.zeros(self._shape, np.uint8)
        corners, owner = shapely.get_coordinates(np.r_[rings, parts[dimensions == 1]], return_index=True)
        is_joined = owner[1:] == owner[:-1]
        self._stroke(strokes, corners[:-1][is_joined], corners[1:][is_joined], self._width)
        dots = placed.middles[chosen[is_tiny]]
        self._stroke(strokes, dots, dots, self._width)
        points = shapely.get_coordinates(parts[dimensions == 0])
        self._stroke(strokes, points, points, self._point_width)

        cover = cv2.max(strokes, self._fill(rings, area_of_ring)) if is_filled else strokes
        tinted = cv2.merge(
            [cv2.convertScaleAbs(cover, alpha=byte / 255) for byte in (*parse_colour(colour)[::-1], 255)]
        )
        cv2.copyTo(tinted, cv2.compare(cover, cv2.extractChannel(self._colours, 3), cv2.CMP_GT), self._colours)
        self._strokes = cv2.max(self._strokes, strokes)

    def _to_fixed_point(self, points_px: Array) -> Array:
        texels = (points_px - self.window_px[:2]) / self._texel_px - 0.5
        return np.round(texels * 2**_FRACTION_BITS).astype(np.int32)

    def _stroke(self, mask: Array, starts_px: Array, ends_px: Array, width: int) -> None:
        segments = self._to_fixed_point(np.stack([starts_px, ends_px], axis=1))
        if len(segments):
            cv2.polylines(mask, segments, False, 255, width, cv2.LINE_AA, _FRACTION_BITS)

    def _fill(self, rings: Array, area_of_ring: Array) -> Array:
        """Each area by itself, since in one call an overlap of two would count as a hole."""
        mask = np.zeros(self._shape, np.uint8)
        corners = self._to_fixed_point(shapely.get_coordinates(rings))
        outlines = np.split(corners, np.cumsum(shapely.get_num_coordinates(rings)))
        starts = np.flatnonzero(np.diff(area_of_ring, prepend=-1, append=-1)).tolist()
        for first, end in pairwise(starts):
            cv2.fillPoly(mask, outlines[first:end], round(255 * PARAMS.fill_opacity), shift=_FRACTION_BITS)
        return mask

    def finish(self) -> Array:
        """The tile's picture, with a dark rim round every stroke."""
        rim = cv2.dilate(self._strokes, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * self._width + 1,) * 2))
        alpha = cv2.max(cv2.extractChannel(self._colours, 3), cv2.convertScaleAbs(rim, alpha=PARAMS.rim_opacity))
        cv2.insertChannel(alpha, self._colours, 3)
        return self._colours[self._margin : -self._margin, self._margin : -self._margin].copy()
