"""What the vector formats are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import shapely

from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.footprints import in_lon_lat
from terrablink.imagery.grid import Grid

_SIGNIFICANT_DIGITS = 9
_LONGEST_EDGE_PX = 64  # a longer one would bend in longitude and latitude


@dataclass(frozen=True)
class Patch:
    """Connected ground of one group that has one first and one last date."""

    group: str
    colour: str
    first: datetime | None
    first_acquisition: str
    """The id of the acquisition of that date."""
    last: datetime | None
    """The last date that shows it. None while it is still there."""
    area_px: int
    area_m2: float | None
    shape_px: shapely.Polygon
    """In the grid's columns and rows."""

    @property
    def properties(self) -> dict[str, str | float | None]:
        return {
            "group": self.group,
            "date": self.first.date().isoformat() if self.first else None,
            "area_m2": rounded(self.area_m2),
            "area_px": self.area_px,
            "last_date": self.last.date().isoformat() if self.last else None,
        }


def rounded(area: float | None) -> float | None:
    """To significant digits, so that no small area becomes 0."""
    return None if area is None else float(f"{area:.{_SIGNIFICANT_DIGITS}g}")


def require_earth(grid: Grid, format_name: str) -> None:
    if not grid.on_earth:
        raise Error(
            f"{format_name} needs longitude and latitude, and this imagery has no place on the Earth. "
            "Write a .gpkg or .tif instead."
        )


def lon_lat_shapes(patches: Sequence[Patch], grid: Grid) -> list[shapely.Geometry]:
    dense = shapely.segmentize(np.array([patch.shape_px for patch in patches], object), _LONGEST_EDGE_PX)
    return in_lon_lat(vectors.to_map(dense, grid), grid.crs) if patches else []
