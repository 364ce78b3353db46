"""A segmenting model's outlines as the log stores them, in the field "segments", and their places on a site's grid.

One edit holds what one run made of one group at one site, and its value is the group.
"""

import base64
import hashlib
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import shapely

from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.mapping.objects.records import NO_SEGMENTS, Segment, Segmentation, list_shapes
from terrablink.project.log.event_log import Log
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import Journal
from terrablink.project.maps import training_log
from terrablink.project.storage.stored_events import Edit

PackedOutlines = dict[str, str]
"""By the id of the first acquisition that shows their change: a collection in WKB, deflated and then in base 64."""


class SegmentRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """The detail of an edit. Its outlines are those of `Segmentation`, in map coordinates."""

    model: str
    weights: str
    """The model's digest."""
    crs: str | None
    outlined: PackedOutlines
    examined: PackedOutlines
    kept: PackedOutlines


class LoggedRun(NamedTuple):
    """An edit that holds."""

    key: str
    site: str
    group: int


class SiteSegments(NamedTuple):
    segments: Segmentation = NO_SEGMENTS
    digest: str = ""
    """It is the same in every copy of the project that has the same runs."""


def make_edits(
    site: str, survey: Survey, groups: Sequence[Group], model: tuple[str, str], segments: Segmentation
) -> Iterator[Edit]:
    """One for each of the mapped `groups` that a run has examined. `model` is a name and a digest."""
    parts = segments.outlined, segments.examined, segments.kept
    for number in sorted(segments.groups):
        packed = (_pack([one for one in part if one.group == number], survey) for part in parts)
        detail = msgspec.json.encode(SegmentRecord(*model, survey.grid.crs, *packed)).decode()
        yield Edit("segments", uuid.uuid4().hex, groups[number - 1].key, detail=detail, site=site)


def list_runs(journal: Journal, groups: Sequence[Group]) -> list[LoggedRun]:
    """Oldest first, without those of groups that have since been deleted or ignored."""
    log, numbers = journal.log, {group.key: number for number, group in enumerate(groups, 1)}
    values = dict(training_log.read_values(log, "segments"))
    events = {entry.event.id: entry.event for key in values for entry in log.entries("segments", key)}
    sites = {edit.key: edit.site for event in events.values() for edit in event.edits}
    runs = []
    for key, value in values.items():
        number = numbers.get(journal.groups.with_key(str(value)).key)
        if number and sites[key] in journal.detections:
            runs.append(LoggedRun(key, sites[key], number))
    return runs


def read_record(log: Log, run: LoggedRun) -> SegmentRecord:
    record: SegmentRecord = training_log.read_detail(log, "segments", run.key, SegmentRecord)
    return record


class SegmentReader:
    """A site's segments are placed again only when its runs, its grid or its dates change."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._placed: dict[str, tuple[object, SiteSegments]] = {}

    def read(self, groups: Sequence[Group]) -> Mapping[str, SiteSegments]:
        """By site, for those that have any."""
        by_site = defaultdict(list)
        for run in list_runs(self._journal, groups):
            by_site[run.site].append(run)
        earlier, self._placed = self._placed, {}
        for site, runs in by_site.items():
            survey = self._journal.detections[site].survey
            basis = runs, survey.grid, survey.index_of
            is_same = site in earlier and earlier[site][0] == basis
            self._placed[site] = earlier[site] if is_same else (basis, place_runs(self._journal.log, runs, survey))
        return {site: placed for site, (_, placed) in self._placed.items()}


def place_runs(log: Log, runs: Sequence[LoggedRun], survey: Survey) -> SiteSegments:
    outlined, examined, kept, digest = [], [], [], hashlib.sha256()
    for run in runs:
        record = read_record(log, run)
        outlined += _unpack(record.outlined, run.group, record.crs, survey)
        examined += _unpack(record.examined, run.group, record.crs, survey)
        kept += _unpack(record.kept, run.group, record.crs, survey)
        digest.update(msgspec.json.encode([run.group, record]))
    return SiteSegments(Segmentation(tuple(outlined), tuple(examined), tuple(kept)), digest.hexdigest())


def _pack(segments: Sequence[Segment], survey: Survey) -> PackedOutlines:
    packed = {}
    for first in sorted({one.first for one in segments}):
        shapes = vectors.to_map(list_shapes(one for one in segments if one.first == first), survey.grid)
        wkb = shapely.to_wkb(shapely.geometrycollections(shapes), byte_order=1)
        packed[survey.acquisitions[first].id] = base64.b64encode(zlib.compress(wkb)).decode()
    return packed


def _unpack(packed: PackedOutlines, group: int, crs: str | None, survey: Survey) -> list[Segment]:
    """Without those of a date that the site no longer has, and those that have no place on its grid."""
    segments = []
    for acquisition_id in (one for one in packed if one in survey.index_of):
        try:
            collection = shapely.from_wkb(zlib.decompress(base64.b64decode(packed[acquisition_id])))
        except (ValueError, zlib.error, shapely.errors.GEOSException) as error:
            raise Error(f"The project's log is damaged ({error}). Restore it from a copy.") from error
        shapes_px = vectors.to_pixels(shapely.get_parts(collection), crs, survey.grid)
        shapes_px = shapes_px[np.isfinite(shapely.bounds(shapes_px)).all(axis=1)]
        shapes_px = shapely.make_valid(shapes_px, method="structure", keep_collapsed=False)
        segments += [Segment(group, survey.index_of[acquisition_id], one) for one in shapes_px if one.area]
    return segments
