"""The review's history: each analyst's sittings, events in words, and findings against looks."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from terrablink.arrays import Array
from terrablink.project.log.groups import Groups
from terrablink.project.log.journal import Journal
from terrablink.project.storage.stored_events import ACCEPT_GRADES, CONFIRM, CUE_FIELDS, UPDATE, Event
from terrablink.units import format_count

BREAK = timedelta(minutes=30)
"""A pause this long ends a sitting."""

_MAP_STEPS = {
    "teach": "Taught a spot as",
    "stroke": "Taught a stroke as",
    "force": "Forced an area into",
    "sample": "Drew a sample of",
}
_AT_A_SITE = {"label", "accept", "unlabel", "later", "mark", "search", "compare", "teach", "stroke", "force", UPDATE}
_AT_A_SITE |= {"confirm objects", "reshape", "square", "split", "join", "remove", "segment"}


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


def describe(journal: Journal, event: Event) -> str:
    """An event in a few words. Where there are several sites, it says at which."""
    words = _describe_action(journal.groups, event, _choose_noun(journal, event))
    if len(journal.detections) == 1 or event.action not in _AT_A_SITE:
        return words
    cue_ids = (edit.key for edit in event.edits if edit.field in CUE_FIELDS)
    sites = {journal.get_cue(one).site for one in cue_ids if journal.has_cue(one)}
    sites |= {edit.site for edit in event.edits if edit.site}
    return f"{words}, at {min(sites) if len(sites) == 1 else format_count(len(sites), 'site')}" if sites else words


def _choose_noun(journal: Journal, event: Event) -> str:
    """For the cues that an event edits, by the first of them."""
    cue_id = next((edit.key for edit in event.edits if edit.field in CUE_FIELDS), "")
    if not (cue_id and journal.has_cue(cue_id) and (cue := journal.get_cue(cue_id)).is_object):
        return "cue"
    return "feature" if cue.origin == "imported" else "object"


def _describe_action(groups: Groups, event: Event, noun: str) -> str:
    if event.target:
        return "Undid an action" if event.action == "undo" else "Redid an action"
    labels = [edit for edit in event.edits if edit.field == "label"]
    cues = format_count(len(labels), noun)
    first, counts = event.edits[0], Counter(edit.field for edit in event.edits)
    if event.action in ("label", "mark", "decide") and labels and labels[0].value:
        verb = "Marked" if event.action == "mark" else "Labelled"
        return f"{verb} {cues} as {groups.with_key(str(labels[0].value)).name}"
    if event.action == "accept":
        return f"Accepted {cues} as {groups.with_key(str(labels[0].value)).name}"
    if event.action in _MAP_STEPS:
        return _describe_map_step(groups, event)
    if event.action == "group":
        changes = ", ".join(f"{edit.field} to {edit.value}" for edit in event.edits)
        return f"Set {changes} for {groups.with_key(first.key).name}"
    if event.action == "merge groups":
        return f"Merged a group into {groups.with_key(str(first.value)).name}"
    return {
        "unlabel": f"Unlabelled {cues}",
        "cloud": "Brought suspected cloud back" if first.value else "Sent suspected cloud to the end",
        "later": f"Set {format_count(len(event.edits), noun)} aside",
        "note": f"Noted: {first.value}" if first.value else "Cleared a note",
        "delete group": f"Deleted the group {groups.with_key(first.key).name}",
        "import": f"Imported labels for {cues}",
        "apply groups": f"Applied saved groups with {cues}" if labels else "Applied saved groups",
        "least patch": f"Set the least patch to {first.value}",
        "verify": f"Checked a spot: {first.value}" if first.value else "Took back a check",
        CONFIRM: f"Confirmed a spot: {first.value}",
        UPDATE: str(first.value),
        "reviewed": "Finished a review of the new dates",
        "confirm objects": f"Confirmed {format_count(len(labels), 'object')}",
        "import features": f"Imported {format_count(counts['shown'], 'feature')}",
        ACCEPT_GRADES: f"Accepted the predicted grades of {format_count(len(labels), 'feature')}",
        "reshape": "Reshaped an outline",
        "square": f"Squared {format_count(counts['outline'], 'outline')}",
        "split": f"Split an object in {1 + counts['shown']}",
        "join": f"Joined {1 + counts['removed']} objects",
        "remove": f"Deleted {format_count(max(counts['removed'], 1), 'object')}",
        "segment": "Outlined objects with a segmenting model",
        "search": "Searched for similar changes",
        "compare": "Compared two dates or periods",
    }.get(event.action, event.action.capitalize())


def _describe_map_step(groups: Groups, event: Event) -> str:
    key = next(edit.value for edit in event.edits if edit.field in ("lesson", "sample"))
    return f"{_MAP_STEPS[event.action]} {groups.with_key(key).name if isinstance(key, str) else 'no group'}"


def yield_curve(journal: Journal) -> tuple[list[int], list[int]]:
    """The running counts of findings and of distinct groups, from before the first label to after the last."""
    rows, is_finding = _list_labelled(journal)
    groups = journal.cue_labels.group[rows]
    first_of_its_kind = np.zeros(len(groups), bool)
    first_of_its_kind[np.unique(groups, return_index=True)[1]] = True
    return [0, *np.cumsum(is_finding).tolist()], [0, *np.cumsum(first_of_its_kind).tolist()]
