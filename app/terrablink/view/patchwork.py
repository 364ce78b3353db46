"""A piece of the groups' map in their colours, and the mixing of it into a tile's picture."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import ImageColor

from terrablink.arrays import Array
from terrablink.cache import memoised
from terrablink.project import NOT_SEEN, Maps, Piece
from terrablink.view.quadtree import SIDE, Tile

NOT_SEEN_COLOUR = (215, 220, 226)
MOST_BYTES = SIDE * SIDE * 6
"""Of one patchwork."""

_NEVER = np.iinfo(np.int16).max
_MESH_PX = 6
_ROWS, _COLS = np.indices((SIDE, SIDE))
_MESH = ((_ROWS + _COLS) % _MESH_PX == 0) | ((_ROWS - _COLS) % _MESH_PX == 0)


@memoised(4)
def _palette(colours: tuple[str, ...]) -> Array:
    """By group number, each as one uint32 of four bytes, blue first."""
    palette = np.full((NOT_SEEN + 1, 4), 255, np.uint8)
    palette[NOT_SEEN, :3] = NOT_SEEN_COLOUR[::-1]
    for number, colour in enumerate(colours, 1):
        palette[number, :3] = ImageColor.getrgb(colour)[2::-1]
    return palette.view(np.uint32).ravel()


@memoised(8)
def _plain(colour: int) -> Array:
    return np.full((SIDE, SIDE), colour, np.uint32)


@dataclass(frozen=True, eq=False)
class Patchwork:
    """It does not keep its `Maps` alive."""

    colours: Array
    """(SIDE, SIDE) uint32. Those of one colour throughout share it."""
    shown_from: Array
    """(SIDE, SIDE) int16: the number of the first date on which each pixel is coloured."""
    earliest: int
    nbytes: int

    @classmethod
    def of(cls, piece: Piece, maps: Maps) -> "Patchwork":
        palette = _palette(tuple(group.colour for group in maps.groups))
        lowest, highest, _, _ = cv2.minMaxLoc(piece.group, piece.group)  # of those that are not 0
        shown_from = np.full((SIDE, SIDE), _NEVER, np.int16)
        cv2.copyTo(piece.first, piece.group, shown_from)
        if highest == NOT_SEEN:
            np.copyto(shown_from, np.where(_MESH, np.int16(0), np.int16(_NEVER)), where=piece.group == NOT_SEEN)
        earliest = int(shown_from.min())
        if lowest == highest:
            return cls(_plain(int(palette[int(highest)])), shown_from, earliest, shown_from.nbytes)
        return cls(palette.take(piece.group), shown_from, earliest, MOST_BYTES)

    def laid_on(self, bare: Array, tile: Tile, source: Tile, until: int, opacity: float) -> Array:
        """It is that of `source`, which is the tile or one of its ancestors."""
        part = tile.part_of(source)
        colours = self.colours.view(np.uint8).reshape(SIDE, SIDE, 4)[part]
        coloured = (self.shown_from[part] <= until).view(np.uint8)
        if (size := bare.shape[:2]) != coloured.shape:
            colours = cv2.resize(colours, size, interpolation=cv2.INTER_NEAREST)
            coloured = cv2.resize(coloured, size, interpolation=cv2.INTER_NEAREST)
        mixed = cv2.addWeighted(bare, 1 - opacity, colours, opacity, 0)
        return cv2.copyTo(mixed, coloured, bare.copy())


BLANK = Patchwork(_plain(0), np.full((SIDE, SIDE), _NEVER, np.int16), _NEVER, nbytes=0)
