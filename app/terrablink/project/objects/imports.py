"""Importing the analyst's own features as cues.

A feature's id depends only on its place on the Earth, so that colleagues' imports agree.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import footprint_change
from terrablink.change.cue_evidence import DatedOutline, measure_outlines
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import LON_LAT, reproject
from terrablink.imagery.own_features import FieldValue, OwnFeatures, read_own_features
from terrablink.learning.tables import rank_within
from terrablink.progress import Progress, report_part, silent
from terrablink.project.log.journal import Journal
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.objects.source_rows import encode_source_row, read_source_row
from terrablink.project.storage import relocation
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.stored_events import Edit
from terrablink.units import format_count

MAX_FIELD_VALUES = 5_000_000
"""Of all the features of one import. The log holds them, and is in memory."""

_log = logging.getLogger(__name__)

_BATCH = 1000  # features that are measured and stored at a time
_ID_DIGITS = 13
_DEGREE_DECIMALS, _PLANE_DECIMALS = 7, 3
_POINT_RADIUS_M = 5  # about a house
_POINT_RADIUS_PX, _MIN_RADIUS_PX, _MAX_RADIUS_PX = 5, 1.5, 50  # the first where a pixel's size is not known
_QUARTER_CIRCLE_SIDES = 3


class ImportedIds(list[str | None]):
    """An id for each row of a file, in its order. It is None for one that lies off the imagery or has no geometry."""

    summary: str = ""
    """What was imported, assumed and left out, for the user."""


def import_into(
    project: Path,
    analyst: str,
    path: Path,
    layer: str | None = None,
    site: str | None = None,
    progress: Progress = silent,
) -> ImportedIds:
    """`import_features` through a connection of its own, so that any thread or process may call it."""
    with closing(Journal(project, analyst)) as journal:
        return import_features(journal, path, layer, site, progress)


def import_features(
    journal: Journal, path: Path, layer: str | None, site: str | None, progress: Progress
) -> ImportedIds:
    """Make a cue of each feature, as one undoable event. One that is there already takes the file's fields.

    All that have no grade yet are measured, so importing again after new dates ranks them by those too.
    """
    journal.refresh()
    detections = journal.detections if site is None else {site: journal.get_detection(site)}
    if not (detections := {name: one for name, one in detections.items() if one.score_maps}):
        raise Error("Features are ranked by how they changed, and this imagery has no two clear dates. Add a date.")
    progress("Reading the features", 0)
    features = read_own_features(path, {name: one.survey.grid for name, one in detections.items()}, layer)
    placements = _place(features, detections)
    ids = _name(features, placements)
    if len(ids) * len(features.fields) > MAX_FIELD_VALUES:
        raise Error(
            f"{features.name} has {len(features.fields):,} fields for each of {len(ids):,} features, which is past the "
            f"limit of {MAX_FIELD_VALUES:,} values. Keep the fields that you need."
        )
    new = {one for one in ids.values() if not read_source_row(journal, one)}

    def edits() -> list[Edit]:
        sources = {}
        for detection, positions, shapes, _ in placements:
            for position, shape in zip(positions.tolist(), shapes, strict=True):
                one, crs = ids[position], detection.survey.grid.crs
                if one not in sources:
                    sources[one] = encode_source_row(journal, one, features.rows[position], shape, crs)
        changed = (one for one in dict.fromkeys(ids.values()) if journal.log.value("shown", one) != sources[one])
        return [journal.cue_edit("shown", one, sources[one]) for one in changed]

    try:
        _measure_and_store(journal, placements, ids, progress)
        journal.act("import features", edits)
    except BaseException:
        with suppress(Error):
            _drop_unlisted(journal, new)
        raise
    if len(ids) < features.total:
        _log.warning("Only %d of the %d features of %s are on the imagery.", len(ids), features.total, features.name)
    imported = ImportedIds([None] * features.total)
    for position, one in ids.items():
        imported[features.locate_in_file(position)] = one
    imported.summary = _summarise(journal, features, list(ids.values()), len(new))
    return imported


class _Placement(NamedTuple):
    """Some features at one site."""

    detection: Detection
    positions: Array
    """In the file."""
    shapes: Array
    outlines: Array
    """Polygons. Both are in the site's CRS."""


def _place(features: OwnFeatures, detections: Mapping[str, Detection]) -> list[_Placement]:
    """First each feature at the site that holds most of it; then at the next site, in case the first did not see it."""
    at_sites, shares = [], []
    for _, detection in sorted(detections.items()):
        grid = detection.survey.grid
        positions, shapes, shapes_px, _ = features.place(grid)
        outlines = _to_polygons(shapes, shapes_px, detection)
        outlines_px = vectors.to_pixels(outlines, None, grid)
        ground = detection.survey.area_px or shapely.box(*grid.box.bounds)
        share = shapely.area(shapely.intersection(outlines_px, ground)) / shapely.area(outlines_px)
        at_sites.append(_Placement(detection, *(column[share > 0] for column in (positions, shapes, outlines))))
        shares.append(share[share > 0].round(3))
    positions = np.concatenate([placement.positions for placement in at_sites])
    rank = rank_within(np.concatenate(shares), positions)
    ranks = np.split(rank, np.cumsum([len(share) for share in shares])[:-1])
    return [
        _Placement(placement.detection, *(column[own_ranks == choice] for column in placement[1:]))
        for choice in np.unique(rank)
        for placement, own_ranks in zip(at_sites, ranks, strict=True)
        if choice in own_ranks
    ]


def _is_polygonal(shapes: Any) -> Any:
    return np.isin(shapely.get_type_id(shapes), (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON))


def _to_polygons(shapes: Array, shapes_px: Array, detection: Detection) -> Array:
    """A polygon stays as it is. A point or a line stands for the ground around it."""
    grid = detection.survey.grid
    pixel_m = grid.pixel_size if grid.geod else detection.pixel_size_m
    radius_px = np.clip(_POINT_RADIUS_M / pixel_m, _MIN_RADIUS_PX, _MAX_RADIUS_PX) if pixel_m else _POINT_RADIUS_PX
    outlines = shapes.copy()
    for at in np.flatnonzero(~_is_polygonal(shapes)):
        parts = shapely.get_parts(shapes_px[at])
        grown = shapely.buffer(parts, np.where(_is_polygonal(parts), 0, radius_px), quad_segs=_QUARTER_CIRCLE_SIDES)
        outlines[at] = vectors.to_map(shapely.union_all(grown), grid)
    return outlines


def _name(features: OwnFeatures, placements: Sequence[_Placement]) -> dict[int, str]:
    """The ids, by position in the file. Rows of one shape have one id only if their fields are the same too."""
    places: dict[int, bytes] = {}
    for detection, positions, *_ in reversed(placements):
        places |= zip(positions.tolist(), _describe_places(features, positions, detection), strict=True)
    ids = {}
    rows_of_place: dict[bytes, dict[tuple[FieldValue, ...], int]] = defaultdict(dict)
    for position, place in sorted(places.items()):
        rows = rows_of_place[place]
        number = rows.setdefault(tuple(features.rows[position].values()), len(rows))
        ids[position] = "c" + hashlib.sha256(b"%s %d" % (place, number)).hexdigest()[:_ID_DIGITS]
    return ids


def _describe_places(features: OwnFeatures, positions: Array, detection: Detection) -> list[bytes]:
    """The same for a shape in any format and CRS, whichever way its rings run."""
    grid = detection.survey.grid
    crs, decimals = (LON_LAT, _DEGREE_DECIMALS) if grid.on_earth else (grid.crs, _PLANE_DECIMALS)

    def round_off(points: Array) -> Array:
        return (
            np.c_[reproject(points[:, 0], points[:, 1], features.crs or grid.crs, crs)].round(decimals) + 0.0
        )  # which has no -0

    shapes = shapely.normalize(shapely.transform(features.shapes[positions], round_off))
    site = b"" if grid.on_earth else detection.subfolder.encode()
    return [shapely.get_coordinates(shape).tobytes() + site for shape in shapes]


def _measure_and_store(
    journal: Journal, placements: Sequence[_Placement], ids: Mapping[int, str], progress: Progress
) -> None:
    """The cues are stored batch by batch, but none is listed until the log names it."""
    log = journal.log
    settled = {one for one in ids.values() if log.value("label", one) or log.value("outline", one)}
    stored: set[str] = set()
    for number, placement in enumerate(placements):
        own_ids = [ids[position] for position in placement.positions.tolist()]
        wanted = {one: outline for one, outline in zip(own_ids, placement.outlines, strict=True) if one not in settled}
        if not wanted:
            continue
        detection = placement.detection
        relocation.require_imagery(detection.survey)
        measurer = _FootprintMeasurer(detection, journal.store.suspected_clouds(detection.site), journal.path)
        for cues in measurer.measure_in_batches(wanted, report_part(progress, number, len(placements))):
            with journal.transaction():
                journal.refresh()
                journal.require_detection(detection)
                journal.store.replace_objects([cue for cue in cues if cue.score or cue.id not in stored])
            stored |= {cue.id for cue in cues}
            settled |= {cue.id for cue in cues if cue.score}


def _drop_unlisted(journal: Journal, ids: Iterable[str]) -> None:
    """Delete what an import had stored before it was cancelled."""
    with journal.transaction():
        journal.refresh()
        journal.store.replace_objects([], journal.store.locate_cues(set(ids) - journal.log.cues()))
    journal.refresh()


class _FootprintMeasurer(Searcher):
    def measure_in_batches(
        self, outlines: Mapping[str, shapely.Geometry], progress: Progress
    ) -> Iterator[list[StoredCue]]:
        """From outlines in the site's CRS, by their ids. They come tile by tile."""
        ids, shapes = list(outlines), np.array(list(outlines.values()), object)
        shapes_px = shapely.make_valid(vectors.to_pixels(shapes, None, self.detection.survey.grid), method="structure")
        order = np.lexsort((shapely.bounds(shapes_px)[:, :2] // footprint_change.TILE_PX).T)
        batches = np.split(order, range(_BATCH, len(order), _BATCH))
        with self._reading() as dates:
            for number, batch in enumerate(batches):
                report = partial(_report_batch, progress, number / len(batches))
                change = footprint_change.measure_footprints(dates, shapes_px[batch], report)
                dated = [
                    DatedOutline(shapes_px[at], *pair) for at, pair in zip(batch, change.pairs.tolist(), strict=True)
                ]
                cues = self._to_stored(measure_outlines(dates, dated, report, close_up=True), dates, "imported")
                yield [
                    cue._replace(
                        id=ids[at], outline=shapes[at].wkb, score=score, pair_score=score, statistics=row.tobytes()
                    )
                    for cue, at, score, row in zip(cues, batch, change.scores.tolist(), change.statistics, strict=True)
                ]


def _report_batch(progress: Progress, done: float, stage: str, fraction: float) -> None:
    """A batch's own stages are only chances to cancel."""
    progress("Measuring the features", done)


def _summarise(journal: Journal, features: OwnFeatures, ids: Sequence[str], new_count: int) -> str:
    distinct = set(ids)
    shapeless = np.flatnonzero(shapely.is_missing(features.shapes))
    first = f" (the first is feature {features.locate_in_file(shapeless[0]) + 1:,})" if len(shapeless) else ""
    counts = {
        "Imported before": len(distinct) - new_count,
        "Left out, off the imagery": features.total - len(ids) - len(shapeless),
        f"Left out, with no geometry that can be read{first}": len(shapeless),
        "Repeats of another row, counted once": len(ids) - len(distinct),
        "Not seen on two dates, and so last in the queue": sum(not journal.get_cue(one).score for one in distinct),
    }
    lines = [f"{what}: {count:,}." for what, count in counts.items() if count]
    return "\n".join([f"Imported {format_count(new_count, 'feature')} from {features.name}.", *lines, *features.notes])
