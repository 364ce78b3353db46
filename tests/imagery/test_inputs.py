"""Simulated deliveries in each provider's layout."""

import shutil

import numpy as np
import pytest
from affine import Affine

import scenes
from scenes import write
from terrablink import Error
from terrablink.imagery.masks import CLEAR, CLOUD, NODATA
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.survey import read_survey

COARSE = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.scale(2)}


def pixels(survey, names, date=0):
    acquisition = survey.acquisitions[date]
    with Stack(survey.grid) as stack:
        return stack.read(acquisition, survey.grid.box, [acquisition.band_names.index(name) for name in names])


def safe(folder, offset):
    root = folder / "S2A_MSIL2A_20190605T101031_N0500_R022_T18SVG_20230101T000000.SAFE"
    images = root / "GRANULE/L2A_T18SVG_A020000_20190605T101000/IMG_DATA"
    for code, value in (("B02", 1500), ("B03", 1800), ("B04", 2000), ("B08", 4000), ("TCI", 9)):
        write(images / f"R10m/T18SVG_20190605T101031_{code}_10m.tif", np.full((64, 64), value))
    classes = np.full((32, 32), 4)
    classes[:4, :4], classes[-2:] = 9, 0
    for code, values in (("B04", np.full((32, 32), 7)), ("B11", np.full((32, 32), 3000)), ("SCL", classes)):
        write(images / f"R20m/T18SVG_20190605T101031_{code}_20m.tif", values, place=COARSE)
    write(images.parent / "QI_DATA/MSK_DETFOO_B02.tif", np.ones((64, 64)))
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{n}">{offset}</BOA_ADD_OFFSET>' for n in range(13)) if offset else ""
    (root / "MTD_MSIL2A.xml").write_text(
        "<p><PRODUCT_START_TIME>2019-06-05T10:10:31.024Z</PRODUCT_START_TIME>"
        f"<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>{offsets}</p>"
    )
    return root


@pytest.mark.parametrize("packed", ["", "zip", "tar", "gztar"])
@pytest.mark.parametrize(("offset", "red"), [(0, 0.2), (-1000, 0.1)])
def test_sentinel_2_takes_its_offset_from_metadata_and_not_its_date(tmp_path, packed, offset, red):
    root = safe(tmp_path / "in", offset)
    survey = read_survey([shutil.make_archive(tmp_path / "delivery", packed, root.parent) if packed else root])
    (acquisition,) = survey.acquisitions
    assert (acquisition.title, acquisition.sensor) == ("2019-06-05 10:10", "Sentinel-2 L2A")
    assert acquisition.band_names == ("blue", "green", "red", "nir", "swir1")
    read = pixels(survey, ["red", "swir1"])
    assert read.values[:, 30, 30] == pytest.approx([red, red + 0.1], abs=1e-6)
    assert [read.state[at] for at in [(0, 0), (10, 3), (20, 20), (63, 30)]] == [CLOUD, CLOUD, CLEAR, NODATA]


def landsat(folder, scene, numbers):
    for number in numbers:
        write(folder / scene / f"{scene}_SR_B{number}.TIF", np.full((40, 40), 10_000 + 1000 * number))
    flags = np.full((40, 40), 21824)
    flags[0, 0], flags[39, 39], flags[0, 39] = 1 << 3, 1 << 4, 1
    write(folder / scene / f"{scene}_QA_PIXEL.TIF", flags)
    write(folder / scene / f"{scene}_ST_QA.TIF", flags)
    (folder / scene / f"{scene}_MTL.txt").write_bytes(
        b'DATE_ACQUIRED = %s-01-02\r\nSCENE_CENTER_TIME = "15:30:10.1234567Z"\r\n' % scene[17:21].encode()
        + b"REFLECTANCE_MULT_BAND_4 = 2.75e-05\r\nREFLECTANCE_ADD_BAND_4 = -0.2\r\nREFLECTANCE_MULT_BAND_4 = 2e-05\r\n"
    )


def test_landsat_7_pairs_with_landsat_8_by_role(tmp_path):
    landsat(tmp_path, "LC08_L2SP_014034_20200102_20200823_02_T1", range(1, 8))
    landsat(tmp_path, "LE07_L2SP_014034_20010102_20200917_02_T1", (1, 2, 3, 4, 5, 7))
    survey = read_survey([tmp_path])
    assert [acquisition.title for acquisition in survey.acquisitions] == ["2001-01-02 15:30", "2020-01-02 15:30"]
    old, new = (pixels(survey, ["red"], date) for date in (0, 1))
    assert (old.values[0, 20, 20], new.values[0, 20, 20]) == pytest.approx((13_000 * 2.75e-5 - 0.2, 0.185), abs=1e-6)
    assert [new.state[at] for at in [(0, 0), (39, 39), (0, 39), (20, 20)]] == [CLOUD, CLOUD, NODATA, CLEAR]


@pytest.mark.parametrize("whole_folder", [True, False])
def test_planetscope_gets_its_udm2(tmp_path, whole_folder):
    image = write(tmp_path / "20230504_152233_41_24a8_3B_AnalyticMS_SR_8b_clip.tif", np.ones((8, 40, 40)) * 2500)
    usable = np.zeros((8, 40, 40))
    usable[0, :, 10:] = 1
    write(tmp_path / "20230504_152233_41_24a8_3B_udm2_clip.tif", usable, "uint8")
    survey = read_survey([tmp_path if whole_folder else image])
    (acquisition,) = survey.acquisitions
    assert (acquisition.title, acquisition.band_names[5], acquisition.band_names[7]) == (
        "2023-05-04 15:22",
        "red",
        "nir",
    )
    read = pixels(survey, ["red"])
    assert (read.values[0, 5, 30], read.state[5, 30], read.state[5, 5]) == (pytest.approx(0.25), CLEAR, CLOUD)


def test_naip_near_infrared_is_data_though_tagged_alpha(tmp_path):
    values = (scenes.ground(64) / 25).clip(1, 250)
    survey = read_survey(
        [write(tmp_path / "m_3707519_ne_18_060_20210612.tif", values, "uint8", photometric="RGB", alpha="YES")]
    )
    assert survey.acquisitions[0].band_names == ("red", "green", "blue", "nir")
    assert pixels(survey, ["nir"]).clear.all()


def test_granules_of_one_pass_are_a_mosaic_and_two_looks_stay_two(tmp_path):
    whole = scenes.ground(96)
    east = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(40, 0)}
    write(tmp_path / "20240101_100000_west.tif", whole[..., :50], names=scenes.BANDS)
    write(tmp_path / "20240101_100004_east.tif", whole[..., 40:], names=scenes.BANDS, place=east)
    write(tmp_path / "20240101_143000.tif", whole, names=scenes.BANDS)
    survey = read_survey([tmp_path])
    assert [(acquisition.title, len(acquisition.granules)) for acquisition in survey.acquisitions] == [
        ("2024-01-01 10:00", 2),
        ("2024-01-01 14:30", 1),
    ]
    assert (pixels(survey, scenes.BANDS).values == whole).all()


def test_a_dem_and_masks_in_a_folder_are_not_dates(tmp_path):
    scenes.save(tmp_path, scenes.ground(40), scenes.ground(40))
    write(tmp_path / "SRTM_dem.tif", np.ones((40, 40)), "float32")
    write(tmp_path / "scl/2024-02-15.tif", np.full((40, 40), 9), "uint8")
    write(tmp_path / "water_mask.tif", np.ones((40, 40)), "uint8")
    (tmp_path / "._2024-01-15.tif").write_text("a Mac's resource fork")
    survey = read_survey([tmp_path])
    assert (len(survey.acquisitions), survey.dem.bands[0].address.name) == (2, "SRTM_dem.tif")
    assert [pixels(survey, ["red"], date).state[9, 9] for date in (0, 1)] == [CLEAR, CLOUD]


def test_a_subfolder_of_band_files_is_a_date(tmp_path):
    for day in ("2021-07-01", "2020-07-01"):
        for name, plane in zip(scenes.BANDS, scenes.ground(32), strict=True):
            write(tmp_path / day / f"{name}.tif", plane)
    survey = read_survey([tmp_path])
    assert [(acquisition.title, set(acquisition.band_names)) for acquisition in survey.acquisitions] == [
        (day, {*scenes.BANDS}) for day in ("2020-07-01", "2021-07-01")
    ]


def test_undated_images_keep_the_order_given_and_count_naturally_in_a_folder(tmp_path):
    paths = [write(tmp_path / f"look{n}.tif", scenes.ground(32)) for n in (10, 2)]
    assert [acquisition.title for acquisition in read_survey(paths).acquisitions] == ["look10", "look2"]
    assert [acquisition.title for acquisition in read_survey([tmp_path]).acquisitions] == ["look2", "look10"]


def test_names_that_could_be_day_or_month_first_are_refused(tmp_path):
    paths = [write(tmp_path / name, scenes.ground(32)) for name in ("03-04-2020.tif", "02-05-2020.tif")]
    with pytest.raises(Error, match=r"03-04-2020\.tif could be day-month or month-day"):
        read_survey(paths)


def test_a_product_opens_by_its_metadata_file(tmp_path):
    landsat(tmp_path, scene := "LC08_L2SP_014034_20200102_20200823_02_T1", range(1, 8))
    for named, folder in (
        (tmp_path / scene / f"{scene}_MTL.txt", tmp_path / scene),
        ((root := safe(tmp_path, -1000)) / "MTD_MSIL2A.xml", root),
    ):
        assert read_survey([named]) == read_survey([folder])


@pytest.mark.parametrize("options", [{"driver": "ENVI"}, {"driver": "PNG", "worldfile": "YES"}])
def test_selecting_every_file_brings_no_extra_dates(tmp_path, options):
    for name in ("2020-01-01", "2021-01-01"):
        write(tmp_path / f"{name}.{'img' if options['driver'] == 'ENVI' else 'png'}", scenes.ground(32)[:3], **options)
    files = sorted(tmp_path.iterdir())
    assert len(files) > 2
    assert [acquisition.title for acquisition in read_survey(files).acquisitions] == ["2020-01-01", "2021-01-01"]


def test_before_comes_before_after_in_a_folder(tmp_path):
    for name in ("after", "before"):
        write(tmp_path / f"site_{name}.tif", scenes.ground(32))
    assert [acquisition.title for acquisition in read_survey([tmp_path]).acquisitions] == ["site_before", "site_after"]


def test_other_single_bands_are_told_from_dates(tmp_path):
    scenes.save(tmp_path / "a", scenes.ground(32), scenes.ground(32))
    write(tmp_path / "a/USGS_13_n38w076.tif", scenes.ground(32)[0])
    write(tmp_path / "a/slope.tif", scenes.ground(32)[0])
    survey = read_survey([tmp_path / "a"])
    assert (len(survey.acquisitions), survey.dem is not None, "slope.tif" in survey.notes[0]) == (2, True, True)
    for year in (2020, 2021):
        write(tmp_path / f"b/pan_cloud_free_{year}0101.tif", scenes.ground(32)[0])
    assert len(read_survey([tmp_path / "b"]).acquisitions) == 2
