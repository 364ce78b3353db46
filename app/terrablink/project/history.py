"""Who did what and when, and how the search is paying."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from terrablink.project.log import Event
from terrablink.project.project import Project

BREAK = timedelta(minutes=30)
"""A pause this long ends a sitting."""


@dataclass(frozen=True)
class Sitting:
    analyst: str
    events: list[Event]
    looks: int
    findings: int

    @property
    def start(self) -> datetime:
        return self.events[0].time

    @property
    def duration(self) -> timedelta:
        return self.events[-1].time - self.start


def sittings(project: Project) -> list[Sitting]:
    """Oldest first. A look is a cue that was labelled or set aside, and not undone."""
    runs: list[list[Event]] = []
    latest: dict[str, list[Event]] = {}
    for event in project.log.events:
        if event.analyst not in latest or event.time - latest[event.analyst][-1].time > BREAK:
            latest[event.analyst] = []
            runs.append(latest[event.analyst])
        latest[event.analyst].append(event)
    findings, cues, result = {cue.id for cue in project.findings()}, project.labels().keys(), []
    for events in runs:
        edits = [e for event in events if event.id not in project.log.undone for e in event.edits if e.value]
        labelled = {e.key for e in edits if e.field == "label" and e.key in cues}
        looks = labelled | {e.key for e in edits if e.field == "later"}
        result.append(Sitting(events[0].analyst, events, len(looks), len(labelled & findings)))
    return result


def describe(project: Project, event: Event) -> str:
    """An event in a few words."""
    if event.target:
        return "Undid an action" if event.action == "undo" else "Redid an action"
    labels = [edit for edit in event.edits if edit.field == "label"]
    cues = f"{len(labels):,} cue{'s' * (len(labels) != 1)}"
    first = event.edits[0]
    if event.action in ("label", "mark", "decide") and labels and labels[0].value:
        verb = "Marked" if event.action == "mark" else "Labelled"
        return f"{verb} {cues} as {project.grouping.with_key(str(labels[0].value)).name}"
    if event.action == "group":
        changes = ", ".join(f"{edit.field} to {edit.value}" for edit in event.edits)
        return f"Set {changes} for {project.grouping.with_key(first.key).name}"
    return {
        "unlabel": f"Unlabelled {cues}",
        "later": "Set a cue aside",
        "note": f"Noted: {first.value}" if first.value else "Cleared a note",
        "merge groups": f"Merged a group into {project.grouping.with_key(first.key).name}",
        "delete group": f"Deleted the group {project.grouping.with_key(first.key).name}",
        "import": f"Imported labels for {cues}",
        "apply groups": f"Applied saved groups with {cues}",
        "search": "Searched for similar changes",
    }.get(event.action, event.action.capitalize())


def yield_curve(project: Project) -> tuple[list[int], list[int]]:
    """The findings, and the kinds seen, after each look from none onwards."""
    findings, kinds, seen = [0], [0], set()
    for cue_id, group in project.grouping.of_cue.items():
        if cue_id in project.table and project.review.shown[project.table.row_of(cue_id)]:
            seen.add(group.key)
            findings.append(findings[-1] + (group.interest != "ignore"))
            kinds.append(len(seen))
    return findings, kinds
