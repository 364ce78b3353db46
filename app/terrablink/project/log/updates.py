"""The log's record of added dates, and of which of them each analyst has reviewed.

An update's key is a digest of its dates, so sites that were seen at the same times share it. An update and its review
are therefore known by their key and their edit's site together.
"""

import hashlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import replace

from terrablink.imagery.acquisitions import Acquisition
from terrablink.project.log.event_log import Log
from terrablink.project.log.journal import Journal
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.stored_events import UPDATE, Edit, EditField, Event
from terrablink.units import Area, choose_unit, format_count

_MIN_GROWTH_RATIO = 1.2  # an outline that is measured again differs by less
_MIN_GROWTH_PX = 4
_KEY_DIGITS = 16
_REVISIONS_MEMO = "revised:{}{}"


class SiteUpdate(NamedTuple):
    """One update of one site."""

    site: str
    key: str


class Addition(msgspec.Struct, frozen=True, omit_defaults=True, rename={"acquisitions": "frames"}):
    """What one update added or changed. It is stored as the detail of the update's event."""

    acquisitions: tuple[str, ...]
    backdated: tuple[str, ...] = ()
    """The ids of the new cues that it dated to earlier acquisitions."""
    grew: dict[str, float] = {}
    """For each reviewed cue that grew, its area in pixels before."""
    faded: tuple[str, ...] = ()
    """The reviewed cues that it showed not to have lasted."""


class RevisedTotal(NamedTuple):
    """A group's total for a year, before an update and after it."""

    group: str
    year: str
    before: Area
    after: Area
    site: str = ""
    """Empty in a project of one site."""

    def __str__(self) -> str:
        before_px, before_m2 = self.before
        after_px, after_m2 = self.after
        gap = Area(abs(after_px - before_px), None if before_m2 is None else abs((after_m2 or 0) - before_m2))
        before, after, by = map(choose_unit(self.before, self.after).format, (self.before, self.after, gap))
        direction = "more" if after_px > before_px else "less"
        subject = ", ".join(filter(None, (self.site, self.group, self.year)))
        return f"{subject}: from {before} to {after} ({by} {direction})"


def store_revised_totals(
    journal: Journal, acquisitions: Sequence[Acquisition], revised: Sequence[RevisedTotal], site: str | None = None
) -> None:
    """Store an update's revised totals. They depend on this copy's training samples, so they stay out of the log."""
    memo = _name_memo(journal, SiteUpdate(journal.get_detection(site).site, _update_key(acquisitions)))
    journal.store.set_memo(memo, msgspec.json.encode(revised) if revised else None)


def read_revised_totals(journal: Journal, updates: Iterable[SiteUpdate]) -> tuple[RevisedTotal, ...]:
    """The revised totals that were stored for these updates."""
    revised: list[RevisedTotal] = []
    for update in updates:
        stored = msgspec.json.decode(journal.store.memo(_name_memo(journal, update)) or b"[]", type=list[RevisedTotal])
        revised += name_revised_site(journal, update.site, stored)
    return tuple(revised)


def name_revised_site(journal: Journal, site: str, revised: Iterable[RevisedTotal]) -> list[RevisedTotal]:
    """Say whose totals they are, if the project has several sites."""
    return [total._replace(site=site if len(journal.detections) > 1 else "") for total in revised]


def _name_memo(journal: Journal, update: SiteUpdate) -> str:
    return _REVISIONS_MEMO.format(update.key, journal.detections[update.site].subfolder)


def summarise_addition(
    acquisitions: Sequence[Acquisition],
    known_ids: Container[str],
    touched: Sequence[StoredCue],
    cues: Sequence[StoredCue],
) -> Addition:
    """Compare the cues before an update (`known_ids`, and `touched` for those in the log) with `cues` after it."""
    acquisition_ids = tuple(acquisition.id for acquisition in acquisitions)
    by_id = {cue.id: cue for cue in cues}
    pairs = [(old, by_id[old.id]) for old in touched]
    backdated = (
        cue.id for cue in cues if cue.seasonal and cue.id not in known_ids and cue.after_frame not in acquisition_ids
    )
    return Addition(
        acquisitions=acquisition_ids,
        backdated=tuple(backdated),
        grew={old.id: old.area_px for old, new in pairs if _has_grown(old.area_px, new.area_px)},
        faded=tuple(old.id for old, new in pairs if _has_faded(new) and not _has_faded(old)),
    )


def _has_grown(before_px: float, after_px: float) -> bool:
    return after_px >= max(_MIN_GROWTH_RATIO * before_px, before_px + _MIN_GROWTH_PX)


def _has_faded(cue: StoredCue) -> bool:
    return cue.lasted is not None and not cue.lasted


def _update_key(acquisitions: Sequence[Acquisition]) -> str:
    """The same in every copy that adds these dates, so that a merge does not make them new again."""
    identity = repr([(acquisition.id, len(acquisition.granules)) for acquisition in acquisitions])
    return hashlib.sha256(identity.encode()).hexdigest()[:_KEY_DIGITS]


def make_update_event(
    log: Log, analyst: str, site: str, acquisitions: Sequence[Acquisition], addition: Addition
) -> Event:
    key = _update_key(acquisitions)
    span = acquisitions[0].title if len(acquisitions) == 1 else f"{acquisitions[0].title} to {acquisitions[-1].title}"
    text = f"Added {format_count(len(acquisitions), 'date')}: {span}"
    return log.new_event(
        analyst, UPDATE, [Edit("update", key, text, detail=msgspec.json.encode(addition).decode(), site=site)]
    )


_unreviewed: WeakKeyDictionary[Log, tuple[object, Mapping[SiteUpdate, Addition]]] = WeakKeyDictionary()
"""The last answer for each log, after the state that it holds for. A journal has a new log whenever a site changes."""


def find_unreviewed(journal: Journal) -> Mapping[SiteUpdate, Addition]:
    """The updates that this analyst has not reviewed, oldest first.

    Those whose dates this copy lacks are omitted. They come with a merged log. The window asks after every label,
    so the log is read again only when an update or a review has come or been undone.
    """
    log = journal.log
    counts = [sum(map(len, log.registers[field].values())) for field in ("update", "reviewed")]
    state = journal.analyst, log.replays, counts
    if log not in _unreviewed or _unreviewed[log][0] != state:
        _unreviewed[log] = state, _read_unreviewed(journal)
    return _unreviewed[log][1]


def _read_unreviewed(journal: Journal) -> dict[SiteUpdate, Addition]:
    log = journal.log
    waiting: list[tuple[Event, Edit]] = []
    for key in log.registers["update"]:
        reviewed = {edit.site for _, edit in _list_edits(log, "reviewed", f"{key} {journal.analyst}")}
        waiting += [(event, edit) for event, edit in _list_edits(log, "update", key) if edit.site not in reviewed]
    unreviewed = {}
    for _, edit in sorted(waiting, key=lambda pair: pair[0].time):
        addition, detection = _decode_addition(edit.detail), journal.detections.get(edit.site)
        if detection and not detection.survey.index_of.keys().isdisjoint(addition.acquisitions):
            unreviewed[SiteUpdate(edit.site, edit.key)] = addition
    return unreviewed


def _list_edits(log: Log, field: EditField, key: str) -> Iterator[tuple[Event, Edit]]:
    """The edits that a register holds. One event may have one for each site."""
    for event in {entry.event.id: entry.event for entry in log.entries(field, key)}.values():
        yield from ((event, edit) for edit in event.edits if edit.key == key and edit.field == field)


def _decode_addition(detail: str) -> Addition:
    return msgspec.json.decode(detail, type=Addition)


def rename_cues(detail: str, rename: Callable[[str], str]) -> str:
    """The detail of an update's edit, with other ids for the cues that it names."""
    addition = _decode_addition(detail)
    renamed = Addition(
        acquisitions=addition.acquisitions,
        backdated=tuple(map(rename, addition.backdated)),
        grew={rename(cue_id): area_px for cue_id, area_px in addition.grew.items()},
        faded=tuple(map(rename, addition.faded)),
    )
    return msgspec.json.encode(renamed).decode()


def review_edits(log: Log, analyst: str, updates: Iterable[SiteUpdate]) -> list[Edit]:
    """They replace nothing, since the same register holds other sites' reviews."""
    edits = ((log.edit("reviewed", f"{update.key} {analyst}", True), update.site) for update in updates)
    return [replace(edit, replaces=(), site=site) for edit, site in edits]
