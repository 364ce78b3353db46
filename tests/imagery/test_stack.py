import threading
from contextlib import closing

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio import warp
from rasterio.control import GroundControlPoint

import scenes
import terrablink
from scenes import write
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.raster import datasets
from terrablink.imagery.raster.overviews import Overviews
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.survey import read_survey


def read_last(paths, bands=(0,)):
    survey = read_survey(paths)
    with Stack(survey.grid) as stack:
        return stack.read(survey.acquisitions[-1], survey.grid.box, bands)


def test_a_zero_border_is_nodata_but_a_black_object_is_not(tmp_path):
    image = scenes.ground(600)
    image[:, :, :3] = image[:, 508:516, 200:208] = 0  # the object lies across a chunk's edge
    missing = read_last([write(tmp_path / "a.tif", image)]).state == NODATA
    assert missing[:, :3].all()
    assert not missing[:, 3:].any()


@pytest.mark.parametrize("kind", ["tag", "nan", "customary", "mask band", "alpha"])
def test_each_kind_of_nodata_is_masked(tmp_path, kind):
    image, hole, path = (scenes.ground(64)[:3] / 30).clip(1, 250), np.zeros((64, 64), bool), tmp_path / "a.tif"
    hole[20:30, 5:50] = True
    if kind == "alpha":
        write(path, np.r_[image, 255 * ~hole[None]], "uint8", photometric="RGB", alpha="YES")
    elif kind == "mask band":
        with rasterio.open(write(path, image, "uint8"), "r+") as file:
            file.write_mask(~hole)
    else:
        fill = {"tag": 777, "nan": np.nan, "customary": -9999}[kind]
        write(path, np.where(hole, fill, image), "float32", nodata=777 if kind == "tag" else None)
    assert ((read_last([path]).state == NODATA) == hole).all()


def plane_at(x, y):
    return 1000 + (x - 440_000) * 0.3 + (4_177_000 - y) * 0.7


@pytest.mark.parametrize("kind", ["degrees", "rotated", "south-up", "finer", "control points"])
def test_another_lattice_lands_where_its_coordinates_say(tmp_path, kind):
    """Both files sample one tilted plane, so any misplacement shows as a difference of value."""
    base, side, crs = scenes.UTM["transform"], 160, scenes.UTM["crs"]
    if kind == "degrees":
        crs, (west, _, _, north) = (
            "EPSG:4326",
            warp.transform_bounds(crs, "EPSG:4326", 439_800, 4_176_000, 441_000, 4_177_200),
        )
    transform = {
        "degrees": lambda: Affine(1e-4, 0, west, 0, -1e-4, north),
        "south-up": lambda: base @ Affine(1, 0, -20.5, 0, -1, 120),
        "finer": lambda: base @ Affine.translation(-2, -2) @ Affine.scale(0.45),
    }.get(kind, lambda: base @ Affine.translation(30, -60) @ Affine.rotation(35))()

    def sampled(transform, side, crs):
        x, y = transform @ tuple(np.meshgrid(np.arange(side) + 0.5, np.arange(side) + 0.5))
        return plane_at(*np.reshape(warp.transform(crs, scenes.UTM["crs"], x.ravel(), y.ravel()), (2, side, side)))

    place = {"crs": crs, "transform": transform}
    if kind == "control points":
        corners = [(row, col) for row in (0, side) for col in (0, side)]
        place = {"crs": crs, "gcps": [GroundControlPoint(row, col, *transform @ (col, row)) for row, col in corners]}
    truth = sampled(base, 64, scenes.UTM["crs"])
    other = write(tmp_path / "b.tif", sampled(transform, side, crs), "float32", place=place)
    read = read_last([write(tmp_path / "a.tif", truth, "float32"), other])
    assert read.clear.all()
    assert abs(read.values[0] - truth).max() < 0.7  # a tenth of a pixel


def test_cogs_are_read_from_the_addresses_given_and_a_colleague_is_asked_first(tmp_path, bucket, monkeypatch):
    addresses = [f"{bucket.address}/{path.name}" for path in scenes.save(tmp_path, *scenes.pair(), driver="COG")]
    assert scenes.command("detect", *addresses, "-o", tmp_path / "p.blink").returncode == 0
    with terrablink.open(tmp_path / "p.blink") as project:
        assert scenes.near(project.queue(1)[0])
        assert not project.missing_imagery()
        project.label(project.queue(1)[0].id, "new")
        monkeypatch.setenv("TERRABLINK_HOME", str(tmp_path / "colleague"))
        assert project.missing_imagery() == addresses
    bucket.forget_requests()
    assert scenes.command("info", tmp_path / "p.blink").returncode == 0
    assert scenes.command("export", tmp_path / "p.blink", tmp_path / "r.html").returncode == 0
    assert not bucket.requests


@pytest.mark.parametrize(("prefix", "nested"), [("/vsicurl/", False), ("/vsicurl/", True), ("", False), ("", True)])
def test_a_local_file_cannot_reach_a_server(tmp_path, bucket, monkeypatch, prefix, nested):
    write(tmp_path / "remote.tif", scenes.ground(32))

    def vrt(name, source):
        (tmp_path / name).write_text(
            '<VRTDataset rasterXSize="32" rasterYSize="32"><VRTRasterBand dataType="UInt16" band="1"><SimpleSource>'
            f"<SourceFilename>{source}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
        )
        return tmp_path / name

    path = vrt("inner.vrt", f"{prefix}{bucket.address}/remote.tif")
    path = vrt("outer.vrt", path) if nested else path
    result = scenes.command("info", path)
    assert result.returncode == 1
    assert ".vrt" in result.stderr
    assert not bucket.requests


@pytest.mark.parametrize("bands", [1, 8, 40, 130])
def test_the_overviews_that_detection_leaves_are_block_means_and_need_no_imagery(tmp_path, bands):
    band, rows, cols = np.indices((bands, 72, 1100))
    ramp = 1000 + rows + 2 * cols + band
    images = scenes.save(tmp_path, ramp, scenes.later(ramp))
    with terrablink.detect(images, tmp_path / "p.blink") as project:
        survey, file = project.site().survey, project.path / "cache/overviews.sqlite"
    with Stack(survey.grid) as stack, closing(Overviews(survey.grid, file)) as overviews:
        stack.read = None  # any decoding would fail
        small = overviews.read(stack, survey.acquisitions[0], Box(0, 0, 9, 137), [bands - 1], level=3)
    assert small.values[0] == pytest.approx(ramp[-1, :, :1096].reshape(9, 8, 137, 8).mean(axis=(1, 3)), abs=0.6)


def test_overviews_that_are_made_on_demand_are_kept_and_hold_for_one_grid(tmp_path):
    image = np.indices((20, 64, 1100)).sum(axis=0) + 1.0
    survey, file, box = read_survey([write(tmp_path / "a.tif", image)]), tmp_path / "o.sqlite", Box(0, 40, 8, 90)

    def first_row(grid, *, decoding=True):
        with Stack(grid) as stack, closing(Overviews(grid, file)) as overviews:
            if not decoding:
                stack.read = None
            return overviews.read(stack, survey.acquisitions[0], box, range(20), level=3).values[19, 0]

    expected = 27 + 8 * np.arange(40, 90)
    assert first_row(survey.grid) == pytest.approx(expected, abs=0.6)
    assert first_row(survey.grid, decoding=False) == pytest.approx(expected, abs=0.6)
    assert first_row(survey.grid.crop(Box(0, -16, 64, 1100))) == pytest.approx(expected - 16, abs=0.6)


def test_strips_stay_cached_between_reads_after_threads_have_read_small_blocks(tmp_path, monkeypatch):
    """Reads that overlap put back each other's size of GDAL's cache, which would then be cut after every read."""
    monkeypatch.setattr(datasets, "_met_large_blocks", threading.Event())
    scenes.write(path := tmp_path / "strips.tif", scenes.ground(600))
    with rasterio.Env(GDAL_CACHEMAX=datasets._SMALL_BLOCKS_BYTES), closing(datasets.DatasetPool()) as files:
        sizes = []

        def read():
            with files.open(Address(str(path))):
                pass
            sizes.append(rasterio.env.get_gdal_config("GDAL_CACHEMAX"))

        thread = threading.Thread(target=read)
        thread.start()
        thread.join()
    assert sizes == [datasets._LARGE_BLOCKS_BYTES]
