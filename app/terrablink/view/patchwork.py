"""A piece of the groups' map in their colours, and the mixing of it into a tile's picture."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageColor

from terrablink.arrays import Array
from terrablink.cache import memoised
from terrablink.change.dating import STILL
from terrablink.project import NOT_SEEN, Maps, Piece
from terrablink.view.quadtree import SIDE, Tile

NOT_SEEN_COLOUR = (215, 220, 226)
MOST_BYTES = SIDE * SIDE * 8
"""Of one patchwork whose pixels have an episode each."""

_TO_THE_END = np.broadcast_to(np.int16(STILL), (SIDE, SIDE))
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
    def of(cls, piece: Piece, maps: Maps) -> "Patchwork":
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
