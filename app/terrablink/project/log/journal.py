"""A project's state in memory, kept up to date with its database, and the storing of each action as an event."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project.log import irreversible_steps
from terrablink.project.log.cue_labels import CueLabels
from terrablink.project.log.event_log import Log
from terrablink.project.log.groups import Groups, check_colour, check_interest, clean_name
from terrablink.project.log.outlines import apply_edited_outline
from terrablink.project.storage import folder, relocation, repeated_cues
from terrablink.project.storage.cue_table import CueTable, fill_in_area, refuse_id
from terrablink.project.storage.database import Mode
from terrablink.project.storage.heads import HeadReader
from terrablink.project.storage.records import Detection, StoredCue, group_by_bands
from terrablink.project.storage.store import Store
from terrablink.project.storage.stored_events import CLOUD_BROUGHT_BACK, CUE_FIELDS, CueField, Edit, EditValue, Event

MAX_NOTE_LETTERS = 20_000

_UNREAD = -1


class Journal:
    """The sites, cue table, log and labels of an open project. Every undoable change goes through `act`.

    The table has each site's head, every cue that the log names, and all the cues of the one site that is held.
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
        self._log_row = 0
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

    def _update(self, *, new_table: bool) -> bool:
        try:
            with self.store.transaction(write=False):
                if revised := self.store.revision != self.revision:
                    self._reload()
                events, self._log_row = self.store.events(self._log_row)
                if self._only_events is not None:
                    events = [event for event in events if event.id in self._only_events]
                events = [self._resolve_aliases(event) for event in events] if self._aliases else events
                edits = [edit for event in events for edit in event.edits]
                named = (edit.key for edit in edits if edit.field in CUE_FIELDS)
                outgrown = self._heads.note_named(named, None if revised else self.table)
                if new_table := new_table or revised or outgrown:
                    self.table: CueTable = self._heads.read_table(self.detections, self._aliases, self._held_site)
        except BaseException:
            self._forget()
            raise
        if not (events or new_table):
            return False
        if self.log.extend(events) and not new_table:
            self.cue_labels.follow(edits)
        else:
            self.cue_labels: CueLabels = CueLabels(self.table, self.log)
        self.version += bool(events or revised)
        return True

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
        found = [] if table.is_whole else self.store.find_bare_cues([table.own_id(str(cue_id))])
        return next(
            (fill_in_area(cue, self.detections[cue.site]) for cue in found if cue.site in self.detections), None
        )

    def has_cue(self, cue_id: str) -> bool:
        return self._find_cue(cue_id) is not None

    def get_cue(self, cue_id: str) -> StoredCue:
        """Without its chips, and without its outline unless it has been reshaped."""
        if (cue := self._find_cue(cue_id)) is None:
            raise refuse_id(cue_id)
        return self._as_reshaped(cue)

    def read_whole_cues(self, ids: Iterable[str]) -> list[StoredCue]:
        """With their chips, and with their outlines as analysts have left them."""
        return [self._as_reshaped(cue) for cue in self.store.cues(map(self.table.own_id, ids))]

    def read_outlines(self, ids: Iterable[str]) -> Array:
        """As analysts have left them, each in its site's CRS. An example has None."""
        own_ids = [self.table.own_id(one) for one in ids]
        stored = self.store.outlines(own_ids)
        stored |= {one: self.get_cue(one).outline for one in own_ids if self.log.value("outline", one)}
        return shapely.from_wkb(np.array([stored.get(one) for one in own_ids], object))

    def _as_reshaped(self, cue: StoredCue) -> StoredCue:
        return apply_edited_outline(self.log, cue, self.detections[cue.site])

    def hold_cue(self, cue_id: str) -> int:
        """A cue's row. If the table lacks it, its site is held first."""
        if cue_id not in self.table:
            self.hold(self.get_cue(cue_id).site)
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
        return [cue for cue in self.store.cues_at(site) if self._is_shown(cue)]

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
            if table.repeated[row] if is_labelled else cue_id in read_labelled_twins(site):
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
        key, edits = self.groups.ensure(group, interest, colour)
        for one in ids:
            edits.append(self.cue_edit("label", one, key))
            if self.log.value("later", edits[-1].key):
                edits.append(self.cue_edit("later", one, None))
            if self.log.value("removed", self.table.own_id(one)):
                edits.append(self.cue_edit("removed", one, None))
        return edits

    def group_edits(
        self, group: str, name: str | None, colour: str | None, interest: str | None, counted: bool | None
    ) -> list[Edit]:
        """The edits that give a group another name, colour or interest, or say whether it is counted."""
        changed = self.groups.require(group)
        edits = []
        if name is not None:
            if (other := self.groups.find(name)) and other.key != changed.key:
                raise Error(f"There is already a group {other.name!r}. Merge the two, or choose another name.")
            edits.append(self.log.edit("name", changed.key, clean_name(name)))
        if colour:
            edits.append(self.log.edit("colour", changed.key, check_colour(colour)))
        if interest:
            self.groups.require_room(changed, check_interest(interest))
            edits.append(self.log.edit("interest", changed.key, interest))
        if counted is not None:
            edits.append(self.log.edit("counted", changed.key, "yes" if counted else "no"))
        return edits

    def group_merge_edits(self, group: str, into: str) -> list[Edit]:
        source, target = self.groups.require(group).key, self.groups.require(into).key
        return [self.log.edit("merged", source, target)] if source != target else []

    def group_deletion_edits(self, group: str) -> list[Edit]:
        """The edits that delete a group, those that were merged into it, its training samples and its labels."""
        log, deleted = self.log, self.groups.require(group)
        keys = [key for key in log.registers["name"] if self.groups.with_key(key) == deleted]
        sample_keys = [key for key in log.registers["lesson"] if log.value("lesson", key) in keys]
        labelled = self.cue_labels.labelled
        member_rows = labelled[self.cue_labels.group[labelled] == self.groups.all.index(deleted)]
        return [
            *(log.edit("deleted", key, True) for key in keys),
            *(log.edit("lesson", key, None) for key in sample_keys),
            *(self.cue_edit("label", self.table.ids[row], None) for row in member_rows),
        ]

    def cloud_edits(self, bring_back: bool) -> list[Edit]:
        unchanged = bring_back == self.cue_labels.cloud_brought_back
        return [] if unchanged else [self.log.edit("choice", CLOUD_BROUGHT_BACK, bring_back)]

    # Undoing

    def undo(self) -> Event | None:
        with self.store.transaction():
            self.refresh()
            done, _ = self.log.undo_stacks(self.analyst)
            refusal = irreversible_steps.refuse_undo_once(self.store, self.analyst, done[-1] if done else None)
            if done and not refusal:
                self.store.append([self.log.new_event(self.analyst, "undo", target=done[-1].id)])
        if refusal:
            raise refusal
        self.refresh()
        self._mark_repeats_again(done[-1].edits if done else ())
        return done[-1] if done else None

    def redo(self) -> Event | None:
        with self.store.transaction():
            self.refresh()
            _, undone = self.log.undo_stacks(self.analyst)
            if undone:
                self.store.append([self.log.new_event(self.analyst, "redo", target=undone[-1].id)])
        self.refresh()
        self._mark_repeats_again(undone[-1].edits if undone else ())
        return undone[-1] if undone else None
