import zipfile

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

import scenes
from regions import DAYS, PLACES
from terrablink import Error
from terrablink.imagery import sites
from terrablink.imagery.places import find_places, grouping, sort_into_sites
from terrablink.imagery.sources.files import File

SIDE = 48
OTHER_DAYS = ("2023-06-06", "2024-06-11")
MEXICO = PLACES["mexico"]


def east_of_mexico(pixels):
    return {**MEXICO, "transform": MEXICO["transform"] @ Affine.translation(pixels, 0)}


def write(folder, pattern, place, days=DAYS, image=None, **options):
    """A file for each day, whose path is the pattern with the day filled in."""
    image = scenes.ground(SIDE) if image is None else image
    return [
        scenes.write(folder / pattern.format(day), scenes.later(image, seed), place=place, **options)
        for seed, day in enumerate(days)
    ]


def write_picture(path, seed=0):
    return scenes.write(
        path, np.random.default_rng(seed).uniform(0, 255, (3, SIDE, SIDE)), "uint8", place={}, driver="PNG"
    )


def files_by_name(places):
    return {place.name: sorted(address.file for address in place.addresses) for place in places}


def as_text(files):
    return {name: sorted(map(str, paths)) for name, paths in files.items()}


@pytest.mark.parametrize(
    "layout",
    ["{0}/{{}}.tif", "{0}_{{}}.tif", "{{}}/{0}.tif", "{{}}/{0}/image.tif", "{0}/raw/{{}}.tif", "{0}_{{}}/image.tif"],
)
def test_separate_places_are_named_by_their_folders_or_else_their_files(tmp_path, layout):
    files = {name: write(tmp_path, layout.format(name), place) for name, place in PLACES.items()}
    assert files_by_name(find_places([tmp_path])) == as_text(files)
    assert files_by_name(find_places([file for its in files.values() for file in its])) == as_text(files)


def test_places_whose_files_do_not_name_them_are_named_by_their_coordinates(tmp_path):
    write(tmp_path, "{}.tif", MEXICO)
    write(tmp_path, "{}.tif", PLACES["zambia"], OTHER_DAYS)
    assert [place.name for place in find_places([tmp_path])] == ["35.88N 106.33W", "15.38S 27.93E"]


def test_a_folder_that_is_named_with_a_date_keeps_its_whole_name(tmp_path):
    for name, place in [("flood_2023-05-01", MEXICO), ("fire_2022-08-01", PLACES["zambia"])]:
        write(tmp_path / name, "{}.tif", place)
    assert [place.name for place in find_places([tmp_path])] == ["fire_2022-08-01", "flood_2023-05-01"]


@pytest.mark.parametrize("names", [["B1", "B2"], ["2001", "2002"]])
def test_folders_that_read_like_bands_or_years_name_their_places_too(tmp_path, names):
    for name, place in zip(names, PLACES.values(), strict=False):
        write(tmp_path / name, "{}.tif", place)
    assert [place.name for place in find_places([tmp_path])] == names


def write_sentinel_2(folder, tile, place, days=DAYS):
    """A zipped product for each day."""
    archives = []
    for day in days:
        time = f"{day.replace('-', '')}T173909"
        product = f"S2A_MSIL2A_{time}_N0509_R098_{tile}_{time}"
        archives.append(folder / f"{product}.zip")
        with zipfile.ZipFile(archives[-1], "w") as archive:
            for band, values in zip(("B02", "B03", "B04"), scenes.ground(SIDE), strict=False):
                file = scenes.write(folder / ".band.tif", values, place=place)
                archive.write(file, f"{product}.SAFE/GRANULE/L2A/IMG_DATA/{tile}_{time}_{band}_10m.tif")
    return archives


def test_products_are_named_by_their_tiles_and_a_damaged_archive_spoils_only_its_own(tmp_path):
    write_sentinel_2(tmp_path, "T13SCV", MEXICO)
    damaged = write_sentinel_2(tmp_path, "T35LPD", PLACES["zambia"])[1]
    damaged.write_bytes(damaged.read_bytes()[:9000])
    mexico, zambia = find_places([tmp_path])
    assert (mexico.name, zambia.name) == ("T13SCV", "T35LPD")
    assert [one.band_names for one in mexico.read_survey().acquisitions] == [("blue", "green", "red")] * 2
    with pytest.raises(Error, match=r"T35LPD.*zip is truncated"):
        zambia.read_survey()


@pytest.mark.parametrize("layout", ["{0}/{{}}.tif", "{0}_{{}}.tif"])
@pytest.mark.parametrize(("days", "names"), [(DAYS, 1), (OTHER_DAYS, 2)])
def test_neighbouring_tiles_are_a_mosaic_only_if_they_were_seen_together(tmp_path, layout, days, names):
    write(tmp_path, layout.format("west"), MEXICO)
    write(tmp_path, layout.format("east"), east_of_mexico(SIDE - 4), days)
    assert len(find_places([tmp_path])) == names


def test_the_tiles_of_too_large_a_mosaic_are_sites(tmp_path, monkeypatch):
    monkeypatch.setattr(grouping, "PARAMS", grouping.PlaceParams(max_mosaic_px=2 * SIDE**2))
    for column in range(3):
        write(tmp_path, f"tile{column}_{{}}.tif", east_of_mexico(column * SIDE))
    assert [place.name for place in find_places([tmp_path])] == ["tile0", "tile1", "tile2"]


def test_flights_that_each_strayed_are_one_series(tmp_path):
    write(tmp_path, "{}.tif", MEXICO)
    write(tmp_path, "{}.tif", east_of_mexico(SIDE // 2), OTHER_DAYS)
    write(tmp_path, "{}.tif", east_of_mexico(SIDE + 10), ["2025-01-01"])
    (place,) = find_places([tmp_path])
    assert len(place.read_survey().acquisitions) == 5


def test_two_sensors_over_one_place_are_one_series(tmp_path):
    write(tmp_path, "planet/{}.tif", MEXICO, image=scenes.ground(SIDE // 2))
    write(tmp_path, "sentinel/{}.tif", MEXICO, OTHER_DAYS)
    assert len(find_places([tmp_path])) == 1


@pytest.mark.parametrize("layout", ["{0}.tif", "{0}/B04.tif"])
def test_two_dates_that_do_not_overlap_are_refused_and_are_not_two_sites(tmp_path, layout):
    for word, place in [("before", MEXICO), ("after", PLACES["zambia"])]:
        for band in {layout, layout.replace("B04", "B08")}:
            scenes.write(tmp_path / band.format(word), scenes.ground(SIDE)[0], place=place)
    (place,) = find_places([tmp_path])
    with pytest.raises(Error, match="does not overlap"):
        place.read_survey()


def test_places_at_the_antimeridian_and_near_a_pole_are_told_apart(tmp_path):
    fiji = {"crs": "EPSG:32760", "transform": Affine(10, 0, 819_200, 0, -10, 8_118_000)}
    pole = {"crs": "EPSG:3031", "transform": Affine(10, 0, -240, 0, -10, 240)}
    files = {name: write(tmp_path / name, "{}.tif", place) for name, place in [("fiji", fiji), ("pole", pole)]}
    assert files_by_name(find_places([tmp_path])) == as_text(files)


def test_masks_and_heights_go_with_the_places_that_they_cover_and_a_logo_with_none(tmp_path):
    for name in ("mexico", "zambia"):
        write(tmp_path, f"{name}/{{}}.tif", PLACES[name])
        for day in DAYS:
            scenes.write(
                tmp_path / f"masks/{name}_{day}_scl.tif", np.full((SIDE, SIDE), 4), "uint8", place=PLACES[name]
            )
    scenes.write(tmp_path / "dem.tif", scenes.ground(SIDE)[0], place=MEXICO)
    write_picture(tmp_path / "our team.png")
    mexico, zambia = (place.read_survey() for place in find_places([tmp_path]))
    assert (bool(mexico.dem), bool(zambia.dem)) == (True, False)
    assert [one.granules[0].quality.address.name for one in zambia.acquisitions] == [
        f"zambia_{day}_scl.tif" for day in DAYS
    ]


@pytest.mark.parametrize("layout", ["{name}/{word}.png", "{name}_{word}.png", "{word}/{name}.png"])
def test_pairs_with_no_georeferencing_are_told_apart_by_their_names(tmp_path, layout):
    files = {
        name: [write_picture(tmp_path / layout.format(name=name, word=word)) for word in ("before", "after")]
        for name in ("paris", "rome")
    }
    assert files_by_name(find_places([tmp_path])) == as_text(files)


@pytest.mark.parametrize(("turns", "names"), [(0, 1), (1, 2)])
def test_folders_of_other_dates_with_no_georeferencing_are_one_series_if_they_look_alike(tmp_path, turns, names):
    write(tmp_path, "first/{}.tif", {}, image=scenes.ground(128))
    write(tmp_path, "second/{}.tif", {}, OTHER_DAYS, image=np.rot90(scenes.ground(128), turns, (1, 2)))
    assert len(find_places([tmp_path])) == names


@pytest.mark.parametrize("folders", [("2020", "2021"), ("2020/01", "2020/02"), ("red", "nir")])
def test_folders_of_years_or_bands_are_not_places(tmp_path, folders):
    for seed, folder in enumerate(folders):
        for name in ("look1", "look2"):
            write_picture(tmp_path / folder / f"{name}.png", seed)
    assert len(find_places([tmp_path])) == 1


def test_photographs_beside_a_georeferenced_series_are_not_a_site(tmp_path):
    write(tmp_path, "imagery/{}.tif", MEXICO)
    for seed in range(3):
        write_picture(tmp_path / f"field visit/{seed}.png", seed)
    (place,) = find_places([tmp_path])
    assert len(place.read_survey().acquisitions) == 2


def test_places_are_found_without_their_pixels_and_are_not_compared_in_pairs(tmp_path, monkeypatch):
    for number in range(12):
        write(tmp_path, f"site {number}/{{}}.tif", east_of_mexico(1000 * number))
    compared, share_smaller = [], grouping.share_smaller
    monkeypatch.setattr(grouping, "share_smaller", lambda a, b: compared.append(np.size(b)) or share_smaller(a, b))
    monkeypatch.setattr(File, "sample", property(lambda _: pytest.fail("pixels were read")))
    assert [place.name for place in find_places([tmp_path])] == [f"site {number}" for number in range(12)]
    assert sum(compared) <= 12


# A project's sites


@pytest.fixture
def known(tmp_path):
    write(tmp_path / "old", "west/{}.tif", MEXICO)
    write(tmp_path / "old", "east/{}.tif", east_of_mexico(SIDE - 20), OTHER_DAYS)
    return {place.name: place.read_survey() for place in find_places([tmp_path / "old"])}


def test_new_dates_go_to_the_sites_on_whose_ground_they_lie(tmp_path, known):
    new = tmp_path / "new"
    files = {
        "west": write(new, "{}.tif", MEXICO, ["2025-01-01"]),
        "east": write(new, "{}.tif", east_of_mexico(SIDE - 20), ["2025-01-03"]),
        "zambia": write(new, "zambia/{}.tif", PLACES["zambia"]),
    }
    places = sort_into_sites([new], known)
    assert files_by_name(places) == as_text(files)
    assert [place.name for place in places if not place.is_known] == ["zambia"]


def test_a_damaged_date_goes_to_the_site_that_its_folder_names(tmp_path, known):
    files = {name: write(tmp_path / "new", f"{name}/{{}}.tif", MEXICO, ["2025-01-01"]) for name in known}
    files["east"][0].write_bytes(b"half a download")
    assert files_by_name(sort_into_sites([tmp_path / "new"], known)) == as_text(files)


def test_a_wide_scene_goes_to_every_site_within_it(tmp_path, known):
    scene = write(tmp_path / "new", "{}.tif", MEXICO, ["2025-01-01"], image=scenes.ground(3 * SIDE))
    assert files_by_name(sort_into_sites(scene, known)) == as_text({"east": scene, "west": scene})


def test_a_site_is_known_by_its_ground_and_not_by_its_folder(tmp_path, known):
    write(tmp_path / "again", "renamed/{}.tif", MEXICO)
    write(tmp_path / "again", "east/{}.tif", PLACES["zambia"])
    places = find_places([tmp_path / "again"], known)
    assert [(place.name, place.is_known) for place in places] == [("east 2", False), ("west", True)]


# Names


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([" "], "empty"),
        (["Farm", "farm "], "read alike"),
        (["x" * 101], "limit"),
        (["a\nb"], "line break"),
        ([7], "text"),
    ],
)
def test_a_name_that_cannot_be_shown_or_told_apart_is_refused(names, cause):
    with pytest.raises(Error, match=cause):
        sites.check_names(names)


@given(st.lists(st.text(max_size=120) | st.sampled_from(["a", "A", "a 2", "x" * 200, "\udcff"])))
def test_any_names_can_be_made_fit_and_distinct(names):
    distinct = sites.make_distinct(names, taken=["a"])
    sites.check_names(["a", *distinct])
    assert len(distinct) == len(names)
