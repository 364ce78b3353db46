"""Simulated sites in several countries, each the coast sample's ground with planted clearings."""

import numpy as np
from affine import Affine

import scenes

SIZE = 128
SIDE = 20
CLEARING_M2 = 40_000
PLACES = {
    "mexico": {"crs": "EPSG:32613", "transform": Affine(10, 0, 380_000, 0, -10, 3_972_000)},
    "zambia": {"crs": "EPSG:32735", "transform": Affine(10, 0, 600_000, 0, -10, 8_300_000)},
    "norway": {"crs": "EPSG:32632", "transform": Affine(10, 0, 500_000, 0, -10, 6_800_000)},
}
CLEARINGS = {"mexico": [(30, 95)], "zambia": [(30, 30), (90, 40)], "norway": [(90, 40)]}
"""The rows and columns of their middles."""
UNCHANGED = (70, 80)
DAYS = ("2023-06-04", "2024-06-08")


def save_site(folder, place, clearings, days=DAYS, seed=0):
    """A pair of images in a folder of their own."""
    folder.mkdir(parents=True, exist_ok=True)
    before = after = scenes.ground(SIZE)
    for middle in clearings:
        after = scenes.planted(after, middle, side=SIDE)
    images = before, scenes.later(after, seed)
    return [
        scenes.write(folder / f"{day}.tif", image, names=scenes.BANDS, place=place)
        for day, image in zip(days, images, strict=True)
    ]


def save_countries(folder, names=tuple(PLACES)):
    """The images of each site, by its name."""
    return {
        name: save_site(folder / name, PLACES[name], CLEARINGS[name], seed=len(names) + at)
        for at, name in enumerate(names)
    }


def xy(site, pixel):
    """The middle of a pixel, given as row and column, in its site's CRS."""
    return PLACES[site]["transform"] @ tuple(np.add(pixel[::-1], 0.5))


def find_clearing(project, site, at=0):
    """The best waiting cue on one of a site's clearings."""
    middle = xy(site, CLEARINGS[site][at])
    cues = (cue for cue in project.queue() if cue.site == site)
    return next(cue for cue in cues if np.abs(np.subtract((cue.x, cue.y), middle)).max() <= 5 * SIDE)
