"""Which ground has been inspected, on which date."""

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.survey import ORIGIN_STEP_PX
from terrablink.project.storage.store import Store


class Coverage:
    """Each date's cells, as a set that is replaced and never changed, so other threads may read it."""

    CELL_PX = ORIGIN_STEP_PX

    def __init__(self, store: Store, site: str, grid: Grid) -> None:
        self._store, self._site, self._grid = store, site, grid
        self._cells: dict[str, frozenset[tuple[int, int]]] = {}
        self._unsaved: list[tuple[str, float, float]] = []

    def cells(self, acquisition_id: str) -> frozenset[tuple[int, int]]:
        """As (row, column)."""
        if acquisition_id not in self._cells:
            xy = np.reshape([(x, y) for _, x, y in self._store.coverage(self._site, acquisition_id)], (-1, 2))
            cols, rows = ((axis // self.CELL_PX).astype(int).tolist() for axis in self._grid.to_pixel(*xy.T))
            self._cells[acquisition_id] = frozenset(zip(rows, cols, strict=True))
        return self._cells[acquisition_id]

    def add(self, acquisition_id: str, rows: Array, cols: Array) -> bool:
        """True if any of the cells was new."""
        new = set(zip(rows.tolist(), cols.tolist(), strict=True)) - self.cells(acquisition_id)
        if new:
            self._cells[acquisition_id] |= new
            row, col = (np.array(list(new)).T + 0.5) * self.CELL_PX
            x, y = self._grid.to_xy(col, row)
            self._unsaved += [(acquisition_id, *point) for point in zip(x.tolist(), y.tolist(), strict=True)]
        return bool(new)

    def save(self) -> None:
        if self._unsaved:
            self._store.add_coverage(self._site, self._unsaved)
            self._unsaved = []

    @classmethod
    def mask(cls, cells: Array, box: Box, step_px: float) -> Array:
        """Which samples of `box`, each `step_px` grid pixels wide, lie in the (row, column) `cells`."""

        rows, cols = ((centres // cls.CELL_PX).astype(np.int64) for centres in box.centres(step_px))
        # A cell's row and column are packed into one integer, so that one search serves.
        return np.isin(rows[:, None] << 32 | cols, cells[:, 0] << 32 | cells[:, 1])
