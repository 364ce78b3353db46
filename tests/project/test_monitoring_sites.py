"""Updating a project of several simulated sites, which were seen on the same days and so share acquisition ids."""

import os
import shutil

import pytest
import shapely
from affine import Affine
from msgspec.structs import replace

import regions
import scenes
import terrablink
from regions import CLEARINGS, PLACES
from terrablink import Error
from terrablink.project import Filter
from terrablink.project.watch import arrivals

NEW_CLEARING = (60, 100)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(arrivals, "QUIET_S", 0)


@pytest.fixture
def drop(tmp_path):
    return tmp_path / "drop"


@pytest.fixture
def region(drop, tmp_path):
    regions.save_countries(drop, ("mexico", "zambia"))
    with terrablink.detect(drop, tmp_path / "region.blink", analyst="ana") as project:
        yield project


def arrive(file, country, clearings=(NEW_CLEARING,), place=None):
    image = scenes.ground(regions.SIZE)
    for middle in (*CLEARINGS[country], *clearings):
        image = scenes.planted(image, middle, side=regions.SIDE)
    return scenes.write(file, scenes.later(image, 9), names=scenes.BANDS, place=place or PLACES[country])


def test_a_date_that_two_sites_have_is_new_only_where_it_has_not_been_reviewed(region, drop):
    arrive(drop / "mexico/2025-06-01.tif", "mexico")
    assert str(terrablink.update(region.path)) == "Added 1 date at 1 of 2 sites: mexico."
    assert str(region.news()).startswith("New at mexico since your last review: 1 date")
    region.finish_review()
    arrive(drop / "zambia/2025-06-01.tif", "zambia")
    assert list(terrablink.update(region.path).sites) == ["zambia"]
    news = region.news()
    assert (list(news.sites), set(news.cues.sites)) == (["zambia"], {"zambia"})
    assert set(region.listed(Filter(new=True)).sites) == {"zambia"}
    region.finish_review()
    assert not region.news()
    region.undo()
    assert list(region.news().sites) == ["zambia"]
    region.analyst = "ben"
    assert list(region.news().sites) == ["mexico", "zambia"]


def test_a_review_follows_its_site_into_a_copy_that_has_other_names(region, drop, tmp_path):
    swapped = {"zambia": drop / "mexico", "mexico": drop / "zambia"}
    with terrablink.detect(swapped, tmp_path / "laptop.blink", analyst="ana") as laptop:
        arrive(drop / "mexico/2025-06-01.tif", "mexico")
        terrablink.update(laptop.path)
        assert list(laptop.news().sites) == ["zambia"]
        laptop.finish_review()
    arrive(drop / "zambia/2025-06-01.tif", "zambia")
    terrablink.update(region.path)
    region.merge(laptop.path)
    assert list(region.news().sites) == ["zambia"]


def test_a_new_places_folder_becomes_a_site_once_it_has_two_dates(region, drop):
    first, second = regions.save_site(drop.parent / "norway", PLACES["norway"], CLEARINGS["norway"])
    (drop / "norway").mkdir()
    shutil.copy(first, drop / "norway")
    update = terrablink.update(region.path)
    assert (update.sites, [sentence[:21] for sentence in update.waiting]) == ({}, ["norway is a new place"])
    shutil.copy(second, drop / "norway")
    update = terrablink.update(region.path)
    assert (update.new_sites, update.about_sites) == (("norway",), ["norway: a new site, with 2 dates."])
    assert set(region.news().cues.sites) == {"norway"}
    arrive(drop / "norway/2025-06-01.tif", "norway")
    assert terrablink.update(region.path).about_sites == ["norway: 2025-06-01."]
    assert terrablink.update(region.path) == terrablink.project.monitoring.Update(site_count=3)


def test_a_project_of_one_places_folder_gains_a_second(drop, tmp_path):
    regions.save_countries(drop, ["mexico"])
    terrablink.detect(drop, path := tmp_path / "region.blink").close()
    regions.save_countries(drop, ["norway"])
    assert terrablink.update(path).new_sites == ("norway",)


def test_a_site_that_failed_is_tried_again(drop, tmp_path):
    damaged = regions.save_countries(drop)["norway"][1]
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:50_000])
    with pytest.raises(Error, match="norway"):
        terrablink.detect(drop, path := tmp_path / "region.blink")
    assert terrablink.update(path).waiting == (f"norway: {damaged.name} is still being copied, or is damaged.",)
    damaged.write_bytes(whole)
    assert terrablink.update(path).new_sites == ("norway",)
    with terrablink.open(path) as project:
        assert not project.unfinished_sites()


@pytest.mark.parametrize("layout", ["{site}_{day}.tif", "{day}/{site}/image.tif"])
def test_files_in_a_folder_that_sites_share_go_by_their_ground(drop, tmp_path, layout):
    west = PLACES["mexico"]
    places = {"west": west, "east": west | {"transform": west["transform"] @ Affine.translation(500, 0)}}
    for site, place in places.items():
        for day, file in zip(regions.DAYS, regions.save_site(tmp_path / site, place, [(30, 95)]), strict=True):
            (target := drop / layout.format(site=site, day=day)).parent.mkdir(parents=True, exist_ok=True)
            file.rename(target)
    terrablink.detect(drop, path := tmp_path / "region.blink").close()
    arrive(drop / layout.format(site="east", day="2025-06-01"), "mexico", place=places["east"])
    update = terrablink.update(path)
    assert (list(update.sites), update.left_out, update.waiting) == (["east"], (), ())


def test_a_site_whose_imagery_is_gone_is_named_and_holds_up_no_other(region, drop, tmp_path):
    (drop / "mexico").rename(tmp_path / "away")
    arrive(drop / "zambia/2025-06-01.tif", "zambia")
    done = scenes.command("update", region.path, "--report", tmp_path / "new.html")
    assert done.returncode == 1
    assert "mexico: This needs the imagery" in done.stderr
    assert "zambia: 2025-06-01." in done.stdout
    assert "zambia" in (tmp_path / "new.html").read_text("utf-8")
    region.refresh()
    assert not region.unfinished_sites()


def test_each_site_keeps_its_own_revised_totals(region, drop):
    region.teach(*regions.xy("mexico", CLEARINGS["mexico"][0]), "cleared", site="mexico")
    region.teach(*regions.xy("mexico", regions.UNCHANGED), None, site="mexico")
    arrive(drop / "mexico/2024-09-01.tif", "mexico")
    arrive(drop / "zambia/2024-09-01.tif", "zambia", [NEW_CLEARING, (100, 100)])
    update = terrablink.update(region.path)
    gains = {total.site: (total.after.m2 - total.before.m2) / regions.CLEARING_M2 for total in update.revised}
    assert gains == pytest.approx({"mexico": 1, "zambia": 2}, abs=0.2)
    assert region.news().revised == update.revised
    assert update.about_figures[0].startswith("Revised: mexico, cleared, 2024: from")


@pytest.mark.skipif(os.name == "nt", reason="There the path would be a real share's")
def test_a_share_that_only_a_colleague_gave_is_not_listed(region, drop, monkeypatch):
    """With two slashes a path counts as a share's, though here it leads to the same local folder."""
    survey = region.site("mexico").survey
    on_a_share = replace(survey.relocated(lambda one: replace(one, file=f"/{one.file}")), folders=(f"/{drop}",))
    region._journal.change_detections({"mexico": {"survey": on_a_share}})
    listed, walk = [], os.walk
    monkeypatch.setattr(os, "walk", lambda top, **options: listed.append(str(top)) or walk(top, **options))
    (failure,) = terrablink.update(region.path).failures
    assert (failure.startswith("mexico: "), listed) == (True, [str(drop)])


def test_later_sites_take_their_tiles_of_the_projects_dem(drop, tmp_path):
    for name, place in PLACES.items():
        scenes.write(tmp_path / f"heights/{name}.tif", scenes.ground(regions.SIZE)[0], place=place)
    regions.save_countries(drop, ["mexico"])
    terrablink.detect(drop, path := tmp_path / "region.blink", dem=tmp_path / "heights").close()
    regions.save_countries(drop, ["norway"])
    terrablink.update(path)
    with terrablink.add(path, regions.save_countries(tmp_path / "more", ["zambia"])) as project:
        assert [site.survey.dem.bands[0].address.name for site in project.sites()[1:]] == ["norway.tif", "zambia.tif"]


@pytest.mark.parametrize("as_folder", [False, True])
def test_a_failed_site_is_tried_again_as_it_was_given(drop, tmp_path, as_folder):
    images = regions.save_countries(drop, ["mexico"])
    images["the yard"] = regions.save_site(drop / "a", {}, [(30, 30)])
    damaged = images["the yard"][1]
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:50_000])
    with pytest.raises(Error, match="the yard"):
        given = {"mexico": drop / "mexico", "the yard": drop / "a"} if as_folder else images
        terrablink.detect(given, path := tmp_path / "region.blink", pixel_size=2)
    (failure,) = terrablink.update(path).failures
    assert failure.startswith("the yard: ")
    damaged.write_bytes(whole)
    assert terrablink.update(path).new_sites == ("the yard",)
    with terrablink.open(path) as project:
        assert not project.unfinished_sites()
        assert {cue.area_m2 / cue.area_px for cue in project.queue() if cue.site == "the yard"} == {4}
    assert not terrablink.update(path).sites


def test_a_failed_site_keeps_its_area(drop, tmp_path):
    regions.save_countries(drop, ["mexico"])
    damaged = regions.save_site(drop / "coast", scenes.UTM, [(30, 30), (100, 100)])[1]
    regions.save_site(
        drop / "inland", scenes.UTM | {"transform": scenes.UTM["transform"] @ Affine.translation(200, 0)}, []
    )
    area = scenes.write_zones(tmp_path / "area.gpkg", [(0, 0, 64, 400)], {"name": ["north"]})
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:50_000])
    with pytest.raises(Error, match="coast"):
        terrablink.detect(drop, path := tmp_path / "region.blink", aoi=area)
    damaged.write_bytes(whole)
    assert terrablink.update(path).new_sites == ("coast",)
    with terrablink.open(path) as project:
        assert project.site("coast").survey.area_wkt


def test_a_merged_site_waits_for_its_imagery(region, tmp_path):
    images = regions.save_countries(tmp_path / "laptop", ["norway"])
    terrablink.detect(images, tmp_path / "ben.blink").close()
    (tmp_path / "laptop").rename(tmp_path / "disk")
    region.merge(tmp_path / "ben.blink", new_sites=True)
    update = terrablink.update(region.path)
    assert (update.failures, [sentence[:19] for sentence in update.waiting]) == ((), ["norway: Its imagery"])
    region.relink(tmp_path / "disk")
    arrive(tmp_path / "disk/norway/2025-06-01.tif", "norway")
    assert list(terrablink.update(region.path).sites) == ["norway"]


def test_what_is_taught_during_an_update_is_no_revision(region, drop):
    region.label(regions.find_clearing(region, "mexico").id, "cleared")
    arrive(drop / "mexico/2025-06-01.tif", "mexico")

    def force_meanwhile(stage, _):
        if stage.endswith("Stored"):
            region.force(shapely.Point(regions.xy("mexico", CLEARINGS["mexico"][0])).buffer(50), None, site="mexico")

    version = region.version
    assert terrablink.update(region.path, progress=force_meanwhile).revised == ()
    assert region.version > version


@pytest.mark.parametrize(("layout", "name"), [("north_{day}.tif", "north"), ("rgb/{day}.tif", "rgb")])
def test_a_new_place_is_not_named_after_the_folder_that_holds_them_all(region, drop, tmp_path, layout, name):
    for day, file in zip(regions.DAYS, regions.save_site(tmp_path / "new", PLACES["norway"], []), strict=True):
        (target := drop / layout.format(day=day)).parent.mkdir(exist_ok=True)
        file.rename(target)
    assert terrablink.update(region.path).new_sites == (name,)


def test_a_dem_on_a_server_counts_as_given_for_every_site(drop, tmp_path, bucket):
    scenes.write(tmp_path / "heights.tif", scenes.ground(regions.SIZE)[0], place=PLACES["mexico"])
    regions.save_countries(drop, ["mexico", "zambia"])
    with terrablink.detect(drop, tmp_path / "region.blink", dem=f"{bucket.address}/heights.tif") as project:
        assert project.site("mexico").survey.dem
        assert not project.missing_imagery()


def test_a_date_under_a_mistyped_name_never_becomes_a_site(region, tmp_path):
    mexico, zambia = (arrive(tmp_path / name / "2025-06-01.tif", name) for name in ("mexico", "zambia"))
    with pytest.raises(Error, match="no site 'mexco'"):
        terrablink.add(region.path, {"mexco": mexico, "zambia": zambia})
    update = terrablink.update(region.path)
    assert (update.new_sites, len(update.failures)) == ((), 1)
    terrablink.add(region.path, {"mexico": mexico}).close()
    assert not terrablink.update(region.path).failures
