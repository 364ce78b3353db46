"""The Outline tool on simulated roofs. A network that floods by colour stands in for the segmenting model."""

import shutil

import numpy as np
import pytest
import shapely
from PySide6.QtCore import Qt

import image_models
import regions
import scenes
import terrablink
import villages
from image_models import needs_extra
from terrablink.imagery import vectors
from terrablink.project import home
from terrablink.ui.outlining import encodings
from terrablink.ui.widgets.theme import SKETCH

pytestmark = needs_extra

CAME, ALSO_CAME, WENT = (40, 40, 64, 70), (40, 84, 64, 114), (100, 40, 124, 70)
ANNEX = (64, 44, 80, 66)
AT_EDGE = (0, 150, 20, 180)
SEAM = (150, 210, 174, 240)  # across the middle of two tiles' overlap
HALL = (290, 30, 330, 400)  # longer than a tile
SIZE_PX = 420


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, ground = tmp_path_factory.mktemp("outlining"), np.full((4, SIZE_PX, SIZE_PX), 1000.0)
    ground += np.random.default_rng(0).normal(0, 15, ground.shape) + np.linspace(0, 600, SIZE_PX)[:, None]
    after = villages.build(ground, [CAME, ALSO_CAME, AT_EDGE, SEAM, HALL], scenes.ODD)
    after = villages.build(after, [ANNEX], (300, 4000, 300, 900))
    images = scenes.save(folder / "in", villages.build(ground, [WENT], scenes.ODD), after, place=image_models.FINE)
    with terrablink.detect(images, folder / "p.blink") as project:
        project.teach(*image_models.FINE["transform"] @ (55, 52), "shed")
        project.teach(*image_models.FINE["transform"] @ (99, 52), "house")
    image_models.tiny_segmenter(folder / "model")
    return folder


@pytest.fixture
def network(monkeypatch):
    flooding = image_models.colour_segmenter(monkeypatch)
    yield flooding
    flooding.gate.set()


@pytest.fixture
def opened(analyst, made, network, tmp_path):
    home.choose_segmenter(str(made / "model"))
    analyst.open(shutil.copytree(made / "p.blink", tmp_path / "p.blink"))
    analyst.press("Esc")
    analyst.viewport.navigator.fit(seconds=0)
    analyst.settle()
    return analyst


@pytest.fixture
def outlining(opened):
    opened.press("Shift+P")
    opened.until(lambda: opened.context.outlining.look_ahead.is_ready)
    return opened


def click(analyst, lot, *, wait=True, **how):
    top, left, bottom, right = lot
    analyst.click(analyst.screen_of((top + bottom) / 2, (left + right) / 2), **how)
    if wait:
        analyst.settle()


def press(analyst, key):
    analyst.press(key)
    analyst.settle()


def fits(shape, *lots):
    truth = shapely.union_all([shapely.box(left, top, right, bottom) for top, left, bottom, right in lots])
    return (shape & truth).area / (shape | truth).area > 0.8


def draft(analyst):
    return analyst.context.outlining.tool.draft


def kept(analyst, *lots):
    """The group of each lot's finding. There must be no other findings."""
    project, grid = analyst.session.project, analyst.session.site.survey.grid
    shapes = {one: vectors.to_pixels(project.outline(one), None, grid) for one in project.labels()}
    assert len(shapes) == len(lots)
    assert {project.cue(one).origin for one in shapes} <= {"segmented"}
    return [next(project.labels()[one] for one, shape in shapes.items() if fits(shape, lot)) for lot in lots]


def test_a_street_takes_one_click_a_house_whether_it_came_or_went(outlining):
    click(outlining, CAME)
    rows, cols = np.nonzero((outlining.screen() == SKETCH.getRgb()[:3]).all(axis=2))
    assert (cols.max(), rows.max()) == pytest.approx(outlining.screen_of(*CAME[2:]), abs=3)
    assert len(draft(outlining).shape.exterior.coords) == 5
    for lot in (ALSO_CAME, WENT, AT_EDGE, SEAM):
        click(outlining, lot)
    press(outlining, "Return")
    assert kept(outlining, CAME, ALSO_CAME, WENT, AT_EDGE, SEAM) == ["house"] * 5
    assert sum(one.confirmed for one in outlining.session.project.objects("house")) == 5
    press(outlining, "Ctrl+Z")
    assert kept(outlining, CAME, ALSO_CAME, WENT, AT_EDGE)


def test_further_clicks_add_and_take_away_and_can_be_taken_back(outlining):
    click(outlining, CAME)
    click(outlining, ANNEX)
    assert fits(draft(outlining).shape, CAME, ANNEX)
    click(outlining, CAME, button=Qt.MouseButton.RightButton)
    assert fits(draft(outlining).shape, ANNEX)
    press(outlining, "Ctrl+Z")
    click(outlining, ANNEX, modifier=Qt.KeyboardModifier.ControlModifier)
    assert fits(draft(outlining).shape, CAME)
    click(outlining, ALSO_CAME, modifier=Qt.KeyboardModifier.ShiftModifier)
    assert fits(draft(outlining).shape, CAME, ALSO_CAME)
    press(outlining, "Esc")
    assert (draft(outlining), outlining.canvas.tool, kept(outlining)) == (None, "outline", [])
    press(outlining, "Esc")
    assert outlining.canvas.tool is None


def test_a_click_on_the_outline_gives_the_next_guess(outlining):
    click(outlining, CAME)
    first = draft(outlining)
    click(outlining, CAME)
    assert (first.date, draft(outlining).date) == (1, 0)
    outlining.context.display.go_to(1)
    assert outlining.context.display.survey.acquisitions[0].title in outlining.canvas.in_hand.caption()


def test_clicks_and_keys_that_come_early_are_answered_in_order(opened, network):
    network.gate.clear()
    opened.press("Shift+P")
    opened.until(lambda: opened.canvas.tool == "outline")
    number = {group.name: str(number) for number, group in opened.session.keys.groups.items()}
    click(opened, CAME, wait=False)
    opened.press(number["shed"])
    click(opened, ALSO_CAME, wait=False)
    click(opened, WENT, wait=False)
    opened.press("Return", number["house"])
    assert "You can click already" in opened.canvas.in_hand.caption()
    network.gate.set()
    opened.settle()
    assert kept(opened, CAME, ALSO_CAME, WENT) == ["shed", "shed", "house"]


def test_a_thing_longer_than_a_tile_is_outlined_whole(outlining):
    outlining.viewport.navigator.go_to(215, 310, 200, seconds=0)
    outlining.settle()
    click(outlining, HALL)
    assert draft(outlining).guess.place.zoom < draft(outlining).click.place.zoom
    assert fits(draft(outlining).shape, HALL)


@pytest.mark.parametrize("mode", ["single", "flicker", "swipe", "side", "two-colour"])
def test_the_date_that_shows_the_thing_is_used_in_any_mode_and_tilt(outlining, mode):
    outlining.context.display.set(mode=mode)
    navigator = outlining.viewport.navigator
    navigator.move(navigator.camera.turn(outlining.viewport.scene.terrain, 30, 40))
    outlining.settle()
    for lot, date in ((WENT, 0), (ALSO_CAME, 1)):
        click(outlining, lot)
        assert draft(outlining).date == date
        assert fits(draft(outlining).shape, lot)


def test_a_thing_is_not_kept_twice(outlining):
    for _ in range(2):
        click(outlining, CAME)
        press(outlining, "Return")
    assert kept(outlining, CAME) == ["house"]


def test_the_view_and_its_neighbours_are_encoded_before_any_click(outlining, network):
    look_ahead = outlining.context.outlining.look_ahead
    outlining.viewport.navigator.go_to(55, 52, 100, seconds=0)
    places = [look_ahead.locate(np.array(pixel)) for pixel in ((55, 52), (300, 52), (55, 300))]
    tiles = {tile for place in places for tile in look_ahead.encodings.find_tiles(place)}
    assert len(tiles) == 6
    outlining.until(lambda: all(map(look_ahead.encodings.holds, tiles)))


def test_looking_ahead_stops_when_its_memory_is_full(opened, network, monkeypatch):
    monkeypatch.setattr(encodings, "MAX_BYTES", 5 * 128 * 128 * 4)
    opened.press("Shift+P")
    look_ahead = opened.context.outlining.look_ahead
    opened.until(lambda: look_ahead.is_ready and not look_ahead.is_working)
    assert network.encoded == 2


def test_the_next_cue_is_encoded_ahead_at_its_own_site_and_outlined_there(analyst, made, network, tmp_path):
    home.choose_segmenter(str(made / "model"))
    terrablink.detect(regions.save_countries(tmp_path / "in"), tmp_path / "r.blink").close()
    analyst.open(tmp_path / "r.blink")
    session, look_ahead = analyst.session, analyst.context.outlining.look_ahead
    while session.project.cue(session.upcoming(1)[0]).site == session.site.name or not session.selected:
        session.step(1)
    analyst.settle()
    analyst.press("Shift+P")
    analyst.until(lambda: look_ahead.is_ready and not look_ahead.is_working)
    network.gate.clear()
    press(analyst, "Down")
    assert look_ahead.is_ready
    cue, outline = session.cue, session.outlines.of(session.project, session.selected)
    analyst.click(analyst.screen_of(*outline.centre[::-1]))
    analyst.press("Return")
    analyst.answer("clearing")
    analyst.until(session.project.labels)
    [found] = map(session.project.cue, session.project.labels())
    assert (found.site, found.origin) == (cue.site, "segmented")
    assert found.area_px == pytest.approx(regions.SIDE**2, rel=0.1)


def test_an_outline_is_kept_at_its_own_site_when_that_is_left(analyst, made, network, tmp_path):
    home.choose_segmenter(str(made / "model"))
    terrablink.detect(regions.save_countries(tmp_path / "in"), tmp_path / "r.blink").close()
    analyst.open(tmp_path / "r.blink")
    session = analyst.session
    session.select(session.id_at(0), 0)
    analyst.settle()
    analyst.press("Shift+P")
    analyst.until(lambda: analyst.context.outlining.look_ahead.is_ready)
    cue, outline = session.cue, session.outlines.of(session.project, session.selected)
    analyst.click(analyst.screen_of(*outline.centre[::-1]))
    analyst.until(lambda: draft(analyst))
    session.go_to_site(next(site.name for site in session.project.sites() if site.name != cue.site))
    analyst.until(session.project.labels)
    [found] = map(session.project.cue, session.project.labels())
    assert (found.site, session.selected) == (cue.site, None)


def test_another_model_can_be_named_and_a_wrong_one_loses_nothing(opened, made, tiny_model, tmp_path):
    opened.choose("segmenting_model")
    opened.answer(tiny_model)
    opened.until(lambda: not opened.context.tasks.busy)
    assert "is an image model, and a segmenting model is needed" in opened.reply("OK")
    assert home.preferences().segmenter == str(made / "model")
    opened.choose("segmenting_model")
    opened.answer(other := shutil.copytree(made / "model", tmp_path / "other"))
    opened.until(lambda: opened.context.outlining.look_ahead.is_ready)
    assert opened.context.outlining.look_ahead.encodings.segmenter.pin.name == str(other)


def test_a_model_that_has_gone_is_a_message(opened, tmp_path):
    home.choose_segmenter(str(tmp_path / "gone"))
    opened.press("Shift+P")
    assert "Segmenting model (F1) chooses another" in opened.reply("OK")
    assert opened.canvas.tool is None


@pytest.mark.parametrize("key", ["Shift+P", "Shift+E", "Down"])
def test_an_outline_is_kept_when_the_analyst_turns_to_something_else(outlining, key):
    click(outlining, CAME)
    press(outlining, key)
    assert kept(outlining, CAME) == ["house"]
    assert (outlining.session.cue.origin == "segmented") == (key != "Down")


def test_an_outline_is_kept_when_the_window_closes(outlining, tmp_path):
    click(outlining, CAME)
    outlining.window.close()
    with terrablink.open(tmp_path / "p.blink") as project:
        assert list(project.labels().values()) == ["house"]


def test_keys_are_about_the_outline_in_the_making_and_not_the_one_before(outlining):
    click(outlining, CAME)
    click(outlining, ALSO_CAME)
    for key in ("X", "U", "L", "Shift+Q", "Del"):
        press(outlining, key)
    assert (kept(outlining, CAME), draft(outlining)) == (["house"], None)
    click(outlining, ALSO_CAME)
    outlining.press("G")
    outlining.answer("barn")
    outlining.settle()
    assert kept(outlining, CAME, ALSO_CAME) == ["house", "barn"]


def test_a_double_click_on_the_outline_keeps_the_guess_that_showed(outlining):
    click(outlining, CAME)
    click(outlining, CAME, wait=False)
    outlining.qtbot.mouseDClick(outlining.canvas, Qt.MouseButton.LeftButton)
    outlining.settle()
    assert kept(outlining, CAME) == ["house"]


def test_outlining_the_selected_object_replaces_its_outline(outlining):
    session = outlining.session
    click(outlining, CAME)
    press(outlining, "Return")
    cue_id, good = session.selected, session.project.outline(session.selected)
    session.act(lambda project: project.reshape(cue_id, good.buffer(good.length / 40)))
    click(outlining, CAME)
    assert "replaces" in outlining.canvas.in_hand.caption()
    press(outlining, "Return")
    assert (kept(outlining, CAME), list(session.project.labels())) == (["house"], [cue_id])
