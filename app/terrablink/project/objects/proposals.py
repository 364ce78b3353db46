"""The maps' objects under lasting ids.

An object that an analyst has confirmed is a finding, and has its cue's id. One that a map only proposes is stored as a
cue too, outside the queue, so that it can be looked at, labelled and reshaped like any other. When the map changes, a
proposal takes the id of the stored one whose place it takes.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import shapely

from terrablink.change.cue_evidence import DatedOutline, make_blank_cues
from terrablink.change.series.dating import STILL
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.objects.records import TracedObject
from terrablink.progress import Progress, report_part, silent
from terrablink.project.log.journal import Journal
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.mosaic import walk_sites
from terrablink.project.storage import coordinates, cue_matching
from terrablink.project.storage.database import is_read_only_error
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.stored_events import Edit

_SAME_OUTLINE_PX = 1e-3


@dataclass(frozen=True)
class MapObject:
    """One countable thing of a group."""

    id: str
    """It serves wherever a cue's id does."""
    site: str
    group: str
    outline: shapely.Polygon | shapely.MultiPolygon
    """In its site's CRS."""
    area_px: float
    area_m2: float | None
    first_present: datetime | None
    last_present: datetime | None
    """The first and last dates that show it. The last is None while it is still there, and both are without dates."""
    first_acquisition: str
    """The id of the acquisition that first shows it."""
    confirmed: bool
    origin: str
    """That of its cue."""
    edited: bool
    """Whether an analyst has reshaped it."""


class BackgroundJournal:
    """A project's journal for other threads. It is kept between their tasks, since a long log is slow to read."""

    def __init__(self, project: Path, analyst: str) -> None:
        self._project, self.analyst = project, analyst
        self._lock, self._is_closed = threading.Lock(), False
        self._idle: Journal | None = None

    @contextmanager
    def borrow(self) -> Iterator[Journal]:
        """One that is up to date, and that no other thread has."""
        with self._lock:
            journal, self._idle = self._idle, None
        journal = journal or Journal(self._project, self.analyst)
        try:
            journal.analyst = self.analyst
            journal.refresh()
            yield journal
        finally:
            with self._lock:
                if self._is_closed or self._idle:
                    journal.close()
                else:
                    self._idle = journal

    def close(self) -> None:
        """One that is in use is closed when it comes back."""
        with self._lock:
            self._is_closed = True
            if self._idle:
                self._idle.close()
                self._idle = None


@dataclass(frozen=True)
class ObjectFinder:
    """Lists some groups' objects, site by site, and stores the proposals in place of the earlier ones."""

    journals: BackgroundJournal
    maps: Maps
    groups: tuple[str, ...]
    keep: frozenset[str] = frozenset()
    """The ids of stored proposals that must neither change nor go, such as the one that an analyst is looking at."""
    must_store: bool = True
    """Otherwise a read-only project gives its objects too, though the ids of new proposals then name no cue."""

    def __call__(self, progress: Progress = silent) -> list[MapObject]:
        """Through a connection of its own, so that any thread may call it."""
        with self.journals.borrow() as journal:
            return self.find(journal, progress)

    def find(self, journal: Journal, progress: Progress) -> list[MapObject]:
        maps, found = self.maps, []
        traced = maps.trace_objects(self.groups, progress=report_part(progress, 0, 2))
        for site, site_progress in walk_sites(list(traced), report_part(progress, 1, 2)):
            proposals = _SiteProposals(journal, self, site)
            proposal_ids = iter(proposals.store([one for one in traced[site] if not one.cue_id], site_progress))
            ids = [one.cue_id or next(proposal_ids) for one in traced[site]]
            found += _describe(journal, maps, maps.sites.detections[site], traced[site], ids)
        journal.refresh()
        return found


class _SiteProposals:
    """The stored proposals of one site, which those of some groups are about to replace."""

    def __init__(self, journal: Journal, finder: ObjectFinder, site: str) -> None:
        maps = finder.maps
        self._journal, self._maps, self._keep = journal, maps, finder.keep
        self._must_store = finder.must_store
        self._detection = maps.sites.detections[site]
        self._grid = self._detection.survey.grid
        self._group_keys = {maps.groups[maps.get_number(name) - 1].key for name in finder.groups}

    def store(self, traced: Sequence[TracedObject], progress: Progress) -> list[str]:
        """Give their ids. Only those whose outlines or dates are new are measured."""
        store, site = self._journal.store, self._detection.site
        earlier = [*store.proposals_at(site), *self._read_retired()]
        earlier = [cue for cue in earlier if not _is_decided(self._journal, cue.id)]
        wanted = self._name(self._draft(traced), earlier)
        known = {cue.id: cue for cue in earlier}
        changed = [at for at, cue in enumerate(wanted) if not _is_same(cue, known.get(cue.id), self._grid)]
        stored = [known.get(cue.id, cue) for cue in wanted]
        for at, cue in zip(changed, self._measure([traced[at] for at in changed], progress), strict=True):
            stored[at] = cue
        stored = [
            cue._replace(id=draft.id, origin=draft.origin, proposed_as=draft.proposed_as, score=draft.score)
            for cue, draft in zip(stored, wanted, strict=True)
        ]
        kept = {cue.id for cue in stored}
        gone = [cue for cue in earlier if cue.id not in kept and self._is_replaced(cue)]
        progress("Storing the objects", 1)
        new = [cue for cue in stored if cue != known.get(cue.id)]
        try:
            self._write(*([cue for cue in cues if cue.id not in self._keep] for cues in (new, gone)))
        except Error as error:
            if self._must_store or not is_read_only_error(error):
                raise
        return [cue.id for cue in stored]

    def _read_retired(self) -> list[StoredCue]:
        """Former proposals that have a note or were set aside. They get their places back if the map returns."""
        journal, log = self._journal, self._journal.log
        ids = sorted({one for field in ("note", "later") for one in log.registers[field] if log.value(field, one)})
        cues = journal.store.cues(one for one in ids if not _is_decided(journal, one))
        own = (cue for cue in cues if cue.site == self._detection.site and cue.origin in ("proposed", "segmented"))
        return [cue for cue in own if not cue.proposed_as]

    def _is_replaced(self, cue: StoredCue) -> bool:
        return bool(cue.proposed_as) and self._journal.groups.with_key(cue.proposed_as).key in self._group_keys

    def _draft(self, traced: Sequence[TracedObject]) -> list[StoredCue]:
        """With their places, outlines and dates, but not measured."""
        blanks = make_blank_cues([_date_outline(one) for one in traced], self._detection.survey)
        return [
            cue._replace(
                origin=one.origin, proposed_as=self._maps.groups[one.group - 1].key, score=round(one.confidence, 2)
            )
            for cue, one in zip(coordinates.to_stored_cues(blanks, self._detection, "proposed"), traced, strict=True)
        ]

    def _name(self, drafts: Sequence[StoredCue], earlier: Sequence[StoredCue]) -> list[StoredCue]:
        """Each takes the id of the earlier proposal in its place, or else one that no cue has."""

        def may_pair(draft: StoredCue, stored: StoredCue) -> bool:
            return stored.proposed_as in (draft.proposed_as, "") or self._is_replaced(stored)

        matched = cue_matching.matches(drafts, earlier, self._grid, may_pair)
        unmatched = (cue.id for cue, at in zip(drafts, matched, strict=True) if at is None)
        free_ids = cue_matching.choose_free_ids(self._journal.store, unmatched)
        return [
            cue._replace(id=free_ids[cue.id] if at is None else earlier[at].id)
            for cue, at in zip(drafts, matched, strict=True)
        ]

    def _measure(self, traced: Sequence[TracedObject], progress: Progress) -> list[StoredCue]:
        if not traced:
            return []
        journal = self._journal
        searcher = Searcher(self._detection, journal.store.suspected_clouds(self._detection.site), journal.path)
        return searcher.measure([_date_outline(one) for one in traced], "proposed", progress)

    def _write(self, changed: Sequence[StoredCue], gone: Sequence[StoredCue]) -> None:
        """A verdict that was given meanwhile holds. A cue that the log names stays, though no longer as a proposal."""
        if not (changed or gone):
            return
        journal = self._journal
        with journal.transaction():
            journal.refresh()
            journal.require_detection(self._detection)
            named = journal.log.cues()
            retired = [cue._replace(proposed_as="") for cue in gone if cue.id in named]
            undecided = [cue for cue in (*changed, *retired) if not _is_decided(journal, cue.id)]
            dropped = [cue.id for cue in gone if cue.id not in named]
            journal.store.replace_objects(undecided, dropped)


def confirmation_edits(journal: Journal, ids: Sequence[str]) -> list[Edit]:
    """The edits that label proposals, each in the group that proposes it. Those that no longer wait are passed over."""
    by_group = defaultdict(list)
    journal.hold_cues(ids)
    for cue in (journal.get_cue(one) for one in ids if journal.has_cue(one)):
        if cue.proposed_as and not _is_decided(journal, cue.id):
            by_group[journal.groups.with_key(cue.proposed_as)].append(cue.id)
    groups = (group for group in by_group if group in journal.groups.all)
    return [edit for group in groups for edit in journal.label_edits(by_group[group], group.name, None)]


def _is_decided(journal: Journal, cue_id: str) -> bool:
    return bool(journal.log.value("label", cue_id) or journal.log.value("removed", cue_id))


def _date_outline(traced: TracedObject) -> DatedOutline:
    return DatedOutline(traced.shape_px, traced.before, traced.first, None if traced.last == STILL else traced.last)


def _is_same(draft: StoredCue, stored: StoredCue | None, grid: Grid) -> bool:
    if stored is None:
        return False
    facts = {(cue.origin, cue.before_frame, cue.after_frame, cue.until_frame) for cue in (draft, stored)}
    if len(facts) > 1 or draft.outline == stored.outline:
        return len(facts) == 1
    return bool(shapely.equals_exact(*coordinates.outlines_px([draft, stored], grid), _SAME_OUTLINE_PX))


def _describe(
    journal: Journal, maps: Maps, detection: Detection, traced: Sequence[TracedObject], ids: Sequence[str]
) -> list[MapObject]:
    """A finding has its cue's own outline to the last digit, unless it is trimmed. So has a reshaped proposal."""
    survey = detection.survey
    is_sized = PixelAreas(survey.grid, detection.pixel_size_m).known
    outlines = dict(zip(ids, vectors.to_map([one.shape_px for one in traced], survey.grid), strict=True))
    edited = {cue_id for cue_id in ids if journal.log.value("outline", cue_id)}
    own = [
        cue_id
        for one, cue_id in zip(traced, ids, strict=True)
        if (one.cue_id or cue_id in edited) and not one.is_trimmed
    ]
    outlines |= dict(zip(own, journal.read_outlines(own), strict=True))

    def measure(one: TracedObject, cue_id: str) -> tuple[float, float | None]:
        if cue_id in edited and not one.cue_id:
            return (cue := journal.get_cue(cue_id)).area_px, cue.area_m2
        return one.shape_px.area, one.area_m2 if is_sized else None

    areas = map(measure, traced, ids)
    return [
        MapObject(
            id=cue_id,
            site=detection.site,
            group=maps.groups[one.group - 1].name,
            outline=outlines[cue_id],
            area_px=area_px,
            area_m2=area_m2,
            first_present=survey.acquisitions[one.first].when,
            last_present=None if one.last == STILL else survey.acquisitions[one.last].when,
            first_acquisition=survey.acquisitions[one.first].id,
            confirmed=one.confirmed,
            origin=one.origin,
            edited=cue_id in edited,
        )
        for one, cue_id, (area_px, area_m2) in zip(traced, ids, areas, strict=True)
    ]
