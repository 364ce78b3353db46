"""Exporting from the real window when a project has several simulated sites."""

import csv
import shutil

import pytest
import rasterio
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

import regions
import terrablink

DAYS = {"mexico": ("2021-06-01", "2022-06-01"), "zambia": regions.DAYS}


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    images = {
        name: regions.save_site(folder / name, regions.PLACES[name], regions.CLEARINGS[name], days, seed=ord(name[0]))
        for name, days in DAYS.items()
    }
    with terrablink.detect(images, folder / "two.blink") as project:
        project.label([regions.find_clearing(project, name).id for name in DAYS], "cleared")
    return folder / "two.blink"


def go_to(analyst, site):
    analyst.session.go_to_site(site)
    analyst.until(lambda: analyst.context.display.site.name == site and analyst.context.settled)


@pytest.fixture
def in_zambia(analyst, detected, tmp_path):
    analyst.open(shutil.copytree(detected, tmp_path / "two.blink"))
    go_to(analyst, "zambia")
    return analyst


def offered_name(analyst):
    return analyst.dialog().findChild(QLineEdit).text()


def list_items(box):
    return [box.itemText(at) for at in range(box.count())]


def test_the_report_dialog_offers_the_sites_and_their_dates(in_zambia, tmp_path):
    in_zambia.press("Ctrl+R")
    dialog = in_zambia.dialog().form
    assert list_items(dialog.sites) == ["All 2 sites", "zambia", "mexico"]
    assert (list_items(dialog.period.first), dialog.wishes().sites) == (["2022-06-01", "2024-06-08"], None)
    QTest.keyClick(dialog.sites, Qt.Key.Key_Down)
    assert (dialog.wishes().sites, dialog.wishes().period, dialog.period.first.isVisible()) == (
        ("zambia",),
        None,
        False,
    )
    QTest.keyClick(dialog.sites, Qt.Key.Key_Up)
    QTest.keyClick(dialog.period.first, Qt.Key.Key_Down)
    in_zambia.finish_export(tmp_path / "report.html")
    assert "report.html" in in_zambia.reply("Cancel")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("leave out mexico" in page, page.count('<section class="site"')) == (True, 1)


def test_the_score_is_of_the_site_on_view_and_a_sheet_follows_the_filter(in_zambia, tmp_path):
    in_zambia.open_export("scores").start.click()
    assert offered_name(in_zambia) == "two-zambia.tif"
    in_zambia.answer(tmp_path / "score.tif")
    in_zambia.until(lambda: (tmp_path / "score.tif").exists() and in_zambia.context.settled)
    with rasterio.open(tmp_path / "score.tif") as file:
        assert file.crs == regions.PLACES["zambia"]["crs"]
    in_zambia.session.set_filter(site="mexico")
    in_zambia.open_export("cues", "CSV").form.filtered.click()
    in_zambia.finish_export(tmp_path / "cues.csv")
    in_zambia.until(lambda: (tmp_path / "cues.csv").exists() and in_zambia.context.settled)
    with (tmp_path / "cues.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["site"] for row in csv.DictReader(file)} == {"mexico"}


def test_a_film_is_named_for_its_site_and_stops_on_leaving_it(in_zambia, tmp_path):
    in_zambia.open_export("figure").start.click()
    assert offered_name(in_zambia) == "two-zambia.png"
    in_zambia.dialog().reject()
    in_zambia.context.briefing.make_film_form().make_writer()(tmp_path / "left.mp4")
    go_to(in_zambia, "mexico")
    assert "The export stopped" in in_zambia.reply("OK")
    assert not (tmp_path / "left.mp4").exists()
