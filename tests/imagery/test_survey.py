import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import CRS
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

import scenes
from scenes import write
from terrablink import Error
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.survey import read_survey

SIDE = 64
ROWS, COLS = np.indices((SIDE, SIDE)) + 0.5
RAMP = 1000 + 10 * COLS
"""Each pixel tells its own column, so a misplacement shows as a difference of value."""
HILL = 300 * np.exp(-((ROWS - 32) ** 2 + (COLS - 32) ** 2) / 400)
INNER = np.s_[8:-8, 8:-8]


def columns_off(survey):
    with Stack(survey.grid) as stack:
        return abs(stack.read(survey.acquisitions[-1], survey.grid.box, [0]).values[0] - RAMP)[INNER].max() / 10


def heights(survey):
    with Stack(survey.grid) as stack:
        return stack.read_heights(survey, survey.grid)


@pytest.fixture
def reference(tmp_path):
    return write(tmp_path / "a.tif", RAMP, "float32")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_prj_file_gives_a_crs_that_is_not_the_other_dates(tmp_path, reference, encoding):
    moved = CRS.from_proj4("+proj=tmerc +lon_0=-75 +k=0.9996 +x_0=600000 +datum=WGS84")
    place = {"transform": Affine.translation(100_000, 0) @ scenes.UTM["transform"]}
    other = write(tmp_path / "b.tif", RAMP, "float32", place=place)
    (tmp_path / "b.prj").write_text(moved.to_wkt("WKT1_ESRI") + "\r\n", encoding)
    assert columns_off(read_survey([reference, other])) < 0.05


def test_a_crs_is_borrowed_only_where_coordinates_agree(tmp_path, reference):
    near = write(tmp_path / "near.tif", RAMP, place={"transform": scenes.UTM["transform"]})
    survey = read_survey([near, reference])
    assert (CRS(survey.grid.crs), "near.tif came with no CRS" in survey.notes[0]) == (CRS(scenes.UTM["crs"]), True)
    far = write(tmp_path / "far.tif", RAMP, place={"transform": Affine(10, 0, 500, 0, -10, 500)})
    with pytest.raises(Error, match=r"far\.tif has no CRS.*\.prj"):
        read_survey([far, reference])


def test_control_points_are_interpolated_though_one_is_given_twice(tmp_path, reference):
    def ground_col(row, col):
        return col + 4 * np.exp(-((row - 32) ** 2 + (col - 32) ** 2) / 400)

    nodes = [(row, col) for row in range(0, SIDE + 1, 8) for col in range(0, SIDE + 1, 8)] + [(0, 0)]
    points = [
        GroundControlPoint(row, col, *scenes.UTM["transform"] @ (ground_col(row, col), row)) for row, col in nodes
    ]
    place = {"crs": scenes.UTM["crs"], "gcps": points}
    other = write(tmp_path / "b.tif", 1000 + 10 * ground_col(ROWS, COLS), "float32", place=place)
    assert columns_off(read_survey([reference, other])) < 0.15


def test_rpcs_are_evaluated_on_the_dem(tmp_path):
    """The sensor looks from the side: every 100 m of height moves a point by one column."""
    degrees = {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 10, 0, -1e-4, 45)}
    middle, half = degrees["transform"] @ (32, 32), 32e-4

    def terms(one=0, lon=0, lat=0, height=0):
        return [one, lon, lat, height, *[0] * 16]

    rpcs = RPC(
        height_off=0, height_scale=3200, lat_off=middle[1], lat_scale=half, long_off=middle[0], long_scale=half,
        line_off=31.5, line_scale=32, line_num_coeff=terms(lat=-1), line_den_coeff=terms(1),
        samp_off=31.5, samp_scale=32, samp_num_coeff=terms(lon=1, height=1), samp_den_coeff=terms(1),
    )  # fmt: skip
    seen = [np.interp(COLS[0], COLS[0] + hill / 100, RAMP[0]) for hill in HILL]
    images = [write(tmp_path / "a.tif", RAMP, "float32", place=degrees)]
    images.append(write(tmp_path / "b.tif", seen, "float32", place={"rpcs": rpcs}))
    dem = write(tmp_path / "z.tif", HILL, "float32", place=degrees)
    assert columns_off(read_survey(images)) > 2.5
    assert columns_off(read_survey(images, dem=dem)) < 0.1


@pytest.mark.parametrize("given", [True, False])
def test_a_dem_may_come_in_tiles(tmp_path, reference, given):
    for left in (0, 32):
        place = {**scenes.UTM, "transform": scenes.UTM["transform"] @ Affine.translation(left, 0)}
        write(tmp_path / f"{'lidar' if given else 'dtm'}/{left}.tif", HILL[:, left : left + 32], "float32", place=place)
    survey = read_survey([tmp_path], dem=tmp_path / "lidar" if given else None)
    assert (len(survey.acquisitions), len(survey.files())) == (1, 3)
    assert heights(survey) == pytest.approx(HILL)


@pytest.mark.parametrize(
    ("name", "unit", "crs", "metres"),
    [
        ("dem.tif", "US survey foot", None, 0.3048006),
        ("dem.tif", None, "EPSG:32618+8228", 0.3048),
        ("dem_feet.tif", None, None, 0.3048),
        ("dem_3ft.tif", None, None, 1),
        ("dem_ft.tif", "m", None, 1),
    ],
)
def test_heights_become_metres(tmp_path, reference, name, unit, crs, metres):
    with rasterio.open(write(tmp_path / name, HILL, "float32", crs=crs or scenes.UTM["crs"]), "r+") as file:
        if unit:
            file.units = [unit]
    assert heights(read_survey([tmp_path])) == pytest.approx(HILL * metres, rel=1e-6)
