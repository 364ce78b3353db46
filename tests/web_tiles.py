"""Folders of XYZ tiles, for `range_server` to serve as a basemap."""

import math

import numpy as np
from PIL import Image

from terrablink.imagery.grid import LON_LAT, wrap_longitude


def locate(lon, lat, zoom):
    """X and y in tiles, with their fractions."""
    phi = math.radians(lat)
    return (lon + 180) / 360 * 2**zoom, (1 - math.log(math.tan(phi) + 1 / math.cos(phi)) / math.pi) / 2 * 2**zoom


def save(folder, grid, zooms, draw, margin=2):
    """The tiles that cover a grid and `margin` more on each side. `draw(zoom, x, y)` gives (256, 256, 3) bytes."""
    lons, lats = map(np.ravel, grid.to_xy(*grid.lattice(2), LON_LAT))
    corners = list(zip(wrap_longitude(lons, lons[0]), lats, strict=True))
    for zoom in zooms:
        places = np.floor([locate(lon, lat, zoom) for lon, lat in corners]).astype(int)
        (left, top), (right, bottom) = places.min(axis=0) - margin, places.max(axis=0) + margin
        for x in range(left, right + 1):
            (column := folder / str(zoom) / str(x % 2**zoom)).mkdir(parents=True, exist_ok=True)
            for y in range(max(top, 0), min(bottom + 1, 2**zoom)):
                Image.fromarray(draw(zoom, x % 2**zoom, y)).save(column / f"{y}.png", compress_level=1)


def plain(colour):
    return lambda *_: np.full((256, 256, 3), colour, np.uint8)
