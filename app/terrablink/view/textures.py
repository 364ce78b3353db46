"""A tile's picture: imagery, with shading and overlays mixed in. It runs on loader threads."""

from functools import lru_cache, partial
from pathlib import Path

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.change import score_maps
from terrablink.change.score_maps import read_levels
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.clouds.screen import UNSUSPECTED
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLOUD, NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.reader import Reader
from terrablink.project import Coverage
from terrablink.view.index_colours import IndexMapper, Quantity
from terrablink.view.quadtree import SIDE, Tile
from terrablink.view.style import RAMPS, ColourMapper, Ramp, Style, choose_bands

HEAT_RANGE = 3.0
"""The ramp runs from the threshold to this many times it."""
COVERAGE_COLOURS = {"Inspected": (60, 220, 130), "Not yet inspected": (20, 24, 34), "Could not be seen": (255, 80, 200)}
MASKED_CLOUD_COLOUR = (90, 170, 255)
SUSPECTED_CLOUD_COLOUR = (255, 170, 40)
GAP_ALPHA = 254
"""Marks the texels that have no data, where a basemap may show. Without one they are as good as opaque."""

_COVERAGE_OPACITIES = (0.22, 0.55, 0.5)
_HEAT_OPACITIES = (0.45, 0.8)  # at the threshold, and at the top of the ramp
_HATCH_OPACITY = 0.6
_SHADE_RANGE = (0.25, 1.4)
_STRIPES = np.add.outer(np.arange(SIDE), np.arange(SIDE)) % 8 < 1
_SUSPECTED_CLOUD_STRIPES = _STRIPES[::-1]  # they lean the other way from those of a provider's mask


class LayerStyle(msgspec.Struct, frozen=True, cache_hash=True):
    """Everything that decides how the ground is drawn."""

    acquisition: Acquisition
    style: Style
    earlier: Acquisition | None = None
    """Shown in red, with `acquisition` in cyan."""
    scores: str | None = None
    """The path of the date's score map."""
    threshold: float | None = None
    """Scores above it are tinted."""
    inspected: frozenset[tuple[int, int]] | None = None
    """The cells that the analyst has looked at, to show coverage in place of scores."""
    cloud_mask: bool = False
    """Whether the provider's mask is hatched."""
    hill_shading: bool = False
    suspected_clouds: tuple[CloudMask, ...] = ()
    """Of `acquisition` and `earlier`, to be hatched."""
    difference: bool = False
    """Whether the difference from `earlier` shows, in place of red and cyan."""

    @property
    def quantity(self) -> Quantity | None:
        """What a ramp colours, if anything."""
        if self.earlier and self.difference:
            return Quantity(self.style, (self.earlier, self.acquisition))
        return Quantity(self.style) if self.style.index and not self.earlier else None


def _tint(picture: Array, where: Array, colour: tuple[int, int, int] | Array, opacity: float | Array) -> None:
    picture[where] = picture[where] * (1 - opacity) + np.multiply(colour, opacity)


def _tint_coverage(picture: Array, inspected: Array, hidden: Array) -> None:
    areas = inspected & ~hidden, ~inspected & ~hidden, hidden
    for where, colour, opacity in zip(areas, COVERAGE_COLOURS.values(), _COVERAGE_OPACITIES, strict=True):
        _tint(picture, where, colour, opacity)


def _tint_heat(picture: Array, levels: Array, threshold: float) -> None:
    ends = np.array([[threshold, HEAT_RANGE * threshold]], np.float32)
    low, high = score_maps.encode_scores(ends)[0].tolist()
    hot = levels >= max(low, score_maps.LOWEST + 1)
    share = np.minimum((levels[hot] - np.float32(low)) / max(high - low, 1), 1)
    faintest, boldest = _HEAT_OPACITIES
    opacity = faintest + (boldest - faintest) * share
    _tint(picture, hot, RAMPS["heat"][(share * 255).astype(int)], opacity[:, None])


@lru_cache(2)
def _cell_array(cells: frozenset[tuple[int, int]]) -> Array:
    return np.array(list(cells), np.int64).reshape(-1, 2)


class Textures:
    """Paints the tiles of one survey. Any thread may call it."""

    def __init__(self, reader: Reader) -> None:
        """It takes over the reader, and closes it."""
        self.reader, self.survey = reader, reader.survey
        self.colour_mapper = ColourMapper(self.reader)
        self.index_mapper = IndexMapper(self.reader)
        self._pixels: Cache[Pixels] = Cache(shared=True)
        self._datasets = DatasetPool()
        self.hatched: set[str] = set()
        """The ids of the acquisitions on which a provider's mask has been hatched, for the legend."""

    def close(self) -> None:
        self.reader.close()
        self._datasets.close()
        self._pixels.clear()

    def read(self, acquisition: Acquisition, style: Style, box: Box, level: int) -> Pixels:
        """The style's three bands, or the one plane of its index."""
        if style.index:
            return self.index_mapper.read(acquisition, style, box, level)
        return self.reader.read_bands(acquisition, choose_bands(acquisition, style), box, level, screened=False)

    def to_colours(self, acquisition: Acquisition, pixels: Pixels, style: Style) -> Array:
        """(rows, columns, 3) from what `read` gives."""
        if style.index:
            return self.index_mapper.fit_scale(Quantity(style)).colours(pixels)
        return self.colour_mapper.to_colours(acquisition, pixels, style)

    def legend(self, layer: LayerStyle) -> Ramp | None:
        """Of an index or a difference, once one of its tiles has been painted. It reads no imagery."""
        return self.index_mapper.make_legend(quantity) if (quantity := layer.quantity) else None

    def _read(self, acquisition: Acquisition, style: Style, tile: Tile) -> Pixels:
        key = acquisition, style.index or choose_bands(acquisition, style), tile
        return self._pixels.get(key, partial(self.read, acquisition, style, tile.box, tile.level))

    def picture(self, layer: LayerStyle, tile: Tile) -> Array:
        """(SIDE, SIDE, 4) uint8, blue first as screens want it, so that nothing is converted later."""
        picture, pixels = self._paint_imagery(layer, tile)
        if layer.hill_shading and self.survey.dem:
            picture = np.minimum(picture * self._shade(tile)[..., None], 255).astype(np.uint8)
        if layer.cloud_mask and (masked := pixels.state == CLOUD).any():
            _tint(picture, masked & _STRIPES, MASKED_CLOUD_COLOUR, _HATCH_OPACITY)
            self.hatched.add(layer.acquisition.id)
        for suspected_cloud in layer.suspected_clouds:
            suspected = (suspected_cloud.read_box(tile.box, 2.0**tile.level) != UNSUSPECTED) & (pixels.state < CLOUD)
            _tint(picture, suspected & _SUSPECTED_CLOUD_STRIPES, SUSPECTED_CLOUD_COLOUR, _HATCH_OPACITY)
        if layer.inspected is not None:
            hidden = self._levels(Path(layer.scores), tile) < score_maps.LOWEST if layer.scores else ~pixels.clear
            _tint_coverage(picture, Coverage.mask(_cell_array(layer.inspected), tile.box, 2.0**tile.level), hidden)
        elif layer.scores and layer.threshold is not None:
            _tint_heat(picture, self._levels(Path(layer.scores), tile), layer.threshold)
        picture = cv2.cvtColor(picture, cv2.COLOR_RGB2BGRA)
        if not pixels.all_clear:
            picture[..., 3][pixels.state == NODATA] = GAP_ALPHA
        return picture

    def _paint_imagery(self, layer: LayerStyle, tile: Tile) -> tuple[Array, Pixels]:
        if layer.difference and (quantity := layer.quantity):
            screened = bool(layer.suspected_clouds)
            read = partial(self.index_mapper.read_difference, quantity, tile.box, tile.level, screened=screened)
            pixels = self._pixels.get((quantity.key, screened, tile), read)
            return self.index_mapper.fit_scale(quantity).colours(pixels), pixels
        pixels = self._read(layer.acquisition, layer.style, tile)
        if layer.earlier:
            return self._two_colour(layer, layer.earlier, tile), pixels
        return self.to_colours(layer.acquisition, pixels, layer.style), pixels

    def _two_colour(self, layer: LayerStyle, earlier: Acquisition, tile: Tile) -> Array:
        # Matched, or a change of light would tint the whole scene.
        style = msgspec.structs.replace(layer.style, matched=layer.style.matched is not False)

        def grey(acquisition: Acquisition) -> Array:
            pixels = self._read(acquisition, style, tile)
            if style.index:
                return self.index_mapper.fit_scale(Quantity(style)).levels(pixels.values[0]) * (pixels.state != NODATA)
            return cv2.cvtColor(self.to_colours(acquisition, pixels, style), cv2.COLOR_RGB2GRAY)

        red, cyan = grey(earlier), grey(layer.acquisition)
        return cv2.merge([red, cyan, cyan])

    def _levels(self, scores: Path, tile: Tile) -> Array:
        """A score map has one value for 2 x 2 pixels, so below level 1 it is enlarged."""
        if tile.level >= 1:
            return read_levels(self._datasets, scores, tile.box, 2 ** (tile.level - 1))
        zoom = 2 ** (1 - tile.level)
        cells = read_levels(self._datasets, scores, Box(*(edge // zoom for edge in tile.box)).grow(1))
        smooth, blocky = (
            cv2.resize(cells, None, fx=zoom, fy=zoom, interpolation=how)
            for how in (cv2.INTER_LINEAR, cv2.INTER_NEAREST)
        )
        levels = np.where(blocky < score_maps.LOWEST, blocky, np.maximum(smooth, score_maps.LOWEST))
        return levels[zoom:-zoom, zoom:-zoom]

    def _shade(self, tile: Tile) -> Array:
        """1 on level ground, under a sun 45 degrees up in the north-west."""
        grid = self.survey.grid.coarsen(2.0**tile.level)
        down, across = np.gradient(self.reader.stack.read_heights(self.survey, grid.crop(tile.box.grow(1))))
        slopes = np.tensordot(np.linalg.inv(grid.ground_matrix()).T, [across, down], 1)
        east, north = np.nan_to_num(slopes[:, 1:-1, 1:-1])
        light = (1 + (east - north) * 0.5**0.5) / np.sqrt(1 + east**2 + north**2)
        return np.clip(light, *_SHADE_RANGE).astype(np.float32)
