"""Finding, updating and merging several simulated sites in the window. The catalogue is on loopback."""

import shutil

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

import regions
import stac_server
import terrablink
from regions import PLACES
from terrablink.ui.projects import search_form


def publish(server, name, months):
    for month in months:
        server.publish(month, changed=month == max(months), name=f"{name}-{{}}", place=PLACES[name])


def test_a_file_of_points_becomes_the_ticked_sites_and_an_update_goes_to_the_one_with_news(analyst, server, tmp_path):
    for name in PLACES:
        publish(server, name, (1, 2))
    points = [(name, stac_server.lon_lat_box(50, 130, 130, 210, place).centroid) for name, place in PLACES.items()]
    analyst.choose("find_imagery")
    dialog = analyst.dialog()
    form = dialog.form
    form.catalogue.setCurrentText(server.address)
    form.collection.setCurrentText(stac_server.COLLECTION)
    form.area.kind.setCurrentText(search_form.FILE)
    form.area.file.setText(str(stac_server.write_places(tmp_path / "points.geojson", points)))
    dialog.search.click()
    analyst.until(lambda: "Give its points a radius" in dialog.problem.text() and not dialog.worker.busy)
    form.area.point_radius.setText("400 m")
    form.area.one_site.setChecked(True)
    assert not form.make_reader()().places
    form.area.one_site.setChecked(False)
    dialog.search.click()
    analyst.until(lambda: dialog.ticked and not dialog.worker.busy)
    rows = dialog.sites.model()
    assert [(rows.item(row, 0).text(), rows.item(row, 3).text()) for row in range(3)] == [(one, "2") for one in PLACES]
    rows.item(1, 0).setCheckState(Qt.CheckState.Unchecked)
    assert "4 scenes for 2 sites" in dialog.total.text()

    dialog.fetch.click()
    session = analyst.session
    analyst.until(lambda: session.project and len(session.project.sites()) == 2 and analyst.context.settled)
    assert [site.name for site in session.project.sites()] == ["mexico", "norway"]
    assert not [request for request in server.bucket.requests if "zambia" in request.path and ".tif" in request.path]

    other = "norway" if session.site.name == "mexico" else "mexico"
    server.publish(3, name=f"{other}-{{}}", place=PLACES[other])
    analyst.choose("update")
    bar = analyst.context.review.news_bar
    analyst.until(lambda: bar.isVisible() and session.site.name == other and analyst.context.settled)
    assert bar.message.text().startswith(f"New at {other} since your last review: 1 date")


def test_a_colleagues_other_site_is_taken_only_after_a_yes(analyst, three_countries, tmp_path):
    terrablink.detect(regions.save_countries(tmp_path / "in", ["mexico"]), tmp_path / "ours.blink").close()
    theirs = shutil.copytree(three_countries, tmp_path / "theirs.blink")
    analyst.open(tmp_path / "ours.blink")
    for verb, count in (("Cancel", 1), ("Take them too", 3)):
        analyst.choose("merge")
        analyst.answer(theirs)
        analyst.until(lambda: any(isinstance(dialog, QMessageBox) for dialog in analyst.dialogs()))
        question = analyst.reply(verb)
        assert "zambia and norway" in question
        assert "--new-sites" not in question
        analyst.until(lambda count=count: len(analyst.session.project.sites()) == count and analyst.context.settled)
