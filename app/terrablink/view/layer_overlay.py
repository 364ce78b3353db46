"""The analyst's layers and the basemap, laid over the imagery's tiles and over the ground beyond them.

Each is painted into tiles of its own on loader threads, once for all dates. They go finer than the imagery's, so that
lines stay sharp at any zoom. A tile of imagery is cut into pieces only where such detail lies on it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Grid
from terrablink.view.basemap import CONNECTIONS, Basemap
from terrablink.view.loader import HeldTiles, Loader
from terrablink.view.map_overlay import Drawn
from terrablink.view.quadtree import SIDE, Tile, find_root_tile
from terrablink.view.style import BACKGROUND

_PAINTING_THREADS = 2
_BASEMAP_PREVIEW_LEVELS = 2  # so much coarser, a few of its tiles cover the view while the others come
_STAND_IN_LEVELS, _STAND_IN_LEVELS_OF_LINES = 12, 2
_NO_GROUND = np.full((1, 1, 4), (*BACKGROUND[::-1], 0), np.uint8)


class TileSource(Hashable, Protocol):
    """Something that can be painted on any site's tiles. Those that are equal paint the same."""

    @property
    def has_lines(self) -> bool:
        """Then a much coarser tile cannot stand in while the right one loads, since its lines would be smears."""

    def find_finest_level(self, grid: Grid) -> int:
        """Finer tiles would show no more."""

    def paint(self, grid: Grid, tile: Tile, density: float) -> Array | None:
        """(SIDE, SIDE, 4) uint8, blue first and premultiplied by alpha. None if nothing lies there. For any thread."""


class ShownLayer(NamedTuple):
    source: TileSource
    opacity: float
    label_field: str = ""
    """Labels are not in the tiles: they are drawn on the screen, upright."""


class LayerStack(NamedTuple):
    """All that is laid on the ground besides the imagery."""

    layers: tuple[ShownLayer, ...] = ()
    """From the bottom."""
    basemap: ShownLayer | None = None
    basemap_over_imagery: bool = False
    """Otherwise it shows only where the imagery has no data."""

    @property
    def from_the_bottom(self) -> tuple[ShownLayer, ...]:
        return (self.basemap, *self.layers) if self.basemap else self.layers


@dataclass(frozen=True, eq=False)
class LayerTile:
    """What a source painted. `picture` is None where it has nothing."""

    picture: Array | None
    is_opaque: bool = False

    @property
    def nbytes(self) -> int:
        return SIDE if self.picture is None else self.picture.nbytes  # an empty one's key takes room too


class _Request(NamedTuple):
    source: TileSource
    tile: Tile
    density: float


class _Coat(NamedTuple):
    """One layer on one piece of the ground."""

    painted: LayerTile
    tile: Tile
    """The one that was painted: the piece, or an ancestor."""
    opacity: float
    only_in_gaps: bool


_Piece = tuple[Tile, tuple[_Coat, ...]]

GroundTiles = Mapping[Tile, Sequence[Tile]]
"""A view's tiles. Each is the imagery's or lies beyond it, and has the finer ones in view that cover it."""


class _Blended(NamedTuple):
    picture: Array
    imagery: Array
    """The cache's key holds this picture's id, which would be reused if it were freed."""


class LayerOverlay:
    """Loads a view's tiles of each layer, and blends them with its pictures.

    It is for one thread. `on_loaded` is called from others when there is something to `collect`. `gaps` holds the
    imagery's tiles that lack data somewhere, which alone need a basemap under them.
    """

    def __init__(self, grid: Grid, gaps: Collection[Tile], on_loaded: Callable[[], None]) -> None:
        self._grid = grid
        self._root = find_root_tile(grid)
        self._gaps = gaps
        self._on_loaded = on_loaded
        self.stack = LayerStack()
        self._density = 1.0
        self._finest: dict[TileSource, int] = {}
        self._painted: HeldTiles[_Request, LayerTile] = HeldTiles()
        self._loaders: dict[bool, Loader[_Request, LayerTile]] = {}
        """By whether it waits on a server, which must hold up nothing else. Each is made when it is first needed."""
        self._requested: tuple[GroundTiles, int] | None = None
        """The view whose tiles are held, and how many `gaps` were known."""
        self._complete: GroundTiles | None = None
        """That view, once its layers have loaded."""
        self._pieces: tuple[GroundTiles, dict[Tile, list[_Piece]]] | None = None
        self._pictures: dict[Hashable, _Blended] = {}
        """The longest unused first."""

    def show(self, stack: LayerStack, density: float) -> None:
        if (stack, density) != (self.stack, self._density):
            self.stack, self._density = stack, density
            self._finest = {layer.source: layer.source.find_finest_level(self._grid) for layer in stack.from_the_bottom}
            self.rest()

    @property
    def finest_level(self) -> int:
        return min(self._finest.values(), default=0)

    def rest(self) -> None:
        """Load nothing, and leave its tiles to the cache."""
        self._load([])
        self._requested = self._complete = None
        self._pieces = None
        self._pictures.clear()

    def close(self) -> None:
        for loader in self._loaders.values():
            loader.close()
        self._painted.clear()
        self._pictures.clear()

    def join(self) -> None:
        """A thread that waits on a server is left to time out."""
        if local := self._loaders.get(False):
            local.join()

    # Loading

    def request(self, ground: GroundTiles, ahead: Iterable[GroundTiles] | None = None) -> None:
        """Load a view's tiles, and then the layers of the views `ahead`. A server is asked for the view alone."""
        if ahead is None and (ground, len(self._gaps)) == self._requested:
            return
        self._requested, self._complete = (ground, len(self._gaps)), None
        layers, basemap = self._list_layer_requests(ground), self._list_basemap_requests(ground)
        previews = [_coarsen(request, _BASEMAP_PREVIEW_LEVELS) for request in basemap]
        later = [request for view in ahead or () for request in self._list_layer_requests(view)]
        for_zooming_out = [_coarsen(request, 1) for request in layers if request.source.has_lines]
        pictures = [layer.source for layer in self.stack.layers if not layer.source.has_lines]
        for_flights = [_Request(source, self._root, self._density) for source in pictures]
        self._load([*previews, *basemap, *layers, *later, *for_zooming_out, *for_flights])

    def _list_layer_requests(self, ground: GroundTiles) -> list[_Request]:
        fine = [tile for tiles in ground.values() for tile in tiles]
        return [request for layer in self.stack.layers for request in self._list_requests(layer.source, fine)]

    def _list_basemap_requests(self, ground: GroundTiles) -> list[_Request]:
        if not self.stack.basemap:
            return []
        fine = [tile for base, tiles in ground.items() if self._shows_basemap(base) for tile in tiles]
        return self._list_requests(self.stack.basemap.source, fine)

    def _list_requests(self, source: TileSource, tiles: Iterable[Tile]) -> list[_Request]:
        finest = self._finest[source]
        return [
            _Request(source, tile, self._density) for tile in dict.fromkeys(tile.coarsen_to(finest) for tile in tiles)
        ]

    def _shows_basemap(self, base: Tile) -> bool:
        return self.stack.basemap_over_imagery or base in self._gaps or not base.lies_within(self._grid)

    def _load(self, requests: Iterable[_Request]) -> None:
        lacking = self._painted.hold(requests)
        for is_remote, threads, name in ((False, _PAINTING_THREADS, "tiles"), (True, CONNECTIONS, "basemap")):
            own = [key for key in lacking if isinstance(key.source, Basemap) == is_remote]
            if own and is_remote not in self._loaders:
                self._loaders[is_remote] = Loader(self._paint, self._on_loaded, threads, name)
            if is_remote in self._loaders:
                self._loaders[is_remote].request(own)

    def _paint(self, key: _Request) -> LayerTile:
        source, tile, density = key
        picture = source.paint(self._grid, tile, density)
        if picture is None:
            return LayerTile(None)
        least, most, _, _ = cv2.minMaxLoc(cv2.extractChannel(picture, 3))
        return LayerTile(picture if most else None, is_opaque=least == 255)

    def collect(self) -> list[Exception]:
        """Take in what has loaded, and return what went wrong. A tile that failed shows nothing."""
        errors = []
        for key, value in (loaded for loader in self._loaders.values() for loaded in loader.collect()):
            if isinstance(value, Exception):
                errors.append(value)
            self._painted.put(key, LayerTile(None) if isinstance(value, Exception) else value)
            self._pieces = None
        return errors

    @property
    def idle(self) -> bool:
        """Whether the layers have been loaded and collected. The basemap may yet be coming."""
        return False not in self._loaders or self._loaders[False].idle

    @property
    def finished(self) -> bool:
        return False not in self._loaders or self._loaders[False].finished

    def has_layers(self, ground: GroundTiles) -> bool:
        if ground == self._complete:
            return True
        is_loaded = all(request in self._painted for request in self._list_layer_requests(ground))
        if is_loaded and self._requested and ground == self._requested[0]:
            self._complete = ground
        return is_loaded

    def has_basemap(self, ground: GroundTiles) -> bool:
        """A tile that could not be fetched counts as there."""
        return all(request in self._painted for request in self._list_basemap_requests(ground))

    # Blending

    def blend(self, drawn: Sequence[Drawn], ground: GroundTiles) -> list[Drawn]:
        """The imagery's tiles or their pieces, and the ground beyond, with the best that has loaded of each layer."""
        if not self.stack.from_the_bottom:
            return list(drawn)
        if self._pieces is None or self._pieces[0] != ground:
            self._pieces = ground, {base: self._cut_up(base, fine) for base, fine in ground.items()}
        pieces = self._pieces[1]
        beyond = [(base, _NO_GROUND, False) for base in ground if not base.touches(self._grid)]
        blended = [
            self._draw(base, imagery, crisp, piece, coats)
            for base, imagery, crisp in (*drawn, *beyond)
            for piece, coats in pieces[base]
            if coats or piece.touches(self._grid)
        ]
        for key in list(self._pictures)[: -2 * len(blended)]:  # a comparison shows two dates
            del self._pictures[key]
        return blended

    def _cut_up(self, base: Tile, fine: Sequence[Tile]) -> list[_Piece]:
        stack = self.stack
        layers = stack.from_the_bottom if self._shows_basemap(base) else stack.layers
        return list(_join_alike(base, [(tile, tuple(self._find_coats(layers, tile))) for tile in fine]))

    def _find_coats(self, layers: Iterable[ShownLayer], tile: Tile) -> Iterator[_Coat]:
        for layer in layers:
            wanted = tile.coarsen_to(self._finest[layer.source])
            levels = _STAND_IN_LEVELS_OF_LINES if layer.source.has_lines else _STAND_IN_LEVELS
            for level in range(wanted.level, wanted.level + levels + 1):
                ancestor = wanted.ancestor(level)
                if painted := self._painted.get(_Request(layer.source, ancestor, self._density)):
                    if painted.picture is not None:
                        is_under = layer is self.stack.basemap and not self.stack.basemap_over_imagery
                        yield _Coat(painted, ancestor, layer.opacity, is_under)
                    break

    def _draw(self, base: Tile, imagery: Array, crisp: bool, piece: Tile, coats: tuple[_Coat, ...]) -> Drawn:
        if piece == base and not coats and base.lies_within(self._grid):
            return base, imagery, crisp
        key = id(imagery), crisp, piece, coats
        blended = self._pictures.pop(key, None) or _blend(self._grid, base, imagery, crisp, piece, coats)
        self._pictures[key] = blended
        return piece, blended.picture, crisp and all(coat.tile.level >= base.level for coat in coats)


def _coarsen(request: _Request, levels: int) -> _Request:
    return request._replace(tile=request.tile.ancestor(request.tile.level + levels))


def _join_alike(tile: Tile, pieces: Sequence[_Piece]) -> Iterator[_Piece]:
    """As few pieces of a tile as will do: those that have the same coats need not be drawn apart."""
    coats = pieces[0][1]
    if all(coat.tile.level >= tile.level for coat in coats) and all(own == coats for _, own in pieces):
        yield tile, coats
        return
    quarters: dict[Tile, list[_Piece]] = defaultdict(list)
    for piece in pieces:
        quarters[piece[0].ancestor(tile.level - 1)].append(piece)
    for quarter, own in quarters.items():
        yield from _join_alike(quarter, own)


def _blend(grid: Grid, base: Tile, imagery: Array, crisp: bool, piece: Tile, coats: Sequence[_Coat]) -> _Blended:
    """A piece of a tile's picture, with as many texels as its finest coat has."""
    levels_up = min((coat.tile.level for coat in coats), default=piece.level + 8) - piece.level
    side = max(SIDE >> levels_up, len(imagery) >> base.level - piece.level, 1)
    is_whole = piece.lies_within(grid)
    side = side if is_whole else SIDE  # so that the imagery's edge falls between texels
    picture = _cut_out(imagery, base, piece, side, crisp=crisp)
    if not is_whole:
        picture = _clear_beyond(grid, piece, picture)
    for coat in coats:
        assert coat.painted.picture is not None
        over = _cut_out(coat.painted.picture, coat.tile, piece, side, crisp=crisp and coat.tile.level == base.level)
        coated = _lay_over(picture, over, coat.opacity, is_opaque=coat.painted.is_opaque)
        if coat.only_in_gaps:
            cv2.copyTo(picture, cv2.compare(cv2.extractChannel(picture, 3), 255, cv2.CMP_EQ), coated)
        picture = coated
    if not is_whole:  # the renderer leaves out the texels that have no alpha, and must not thin the others
        cv2.insertChannel(cv2.compare(cv2.extractChannel(picture, 3), 0, cv2.CMP_GT), picture, 3)
    return _Blended(np.ascontiguousarray(picture), imagery)


def _cut_out(picture: Array, tile: Tile, piece: Tile, side: int, *, crisp: bool) -> Array:
    """The part of a tile's picture that a piece covers, at `side` texels a side. It may be the picture itself."""
    part = picture[piece.slices_in(tile, len(picture))]
    if len(part) == side:
        return part
    return cv2.resize(part, (side, side), interpolation=cv2.INTER_NEAREST if crisp else cv2.INTER_LINEAR)


def _clear_beyond(grid: Grid, piece: Tile, picture: Array) -> Array:
    cleared = cv2.resize(_NO_GROUND, (SIDE, SIDE), interpolation=cv2.INTER_NEAREST)
    if not (inside := piece.box.intersect(grid.coarsen(2.0**piece.level).box)).is_empty:
        cleared[inside.slices_in(piece.box)] = picture[inside.slices_in(piece.box)]
    return cleared


def _lay_over(picture: Array, over: Array, opacity: float, *, is_opaque: bool) -> Array:
    """`over` is premultiplied."""
    if is_opaque:
        return cv2.addWeighted(picture, 1 - opacity, over, opacity, 0)
    showing_through = cv2.convertScaleAbs(cv2.extractChannel(over, 3), alpha=-opacity, beta=255)
    dimmed = cv2.multiply(picture, cv2.merge([showing_through] * 4), scale=1 / 255)
    return cv2.addWeighted(dimmed, 1, over, opacity, 0)
