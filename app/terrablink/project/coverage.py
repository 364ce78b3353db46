"""Which ground has been looked at closely, on which date."""

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.project.project import Project

CELL_PX = 16


class Coverage:
    """Each date's cells, as a set that is replaced and never changed, so other threads may read it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._cells: dict[str, frozenset[tuple[int, int]]] = {}
        self._unsaved: list[tuple[str, float, float]] = []

    def cells(self, frame_id: str) -> frozenset[tuple[int, int]]:
        """As (row, column)."""
        if frame_id not in self._cells:
            xy = np.reshape(self._project.store.rows("SELECT x, y FROM looked WHERE frame = ?", frame_id), (-1, 2))
            col, row = (axis // CELL_PX for axis in self._project.survey.grid.to_pixel(*xy.T))
            self._cells[frame_id] = frozenset(zip(row.astype(int).tolist(), col.astype(int).tolist(), strict=True))
        return self._cells[frame_id]

    def add(self, frame_id: str, rows: Array, cols: Array) -> bool:
        """True if any of the cells was new."""
        new = set(zip(rows.tolist(), cols.tolist(), strict=True)) - self.cells(frame_id)
        if new:
            self._cells[frame_id] |= new
            row, col = (np.array(list(new)).T + 0.5) * CELL_PX
            x, y = self._project.survey.grid.to_xy(col, row)
            self._unsaved += [(frame_id, *point) for point in zip(x.tolist(), y.tolist(), strict=True)]
        return bool(new)

    def save(self) -> None:
        if self._unsaved:
            self._project.store.add_looked(self._unsaved)
            self._unsaved = []


def looked_mask(cells: Array, box: Box, step_px: float) -> Array:
    """Which samples of `box`, each `step_px` grid pixels wide, lie in the (row, column) `cells`."""
    rows, cols = (((np.arange(a, b) + 0.5) * step_px // CELL_PX).astype(np.int64) for a, b in (box[::2], box[1::2]))
    return np.isin(rows[:, None] << 32 | cols, cells[:, 0] << 32 | cells[:, 1])
