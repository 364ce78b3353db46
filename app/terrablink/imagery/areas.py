"""An area of interest in a vector file, which may reach over many sites."""

from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from terrablink.errors import Error
from terrablink.imagery import footprints, vectors
from terrablink.imagery import survey as surveys
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import LON_LAT, find_transformer


class AreaFile:
    """The polygons of a file, read once. Each site is given only those that come near it."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self._layers = vectors.read_layers(path)
        for layer in self._layers:
            vectors.require_every_shape(layer, self.name)

    def limit(self, survey: Survey) -> Survey:
        """The survey, cut down to the polygons."""
        if not self._can_be_placed(survey):
            raise Error(f"{self.name} cannot be placed, because the imagery has no georeferencing.")
        return surveys.limit_to_area(survey, self._place(survey), self.name)

    def overlaps(self, survey: Survey) -> bool:
        """Imagery with no georeferencing lies outside any area that has a CRS."""
        return self._can_be_placed(survey) and (self._place(survey) & shapely.box(*survey.grid.box.bounds)).area > 0

    def _can_be_placed(self, survey: Survey) -> bool:
        return survey.grid.is_georeferenced or not any(layer.crs for layer in self._layers)

    def may_overlap(self, footprint: shapely.Geometry) -> bool:
        """A quick test of a footprint in longitude and latitude."""
        return any(index is None or len(index.query(footprint)) for index in self._indexes)

    @cached_property
    def _indexes(self) -> list[shapely.STRtree | None]:
        """Of each layer's shapes in longitude and latitude. None for a layer that does not lie on the Earth."""
        return [
            shapely.STRtree([_outline_on_earth(shape, layer.crs) for shape in layer.shapes])
            if layer.crs and find_transformer(layer.crs, LON_LAT)
            else None
            for layer in self._layers
        ]

    def _place(self, survey: Survey) -> shapely.Geometry:
        """The polygons in the survey's pixels."""
        footprint = footprints.outline_grid_on_earth(survey.grid) if survey.grid.on_earth else None
        placed = []
        for layer, index in zip(self._layers, self._indexes, strict=True):
            near = range(len(layer.shapes)) if index is None or not footprint else np.sort(index.query(footprint))
            polygons = (shape for at in near if (shape := layer.shapes[at]) is not None and _has_area(shape))
            placed += [vectors.place_area(polygon, layer.crs, survey.grid) for polygon in polygons]
        return shapely.union_all(placed)


def _has_area(shape: shapely.Geometry) -> bool:
    """A ring that crosses itself has, though its two halves may cancel."""
    return bool(shapely.make_valid(shape).area)


def _outline_on_earth(shape: shapely.Geometry | None, crs: str) -> shapely.Geometry | None:
    """A shape's bounding box in longitude and latitude: the whole world, if its corners do not all lie on it."""
    if shape is None or shape.is_empty:
        return None
    transformer = find_transformer(crs, LON_LAT)
    assert transformer
    west, south, east, north = transformer.transform_bounds(*shape.bounds)
    if not np.isfinite([west, south, east, north]).all():
        return shapely.box(-180, -90, 180, 90)
    wraps = west > east or west < -180 or east > 180
    return shapely.box(-180, south, 180, north) if wraps else shapely.box(west, south, east, north)
