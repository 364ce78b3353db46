"""Every label of a coordinate grid is checked against the coordinates of the place where it stands."""

import re

import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

from terrablink.export.pictures import PictureFrame
from terrablink.export.report.graticule import draw_graticule
from terrablink.imagery.grid import Grid

GRIDS = {
    "UTM": ("EPSG:32618", Affine(10, 0, 440_000, 0, -10, 4_176_000)),
    "fine and southern": ("EPSG:32735", Affine(0.05, 0, 640_000, 0, -0.05, 8_300_000)),
    "rotated": ("EPSG:32639", Affine.translation(580_000, 3_610_000) @ Affine.rotation(35) @ Affine.scale(15, -15)),
    "rows running north": ("EPSG:3035", Affine(30, 0, 5_270_000, 0, 30, 2_530_000)),
    "degrees": ("EPSG:4326", Affine(1e-4, 0, -0.04, 0, -1e-4, 0.03)),
    "degrees past 180": ("EPSG:4326", Affine(1e-3, 0, 179.6, 0, -1e-3, -16.5)),
    "UTM across 180": ("EPSG:32760", Affine(100, 0, 780_000, 0, -100, 8_150_000)),
    "Mercator across 180": ("EPSG:3857", Affine(100, 0, 20_000_000, 0, -100, -1_900_000)),
    "the world": ("EPSG:4326", Affine(0.45, 0, -180, 0, -0.3, 90)),
    "round the pole": ("EPSG:3031", Affine(2000, 0, -700_000, 0, -2000, 500_000)),
    "Mars": ("IAU_2015:49910", Affine(25, 0, 8_000_000, 0, -25, -270_000)),
}


def read_ticks(grid):
    """Each label, with the column and row at which it stands."""
    frame = PictureFrame.of(grid, grid.box, 700)
    drawn = draw_graticule(grid, frame)
    places = [((at, frame.height), label) for at, label in drawn.bottom] + [
        ((0, at), label) for at, label in drawn.left
    ]
    return [(label, ~frame.from_grid @ place) for place, label in places], drawn


def check_degrees(grid):
    ticks, _ = read_ticks(grid)
    for label, (col, row) in ticks:
        number, side = re.fullmatch(r"([\d.]+)°([NSEW]?)", label).groups()
        lon, lat = grid.to_lon_lat(col + np.array([0, -1, 1, 0, 0]), row + np.array([0, 0, 0, -1, 1]))
        wanted = float(number) * (-1 if side in ("S", "W") else 1)
        east, north = (lon - wanted + 180) % 360 - 180, lat - wanted
        offsets = {"E": [east], "W": [east], "N": [north], "S": [north], "": [east, north]}[side]
        assert any(np.nanmin(one) <= 0 <= np.nanmax(one) for one in offsets), label
    return [label for label, _ in ticks]


@pytest.mark.parametrize("name", GRIDS)
def test_a_label_stands_within_a_pixel_of_its_line(name):
    labels = check_degrees(Grid.of(*GRIDS[name], 800, 600))
    assert 3 <= len(labels) <= 12
    if "180" in name:
        assert "180°" in labels
        assert {label[-1] for label in labels} == set("EWS°")


@settings(max_examples=25, deadline=None)
@given(st.integers(1, 60), st.floats(0.05, 300), st.floats(0, 360), st.integers(1, 3000), st.integers(1, 3000))
def test_any_turn_and_shape_of_grid_is_labelled_truly(zone, pixel_m, turn, width, height):
    transform = Affine.translation(500_000, 5_000_000) @ Affine.rotation(turn) @ Affine.scale(pixel_m, -pixel_m)
    assert len(check_degrees(Grid.of(f"EPSG:{32700 + zone}", transform, width, height))) <= 16


def test_without_a_crs_the_grid_is_of_pixels_or_of_the_world_file():
    ticks, drawn = read_ticks(Grid.of(None, Affine.identity(), 1400, 1000))
    assert (drawn.units, [label for label, _ in ticks]) == ("pixels", ["500", "1,000", "500"])
    assert [ticks[1][1][0], ticks[2][1][1]] == pytest.approx([1000, 500], abs=0.5)
    ticks, _ = read_ticks(Grid.of(None, Affine(0.5, 0, -130, 0, -0.5, 40), 500, 500))
    assert (ticks[0][0], ticks[0][1][0]) == ("-100", pytest.approx(60, abs=0.5))
