"""Reviewing a project of several sites: the view, its panels and its tools follow the cue from site to site."""

import json
import shutil

import numpy as np
import pytest
import shapely
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from rasterio import warp

import regions
import scenes
import terrablink
from terrablink.ui.models.prefetcher import Spot
from terrablink.ui.models.scene_loader import SITES_AHEAD


def clearing_at(analyst, site, number=0):
    project = analyst.session.project
    spot = shapely.Point(regions.xy(site, regions.CLEARINGS[site][number]))
    return next(cue for cue in project.queue() if cue.site == site and project.outline(cue.id).contains(spot))


def look_at(analyst, site):
    cue = clearing_at(analyst, site)
    analyst.session.select(cue.id)
    analyst.settle()
    return cue


def shows_closely(analyst, x, y):
    col, row = analyst.viewport.scene.terrain.grid.to_pixel(x, y)
    return (
        analyst.viewport.camera.sees(analyst.screen_of(row - 0.5, col - 0.5)) and not analyst.viewport.navigator.fitted
    )


def middle_of_view(analyst):
    """As x and y, in the CRS of the scene that is drawn."""
    terrain = analyst.viewport.scene.terrain
    return np.ravel(terrain.grid.to_xy(*terrain.to_pixel(np.array(analyst.viewport.camera.target)))).tolist()


def stop_before_a_crossing(analyst):
    sites = analyst.session.listed.sites
    analyst.session.select(analyst.session.id_at(np.flatnonzero(sites[:-1] != sites[1:])[0]))


def lon_lat(site, pixel):
    x, y = regions.xy(site, pixel)
    return np.ravel(warp.transform(regions.PLACES[site]["crs"], "EPSG:4326", [x], [y])).tolist()


def test_down_shows_each_cue_on_its_own_ground_and_names_the_site(touring):
    session = touring.session
    for site in regions.PLACES:
        session.select(session.id_at(session.listed.position(session.listed.at_site(site)[1]) - 1))
        touring.press("Down")
        touring.settle()
        cue = session.cue
        assert cue.site == site
        assert touring.viewport.survey == session.project.site(cue.site).survey
        assert shows_closely(touring, *session.project.outline(cue.id).centroid.coords[0])
        assert touring.context.review.evidence.facts.text().startswith(f"{cue.site}\n")
        assert len(touring.context.review.evidence.history.probes) == len(regions.DAYS)


def test_the_next_cue_at_another_site_is_sharp_without_another_read(touring):
    session, viewport = touring.session, touring.viewport
    stop_before_a_crossing(touring)
    coming = session.project.cue(session.upcoming(1)[0]).site
    touring.until(lambda: viewport.render_loop.prefetcher.done)
    session.step(1)
    assert session.site.name == coming
    assert viewport.sharp


def test_a_spot_at_another_site_is_loaded_ahead(touring):
    viewport = touring.viewport
    other = next(name for name in regions.PLACES if name != touring.session.site.name)
    touring.session.set_filter(site=touring.session.site.name)
    viewport.look_ahead([Spot(other, 30.5, 40.5, 56, (0, 1), "flicker")])
    touring.until(lambda: viewport.render_loop.prefetcher.done)

    def look():
        touring.context.display.show_pair(0, 1)
        viewport.navigator.go_to(30.5, 40.5, 56, seconds=0)

    viewport.visit(other, look)
    assert viewport.sharp
    assert middle_of_view(touring) == pytest.approx(regions.xy(other, (40, 30)))


def test_only_a_few_scenes_stay_open(analyst, tmp_path):
    places = {
        f"site {at}": {"crs": f"EPSG:{32610 + 2 * at}", "transform": regions.PLACES["mexico"]["transform"]}
        for at in range(SITES_AHEAD + 4)
    }
    images = {name: regions.save_site(tmp_path / name, place, [(30, 30)]) for name, place in places.items()}
    terrablink.detect(images, tmp_path / "many.blink").close()
    analyst.open(tmp_path / "many.blink")
    visited = set()
    for _ in places:
        analyst.press("PgDown")
        analyst.settle()
        visited.add(analyst.viewport.survey.grid.crs)
        assert len(analyst.viewport.scene_loader.spares) <= SITES_AHEAD + 1
    assert len(visited) == len(places)


def test_undo_returns_to_the_site_of_its_cue(touring):
    labelled = look_at(touring, "norway")
    touring.press("I")
    look_at(touring, "mexico")
    touring.press("Ctrl+Z")
    touring.settle()
    assert (touring.session.selected, touring.session.site.name) == (labelled.id, "norway")
    assert shows_closely(touring, *regions.xy("norway", regions.CLEARINGS["norway"][0]))


def test_reopening_returns_to_the_site_and_each_keeps_its_threshold(touring, new_analyst):
    path, display = touring.session.project.path, touring.context.display
    look_at(touring, "mexico")
    display.set(threshold=12.5)
    cue = look_at(touring, "zambia")
    assert display.shown.threshold != 12.5
    place = middle_of_view(touring)
    touring.window.close()

    again = new_analyst()
    again.open(path)
    assert (again.session.selected, again.session.site.name) == (cue.id, "zambia")
    assert middle_of_view(again) == pytest.approx(place)
    look_at(again, "mexico")
    assert again.context.display.shown.threshold == 12.5


def test_only_the_cues_of_the_site_on_view_are_outlined(touring):
    look_at(touring, "norway")
    touring.press("Home")
    touring.settle()
    drawn = touring.canvas.marks.within(shapely.box(0, 0, regions.SIZE, regions.SIZE))
    assert {touring.session.project.cue(one).site for one in drawn} == {"norway"}


def test_the_ground_that_was_inspected_is_stored_at_its_own_site(touring):
    display, project = touring.context.display, touring.session.project
    look_at(touring, "norway")
    date = display.survey.acquisitions[1].id
    touring.until(lambda: display.coverage.cells(date))
    touring.context.sites.show_site("mexico")
    touring.context.projects.bookmark.save()
    assert project.progress()["norway"].looked_at > 0


def test_a_mark_and_a_search_belong_to_the_site_on_view(touring):
    session = touring.session
    look_at(touring, "mexico")
    touring.press("I")
    touring.context.sites.show_site("zambia")
    touring.settle()
    touring.press("P")
    touring.click(touring.screen_of(*regions.UNCHANGED))
    touring.until(lambda: session.cue and session.cue.origin == "marked")
    assert session.cue.site == "zambia"
    assert (session.cue.x, session.cue.y) == pytest.approx(regions.xy("zambia", regions.UNCHANGED), abs=40)

    look_at(touring, "zambia")
    touring.press("Ctrl+M")
    touring.until(lambda: session.filter.ids)
    assert set(session.listed.sites) == {"zambia"}


def test_compared_dates_are_those_of_the_site_where_they_were_asked_for(touring):
    look_at(touring, "norway")
    touring.press("Ctrl+T")
    touring.dialog().start.click()
    touring.context.sites.show_site("mexico")
    touring.until(lambda: touring.session.filter.ids)
    assert set(touring.session.listed.sites) == {touring.session.site.name} == {"norway"}


def test_a_typed_position_leads_to_the_site_that_shows_it(touring):
    look_at(touring, "mexico")
    lon, lat = lon_lat("zambia", regions.UNCHANGED)
    touring.press("Ctrl+G")
    touring.answer(f"{lat:.6f}, {lon:.6f}")
    touring.settle()
    assert touring.session.site.name == "zambia"
    assert touring.canvas.pin[::-1] == pytest.approx(np.add(regions.UNCHANGED, 0.5), abs=0.1)
    touring.press("PgDown")
    assert touring.canvas.pin is None


def test_a_vector_file_is_placed_afresh_at_each_site(touring, tmp_path):
    def is_drawn_at(site):
        touring.context.sites.show_site(site)
        touring.until(lambda: touring.context.settled and touring.context.display.layer_stack.layers)
        x, y = np.round(touring.screen_of(regions.UNCHANGED[0], 40)).astype(int)
        red, green, blue = np.moveaxis(touring.screen()[y - 3 : y + 4, x - 3 : x + 4], -1, 0)
        return bool(((red - blue > 60) & (green - blue > 50) & (red > 150)).any())

    line = shapely.LineString([lon_lat("norway", (regions.UNCHANGED[0], col)) for col in (20, 60)])
    (tmp_path / "road.geojson").write_text(json.dumps(shapely.geometry.mapping(line)))
    touring.context.sites.show_site("mexico")
    touring.context.display.set(heat=False)
    touring.context.projects.open([str(tmp_path / "road.geojson")])
    assert not is_drawn_at("mexico")
    assert is_drawn_at("norway")


def test_a_tour_goes_on_across_sites(touring):
    tour = touring.context.review.tour
    stop_before_a_crossing(touring)
    first = touring.session.site
    touring.press("T")
    touring.until(lambda: touring.session.site != first and touring.viewport.sharp)
    assert tour.running


def test_the_table_of_dates_detects_only_the_site_on_view_again(touring):
    look_at(touring, "zambia")
    touring.press("I")
    touring.context.sites.show_site("norway")
    touring.press("Ctrl+D")
    table = touring.context.dates.table
    table.bands.setText("red,nir")
    table.start.click()
    touring.until(lambda: touring.session.project.site("norway").settings.bands and touring.context.settled)
    project = touring.session.project
    assert [site.name for site in project.sites() if site.settings.bands] == ["norway"]
    assert touring.session.site.name == "norway"
    assert [cue.site for cue in project.findings()] == ["zambia"]


def test_going_to_another_site_closes_the_table_of_dates(touring):
    touring.context.sites.show_site("norway")
    touring.press("Ctrl+D")
    touring.context.dates.table.nudge[0].stepUp()
    touring.until(lambda: touring.context.display.project is None)
    look_at(touring, "mexico")
    assert touring.context.dates.table.isHidden()
    assert touring.context.display.site.name == "mexico"


@pytest.fixture
def unlike(analyst, tmp_path):
    """Two sites of four bands, and a third of three bands and three other dates."""
    images = regions.save_countries(tmp_path, ("mexico", "zambia"))
    ground = scenes.ground(regions.SIZE)
    cleared = scenes.planted(ground, regions.CLEARINGS["norway"][0], side=regions.SIDE)
    dates = {"2020-06-01": ground, "2021-06-01": scenes.later(cleared, 1), "2022-06-01": scenes.later(cleared, 2)}
    images["norway"] = [
        scenes.write(tmp_path / f"norway/{day}.tif", image[:3], names=scenes.BANDS[:3], place=regions.PLACES["norway"])
        for day, image in dates.items()
    ]
    terrablink.detect(images, tmp_path / "unlike.blink").close()
    analyst.open(tmp_path / "unlike.blink")
    return analyst


def test_sites_with_the_same_bands_share_a_style(unlike):
    display = unlike.context.display
    look_at(unlike, "mexico")
    next(entry for entry in unlike.submenu("Bands").actions() if entry.text() == "NDVI (vegetation)").trigger()
    unlike.press("A")
    look_at(unlike, "norway")
    assert (display.count, display.shown.style.index) == (3, "")
    look_at(unlike, "zambia")
    assert (display.count, display.shown.style.index, display.shown.style.region) == (2, "NDVI", None)
    look_at(unlike, "mexico")
    assert display.shown.style.region is not None
    assert [row.name for row in unlike.context.sites.list.table.rows if row.learns_apart] == ["norway"]


def test_the_filter_offers_the_dates_and_the_names_of_all_sites(unlike):
    session, filters = unlike.session, unlike.context.review.queue.filters
    unlike.press("Ctrl+F")
    days = [filters.first.itemText(at) for at in range(filters.first.count())]
    assert days == ["2021-06-01", "2022-06-01", regions.DAYS[1]]
    QTest.keyClick(filters.first, Qt.Key.Key_End)
    assert set(session.listed.sites) == {"mexico", "zambia"}
    filters.site.activated.emit(filters.site.setCurrentText("zambia") or filters.site.currentIndex())
    assert set(session.listed.sites) == {session.site.name} == {"zambia"}


def test_a_first_visit_to_a_series_begins_on_its_latest_clear_date(unlike):
    unlike.context.sites.show_site("mexico")
    unlike.context.display.sites.forget()
    unlike.context.sites.show_site("norway")
    unlike.settle()
    assert unlike.context.display.shown.date == 2


def test_an_order_of_discovery_spans_sites_that_learn_apart(unlike):
    unlike.session.set_order("auto")
    unlike.until(lambda: not unlike.session.ordering.worker.busy)
    assert not unlike.dialogs()
    assert set(unlike.session.listed.sites) == set(regions.PLACES)


def test_the_group_board_leads_to_a_cue_at_another_site(touring):
    board, project = touring.context.review.board, touring.session.project
    touring.press("B")
    touring.until(lambda: board.isVisible() and not board.visibleRegion().isEmpty())
    chip = next(hit for hit in board.hit_areas(0) if project.cue(hit.cue_id).site != touring.session.site.name)
    touring.click(chip.place.center().toTuple(), board)
    touring.settle()
    assert touring.viewport.survey == project.site_of(chip.cue_id).survey
    assert not touring.viewport.navigator.fitted


def test_a_dem_goes_to_the_sites_that_it_covers(analyst, three_countries, tmp_path):
    heights = np.indices((regions.SIZE, regions.SIZE))[0] * 2.0
    dem = scenes.write(tmp_path / "dem.tif", heights, "float32", place=regions.PLACES["norway"])
    analyst.open(shutil.copytree(three_countries, tmp_path / "region.blink"), dem=dem)
    assert not analyst.dialogs()
    for site in regions.PLACES:
        look_at(analyst, site)
        assert analyst.viewport.scene.terrain.flat == (site != "norway")


def test_a_site_without_its_imagery_is_reviewed_by_its_chips_until_it_is_found(analyst, tmp_path):
    images = regions.save_countries(tmp_path / "in", ("mexico", "zambia"))
    terrablink.detect(images, tmp_path / "p.blink").close()
    analyst.open(tmp_path / "p.blink")
    look_at(analyst, "mexico")
    analyst.session.set_filter(site="mexico")
    analyst.context.projects.bookmark.save()
    shutil.move(tmp_path / "in/zambia", tmp_path / "moved")
    analyst.context.display.reload()
    look_at(analyst, "zambia")
    assert not analyst.viewport.has_imagery
    assert not analyst.dialogs()
    look_at(analyst, "mexico")
    assert analyst.viewport.layers

    analyst.choose("locate_imagery")
    analyst.reply("Find them…")
    analyst.answer(tmp_path / "moved")
    analyst.until(lambda: not analyst.session.project.missing_imagery())
    look_at(analyst, "zambia")
    assert analyst.viewport.has_imagery
    assert analyst.viewport.layers


def test_a_site_that_no_teaching_reaches_has_no_mapped_area_in_the_list(unlike):
    look_at(unlike, "mexico")
    unlike.press("I", "Ctrl+4")
    unlike.until(lambda: unlike.context.map.area_totals.counted and unlike.context.settled)
    assert {row.name for row in unlike.context.sites.list.table.rows if row.mapped} == {"mexico", "zambia"}
