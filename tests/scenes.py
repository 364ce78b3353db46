"""Simulated changes on the real ground of the coast sample."""

import subprocess
import sys
from functools import cache
from importlib import resources

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from scipy import ndimage

UTM = {"crs": "EPSG:32618", "transform": Affine(10, 0, 440_000, 0, -10, 4_177_000)}
BANDS = ("blue", "green", "red", "nir")
SPOT = (90, 170)
ODD = (5200, 900, 4800, 700)
WATER, SOIL, ROOF = (900, 800, 600, 150), (1900, 2100, 2700, 3000), (4500, 4500, 4600, 4700)
SHADOWS = [(row, col) for row in range(30, 360, 60) for col in range(30, 360, 60)]
RARE = {(60, 60): (2600, 1750, 1150, 2100), (180, 240): (1050, 1100, 2500, 2800), (300, 120): (900, 2300, 900, 500)}


@cache
def _coast():
    with rasterio.open(resources.files("terrablink.samples") / "coast/day 1 (real).tif") as file:
        return file.read().astype(float)


def ground(size=256):
    return _coast()[:, :size, :size].copy()


def later(image, seed=0):
    """The same ground in other light, with noise."""
    return image * 0.9 + 150 + np.random.default_rng(seed).normal(0, 20, image.shape)


def planted(image, at=SPOT, spectrum=ODD, side=5):
    image, (top, left) = image.copy(), np.subtract(at, side // 2)
    image[:, top : top + side, left : left + side] = np.reshape(spectrum, (-1, 1, 1))
    return image


GROWING, PASSING, LATER = (30, 30), (90, 40), (60, 100)


def watched_ground(month):
    """One object comes in March and grows, one is there in March alone, and one comes in April."""
    image = ground(128)
    if month >= 3:
        image = planted(image, GROWING, side=5 if month == 3 else 9)
    if month == 3:
        image = planted(image, PASSING, (700, 4800, 900, 5200))
    if month >= 4:
        image = planted(image, LATER)
    return image


def pair(size=256, **plant):
    return ground(size), later(planted(ground(size), **plant))


def shadowed_pair():
    before, rng = ground(360), np.random.default_rng(1)
    after, (rows, cols) = before.copy(), np.indices(before.shape[1:])
    haze = before.min(axis=(1, 2), keepdims=True) * 0.9
    for row, col in SHADOWS:
        shade = np.clip(2 * (1 - np.hypot(rows - row, cols - col) / rng.uniform(6, 10)), 0, 1)
        after -= 0.7 * shade * (after - haze)
    for at, spectrum in RARE.items():
        after = (after + planted(after, at, spectrum, 3)) / 2
    return before, later(after)


def shifted(image, rows, cols):
    return ndimage.shift(image, (0, rows, cols), order=3, mode="nearest")


def write(path, values, dtype="uint16", names=None, tags=None, place=UTM, **profile):
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    values = (values.round() if np.dtype(dtype).kind in "iu" else values).astype(dtype)
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = values.shape
    profile = {"driver": "GTiff", **place, **profile}
    with rasterio.open(path, "w", count=count, height=height, width=width, dtype=dtype, **profile) as file:
        file.write(values)
        if names:
            file.descriptions = names
        if tags:
            file.update_tags(**tags)
    return path


def save(folder, *dates, **options):
    """One file a month from January 2024."""
    return [
        write(folder / f"2024-{month:02}-15.tif", image, **{"names": BANDS if len(image) == 4 else None, **options})
        for month, image in enumerate(dates, 1)
    ]


def save_on(folder, dates, **options):
    """`dates` has the ground of each day. Each gets its own noise."""
    return [
        write(folder / f"{day}.tif", later(image, seed), names=BANDS, **options)
        for seed, (day, image) in enumerate(dates.items())
    ]


def summers(folder, *images, **options):
    """One file a year from June 2020."""
    return save_on(folder, {f"{year}-06-01": image for year, image in enumerate(images, 2020)}, **options)


def row_col(cue, transform=UTM["transform"]):
    col, row = ~transform @ (cue.x, cue.y)
    return np.array([row, col]) - 0.5


def xy(at):
    return UTM["transform"] @ (at[1] + 0.5, at[0] + 0.5)


def polygon(top, left, bottom, right):
    return shapely.box(*UTM["transform"] @ (left, bottom), *UTM["transform"] @ (right, top))


def write_zones(path, boxes, fields, layer=None):
    shapes = shapely.to_wkb([polygon(*box) for box in boxes])
    columns = [np.array(one, object) for one in fields.values()]
    pyogrio.raw.write(path, shapes, columns, list(fields), layer=layer, geometry_type="Polygon", crs=UTM["crs"])
    return path


def cue_on(project, at):
    return next(cue for cue in project.queue() if project.outline(cue.id).contains(shapely.Point(xy(at))))


def near(cue, at=SPOT, within=2.01):
    return bool(abs(row_col(cue) - at).max() <= within)


def is_shadow(cue):
    return any(near(cue, at, 11) for at in SHADOWS)


def command(*words, **options):
    return subprocess.run(
        [sys.executable, "-m", "terrablink", *map(str, words)], capture_output=True, text=True, **options
    )
