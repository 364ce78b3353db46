"""Simulated neighbouring tiles, cut from one piece of the coast sample's ground with planted clearings."""

import numpy as np
from affine import Affine
from rasterio import warp

import scenes

SIDE = 20
CLEARING_M2 = 40_000
TILE_PX = 128
STEP = 72
"""From one tile to the next, so that they overlap by 56 px."""
AT_A_ZONES_EDGE = {"crs": "EPSG:32613", "transform": Affine(10, 0, 769_000, 0, -10, 3_972_000)}
WEST_ONLY, SHARED, EAST_ONLY = (30, 30), (60, 100), (95, 165)
"""The rows and columns of the clearings' middles, on the whole ground."""
CLEARINGS = (WEST_ONLY, SHARED, EAST_ONLY)
WEST_DAYS, EAST_DAYS = ("2023-06-04", "2024-06-08"), ("2023-06-06", "2024-06-11")


def save_tile(folder, corner, days, clearings=CLEARINGS, *, hidden=(), crs=None, pixel_m=10, place=AT_A_ZONES_EDGE):
    """The clearings are on its last day alone, on which the places `hidden` are nodata."""
    top, left = corner
    images = [scenes.later(scenes.ground(), seed + top + left) for seed in range(len(days))]
    for middle in clearings:
        images[-1] = scenes.planted(images[-1], middle, side=SIDE)
    for middle in hidden:
        images[-1] = scenes.planted(images[-1], middle, (0, 0, 0, 0), side=SIDE + 4)
    files = []
    for day, image in zip(days, images, strict=True):
        pixels = np.ascontiguousarray(image[:, top : top + TILE_PX, left : left + TILE_PX])
        transform = place["transform"] @ Affine.translation(left, top)
        if crs or pixel_m != 10:
            source = {"src_crs": place["crs"], "src_transform": transform}
            target = {"dst_crs": crs or place["crs"], "dst_resolution": pixel_m, "dst_nodata": 0}
            pixels, transform = warp.reproject(pixels, **source, **target)
        own = {"crs": crs or place["crs"], "transform": transform}
        files.append(scenes.write(folder / f"{day}.tif", pixels, names=scenes.BANDS, place=own, nodata=0))
    return files


def save_pair(folder, west=None, east=None, **both):
    """The east tile is warped into the next UTM zone, so its corners are nodata."""
    west = {"corner": (0, 0), "days": WEST_DAYS} | both | (west or {})
    east = {"corner": (0, STEP), "days": EAST_DAYS, "crs": "EPSG:32614"} | both | (east or {})
    return {"west": save_tile(folder / "west", **west), "east": save_tile(folder / "east", **east)}


def xy(project, site, pixel, place=AT_A_ZONES_EDGE):
    """The middle of a pixel of the whole ground, in a site's CRS."""
    x, y = place["transform"] @ tuple(np.add(pixel[::-1], 0.5))
    (x,), (y,) = warp.transform(place["crs"], project.site(site).crs, [x], [y])
    return x, y


def teach(project, place=AT_A_ZONES_EDGE):
    """Each of a pair is shown its own clearing, and ground that did not change."""
    for site, clearing, unchanged in (("west", WEST_ONLY, (100, 30)), ("east", EAST_ONLY, (20, 160))):
        project.teach(*xy(project, site, clearing, place), "cleared", site=site)
        project.teach(*xy(project, site, unchanged, place), None, site=site)
    return project
