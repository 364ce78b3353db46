"""How well the queue serves an analyst on the two samples. It guards against a slide, and sets no goal."""

from importlib import resources

import numpy as np
import pytest
import rasterio
from scipy import ndimage

import terrablink

SAMPLES = resources.files("terrablink.samples")

# Row and column of each simulated change in the coast sample, as app/terrablink/samples/build.py plants them.
LASTING = [(854, 160), (550, 271), (603, 543), (803, 238), (501, 411), (698, 357)]
BOATS = [(870, 722), (351, 893)]
REACH_PX = 7


def pixel(project, cue):
    col, row = project.survey.grid.to_pixel(cue.x, cue.y)
    return int(row), int(col)


def plant_at(project, cue):
    return next((at for at in LASTING + BOATS if abs(np.subtract(at, pixel(project, cue))).max() <= REACH_PX), None)


@pytest.fixture(scope="module")
def coast(tmp_path_factory):
    path = tmp_path_factory.mktemp("coast") / "coast.blink"
    with terrablink.detect(str(SAMPLES / "coast"), path, analyst="ana") as project:
        yield project


def test_unaided_the_lasting_changes_of_the_coast_come_early_among_115_shadows(coast):
    assert len({plant_at(coast, cue) for cue in coast.queue(20)} & {*LASTING}) >= 5


def test_with_labels_every_change_of_the_coast_is_seen_in_a_few_looks(coast):
    seen, looks = set(), 0
    while not seen >= {*LASTING, *BOATS} and looks < 60:
        (cue,), looks = coast.queue(1), looks + 1
        plant = plant_at(coast, cue)
        seen.add(plant)
        coast.label(cue.id, *(("change", "important") if plant else ("false alarm", "ignore")))
    while coast.undo():
        pass
    assert looks <= 15


def summer_red(year):
    reds = []
    for path in (SAMPLES / "logging").glob(f"{year}-0[6-9]-*.tif"):
        with rasterio.open(path) as file, rasterio.open(path.parent / "scl" / path.name) as classes:
            if np.isin(classes.read(), (4, 5)).mean() > 0.9:  # vegetation and soil
                reds.append(file.read(3).astype(float))
    red = np.median(reds, axis=0)
    return red - np.median(red)


def test_the_first_cues_of_the_logging_sample_lie_on_clearings(tmp_path):
    """The reference is computed, not labelled: cleared ground is redder than in the last clear summer."""
    rise = np.diff([summer_red(year) for year in (2016, 2017, 2019, 2020)], axis=0)  # 2018 has one summer date
    cleared = ndimage.binary_dilation((rise > 200).any(axis=0), iterations=2)
    with terrablink.detect(str(SAMPLES / "logging"), tmp_path / "logging.blink") as project:
        hits = [cleared[pixel(project, cue)] for cue in project.queue(15)]
    assert cleared.mean() < 0.5
    assert sum(hits) >= 12
