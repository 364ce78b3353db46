"""Opening a folder of several places, and adding sites while the review goes on."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt

import regions
import terrablink
from slow_detection import detect_once_labelled
from terrablink.ui.sites.site_rows import COLUMNS


def names(analyst):
    return {site.name for site in analyst.session.project.sites()}


def test_a_folder_of_several_places_becomes_one_project_that_is_found_again(analyst, tmp_path):
    regions.save_countries(tmp_path / "deliveries")
    analyst.choose("open_folder")
    analyst.answer(tmp_path / "deliveries")
    analyst.until(lambda: analyst.session.project and analyst.context.settled)
    assert names(analyst) == set(regions.PLACES)
    assert analyst.window.windowTitle().startswith("deliveries")
    analyst.press("Down", "I")

    first = analyst.session.project
    analyst.context.projects.open([str(tmp_path / "deliveries")])
    analyst.until(lambda: analyst.session.project is not first)
    assert not analyst.context.loading.busy
    assert len(analyst.session.project.findings()) == 1


def test_a_site_that_fails_is_named_and_is_tried_again_when_the_folder_is_opened(analyst, tmp_path):
    images = regions.save_countries(tmp_path / "deliveries")
    whole = images["norway"][1].read_bytes()
    images["norway"][1].write_bytes(whole[: len(whole) // 2])
    analyst.open(tmp_path / "deliveries")
    assert names(analyst) == {"mexico", "zambia"}
    assert "norway" in analyst.context.projects.banner.message.text()
    table = analyst.context.sites.list.table
    notes = table.index(table.find("norway"), len(COLUMNS) - 1)
    assert notes.data() == "Failed"
    assert images["norway"][1].name in notes.data(Qt.ItemDataRole.ToolTipRole)
    analyst.press("Down", "I")

    images["norway"][1].write_bytes(whole)
    analyst.open(tmp_path / "deliveries")
    assert names(analyst) == set(regions.PLACES)
    assert analyst.context.projects.banner.isHidden()
    assert len(analyst.session.project.findings()) == 1


def test_sites_that_come_in_disturb_neither_the_selection_nor_the_view(analyst, tmp_path):
    terrablink.detect(regions.save_countries(tmp_path / "first", ["zambia"]), tmp_path / "p.blink").close()
    regions.save_countries(tmp_path / "more", ["mexico", "norway"])
    session, viewport = analyst.session, analyst.viewport
    analyst.open(tmp_path / "p.blink")
    analyst.press("Down", "Down")
    analyst.settle()
    analyst.context.review.pin_pixel(np.array([5.0, 5.0]))
    viewport.navigator.go_to(60, 60, seconds=0)  # a cue that is still framed follows the pane, which the list shortens
    before = session.project, session.selected, session.position, viewport.scene, viewport.camera.target

    analyst.choose("add_sites")
    analyst.answer(tmp_path / "more")
    analyst.until(lambda: len(names(analyst)) == len(regions.PLACES) and analyst.context.settled)
    assert (session.project, session.selected, session.position, viewport.scene, viewport.camera.target) == before
    assert analyst.canvas.pin is not None
    assert set(session.listed.sites) == set(regions.PLACES)
    assert analyst.context.sites.list.isVisible()


def test_images_without_a_position_are_added_as_a_site_and_then_as_its_dates(analyst, tmp_path):
    first = regions.save_site(tmp_path / "first scan", {}, [(30, 30)])
    regions.save_site(tmp_path / "<b>second & last", {}, [(90, 40)])
    later = regions.save_site(tmp_path / "later", {}, [(90, 40), (30, 90)], days=("2025-01-01", "2025-06-01"))
    terrablink.detect(first, tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    analyst.choose("add_sites")
    analyst.answer(tmp_path / "<b>second & last")
    analyst.until(lambda: analyst.session.several_sites and analyst.context.settled)
    assert not analyst.window.menus.actions["globe"].isEnabled()

    analyst.press("PgDown")
    analyst.choose("add_images")
    analyst.answer(later[1])
    analyst.until(lambda: analyst.context.display.count == 3 and analyst.context.settled)
    counts = {site.name: len(site.survey.acquisitions) for site in analyst.session.project.sites()}
    assert counts == {"first scan": 2, "<b>second & last": 3}


def test_the_review_begins_while_the_last_site_is_still_being_detected(analyst, tmp_path):
    images = regions.save_countries(tmp_path / "in", ["zambia", "mexico"])
    analyst.context.dates.site_detection.start(
        partial(detect_once_labelled, images, tmp_path / "p.blink"), tmp_path / "p.blink"
    )
    analyst.until(lambda: analyst.session.project and analyst.viewport.sharp)
    assert analyst.context.loading.busy
    assert not any(analyst.window.menus.actions[name].isEnabled() for name in ("save_as", "add_images", "imagery"))
    analyst.press("Down", "I")
    analyst.settle()
    assert names(analyst) == {"zambia", "mexico"}
    assert [cue.site for cue in analyst.session.project.findings()] == ["zambia"]
