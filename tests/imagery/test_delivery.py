"""One acquisition is one date, for providers that have no file of their own."""

import cProfile
import pstats

import numpy as np
import pytest
from affine import Affine

import scenes
import terrablink
from scenes import write
from terrablink import Error
from terrablink.imagery.masks import CLEAR, CLOUD, NODATA
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.survey import extend_survey, read_new_dates, read_survey

SIDE = 96
DAYS = ("20220305", "20220417")
TITLES = ["2022-03-05", "2022-04-17"]


def image_of(seed):
    return scenes.later(scenes.ground(SIDE), seed).round()


def picture(seed):
    return (image_of(seed)[2::-1] / 20).clip(1, 240).round()


def at(col, row=0, size=1):
    return {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(col, row) @ Affine.scale(size)}


def days(survey):
    return [acquisition.title[:10] for acquisition in survey.acquisitions]


def read_last(survey):
    acquisition = survey.acquisitions[-1]
    with Stack(survey.grid) as stack:
        return stack.read(acquisition, survey.grid.box, range(len(acquisition.band_names)))


def left_out(survey):
    return {one.name for one in survey.left_out}


@pytest.mark.parametrize(
    ("pattern", "labels", "names"),
    [
        ("{band}-K3A-{day}.tif", "Blue Green Red NIR", "blue green nir red"),
        ("red_river_{day}_{band}_v2.tif", "blue green red nir", "blue green nir red"),
        ("GF6_{day}T031500_{band}_L2_16m.tif", "band1 band2 band3 band10", "band1 band2 band3 band10"),
        ("MOD09_{day}_sur_refl_{band}.tif", "b01 b02 b03 b04", "b01 b02 b03 b04"),
        ("{band}/{day}.tif", "green red red_edge nir", "green nir red rededge1"),
        ("{day}/scene.{band}.tif", "B2 B3 B4 B8", "blue green red nir"),
        ("ALOS2-{band}-{day}-FBD.tif", "HV HH", "HH HV"),
        ("rcm_{band}_{day}_{n}.tif", "vh vv", "VV VH"),
        ("SPOT4_{day}_{band}.tif", "XS1 XS2 XS3", "XS1 XS2 XS3"),
        ("green_study_area_{day}_{band}.tif", "XS1 XS2", "XS1 XS2"),
        ("K3_{day}043012_{band}.tif", "B G R N", "blue green nir red"),
        ("cam_{day}T101500_{band}_refl.tif", "560nm 665nm 842nm", "560nm 665nm 842nm"),
        ("{day}_{band}.tif", "blue green red ir850", "blue green ir850 red"),
    ],
)
def test_band_files_are_one_date_wherever_the_band_stands(tmp_path, pattern, labels, names):
    for seed, day in enumerate(DAYS):
        for number, (label, plane) in enumerate(zip(labels.split(), image_of(seed), strict=False)):
            write(tmp_path / pattern.format(day=day, band=label, n=number), plane)
    survey = read_survey([tmp_path])
    assert days(survey) == TITLES
    assert [acquisition.band_names for acquisition in survey.acquisitions] == [tuple(names.split())] * 2
    assert read_survey(sorted(tmp_path.rglob("*.tif"))).acquisitions[1].band_names == tuple(names.split())


@pytest.mark.parametrize("labels", [("B2", "B3", "B4"), ("XA", "XB", "XC")])
@pytest.mark.parametrize("named", [False, True])
def test_what_lies_beside_the_bands_is_no_band_and_no_date(tmp_path, labels, named):
    cloud = np.zeros((SIDE, SIDE))
    for seed, day in enumerate(DAYS):
        stem = tmp_path / f"VN1_{day}-101500_L2A"
        for label, plane in zip(labels, image_of(seed), strict=False):
            write(stem.with_name(f"{stem.name}_{label}.tif"), plane)
        cloud[:10, :10] = 3 * seed
        write(stem.with_name(f"{stem.name}_CLM.tif"), cloud, "uint8")
        write(stem.with_name(f"{stem.name}_EDG.tif"), cloud > 9)
        write(stem.with_name(f"{stem.name}_theta.tif"), np.indices((SIDE, SIDE)).sum(0) * 7 + 2000)
        write(stem.with_name(f"{stem.name}_NDVI.tif"), image_of(seed)[3])
        write(stem.with_name(f"{stem.name}_natural.tif"), picture(seed), "uint8")
        write(stem.with_name(f"{stem.name}_small.jpg"), picture(seed)[:, ::4, ::4], "uint8", place={}, driver="JPEG")
    write(tmp_path / "acme.png", picture(0)[:, :20], "uint8", place={}, driver="PNG")
    (tmp_path / "logo.png").write_text("not even a picture")
    (tmp_path / "README.txt").write_text("Thank you for your order")
    survey = read_survey(sorted(tmp_path.iterdir()) if named else [tmp_path])
    assert (days(survey), survey.acquisitions[1].band_names) == (TITLES, labels)
    assert (read_last(survey).state[5, 5], read_last(survey).state[50, 50]) == (CLOUD, CLEAR)
    assert len(survey.left_out) == 12
    assert "6 files are the bands or tiles of 2 dates." in survey.notes


@pytest.mark.parametrize("stamp", ["{day}", "{day}T101500"])
def test_the_fullest_product_of_a_pass_is_used(tmp_path, stamp):
    for seed, day in enumerate(DAYS):
        stem = f"JL1_{stamp.format(day=day)}"
        write(tmp_path / f"{stem}_MSS.tif", image_of(seed))
        write(tmp_path / f"{stem}_P.tif", image_of(seed)[0].repeat(2, 0).repeat(2, 1), place=at(0, size=0.5))
        write(tmp_path / f"{stem}_colour.tif", picture(seed), "uint8")
    survey = read_survey([tmp_path])
    assert [acquisition.name[-7:] for acquisition in survey.acquisitions] == ["MSS.tif"] * 2


def test_a_map_for_each_band_is_not_the_band(tmp_path):
    for seed, day in enumerate(DAYS):
        for name, plane in zip(("green", "red"), image_of(seed), strict=False):
            write(tmp_path / f"{day}_err_{name}.tif", plane[::-1])
            write(tmp_path / f"{day}_sr_{name}.tif", plane)
    survey = read_survey([tmp_path])
    assert days(survey) == TITLES
    assert (read_last(survey).values == image_of(1)[:2]).all()


def test_a_small_picture_among_plain_photographs_is_no_date(tmp_path):
    for name, side in (("a", SIDE), ("acme", 16), ("b", SIDE)):
        write(tmp_path / f"{name}.png", picture(0)[:, :side, :side], "uint8", place={}, driver="PNG")
    assert [acquisition.name for acquisition in read_survey([tmp_path]).acquisitions] == ["a.png", "b.png"]


def test_stacks_of_two_parts_of_the_spectrum_are_united(tmp_path):
    for seed, day in enumerate(DAYS):
        write(tmp_path / f"{day}_VNIR.tif", image_of(seed))
        write(tmp_path / f"{day}_SWIR.tif", image_of(seed)[:2])
    assert [len(acquisition.band_names) for acquisition in read_survey([tmp_path]).acquisitions] == [6, 6]


def test_hours_that_recur_each_day_are_not_bands(tmp_path):
    for seed, name in enumerate(f"{day}_{hour}.tif" for day in DAYS for hour in ("0900", "1500")):
        write(tmp_path / name, image_of(seed)[0])
    assert len(read_survey([tmp_path]).acquisitions) == 4


def test_an_undated_folder_of_bands_loses_its_picture(tmp_path):
    for seed, year in enumerate(("2015", "2020")):
        write(tmp_path / year / "rgb.tif", picture(seed), "uint8")
        for number in (1, 2):
            write(tmp_path / year / f"B{number}.tif", image_of(seed)[number])
    assert days(read_survey([tmp_path])) == ["2015", "2020"]


def test_stacks_with_other_bands_of_one_pass_are_united(tmp_path):
    for seed, day in enumerate(DAYS):
        write(tmp_path / f"{day}_fine.tif", image_of(seed), names=scenes.BANDS)
        write(
            tmp_path / f"{day}_coarse.tif", image_of(seed)[:2, ::2, ::2], names=["swir1", "swir2"], place=at(0, size=2)
        )
    survey = read_survey([tmp_path])
    assert ({*survey.acquisitions[1].band_names}, survey.grid.width) == ({*scenes.BANDS, "swir1", "swir2"}, SIDE)


@pytest.mark.parametrize(
    ("kept", "dropped", "same_pixels"),
    [
        ("a_20220417.tif", "a_20220417 (1).tif", False),
        ("a_20220417_v2.tif", "a_20220417_v1.tif", False),
        ("a_20220417_20230101.tif", "a_20220417_20220419.tif", False),
        ("order1/a_20220417T101500.tif", "order2/b_20220417T101500.tif", False),
        ("a_20220417.tif", "b_20220417.tif", True),
    ],
)
def test_a_pass_delivered_twice_is_one_date(tmp_path, kept, dropped, same_pixels):
    write(tmp_path / "a_20220305.tif", image_of(0))
    write(tmp_path / kept, image_of(1))
    write(tmp_path / dropped, image_of(1) * 2 + 5 if same_pixels else image_of(2))
    survey = read_survey([tmp_path])
    assert (days(survey), left_out(survey)) == (TITLES, {dropped.rpartition("/")[2]})
    assert (read_last(survey).values == image_of(1)).all()


@pytest.mark.parametrize("names", [("20220417_dawn", "20220417_dusk"), ("20220417T101500", "20220417T101600")])
@pytest.mark.parametrize("bands", [1, 4])
@pytest.mark.parametrize("alone", [True, False])
def test_two_looks_of_one_day_stay_two(tmp_path, names, bands, alone):
    names = names if alone else ("20220305", *names)
    for seed, name in enumerate(names):
        write(tmp_path / f"{name}.tif", image_of(seed)[:bands])
    assert len(read_survey([tmp_path]).acquisitions) == len(names)


@pytest.mark.parametrize("bands", [1, 4])
def test_the_halves_of_a_split_product_are_a_mosaic(tmp_path, bands):
    north = np.arange(SIDE)[:, None] < 40
    for seed, day in enumerate(DAYS):
        for name, part in (("north", north), ("south", ~north)):
            write(tmp_path / f"{day}_{name}.tif", image_of(seed)[:bands] * part, nodata=0)
    assert (read_last(read_survey([tmp_path])).values == image_of(1)[:bands]).all()


@pytest.mark.parametrize(
    "pattern", ["{tile}_{epoch}.tif", "ortho{epoch}-{tile}.tif", "{epoch}/{tile}.tif", "{tile}/{epoch}.tif"]
)
@pytest.mark.parametrize("tiles", [("r0c0", "r0c1"), ("B1", "B2")])
@pytest.mark.parametrize("bands", [1, 4])
def test_undated_tiles_are_sorted_by_name_and_footprint(tmp_path, pattern, tiles, bands):
    for seed, epoch in enumerate(("2015", "2020")):
        for tile, left in zip(tiles, (0, 46), strict=True):
            write(
                tmp_path / pattern.format(tile=tile, epoch=epoch),
                image_of(seed)[:bands, :, left:][..., :50],
                place=at(left),
            )
    survey = read_survey([tmp_path])
    assert [len(acquisition.granules) for acquisition in survey.acquisitions] == [2, 2]
    assert (read_last(survey).values == image_of(1)[:bands]).all()


def test_undated_images_lose_their_pictures_but_not_each_other(tmp_path):
    for seed, name in enumerate(("old", "new")):
        write(tmp_path / f"{name}.tif", image_of(seed))
        write(tmp_path / f"{name}_rgb.tif", picture(seed), "uint8")
    assert {acquisition.name for acquisition in read_survey([tmp_path]).acquisitions} == {"old.tif", "new.tif"}
    assert len(read_survey([tmp_path / "old.tif", tmp_path / "old_rgb.tif"]).acquisitions) == 2


def test_each_tile_gets_its_own_mask(tmp_path):
    write(tmp_path / "20220305.tif", image_of(0))
    for number, left in enumerate((0, 48)):
        write(tmp_path / f"20220417_img{number}.tif", image_of(1)[..., left : left + 48], place=at(left))
        write(tmp_path / f"20220417_clouds_{left}.tif", np.full((SIDE, 48), number), "uint8", place=at(left))
    assert read_last(read_survey([tmp_path])).state[9, [9, 80]].tolist() == [CLEAR, CLOUD]


def test_a_white_collar_hides_no_neighbour_and_a_white_roof_is_ground(tmp_path):
    whole = picture(1)
    whole[:, 40:45, 20:25] = 255
    west = whole[..., :70].copy()
    west[..., 50:] = 255
    write(tmp_path / "20220305.tif", picture(0), "uint8")
    write(tmp_path / "20220417_a.tif", west, "uint8")
    write(tmp_path / "20220417_b.tif", whole[..., 50:], "uint8", place=at(50))
    read = read_last(read_survey([tmp_path]))
    assert (read.values == whole).all()
    assert not (read.state == NODATA).any()


@pytest.mark.parametrize("pattern", ["2022/{month}/{day}/0/image.tif", "2022-0{month}-{day:02}/x/y/image.tif"])
def test_a_date_may_be_some_folders_up(tmp_path, pattern):
    for seed, (month, day) in enumerate([(3, 5), (4, 17)]):
        write(tmp_path / pattern.format(month=month, day=day), image_of(seed))
    assert days(read_survey([tmp_path])) == TITLES


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("0{n}-07-2022/a.tif", "folder 03-07-2022 could be day-month"), ("1{n}Jun22.tif", "could be day-month-year or")],
)
def test_a_date_with_two_meanings_is_refused(tmp_path, pattern, message):
    for number in (3, 4):
        write(tmp_path / pattern.format(n=number), image_of(number))
    with pytest.raises(Error, match=message):
        read_survey([tmp_path])


def test_info_says_what_was_grouped_and_left_out(tmp_path):
    for seed, day in enumerate(DAYS):
        for name, plane in zip(scenes.BANDS, image_of(seed), strict=True):
            write(tmp_path / f"{day}_{name}.tif", plane)
    write(tmp_path / "thumbnail.tif", picture(0), "uint8")
    text = scenes.command("info", tmp_path, "--files").stdout
    for expected in ("(4 files)", "thumbnail.tif is a preview or logo, and is left out.", "20220417_nir.tif"):
        assert expected in text


def test_a_late_granule_joins_its_pass_and_is_scored_with_labels_kept(tmp_path):
    ground = scenes.ground()
    changed = scenes.planted(scenes.planted(ground), (200, 40), (900, 5000, 700, 4000))
    images = [
        write(tmp_path / "20220101T100000.tif", ground),
        write(tmp_path / "20220201T100000.tif", scenes.later(changed, 1)[..., :120]),
        write(tmp_path / "20220301T100000.tif", scenes.later(changed, 2)),
    ]
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        ids = [acquisition.id for acquisition in project.site().survey.acquisitions]
        west = next(cue for cue in project.queue(5) if scenes.near(cue, (200, 40)))
        assert next(cue for cue in project.queue(5) if scenes.near(cue)).after.month == 3
        project.label(west.id, "roof")
    write(tmp_path / "20220201T100009.tif", scenes.later(changed, 1)[..., 110:], place=at(110))
    with terrablink.add(tmp_path / "p.blink", tmp_path) as project:
        assert [acquisition.id for acquisition in project.site().survey.acquisitions] == ids
        assert [cue.after.month for cue in project.queue(20) if scenes.near(cue)] == [2]
        assert project.labels() == {west.id: "roof"}


@pytest.mark.parametrize("name", ["again/b_20220417T101500.tif", "a_20220417T101500_rgb.tif"])
def test_another_delivery_of_a_known_pass_adds_nothing(tmp_path, name):
    survey = read_survey([write(tmp_path / f"a_{day}T101500.tif", image_of(seed)) for seed, day in enumerate(DAYS)])
    with pytest.raises(Error, match="already in the project"):
        extend_survey(survey, read_new_dates([write(tmp_path / name, image_of(5)[: 3 if "rgb" in name else 4])]))


def test_the_work_grows_with_the_number_of_tiles_and_no_faster(tmp_path):
    def count_calls(across):
        for day, row, col in np.ndindex(2, across, across):
            write(
                tmp_path / f"{across}/{DAYS[day]}_{row}_{col}.tif", image_of(0)[:1, :8, :8], place=at(8 * col, 8 * row)
            )
        with cProfile.Profile() as profile:
            survey = read_survey([tmp_path / str(across)])
        assert [len(acquisition.granules) for acquisition in survey.acquisitions] == [across**2] * 2
        return pstats.Stats(profile).total_calls

    assert count_calls(12) < 1.5 * 9 * count_calls(4)
