"""Cutting a scene into tiles, in an order that decodes each chunk once and keeps few of them."""

from terrablink.change.pipeline.tiles import HALO_PX
from terrablink.imagery.grid import Box, Grid

_PANEL_TILES = 12
_LIFT_PX = 256
"""Rows of tiles end in the middle of a chunk. With their halos they then share one row of chunks, and not two."""
_LEAST_LIFTED_ROWS = 4
_REACH_PX = HALO_PX + 64  # with room for a shift


def tile_boxes(grid: Grid, side: int) -> list[Box]:
    """Row by row within panels, each narrow enough for the chunks that rows share to stay cached."""
    lift = _LIFT_PX if side > _LIFT_PX and grid.height > _LEAST_LIFTED_ROWS * side else 0
    boxes = [cell.moved(0, -lift).within(grid.box) for cell in grid.box.moved(0, lift).cells(side)]
    panels = -(-grid.width // (_PANEL_TILES * side))
    return sorted(boxes, key=lambda box: (box.left * panels // grid.width, box.top, box.left))


def spent_after(tile: Box, grid: Grid) -> tuple[int, int]:
    """The row and column, above and to the left of which the later tiles of its panel read nothing."""
    bottom = tile.bottom - _REACH_PX * (tile.bottom < grid.height)
    right = tile.right - _REACH_PX * (tile.right < grid.width)
    return bottom, right
