"""Finding the patches that are under the least size. A patch is a group's connected ground, whatever its dates."""

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.lessons import NO_GROUP, LeastPatch
from terrablink.mapping.measuring.areas import PixelAreas
from terrablink.mapping.pieces import Piece

_FIRST_REACH_PX = 128
_SCALE_SLACK = 0.005  # a projection's scale must not make 50 pixels of 10 m less than half a hectare


class Sieve:
    def __init__(self, least: LeastPatch, areas: PixelAreas) -> None:
        """A size in square metres leaves nothing out while pixels have no known size."""
        self._least, self._areas = least, areas
        self._least_px = areas.in_pixels(least.amount) if least.in_metres else least.amount

    def reach_px(self, level: int) -> int:
        """How far round a box to look at first. 0 if no patch can be too small."""
        least_px = self._least_px / 4**level
        return min(int(np.ceil(least_px)), _FIRST_REACH_PX) if least_px > 1 else 0

    def small_patches(self, piece: Piece, level: int, around: Box, box: Box, grid: Box) -> Array | None:
        """(episodes, rows, columns) of `box`, from a piece `around` it. None if one of them may go on beyond that."""
        own = box.slices_in(around)
        small = np.zeros((len(piece.group), *box.shape), bool)
        for group in np.unique(piece.group[piece.group != NO_GROUP]):
            its = piece.group == group
            ground = its.any(axis=0)
            count, patches = cv2.connectedComponents(ground.view(np.uint8), connectivity=4)
            if self._least.in_metres:
                pixels_m2 = self._areas.in_box(around, level)[ground]
                sizes = np.bincount(patches[ground], pixels_m2, count) * (1 + _SCALE_SLACK)
            else:
                sizes = np.bincount(patches[ground], minlength=count) * 4**level
            is_small, is_cut = sizes < self._least.amount, np.zeros(count, bool)
            is_small[0] = False
            rims = patches[0], patches[:, 0], patches[-1], patches[:, -1]
            for rim, edge, grid_edge in zip(rims, around, grid, strict=True):
                is_cut[rim] |= edge != grid_edge
            if (is_small & is_cut)[patches[own]].any():
                return None
            small |= its[:, *own] & is_small[patches[own]]
        return small
