"""The calls that read cues and the queue, and that label them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.catalogue.query import Search
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.errors import Error
from terrablink.imagery.dates import DateSpan, select_acquisitions
from terrablink.progress import Progress, silent
from terrablink.project.api.core_api import CoreApi
from terrablink.project.log import marked_cues, updates
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import MAX_NOTE_LETTERS
from terrablink.project.queue import waiting_objects
from terrablink.project.queue.cue_filter import ANY_GROUP, Filter
from terrablink.project.queue.findings_left import FindingsLeft, estimate_findings_left
from terrablink.project.queue.news import News
from terrablink.project.queue.order import Effect, Standing
from terrablink.project.queue.predictions import BoardRow
from terrablink.project.queue.progress import SiteProgress, count_looks, count_waiting, measure_progress
from terrablink.project.queue.shortlist import Shortlist
from terrablink.project.storage.bands import join_features
from terrablink.project.storage.cue_list import CueList
from terrablink.project.storage.cue_table import Cue
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.stored_events import Edit, Event
from terrablink.project.watch import saved_searches, watched_folders


class CueApi(CoreApi):
    """An object's id serves wherever a cue's does."""

    # One cue

    def has_cue(self, cue_id: str) -> bool:
        return self._journal.has_cue(cue_id)

    def cue(self, cue_id: str) -> Cue:
        return Cue.of(self._journal.get_cue(cue_id))

    def outline(self, cue_id: str) -> shapely.Geometry:
        """A cue's outline, in its site's CRS."""
        return self.outlines([self._journal.get_cue(cue_id).id])[0]

    def outlines(self, ids: Iterable[str]) -> Array:
        """Those of many cues, in one call."""
        return self._journal.read_outlines(ids)

    def outline_stamp(self, cue_id: str) -> object:
        """Changes whenever the cue's outline does, and takes no reading."""
        cue = self._journal.get_cue(cue_id)
        return cue.outline or (cue.x, cue.y, cue.area_px, cue.features)

    def is_reshaped(self, cue_id: str) -> bool:
        return bool(self._journal.log.value("outline", self._journal.table.own_id(cue_id)))

    def chips(self, cue_id: str) -> bytes:
        """A JPEG of the cue before, beside the cue after."""
        return self._journal.store.picture("chips", self._journal.table.own_id(cue_id)) or b""

    def note_of(self, cue_id: str) -> str:
        return self._journal.note_of(cue_id)

    def why(self, cue_id: str) -> list[str]:
        """Sentences on why a cue has its place in the queue."""
        return self._queue.explain_rank(self._row(cue_id))

    def standing(self, cue_id: str) -> Standing:
        """A cue's given or predicted group, and whether it is set aside or hidden."""
        return self._queue.get_standing(self._row(cue_id))

    def labelling_of(self, cue_id: str) -> Event | None:
        """The event that gave a cue its label."""
        entries = self._journal.log.entries("label", self._journal.table.own_id(cue_id))
        return next((entry.event for entry in reversed(entries) if entry.value), None)

    def _row(self, cue_id: str) -> int:
        return self._journal.hold_cue(cue_id)

    # Many cues

    def queue(self, count: int | None = None) -> list[Cue]:
        """Up to `count` unlabelled cues, best first, given the labels so far."""
        self.refresh()
        return list(islice(self._queue.walk(), None if count is None else max(count, 0)))

    def listed(self, wanted: Filter | None = None, order: CueList | None = None) -> CueList:
        """The queue, or the part that passes a filter. The cues of `order` come first, if it is given.

        Of many sites it lists the best cues of each, unless the filter names a site. `count_unlisted` counts the rest.
        """
        return self._queue.select(wanted or Filter(), order)

    def shortlist(self, wanted: Filter | None = None) -> Shortlist:
        """Those of `listed` that score more than an unchanged scene would by chance, or are like a finding."""
        return self._queue.select_shortlist(wanted or Filter())

    def estimate_findings_left(self) -> FindingsLeft | None:
        """How many of the waiting cues would be labelled as findings. None before 20 labels, and when none waits."""
        return estimate_findings_left(self._queue.update_order(), self._journal.cue_labels)

    def count_looks(self) -> int:
        """How many times this analyst has labelled a cue or set one aside."""
        return count_looks(self._journal)

    def count_waiting(self) -> int:
        """How many cues have no label, at all sites."""
        return int(count_waiting(self._journal).sum())

    def count_unlisted(self) -> int:
        """How many of those lie deeper in their sites than `listed` goes without a filter by site."""
        return self.count_waiting() - len(self._queue.update_order().rows)

    def progress(self) -> dict[str, SiteProgress]:
        """How far the review of each site has come, as of the last refresh."""
        return measure_progress(self._journal)

    def count_proposals(self, group_key: str = ANY_GROUP) -> dict[str, int]:
        """How many stored proposals wait for a verdict, by site. It counts those that `listed` has no room for too."""
        return waiting_objects.count_proposals(self._journal, group_key)

    def all_cues(self, site: str | None = None, *, proposals: bool = False) -> CueList:
        """Every cue of a site, or every cue in memory, in stored order and whether or not it is listed.

        The proposals that wait for a verdict are among them only if they are asked for.
        """
        return self._queue.list_all(site, proposals=proposals)

    def grouping_space(self) -> Array:
        """A row for each of `all_cues()`, in which cues of one kind lie together."""
        return self._queue.update_order().join_grouping_spaces(self.all_cues().rows_in(self._journal.table))

    def group_positions(self, cues: CueList) -> Array:
        """Each one's given or predicted group, as its position among `groups`, or -1."""
        return self._queue.update_predictions().group[cues.rows_in(self._journal.table)]

    def last_finding_group(self) -> Group | None:
        """The group of the latest label that is not ignored."""
        return self._queue.find_last_finding_group()

    def features(self, ids: Iterable[str]) -> CueFeatures:
        """The cues' sites must all be in one of `band_groups`."""
        return join_features([self._journal.get_cue(one) for one in ids], self._journal.detections)

    def stored_cues(self, ids: Iterable[str]) -> list[StoredCue]:
        """The cues' whole rows, with outlines and chips, in one call."""
        return self._journal.read_whole_cues(ids)

    def labels(self) -> dict[str, str]:
        """The group's name for each labelled cue."""
        return {one: group.name for one, group in self._labelled_groups().items()}

    def findings(self) -> list[Cue]:
        """The cues labelled into groups that are not ignored: the important first, then by score."""
        groups = self._labelled_groups()
        found = [self.cue(cue_id) for cue_id, group in groups.items() if group.interest != "ignore"]
        return sorted(found, key=lambda cue: (groups[cue.id].interest != "important", -cue.score))

    def _labelled_groups(self) -> dict[str, Group]:
        self.refresh()
        verdicts = self._journal.cue_labels
        return {one: verdicts.groups.all[verdicts.group[self._row(one)]] for one in self._queue.list_labelled()}

    def groups(self, *, refresh: bool = True) -> list[Group]:
        """The groups, oldest first. A window passes `refresh=False`, so that nothing changes while it paints."""
        if refresh:
            self.refresh()
        return list(self._journal.groups.all)

    def find_group(self, name: str) -> Group | None:
        return self._journal.groups.find(name)

    def board_row(self, group: Group | None, count: int) -> BoardRow:
        return self._queue.build_board_row(group, count)

    def confident(self, group: str) -> CueList:
        """The waiting cues that are predicted to be in a group beyond doubt, surest first. Show them, then `accept`."""
        return self._queue.list_confident(self._journal.groups.require(group))

    # What is new

    def saved_search(self, site: str | None = None) -> Search | None:
        """The search that a site follows. With no name, that of the first site that has one."""
        return saved_searches.find_search(self.path, self._journal.detections, site)

    def watched_folders(self) -> list[Path]:
        """The folders in which an update looks for new imagery."""
        return watched_folders.list_for_user(self.path, self._journal.detections.values())

    def news(self, *, refresh: bool = True) -> News:
        """What the dates added since this analyst's last `finish_review` have brought. It is false if none were."""
        if refresh:
            self.refresh()
        return self._queue.gather_news()

    @property
    def has_news(self) -> bool:
        """Whether `news` is true, as of the last refresh."""
        return bool(updates.find_unreviewed(self._journal))

    def is_new(self, cue_id: str) -> bool:
        row = self._row(cue_id)
        return bool(self._queue.mask_new()[row])

    def finish_review(self) -> None:
        """Mark the updates that were seen at the last refresh as reviewed by this analyst. It can be undone."""
        seen = list(updates.find_unreviewed(self._journal))
        self._journal.act("reviewed", lambda: updates.review_edits(self._journal.log, self.analyst, seen))

    # Acting

    def _measure_effect(self, action: Callable[[], object]) -> Effect:
        """Run an action, and tell how it changed the queue."""
        self.refresh()
        self._queue.update_order()
        version = self.version
        action()
        return self._queue.update_order().effect if self.version != version else Effect()

    def _act(self, action: str, edits: Callable[[], Sequence[Edit]]) -> Effect:
        return self._measure_effect(partial(self._journal.act, action, edits))

    def label(self, cue_id: str | Iterable[str], group: str, interest: str | None = None) -> Effect:
        """Put one cue or several in a group, which is made if it is new.

        `interest` belongs to the group: "important", "neutral" or "ignore". Left out, it stays as it is.
        """
        return self._act("label", partial(self._journal.label_edits, as_id_list(cue_id), group, interest))

    def accept(self, group: str, ids: Iterable[str]) -> Effect:
        """Label cues that `confident` listed, as one undoable step. One that was labelled meanwhile stays as it is."""
        listed = as_id_list(ids)

        def edits() -> list[Edit]:
            name = self._journal.groups.require(group).name
            self._journal.hold_cues(listed)
            waiting = [one for one in listed if self.has_cue(one) and not self.labelling_of(one)]
            return self._journal.label_edits(waiting, name, None) if waiting else []

        return self._act("accept", edits)

    def unlabel(self, cue_id: str | Iterable[str]) -> Effect:
        """Return one cue or several to the queue."""
        return self._act("unlabel", lambda: [self._journal.cue_edit("label", one, None) for one in as_id_list(cue_id)])

    def set_aside(self, cue_id: str | Iterable[str]) -> None:
        """Send cues to the end of the queue, teaching it nothing."""
        self._journal.act("later", lambda: [self._journal.cue_edit("later", one, True) for one in as_id_list(cue_id)])

    def note(self, cue_id: str, text: str) -> None:
        """Replace a cue's note."""
        if len(text) > MAX_NOTE_LETTERS:
            raise Error(f"That note is past the limit of {MAX_NOTE_LETTERS:,} characters. Shorten it.")

        def edits() -> list[Edit]:
            return [self._journal.cue_edit("note", cue_id, text)] if text != self.note_of(cue_id) else []

        self._journal.act("note", edits)

    def edit_group(
        self,
        group: str,
        *,
        name: str | None = None,
        colour: str | None = None,
        interest: str | None = None,
        counted: bool | None = None,
    ) -> Effect:
        """Change a group's name, colour or interest, or say whether its objects are counted. What is left out stays."""
        return self._act("group", lambda: self._journal.groups.make_edits(group, name, colour, interest, counted))

    def merge_groups(self, group: str, into: str) -> Effect:
        """Put all of a group's cues and training samples in another group."""
        return self._act("merge groups", lambda: self._journal.groups.make_merge_edits(group, into))

    def delete_group(self, group: str) -> Effect:
        """Delete a group. Its cues return to the queue."""
        return self._act("delete group", partial(self._journal.group_deletion_edits, group))

    def bring_back_cloud(self, back: bool = True) -> None:
        """Rank the cues on suspected cloud like any other or, with `back` false, send them to the end again."""
        self._journal.act("cloud", partial(self._journal.cloud_edits, back))

    @property
    def cloud_brought_back(self) -> bool:
        return self._journal.cue_labels.cloud_brought_back

    def undo(self) -> Event | None:
        """Take back this analyst's last action, and return it. None if there is none.

        If that was a detection or a merge, which cannot be undone, it raises `Error` once and changes nothing.
        """
        return self._journal.undo()

    def redo(self) -> Event | None:
        """Restore the action that this analyst last undid, and return it. None if there is none."""
        return self._journal.redo()

    # Cues of the analyst's own

    def store_mark(self, cue: StoredCue, group: str, interest: str | None = None) -> Effect:
        """Store and label what `Searcher.mark` measured."""
        return self._measure_effect(partial(marked_cues.store_mark, self._journal, cue, group, interest))

    def store_similar(self, found: Sequence[StoredCue]) -> list[str]:
        """The ids of the cues at the places that `Searcher.similar` found. Places that had no cue get one."""
        self.refresh()
        return marked_cues.store_similar(self._journal, found)

    def store_compared(self, found: Sequence[StoredCue]) -> list[str]:
        """The same for what `Searcher.compare` found."""
        self.refresh()
        return marked_cues.store_similar(self._journal, found, "compare")

    def compare(
        self, before: DateSpan, after: DateSpan, progress: Progress = silent, *, site: str | None = None
    ) -> list[Cue]:
        """The changes between two dates or periods, best first. Those that had no cue get one.

        Each is a year, month or day such as "2019-07", or a (first, last) pair of those.
        """
        self.refresh()
        place = self.site(site)
        earlier = select_acquisitions(before, place.survey.acquisitions)
        later = select_acquisitions(after, place.survey.acquisitions)
        found = place.searcher().compare(earlier, later, progress)
        return [self.cue(cue_id) for cue_id in self.store_compared(found)]


def as_id_list(cue_id: str | Iterable[str]) -> list[str]:
    """Among several, None stands for a feature that was not imported, and is passed over."""
    several = np.iterable(cue_id) and not isinstance(cue_id, str)
    return list(dict.fromkeys(str(one) for one in cue_id if one is not None)) if several else [str(cue_id)]
