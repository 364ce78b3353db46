"""A Gaussian process from what rows look like, and where they lie, to how much they are wanted."""

from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array

BLOCK = 256
"""Labels that are fitted together."""
_KEPT_BLOCKS = 2  # whose kernel rows stay in memory, for the next label and for an undo
_SPARE_COLUMNS = 512  # in those kernels, for rows that are added


@dataclass(frozen=True)
class KernelParams:
    """Matern 3/2 in the features, of weight 1, plus linear, local and constant terms."""

    length: float = 0.8
    linear: float = 0.3
    local: float = 0.25
    local_px: float = 40.0
    constant: float = 0.3
    noise: float = 1.0
    across_sites: float = 0.75
    """The correlation of what is wanted at two sites. Places at two sites are never near."""


KERNEL = KernelParams()


class _LabelBlock:
    """Some labelled rows, and the posterior mean that they add at every row."""

    def __init__(self, count: int) -> None:
        self.rows = np.zeros(0, int)
        self.targets = np.zeros(0)
        self.weights = np.zeros(0, np.float32)
        self.kernel: Array | None = None
        self.mean = np.zeros(count, np.float32)


class Preference:
    """Labels are fitted in blocks, each to what the earlier ones left unexplained.

    That keeps the time and memory of one more label constant, however many there are.
    """

    def __init__(self, rows: Array, place_px: Array, site: Array) -> None:
        self._site, self._squares = np.zeros(0, int), np.zeros(0, np.float32)
        self._columns, self._place = np.zeros((rows.shape[1], 0), np.float32), np.zeros((2, 0), np.float32)
        self._blocks: list[_LabelBlock] = []
        self.add_rows(rows, place_px, site)

    def add_rows(self, rows: Array, place_px: Array, site: Array) -> None:
        added = slice(len(self._site), len(self._site) + len(site))
        columns = np.ascontiguousarray(rows.T, np.float32)
        self._site, self._squares = np.r_[self._site, site], np.r_[self._squares, (columns**2).sum(axis=0)]
        self._columns = np.hstack([self._columns, columns])
        self._place = np.hstack([self._place, np.ascontiguousarray(place_px.T / KERNEL.local_px, np.float32)])
        for block in self._blocks:
            kernel = self._evaluate_kernel(block.rows, added)
            block.mean = np.r_[block.mean, block.weights @ kernel]
            if block.kernel is not None:
                if block.kernel.shape[1] < added.stop:
                    block.kernel = np.pad(block.kernel[:, : added.start], [(0, 0), (0, len(site) + _SPARE_COLUMNS)])
                block.kernel[: len(kernel), added] = kernel

    def _evaluate_kernel(self, rows: Array | int, others: slice = slice(None)) -> Array:
        """(rows, others), or (others,) for one row."""
        dot = self._columns[:, rows].T @ self._columns[:, others]
        squared = self._squares[others] + self._squares[rows, None] - 2 * dot
        r = np.sqrt(np.maximum(squared, 0)) * np.float32(3**0.5 / KERNEL.length)
        down, across = (axis[others] - axis[rows, None] for axis in self._place)
        # Capped, because exp is slow where its result underflows.
        away = np.minimum(np.sqrt(down * down + across * across), 20)
        matern = (1 + r) * np.exp(-np.minimum(r, 30))
        alike = matern + KERNEL.linear * dot
        at_its_site = alike + KERNEL.local * np.exp(-away) + KERNEL.constant
        elsewhere = KERNEL.across_sites * (alike + KERNEL.constant)
        return np.where(self._site[others] == self._site[rows, None], at_its_site, elsewhere)

    def fit(self, rows: Array, targets: Array) -> Array:
        """The posterior mean at every row. Only what differs from the last call is computed."""
        count, starts = len(self._squares), range(0, len(rows), BLOCK)
        del self._blocks[len(starts) :]
        self._blocks += [_LabelBlock(count) for _ in range(len(starts) - len(self._blocks))]
        mean = np.zeros(count, np.float32)
        for number, (block, start) in enumerate(zip(self._blocks, starts, strict=True)):
            own = rows[start : start + BLOCK]
            residuals = targets[start : start + BLOCK] - mean[own]
            if not (np.array_equal(own, block.rows) and np.array_equal(residuals, block.targets)):
                self._refit(block, own, residuals)
            if number < len(starts) - _KEPT_BLOCKS:
                block.kernel = None
            mean += block.mean
        return mean

    def _refit(self, block: _LabelBlock, rows: Array, targets: Array) -> None:
        count = len(self._squares)
        known = {} if block.kernel is None else {row: at for at, row in enumerate(block.rows.tolist())}
        kernel = np.empty((BLOCK, count + _SPARE_COLUMNS), np.float32) if block.kernel is None else block.kernel
        used = kernel[: len(rows), :count]
        for at, row in enumerate(rows.tolist()):
            # When an earlier label goes, those after it move up, and their kernels have not been overwritten yet.
            if (was_at := known.get(row, -1)) != at:
                used[at] = kernel[was_at, :count] if was_at > at else self._evaluate_kernel(row)
        weights = np.linalg.solve(used[:, rows] + KERNEL.noise * np.eye(len(rows)), targets)
        block.rows, block.targets, block.kernel = rows.copy(), targets, kernel
        block.weights = weights.astype(np.float32)
        block.mean = block.weights @ used
