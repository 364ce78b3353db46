"""The calls that list and edit objects, and that import and grade the analyst's own features."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import shapely

from terrablink.imagery.own_features import FieldValue
from terrablink.progress import Progress, silent
from terrablink.project.api.cue_api import as_id_list
from terrablink.project.api.map_api import MapApi
from terrablink.project.maps.site_maps import Location
from terrablink.project.objects import imports, outline_edits, proposals, segmenting, source_rows
from terrablink.project.objects.imports import ImportedIds
from terrablink.project.objects.proposals import MapObject, ObjectFinder
from terrablink.project.queue.grades import Grading
from terrablink.project.queue.order import Effect
from terrablink.project.storage.stored_events import ACCEPT_GRADES


class ObjectApi(MapApi):
    """Shapes are in their site's CRS."""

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
        return replace(self.object_finder(group, site=site), must_store=False).find(self._journal, progress)

    def object_finder(
        self, group: str | None = None, *, site: str | None = None, keep: Iterable[str] = ()
    ) -> ObjectFinder:
        """The slow part of `objects`, as of the last refresh, for any thread to call. Refresh when it is done."""
        maps = self.maps(refresh=False) if site is None else self.maps(refresh=False).select([site])
        groups = maps.groups if group is None else [maps.groups[maps.get_number(group) - 1]]
        return ObjectFinder(self._background, maps, tuple(one.name for one in groups), frozenset(keep))

    def confirm(self, cue_id: str | Iterable[str]) -> Effect:
        """Label proposed objects, each in the group that proposes it, as one undoable step."""
        return self._act("confirm objects", partial(proposals.confirmation_edits, self._journal, as_id_list(cue_id)))

    def reshape(self, cue_id: str, outline: shapely.Geometry) -> None:
        """Give an object or a cue this outline, in its site's CRS, for good. A proposed object is thereby confirmed."""
        outline_edits.reshape(self._journal, cue_id, outline)

    def square(self, cue_id: str | Iterable[str]) -> None:
        """Reshape one object or several to right angles."""
        outline_edits.square(self._journal, as_id_list(cue_id))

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
        return outline_edits.join(self._journal, as_id_list(ids))

    def remove(self, cue_id: str | Iterable[str]) -> None:
        """Delete objects or cues, and take their ground off the map. Unlike ignoring them, it teaches nothing."""
        outline_edits.remove(self._journal, as_id_list(cue_id))

    # The analyst's own features

    def import_features(
        self, path: Location, *, layer: str | None = None, site: str | None = None, progress: Progress = silent
    ) -> ImportedIds:
        """Make a cue of each feature of a vector file, as one undoable step. They lead the queue, most changed first.

        It gives an id for each row of the file, or None for one that lies off the imagery. `summary` tells of those.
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

    def fields(self, ids: Iterable[str | None]) -> list[dict[str, FieldValue]]:
        """What their files said of imported cues. Any other cue has no fields, and nor has None."""
        return source_rows.read_fields(self._journal, ids)

    def source_shape(self, cue_id: str) -> shapely.Geometry | None:
        """The point or line from which a cue was imported, in its site's CRS. None for any other cue."""
        return source_rows.read_source_shape(self._journal, cue_id)
