"""What is taught at one simulated site maps the others, here and through saved groups."""

import base64
import gc
import json
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyogrio
import pytest
from affine import Affine

import regions
import scenes
import terrablink
from regions import CLEARINGS, PLACES, SIDE, SIZE, UNCHANGED, xy
from terrablink.errors import Error
from terrablink.export import export, write_totals
from terrablink.mapping.training_samples import CueSample, CueSamples, PointSample, TrainingSamples
from terrablink.project.maps import open_sites, teachers

CLEARING_PX = SIDE**2
ALL_MAPPED = pytest.approx({"mexico": 1, "zambia": 2, "norway": 1}, rel=0.1)


def teach(project, site="mexico", group="cleared", at=0):
    project.teach(*xy(site, CLEARINGS[site][at]), group, site=site)
    project.teach(*xy(site, UNCHANGED), None, site=site)


def count_clearings(project, group="cleared"):
    return {site.name: project.map(group, site=site.name).area_px / CLEARING_PX for site in project.sites()}


def save_pair(folder, before, after, place, **options):
    images = before, scenes.later(after)
    options = {"names": scenes.BANDS[: len(before)], "place": place, **options}
    return [scenes.write(folder / f"{day}.tif", one, **options) for day, one in zip(regions.DAYS, images, strict=True)]


@pytest.fixture
def own_images(tmp_path):
    """A project whose images may be taken away."""
    with terrablink.detect(regions.save_countries(tmp_path), tmp_path / "own.blink") as project:
        yield project


def test_a_click_at_one_site_maps_the_others_until_it_is_undone(countries):
    assert countries.maps().is_empty
    teach(countries)
    assert count_clearings(countries) == ALL_MAPPED
    countries.undo()
    countries.undo()
    assert countries.maps().is_empty


def test_a_label_at_one_site_maps_the_others(countries):
    countries.label(regions.find_clearing(countries, "norway").id, "cleared")
    assert count_clearings(countries) == ALL_MAPPED


def test_a_click_at_a_site_mends_that_site_and_leaves_the_taught_one(countries):
    teach(countries)
    countries.teach(*xy("norway", CLEARINGS["norway"][0]), None, site="norway")
    clearings = count_clearings(countries)
    assert (clearings["mexico"], clearings["norway"]) == pytest.approx((1, 0), abs=0.1)


def test_the_taught_site_has_the_map_that_it_would_have_alone(countries, tmp_path):
    with terrablink.detect(countries.site("mexico").survey.files(), tmp_path / "alone.blink") as alone:
        teach(countries)
        for pixel, group in [(CLEARINGS["mexico"][0], "cleared"), (UNCHANGED, None)]:
            alone.teach(*xy("mexico", pixel), group)
        tiles = [maps.tile(0, 0, 0) for maps in (countries.maps().at("mexico"), alone.maps().at())]
    np.testing.assert_array_equal(tiles[0].group, tiles[1].group)
    np.testing.assert_array_equal(tiles[0].confidence, tiles[1].confidence)


def test_each_group_goes_to_its_own_kind_and_a_site_without_any_maps_none(tmp_path):
    ground = scenes.ground(SIZE)
    kinds = {"mexico": [scenes.ROOF], "zambia": [scenes.ODD], "norway": [scenes.ROOF, scenes.ODD], "quiet": []}
    sites = {}
    for name, spectra in kinds.items():
        after = ground
        for middle, spectrum in zip([(30, 30), (90, 40)], spectra, strict=False):
            after = scenes.planted(after, middle, spectrum, SIDE)
        sites[name] = save_pair(tmp_path / name, ground, after, PLACES.get(name, scenes.UTM))
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        project.teach(*xy("mexico", (30, 30)), "roof", site="mexico")
        project.teach(*xy("zambia", (30, 30)), "odd", site="zambia")
        expected = {"mexico": 1, "zambia": 0, "norway": 1, "quiet": 0}
        assert count_clearings(project, "roof") == pytest.approx(expected, abs=0.1)
        assert count_clearings(project, "odd") == pytest.approx(expected | {"mexico": 0, "zambia": 1}, abs=0.1)


def test_a_change_with_no_sharp_edge_travels_too(tmp_path):
    def darken(middle):
        distance = np.hypot(*(np.indices((SIZE, SIZE)) - np.reshape(middle, (2, 1, 1))))
        share = np.clip((30 - distance) / 20, 0, 1)
        return ground * (1 - share) + np.reshape(scenes.ODD, (4, 1, 1)) * share / 2

    ground = scenes.ground(SIZE)
    middles = {"mexico": (40, 90), "zambia": (85, 40)}
    sites = {name: save_pair(tmp_path / name, ground, darken(at), PLACES[name]) for name, at in middles.items()}
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        project.teach(*xy("mexico", middles["mexico"]), "stain", site="mexico")
        overview = project.maps().at("zambia").tile(0, 0, 0, rough=True).group[0]
    rows, cols = np.nonzero(overview)
    assert len(rows) > np.pi * 10**2
    assert np.hypot(rows - 85, cols - 40).max() < 35


def test_other_value_scales_and_pixel_sizes_learn_together_and_other_bands_apart(tmp_path):
    ground = scenes.ground(SIZE)
    cleared = scenes.planted(ground, (90, 40), side=SIDE)
    coarse = {"crs": "EPSG:32735", "transform": Affine(30, 0, 600_000, 0, -30, 8_300_000)}
    images = ground / 10_000, scenes.later(cleared) / 10_000
    sites = regions.save_countries(tmp_path, ["mexico"]) | {
        "reflectance": scenes.save(tmp_path / "reflectance", *images, dtype="float32", place=coarse),
        "visible": save_pair(tmp_path / "visible", ground[:3], cleared[:3], PLACES["norway"]),
    }
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        teach(project)
        assert count_clearings(project) == pytest.approx({"mexico": 1, "reflectance": 1, "visible": 0}, abs=0.1)
        assert [site for site in sites if project.maps().sites.is_empty_at(site)] == ["visible"]
        totals = project.maps().totals("site")
        assert totals.notes == (
            "Nothing that was taught applies at visible, so the totals lack whatever changed there.",
        )
        write_totals(project, totals, tmp_path / "totals.csv")
        assert (tmp_path / "totals.csv").read_text("utf-8-sig").count(totals.notes[0]) == len(sites)

        project.set_least_patch(area_m2=2 * regions.CLEARING_M2)
        assert count_clearings(project) == pytest.approx({"mexico": 0, "reflectance": 1, "visible": 0}, abs=0.1)
        project.set_least_patch(2 * CLEARING_PX)
        assert project.map("cleared").area_px == 0
        assert project.least_patch == (2 * CLEARING_PX, None)


def test_an_episode_at_another_site_keeps_its_own_dates(tmp_path):
    ground = scenes.ground(SIZE)
    changed = scenes.planted(ground, (90, 40), side=SIDE)
    sites = regions.save_countries(tmp_path, ["mexico"])
    sites["series"] = scenes.summers(tmp_path / "series", ground, ground, changed, ground)
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        teach(project)
        by_year = project.maps().select(["series"]).totals("year").rows
    assert {row.part: row.area_px for row in by_year if row.area_px} == pytest.approx({"2022": CLEARING_PX}, rel=0.1)


def test_a_sites_digest_follows_the_others_lessons_and_copies_agree(countries, three_countries, tmp_path):
    teach(countries)
    before = countries.maps().sites.digest_at("norway")
    teach(countries, "zambia")
    assert countries.maps().sites.digest_at("norway") != before
    with terrablink.open(shutil.copytree(three_countries, tmp_path / "copy.blink"), analyst="ben") as copy:
        copy.merge(countries.path)
        assert copy.maps().digest == countries.maps().digest
        assert count_clearings(copy) == count_clearings(countries)


# Opening few sites


def test_a_site_without_its_imagery_stops_no_other_and_still_teaches(own_images, tmp_path):
    teach(own_images)
    assert count_clearings(own_images) == ALL_MAPPED
    own_images.close()
    shutil.rmtree(tmp_path / "mexico")
    with terrablink.open(tmp_path / "own.blink") as project:
        assert project.map("cleared", site="zambia").area_px == pytest.approx(2 * CLEARING_PX, rel=0.1)
        assert {spot.site for spot in project.maps().sites.find_least_sure(4)} == {"zambia", "norway"}
        with pytest.raises(Error, match="imagery"):
            project.maps().at("mexico")


def measure_zambia(path):
    with terrablink.open(path) as project:
        maps = project.maps().select("zambia")
        totals = maps.totals()
        return maps.digest, totals.rows[0].area_px, totals.notes


def test_a_teacher_that_was_never_read_is_named_and_changes_the_digest(own_images, tmp_path):
    own_images.label(regions.find_clearing(own_images, "mexico").id, "cleared")
    own_images.close()
    (tmp_path / "mexico").rename(tmp_path / "away")
    lacking_digest, area_px, (note, _) = measure_zambia(own_images.path)
    assert (area_px, "taught at mexico" in note) == (0, True)
    with terrablink.open(own_images.path) as project:
        cleared = project.map("cleared", site="zambia")
        for ask in (
            lambda: cleared.area_px,
            *(partial(cleared.write, tmp_path / name) for name in ("m.tif", "m.gpkg")),
        ):
            with pytest.raises(Error, match="taught at mexico"):
                ask()
        export(project, tmp_path / "all.gpkg")
        (notices,) = pyogrio.raw.read(tmp_path / "all.gpkg", layer="sites", columns=["notices"])[3]
        assert sum("taught at mexico" in notice for notice in notices) == 2

    (tmp_path / "away").rename(tmp_path / "mexico")
    digest, area_px, notes = measure_zambia(own_images.path)
    assert (area_px, notes) == (pytest.approx(2 * CLEARING_PX, rel=0.1), ())
    assert digest != lacking_digest


@pytest.mark.parametrize("fate", ["removed", "replaced"])
def test_a_teacher_that_fails_once_the_digest_is_given_is_refused(own_images, tmp_path, fate):
    own_images.label(regions.find_clearing(own_images, "mexico").id, "cleared")
    maps = own_images.maps().select("zambia")
    assert maps.digest
    shutil.rmtree(tmp_path / "mexico")
    if fate == "replaced":
        regions.save_site(tmp_path / "mexico", PLACES["mexico"], [], seed=7)
    with pytest.raises(Error, match="taught at mexico cannot be read"):
        maps.totals()


def test_no_state_of_the_cached_rows_changes_a_figure(own_images):
    teach(own_images)
    measure_zambia(own_images.path)
    (cached,) = own_images.path.glob("sites/*/cache/taught_rows.json")
    stale = cached.read_bytes()
    own_images.teach(*xy("mexico", CLEARINGS["mexico"][0]), "other", site="mexico")
    own_images.teach(*xy("mexico", np.add(CLEARINGS["mexico"][0], 3)), "cleared", site="mexico")
    expected = measure_zambia(own_images.path)
    whole, regrouped = cached.read_bytes(), json.loads(cached.read_bytes())
    for part in regrouped["parts"]:
        part[0] = 0
    for content in (whole, stale, whole[: len(whole) // 2], b'{"seal": "\xff"}', json.dumps(regrouped).encode()):
        cached.write_bytes(content)
        assert measure_zambia(own_images.path) == expected
    cached.unlink()
    cached.mkdir()  # so that it can be neither read nor written, by any user
    assert measure_zambia(own_images.path) == expected


def test_an_update_names_the_sites_that_learn_from_one_with_new_dates(own_images, tmp_path):
    def update(site):
        later = regions.save_site(tmp_path / "later", PLACES[site], CLEARINGS[site], ("2024-08-01", "2024-09-01"))
        shutil.copy(later[1], tmp_path / site)
        return terrablink.update(own_images.path)

    teach(own_images)
    assert update("zambia").dependent_sites == ()
    of_teacher = update("mexico")
    assert sorted(of_teacher.dependent_sites) == ["norway", "zambia"]
    assert of_teacher.about_figures[-1].startswith("Earlier totals may have moved at ")


def test_only_the_last_sites_and_those_still_in_use_stay_open(countries, monkeypatch):
    monkeypatch.setattr(open_sites, "_MIN_HELD_SITES", 1)
    monkeypatch.setattr(open_sites, "_MAX_HELD_PIXELS", 0)
    teach(countries)
    maps = countries.maps()
    on_view = maps.at("mexico")
    visited = weakref.ref(maps.at("zambia").class_map.features)
    maps.at("norway").tile(0, 0, 0)
    gc.collect()
    assert visited() is None
    assert maps.at("mexico").class_map is on_view.class_map


def test_other_threads_may_open_sites_even_after_the_project_has_closed(countries):
    teach(countries)
    maps = countries.maps()
    countries.close()
    with ThreadPoolExecutor(3) as pool:
        counts = pool.map(lambda site: maps.at(site).tile(0, 0, 0).group.sum() / CLEARING_PX, PLACES)
        assert dict(zip(PLACES, counts, strict=True)) == ALL_MAPPED


def test_few_sites_teach_however_many_are_taught_but_every_group_has_one():
    def labelled(group):
        return TrainingSamples(
            2, cues=CueSamples((CueSample(scenes.polygon(0, 0, 1, 1), PointSample(0, 0, group), (1, 1)),))
        )

    clicked = [(f"clicked {count}", TrainingSamples(2, (PointSample(0, 0, 1),) * count)) for count in range(1, 101)]
    chosen = teachers.choose_sites(
        [*((f"labelled {n}", labelled(1)) for n in range(100)), ("rare", labelled(2)), *clicked]
    )
    assert chosen == [*(f"clicked {100 - n}" for n in range(teachers.PARAMS.max_sites)), "rare"]


def test_least_sure_goes_to_the_site_whose_change_is_unexplained(tmp_path):
    ground = scenes.ground(SIZE)
    sites = regions.save_countries(tmp_path, ["mexico"])
    sites["norway"] = save_pair(
        tmp_path / "norway", ground, scenes.planted(ground, (64, 64), scenes.ROOF, 50), PLACES["norway"]
    )
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        teach(project)
        first, *others = project.maps().sites.find_least_sure(8)
        assert first.site == "norway"
        assert len({first, *others}) == 8
        project.teach(first.x, first.y, None, site=first.site)


# Saved groups


@pytest.fixture
def saved(countries, tmp_path):
    teach(countries)
    countries.save_groups(tmp_path / "groups.json")
    return tmp_path / "groups.json"


@pytest.fixture
def elsewhere(tmp_path):
    """A project of one site, with two clearings."""
    images = regions.save_site(tmp_path / "elsewhere", scenes.UTM, [(30, 30), (90, 40)], seed=9)
    with terrablink.detect(images, tmp_path / "elsewhere.blink") as project:
        yield project


def test_saved_groups_map_another_project_as_one_undoable_action(saved, elsewhere):
    elsewhere.apply_groups(saved)
    elsewhere.apply_groups(saved)
    assert elsewhere.map("cleared").area_px == pytest.approx(2 * CLEARING_PX, rel=0.1)
    elsewhere.undo()
    assert (elsewhere.groups(), elsewhere.maps().is_empty) == ([], True)


def test_saved_rows_follow_their_group_and_are_saved_onward(saved, elsewhere, three_countries, tmp_path):
    elsewhere.apply_groups(saved)
    elsewhere.edit_group("cleared", name="felled")
    elsewhere.save_groups(tmp_path / "onward.json")
    with terrablink.open(shutil.copytree(three_countries, tmp_path / "third.blink")) as third:
        third.apply_groups(tmp_path / "onward.json")
        assert count_clearings(third, "felled") == ALL_MAPPED
        third.delete_group("felled")
        assert third.maps().is_empty


def test_saved_rows_are_merged(saved, elsewhere, tmp_path):
    with terrablink.open(shutil.copytree(elsewhere.path, tmp_path / "copy.blink"), analyst="ben") as copy:
        elsewhere.apply_groups(saved)
        copy.merge(elsewhere.path)
        assert copy.maps().digest == elsewhere.maps().digest
        assert copy.map("cleared").area_px == elsewhere.map("cleared").area_px > CLEARING_PX


def test_one_file_serves_projects_of_either_bands(elsewhere, tmp_path):
    ground = scenes.ground(SIZE)
    visible = save_pair(tmp_path / "rgb", ground[:3], scenes.planted(ground, (90, 40), side=SIDE)[:3], PLACES["norway"])
    with terrablink.detect(
        {"norway": visible} | regions.save_countries(tmp_path, ["mexico"]), tmp_path / "p.blink"
    ) as both:
        teach(both, "norway", "seen in colour")
        both.label(regions.find_clearing(both, "mexico").id, "cleared")
        both.save_groups(tmp_path / "both.json")
    elsewhere.apply_groups(tmp_path / "both.json")
    assert elsewhere.map("cleared").area_px == pytest.approx(2 * CLEARING_PX, rel=0.1)
    with terrablink.detect(visible, tmp_path / "visible.blink", groups=tmp_path / "both.json") as project:
        assert project.map("seen in colour").area_px == pytest.approx(CLEARING_PX, rel=0.1)


def test_a_file_without_rows_still_brings_its_groups(saved, elsewhere):
    content = json.loads(saved.read_text())
    del content["teachers"]
    saved.write_text(json.dumps(content))
    elsewhere.apply_groups(saved)
    assert ([group.name for group in elsewhere.groups()], elsewhere.maps().is_empty) == (["cleared"], True)


@pytest.mark.parametrize(
    ("column", "value"), [("features", b"abc"), ("weights", b""), ("spectra", np.full(16, np.nan, "<f4").tobytes())]
)
def test_damaged_rows_are_refused_whole(saved, elsewhere, column, value):
    content = json.loads(saved.read_text())
    content["teachers"][0]["parts"][-1][1][column] = base64.b64encode(value).decode()
    saved.write_text(json.dumps(content))
    with pytest.raises(Error, match="not a file of saved groups"):
        elsewhere.apply_groups(saved)
    assert elsewhere.groups() == []
