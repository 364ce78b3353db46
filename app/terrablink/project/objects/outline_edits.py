"""Editing outlines: reshaping, squaring, splitting, joining and deleting. Each is one undoable event.

An edit confirms a proposed object, in the group that proposed it. Shapes are in the site's CRS.
"""

from collections.abc import Sequence

import shapely
from shapely import ops

from terrablink.change.cue_evidence import DatedOutline
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.mapping.objects.squaring import square_outline
from terrablink.project.log.journal import Journal
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.log.outlines import encode_outline
from terrablink.project.storage import cue_matching, relocation
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.stored_events import Edit

MAX_VERTICES = 100_000

_MIN_PART_PX = 0.5
_JOINED_GAP_PX = 1.0  # parts that lie within twice this become one polygon


def reshape(journal: Journal, cue_id: str, outline: shapely.Geometry) -> None:
    journal.act("reshape", lambda: _reshape_edits(journal, _get_placed_cue(journal, cue_id), outline))


def square(journal: Journal, ids: Sequence[str]) -> None:
    def make_edits() -> list[Edit]:
        edits = []
        for cue in (_get_placed_cue(journal, one) for one in ids):
            squared_px = square_outline(_read_outline_px(journal, cue))
            edits += _reshape_edits(journal, cue, vectors.to_map(squared_px, _get_grid(journal, cue)))
        return edits

    journal.act("square", make_edits)


def split(journal: Journal, cue_id: str, line: shapely.Geometry) -> list[str]:
    """The new parts are measured, so the site's imagery must be at hand."""
    journal.refresh()
    cue = _get_placed_cue(journal, cue_id)
    kept, *others = _cut(journal.read_outlines([cue.id])[0], line, _get_grid(journal, cue))
    parts = _measure_parts(journal, cue, others)

    def make_edits() -> list[Edit]:
        edits = _reshape_edits(journal, cue, kept)
        group_key = _find_group_key(journal, cue)
        for part in parts:
            edits.append(journal.cue_edit("shown", part.id, True))
            edits += [journal.cue_edit("label", part.id, group_key)] if group_key else []
        return edits

    journal.act("split", make_edits, parts)
    return [cue.id, *(part.id for part in parts)]


def join(journal: Journal, ids: Sequence[str]) -> str:
    if len(ids) < 2:
        raise Error("Joining takes two objects or more. Select the others too.")

    def make_edits() -> list[Edit]:
        kept, *others = cues = [_get_placed_cue(journal, one) for one in ids]
        if len({cue.site for cue in cues}) > 1:
            raise Error("These objects lie at different sites. Join those of one site.")
        parts_px = shapely.union_all([_read_outline_px(journal, cue) for cue in cues])
        closed_px = parts_px.buffer(_JOINED_GAP_PX, join_style="mitre").buffer(-_JOINED_GAP_PX, join_style="mitre")
        joined_px = parts_px if isinstance(parts_px, shapely.Polygon) else parts_px | closed_px
        edits = _reshape_edits(journal, kept, vectors.to_map(joined_px.simplify(1e-6), _get_grid(journal, kept)))
        return edits + _removal_edits(journal, others)

    journal.act("join", make_edits)
    return journal.get_cue(ids[0]).id


def remove(journal: Journal, ids: Sequence[str]) -> None:
    journal.act("remove", lambda: _removal_edits(journal, [_get_placed_cue(journal, one) for one in ids]))


# Edits


def _reshape_edits(journal: Journal, cue: StoredCue, outline: shapely.Geometry) -> list[Edit]:
    grid = _get_grid(journal, cue)
    edits = [encode_outline(journal.cue_edit("outline", cue.id, None), _check_outline(outline, grid), grid.crs)]
    if not journal.log.value("label", cue.id) and (group_key := _find_group_key(journal, cue)):
        edits += journal.label_edits([cue.id], journal.groups.with_key(group_key).name, None)
    return edits


def _removal_edits(journal: Journal, cues: Sequence[StoredCue]) -> list[Edit]:
    present = [cue for cue in cues if not journal.log.value("removed", cue.id)]
    return [
        *(journal.cue_edit("removed", cue.id, True) for cue in present),
        *(journal.cue_edit("label", cue.id, None) for cue in cues if journal.log.value("label", cue.id)),
    ]


def _find_group_key(journal: Journal, cue: StoredCue) -> str | None:
    """Of the group that a cue is in, or else of the one that proposes it."""
    group = journal.groups.of_cue(cue.id) or (journal.groups.with_key(cue.proposed_as) if cue.proposed_as else None)
    return group.key if group in journal.groups.all and group else None


# Shapes


def _get_placed_cue(journal: Journal, cue_id: str) -> StoredCue:
    if (cue := journal.get_cue(cue_id)).origin == "example":
        raise Error("That cue is an example from another project, and has no outline here. Choose another.")
    return cue


def _get_grid(journal: Journal, cue: StoredCue) -> Grid:
    return journal.detections[cue.site].survey.grid


def _read_outline_px(journal: Journal, cue: StoredCue) -> shapely.Geometry:
    return vectors.to_pixels(journal.read_outlines([cue.id])[0], None, _get_grid(journal, cue))


def _check_outline(outline: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """A valid one stays exactly as it is."""
    if shapely.is_geometry(outline) and shapely.get_num_coordinates(outline) > MAX_VERTICES:
        raise Error(f"That outline is past the limit of {MAX_VERTICES:,} vertices. Simplify it.")
    return vectors.check_polygon(outline, grid)


def _cut(outline: shapely.Geometry, line: shapely.Geometry, grid: Grid) -> list[shapely.Geometry]:
    """The parts, largest first."""
    if not isinstance(line, shapely.LineString):
        raise Error("An object is split along a line. Give one of two points or more.")
    parts = sorted(ops.split(outline, line).geoms, key=lambda part: -part.area)
    parts = [part for part in parts if vectors.to_pixels(part, None, grid).area >= _MIN_PART_PX]
    if len(parts) < 2:
        raise Error("That line does not cut the object in two. Draw it right across, from outside to outside.")
    return parts


def _measure_parts(journal: Journal, cue: StoredCue, parts: Sequence[shapely.Geometry]) -> list[StoredCue]:
    """New cues with these outlines and the dates of the one that they were cut from."""
    detection = journal.detections[cue.site]
    survey = detection.survey
    relocation.require_imagery(survey)
    first, last = cue.first_dates(survey.index_of)
    ended = cue.lasted is not None and not cue.lasted
    dates = first - 1, first if ended else last, last if ended else None
    outlines = [
        DatedOutline(vectors.to_pixels(_check_outline(part, survey.grid), None, survey.grid), *dates) for part in parts
    ]
    measured = Searcher(detection, journal.store.suspected_clouds(cue.site), journal.path).measure(outlines, "marked")
    ids = cue_matching.choose_free_ids(journal.store, (one.id for one in measured))
    return [one._replace(id=ids[one.id], outline=part.wkb) for one, part in zip(measured, parts, strict=True)]
