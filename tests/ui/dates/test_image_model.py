"""The offer of both models. The hub on loopback gives tiny ones under the suggested names."""

import shutil
import sys

import pytest
from PySide6.QtWidgets import QPushButton

import image_models
import terrablink
from image_models import needs_extra
from terrablink.embeddings import model, model_lookup
from terrablink.ui.dates import controller


@pytest.fixture
def fine(tmp_path):
    terrablink.detect(image_models.pair(tmp_path / "in"), tmp_path / "p.blink").close()
    return tmp_path / "p.blink"


@pytest.fixture
def hub(hub, tmp_path):
    image_models.tiny_segmenter(tmp_path / "hub/sam2.1-hiera-tiny")
    return hub


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """Another one, at low priority, would import torch anew while all the other tests keep it waiting."""
    monkeypatch.setattr(
        controller, "make_subprocess_task", lambda function, _: lambda progress: function(progress=progress)
    )


def click(widget, text):
    next(button for button in widget.findChildren(QPushButton) if button.text() == text).click()


def until_built(analyst):
    analyst.until(lambda: analyst.session.project and analyst.context.settled)


def test_coarse_imagery_gets_no_offer(reviewing):
    assert reviewing.context.dates.model_hint.isHidden()
    assert not reviewing.window.menus.actions["image_model"].isEnabled()
    reviewing.press("Ctrl+D")
    assert reviewing.context.dates.table.model.isHidden()


def test_without_the_extra_the_offer_says_how_to_get_it(analyst, fine, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    analyst.open(fine)
    hint = analyst.context.dates.model_hint
    assert hint.isVisible()
    click(hint, "How…")
    assert "make vision" in analyst.reply("OK")
    analyst.press("Ctrl+D")
    assert not analyst.context.dates.table.model.box.isEnabled()
    assert not hint.isVisible()


@needs_extra
def test_one_click_gives_an_open_project_both_models_and_keeps_its_labels(analyst, fine, hub):
    analyst.open(fine)
    analyst.session.project.label(labelled := analyst.session.project.queue(1)[0].id, "roof")
    hint = analyst.context.dates.model_hint
    assert "Downloads facebook/dinov2-small and facebook/sam2.1-hiera-tiny (245 MB)" in hint.toolTip()
    assert "under a minute" in hint.toolTip()
    assert "245 MB" in hint.message.text()
    assert not hub
    hint.button.click()
    assert hint.isHidden()
    until_built(analyst)
    assert analyst.session.project.model.name == model.IMAGE_MODEL.suggested
    assert not model_lookup.needs_download(model.SEGMENTER.suggested)
    assert analyst.session.project.labels() == {labelled: "roof"}
    assert hint.isHidden()


@needs_extra
def test_a_declined_offer_stays_away_and_is_still_in_the_menu(analyst, fine, hub):
    analyst.open(fine)
    click(analyst.context.dates.model_hint, "Not now")
    analyst.open(fine)
    assert analyst.context.dates.model_hint.isHidden()
    analyst.choose("image_model")
    assert "245 MB" in analyst.reply("Cancel")
    assert not hub
    assert not analyst.context.loading.busy


@needs_extra
def test_the_table_of_dates_offers_it_for_a_new_detection(analyst, tmp_path, hub):
    analyst.context.projects.open([str(path) for path in image_models.pair(tmp_path / "in")])
    dates = analyst.context.dates.table
    analyst.until(dates.model.isVisible)
    assert not dates.model.box.isChecked()
    dates.model.box.click()
    click(dates, "Find changes")
    until_built(analyst)
    assert analyst.session.project.model.name == model.IMAGE_MODEL.suggested
    assert not model_lookup.needs_download(model.SEGMENTER.suggested)


@needs_extra
@pytest.mark.parametrize("verb", ["Use both models", "Only outline", "Cancel"])
def test_the_outline_tool_makes_the_same_offer(analyst, fine, hub, verb):
    analyst.open(fine)
    analyst.press("Shift+P")
    assert not hub
    assert "dinov2-small and facebook/sam2.1-hiera-tiny (245 MB)" in analyst.reply(verb)
    if verb != "Cancel":
        analyst.until(lambda: analyst.canvas.tool == "outline" and analyst.context.outlining.look_ahead.is_ready)
    until_built(analyst)
    fetched = {path.split("/")[2] for _, path in hub}
    assert ("sam2.1-hiera-tiny" in fetched) == (verb != "Cancel")
    assert ("dinov2-small" in fetched) == bool(analyst.session.project.model) == (verb == "Use both models")


def test_without_the_extra_the_outline_tool_says_how_to_get_it(analyst, fine, monkeypatch):
    monkeypatch.setattr(model, "is_installed", lambda: False)
    analyst.open(fine)
    analyst.press("Shift+P")
    assert "make vision" in analyst.reply("OK")
    assert analyst.canvas.tool is None


@needs_extra
def test_a_colleagues_model_is_not_fetched_unasked(analyst, tmp_path, hub, home):
    terrablink.detect(image_models.pair(tmp_path / "in"), tmp_path / "p.blink", model="a/tiny").close()
    (home / "preferences.json").unlink()
    shutil.rmtree(tmp_path / "hub cache")
    hub.clear()
    analyst.open(tmp_path / "p.blink")
    analyst.press("Ctrl+D")
    click(analyst.context.dates.table, "Find changes")
    assert "Downloads a/tiny (1 MB)" in analyst.reply("Cancel")
    assert not hub
    assert not analyst.context.loading.busy
