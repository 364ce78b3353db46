"""An open project: its cues, its queue, and everything that an analyst does to them."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely
from msgspec.structs import replace
from rasterio.crs import CRS

from terrablink.arrays import Array
from terrablink.catalogue.query import Search
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.embeddings.model import ModelPin
from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.imagery.dates import DateSpan, select_acquisitions
from terrablink.imagery.own_features import FieldValue
from terrablink.mapping.area.accuracy import Estimate
from terrablink.mapping.periods import Days
from terrablink.progress import Progress, silent
from terrablink.project import home
from terrablink.project.log import history, marked_cues, updates
from terrablink.project.log.disagreements import Disagreement, find_disagreements, outline_decision_edits
from terrablink.project.log.groups import Group
from terrablink.project.log.journal import MAX_NOTE_LETTERS, Journal
from terrablink.project.log.merge import merge_project
from terrablink.project.maps import assessment, saved_groups, training_edits
from terrablink.project.maps.affected import Affected, find_affected
from terrablink.project.maps.group_maps import GroupMap, Maps
from terrablink.project.maps.logged_samples import GroupAssessment, SampleSpot
from terrablink.project.maps.mapper import Mapper
from terrablink.project.maps.site_maps import Location
from terrablink.project.objects import imports, outline_edits, proposals, segmenting, source_rows
from terrablink.project.objects.imports import ImportedIds
from terrablink.project.objects.proposals import BackgroundJournal, MapObject, ObjectFinder
from terrablink.project.queue import waiting_objects
from terrablink.project.queue.cue_filter import ANY_GROUP, Filter
from terrablink.project.queue.grades import Grading
from terrablink.project.queue.news import News
from terrablink.project.queue.order import Effect, Standing
from terrablink.project.queue.predictions import BoardRow
from terrablink.project.queue.progress import SiteProgress, count_waiting, measure_progress
from terrablink.project.queue.queue import Queue
from terrablink.project.sheets import label_import
from terrablink.project.sheets.label_import import ImportReport
from terrablink.project.sheets.stamps import RegisterHistory
from terrablink.project.site import Site
from terrablink.project.storage import coordinates, folder, relocation
from terrablink.project.storage.bands import join_features
from terrablink.project.storage.cue_list import CueList
from terrablink.project.storage.cue_table import Cue
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.store import Store
from terrablink.project.storage.stored_events import ACCEPT_GRADES, VERDICTS, Edit, Event
from terrablink.project.storage.unfinished_sites import UnfinishedSites
from terrablink.project.summary import gather_notices
from terrablink.project.watch import saved_searches, watched_folders
from terrablink.units import Area


def open_project(path: Location, *, analyst: str | None = None) -> "Project":
    """Open a stored project. Its imagery need not be there."""
    return Project(folder.find_finished_project(path), analyst or home.analyst())


class Project:
    """An open project. Every change is on disk before its call returns. Use it from one thread at a time.

    The `Journal` holds the state and stores each action. The `Queue` and the maps are computed from it.
    """

    def __init__(self, path: Path, analyst: str) -> None:
        self.path = path
        self._journal = Journal(path, analyst)
        self._queue = Queue(self._journal)
        self._mapper = Mapper(self._journal)
        self._background = BackgroundJournal(path, analyst)

    def __enter__(self) -> "Project":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        self._background.close()
        self._mapper.close()
        self._journal.close()

    # The project itself

    @property
    def analyst(self) -> str:
        return self._journal.analyst

    @analyst.setter
    def analyst(self, name: str) -> None:
        self._journal.analyst = self._background.analyst = name

    def refresh(self) -> bool:
        """Read what other windows and programs have stored. True if there was anything."""
        return self._journal.refresh()

    @property
    def revision(self) -> int:
        """Changes whenever the cues or the imagery do."""
        return self._journal.revision

    @property
    def version(self) -> int:
        """Changes whenever anything does, labels included."""
        return self._journal.version

    def is_busy(self) -> bool:
        """Whether a change would have to wait for another program's."""
        return self._journal.store.busy()

    def prepare(self) -> None:
        """Fit the queue's models ahead of their first use. Another thread may do it."""
        self._queue.prepare()

    def notices(self) -> list[str]:
        """What was left out of the detection, or could not be done."""
        sites = self.sites()
        own = sites[0].notices() if len(sites) == 1 else gather_notices({site.name: site.notices() for site in sites})
        return [*UnfinishedSites.read(self._journal.store).list_notices(), *own]

    def memo(self, key: str) -> bytes | None:
        """A small value that a caller has stored with the project. It is neither undone nor merged."""
        return self._journal.store.memo(key)

    def set_memo(self, key: str, value: bytes | None) -> None:
        self._journal.store.set_memo(key, value)

    def save_as(self, path: Location) -> None:
        """Write a whole copy of the project."""
        target = Path(path).absolute()
        if target.exists() or self.path in target.parents:
            raise Error(f"{target} already exists, or lies inside this project. Choose a new name.")
        transient = shutil.ignore_patterns(f"{folder.DATABASE}*", folder.UNFINISHED, folder.LOCK)
        with replacing(target) as draft, self._journal.store.transaction(write=False):
            self.refresh()
            shutil.copytree(self.path, draft, ignore=transient, copy_function=shutil.copyfile)
            self._journal.store.copy_to(draft / folder.DATABASE)
            with closing(Store(draft / folder.DATABASE)) as copy:
                for detection in self._journal.detections.values():
                    survey = relocation.point_to_copy(detection.survey, str(self.path), target)
                    copy.put_detection(replace(detection, survey=survey, folder=str(target)))

    # The sites

    def sites(self) -> list[Site]:
        """In the order in which they were added."""
        return [Site(self._journal, name) for name in self._journal.detections]

    def site(self, name: str | None = None) -> Site:
        """One site, which needs no name if it is the only one."""
        return Site(self._journal, self._journal.get_detection(name).site)

    def unfinished_sites(self) -> dict[str, str]:
        """Why each site that failed did so, by its name. The reason is empty for one that still waits its turn."""
        return UnfinishedSites.read(self._journal.store).reasons

    def site_of(self, cue_id: str) -> Site:
        return self.site(self._journal.get_cue(cue_id).site)

    def taught_sites(self) -> list[str]:
        """The names of those that have a labelled cue or a training sample."""
        return self._mapper.sites.list_taught()

    def band_groups(self) -> list[list[str]]:
        """The sites' names, in lists whose bands can be compared. What is learnt at a site holds within its list."""
        return [list(sites) for sites in self._journal.band_groups]

    @property
    def model(self) -> ModelPin | None:
        return next((site.model for site in self.sites() if site.model), None)

    @property
    def crs(self) -> CRS | None:
        """That of its only site."""
        return self.site().crs

    def missing_imagery(self) -> list[str]:
        """Files that are gone, and web addresses that this user has not given."""
        return [file for site in self.sites() for file in site.missing_imagery()]

    def relink(self, imagery_folder: Location) -> None:
        """Search for missing imagery in and below a folder, and store where it is."""
        found = relocation.find_in_folder({site.name: site.survey for site in self.sites()}, Path(imagery_folder))
        self._journal.change_detections({site: {"survey": survey} for site, survey in found.items()})

    def set_pixel_size(self, metres: float | None, *, site: str | None = None) -> None:
        """Give the pixel size of imagery with no CRS, so that areas are in m². It is neither undone nor merged.

        It is that of one site, or else of every site that has no CRS.
        """
        self.refresh()
        sites = self.sites() if site is None else [self.site(site)]
        sites = [one for one in sites if not one.survey.grid.geod] or sites  # where all have a CRS, it is refused
        self._journal.change_detections(
            {one.name: {"pixel_size_m": coordinates.check_pixel_size(metres, one.survey.grid)} for one in sites}
        )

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
        return self._act("label", partial(self._journal.label_edits, _as_id_list(cue_id), group, interest))

    def accept(self, group: str, ids: Iterable[str]) -> Effect:
        """Label cues that `confident` listed, as one undoable step. One that was labelled meanwhile stays as it is."""
        listed = _as_id_list(ids)

        def edits() -> list[Edit]:
            name = self._journal.groups.require(group).name
            self._journal.hold_cues(listed)
            waiting = [one for one in listed if self.has_cue(one) and not self.labelling_of(one)]
            return self._journal.label_edits(waiting, name, None) if waiting else []

        return self._act("accept", edits)

    def unlabel(self, cue_id: str | Iterable[str]) -> Effect:
        """Return one cue or several to the queue."""
        return self._act("unlabel", lambda: [self._journal.cue_edit("label", one, None) for one in _as_id_list(cue_id)])

    def set_aside(self, cue_id: str | Iterable[str]) -> None:
        """Send cues to the end of the queue, teaching it nothing."""
        self._journal.act("later", lambda: [self._journal.cue_edit("later", one, True) for one in _as_id_list(cue_id)])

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

    # Maps

    def teach(
        self, x: float, y: float, group: str | None, *, on: DateSpan | None = None, site: str | None = None
    ) -> None:
        """Teach the maps that the spot at x, y in its site's CRS is in a group or, with None, in no group.

        A new group is made. Where the ground changed more than once, `on` is a date that shows the change that is
        meant.
        """
        date = self._date_of(on, site)
        training_edits.teach_spot(self._mapper.at(site), x, y, group, date)

    def teach_stroke(
        self,
        path: Iterable[tuple[float, float]],
        group: str | None,
        *,
        on: DateSpan | None = None,
        site: str | None = None,
    ) -> None:
        """Teach spots along a path of x and y, as one undoable step."""
        date = self._date_of(on, site)
        training_edits.teach_stroke(self._mapper.at(site), path, group, date)

    def force(
        self, outline: shapely.Geometry, group: str | None, *, on: DateSpan | None = None, site: str | None = None
    ) -> None:
        """Put all ground that shows within a polygon in a group or, with None, in no group. It teaches nothing."""
        date = self._date_of(on, site)
        training_edits.force_polygon(self._mapper.at(site), outline, group, date)

    def _date_of(self, on: DateSpan | None, site: str | None) -> int | None:
        """The index of the last acquisition in a span. The first date shows no change, so it counts as none."""
        self.refresh()
        return None if on is None else select_acquisitions(on, self.site(site).survey.acquisitions)[-1] or None

    @property
    def least_patch(self) -> Area:
        """The minimum mapping unit. Its pixels are those in the middle of the grid."""
        return training_edits.get_min_patch(self._journal)

    def set_least_patch(self, area_px: float | None = None, *, area_m2: float | None = None) -> None:
        """Leave smaller patches out of every map."""
        training_edits.set_min_patch(self._journal, area_px, area_m2)

    def maps(self, *, refresh: bool = True) -> Maps:
        """All groups' maps as they are now. Nothing is computed until the result is asked for it."""
        if refresh:
            self.refresh()
        return self._mapper.get_maps()

    def map(self, group: str, *, site: str | None = None) -> GroupMap:
        """One group's map, over all sites or at one."""
        maps = self.maps() if site is None else self.maps().select([site])
        return GroupMap(maps, maps.groups[maps.get_number(group) - 1].name)

    def affected(
        self,
        group: str,
        features: Location,
        *,
        layer: str | None = None,
        period: Days | None = None,
        site: str | None = None,
        progress: Progress = silent,
    ) -> Affected:
        """How much of each feature of a vector file lies in a group's map. `str()` of the result is the answer."""
        maps = self.maps() if site is None else self.maps().select([site])
        return find_affected(maps, group, features, layer=layer, period=period, progress=progress)

    def sample(
        self, group: str, count: int, *, fresh: bool = False, extend: bool = False, progress: Progress = silent
    ) -> list[SampleSpot]:
        """The first spots of a group's stratified random sample, drawn if need be. Check them in this order.

        `fresh` draws a new sample, and sets aside this analyst's verdicts. `extend` asks only about the dates or the
        ground that the estimate does not cover yet.
        """
        self.refresh()
        return assessment.draw_spots(self._mapper, group, count, progress, fresh=fresh, extend=extend)

    def sampled(self, group: str) -> list[SampleSpot]:
        """The spots of the current sample in order, then the answered spots of other samples. It draws none."""
        return GroupAssessment(self._journal, self._journal.groups.require(group)).list_spots()

    def was_sampled(self, group: str) -> bool:
        """Whether a sample has been drawn for a group, even one that has lapsed."""
        return GroupAssessment(self._journal, self._journal.groups.require(group)).was_sampled

    def sampled_spot(self, spot_id: str) -> tuple[Group, SampleSpot] | None:
        """A sampled spot with its group. None if its sample has lapsed."""
        for group in self.groups(refresh=False):
            for spot in self.sampled(group.name):
                if spot.id == spot_id:
                    return group, spot
        return None

    def verify(self, spot_id: str, verdict: bool | Literal["cannot tell"] | None) -> None:
        """Say whether a sampled spot is truly in its group. None takes a verdict back; the same one confirms it."""
        self.refresh()
        assessment.verify(self._journal, spot_id, verdict)

    def estimate(self, group: str) -> Estimate:
        """The group's true area, and its map's accuracy, from the spots checked so far."""
        self.refresh()
        return self.estimator(group)()

    def estimator(self, group: str) -> assessment.Estimator:
        """The slow part of `estimate`, as of the last refresh, for any thread to call."""
        return assessment.make_estimator(self._mapper, group)

    # Objects

    def objects(
        self,
        group: str | None = None,
        *,
        site: str | None = None,
        model: Location | None = None,
        progress: Progress = silent,
    ) -> list[MapObject]:
        """A group's findings, and the objects that its map proposes beside them. With no group, those of all.

        A segmenting `model` first outlines what it has not yet seen, as one undoable step. Its outlines then stay.
        """
        self.refresh()
        if model is not None:
            maps = self.object_finder(group, site=site).maps
            segmenting.segment_objects(self._journal, maps, group, model, progress)
        return self.object_finder(group, site=site).find(self._journal, progress)

    def object_finder(
        self, group: str | None = None, *, site: str | None = None, keep: Iterable[str] = ()
    ) -> ObjectFinder:
        """The slow part of `objects`, as of the last refresh, for any thread to call. Refresh when it is done."""
        maps = self.maps(refresh=False) if site is None else self.maps(refresh=False).select([site])
        groups = maps.groups if group is None else [maps.groups[maps.get_number(group) - 1]]
        return ObjectFinder(self._background, maps, tuple(one.name for one in groups), frozenset(keep))

    def confirm(self, cue_id: str | Iterable[str]) -> Effect:
        """Label proposed objects, each in the group that proposes it, as one undoable step."""
        return self._act("confirm objects", partial(proposals.confirmation_edits, self._journal, _as_id_list(cue_id)))

    def reshape(self, cue_id: str, outline: shapely.Geometry) -> None:
        """Give an object or a cue this outline, in its site's CRS, for good. A proposed object is thereby confirmed."""
        outline_edits.reshape(self._journal, cue_id, outline)

    def square(self, cue_id: str | Iterable[str]) -> None:
        """Reshape one object or several to right angles."""
        outline_edits.square(self._journal, _as_id_list(cue_id))

    def split(self, cue_id: str, line: shapely.Geometry) -> list[str]:
        """Cut an object along a line that crosses it. Gives the parts' ids; the largest keeps the object's."""
        return outline_edits.split(self._journal, cue_id, line)

    def splitter(self, cue_id: str, line: shapely.Geometry) -> outline_edits.Splitter:
        """The slow part of `split`, for any thread to call. Give its result to `store_split`."""
        return outline_edits.Splitter.prepare(self._journal, cue_id, line)

    def store_split(self, split: outline_edits.Split) -> list[str]:
        return outline_edits.store_split(self._journal, split)

    def join(self, ids: Iterable[str]) -> str:
        """Make one object of several, and give its id. That and its group are those of the first."""
        return outline_edits.join(self._journal, _as_id_list(ids))

    def remove(self, cue_id: str | Iterable[str]) -> None:
        """Delete objects or cues, and take their ground off the map. Unlike ignoring them, it teaches nothing."""
        outline_edits.remove(self._journal, _as_id_list(cue_id))

    # The analyst's own features

    def import_features(
        self, path: Location, *, layer: str | None = None, site: str | None = None, progress: Progress = silent
    ) -> ImportedIds:
        """Make a cue of each feature of a vector file, as one undoable step. They lead the queue, most changed first.

        It gives their ids in the file's order, without any that lie off the imagery. Its `summary` tells of those.
        """
        return imports.import_features(self._journal, Path(path).expanduser(), layer, site, progress)

    def grading(self, *, refresh: bool = True) -> Grading | None:
        """How many imported features have each grade, are predicted to, and are left. None if there are none."""
        if refresh:
            self.refresh()
        return self._queue.describe_grading()

    def accept_grades(self) -> None:
        """Give each waiting imported feature its predicted grade, sure or not, as one undoable step."""
        self._journal.act(
            ACCEPT_GRADES, lambda: self._queue.update_predictions().grades.make_accepting_edits(self._journal)
        )

    def fields(self, ids: Iterable[str]) -> list[dict[str, FieldValue]]:
        """What their files said of imported cues. Any other cue has no fields."""
        return source_rows.read_fields(self._journal, ids)

    def source_shape(self, cue_id: str) -> shapely.Geometry | None:
        """The point or line from which a cue was imported, in its site's CRS. None for any other cue."""
        return source_rows.read_source_shape(self._journal, cue_id)

    # History

    def sittings(self) -> list[history.Sitting]:
        """Each analyst's stretches of work, oldest first."""
        groups = {one: self._journal.groups.of_cue(one) for one in self._queue.list_labelled()}
        findings = {one for one, group in groups.items() if group and group.interest != "ignore"}
        return history.find_sittings(self._journal, set(groups), findings)

    def describe(self, event: Event) -> str:
        """An event in a few words."""
        return history.describe(self._journal, event)

    def yield_curve(self) -> tuple[list[int], list[int]]:
        """The running counts of findings and of distinct groups, from before the first label to after the last."""
        return history.yield_curve(self._journal)

    # Work from elsewhere

    def merge(self, other: Location, *, new_sites: bool = False) -> int:
        """Merge another analyst's project, and return how many actions were new. `other` is not changed.

        If it has sites that this project lacks, it is refused, unless `new_sites` says to take those too.
        """
        return merge_project(self._journal, folder.find_finished_project(other), new_sites=new_sites)

    def disagreements(self) -> list[Disagreement]:
        """Where merged analysts gave one cue, outline, group or sampled spot different answers."""
        return find_disagreements(self._journal)

    def decide(self, disagreement: Disagreement, choice: str) -> None:
        """Settle a disagreement with one of its opinions."""
        if disagreement.field == "label":
            self.label(disagreement.subject, choice)
        elif disagreement.field == "outline":
            self._journal.act("reshape", partial(outline_decision_edits, self._journal, disagreement, choice))
        elif disagreement.field == "verdict":
            self.verify(disagreement.subject, VERDICTS.get(choice, choice))  # type: ignore[arg-type]
        else:
            self.edit_group(disagreement.subject, interest=choice)

    def import_labels(self, path: Location) -> ImportReport:
        """Import an edited export as one undoable step. `str()` of the result is a summary for the user."""
        return label_import.import_labels(self._journal, Path(path).expanduser())

    def stamps(self, ids: Iterable[str]) -> list[str]:
        """A stamp for each cue's row of an export, by which `import_labels` tells edited cells from old ones."""
        return list(map(RegisterHistory(self._journal).stamp, ids))

    def save_groups(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the groups to a file, with what they have taught the queue and the map. It holds no places.

        Without `overwrite`, it raises `WouldOverwrite` at any other kind of file.
        """
        self.refresh()
        saved_groups.save_groups(self._mapper, Path(path), overwrite=overwrite)

    def apply_groups(self, path: Location) -> Effect:
        """Teach the queue and the map from a file that `save_groups` wrote."""
        return self._measure_effect(partial(saved_groups.apply_groups, self._mapper, Path(path)))


def _as_id_list(cue_id: str | Iterable[str]) -> list[str]:
    several = np.iterable(cue_id) and not isinstance(cue_id, str)
    return list(dict.fromkeys(map(str, cue_id))) if several else [str(cue_id)]
