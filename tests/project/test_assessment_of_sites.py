"""One sample and one estimate over several simulated sites, whose planted clearings are known."""

import msgspec
import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio import warp

import regions
import scenes
import terrablink
from regions import CLEARING_M2, CLEARINGS, PLACES, SIDE, SIZE
from terrablink.project.maps import assessment, group_maps

LATER = "2025-06-10"


def teach(project, clearings=CLEARINGS, places=PLACES):
    """At every site, so that the strata do not depend on how well teaching carries over."""
    for site in project.sites():
        for pixel, group in ((clearings[site.name][0], "cleared"), (regions.UNCHANGED, None)):
            project.teach(*places[site.name]["transform"] @ tuple(np.add(pixel[::-1], 0.5)), group, site=site.name)
    return project


def answer(project, spots, clearings=CLEARINGS, places=PLACES):
    for spot in spots:
        col, row = ~places[spot.site]["transform"] @ (spot.x, spot.y)
        offsets = np.abs(np.reshape(clearings[spot.site], (-1, 2)) - (row, col))
        project.verify(spot.id, bool((offsets.max(axis=1) < SIDE / 2).any()))


def holds(interval, truth):
    """To within what a projection's scale changes."""
    return 0.99 * interval[0] <= truth <= 1.01 * interval[1]


def population(project):
    """The pixels and square metres of all the samples that were drawn."""
    edits = (edit for event in project._journal.log.events for edit in event.edits if edit.field == "sample")
    return np.sum([msgspec.json.decode(edit.detail)["strata"] for edit in edits], axis=(0, 1))


def save_date(folder, site, clearings, day=LATER):
    image = scenes.ground(SIZE)
    for middle in clearings:
        image = scenes.planted(image, middle, side=SIDE)
    return scenes.write(folder / site / f"{day}.tif", scenes.later(image, 9), names=scenes.BANDS, place=PLACES[site])


@pytest.fixture
def two(tmp_path):
    """Two sites of the three, checked."""
    with terrablink.detect(regions.save_countries(tmp_path, ("mexico", "zambia")), tmp_path / "p.blink") as project:
        answer(project, teach(project).sample("cleared", 40))
        yield project


def test_one_sample_spans_the_sites_and_is_undone_as_one(countries):
    spots = teach(countries).sample("cleared", 60)
    assert {spot.site for spot in spots} == set(PLACES)
    assert countries.sample("cleared", 20) == spots[:20]
    answer(countries, spots)
    found = countries.estimate("cleared")
    assert (found.checked, found.whole, found.dates_by_site) == (60, True, dict.fromkeys(PLACES, (0, 1)))
    assert holds(found.interval_m2, 4 * CLEARING_M2)
    assert found.area_m2 == pytest.approx(4 * CLEARING_M2, rel=0.2)
    assert countries.sampled_spot(spots[7].id)[1].site == spots[7].site
    with pytest.raises(terrablink.Error, match="no spot"):
        countries.verify(spots[0].id.replace("-", "/1-"), True)
    while countries.undo().action != "sample":
        pass
    assert not countries.was_sampled("cleared")


def test_an_estimate_opens_no_site_until_the_map_changes_and_then_only_that_of_a_new_answer(countries, monkeypatch):
    spots = teach(countries).sample("cleared", 31)
    answer(countries, spots[:30])
    opened, at = [], group_maps.Maps.at
    monkeypatch.setattr(group_maps.Maps, "at", lambda maps, site=None: opened.append(site) or at(maps, site))
    from_strata = countries.estimate("cleared")
    assert opened == []
    countries.set_least_patch(1)
    assert countries.estimate("cleared").users_interval == from_strata.users_interval
    assert set(opened) == {spot.site for spot in spots[:30]}
    answer(countries, spots[30:])
    opened.clear()
    countries.estimate("cleared")
    assert opened == [spots[30].site]


def test_ground_is_drawn_by_its_area_where_pixels_differ(tmp_path):
    coarse = PLACES["zambia"] | {"transform": PLACES["zambia"]["transform"] @ Affine.scale(3)}
    places = {"mexico": PLACES["mexico"], "zambia": coarse}
    sites = {name: regions.save_site(tmp_path / name, place, CLEARINGS[name]) for name, place in places.items()}
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        spots = teach(project, places=places).sample("cleared", 200)
        assert np.mean([spot.site == "zambia" for spot in spots]) == pytest.approx(0.9, abs=0.08)
        answer(project, spots, places=places)
        found = project.estimate("cleared")
        assert holds(found.interval_m2, (1 + 2 * 9) * CLEARING_M2)
        assert holds(found.interval_px, 3 * SIDE**2)


def test_sites_with_no_pixel_size_give_pixels_until_each_has_one(tmp_path):
    plain = {"crs": None, "transform": Affine(1, 0, 0, 0, -1, SIZE)}
    places = {"mexico": PLACES["mexico"], "zambia": plain}
    sites = {name: regions.save_site(tmp_path / name, place, CLEARINGS[name]) for name, place in places.items()}
    with terrablink.detect(sites, tmp_path / "p.blink") as project:
        answer(project, teach(project, places=places).sample("cleared", 100), places=places)
        in_pixels = project.estimate("cleared")
        assert (in_pixels.area_m2, holds(in_pixels.interval_px, 3 * SIDE**2)) == (None, True)
        project.set_pixel_size(20, site="zambia")
        in_metres = project.estimate("cleared")
        assert in_metres.area_px == in_pixels.area_px
        assert holds(in_metres.interval_m2, (1 + 2 * 4) * CLEARING_M2)


def test_a_new_site_is_left_out_until_the_check_is_extended_to_it_alone(two, tmp_path):
    before = two.estimate("cleared")
    terrablink.add(two.path, regions.save_countries(tmp_path, ("norway",))).close()
    kept = two.estimate("cleared")
    assert (kept.interval_m2, kept.unchecked_sites, kept.whole) == (before.interval_m2, ("norway",), False)
    spots = two.sample("cleared", 30, extend=True)
    assert {spot.site for spot in spots} == {"norway"}
    answer(two, spots)
    whole = two.estimate("cleared")
    assert (whole.checked, whole.whole, holds(whole.interval_m2, 4 * CLEARING_M2)) == (70, True, True)
    assert two.sample("cleared", 31, extend=True)[:30] == two.sampled("cleared")[:30]


def test_one_extension_asks_about_one_sites_new_date_and_all_of_a_new_site(two, tmp_path):
    date = save_date(tmp_path, "mexico", [*CLEARINGS["mexico"], (90, 40)])
    terrablink.add(two.path, {"mexico": [date], **regions.save_countries(tmp_path, ("norway",))}).close()
    kept = two.estimate("cleared")
    assert (kept.partly_checked_sites, kept.unchecked_sites, kept.until.year) == (("mexico",), ("norway",), 2024)
    spots = two.sample("cleared", 60, extend=True)
    assert {(spot.site, spot.dates) for spot in spots} == {("mexico", (1, 2)), ("norway", (0, 1))}
    answer(two, spots, CLEARINGS | {"mexico": [(90, 40)]})
    whole = two.estimate("cleared")
    assert whole.dates_by_site == {"mexico": (0, 2), "zambia": (0, 1), "norway": (0, 1)}
    assert (whole.whole, holds(whole.interval_m2, 5 * CLEARING_M2)) == (True, True)


@pytest.mark.parametrize("how", ["an image changes", "an earlier date comes"])
def test_a_site_is_checked_anew_without_the_others(two, tmp_path, how):
    answer(two, spots := two.sample("cleared", 500))
    at_zambia = sum(spot.site == "zambia" for spot in spots)
    if how == "an image changes":
        save_date(tmp_path, "mexico", CLEARINGS["mexico"], regions.DAYS[1])
        images = {site: sorted((tmp_path / site).glob("*.tif")) for site in ("mexico", "zambia")}
        terrablink.detect(images, two.path).close()
        left = two.estimate("cleared")
        assert (left.checked, left.unchecked_sites) == (at_zambia, ("mexico",))
        assert holds(left.interval_m2, 2 * CLEARING_M2)
    else:
        terrablink.add(two.path, {"mexico": [save_date(tmp_path, "mexico", [], "2022-06-01")]}).close()
    spots = two.sample("cleared", 30, extend=True)
    assert {spot.site for spot in spots} == {"mexico"}
    answer(two, spots)
    whole = two.estimate("cleared")
    assert (whole.checked, whole.whole, holds(whole.interval_m2, 3 * CLEARING_M2)) == (at_zambia + 30, True, True)


def test_samples_pool_with_those_of_a_copy_that_names_and_orders_the_sites_otherwise(two, tmp_path):
    names = {"south": "zambia", "north": "mexico"}
    images = {name: sorted((tmp_path / site).glob("*.tif")) for name, site in names.items()}
    with terrablink.detect(images, tmp_path / "other.blink", analyst="bob") as other:
        clearings, places = ({name: known[site] for name, site in names.items()} for known in (CLEARINGS, PLACES))
        answer(other, teach(other, clearings, places).sample("cleared", 30), clearings, places)
    two.merge(other.path)
    pooled = two.estimate("cleared")
    assert (pooled.checked, pooled.whole, holds(pooled.interval_m2, 3 * CLEARING_M2)) == (70, True, True)


# Shared ground

OVERLAP_PX = 64
TILES = {
    "mexico": PLACES["mexico"],
    "west": PLACES["mexico"] | {"transform": PLACES["mexico"]["transform"] @ Affine.translation(OVERLAP_PX - SIZE, 0)},
}
BOTH_PX = SIZE * (2 * SIZE - OVERLAP_PX)
SHARED = {"mexico": [(30, 95), (90, 30)], "west": [(90, 30 + SIZE - OVERLAP_PX)]}
"""The second of one is the first of the other."""


def save_tiles(folder):
    return {name: regions.save_site(folder / name, place, SHARED[name]) for name, place in TILES.items()}


def test_shared_ground_is_in_the_population_once(tmp_path):
    with terrablink.detect(save_tiles(tmp_path), tmp_path / "p.blink") as project:
        answer(project, teach(project, SHARED, TILES).sample("cleared", 80), SHARED, TILES)
        assert population(project)[0] == BOTH_PX
        assert project.estimate("cleared").area_m2 == pytest.approx(2 * CLEARING_M2, rel=0.2)


@pytest.mark.parametrize("keeps_masks", [True, False])
@pytest.mark.parametrize("first", TILES)
def test_a_new_neighbour_is_not_asked_about_ground_that_was_checked(tmp_path, monkeypatch, first, keeps_masks):
    if not keeps_masks:
        monkeypatch.setattr(assessment, "_MAX_POPULATION_BYTES", -1)
    tiles = save_tiles(tmp_path)
    with terrablink.detect({first: tiles.pop(first)}, tmp_path / "p.blink") as project:
        x, y = regions.xy("mexico", SHARED["mexico"][1])
        project.teach(x, y, "cleared")
        answer(project, project.sample("cleared", 30), SHARED, TILES)
        terrablink.add(project.path, tiles).close()
        answer(project, project.sample("cleared", 30, extend=True), SHARED, TILES)
        assert population(project)[0] == BOTH_PX
        found = project.estimate("cleared")
        assert (found.whole, holds(found.interval_m2, 2 * CLEARING_M2)) == (True, True)


def test_shared_ground_that_is_seen_later_or_on_a_later_date_stays_with_one_site(tmp_path):
    """The western tile comes first, but its second image has a gap where the two overlap."""
    tiles, in_gap = save_tiles(tmp_path), np.arange(SIZE) >= SIZE - OVERLAP_PX - 16
    with rasterio.open(after := tiles["west"].pop()) as whole:
        pixels = whole.read()
    parts = [
        scenes.write(
            after.with_stem(f"{after.stem}_{name}"), pixels * kept, names=scenes.BANDS, place=TILES["west"], nodata=0
        )
        for name, kept in (("a", ~in_gap), ("b", in_gap))
    ]
    tiles["west"].append(parts[0])
    with terrablink.detect(tiles, tmp_path / "p.blink") as project:
        project.teach(*regions.xy("mexico", SHARED["mexico"][0]), "cleared", site="mexico")
        answer(project, project.sample("cleared", 20), SHARED, TILES)
        unseen_px = BOTH_PX - population(project)[0]
        assert unseen_px == pytest.approx(16 * SIZE, abs=2 * SIZE)
        terrablink.add(project.path, {"west": parts[1:]}).close()
        assert project.estimate("cleared").unchecked.px == unseen_px
        answer(project, project.sample("cleared", 20, extend=True), SHARED, TILES)
        assert (population(project)[0], project.estimate("cleared").whole) == (BOTH_PX, True)
        terrablink.add(project.path, {"mexico": [save_date(tmp_path, "mexico", SHARED["mexico"])]}).close()
        project.sample("cleared", 20, extend=True)
        assert population(project)[0] == BOTH_PX + SIZE**2


@pytest.mark.parametrize("together", [True, False])
def test_a_neighbour_in_another_zone_with_other_pixels_shares_ground_once(tmp_path, together):
    (x,), (y,) = warp.transform(TILES["mexico"]["crs"], "EPSG:32612", *zip(regions.xy("mexico", (40, 40)), strict=True))
    turned = {"crs": "EPSG:32612", "transform": Affine(15, 0, x, 0, -15, y)}
    tiles = {"mexico": save_tiles(tmp_path)["mexico"], "turned": regions.save_site(tmp_path / "turned", turned, [])}
    with terrablink.detect(tiles if together else {"turned": tiles.pop("turned")}, tmp_path / "p.blink") as project:
        project.teach(*turned["transform"] @ (100, 100), "cleared", site="turned")
        for spot in project.sample("cleared", 12):
            project.verify(spot.id, False)
        if not together:
            terrablink.add(project.path, tiles).close()
            project.sample("cleared", 12, extend=True)
        assert population(project)[1] == pytest.approx(project.maps().totals().seen.m2, rel=0.003)
