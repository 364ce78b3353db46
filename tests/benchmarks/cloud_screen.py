"""F1 of the cloud screen on single labelled images.

    python tests/benchmarks/cloud_screen.py FOLDER [--pixel-size METRES]

Each subfolder holds `image.tif` and `truth.tif` (0 clear, 1 cloud, 2 shadow).
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import rasterio

from terrablink.arrays import Array
from terrablink.imagery.band_roles import roles_from_names
from terrablink.imagery.clouds.screen import (
    SUSPECTED_CLOUD,
    SUSPECTED_FRINGE,
    SUSPECTED_SHADOW,
    UNSUSPECTED,
    NamedPixels,
    screen_for_cloud,
)
from terrablink.imagery.pixels import Pixels

TRUE_CLOUD, TRUE_SHADOW = 1, 2


def f1(found: Array, true: Array) -> float:
    hits = int((found & true).sum())
    return 2 * hits / max(int(found.sum() + true.sum()), 1)


def read_date(path: Path) -> NamedPixels:
    with rasterio.open(path) as file:
        values = file.read().astype(np.float32)
        roles = [role or "" for role in roles_from_names(file.descriptions)]
    return NamedPixels(Pixels(values, np.zeros(values.shape[1:], np.uint8)), roles)


def measure(folder: Path, pixel_size_m: float | None) -> dict[str, float]:
    marks = screen_for_cloud(read_date(folder / "image.tif"), pixel_size_m=pixel_size_m)
    with rasterio.open(folder / "truth.tif") as file:
        truth = file.read(1)
    return {
        "cloud": f1(marks == SUSPECTED_CLOUD, truth == TRUE_CLOUD),
        "cloud with fringe": f1(np.isin(marks, (SUSPECTED_CLOUD, SUSPECTED_FRINGE)), truth == TRUE_CLOUD),
        "shadow": f1(marks == SUSPECTED_SHADOW, truth == TRUE_SHADOW),
        "either": f1(marks != UNSUSPECTED, np.isin(truth, (TRUE_CLOUD, TRUE_SHADOW))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="F1 of the cloud screen on single labelled images.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pixel-size", type=float, metavar="METRES")
    arguments = parser.parse_args()
    images = sorted(arguments.folder.glob("*/image.tif"))
    if not images:
        parser.error(f"No subfolder of {arguments.folder} holds an image.tif.")
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    for image in images:
        scores = measure(image.parent, arguments.pixel_size)
        print(f"{image.parent.name:20}", " | ".join(f"{name} {score:.2f}" for name, score in scores.items()))


if __name__ == "__main__":
    main()
