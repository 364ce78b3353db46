"""What a detector is: some views of a pair of dates, and a way to fit a score to each.

Throughout this package, x is the earlier date and y the later. A plane is one band, or something made from bands.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import Radiometry

PixelScore = Callable[[Array], Array]
"""From (x_planes + y_planes, ...) pixels, x above y, to their scores. A higher score is more anomalous."""

Fit = Callable[[Array, int], PixelScore]
"""From (x_planes + y_planes, pixels) samples, and `x_planes`. The result must pickle, to reach a cluster."""


@dataclass(frozen=True)
class View:
    """How one representation of the pair is scored, and how much it counts."""

    fit: Fit
    weight: float = 1.0
    pooling_cells: float = 0.75
    """The sigma of the blur that pools its scores."""
    rooted: bool = False
    """Take the square root. A Gaussian ratio grows with the square of a change, and would drown other views."""
    one_plane: bool = False
    """The view has one plane for each date, however many bands there are."""


@dataclass(frozen=True)
class Detector:
    views: tuple[View, ...]
    planes: Callable[[Array, Array, tuple[Radiometry, Radiometry]], Iterable[Array]]
    """From each date's (planes, rows, columns), the planes of each view in turn: x above y, by pixel or by cell."""
    title: str = ""
    description: str = ""
    """A few words and a sentence, by which the window offers it. Without them it shows the method's name alone."""

    @classmethod
    def of_pixels(cls, fit: Fit, title: str = "", description: str = "") -> "Detector":
        """A detector that scores each pixel from its own bands alone."""
        return cls((View(fit),), _stack_dates, title, description)


def _stack_dates(x: Array, y: Array, dates: tuple[Radiometry, Radiometry]) -> list[Array]:
    return [np.concatenate([x, y])]


def squared_length(matrix: Array, mean: Array, both: Array) -> Array:
    """|matrix (pixel - mean)|^2 for (planes, ...) pixels."""
    projected = matrix.astype(np.float32) @ (both.reshape(len(both), -1) - mean)
    return np.einsum("ij,ij->j", projected, projected).reshape(both.shape[1:])
