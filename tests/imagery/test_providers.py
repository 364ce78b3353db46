"""Simulated deliveries of the providers that name, scale or mask their files in ways of their own."""

import json

import numpy as np
import pytest
import rasterio

import scenes
from scenes import write
from terrablink import Error
from terrablink.imagery.masks import CLEAR, CLOUD
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.survey import read_survey

SIDE = 48


def flat(*values):
    return np.ones((len(values), SIDE, SIDE)) * np.reshape(values, (-1, 1, 1))


def corner(clear, cloud):
    codes = flat(clear)
    codes[:, :4, :4] = cloud
    return codes


def only_acquisition(*inputs):
    (acquisition,) = read_survey(inputs).acquisitions
    return acquisition


def read(acquisition, name):
    """The value in the middle, and whether the corner alone is masked."""
    with Stack(grid := acquisition.granules[0].grid) as stack:
        pixels = stack.read(acquisition, grid.box, [acquisition.band_names.index(name)])
    return pytest.approx(pixels.values[0, 30, 30], abs=1e-5), pixels.state[[0, 30], [0, 30]].tolist() == [CLOUD, CLEAR]


def test_landsat_level_1_is_divided_by_the_height_of_the_sun(tmp_path):
    scene = "LC09_L1TP_190024_20230710_20230711_02_T1"
    for number in (3, 4):
        write(tmp_path / f"{scene}_B{number}.TIF", flat(10_000))
    text = "SUN_ELEVATION = 30.0\nREFLECTANCE_MULT_BAND_4 = 2.0E-05\nREFLECTANCE_ADD_BAND_4 = -0.1\n"
    (tmp_path / f"{scene}_MTL.txt").write_text(text)
    assert read(only_acquisition(tmp_path), "red")[0] == 0.2


def test_landsat_reprocessed_replaces_its_real_time_delivery(tmp_path):
    for ending in ("20230710_02_RT", "20230718_02_T1"):
        for number in (3, 4):
            write(tmp_path / f"LC08_L1TP_190024_20230710_{ending}_B{number}.TIF", flat(9000))
    assert only_acquisition(tmp_path).name.endswith("T1")


def test_landsat_ard_prefers_the_surface(tmp_path):
    for layer, value in {"SR_B2": 1, "SR_B3": 20_000, "TOA_B3": 30_000, "QA_LINEAGE": 1}.items():
        write(tmp_path / f"LT05_AK_016008_19990704_20210427_02_{layer}.TIF", flat(value))
    acquisition = only_acquisition(tmp_path)
    assert (acquisition.title, acquisition.band_names, read(acquisition, "red")[0]) == (
        "1999-07-04",
        ("green", "red"),
        0.35,
    )


def test_hls_matches_the_narrow_infrared_and_keeps_water(tmp_path):
    for layer, values in {"B04": flat(900), "B08": flat(1), "B8A": flat(3000), "Fmask": corner(32, 8)}.items():
        write(tmp_path / f"HLS.S30.T33UUP.2023060T101031.v2.0.{layer}.tif", values, "int16")
    acquisition = only_acquisition(tmp_path)
    assert (acquisition.title, read(acquisition, "nir")) == ("2023-03-01 10:10", (0.3, True))


@pytest.mark.parametrize(
    ("folder", "stored", "red"),
    [
        ("S2A_MSIL2A_20230301T101031_N0509_R022_T33UUP_20230301T150000", 1500, 0.05),
        ("S2A_MSIL2A_20190301T101031_N0211_R022_T33UUP_20190301T150000", 1500, 0.15),
        ("S2A_T33UUP_20190301T101031_L2A", 1500, 0.05),
        ("S2A_33UUP_20230301_0_L2A", 500, 0.05),
    ],
)
def test_sentinel_2_without_metadata_takes_its_offset_from_its_folder(tmp_path, folder, stored, red):
    for name in ("B03", "B04"):
        write(tmp_path / folder / f"{name}.tif", flat(stored))
    assert read(only_acquisition(tmp_path), "red")[0] == red


def item(folder, assets, **properties):
    content = {"type": "Feature", "stac_version": "1.1.0", "id": "x1", "assets": assets, "properties": properties}
    (folder / "item.json").write_text(json.dumps(content))
    return folder / "item.json"


@pytest.mark.parametrize(("stored", "red"), [(500, 0.05), (1500, 0.05)])
def test_an_offset_that_is_said_to_remain_is_checked(tmp_path, stored, red):
    folder = tmp_path / "S2A_33UUP_20230301_0_L2A"
    scaling = {"raster:bands": [{"scale": 1e-4, "offset": -0.1}]}
    assets = {key: {"href": write(folder / f"{key}.tif", flat(stored)).name, **scaling} for key in ("blue", "red")}
    item(folder, assets, **{"earthsearch:boa_offset_applied": False})
    assert read(only_acquisition(folder), "red")[0] == red


@pytest.mark.parametrize("by_item", [False, True])
def test_a_stac_item_gives_time_bands_and_scale(tmp_path, by_item):
    for name, values in {"a": flat(100), "b": flat(200), "c": corner(4, 9), "d": flat(1, 2, 3)}.items():
        write(tmp_path / f"{name}.tif", values)
    assets = {
        "one": {
            "href": "https://example.invalid/x1/a.tif",
            "bands": [{"eo:common_name": "red", "raster:scale": 0.002}],
        },
        "two": {"href": "./b.tif", "eo:bands": [{"common_name": "nir"}]},
        "SCL": {"href": "c.tif"},
        "look": {"href": "d.tif", "roles": ["overview"]},
    }
    path = item(tmp_path, assets, datetime="2021-08-09T10:11:12Z", platform="cbers-4")
    acquisition = only_acquisition(path if by_item else tmp_path)
    assert (acquisition.title, acquisition.band_names, read(acquisition, "red")) == (
        "2021-08-09 10:11",
        ("red", "nir"),
        (0.2, True),
    )


def test_a_scale_that_is_not_a_number_is_refused(tmp_path):
    write(tmp_path / "a.tif", flat(1))
    item(tmp_path, {"red": {"href": "a.tif", "raster:bands": [{"scale": float("nan")}]}})
    with pytest.raises(Error, match=r"beside a\.tif is damaged"):
        read_survey([tmp_path])


def test_a_damaged_item_is_named(tmp_path):
    write(tmp_path / "a.tif", flat(1))
    (tmp_path / "item.json").write_text('{"stac_version": "1.0.0", "assets": {')
    with pytest.raises(Error, match=r"item\.json is truncated"):
        read_survey([tmp_path])


@pytest.mark.parametrize("filled", ["QA60", "MSK_CLASSI_CIRRUS"])
def test_earth_engine_uses_whichever_mask_is_not_empty(tmp_path, filled):
    masks = {"QA60": corner(0, 2048), "MSK_CLASSI_CIRRUS": corner(0, 1)}
    planes = [mask if name == filled else flat(np.nan) for name, mask in masks.items()]
    write(tmp_path / "a.tif", np.vstack([flat(0.1, 0.2, 9), *planes]), "float32", ["B3", "B4", "TCI_R", *masks])
    acquisition = only_acquisition(tmp_path)
    assert (acquisition.band_names[:3], read(acquisition, "red")) == (("green", "red", "quality"), (0.2, True))


@pytest.mark.parametrize(
    ("name", "third"), [("LE07_190024_20010710.tif", "red"), ("LC09_190024_20230710.tif", "green")]
)
def test_earth_engine_landsat_bands_depend_on_the_satellite(tmp_path, name, third):
    write(tmp_path / name, flat(1, 1, 1), names=["SR_B2", "SR_B3", "SR_B4"])
    assert only_acquisition(tmp_path).band_names[1] == third


def test_pleiades_neo_is_six_bands_in_two_files_for_each_tile(tmp_path):
    east = {**scenes.UTM, "transform": scenes.UTM["transform"] @ rasterio.Affine.translation(SIDE, 0)}
    for tile, place in (("R1C1", scenes.UTM), ("R1C2", east)):
        for part, values in (("RGB", flat(3, 2, 1)), ("NED", flat(6, 5, 4))):
            write(tmp_path / f"MS/IMG_PNEO3_202204031105489_MS-FS_ORT_7_{part}_{tile}.TIF", values, place=place)
        write(tmp_path / f"P/IMG_PNEO3_202204031105481_PAN_ORT_7_P_{tile}.TIF", flat(9), place=place)
    (tmp_path / "MS/ICON_PNEO3_202204031105489_MS-FS_ORT_7.JPG").write_text("damaged")
    acquisition = only_acquisition(tmp_path)
    assert (acquisition.title, len(acquisition.granules), len(acquisition.band_names)) == ("2022-04-03 11:05", 2, 6)
    assert [read(acquisition, name)[0] for name in ("red", "nir")] == [3, 6]


def test_maxar_takes_its_band_order_from_the_imd(tmp_path):
    write(tmp_path / "19NOV03101112-M2AS_R1C1-0123_01_P002.TIF", flat(1, 2, 3))
    groups = "".join(f"BEGIN_GROUP = BAND_{code}\r\nEND_GROUP = BAND_{code}\r\n" for code in "NRG")
    (tmp_path / "19NOV03101112-M2AS-0123_01_P002.IMD").write_text(groups)
    acquisition = only_acquisition(tmp_path)
    assert (acquisition.title, acquisition.band_names) == ("2019-11-03 10:11", ("nir", "red", "green"))


def test_skysat_brings_its_mask_along(tmp_path):
    image = write(tmp_path / "20230301_101031_ssc12_u0002_pansharpened.tif", flat(1, 2, 3, 4))
    write(tmp_path / "20230301_101031_ssc12_u0002_pansharpened_udm2.tif", corner(1, 0), "uint8")
    assert read(only_acquisition(image), "red") == (3, True)


def test_sentinel_1_rtc_has_its_polarisations_and_its_dem(tmp_path):
    for layer in ("HV", "HH", "area", "ls_map", "dem"):
        write(tmp_path / f"S1B_EW_20200301T101031_DHP_RTC30_G_gpuned_12AB_{layer}.tif", flat(0.1), "float32")
    survey = read_survey([tmp_path])
    assert ([acquisition.band_names for acquisition in survey.acquisitions], survey.dem is not None) == (
        [("HH", "HV")],
        True,
    )


def test_an_opendronemap_project_is_its_orthophoto(tmp_path):
    for flight in ("first", "second"):
        for name in ("odm_orthophoto/odm_orthophoto.tif", "odm_orthophoto/odm_orthophoto.original.tif"):
            write(tmp_path / flight / name, flat(1, 2, 3), "uint8")
        write(tmp_path / flight / "images/DJI_20220101101010_0001.JPG", flat(1, 2, 3), "uint8", place={}, driver="JPEG")
        write(tmp_path / flight / "odm_dem/dsm.tif", flat(5), "float32")
    survey = read_survey([tmp_path])
    assert ([len(acquisition.granules) for acquisition in survey.acquisitions], len(survey.dem_tiles)) == ([1, 1], 1)


@pytest.mark.parametrize(
    ("descriptions", "names"),
    [
        (["X2021.05.06", "X2021.04.03"], ("band 1",)),
        (
            ["0_20210506T101010_red", "0_20210506T101010_nir", "1_20210403T101010_red", "1_20210403T101010_nir"],
            ("red", "nir"),
        ),
    ],
)
def test_bands_may_be_dates(tmp_path, descriptions, names):
    survey = read_survey([write(tmp_path / "a.tif", flat(*range(1, len(descriptions) + 1)), names=descriptions)])
    assert [(acquisition.title[:10], acquisition.band_names) for acquisition in survey.acquisitions] == [
        ("2021-04-03", names),
        ("2021-05-06", names),
    ]
    assert read(survey.acquisitions[1], names[0])[0] == 1


def test_a_band_without_a_date_among_dates_is_refused(tmp_path):
    path = write(tmp_path / "a.tif", flat(1, 2, 3), names=["2021-04-03", "2021-05-06", "mean"])
    with pytest.raises(Error, match="band 3 has none"):
        read_survey([path])


def test_a_zarr_store_in_a_folder_is_a_cube(tmp_path):
    steps = np.arange(SIDE) * 10.0
    arrays = {
        "x": (steps, ["x"], {}),
        "y": (-steps, ["y"], {}),
        "t": (np.array([0.0, 36.0]), ["t"], {"units": "hours since 2020-02-28"}),
        "red": (flat(1, 2), ["t", "y", "x"], {}),
        "SCL": (np.vstack([corner(4, 9)] * 2), ["t", "y", "x"], {}),
    }
    store = tmp_path / "site.zarr"
    for name, (values, axes, tags) in arrays.items():
        (store / name).mkdir(parents=True)
        (store / name / ".".join("0" * values.ndim)).write_bytes(values.tobytes())
        layout = {"zarr_format": 2, "shape": values.shape, "chunks": values.shape, "dtype": "<f8", "order": "C"}
        (store / name / ".zarray").write_text(
            json.dumps(layout | dict.fromkeys(["compressor", "filters", "fill_value"]))
        )
        (store / name / ".zattrs").write_text(json.dumps({"_ARRAY_DIMENSIONS": axes, **tags}))
    (store / ".zgroup").write_text('{"zarr_format": 2}')
    acquisitions = read_survey([tmp_path]).acquisitions
    assert ([acquisition.title for acquisition in acquisitions], read(acquisitions[1], "red")) == (
        ["2020-02-28", "2020-02-29 12:00"],
        (2, True),
    )
