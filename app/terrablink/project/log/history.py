"""The review's history: each analyst's sittings, and findings against looks."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from terrablink.arrays import Array
from terrablink.project.log.journal import Journal
from terrablink.project.storage.stored_events import Event

BREAK = timedelta(minutes=30)
"""A pause this long ends a sitting."""


@dataclass(frozen=True)
class Sitting:
    """One analyst's events between two breaks."""

    analyst: str
    events: list[Event]
    undone: set[str]
    """The ids of the events that were undone."""
    looks: int
    """The number of cues that were labelled or set aside, and not undone."""
    findings: int

    @property
    def start(self) -> datetime:
        return self.events[0].time

    @property
    def duration(self) -> timedelta:
        return self.events[-1].time - self.start


def find_sittings(journal: Journal) -> list[Sitting]:
    """Split the log into sittings, oldest first. Of their labels, only those of cues that still have one count."""
    rows, is_finding = _list_labelled(journal)
    labelled, findings = (set(map(journal.table.ids.__getitem__, some.tolist())) for some in (rows, rows[is_finding]))
    result = []
    for events in _split_at_breaks(journal.log.events):
        undone = {event.id for event in events} & journal.log.undone
        edits = [edit for event in events if event.id not in undone for edit in event.edits if edit.value]
        own = {edit.key for edit in edits if edit.field == "label"} & labelled
        looks = own | {edit.key for edit in edits if edit.field == "later"}
        result.append(Sitting(events[0].analyst, events, undone, len(looks), len(own & findings)))
    return result


def _list_labelled(journal: Journal) -> tuple[Array, Array]:
    """The rows of the labelled cues, oldest label first, and whether each is a finding."""
    verdicts = journal.cue_labels
    rows = verdicts.labelled[verdicts.shown[verdicts.labelled]]
    is_mapped = np.array([group.interest != "ignore" for group in journal.groups.all], bool)
    return rows, is_mapped[verdicts.group[rows]]


def _split_at_breaks(events: list[Event]) -> list[list[Event]]:
    sittings: list[list[Event]] = []
    latest: dict[str, list[Event]] = {}
    for event in events:
        if event.analyst not in latest or event.time - latest[event.analyst][-1].time > BREAK:
            latest[event.analyst] = []
            sittings.append(latest[event.analyst])
        latest[event.analyst].append(event)
    return sittings


def yield_curve(journal: Journal) -> tuple[list[int], list[int]]:
    """The running counts of findings and of distinct groups, from before the first label to after the last."""
    rows, is_finding = _list_labelled(journal)
    groups = journal.cue_labels.group[rows]
    first_of_its_kind = np.zeros(len(groups), bool)
    first_of_its_kind[np.unique(groups, return_index=True)[1]] = True
    return [0, *np.cumsum(is_finding).tolist()], [0, *np.cumsum(first_of_its_kind).tolist()]
