"""Searches that make several sites. Every catalogue and bucket here is on loopback, and every scene is simulated."""

import dataclasses

import pytest
import shapely

import scenes
import terrablink
from regions import PLACES
from stac_server import AREA, COLLECTION, lon_lat_box, write_places
from terrablink import Cancelled, Error, Search
from terrablink.catalogue import areas

NAMES = ("mexico", "zambia", "norway")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "region.blink"


@pytest.fixture
def places(tmp_path):
    return write_places(
        tmp_path / "places.geojson", [(name, lon_lat_box(50, 130, 130, 210, PLACES[name])) for name in NAMES]
    )


def publish(server, names, months):
    for name in names:
        for month in months:
            server.publish(month, changed=month > 1, name=f"{name}-{{}}", place=PLACES[name])


def found(server, area, **options):
    return terrablink.find(Search.of(server.address, COLLECTION, area, **options))


def scenes_read(server):
    return {request.path.split("/")[2] for request in server.bucket.requests}


def site_names(path):
    with terrablink.open(path) as project:
        return [site.name for site in project.sites()]


def test_each_polygon_is_a_site_and_one_with_no_scenes_waits_for_an_update(server, places, path):
    publish(server, ("mexico", "norway"), (1, 2))
    results = found(server, places)
    assert {name: len(site.scenes) for name, site in results.sites.items()} == {"mexico": 2, "zambia": 0, "norway": 2}
    read_by_then = {}
    with terrablink.start(
        results, path, on_stored=lambda site: read_by_then.update({site: scenes_read(server)})
    ) as project:
        assert read_by_then["mexico"] == {"mexico-20240115", "mexico-20240215"}
        assert {site.name: site.crs.to_string() for site in project.sites()} == {
            name: PLACES[name]["crs"] for name in ("mexico", "norway")
        }
        for cue in project.queue(2):
            assert scenes.row_col(cue, PLACES[cue.site]["transform"]) == pytest.approx(scenes.SPOT, abs=2.1)
        assert "no scene" in project.unfinished_sites()["zambia"]

        server.requests.clear()
        server.bucket.forget_requests()
        idle = terrablink.update(path)
        assert (idle.sites, idle.waiting, idle.failures) == ({}, ("zambia has no scene yet.",), ())
        assert (scenes_read(server), project.refresh()) == (set(), False)
        assert sum(not request.endswith("/search") for request in server.requests) == 1

        publish(server, ["zambia"], (1, 2))
        publish(server, ["norway"], [3])
        update = terrablink.update(path)
        assert ({site: len(dates) for site, dates in update.sites.items()}, update.new_sites) == (
            {"norway": 1, "zambia": 2},
            ("zambia",),
        )
        assert (list(project.news().sites), project.unfinished_sites()) == (["norway", "zambia"], {})
        assert project.saved_search("zambia") == results.sites["zambia"].search


def test_a_site_whose_fetch_fails_is_named_and_the_same_command_takes_only_that(server, places, path):
    publish(server, NAMES, (1, 2))
    server.bucket.refuse(404, containing="mexico")
    with pytest.raises(Error, match=r"(?s)1 of 3 sites failed.*mexico: .*404"):
        terrablink.start(found(server, places), path)
    assert site_names(path) == ["zambia", "norway"]
    server.bucket.stop_refusing()
    server.bucket.forget_requests()
    stored = []
    terrablink.start(found(server, places), path, on_stored=stored.append).close()
    assert (stored, scenes_read(server)) == (["mexico"], {"mexico-20240115", "mexico-20240215"})


def test_a_run_that_is_stopped_before_its_first_site_resumes(server, places, path):
    publish(server, NAMES[:2], (1, 2))

    def stop_at_the_second(stage, _):
        if "scene 2" in stage:
            raise Cancelled

    with pytest.raises(Cancelled):
        terrablink.start(found(server, places), path, progress=stop_at_the_second)
    server.bucket.forget_requests()
    terrablink.start(found(server, places), path).close()
    assert (site_names(path), "mexico-20240115" in scenes_read(server)) == (["mexico", "zambia"], False)


def test_an_update_goes_on_past_a_failing_site_and_says_once_that_a_catalogue_is_down(server, places, path):
    publish(server, NAMES, (1, 2))
    results = found(server, places)
    terrablink.start(results.only_sites(NAMES[:2]), path).close()
    publish(server, NAMES, [3])
    server.bucket.refuse(404, containing="mexico")
    update = terrablink.update(path)
    assert (list(update.sites), [failure.split(":")[0] for failure in update.failures]) == (["zambia"], ["mexico"])
    server.bucket.stop_refusing()
    server.refusal = lambda _: 403
    (failure,) = terrablink.update(path).failures
    assert failure.startswith("mexico and zambia: The catalogue")
    server.refusal = lambda _: None
    assert list(terrablink.update(path).sites) == ["mexico"]


def test_a_place_that_cannot_be_searched_holds_up_no_other(server, places):
    publish(server, NAMES, [1])
    server.refusal = lambda _: 403 if len(server.requests) == 2 else None
    results = found(server, places)
    assert [len(site.scenes) for site in results.sites.values()] == [0, 1, 1]
    assert [scene.cover for scene in results.scenes] == pytest.approx([1 / 3] * 2, abs=0.03)
    assert "answered 403" in results.sites["mexico"].failure


@pytest.mark.parametrize("limit", [{"max_side_m": 1300}, {"max_side_px": 130}])
def test_a_large_area_becomes_sites_with_no_gap_and_a_change_on_the_cut_is_found(server, path, monkeypatch, limit):
    monkeypatch.setattr(areas, "PARAMS", dataclasses.replace(areas.PARAMS, overlap=0.05, **limit))
    for month in (1, 2):
        server.publish(month, changed=month == 2)
    area = lon_lat_box(50, 90, 130, 250)
    with terrablink.start(found(server, area), path) as project:
        assert [site.name for site in project.sites()] == ["site 1", "site 2"]
        covered = shapely.union_all([site.footprint for site in project.sites()])
        assert (area - covered).area < 1e-4 * area.area
        assert [scenes.near(cue) for cue in project.queue(4)].count(True) == 1


def test_a_file_of_one_polygon_makes_one_site_in_the_projects_root(server, path, tmp_path):
    server.publish(1)
    results = found(server, write_places(tmp_path / "one.geojson", [("pit", AREA), ("again", AREA)]))
    assert not results.sites
    terrablink.start(results, path).close()
    assert (path / "fetched/search.json").exists()
    assert not (path / "sites").exists()


def test_a_known_site_keeps_its_area_and_a_longer_list_adds_sites(server, path):
    publish(server, NAMES, (1, 2))
    boxes = {name: lon_lat_box(50, 130, 130, 210, PLACES[name]) for name in NAMES}
    terrablink.start(found(server, {"../a": boxes["mexico"], "CON": boxes["zambia"]}), path).close()
    with pytest.raises(Error, match="CON: This site was made from another area"):
        terrablink.start(found(server, {"con": boxes["norway"], "<b>": boxes["norway"]}), path)
    assert site_names(path) == ["../a", "CON", "<b>"]


def test_the_command_lists_what_each_point_would_get_and_then_fetches_it(server, path, tmp_path):
    publish(server, NAMES[:2], (1, 2))
    points = [(name, lon_lat_box(50, 130, 130, 210, PLACES[name]).centroid) for name in NAMES]
    words = "search", server.address, "--collection", COLLECTION, "--aoi", write_places(tmp_path / "a.geojson", points)
    listed = scenes.command(*words, "--radius", "400m").stdout.splitlines()
    assert [line.split()[0] for line in listed[1:4]] == list(NAMES)
    assert "0.8 x 0.8 km  2" in listed[1]
    assert "no scene of that area" in listed[3]
    assert not server.bucket.requests
    done = scenes.command(*words, "--radius", "400m", "--name-field", "kind", "-o", path)
    assert (done.returncode, site_names(path)) == (0, ["mine", "mine 2"]), done.stderr


def test_a_place_is_known_by_its_area_when_the_list_is_numbered_anew(server, path, tmp_path):
    publish(server, NAMES, (1, 2))
    mines = [("mine", lon_lat_box(50, 130, 130, 210, PLACES[name])) for name in NAMES]
    terrablink.start(found(server, write_places(tmp_path / "two.geojson", mines[1:])), path).close()
    with terrablink.start(found(server, write_places(tmp_path / "three.geojson", mines)), path) as project:
        crs_of = {site.name: site.crs.to_string() for site in project.sites()}
    assert crs_of == {"mine": "EPSG:32735", "mine 2": "EPSG:32632", "mine 3": "EPSG:32613"}


@pytest.mark.parametrize("name", ["norway", "site"])
def test_a_search_of_one_place_adds_it_to_a_project_of_several_once(server, path, name):
    publish(server, NAMES, (1, 2))
    boxes = {one: lon_lat_box(50, 130, 130, 210, PLACES[one]) for one in NAMES}
    last = boxes.pop("norway")
    terrablink.start(found(server, boxes), path).close()
    for _ in range(2):
        terrablink.start(found(server, last if name == "site" else {name: last}), path).close()
        assert site_names(path) == ["mexico", "zambia", name]
