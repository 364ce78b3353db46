"""A map of more tiles than can be drawn at once, in a window that is short of memory."""

import shutil
import threading

import numpy as np
import pytest
import rasterio
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor

import scenes
import terrablink
from terrablink.cache import share_memory
from terrablink.mapping.features.feature_cache import FeatureCache
from terrablink.project import SiteMaps

SIZE = 768
SIDE = 40
TAUGHT, TWIN, DENIED = (200, 200), (512, 300), (400, 560)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder, after = tmp_path_factory.mktemp("plain"), scenes.ground(SIZE)
    for place in (TAUGHT, TWIN, DENIED):
        after = scenes.planted(after, place, side=SIDE)
    with terrablink.detect(scenes.save(folder, scenes.ground(SIZE), scenes.later(after)), folder / "p.blink") as made:
        made.teach(*made.site().survey.grid.to_xy(*TAUGHT[::-1]), "Built")
    return folder / "p.blink"


@pytest.fixture
def teaching(analyst, plain, tmp_path, monkeypatch):
    monkeypatch.setattr(SiteMaps, "is_slow_to_draw", lambda *_: True)
    share_memory(0)  # nothing is kept but what the view holds
    analyst.open(shutil.copytree(plain, tmp_path / plain.name))
    analyst.press("Home", "Q")
    analyst.context.map.panel.teaching.opacity.setValue(100)
    analyst.until(lambda: analyst.context.map.area_totals.counted and analyst.context.settled)
    yield analyst
    share_memory(None)


def mapped_on_screen(analyst, rows, cols):
    x, y = analyst.screen_of(rows, cols).astype(int).T
    return (analyst.screen()[y, x] == QColor(analyst.context.map.active_group.group.colour).getRgb()[:3]).all(axis=-1)


def clearings_on_screen(analyst):
    return mapped_on_screen(analyst, *(np.array([TAUGHT, TWIN, DENIED]).T + 8)).tolist()


def test_a_click_shows_roughly_before_the_exact_map_is_drawn(teaching, monkeypatch):
    assert clearings_on_screen(teaching) == [True, True, True]
    may_go_on, tile = threading.Event(), SiteMaps.tile
    monkeypatch.setattr(SiteMaps, "tile", lambda *at, rough: (rough or may_go_on.wait(60)) and tile(*at, rough=rough))
    teaching.click(teaching.screen_of(*DENIED), button=Qt.MouseButton.RightButton)
    teaching.until(lambda: teaching.viewport.render_loop.map_current)
    meanwhile = clearings_on_screen(teaching), teaching.viewport.sharp
    may_go_on.set()
    teaching.settle()
    assert meanwhile[0][::2] == [True, False]
    assert meanwhile == (clearings_on_screen(teaching), False)


def test_the_view_settles_to_what_is_exported(teaching, tmp_path):
    teaching.viewport.navigator.go_to(TWIN[1], TWIN[0], 2 * SIDE, seconds=0)
    teaching.settle()
    teaching.click(teaching.screen_of(TWIN[0] + 15, TWIN[1] + 15))
    teaching.press("Esc")
    teaching.settle()
    teaching.session.project.map("Built").write(tmp_path / "built.tif")
    rows, cols = (np.mgrid[-25:25, -25:25].reshape(2, -1).T + TWIN).T
    with rasterio.open(tmp_path / "built.tif") as written:
        exported = written.read(1)[rows, cols] == 1
    assert 0 < exported.mean() < 1
    assert np.array_equal(mapped_on_screen(teaching, rows, cols), exported)


def test_taking_up_the_tool_again_prepares_the_view_for_a_click(teaching):
    features = teaching.session.maps.class_map.features
    teaching.press("Esc")
    teaching.settle()
    assert not features.is_known_to_be_seen(TAUGHT)
    teaching.press("Q")
    teaching.until(lambda: teaching.viewport.scene.idle)
    assert all(features.is_known_to_be_seen(place) for place in (TAUGHT, TWIN, DENIED))


def test_a_click_describes_nothing_again(teaching, monkeypatch):
    described, describe = [], FeatureCache.compute
    monkeypatch.setattr(FeatureCache, "compute", lambda *box: described.append(box) or describe(*box))
    teaching.click(teaching.screen_of(*TWIN))
    teaching.until(lambda: teaching.context.map.area_totals.counted and teaching.context.settled)
    assert not described
