"""A project's state in memory, kept up to date with its database, and the storing of each action as an event."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.change.cues.chips import CHIP_PX
from terrablink.errors import Error
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project.log import irreversible_steps
from terrablink.project.log.cue_labels import CueLabels
from terrablink.project.log.event_log import Log, Register
from terrablink.project.log.groups import Groups
from terrablink.project.log.outlines import apply_edited_outlines
from terrablink.project.storage import folder, relocation, repeated_cues
from terrablink.project.storage.cue_table import CueTable, fill_in_area, refuse_id
from terrablink.project.storage.database import Mode
from terrablink.project.storage.heads import PARAMS, HeadReader
from terrablink.project.storage.records import Detection, StoredCue, group_by_bands
from terrablink.project.storage.store import Store
from terrablink.project.storage.stored_events import (
    CLOUD_BROUGHT_BACK,
    CUE_FIELDS,
    CueField,
    Edit,
    EditValue,
    Event,
    MapField,
)

MAX_NOTE_LETTERS = 20_000

_UNREAD = -1
_TAUGHT_FIELDS: tuple[MapField, ...] = ("lesson", "segments")
_CLEARED_BY_A_LABEL: tuple[CueField, ...] = ("later", "removed")


class Journal:
    """The sites, cue table, log and labels of an open project. Every undoable change goes through `act`.

    The table has each site's head, every cue that the log names, all the cues of the one site that is held, and
    the cues and proposals that have been asked for. An action reads only the rows and the registers that it changes.
    """

    def __init__(
        self, path: Path, analyst: str, mode: Mode = "change", only_events: Container[str] | None = None
    ) -> None:
        """With `only_events`, which are ids, it shows today's sites under an earlier log, and is not for acting."""
        self.path, self.analyst, self._only_events = path, analyst, only_events
        self.store = Store(path / folder.DATABASE, mode)
        self._forget()
        self._held_site: str | None = None
        self.version = 0
        """Rises with everything that `refresh` reads."""
        self._log_row = self._objects_revision = 0
        try:
            self.refresh()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.store.close()

    @property
    def groups(self) -> Groups:
        return self.cue_labels.groups

    def _forget(self) -> None:
        """Make the next refresh read everything."""
        self.revision = _UNREAD
        self._heads = HeadReader(self.store)

    def refresh(self) -> bool:
        """Read what has been stored since the last call. True if there was anything."""
        return self._update(new_table=False)

    def hold(self, site: str) -> None:
        """Have all of a site's cues in the table, in place of the site that was held before. Rows may change."""
        if self.get_detection(site).site not in self.table.whole_sites:
            self._held_site = site
            self._update(new_table=True)

    def hold_cues(self, ids: Iterable[str]) -> None:
        """Have those of these cues that there are in the table. No row changes."""
        if missing := [self.table.own_id(one) for one in ids if one not in self.table]:
            self._follow(self._put(missing))

    def hold_proposals(self, sites: Collection[str]) -> None:
        """Have all the proposals of some sites in the table. Rows may change, if it holds too many others."""
        unnamed_rows = len(self.table) - self.table.head_rows - len(self.log.cues())
        if unnamed_rows > self._count_needed(sites) + PARAMS.proposals:
            self._update(new_table=True)
        for site in sites:
            if site not in self.table.proposal_sites:
                self.hold_cues(self.store.list_proposal_ids(site))
                self.table.proposal_sites.add(site)

    def _count_needed(self, sites: Collection[str]) -> int:
        """The most rows that a new table would have, besides those of the heads and the log."""
        held_cues = self.cue_counts.get(self._held_site or "", 0)
        return held_cues + sum(count for site, _, count in self.proposal_counts if site in sites)

    def _update(self, *, new_table: bool) -> bool:
        try:
            with self.store.transaction(write=False):
                if revised := self.store.revision != self.revision:
                    self._reload()
                events = self._read_events()
                named = {edit.key for event in events for edit in event.edits if edit.field in CUE_FIELDS}
                outgrown = bool(named) and self._heads.note_named(named - self.log.cues())
                registers = self.log.extend(events)
                known_objects, self._objects_revision = self._objects_revision, self.store.objects_revision
                if objects_changed := revised or known_objects != self._objects_revision:
                    self.proposal_counts = self.store.count_proposals()
                    """How many are stored, whatever has become of them: as site, group key and count."""
                is_changed = bool(events or objects_changed)
                if new_table := new_table or revised or outgrown:
                    self._start_table()
                elif is_changed:
                    missing = [one for one in named if one not in self.table]
                    self._follow([*registers, *self._put([*missing, *self._list_stale(known_objects)])])
        except BaseException:
            self._forget()
            raise
        self.version += is_changed
        return is_changed or new_table

    def _read_events(self) -> list[Event]:
        events, self._log_row = self.store.events(self._log_row)
        if self._only_events is not None:
            events = [event for event in events if event.id in self._only_events]
        return [self._resolve_aliases(event) for event in events] if self._aliases else events

    def _list_stale(self, objects_revision: int) -> list[str]:
        """The objects that have been stored or deleted since then, if the table has them or should."""
        changed = self.store.list_changed_objects(objects_revision)
        return [one for one, site in changed if one in self.table or site in self.table.proposal_sites]

    def _start_table(self) -> None:
        self.table: CueTable = self._heads.read_table(self.detections, self._aliases, self._held_site)
        self._put([one for one in self.log.cues() if one not in self.table])
        self._reshape(self.log.registers["outline"])
        self.cue_labels: CueLabels = CueLabels(self.table, self.log)

    def _put(self, ids: Sequence[str]) -> list[Register]:
        """Read cues into the table, and drop those that are no longer stored. Gives the outlines to apply again."""
        found = [cue for cue in self.store.find_bare_cues(ids) if cue.site in self.detections] if ids else []
        self.table.put(found)
        self.table.drop(one for one in set(ids).difference(cue.id for cue in found) if one in self.table)
        return [("outline", cue.id) for cue in found if self.log.value("outline", cue.id)]

    def _follow(self, registers: Sequence[Register]) -> None:
        self._reshape(key for field, key in registers if field == "outline")
        self.cue_labels.follow(registers)

    def _reshape(self, ids: Iterable[str]) -> None:
        """Give some cues of the table the outlines that the log has for them, or else their own."""
        table = self.table
        rows = np.unique([table.row_of(one) for one in ids if one in table]).astype(int)
        for site in set(table.site[rows]):
            own = rows[table.site[rows] == site]
            cues = [table.get_measured(row) for row in own.tolist()]
            table.reshape(own, apply_edited_outlines(self.log, cues, self.detections[site]))

    def _reload(self) -> None:
        """Read the sites that have changed, and start the log afresh, since cues may have gained aliases."""
        revisions = self.store.site_revisions()
        known = {} if self.revision == _UNREAD else self.site_revisions
        kept = {site for site, revision in revisions.items() if known.get(site) == revision}
        self.detections: dict[str, Detection] = {
            site: self.detections[site] if site in kept else self._read_detection(site) for site in revisions
        }
        """By site."""
        self.cue_counts: dict[str, int] = {
            site: self.cue_counts[site] if site in kept else self.store.count_cues(site) for site in revisions
        }
        """How many detected cues each site has, less those that repeat a neighbour's."""
        self.band_groups = group_by_bands(self.detections.values())
        self.site_revisions: dict[str, int] = revisions
        """Each changes when its site's detection, cues or cloud masks do."""
        self.revision = self.store.revision
        self._aliases = self.store.aliases()
        self._heads.start_over(revisions, self.cue_counts)
        self.log = Log()
        self._log_row = 0

    def _read_detection(self, site: str) -> Detection:
        detection = self.store.detection(site)
        assert detection
        return replace(detection, survey=relocation.follow_project(detection, self.path))

    def _resolve_aliases(self, event: Event) -> Event:
        edits = (replace(e, key=self._aliases.get(e.key, e.key)) if e.field in CUE_FIELDS else e for e in event.edits)
        return replace(event, edits=tuple(edits))

    def get_detection(self, site: str | None = None) -> Detection:
        """That of a site, which needs no name if it is the only one."""
        if site is None and len(self.detections) == 1:
            return next(iter(self.detections.values()))
        if site is None or site not in self.detections:
            problem = "has several sites" if site is None else f"has no site {site!r}"
            raise Error(f"{self.path.name} {problem}. Name one of: {join_names(list(self.detections))}.")
        return self.detections[site]

    def change_detections(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Store new values for some fields of some sites' detections. It is neither undone nor merged."""
        with self.store.transaction():
            self.require_revision(self.revision)
            for site, fields in changes.items():
                self.store.put_detection(replace(self.detections[site], folder=str(self.path), **fields))
        self.refresh()

    # Any cue, whether or not the table has it

    def _find_cue(self, cue_id: str) -> StoredCue | None:
        table = self.table
        if cue_id in table:
            return table.get_stored(table.row_of(cue_id))
        found = self.store.find_bare_cues([table.own_id(str(cue_id))])
        return next(
            (fill_in_area(cue, self.detections[cue.site]) for cue in found if cue.site in self.detections), None
        )

    def has_cue(self, cue_id: str) -> bool:
        return self._find_cue(cue_id) is not None

    def get_cue(self, cue_id: str) -> StoredCue:
        """Without its chips, and without its outline unless it has been reshaped."""
        if (cue := self._find_cue(cue_id)) is None:
            raise refuse_id(cue_id)
        return cue

    def read_whole_cues(self, ids: Iterable[str]) -> list[StoredCue]:
        """With their chips, and with their outlines as analysts have left them."""
        found = (self.store.cues([one]) or self._stand_in_for([one]) for one in map(self.table.own_id, ids))
        return [self._as_reshaped(cue) for cues in found for cue in cues]

    def _stand_in_for(self, ids: Iterable[str]) -> list[StoredCue]:
        """Squares for those that are proposals which another connection has dropped since the last refresh."""
        stand_ins = []
        for cue in (self.get_cue(one) for one in ids if one in self.table):
            if cue.proposed_as:
                area = cue.area_px * abs(self.detections[cue.site].survey.grid.transform.determinant)
                square = shapely.Point(cue.x, cue.y).buffer(area**0.5 / 2, cap_style="square")
                stand_ins.append(cue._replace(outline=square.wkb, chip_span_px=CHIP_PX))
        return stand_ins

    def _as_reshaped(self, whole: StoredCue) -> StoredCue:
        if not self.log.value("outline", whole.id):
            return whole
        return self.get_cue(whole.id)._replace(chips=whole.chips, chip_span_px=whole.chip_span_px)

    def read_outlines(self, ids: Iterable[str]) -> Array:
        """As analysts have left them, each in its site's CRS. An example has None."""
        own_ids = [self.table.own_id(one) for one in ids]
        stored = self.store.outlines(own_ids)
        stored |= {cue.id: cue.outline for cue in self._stand_in_for(set(own_ids) - stored.keys())}
        stored |= {one: self.get_cue(one).outline for one in own_ids if self.log.value("outline", one)}
        return shapely.from_wkb(np.array([stored.get(one) for one in own_ids], object))

    def hold_cue(self, cue_id: str) -> int:
        """A cue's row. If the table lacks it, it is read first, with its site's other cues or other proposals."""
        if cue_id not in self.table:
            if not (cue := self.get_cue(cue_id)).is_object:
                self.hold(cue.site)
            elif cue.proposed_as:
                self.hold_proposals([cue.site])
            self.hold_cues([cue_id])
        return self.table.row_of(cue_id)

    def is_shown(self, cue_id: str) -> bool:
        """Whether a cue is listed."""
        return self._is_shown(self.get_cue(cue_id))

    def _is_shown(self, cue: StoredCue) -> bool:
        if cue.id in self.table:
            return bool(self.cue_labels.shown[self.table.row_of(cue.id)])
        return cue.origin == "detected" and not cue.repeated

    def shown_cues(self, site: str) -> list[StoredCue]:
        """The whole rows of a site's cues that are listed."""
        held = self.table.rows_at(site)
        objects = [self.table.ids[row] for row in held[self.table.is_object[held] & self.cue_labels.shown[held]]]
        return self.store.cues([*(cue.id for cue in self.store.bare_cues(site) if self._is_shown(cue)), *objects])

    def note_of(self, cue_id: str) -> str:
        """A cue's note. Notes that analysts wrote without seeing each other's are joined."""
        entries = self.log.entries("note", self.table.own_id(cue_id))
        return "\n".join(dict.fromkeys(str(entry.value) for entry in entries if entry.value))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock. If the block fails, nothing is stored, and the state in memory is read again."""
        try:
            with self.store.transaction():
                yield
        except BaseException:
            self._forget()
            with suppress(Error):
                self.refresh()
            raise

    def act(self, action: str, edits: Callable[[], Sequence[Edit]], new_cues: Sequence[StoredCue] = ()) -> bool:
        """Store one undoable event. False if there was nothing to store.

        `edits` is called under the write lock with the state up to date, so it sees other programs' latest events.
        """
        with self.transaction():
            if new_cues:
                self.store.add_cues(new_cues)
            self.refresh()
            self.hold_cues(cue.id for cue in new_cues)
            if new_edits := edits():
                self.store.append([self.log.new_event(self.analyst, action, new_edits)])
        is_stored = self.refresh()
        self._mark_repeats_again(new_edits)
        return is_stored

    def _mark_repeats_again(self, edits: Sequence[Edit]) -> None:
        """A change on shared ground gets two cues if a repeat gains a label, or one of two labelled twins loses it."""
        if len(self.detections) == 1:
            return
        table, sites = self.table, set()
        read_labelled_twins = cache(lambda site: repeated_cues.read_labelled_twins(self.store, self.detections[site]))
        for cue_id in (edit.key for edit in edits if edit.field == "label" and edit.key in table):
            row = table.row_of(cue_id)
            site, is_labelled = str(table.site[row]), self.log.value("label", cue_id)
            if table.repeated[row] if is_labelled else table.detected[row] and cue_id in read_labelled_twins(site):
                sites.add(site)
        if sites:
            with self.transaction():
                self.refresh()
                for site in sorted(sites):
                    repeated_cues.mark_repeated(self.store, site, self.log.cues_in_use(), detections=self.detections)
            self.refresh()

    def require_revision(self, revision: int) -> None:
        """Refuse a change that was prepared for cues or imagery that have since been replaced."""
        if self.store.revision != revision:
            raise Error(f"{self.path.name} has just been changed by another program. Try again.")

    def require_detection(self, detection: Detection) -> None:
        """Refuse cues that were measured at a site which has since been detected again."""
        if self.get_detection(detection.site).time != detection.time:
            raise Error(f"{detection.site} has just been detected again by another program. Try again.")

    # Edits for `act`

    def cue_edit(self, field: CueField, cue_id: str, value: EditValue) -> Edit:
        """An edit of one cue. It carries the cue's place and dates, so that the log can be read alone."""
        cue = self.get_cue(cue_id)
        return replace(self.log.edit(field, cue.id, value), place=(cue.x, cue.y, cue.before, cue.after))

    def label_edits(
        self, ids: Iterable[str], group: str, interest: str | None, colour: str | None = None
    ) -> list[Edit]:
        """The edits that put cues in a group, which is made if it is new, and return any that were set aside."""
        self.hold_cues(ids := list(ids))
        key, edits = self.groups.ensure(group, interest, colour)
        for one in map(self.table.own_id, ids):
            edits.append(self.cue_edit("label", one, key))
            edits += [self.cue_edit(field, one, None) for field in _CLEARED_BY_A_LABEL if self.log.value(field, one)]
        return edits

    def group_deletion_edits(self, group: str) -> list[Edit]:
        """The edits that delete a group, those that were merged into it, and all its teaching, outlines and labels."""
        log, deleted = self.log, self.groups.require(group)
        keys = [key for key in log.registers["name"] if self.groups.with_key(key) == deleted]
        taught = [
            (field, key) for field in _TAUGHT_FIELDS for key in log.registers[field] if log.value(field, key) in keys
        ]
        labelled = self.cue_labels.labelled
        member_rows = labelled[self.cue_labels.group[labelled] == self.groups.all.index(deleted)]
        return [
            *(log.edit("deleted", key, True) for key in keys),
            *(log.edit(field, key, None) for field, key in taught),
            *(self.cue_edit("label", self.table.ids[row], None) for row in member_rows),
        ]

    def cloud_edits(self, bring_back: bool) -> list[Edit]:
        unchanged = bring_back == self.cue_labels.cloud_brought_back
        return [] if unchanged else [self.log.edit("choice", CLOUD_BROUGHT_BACK, bring_back)]

    # Undoing

    def undo(self) -> Event | None:
        with self.store.transaction():
            self.refresh()
            event, _ = self.log.find_next_steps(self.analyst)
            refusal = irreversible_steps.refuse_undo_once(self.store, self.analyst, event)
            if event and not refusal:
                self.store.append([self.log.new_event(self.analyst, "undo", target=event.id)])
        if refusal:
            raise refusal
        self.refresh()
        self._mark_repeats_again(event.edits if event else ())
        return event

    def redo(self) -> Event | None:
        with self.store.transaction():
            self.refresh()
            _, event = self.log.find_next_steps(self.analyst)
            if event:
                self.store.append([self.log.new_event(self.analyst, "redo", target=event.id)])
        self.refresh()
        self._mark_repeats_again(event.edits if event else ())
        return event
