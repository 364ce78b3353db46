"""The Map tab in a project of several simulated sites, each with planted clearings of 4 ha."""

import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QRadioButton

import regions
import scenes
import terrablink
from regions import CLEARING_M2, CLEARINGS, PLACES, SIDE, SIZE, UNCHANGED
from terrablink.project import SiteMaps


def visit(analyst, site):
    analyst.session.select(None, 0)
    analyst.session.go_to_site(site)
    analyst.until(lambda: analyst.viewport.scene and analyst.context.settled)
    analyst.context.display.set(mode="single", date=analyst.context.display.count - 1)
    analyst.press("Home")
    analyst.settle()


def counted(analyst):
    analyst.until(lambda: analyst.context.map.area_totals.counted and analyst.context.settled)


def teach(analyst, site):
    visit(analyst, site)
    analyst.press("Q")
    analyst.click(analyst.screen_of(*CLEARINGS[site][0]))
    analyst.answer("Cleared")
    analyst.click(analyst.screen_of(*UNCHANGED), button=Qt.MouseButton.RightButton)
    counted(analyst)
    return analyst


def lines(analyst):
    table = analyst.context.map.panel.totals.table
    return {table.item(row, 0).text(): float(table.item(row, 1).text()) for row in range(table.rowCount())}


def answer_truly(analyst, count):
    """The site and the dates that were on screen for each spot."""
    seen = []
    for _ in range(count):
        analyst.until(lambda: analyst.canvas.target is not None and analyst.context.settled)
        site, offsets = analyst.session.site.name, analyst.canvas.target[::-1]
        seen.append((site, analyst.context.display.pair))
        analyst.press("Y" if (np.abs(CLEARINGS[site] - offsets).max(axis=1) < SIDE / 2).any() else "N")
    analyst.settle()
    return seen


@pytest.fixture
def opened(analyst, three_countries, tmp_path):
    analyst.open(shutil.copytree(three_countries, tmp_path / "region.blink"))
    return analyst


@pytest.fixture
def teaching(opened):
    return teach(opened, "zambia")


def test_clicks_strokes_and_polygons_go_to_the_site_on_view(teaching):
    visit(teaching, "norway")
    teaching.drag(teaching.screen_of(85, 35), teaching.screen_of(95, 45))
    visit(teaching, "mexico")
    teaching.press("Shift+I")
    for corner in ((100, 10), (100, 30), (120, 30), (120, 10)):
        teaching.click(teaching.screen_of(*corner))
    teaching.press("Return")
    teaching.until(teaching.session.project.findings)
    counted(teaching)
    maps = teaching.session.project.maps()
    training = {site: maps.at(site).training for site in PLACES}
    assert [(spot.row, spot.col) for spot in training["zambia"].spots] == [CLEARINGS["zambia"][0], UNCHANGED]
    assert (len(training["norway"].spots) > 1, len(training["mexico"].spots)) == (True, 0)
    assert [cue.site for cue in teaching.session.project.findings()] == ["mexico"]


def test_the_areas_are_of_all_sites_with_the_one_on_view_beside_them(teaching):
    section = teaching.context.map.panel.totals
    for site in ("mexico", "norway"):
        visit(teaching, site)
        teaching.click(teaching.screen_of(*CLEARINGS[site][0]))
    visit(teaching, "zambia")
    counted(teaching)
    assert section.by.currentText() == "By site"
    assert lines(teaching) == pytest.approx({"mexico": 4, "zambia": 8, "norway": 4, "Total": 16}, rel=0.1)
    whole, here = (teaching.session.project.map("Cleared", site=site)._total.area for site in (None, "zambia"))
    assert section.summary.text() == (
        f"Cleared: 4 objects, 0 confirmed · {whole} at all sites; 2 objects · {here} at zambia alone."
    )
    row = list(lines(teaching)).index("norway")
    teaching.click(
        section.table.visualItemRect(section.table.item(row, 0)).center().toTuple(), section.table.viewport()
    )
    teaching.until(lambda: teaching.session.site.name == "norway")
    counted(teaching)
    assert section.summary.text().endswith("at norway alone.")
    assert [section.table.item(at, 0).font().bold() for at in range(3)] == [at == row for at in range(3)]


def test_large_sites_give_the_area_on_view_first_and_are_counted_in_another_process(opened, monkeypatch):
    monkeypatch.setattr(SiteMaps, "quick_is_exact", False)
    area_totals, measured = opened.context.map.area_totals, []
    area_totals.changed.connect(lambda: measured.append((len(area_totals.site_areas), area_totals.counted)))
    teach(opened, "zambia")
    assert list(dict.fromkeys(state for state in measured if state[0])) == [(1, False), (3, False), (3, True)]


def test_least_sure_goes_to_another_site(teaching):
    visit(teaching, "zambia")
    places = teaching.session.project.maps().sites.find_least_sure(6)
    assert {site for site, _, _ in places} != {"zambia"}
    for count in range(1, 7):
        site, x, y = teaching.session.project.maps().sites.find_least_sure(count)[-1]
        teaching.press("J")
        teaching.until(lambda: teaching.context.settled and teaching.canvas.target is not None)
        assert (teaching.session.site.name, teaching.canvas.tool) == (site, "teach")
        assert teaching.canvas.target == pytest.approx(~PLACES[site]["transform"] @ (x, y))


def test_a_check_crosses_sites_on_the_dates_of_each_and_returns(analyst, tmp_path):
    sites = regions.save_countries(tmp_path, ("mexico", "zambia"))
    earlier = scenes.later(scenes.ground(SIZE), 7)
    sites["zambia"].append(
        scenes.write(tmp_path / "2022-06-01.tif", earlier, names=scenes.BANDS, place=PLACES["zambia"])
    )
    terrablink.detect(sites, tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    teach(analyst, "zambia")
    section, assessment = analyst.context.map.panel.check, analyst.context.map.assessment
    analyst.press("Shift+C")
    seen = answer_truly(analyst, 16)
    assert [site for site, _ in seen[:12]] == [spot.site for spot in assessment.spots[:12]]
    assert {dates for site, dates in seen if site == "mexico"} == {(0, 1)}
    assert 2 in {after for site, (_, after) in seen if site == "zambia"}
    assert section.question.text().startswith(f"Spot {assessment.checked + 1}, at {analyst.session.site.name}: ")
    ahead = [spot.site for spot in assessment.waiting[1:3]]
    analyst.until(lambda: [spot.site for spot in analyst.viewport.render_loop.prefetcher.spots] == ahead)
    low, high = assessment.estimate.interval_m2
    assert low < 3.01 * CLEARING_M2 and high > 2.99 * CLEARING_M2
    analyst.press("Esc")
    analyst.settle()
    assert (analyst.session.site.name, list(analyst.viewport.render_loop.prefetcher.spots)) == ("zambia", [])


def test_going_to_another_site_ends_a_check(teaching):
    teaching.press("Shift+C")
    answer_truly(teaching, 1)
    teaching.session.go_to_site(next(site for site in PLACES if site != teaching.session.site.name))
    teaching.settle()
    assert (teaching.context.map.check.running, teaching.canvas.target) == (False, None)


def test_a_new_site_is_named_as_unchecked_until_the_check_is_extended(analyst, tmp_path):
    with terrablink.detect(regions.save_countries(tmp_path, ("mexico",)), tmp_path / "p.blink") as project:
        project.teach(*regions.xy("mexico", CLEARINGS["mexico"][0]), "Cleared")
        for spot in project.sample("Cleared", 20):
            row, col = (~PLACES["mexico"]["transform"] @ (spot.x, spot.y))[::-1]
            for _ in range(2):
                project.verify(spot.id, bool(np.abs(np.subtract(CLEARINGS["mexico"], (row, col))).max() < SIDE / 2))
    terrablink.add(project.path, regions.save_countries(tmp_path, ("norway",))).close()
    analyst.open(project.path)
    analyst.press("Q")
    section = analyst.context.map.panel.check
    analyst.until(lambda: section.warning.text() == "This leaves out norway." and analyst.context.settled)
    section.extend.click()
    assert {site for site, _ in answer_truly(analyst, 14)} == {"norway"}
    assert analyst.context.map.assessment.estimate.whole


def test_the_panel_says_which_sites_learn_apart(analyst, tmp_path):
    sites = regions.save_countries(tmp_path, ("mexico", "zambia"))
    images = scenes.ground(SIZE)[:2], scenes.planted(scenes.ground(SIZE), (60, 60), side=SIDE)[:2]
    sites["<b>radar"] = [
        scenes.write(tmp_path / f"{day}.tif", image, names=("VV", "VH"), place=PLACES["norway"])
        for day, image in zip(regions.DAYS, images, strict=True)
    ]
    terrablink.detect(sites, tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    visit(analyst, "mexico")
    analyst.press("Q")
    note = analyst.context.map.panel.teaching.apart
    analyst.until(note.isVisible)
    assert "with those of <b>radar, so they learn apart" in note.text()
    visit(analyst, "<b>radar")
    assert "with those of mexico and zambia, so" in note.text()


def test_the_pixel_size_is_given_for_all_plain_sites_or_for_one(analyst, tmp_path):
    plain = {"crs": None, "transform": Affine(1, 0, 0, 0, -1, SIZE)}
    sites = {name: regions.save_site(tmp_path / name, plain, CLEARINGS[name]) for name in ("mexico", "zambia")}
    terrablink.detect(sites, tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    visit(analyst, "zambia")
    analyst.choose("pixel_size")
    analyst.answer(10)
    analyst.settle()
    analyst.choose("pixel_size")
    next(option for option in analyst.dialog().findChildren(QRadioButton) if option.text() == "This site").click()
    analyst.answer(2)
    assert {site.name: site.pixel_size for site in analyst.session.project.sites()} == {"mexico": 10, "zambia": 2}


def test_the_least_patch_holds_at_every_site(teaching):
    teaching.choose("least_patch")
    teaching.answer(6)
    counted(teaching)
    assert lines(teaching)["Total"] == 0


def test_the_maps_of_all_sites_are_exported(teaching, tmp_path):
    (tmp_path / "map-norway.tif").write_text("An older one")
    teaching.export("map", tmp_path / "map.tif")
    teaching.until(lambda: any(isinstance(dialog, QMessageBox) for dialog in teaching.dialogs()))
    assert "map-norway.tif" in teaching.reply("Replace")
    teaching.until(lambda: (tmp_path / "map-zambia.tif").exists() and teaching.context.settled)
    for site, place in PLACES.items():
        with rasterio.open(tmp_path / f"map-{site}.tif") as written:
            mapped_px = teaching.session.project.map("Cleared", site=site).area_px
            assert (written.crs, np.count_nonzero(written.read(1) == 1)) == (place["crs"], mapped_px)


def test_after_teaching_the_estimate_waits_for_a_pause_and_keeps_its_interval(teaching):
    assessment = teaching.context.map.assessment
    teaching.press("Shift+C")
    answer_truly(teaching, 13)
    teaching.press("Esc")
    visit(teaching, "norway")
    before = assessment.estimate
    assessment._delay.setInterval(3_600_000)
    teaching.press("Q")
    teaching.click(teaching.screen_of(*UNCHANGED), button=Qt.MouseButton.RightButton)
    assert (assessment.busy, assessment.worker.busy) == (True, False)
    assessment._delay.start(0)
    teaching.until(lambda: assessment.settled)
    assert (assessment.estimate.interval_m2, assessment.estimate.taught_since) == (before.interval_m2, True)


def test_totals_go_by_site_once_a_second_site_has_come(analyst, tmp_path):
    path = tmp_path / "region.blink"
    terrablink.detect(regions.save_countries(tmp_path, ["mexico"]), path).close()
    analyst.open(path)
    area_totals = analyst.context.map.area_totals
    assert area_totals.by == "group"
    terrablink.add(path, regions.save_countries(tmp_path, ["zambia"])).close()
    analyst.session.poll()
    assert area_totals.by == "site"
