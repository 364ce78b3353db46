"""Editing outlines: reshaping, squaring, splitting, joining and deleting. Each is one undoable event.

An edit confirms a proposed object, in the group that proposed it. Shapes are in the site's CRS.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import shapely

from terrablink.change.cue_evidence import DatedOutline
from terrablink.change.series.dating import STILL
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.mapping.objects.squaring import square_outline
from terrablink.progress import Progress, silent
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.log.outlines import encode_outline
from terrablink.project.objects.outline_shapes import cut_outline, join_outlines
from terrablink.project.storage import cue_matching, relocation
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.stored_events import Edit

MAX_VERTICES = 100_000


def reshape(journal: Journal, cue_id: str, outline: shapely.Geometry) -> None:
    def make_edits() -> list[Edit]:
        cue = _get_present_cue(journal, cue_id)
        return _reshape_edits(journal, cue, outline, _find_group(journal, cue))

    journal.act("reshape", make_edits)


def square(journal: Journal, ids: Sequence[str]) -> None:
    def make_edits() -> list[Edit]:
        cues, edits = _get_present_cues(journal, ids), []
        for cue, outline in zip(cues, journal.read_outlines(cue.id for cue in cues), strict=True):
            grid = _get_grid(journal, cue)
            squared = vectors.to_map(square_outline(vectors.to_pixels(outline, None, grid)), grid)
            edits += _reshape_edits(journal, cue, squared, _find_group(journal, cue))
        return edits

    journal.act("square", make_edits)


def join(journal: Journal, ids: Sequence[str]) -> str:
    """The first keeps its id, dates and fields. The group is that of the first that has one."""

    def make_edits() -> list[Edit]:
        if len(cues := _get_present_cues(journal, ids)) < 2:
            raise Error("Joining takes two objects or more. Select the others too.")
        if len({cue.site for cue in cues}) > 1:
            raise Error("These objects lie at different sites. Join those of one site.")
        kept, *others = cues
        joined = join_outlines(list(journal.read_outlines(cue.id for cue in cues)), _get_grid(journal, kept))
        group = next(filter(None, (_find_group(journal, cue) for cue in cues)), None)
        return _reshape_edits(journal, kept, joined, group) + _removal_edits(journal, others)

    journal.act("join", make_edits)
    return journal.get_cue(ids[0]).id


def remove(journal: Journal, ids: Sequence[str]) -> None:
    journal.act("remove", lambda: _removal_edits(journal, [_get_placed_cue(journal, one) for one in ids]))


# Splitting


class Split(NamedTuple):
    """An outline that has been cut, and the cues of its new parts."""

    detection: Detection
    cue_id: str
    whole: shapely.Geometry
    kept: shapely.Geometry
    parts: list[StoredCue]


@dataclass(frozen=True)
class Splitter:
    """Cuts an outline and measures its new parts. It only reads imagery, so any thread may call it."""

    searcher: Searcher
    cue: StoredCue
    outline: shapely.Geometry
    line: shapely.Geometry

    @classmethod
    def prepare(cls, journal: Journal, cue_id: str, line: shapely.Geometry) -> "Splitter":
        cue = _get_present_cue(journal, cue_id)
        searcher = Searcher(journal.detections[cue.site], journal.store.suspected_clouds(cue.site), journal.path)
        return cls(searcher, cue, journal.read_outlines([cue.id])[0], line)

    def __call__(self, progress: Progress = silent) -> Split:
        cue, detection = self.cue, self.searcher.detection
        survey = detection.survey
        kept, *others = cut_outline(self.outline, self.line, survey.grid)
        if not all(map(shapely.box(*survey.grid.box.bounds).intersects, self._to_pixels([kept, *others]))):
            raise Error("One piece would lie wholly off the imagery. Drag the outline's corners there instead.")
        relocation.require_imagery(survey)
        (first, whole_by), last = cue.first_dates(survey.index_of), cue.last_date(survey.index_of)
        dates = first - 1, whole_by, None if last == STILL else last
        outlines = [DatedOutline(part_px, *dates) for part_px in self._to_pixels(others)]
        measured = self.searcher.measure(outlines, "imported" if cue.origin == "imported" else "marked", progress)
        inherited = {name: getattr(cue, name) for name in ("score", "pair_score", "statistics")}
        parts = [one._replace(outline=part.wkb, **inherited) for one, part in zip(measured, others, strict=True)]
        return Split(detection, cue.id, self.outline, kept, parts)

    def _to_pixels(self, shapes: Sequence[shapely.Geometry]) -> list[shapely.Geometry]:
        return [vectors.to_pixels(shape, None, self.searcher.detection.survey.grid) for shape in shapes]


def store_split(journal: Journal, split: Split) -> list[str]:
    """The parts get the group of the whole, and the fields of an imported one."""
    free_ids = cue_matching.choose_free_ids(journal.store, (part.id for part in split.parts))
    parts = [part._replace(id=free_ids[part.id]) for part in split.parts]

    def make_edits() -> list[Edit]:
        journal.require_detection(split.detection)
        cue = _get_present_cue(journal, split.cue_id)
        if journal.read_outlines([cue.id])[0] != split.whole:
            raise Error("That outline has changed meanwhile. Draw the line again.")
        group = _find_group(journal, cue)
        edits = _reshape_edits(journal, cue, split.kept, group)
        for part in parts:
            edits.append(journal.cue_edit("shown", part.id, journal.log.value("shown", cue.id) or True))
            edits += _reshape_edits(journal, part, shapely.from_wkb(part.outline), group)
        return edits

    journal.act("split", make_edits, parts)
    return [split.cue_id, *(part.id for part in parts)]


def split(journal: Journal, cue_id: str, line: shapely.Geometry) -> list[str]:
    journal.refresh()
    return store_split(journal, Splitter.prepare(journal, cue_id, line)())


# Edits


def _reshape_edits(journal: Journal, cue: StoredCue, outline: shapely.Geometry, group: Group | None) -> list[Edit]:
    """A valid outline is kept exactly as it is. A cue that has no label is put in `group`."""
    if shapely.is_geometry(outline) and shapely.get_num_coordinates(outline) > MAX_VERTICES:
        raise Error(f"That outline is past the limit of {MAX_VERTICES:,} vertices. Simplify it.")
    grid = _get_grid(journal, cue)
    edit = encode_outline(journal.cue_edit("outline", cue.id, None), vectors.check_polygon(outline, grid), grid.crs)
    is_known = [entry.value for entry in journal.log.entries("outline", cue.id)] == [edit.value]
    edits = [] if is_known else [edit]
    if group and not journal.log.value("label", cue.id):
        edits += journal.label_edits([cue.id], group.name, None)
    return edits


def _removal_edits(journal: Journal, cues: Sequence[StoredCue]) -> list[Edit]:
    log = journal.log
    return [
        *(journal.cue_edit("removed", cue.id, True) for cue in cues if not log.value("removed", cue.id)),
        *(journal.cue_edit("label", cue.id, None) for cue in cues if log.value("label", cue.id)),
    ]


def _find_group(journal: Journal, cue: StoredCue) -> Group | None:
    """The one that a cue is in, or else the one that proposes it."""
    group = journal.groups.of_cue(cue.id) or (journal.groups.with_key(cue.proposed_as) if cue.proposed_as else None)
    return group if group in journal.groups.all else None


def _get_placed_cue(journal: Journal, cue_id: str) -> StoredCue:
    if (cue := journal.get_cue(cue_id)).origin == "example":
        raise Error("That cue is an example from another project, and has no outline here. Choose another.")
    return cue


def _get_present_cue(journal: Journal, cue_id: str) -> StoredCue:
    cue = _get_placed_cue(journal, cue_id)
    if journal.log.value("removed", cue.id) and not journal.log.value("label", cue.id):
        raise Error("That object has been deleted, or joined to another. Undo that, or label it, to have it back.")
    return cue


def _get_present_cues(journal: Journal, ids: Sequence[str]) -> list[StoredCue]:
    """Each once, though it be given by two of its ids."""
    return list({cue.id: cue for cue in (_get_present_cue(journal, one) for one in ids)}.values())


def _get_grid(journal: Journal, cue: StoredCue) -> Grid:
    return journal.detections[cue.site].survey.grid
