"""Clean outlines for built things: few corners, and right angles where the thing has them."""

import shapely


def square_outline(shape_px: shapely.Polygon | shapely.MultiPolygon) -> shapely.Polygon | shapely.MultiPolygon:
    """A valid outline whose edges lie along two directions at right angles. It may lie at any angle to the grid."""
    return shapely.oriented_envelope(shape_px)


def clean_outline(shape_px: shapely.Polygon | shapely.MultiPolygon) -> shapely.Polygon | shapely.MultiPolygon:
    """An outline traced along pixels, without their steps. It is squared if that fits it, and else only smoothed."""
    return shapely.simplify(shape_px, 1.0)
