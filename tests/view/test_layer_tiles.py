"""What layers and a basemap paint on a site's tiles, and how that is blended with the imagery."""

import socket
import threading

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.enums import ColorInterp

import scenes
import web_tiles
from terrablink import Error
from terrablink.imagery.grid import LON_LAT, Grid
from terrablink.view.basemap import Basemap, WebTile, check_address, fill_address
from terrablink.view.camera import Camera
from terrablink.view.layer_overlay import LayerOverlay, LayerStack, ShownLayer
from terrablink.view.quadtree import Tile, select_tiles
from terrablink.view.raster_layer import GREY, RasterFile, RasterTiles
from terrablink.view.terrain import Terrain
from terrablink.view.textures import GAP_ALPHA
from terrablink.view.vector_layer import VectorFile, VectorTiles

GRID = Grid.of(scenes.UTM["crs"], scenes.UTM["transform"], 512, 512)
ACROSS_THE_ANTIMERIDIAN = Grid.of("EPSG:32760", Affine(10, 0, 818_000, 0, -10, 8_100_000), 512, 512)
POLAR = Grid.of("EPSG:3413", Affine(10, 0, -200_000, 0, -10, -2_200_000), 512, 512)
FIRST = Tile(0, 0, 0)


def draw_positions(zoom, x, y):
    """Red and green rise and fall with the column and row, so that they join up between tiles."""
    wave = np.round(abs(np.arange(256) - 127.5) * 2)
    return np.dstack([*np.meshgrid(wave, wave), np.full((256, 256), (x + y) % 2 * 255)]).astype(np.uint8)


@pytest.mark.parametrize(("grid", "zoom"), [(GRID, 14), (GRID, 11), (ACROSS_THE_ANTIMERIDIAN, 14), (POLAR, 12)])
def test_a_basemap_is_in_its_place_at_its_own_zoom_and_past_its_last(bucket, grid, zoom):
    cols, rows = np.random.default_rng(0).integers(0, 256, (2, 50))
    lon, lat = grid.to_xy(cols + 0.5, rows + 0.5, LON_LAT)
    places = np.array([web_tiles.locate(*one, zoom) for one in zip(lon, lat, strict=True)])
    web_tiles.save(bucket.folder, grid, [zoom], draw_positions, margin=0)
    basemap = Basemap(bucket.address + "/{z}/{x}/{y}.png")
    picture = basemap.paint(grid, FIRST, 1)
    basemap.close()
    assert picture[rows, cols, 2:0:-1] == pytest.approx(abs(places % 1 * 256 - 128) * 2, abs=2.5)
    assert not basemap.failure


def test_a_server_that_is_not_there_is_asked_no_more():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        basemap = Basemap(f"http://user:s3cr3t@127.0.0.1:{unused.getsockname()[1]}/s3cr3t/{{z}}/{{x}}/{{y}}")
        assert not basemap.paint(GRID, FIRST, 1).any()
    assert basemap.failure == "127.0.0.1 does not answer. Check the address and the connection."


def test_an_address_counts_rows_from_either_end_and_names_a_subdomain():
    address = check_address(" https://{s}.example.org/%7Bz%7D/{x}/{-y}/{y}{r}.png ")
    assert fill_address(address, WebTile(3, 2, 2)) == "https://b.example.org/3/2/5/2.png"


@given(st.sampled_from(["", "http://", "file:///", "https://a/{z}/{x}/{y}"]), st.text("{}[]:/zxy-s1 "))
def test_any_text_is_a_web_address_that_can_be_filled_or_is_refused(start, rest):
    try:
        address = check_address(start + rest)
    except Error:
        return
    assert fill_address(address, WebTile(7, 8, 9)).startswith(("http://", "https://"))


def paint(path, tile=FIRST, **style):
    file = RasterFile(path)
    try:
        return RasterTiles(file, **style).paint(GRID, tile, 1)[..., [2, 1, 0, 3]]
    finally:
        file.close()


def test_rasters_of_each_kind_have_their_colours_and_leave_out_nodata(tmp_path):
    left = np.broadcast_to(np.arange(256) < 128, (256, 256))
    rgba = scenes.write(tmp_path / "a.tif", [left * 0 + 200, left * 0 + 9, left * 0, left * 255], "uint8")
    with rasterio.open(rgba, "r+") as file:
        file.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
    classes = scenes.write(tmp_path / "b.tif", np.where(left, 3, 7), "uint8", nodata=7)
    with rasterio.open(classes, "r+") as file:
        file.write_colormap(1, {3: (200, 9, 0, 255), 7: (1, 1, 1, 255)})
    mask = scenes.write(tmp_path / "c.tif", left, "uint8")
    for picture in (paint(rgba), paint(classes), paint(mask, colour="#c80900")):
        assert (picture[:, :128] == (200, 9, 0, 255)).all() and not picture[:, 128:].any()

    ramp = paint(scenes.write(tmp_path / "d.tif", np.where(left, np.arange(256), np.nan), "float32"))
    assert (ramp[0, 0].tolist(), ramp[0, 127].tolist()) == ([68, 1, 84, 255], [253, 231, 37, 255])  # viridis
    assert not ramp[:, 128:].any()


def test_a_raster_in_another_crs_lies_in_its_place_and_gives_its_value(tmp_path):
    lon, lat = GRID.to_xy(100.5, 60.5, LON_LAT)
    place = {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, lon - 0.01005, 0, -1e-4, lat + 0.01005)}
    values = np.zeros((200, 200))
    values[99:102, 99:102] = 2.5
    path = scenes.write(tmp_path / "a.tif", values, "float32", place=place, nodata=0)
    assert np.argwhere(paint(path)[..., 3]).mean(axis=0) == pytest.approx((60, 100), abs=0.6)
    file = RasterFile(path)
    assert [file.read_values(GRID, np.array(at)) for at in ((100.5, 60.5), (110.0, 60.0))] == [{"Value": "2.5"}, {}]
    file.close()


def test_a_map_of_the_world_covers_a_small_site_and_may_be_grey(tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(1, 0, 0, 0, -1, 90)}  # its longitudes run from 0 to 360
    path = scenes.write(tmp_path / "a.tif", np.tile(np.arange(360) >= 180, (180, 1)) * 40, "uint8", place=place)
    file = RasterFile(path)
    assert file.find_footprint(GRID).covers(shapely.box(*GRID.box.bounds))
    file.close()
    assert (paint(path, colour=GREY) == 255).all()


def test_a_wide_view_of_a_large_raster_comes_from_its_overviews(tmp_path):
    fine = scenes.UTM | {"transform": scenes.UTM["transform"] @ Affine.scale(1 / 8)}
    path = scenes.write(tmp_path / "a.tif", np.ones((2048, 2048)), "uint8", place=fine, tiled=True, compress="zstd")
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4, 8])
        file.write(np.zeros((1, 2048, 2048), np.uint8))  # so that only the overviews hold ones
    assert paint(path, colour="#ffffff").all()
    assert not paint(path, Tile(-3, 0, 0), colour="#ffffff").any()


def test_overlapping_polygons_are_filled_and_their_holes_are_not(tmp_path):
    ring = scenes.polygon(10, 10, 200, 200) - scenes.polygon(50, 50, 90, 90)
    (tmp_path / "a.csv").write_text(f'WKT\n"{ring.wkt}"\n"{scenes.polygon(150, 150, 240, 240).wkt}"\n')
    alpha = VectorTiles(VectorFile(tmp_path / "a.csv", {"": GRID}), "#ffffff", is_filled=True).paint(GRID, FIRST, 1)[
        ..., 3
    ]
    assert [bool(alpha[at, at]) for at in (3, 30, 70, 170, 220, 250)] == [False, True, False, True, True, False]


class White:
    has_lines = False

    def find_finest_level(self, grid):
        return 0

    def paint(self, grid, tile, density):
        return np.full((256, 256, 4), 255, np.uint8)


def test_a_basemap_shows_only_where_the_imagery_has_no_data():
    whole, holed = np.full((2, 256, 256, 4), (9, 9, 9, 255), np.uint8)
    holed[:10, :, 3] = GAP_ALPHA
    beside, loaded = Tile(0, 0, 1), threading.Event()
    ground = {tile: [tile] for tile in (FIRST, beside, Tile(0, -1, 0))}
    overlay = LayerOverlay(GRID, {beside}, loaded.set)
    overlay.show(LayerStack(basemap=ShownLayer(White(), 1)), 1)
    overlay.request(ground)
    while not overlay.has_basemap(ground):
        loaded.wait()
        loaded.clear()
        overlay.collect()
    first, second, beyond = (one[1] for one in overlay.blend([(FIRST, whole, False), (beside, holed, False)], ground))
    overlay.close()
    overlay.join()
    assert first is whole
    assert (second[:10] == 255).all() and (second[10:] == holed[10:]).all() and (beyond == 255).all()


@given(st.floats(0, 360), st.floats(0, 60), st.floats(0.02, 4), st.tuples(st.floats(0, 1), st.floats(0, 1)))
def test_every_place_in_view_of_extended_relief_lies_on_one_tile(heading, tilt, fits, share):
    terrain = Terrain(GRID, np.tile(np.arange(66, dtype=np.float32) * 5, (66, 1)), 8).extend(True)
    fitted = Camera.fit(terrain, (800, 600))
    camera = Camera(fitted.target, fitted.distance * fits, heading, tilt, fitted.size).lift_above(terrain)
    col, row = terrain.to_pixel(camera.pick(terrain, *np.multiply(share, camera.size)))
    tiles = select_tiles(camera, terrain, finest=-8)
    assert sum((row // tile.span_px, col // tile.span_px) == tile[1:] for tile in tiles) == 1
    assert all(tile.level <= 1 for tile in tiles if tile.touches(GRID))
