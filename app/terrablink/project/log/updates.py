"""The log's record of added dates, and of which of them each analyst has reviewed."""

import hashlib
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import msgspec

from terrablink.imagery.acquisitions import Acquisition
from terrablink.project.log.event_log import Log
from terrablink.project.log.journal import Journal
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.stored_events import UPDATE, Edit, Event
from terrablink.units import Area, choose_unit, format_count

_MIN_GROWTH_RATIO = 1.2  # an outline that is measured again differs by less
_MIN_GROWTH_PX = 4
_KEY_DIGITS = 16
_REVISIONS_MEMO = "revised:{}"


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

    def __str__(self) -> str:
        before_px, before_m2 = self.before
        after_px, after_m2 = self.after
        gap = Area(abs(after_px - before_px), None if before_m2 is None else abs((after_m2 or 0) - before_m2))
        before, after, by = map(choose_unit(self.before, self.after).format, (self.before, self.after, gap))
        direction = "more" if after_px > before_px else "less"
        return f"{self.group}, {self.year}: from {before} to {after} ({by} {direction})"


def store_revised_totals(
    journal: Journal, acquisitions: Sequence[Acquisition], revised: Sequence[RevisedTotal]
) -> None:
    """Store an update's revised totals. They depend on this copy's training samples, so they stay out of the log."""
    key = _REVISIONS_MEMO.format(_update_key(acquisitions))
    journal.store.set_memo(key, msgspec.json.encode(revised) if revised else None)


def read_revised_totals(journal: Journal, keys: Iterable[str]) -> tuple[RevisedTotal, ...]:
    """The revised totals that were stored for the updates with these keys."""
    kept = filter(None, (journal.store.memo(_REVISIONS_MEMO.format(key)) for key in keys))
    return tuple(one for memo in kept for one in msgspec.json.decode(memo, type=list[RevisedTotal]))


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


def find_unreviewed(journal: Journal) -> dict[str, Addition]:
    """The updates that this analyst has not reviewed, by key, oldest first.

    Those whose dates this copy lacks are omitted. They come with a merged log.
    """
    log = journal.log
    acquisition_ids = {acquisition.id for acquisition in journal.get_detection().survey.acquisitions}
    additions = {
        key: msgspec.json.decode(entries[-1].event.edits[0].detail, type=Addition)
        for key, entries in log.registers["update"].items()
        if not log.value("reviewed", f"{key} {journal.analyst}")
    }
    return {key: addition for key, addition in additions.items() if acquisition_ids.intersection(addition.acquisitions)}


def review_edits(log: Log, analyst: str, keys: Iterable[str]) -> list[Edit]:
    return [log.edit("reviewed", f"{key} {analyst}", True) for key in keys]
