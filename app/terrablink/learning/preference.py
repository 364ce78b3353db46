"""A Gaussian process from what rows look like, and where they lie, to how much they are wanted."""

import numpy as np

from terrablink.arrays import Array

BLOCK = 256
_KEPT_BLOCKS = 2
_LENGTH, _LINEAR, _LOCAL, _LOCAL_PX, _CONSTANT, _NOISE = 0.8, 0.3, 0.25, 40.0, 0.3, 1.0


class _Block:
    def __init__(self, count: int) -> None:
        self.rows = np.zeros(0, int)
        self.targets = np.zeros(0)
        self.kernel: Array | None = None
        self.mean = np.zeros(count, np.float32)


class Preference:
    """Labels are fitted in blocks, each to what the earlier ones left unexplained.

    That keeps the time and memory of one more label constant, however many there are.
    """

    def __init__(self, rows: Array, place_px: Array) -> None:
        self._columns = np.ascontiguousarray(rows.T, np.float32)
        self._squares = (self._columns**2).sum(axis=0)
        self._place = np.ascontiguousarray(place_px.T / _LOCAL_PX, np.float32)
        self._blocks: list[_Block] = []

    def _kernel(self, row: int) -> Array:
        """Matern 3/2 in the features, plus linear, local and constant terms."""
        dot = self._columns[:, row] @ self._columns
        r = np.sqrt(np.maximum(self._squares + self._squares[row] - 2 * dot, 0)) * np.float32(3**0.5 / _LENGTH)
        down, across = self._place - self._place[:, row, None]
        # Capped, because exp is slow where its result underflows.
        away = np.minimum(np.sqrt(down * down + across * across), 20)
        return (1 + r) * np.exp(-np.minimum(r, 30)) + _LINEAR * dot + _LOCAL * np.exp(-away) + _CONSTANT

    def fit(self, rows: Array, targets: Array) -> Array:
        """The posterior mean at every row. Only what differs from the last call is computed."""
        count, starts = len(self._squares), range(0, len(rows), BLOCK)
        del self._blocks[len(starts) :]
        self._blocks += [_Block(count) for _ in range(len(starts) - len(self._blocks))]
        mean = np.zeros(count, np.float32)
        for number, (block, start) in enumerate(zip(self._blocks, starts, strict=True)):
            own = rows[start : start + BLOCK]
            left = targets[start : start + BLOCK] - mean[own]
            if not (np.array_equal(own, block.rows) and np.array_equal(left, block.targets)):
                self._refit(block, own, left)
            if number < len(starts) - _KEPT_BLOCKS:
                block.kernel = None
            mean += block.mean
        return mean

    def _refit(self, block: _Block, rows: Array, targets: Array) -> None:
        known = block.rows.tolist() if block.kernel is not None else []
        kernel = np.empty((BLOCK, len(self._squares)), np.float32) if block.kernel is None else block.kernel
        for at, row in enumerate(rows.tolist()):
            if at >= len(known) or known[at] != row:
                kernel[at] = self._kernel(row)
        used = kernel[: len(rows)]
        weights = np.linalg.solve(used[:, rows] + _NOISE * np.eye(len(rows)), targets)
        block.rows, block.targets, block.kernel = rows.copy(), targets, kernel
        block.mean = weights.astype(np.float32) @ used
