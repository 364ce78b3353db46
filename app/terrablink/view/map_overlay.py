"""The class map in its groups' colours, laid over the imagery's tiles.

Map tiles load apart from the imagery, so teaching neither holds up nor reloads a picture. The old map stays until the
new one covers the view, so nothing flickers. In a wide view a rough map, which is quicker, comes between the two.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageColor

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.change.series.dating import STILL
from terrablink.project import NOT_SEEN, MapTile, SiteMaps
from terrablink.view.loader import HeldTiles, Loader
from terrablink.view.quadtree import SIDE, Tile

NOT_SEEN_COLOUR = (215, 220, 226)

_TO_THE_END = np.broadcast_to(np.int16(STILL), (SIDE, SIDE))
_HATCH_PX = 6
_ROWS, _COLS = np.indices((SIDE, SIDE))
_HATCH = ((_ROWS + _COLS) % _HATCH_PX == 0) | ((_ROWS - _COLS) % _HATCH_PX == 0)


@lru_cache(4)
def _make_palette(colours: tuple[str, ...]) -> Array:
    """The colours by group number, each as one uint32 of four bytes, blue first."""
    palette = np.full((NOT_SEEN + 1, 4), 255, np.uint8)
    palette[NOT_SEEN, :3] = NOT_SEEN_COLOUR[::-1]
    for number, colour in enumerate(colours, 1):
        palette[number, :3] = ImageColor.getrgb(colour)[2::-1]
    return palette.view(np.uint32).ravel()


@lru_cache(8)
def _make_plain(colour: int) -> Array:
    plain = np.full((SIDE, SIDE), colour, np.uint32)
    plain.flags.writeable = False
    return plain


class _ColourLayer(NamedTuple):
    """One episode of each pixel. Each array is (SIDE, SIDE)."""

    colours: Array
    """uint32. Layers of a single colour share one read-only array."""
    first: Array
    last: Array
    """int16: the numbers of the dates between which a pixel is coloured. If it never is, the first is `STILL`."""


@dataclass(frozen=True, eq=False)
class OverlayTile:
    """A map tile in colour, for any dates. It holds no reference to its `SiteMaps`, which can therefore be freed."""

    layers: tuple[_ColourLayer, ...]
    """From the bottom: the hatching on what was not seen, and then the episodes in time order."""
    earliest: int
    """The number of the first date on which anything is coloured."""
    nbytes: int

    @classmethod
    def of(cls, tile: MapTile, maps: SiteMaps) -> "OverlayTile":
        palette = _make_palette(tuple(group.colour for group in maps.groups))
        layers = []
        if (hatched := _HATCH & (tile.to_classes(maps.class_map.all_dates) == NOT_SEEN)).any():
            always = np.where(hatched, np.int16(0), np.int16(STILL))
            layers.append(_ColourLayer(_make_plain(int(palette[NOT_SEEN])), always, _TO_THE_END))
        for group, first, last in zip(tile.group, tile.first, tile.last, strict=True):
            lowest, highest, _, _ = cv2.minMaxLoc(group, mask=group)  # of the groups that are not 0
            if not highest:
                continue
            colours = _make_plain(int(palette[int(highest)])) if lowest == highest else palette.take(group)
            first_coloured = np.where(group, first, np.int16(STILL))
            some_end = (last[group != 0] != STILL).any()
            layers.append(_ColourLayer(colours, first_coloured, last.copy() if some_end else _TO_THE_END))
        unshared = (plane for layer in layers for plane in layer if plane.flags.writeable)
        earliest = min((int(layer.first.min()) for layer in layers), default=STILL)
        return cls(tuple(layers), earliest, sum(plane.nbytes for plane in unshared))

    def blend(self, imagery: Array, tile: Tile, source: Tile, dates: tuple[int, int], opacity: float) -> Array:
        """A tile's picture with what is present between two dates. This overlay is of `source`, it or an ancestor."""
        part, picture = tile.slices_in(source), imagery.copy()
        for layer in self.layers:
            colours = layer.colours.view(np.uint8).reshape(SIDE, SIDE, 4)[part]
            coloured = ((layer.first[part] <= dates[1]) & (layer.last[part] >= dates[0])).view(np.uint8)
            if (size := imagery.shape[:2]) != coloured.shape:
                colours = cv2.resize(colours, size, interpolation=cv2.INTER_NEAREST)
                coloured = cv2.resize(coloured, size, interpolation=cv2.INTER_NEAREST)
            cv2.copyTo(cv2.addWeighted(imagery, 1 - opacity, colours, opacity, 0), coloured, picture)
        return picture


_BLANK = OverlayTile((), STILL, nbytes=0)


Drawn = tuple[Tile, Array, bool]
"""A tile, its picture, and whether to draw it crisp."""


class OverlayOptions(NamedTuple):
    """Which map to show, and how."""

    maps: SiteMaps
    dates: tuple[int, int]
    """Whatever is present on any date from the one to the other shows."""
    opacity: float


class _Request(NamedTuple):
    maps: SiteMaps
    tile: Tile
    rough: bool = False


def _load(request: _Request) -> OverlayTile:
    return OverlayTile.of(request.maps.tile(*request.tile, rough=request.rough), request.maps)


def _order_by_chunks(tile: Tile) -> tuple[int, ...]:
    """An order in which one tile after another reads the same chunks. Four tiles meet at the corner of a chunk."""
    return -tile.level, (tile.row + 1) // 2, tile.col


class _Blended(NamedTuple):
    picture: Array
    imagery: Array
    """The cache's key holds this picture's id, which would be reused if it were freed."""


def _blend(
    imagery: Array, overlay: OverlayTile, tile: Tile, source: Tile, dates: tuple[int, int], opacity: float
) -> _Blended:
    return _Blended(overlay.blend(imagery, tile, source, dates, opacity), imagery)


class MapOverlay:
    """Loads a view's map tiles, and blends them with its pictures.

    It is for one thread. `on_loaded` is called from others when there is something to `collect`.
    """

    def __init__(self, root: Tile, on_loaded: Callable[[], None], threads: int) -> None:
        self._root = root
        self._threads = threads
        self._maps: SiteMaps | None = None
        self._exact: HeldTiles[Tile, OverlayTile] = HeldTiles()
        self._rough: dict[Tile, OverlayTile | None] = {}
        """The rough map while it loads, with None for a tile that has yet to come."""
        self._interim: dict[Tile, OverlayTile] = {}
        """The old map or the rough one, which shows until a better one covers the view."""
        self._interim_is_rough = False
        self._prepared: set[Tile] = set()
        """The tiles that were mapped since they came into view, whose features are held for the next click."""
        self._on_screen: dict[Tile, OverlayTile] = {}
        self._pictures: Cache[_Blended] = Cache.counting(0)
        self.loader: Loader[_Request, OverlayTile] = Loader(_load, on_loaded, threads)

    def hide(self) -> None:
        """Load nothing, and hold nothing."""
        self._rough = {}
        self._prepared = set()
        self._on_screen = {}
        self._interim = {}
        self._exact.hold([])
        self._pictures.clear()
        self.loader.request([])
        if self._maps:
            self._maps.hold_features([])

    def request(self, maps: SiteMaps, tiles: Sequence[Tile], ahead: Sequence[Tile] = (), *, teaching: bool) -> None:
        """Load a view's tiles of a map, then those `ahead`, and nothing else.

        The call that completes a rough map asks for nothing, so that drawing it has the processor to itself.
        """
        maps.hold_features([tile.level for tile in tiles] if teaching else [])
        if maps != self._maps:
            self._begin(maps, tiles)
        if self._rough.keys() != set(tiles):  # the view has moved on
            self._rough = {}
        if self._rough:
            self._request_rough(maps)
            return
        in_view = sorted(tiles, key=_order_by_chunks)
        requests = [_Request(maps, tile) for tile in self._exact.hold([*in_view, *ahead])]
        self._prepared.intersection_update(tiles if teaching else ())
        if teaching and not requests:  # mapping a tile roughly brings its features into memory for the first click
            requests = [_Request(maps, tile, rough=True) for tile in in_view if tile not in self._prepared]
        self.loader.request(requests)
        if self._interim and self.sharp(maps, tiles):
            self._show_interim({}, rough=False)

    def _begin(self, maps: SiteMaps, tiles: Sequence[Tile]) -> None:
        taught = self._maps is not None and maps.training is not self._maps.training
        same_view = all(tile in self._on_screen for tile in tiles)
        rough_first = taught and same_view and maps.is_slow_to_draw([tile.level for tile in tiles], self._threads)
        self._maps = maps
        self._rough = dict.fromkeys(tiles) if rough_first else {}
        self._interim, self._interim_is_rough = self._on_screen, False
        self._exact.clear()

    def _request_rough(self, maps: SiteMaps) -> None:
        arrived = {tile: overlay for tile, overlay in self._rough.items() if overlay}
        self.loader.request([_Request(maps, tile, rough=True) for tile in self._rough if tile not in arrived])
        if len(arrived) == len(self._rough):
            self._rough = {}
            self._show_interim(arrived, rough=True)

    def _show_interim(self, interim: dict[Tile, OverlayTile], *, rough: bool) -> None:
        self._interim, self._interim_is_rough = interim, rough
        self._pictures.clear()

    def collect(self) -> list[Exception]:
        """Take in what has loaded, and return what went wrong. A tile that failed shows no map."""
        errors = []
        for (maps, tile, rough), value in self.loader.collect():
            if maps != self._maps:
                continue
            if isinstance(value, Exception):
                errors.append(value)
            overlay = _BLANK if isinstance(value, Exception) else value
            self._prepared.add(tile)
            if not rough:
                self._exact.put(tile, overlay)
            elif tile in self._rough:
                self._rough[tile] = overlay
        return errors

    @property
    def holds_interim(self) -> bool:
        return bool(self._interim)

    @property
    def rough_ready(self) -> bool:
        """Whether the next `request` will bring a rough map on screen."""
        return bool(self._rough) and all(self._rough.values())

    def sharp(self, maps: SiteMaps, tiles: Iterable[Tile]) -> bool:
        return maps == self._maps and all(tile in self._exact for tile in tiles)

    def shows_roughly(self, maps: SiteMaps) -> bool:
        return maps == self._maps and self._interim_is_rough and self.holds_interim

    def blend(self, drawn: Sequence[Drawn], options: OverlayOptions) -> list[Drawn]:
        """The tiles' pictures with the best map that has loaded."""
        self._pictures.resize(2 * len(drawn))  # a comparison shows two dates
        self._on_screen = {}
        return [(tile, self._blend_best(tile, imagery, options), crisp) for tile, imagery, crisp in drawn]

    def _blend_best(self, tile: Tile, imagery: Array, options: OverlayOptions) -> Array:
        for level in range(tile.level, self._root.level + 1):
            source = tile.ancestor(level)
            if overlay := self._interim.get(source) or self._exact.get(source):
                self._on_screen[source] = overlay
                if overlay.earliest > options.dates[1]:
                    return imagery
                recipe = overlay, tile, source, options.dates, options.opacity
                return self._pictures.get((id(imagery), *recipe), partial(_blend, imagery, *recipe)).picture
        return imagery
