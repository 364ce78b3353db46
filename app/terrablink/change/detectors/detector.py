"""What a detector is: some views of a pair of dates, and a way to fit a score to each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import Radiometry

PixelScore = Callable[[Array], Array]
"""From (x_planes + y_planes, ...) pixels, x above y, to their scores. A higher score is more anomalous."""

Fit = Callable[[Array, int], PixelScore]
"""From (x_planes + y_planes, pixels) samples, and `x_planes`. The result must pickle, to reach a cluster."""


@dataclass(frozen=True)
class View:
    """How one view is scored, and how much it counts."""

    fit: Fit
    weight: float = 1.0
    pooling_cells: float = 0.75
    """The width of the blur that pools its scores."""
    rooted: bool = False
    """Take the square root. A Gaussian ratio grows with the square of a change, and would drown other views."""
    one_plane: bool = False
    """The view has one plane for each date, however many bands there are."""


class Term(NamedTuple):
    """A view's part in a detector's score: gain * (pooled score - centre).

    For a rooted view, the pooled score is the root of its excess over the origin.
    """

    score: PixelScore
    gain: float
    centre: float
    origin: float


@dataclass(frozen=True)
class Detector:
    views: tuple[View, ...]
    planes: Callable[[Array, Array, tuple[Radiometry, Radiometry]], list[Array]]
    """From each date's (planes, rows, columns), the planes of each view: x above y, by pixel or by cell."""
    in_one_pass: Callable[[Array, Array, tuple[Radiometry, Radiometry], Sequence[Term]], Array] | None = None
    """A quicker way to the sum of the views' terms, by cell."""

    @classmethod
    def of_pixels(cls, fit: Fit) -> "Detector":
        """A detector that scores each pixel from its own bands alone."""
        return cls((View(fit),), _stacked)


def _stacked(x: Array, y: Array, dates: tuple[Radiometry, Radiometry]) -> list[Array]:
    return [np.r_[x, y]]


def squared_length(matrix: Array, mean: Array, both: Array) -> Array:
    """|matrix (pixel - mean)|^2 for (planes, ...) pixels."""
    projected = matrix.astype(np.float32) @ (both.reshape(len(both), -1) - mean)
    return np.einsum("ij,ij->j", projected, projected).reshape(both.shape[1:])
