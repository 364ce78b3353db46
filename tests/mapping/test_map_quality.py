"""How good a map of real imagery is after a few clicks. It guards against a slide, and sets no goal."""

from datetime import datetime
from importlib import resources

import numpy as np
import pytest
import rasterio
from scipy import ndimage

from held_imagery import classes, f1, features_of, taught

LOGGING = resources.files("terrablink.samples") / "logging"
VEGETATION_AND_SOIL = 4, 5


def read(path):
    with rasterio.open(path) as file:
        return file.read()


def mean_f1_over_clicks(features, truth, known, clicks=12):
    """Each click is in the middle of the map's thickest error."""
    mapped, spots, scores = np.zeros(truth.shape, bool), [], []
    for _ in range(clicks):
        errors = (mapped != truth) & known
        depths = [ndimage.distance_transform_edt(np.pad(errors & side, 1))[1:-1, 1:-1] for side in (truth, ~truth)]
        row, col = np.unravel_index(np.maximum(*depths).argmax(), truth.shape)
        spots.append((int(row), int(col), int(truth[row, col])))
        mapped = classes(taught(features, *spots)) == 1
        scores.append(f1(mapped & known, truth & known))
    return np.mean(scores)


@pytest.fixture(scope="module")
def logging():
    """Each clear summer date's image. The reference is computed, not labelled: cleared ground has become redder."""
    summer = sorted(LOGGING.glob("*-0[6-9]-*.tif"))
    clear = [path for path in summer if np.isin(read(LOGGING / "scl" / path.name), VEGETATION_AND_SOIL).mean() > 0.9]
    images = {datetime.fromisoformat(path.stem): read(path).astype(float) for path in clear}
    reds = [np.median([one[2] for day, one in images.items() if day.year == year], axis=0) for year in (2016, 2020)]
    rise = np.subtract(*(red - np.median(red) for red in reversed(reds)))
    return images, rise > 200, (rise > 200) | (rise < 80)


def test_clearings_are_mapped_from_a_pair(logging):
    images, cleared, known = logging
    first, *_, last = images.values()
    assert mean_f1_over_clicks(features_of([first, last]), cleared, known) > 0.62


def test_clearings_are_mapped_from_a_long_series(logging):
    images, cleared, known = logging
    assert mean_f1_over_clicks(features_of(list(images.values()), times=list(images)), cleared, known) > 0.5


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("pair", "floor"),
    [
        ("pairs/oscd_paris", 0.4),
        ("events/ombria_s2_0069", 0.85),
        ("other_pairs/hetero_sardinia", 0.74),
        ("radar/gao_ottawa", 0.86),
    ],
)
def test_labelled_pairs_are_mapped(real_data, pair, floor):
    before, after, (truth,) = (read(real_data / pair / f"{name}.tif") for name in ("before", "after", "truth"))
    assert mean_f1_over_clicks(features_of([before, after]), truth == 1, truth < 2) > floor
