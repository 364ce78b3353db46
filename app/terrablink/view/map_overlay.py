"""The groups' map in their colours, laid over the imagery's tiles.

Its pieces load apart from the imagery, so a lesson neither holds up nor reloads a picture. The old map stays
until the new one covers the view, so nothing flickers. In a wide view a rough map comes between the two.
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
from terrablink.change.change_dates import STILL
from terrablink.project import NOT_SEEN, Maps, MapTile
from terrablink.view.loader import HeldTiles, Loader
from terrablink.view.quadtree import SIDE, Tile

NOT_SEEN_COLOUR = (215, 220, 226)

_TO_THE_END = np.broadcast_to(np.int16(STILL), (SIDE, SIDE))
_MESH_PX = 6
_ROWS, _COLS = np.indices((SIDE, SIDE))
_MESH = ((_ROWS + _COLS) % _MESH_PX == 0) | ((_ROWS - _COLS) % _MESH_PX == 0)


@lru_cache(4)
def _palette(colours: tuple[str, ...]) -> Array:
    """By group number, each as one uint32 of four bytes, blue first."""
    palette = np.full((NOT_SEEN + 1, 4), 255, np.uint8)
    palette[NOT_SEEN, :3] = NOT_SEEN_COLOUR[::-1]
    for number, colour in enumerate(colours, 1):
        palette[number, :3] = ImageColor.getrgb(colour)[2::-1]
    return palette.view(np.uint32).ravel()


@lru_cache(8)
def _plain(colour: int) -> Array:
    plain = np.full((SIDE, SIDE), colour, np.uint32)
    plain.flags.writeable = False
    return plain


class _Coat(NamedTuple):
    """One episode of each pixel. Each array is (SIDE, SIDE)."""

    colours: Array
    """uint32. Those of one colour throughout share it."""
    first: Array
    last: Array
    """int16: the numbers of the dates between which a pixel is coloured. Unless it ever is, the first is `STILL`."""


@dataclass(frozen=True, eq=False)
class Patchwork:
    """It does not keep its `Maps` alive."""

    coats: tuple[_Coat, ...]
    """From the bottom: the mesh on what was not seen, and then the episodes in time order."""
    earliest: int
    nbytes: int

    @classmethod
    def of(cls, piece: MapTile, maps: Maps) -> "Patchwork":
        palette, coats = _palette(tuple(group.colour for group in maps.groups)), []
        if (meshed := _MESH & (piece.classes(maps.atlas.all_dates) == NOT_SEEN)).any():
            coats.append(
                _Coat(_plain(int(palette[NOT_SEEN])), np.where(meshed, np.int16(0), np.int16(STILL)), _TO_THE_END)
            )
        for group, first, last in zip(piece.group, piece.first, piece.last, strict=True):
            lowest, highest, _, _ = cv2.minMaxLoc(group, group)  # of those that are not 0
            if highest:
                colours = _plain(int(palette[int(highest)])) if lowest == highest else palette.take(group)
                ends = (last[group != 0] != STILL).any()
                coats.append(
                    _Coat(colours, np.where(group, first, np.int16(STILL)), last.copy() if ends else _TO_THE_END)
                )
        own = (plane for coat in coats for plane in coat if plane.flags.writeable)
        earliest = min((int(coat.first.min()) for coat in coats), default=STILL)
        return cls(tuple(coats), earliest, sum(plane.nbytes for plane in own))

    def laid_on(self, bare: Array, tile: Tile, source: Tile, dates: tuple[int, int], opacity: float) -> Array:
        """With what is present on any date from the one to the other. `source` is the tile or an ancestor."""
        part, picture = tile.part_of(source), bare.copy()
        for coat in self.coats:
            colours = coat.colours.view(np.uint8).reshape(SIDE, SIDE, 4)[part]
            coloured = ((coat.first[part] <= dates[1]) & (coat.last[part] >= dates[0])).view(np.uint8)
            if (size := bare.shape[:2]) != coloured.shape:
                colours = cv2.resize(colours, size, interpolation=cv2.INTER_NEAREST)
                coloured = cv2.resize(coloured, size, interpolation=cv2.INTER_NEAREST)
            cv2.copyTo(cv2.addWeighted(bare, 1 - opacity, colours, opacity, 0), coloured, picture)
        return picture


BLANK = Patchwork((), STILL, nbytes=0)


Drawn = tuple[Tile, Array, bool]
"""A tile, its picture, and whether to draw it crisp."""


class Drape(NamedTuple):
    maps: Maps
    dates: tuple[int, int]
    """Whatever is present on any date from the one to the other shows."""
    opacity: float


class _Wish(NamedTuple):
    maps: Maps
    tile: Tile
    rough: bool = False


def _load(wish: _Wish) -> Patchwork:
    return Patchwork.of(wish.maps.tile(*wish.tile, rough=wish.rough), wish.maps)


def _by_chunks(tile: Tile) -> tuple[int, ...]:
    """An order in which one tile after another reads the same chunks. Four tiles meet at the corner of a chunk."""
    return -tile.level, (tile.row + 1) // 2, tile.col


class _Draped(NamedTuple):
    picture: Array
    bare: Array
    """It is found by this picture's id, which must therefore stay in use."""


def _draped(
    bare: Array, pieces: Patchwork, tile: Tile, source: Tile, dates: tuple[int, int], opacity: float
) -> _Draped:
    return _Draped(pieces.laid_on(bare, tile, source, dates, opacity), bare)


class Draping:
    """For one thread. `on_loaded` is called from others when there is something to `collect`."""

    def __init__(self, root: Tile, on_loaded: Callable[[], None], threads: int) -> None:
        self._root = root
        self._threads = threads
        self._maps: Maps | None = None
        self._exact: HeldTiles[Tile, Patchwork] = HeldTiles()
        self._rough: dict[Tile, Patchwork | None] = {}
        """Those that are being gathered. None has yet to come."""
        self._interim: dict[Tile, Patchwork] = {}
        """The old map or the rough one, which shows until a better one covers the view."""
        self._interim_is_rough = False
        self._rehearsed: set[Tile] = set()
        """Those that were drawn since they came into view, so that all that a lesson needs of them is at hand."""
        self._on_screen: dict[Tile, Patchwork] = {}
        self._pictures: Cache[_Draped] = Cache.counting(0)
        self.loader: Loader[_Wish, Patchwork] = Loader(_load, on_loaded, threads)

    def hide(self) -> None:
        """Load nothing, and give up all claims to memory."""
        self._rough = {}
        self._rehearsed = set()
        self._on_screen = {}
        self._interim = {}
        self._exact.hold([])
        self._pictures.clear()
        self.loader.wish([])
        if self._maps:
            self._maps.expect_lessons([])

    def request(self, maps: Maps, tiles: Sequence[Tile], ahead: Sequence[Tile] = (), *, teaching: bool) -> None:
        """Load a view's tiles of a map, then those `ahead`, and nothing else.

        The call that completes a rough map asks for nothing, so that drawing it has the processor to itself.
        """
        maps.expect_lessons([tile.level for tile in tiles] if teaching else [])
        if maps != self._maps:
            self._begin(maps, tiles)
        if self._rough.keys() != set(tiles):  # the view has moved on
            self._rough = {}
        if self._rough:
            self._request_rough(maps)
            return
        in_view = sorted(tiles, key=_by_chunks)
        wishes = [_Wish(maps, tile) for tile in self._exact.hold([*in_view, *ahead])]
        self._rehearsed.intersection_update(tiles if teaching else ())
        if teaching and not wishes:
            wishes = [_Wish(maps, tile, rough=True) for tile in in_view if tile not in self._rehearsed]
        self.loader.wish(wishes)
        if self._interim and self.sharp(maps, tiles):
            self._show_interim({}, rough=False)

    def _begin(self, maps: Maps, tiles: Sequence[Tile]) -> None:
        taught = self._maps is not None and maps.lessons is not self._maps.lessons
        same_view = all(tile in self._on_screen for tile in tiles)
        rough_first = taught and same_view and maps.slow_to_draw([tile.level for tile in tiles], self._threads)
        self._maps = maps
        self._rough = dict.fromkeys(tiles) if rough_first else {}
        self._interim, self._interim_is_rough = self._on_screen, False
        self._exact.clear()

    def _request_rough(self, maps: Maps) -> None:
        arrived = {tile: pieces for tile, pieces in self._rough.items() if pieces}
        self.loader.wish([_Wish(maps, tile, rough=True) for tile in self._rough if tile not in arrived])
        if len(arrived) == len(self._rough):
            self._rough = {}
            self._show_interim(arrived, rough=True)

    def _show_interim(self, interim: dict[Tile, Patchwork], *, rough: bool) -> None:
        self._interim, self._interim_is_rough = interim, rough
        self._pictures.clear()

    def collect(self) -> list[Exception]:
        """Take in what has loaded, and return what went wrong. A piece that could not be made is left bare."""
        errors = []
        for (maps, tile, rough), value in self.loader.collect():
            if maps != self._maps:
                continue
            if isinstance(value, Exception):
                errors.append(value)
            pieces = BLANK if isinstance(value, Exception) else value
            self._rehearsed.add(tile)
            if not rough:
                self._exact.put(tile, pieces)
            elif tile in self._rough:
                self._rough[tile] = pieces
        return errors

    @property
    def holds_interim(self) -> bool:
        return bool(self._interim)

    @property
    def rough_ready(self) -> bool:
        """Whether the next `request` will bring a rough map on screen."""
        return bool(self._rough) and all(self._rough.values())

    def sharp(self, maps: Maps, tiles: Iterable[Tile]) -> bool:
        return maps == self._maps and all(tile in self._exact for tile in tiles)

    def shows_roughly(self, maps: Maps) -> bool:
        return maps == self._maps and self._interim_is_rough and self.holds_interim

    def over(self, drawn: Sequence[Drawn], drape: Drape) -> list[Drawn]:
        """With the best pieces that there are."""
        self._pictures.resize(2 * len(drawn))  # a comparison shows two dates
        self._on_screen = {}
        return [(tile, self._picture(tile, bare, drape), crisp) for tile, bare, crisp in drawn]

    def _picture(self, tile: Tile, bare: Array, drape: Drape) -> Array:
        for level in range(tile.level, self._root.level + 1):
            source = tile.ancestor(level)
            if pieces := self._interim.get(source) or self._exact.get(source):
                self._on_screen[source] = pieces
                if pieces.earliest > drape.dates[1]:
                    return bare
                recipe = pieces, tile, source, drape.dates, drape.opacity
                return self._pictures.get((id(bare), *recipe), partial(_draped, bare, *recipe)).picture
        return bare
