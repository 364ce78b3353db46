"""Taking the shadow off an outline. A segmenting model often takes a house and its shadow for one thing."""

from dataclasses import dataclass
from functools import cache, partial

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.embeddings.pictures import Colouring, read_picture
from terrablink.imagery import polygons
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.mapping.map_tiles import rasterize_mask


@dataclass(frozen=True)
class ShadowParams:
    min_mapped: float = 0.25
    """The map must have so much of an outline to say how bright its thing is."""
    darkness: float = 0.5
    """Of that brightness."""
    min_share: float = 0.05
    """Less shadow than this is left."""
    min_width: float = 0.14
    """What remains narrower than this, in sides of a square with the outline's area, is the shadow's rim."""


PARAMS = ShadowParams()


class ShadowTrimmer:
    """Shadow is what the map leaves out of an outline, and is much darker than what it takes in."""

    def __init__(self, reader: Reader, patches_px: Array) -> None:
        self._reader, self._patches = reader, shapely.STRtree(patches_px)
        self._get_colouring = cache(partial(Colouring.of, reader))

    def trim(self, shape_px: shapely.Polygon, date: int) -> shapely.Polygon:
        patches = self._patches.geometries[self._patches.query(shape_px, "intersects")]
        if not len(patches):
            return shape_px
        box = Box.around(shape_px)
        inside = rasterize_mask(shape_px, box)
        mapped = inside & rasterize_mask(shapely.GeometryCollection(list(patches)), box)
        if mapped.sum() <= PARAMS.min_mapped * inside.sum():
            return shape_px
        brightness = read_picture(self._reader, date, box, colouring=self._get_colouring(date)).rgb.mean(axis=2)
        shadow = inside & ~mapped & (brightness < PARAMS.darkness * np.median(brightness[mapped]))
        if shadow.sum() < PARAMS.min_share * inside.sum():
            return shape_px
        width_px = int(PARAMS.min_width * np.sqrt(shape_px.area)) | 1
        lit = cv2.morphologyEx((inside & ~shadow).view(np.uint8), cv2.MORPH_OPEN, np.ones((width_px, width_px), "u1"))
        parts = shapely.get_parts(polygons.trace_mask(lit > 0, (box.left, box.top)))
        return shapely.Polygon(max(parts, key=shapely.area).exterior) if lit.any() else shape_px
