"""Adding dates that cover more ground than the project."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

import scenes
import terrablink
from terrablink.change.settings import Settings
from terrablink.imagery import survey as surveys
from terrablink.project import creation

LEFT_PX = 107
OUTSIDE, FAR_OUTSIDE = (150, 70), (60, 20)


@pytest.fixture
def images(tmp_path):
    """Two dates of the right part, where SPOT changes, and two of the whole, between which the left changes."""
    before = scenes.ground()
    after = scenes.planted(before)
    last = scenes.planted(scenes.planted(after, OUTSIDE), FAR_OUTSIDE)
    right = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(LEFT_PX, 0)}
    dates = [scenes.later(date, seed) for seed, date in enumerate((before, after, after, last))]
    narrow = scenes.save(tmp_path / "narrow", *(date[..., LEFT_PX:] for date in dates[:2]), place=right)
    return narrow + scenes.save(tmp_path / "wide", *dates)[2:]


def test_the_grid_grows_once_two_dates_share_more_and_the_review_stays_on_its_ground(tmp_path, images):
    path = tmp_path / "p.blink"
    with terrablink.detect(images[:2], path) as project:
        old_grid, cue, coverage = project.site().survey.grid, project.queue(1)[0], project.site().coverage()
        project.label(cue.id, "roof")
        coverage.add("any", np.array([2]), np.array([3]))
        coverage.save()
    with terrablink.add(path, images[2]) as project:
        assert project.site().survey.grid == old_grid
    with terrablink.add(path, images[3]) as project:
        grid = project.site().survey.grid
        assert project.labels() == {cue.id: "roof"}
        assert not any(scenes.near(other) for other in project.queue())
        strongest = sorted(project.queue(), key=lambda new: -new.score)[:2]
        assert all(any(scenes.near(new, at) for new in strongest) for at in (OUTSIDE, FAR_OUTSIDE))
        ((row, col),) = project.site().coverage().cells("any")
        assert grid.to_xy(16 * col, 16 * row) == old_grid.to_xy(16 * 3, 16 * 2)
        for file in project.site().score_maps().values():
            with rasterio.open(file) as scores:
                assert scores.transform @ (0, 0) == grid.transform @ (0, 0)


@pytest.mark.parametrize(("area_left_px", "grows"), [(50, True), (130, False)])
def test_an_area_limits_the_growth(tmp_path, images, area_left_px, grows):
    area = shapely.box(area_left_px - LEFT_PX, 10, 120, 240)
    survey = surveys.limit_to_area(creation.read_sites(images[:2]), area)
    creation.build(survey, Settings(), tmp_path / "p.blink")
    with terrablink.add(tmp_path / "p.blink", images[2:]) as project:
        assert (project.site().survey.grid != survey.grid) == grows
        assert any(scenes.near(cue, OUTSIDE) for cue in project.queue()) == grows
        assert min(scenes.row_col(cue)[1] for cue in project.queue()) >= area_left_px - 2
