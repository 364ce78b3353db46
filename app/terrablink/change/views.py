"""The ways in which the default detector looks at a pair.

No one Gaussian describes a landscape, so the ratio is estimated in five views and their logs
are added, as if they were independent evidence. A view is both dates' planes, x above y.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.gaussian import Joint
from terrablink.change.pair import CELL, Radiometry, blur
from terrablink.imagery.pixels import block_mean

# Below 1, a pixel that has become unlike the whole scene counts for a little more than one that was.
_Y_WEIGHT = 0.85


class Recipe(NamedTuple):
    nu: float | None  # the t's degrees of freedom; None for a Gaussian
    pooling_cells: float
    weight: float


RECIPES = {
    "spectrum": Recipe(10, 0.9, 1.1),  # all bands
    "contrast": Recipe(10, 0.9, 1.0),  # log bands less their surroundings: blind to shade and season
    "detail": Recipe(3.5, 0.9, 1.1),  # one band's finest detail, at full resolution
    "texture": Recipe(10, 0.9, 0.7),  # that band's local spread
    "spot": Recipe(None, 0.5, 0.5),  # bands less their surroundings, light-tailed: keeps the faint and tiny
}


def _less_surroundings(planes: Array, out: Array) -> Array:
    """High-pass at about 4 cells, with the wide blur done on a coarser copy."""
    for plane, result in zip(planes, out, strict=True):
        wide = cv2.resize(blur(block_mean(plane, 2), 1.8), plane.shape[::-1])
        cv2.subtract(plane, wide, dst=result)
    return out


def _spread_in_cells(plane: Array) -> Array:
    """The variance of each cell's pixels. It overwrites the plane, which should be centred for precision."""
    mean = block_mean(plane, CELL)
    return cv2.absdiff(block_mean(np.square(plane, out=plane), CELL), np.square(mean, out=mean))


def views_of(x: Array, y: Array, dates: tuple[Radiometry, Radiometry]) -> dict[str, Array]:
    shape = x.shape[1] // CELL, x.shape[2] // CELL
    spectrum, contrast, spot = (np.empty((len(x) + len(y), *shape), np.float32) for _ in range(3))
    detail, texture = np.empty((2, *x.shape[1:]), np.float32), np.empty((2, *shape), np.float32)
    for plane, out in zip([*x, *y], spectrum, strict=True):
        cv2.resize(plane, shape[::-1], dst=out, interpolation=cv2.INTER_AREA)
    for i, (values, date, part) in enumerate(zip((x, y), dates, np.s_[: len(x), len(x) :], strict=True)):
        date.logarithm(spectrum[part], out=contrast[part])
        plane, cells = values[date.structure], spectrum[part][date.structure]
        cv2.subtract(plane, cv2.resize(blur(cells, 1.1), plane.shape[::-1]), dst=detail[i])
        cv2.sqrt(blur(_spread_in_cells(plane - date.median[date.structure]), 0.6), dst=texture[i])
    _less_surroundings(spectrum, spot)
    _less_surroundings(contrast, contrast)
    return {"spectrum": spectrum, "contrast": contrast, "detail": detail, "texture": texture, "spot": spot}


def fit_ratio(name: str, samples: Array, x_planes: int) -> Callable[[Array], Array]:
    joint = Joint.fit(samples, 1 if name in ("detail", "texture") else x_planes)
    nu = RECIPES[name].nu
    return joint.gaussian_ratio if nu is None else partial(joint.heavy_ratio, nu=nu, y_weight=_Y_WEIGHT)
