"""The tiles of one survey: which are wanted, which have arrived, and what to draw meanwhile."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.cores import core_count
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.raster import overviews
from terrablink.view.camera import Camera
from terrablink.view.layer_overlay import GroundTiles, LayerOverlay, LayerStack
from terrablink.view.loader import HeldTiles, Loader
from terrablink.view.map_overlay import Drawn, MapOverlay
from terrablink.view.quadtree import SIDE, Tile, find_root_tile, select_tiles
from terrablink.view.sky import measure_visible_depth
from terrablink.view.style import BACKGROUND
from terrablink.view.terrain import Terrain
from terrablink.view.textures import LayerStyle, Textures

Key = tuple[LayerStyle, Tile]

_MAX_WANTED_PICTURES = 360
_FEW_TILES = 8  # so few load as soon as a coarser stand-in would
_CRISP_FROM_PX = 2  # texels larger than this on screen are drawn as squares
_BLANK = np.full((SIDE, SIDE, 4), (*BACKGROUND[::-1], 255), np.uint8)


class _Selection(NamedTuple):
    imagery: dict[Tile, float]
    ground: GroundTiles


def _select(camera: Camera, terrain: Terrain, finest: int, finest_layer: int, density: float) -> _Selection:
    """The tiles in view, as fine as the layers go, gathered under those of the imagery."""
    imagery: dict[Tile, float] = {}
    ground: dict[Tile, list[Tile]] = {}
    max_depth = measure_visible_depth(camera, terrain)
    for tile, texel_px in select_tiles(camera, terrain, min(finest, finest_layer), density, max_depth).items():
        base = tile.coarsen_to(finest)
        ground.setdefault(base, []).append(tile)
        if base.touches(terrain.grid):
            imagery[base] = texel_px * 2 ** (base.level - tile.level)
    return _Selection(imagery, ground)


class TileScene:
    """For one thread. `on_loaded` is called from others when there is something to `collect`."""

    def __init__(self, textures: Textures, terrain: Terrain, on_loaded: Callable[[], None]) -> None:
        self.textures = textures
        self.terrain = terrain
        self.density = 1.0
        """The screen's pixels for one of the camera's."""
        self.root = find_root_tile(terrain.grid)
        self._finest = _finest_level(textures.survey, terrain)
        self._pictures: HeldTiles[Key, Array] = HeldTiles()
        self._stand_ins: Cache[Array] = Cache(shared=True)
        self._errors: list[Exception] = []
        threads = int(np.clip(core_count(), 2, 6))
        self._loader: Loader[Key, Array] = Loader(self._paint, on_loaded, threads)
        self.map_overlay = MapOverlay(self.root, on_loaded, threads)
        self._gaps: set[Tile] = set()
        self.layer_overlay = LayerOverlay(terrain.grid, self._gaps, on_loaded)
        self._visible = lru_cache(32)(_select)

    def _paint(self, key: Key) -> Array:
        layer, tile = key
        picture = self.textures.picture(layer, tile)
        if cv2.minMaxLoc(cv2.extractChannel(picture, 3))[0] < 255:
            self._gaps.add(tile)
        return picture

    def close(self) -> threading.Thread:
        """Returns the thread that finishes closing, since a read under way may take a while."""
        self._loader.close()
        self._pictures.clear()
        self.map_overlay.hide()
        self.map_overlay.loader.close()
        self.layer_overlay.close()
        self.textures.reader.stop()

        def finish() -> None:
            self._loader.join()
            self.map_overlay.loader.join()
            self.layer_overlay.join()
            self.textures.close()

        thread = threading.Thread(target=finish, name="closing")
        thread.start()
        return thread

    def tiles(self, camera: Camera) -> dict[Tile, float]:
        """Those of the imagery that are in view, with the size on screen of each one's texels."""
        return self._select(camera).imagery

    def ground(self, camera: Camera) -> GroundTiles:
        """The tiles in view on which layers and the basemap lie."""
        return self._select(camera).ground

    def _select(self, camera: Camera) -> _Selection:
        return self._visible(camera, self.terrain, self._finest, self.layer_overlay.finest_level, self.density)

    def show_layers(self, stack: LayerStack) -> None:
        """While there are any, the ground goes on beyond the imagery."""
        self.layer_overlay.show(stack, self.density)
        self.terrain = self.terrain.extend(bool(stack.from_the_bottom))

    def request(self, views: Iterable[tuple[Camera, LayerStyle]]) -> None:
        """Load these views, most urgent first, and nothing else."""
        wanted = dict.fromkeys((layer, tile) for camera, layer in views for tile in self._tiles_to_load(camera))
        keys = list(wanted)[: int(_MAX_WANTED_PICTURES * self.density**2)]
        self._loader.request(self._pictures.hold(keys))

    def pause(self) -> None:
        """Begin no more loads, but hold what has arrived."""
        self._loader.request([])

    def rest(self) -> None:
        """It is no longer on view: load nothing, and leave its pictures to the cache."""
        self.request([])
        self.map_overlay.hide()
        self.layer_overlay.rest()

    def _tiles_to_load(self, camera: Camera) -> Iterator[Tile]:
        tiles = self.tiles(camera)
        if len(tiles) > _FEW_TILES:  # something coarse and quick to show first
            yield from (t.ancestor(min(max(t.level + 2, overviews.LEVEL), self.root.level)) for t in tiles)
        yield from tiles
        yield self.root

    def take_in(self) -> None:
        """Take in what has loaded. What went wrong waits for `collect`."""
        self._errors += self.map_overlay.collect() + self.layer_overlay.collect()
        for key, value in self._loader.collect():
            if isinstance(value, Exception):
                self._errors.append(value)
            self._pictures.put(key, _BLANK if isinstance(value, Exception) else value)

    def collect(self) -> list[Exception]:
        """Take in what has loaded, and return what went wrong."""
        self.take_in()
        errors, self._errors = self._errors, []
        return errors

    @property
    def idle(self) -> bool:
        return self._loader.idle and self.map_overlay.loader.idle and self.layer_overlay.idle

    @property
    def all_loaded(self) -> bool:
        """Whether nothing more will come than there is to `collect` now."""
        return self._loader.finished and self.map_overlay.loader.finished and self.layer_overlay.finished

    @property
    def only_replacing_map(self) -> bool:
        """Then nothing that arrives will show, until all of it has."""
        return self._loader.idle and self.layer_overlay.idle and self.map_overlay.holds_interim

    def is_sharp(self, camera: Camera, layer: LayerStyle) -> bool:
        """Whether every tile in view has its own picture."""
        return all((layer, tile) in self._pictures for tile in self.tiles(camera))

    def is_covered(self, camera: Camera, layer: LayerStyle) -> bool:
        """Whether every tile in view has a picture, if only a coarser one."""
        return all(self._finest_loaded(layer, tile) for tile in self.tiles(camera))

    def overview(self, layer: LayerStyle) -> Array | None:
        return self._pictures.get((layer, self.root))

    def _finest_loaded(self, layer: LayerStyle, tile: Tile) -> Tile | None:
        ancestors = (tile.ancestor(level) for level in range(tile.level, self.root.level + 1))
        return next((ancestor for ancestor in ancestors if (layer, ancestor) in self._pictures), None)

    def pictures(self, camera: Camera, layer: LayerStyle) -> list[Drawn]:
        """Each visible tile, its picture or the part of a coarser one, and whether to draw it crisp."""
        drawn = []
        for tile, texel_px in self.tiles(camera).items():
            best = self._finest_loaded(layer, tile)
            if best is None or (picture := self._pictures.get((layer, best))) is None:
                continue
            if best != tile:
                picture = self._stand_ins.get((layer, tile, best), partial(_enlarge_part, picture, best, tile))
            drawn.append((tile, picture, best == tile and texel_px > _CRISP_FROM_PX))
        return drawn


def _finest_level(survey: Survey, terrain: Terrain) -> int:
    """It is below 0 where some image has smaller pixels than the grid, so that zooming in shows them."""
    sharpest = min(granule.grid.pixel_size for acquisition in survey.acquisitions for granule in acquisition.granules)
    return int(np.clip(np.floor(np.log2(sharpest / terrain.pixel_size) + 0.4), -5, 0))


def _enlarge_part(picture: Array, ancestor: Tile, tile: Tile) -> Array:
    part = picture[tile.slices_in(ancestor)]
    return cv2.resize(part, (max(len(part), 8),) * 2)
