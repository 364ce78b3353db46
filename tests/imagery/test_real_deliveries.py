"""Public products and awkward files, against what their own metadata and GDAL say."""

import numpy as np
import pytest
import rasterio
from rasterio.warp import reproject
from scipy import ndimage

import terrablink
from terrablink.imagery.masks import NODATA
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.survey import read_survey


@pytest.mark.parametrize(
    ("pattern", "first", "count", "bands", "mask"),
    [
        ("products/LT05*", "1998-03-08 23:26", 1, 7, "qa_pixel"),
        ("products/LE07*", "2021-03-31 23:01", 1, 7, "qa_pixel"),
        ("products/LC08_L1TP*", "2016-01-21 23:50", 1, 11, "qa_pixel"),
        ("products/LC08_L2SP*", "2019-12-01 15:13", 1, 8, "qa_pixel"),
        ("products/S2A*", "2022-10-05 11:56", 1, 11, "scl"),
        ("products/S2B*", "2020-10-11 00:06", 1, 13, None),
        ("products/s2_l1c*", "2016-11-30 13:07", 2, 13, None),
        ("series/landsat7*", "2002-07-20", 2, 6, None),
        ("series/s2_romania*", "2015-08-01", 140, 4, "scl"),
        ("series/s2_lachish*", "2022-11-11", 10, 12, None),
        ("series/aster*", "date1", 2, 3, None),
        ("oddities/bcsd*", "1999-01-31", 12, 2, None),
        ("oddities/PLANET*", "2016-12-19 10:27", 2, 2, None),
    ],
)
def test_dates_bands_and_masks(real_data, pattern, first, count, bands, mask):
    acquisitions = read_survey(real_data.glob(pattern)).acquisitions
    assert (acquisitions[0].title, len(acquisitions), len(acquisitions[0].band_names)) == (first, count, bands)
    assert {
        granule.quality and granule.quality.kind for acquisition in acquisitions for granule in acquisition.granules
    } == {mask}


def test_baseline_4_has_its_offset(real_data):
    band = read_survey(real_data.glob("products/S2A*")).acquisitions[0].granules[0].bands[1]
    assert (band.scale, band.offset) == pytest.approx((1e-4, -0.1))


def test_three_landsats_make_one_project(real_data, tmp_path):
    with terrablink.detect(real_data.glob("products/L*090084*"), tmp_path / "p.blink") as project:
        assert len(project.site().survey.acquisitions) == 3
        assert {(cue.before.year, cue.after.year) for cue in project.queue()} == {(1998, 2021)}


def test_every_oddity_opens_and_only_side_files_are_refused(real_data):
    refused = set()
    for path in (real_data / "oddities").iterdir():
        try:
            survey = read_survey([path])
        except terrablink.Error:
            refused.add(path.suffix)
            continue
        level = max(0, int(np.log2(max(survey.grid.box.shape) / 200)))
        with Stack(survey.grid) as stack:
            assert np.isfinite(
                stack.read(survey.acquisitions[0], survey.grid.coarsen(2**level).box, [0], level).values
            ).all()
    assert refused <= {".pgw", ".jgw", ".xml"}


@pytest.mark.parametrize("name", ["cog_gcps.tif", "white-gemini-iv.vrt"])
def test_control_points_agree_with_gdals_warper(real_data, name):
    survey = read_survey([path := real_data / "oddities" / name])
    grid = survey.grid
    with Stack(grid) as stack:
        ours = stack.read(survey.acquisitions[0], grid.box, [0])
    with rasterio.open(path) as file:
        theirs = np.zeros(grid.box.shape, "float32")
        reproject(
            file.read(1),
            theirs,
            gcps=file.gcps[0],
            src_crs=file.gcps[1],
            dst_crs=grid.crs,
            dst_transform=grid.transform,
            SRC_METHOD="GCP_TPS",
        )
    both = (ours.state != NODATA) & (theirs > 0)
    assert np.corrcoef(ours.values[0][both], theirs[both])[0, 1] > 0.9


def test_a_nitf_across_the_antimeridian_is_not_mirrored(real_data):
    grid = read_survey([real_data / "oddities/i_3004g.ntf"]).grid
    assert grid.to_lon_lat([0.5, 511.5], [256, 256])[0] == pytest.approx([160, -160], abs=0.01)


def test_clear_cuts_lead_the_queue_of_140_dates(real_data, tmp_path):
    """A cut is where the median red of a summer rose sharply over that of the summer before."""
    folder, summers = real_data / "series/s2_romania_logging", {}
    for path in folder.glob("20??-0[678]-*.tif"):
        with rasterio.open(path) as image, rasterio.open(folder / "scl" / path.name) as classes:
            if np.isin(classes.read(1), (4, 5, 7)).mean() > 0.97:
                summers.setdefault(int(path.name[:4]), []).append(image.read(3) - np.median(image.read(3)))
    red = {year: np.median(images, axis=0) for year, images in summers.items()}
    cut = {year: ndimage.binary_dilation(red[year] - red[year - 1] > 120) for year in red if year - 1 in red}
    with terrablink.detect(folder, tmp_path / "p.blink") as project:
        hits = 0
        for cue in project.queue(20):
            col, row = map(int, project.site().survey.grid.to_pixel(cue.x, cue.y))
            hits += any(cut[year][row, col] for year in (cue.after.year, cue.after.year + 1) if year in cut)
    assert hits >= 16
