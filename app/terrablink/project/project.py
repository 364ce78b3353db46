"""An open project: its cues, its queue, and everything that an analyst does to them."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import shapely

from terrablink.project import home
from terrablink.project.api.object_api import ObjectApi
from terrablink.project.log import disagreements, event_words, history
from terrablink.project.log.agreement import Agreement, Topic, measure_agreement
from terrablink.project.log.disagreements import Disagreement
from terrablink.project.log.merge import merge_project
from terrablink.project.maps import saved_groups
from terrablink.project.maps.site_maps import Location
from terrablink.project.queue.audit import AuditedLabel, audit_labels
from terrablink.project.queue.order import Effect
from terrablink.project.sheets import label_import
from terrablink.project.sheets.label_import import ImportReport
from terrablink.project.sheets.stamps import RegisterHistory
from terrablink.project.storage import folder
from terrablink.project.storage.stored_events import VERDICTS, Event


def open_project(path: Location, *, analyst: str | None = None) -> "Project":
    """Open a stored project. Its imagery need not be there."""
    return Project(folder.find_finished_project(path), analyst or home.analyst())


class Project(ObjectApi):
    """An open project. Every change is on disk before its call returns. Use it from one thread at a time.

    Its calls for sites, cues, maps and objects are in `api/`. Here are its history, and work from elsewhere.
    """

    # History and audit

    def sittings(self) -> list[history.Sitting]:
        """Each analyst's stretches of work, oldest first."""
        return history.find_sittings(self._journal)

    def describe(self, event: Event) -> str:
        """An event in a few words. An undo or a redo says what it took back or restored."""
        return event_words.describe(self._journal, event)

    def yield_curve(self) -> tuple[list[int], list[int]]:
        """The running counts of findings and of distinct groups, from before the first label to after the last."""
        return history.yield_curve(self._journal)

    def audit(self, group: str | None = None) -> list[AuditedLabel]:
        """Every label of a group, or of all groups, at all sites. Those that look most out of place come first."""
        return audit_labels(self._journal, None if group is None else self._journal.groups.require(group))

    # Work from elsewhere

    def merge(self, other: Location, *, new_sites: bool = False) -> int:
        """Merge another analyst's project, and return how many actions were new. `other` is not changed.

        If it has sites that this project lacks, it is refused, unless `new_sites` says to take those too.
        """
        return merge_project(self._journal, folder.find_finished_project(other), new_sites=new_sites)

    def disagreements(self) -> list[Disagreement]:
        """Where merged analysts gave one cue, outline, group or sampled spot different answers."""
        return disagreements.find_disagreements(self._journal)

    def rival_outlines(self, cue_id: str) -> dict[str, shapely.Geometry]:
        """The outlines in a disagreement on a cue's outline, by the words that its opinions have for them."""
        return disagreements.read_rival_outlines(self._journal, cue_id)

    def agreement(self, topic: Topic = "label") -> Agreement | None:
        """How far analysts agree on cues' groups or, with "verdict", at checked spots. Settling changes nothing.

        None if no two of them have judged one thing independently.
        """
        return measure_agreement(self._journal, topic)

    def decide(self, disagreement: Disagreement, choice: str) -> None:
        """Settle a disagreement with one of its opinions."""
        if disagreement.field == "label":
            self.label(disagreement.subject, choice)
        elif disagreement.field == "outline":
            edits = partial(disagreements.outline_decision_edits, self._journal, disagreement, choice)
            self._journal.act("reshape", edits)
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
