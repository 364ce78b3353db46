"""The outlines of the continents and the largest islands, which come with VTK and so need no connection."""

from functools import cache

import numpy as np
import shapely

from terrablink.imagery.footprints import cut_at_antimeridian


@cache
def read_continents() -> shapely.Geometry:
    """Land in longitude and latitude, cut at the antimeridian. A coast is good to some tens of kilometres."""
    from vtkmodules.util.numpy_support import vtk_to_numpy  # a project of one site never needs these
    from vtkmodules.vtkFiltersHybrid import vtkEarthSource

    source = vtkEarthSource()
    source.SetOnRatio(1)
    source.OutlineOff()
    source.Update()
    earth = source.GetOutput()
    x, y, z = vtk_to_numpy(earth.GetPoints().GetData()).astype(float).T
    lon_lat = np.degrees(np.c_[np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    starts = vtk_to_numpy(earth.GetPolys().GetOffsetsArray())[1:-1]
    return cut_at_antimeridian(shapely.MultiPolygon([shapely.Polygon(ring) for ring in np.split(lon_lat, starts)]))
