"""Searching for each site: every place is cut to the size of a grid, and each piece is searched on its own."""

from collections.abc import Iterator
from dataclasses import replace

import shapely

from terrablink.catalogue import areas
from terrablink.catalogue.client import Finder
from terrablink.catalogue.query import Search
from terrablink.catalogue.results import Results
from terrablink.errors import Error
from terrablink.imagery.sites import UNNAMED, make_distinct
from terrablink.progress import Progress, report_part, silent


def find(search: Search, progress: Progress = silent, *, may_be_empty: bool = False) -> Results:
    """Search the catalogue, through every page. No imagery is read.

    Several places, or an area too large for one grid, give `Results.sites`. One that fails holds up no other.
    """
    progress("Searching", 0)
    pieces = [
        piece
        for name, area_wkt in search.places or [(UNNAMED, search.area_wkt)]
        for piece in _cut_place(name, shapely.from_wkt(area_wkt), areas.PARAMS.max_side_m)
    ]
    found: list[tuple[str, Results]] = []
    with Finder() as finder:
        for number, (name, area) in enumerate(pieces):
            report = report_part(progress, number, len(pieces))
            found += _search_piece(finder, name, search.within(area), report)
    names = make_distinct(name for name, _ in found)
    sites = dict(zip(names, (results for _, results in found), strict=True))
    results = Results.of_sites(search, sites) if len(sites) > 1 else replace(sites[names[0]], search=search)
    if results.failure or not (results.scenes or may_be_empty):
        raise Error(results.why_empty)
    return results


def _cut_place(name: str, area: shapely.Geometry, max_side_m: float) -> list[tuple[str, shapely.Geometry]]:
    """If there are several pieces, they are numbered so that their names sort."""
    pieces = areas.cut_area(area, max_side_m)
    if len(pieces) == 1:
        return [(name, area)]
    digits = len(str(len(pieces)))
    return [(f"{name} {number:0{digits}}", piece) for number, piece in enumerate(pieces, 1)]


def _search_piece(finder: Finder, name: str, search: Search, progress: Progress) -> Iterator[tuple[str, Results]]:
    """Only the scenes say how fine the pixels are. If the piece has too many of them, it is cut again."""
    results = finder.try_find(search, progress)
    pixel_m = min((scene.pixel_m for scene in results.scenes), default=areas.PARAMS.max_side_m)
    smaller = _cut_place(name, search.area, areas.PARAMS.max_side_px * pixel_m)
    if len(smaller) == 1:
        yield name, results
    else:
        yield from ((part, finder.try_find(search.within(area), progress)) for part, area in smaller)
