"""Joining the work of several analysts."""

import os
from dataclasses import dataclass
from typing import Literal

from terrablink.errors import Error
from terrablink.imagery.mosaics import share_within
from terrablink.project import records
from terrablink.project.project import Project, open_project


@dataclass(frozen=True)
class Disagreement:
    """About a cue's group, or a group's interest."""

    field: Literal["label", "interest"]
    subject: str
    """The cue's id, or the group's name."""
    opinions: list[tuple[str, str]]
    """(analyst, group name or interest), oldest first."""


def merge(project: Project, other: str | os.PathLike[str]) -> int:
    """Take in another project's log, and return how many events were new. `other` is not changed."""
    with open_project(other) as theirs:
        events, grid, name = theirs.log.events, project.survey.grid, theirs.path.name
        touched = records.in_crs(theirs.store.records(sorted(theirs.log.cues())), theirs.survey.grid, grid, name)
        placed = grid.placed
        overlap = max(share_within(grid, theirs.survey.grid), share_within(theirs.survey.grid, grid))
        if not overlap or (
            not placed and not {f.id for f in theirs.survey.frames} & {f.id for f in project.survey.frames}
        ):
            raise Error(f"{name} shows another place than {project.path.name}. Merge copies of one project.")
        looked = theirs.store.rows("SELECT * FROM looked") if theirs.survey.grid == grid else []
    with project.store.transaction():
        project.refresh()
        known = {event.id for event in project.log.events}
        new = [event for event in events if event.id not in known]
        if foreign := [record for record in touched if record.id not in project.table]:
            joined = records.keeping(
                foreign, project.store.records(), grid, project.log.cues() | {r.id for r in touched}
            )
            project.store.replace_cues(*records.related(joined, grid))
        project.store.append(new)
        project.store.add_looked(looked)
    project.refresh()
    return len(new)


def disagreements(project: Project) -> list[Disagreement]:
    """Until one is decided, a cue has its latest label and a group its highest interest."""
    project.refresh()
    log, found = project.log, []
    for cue_id, entries in log.registers["label"].items():
        opinions = [(e.event.analyst, project.grouping.with_key(str(e.value)).name) for e in entries if e.value]
        if len({group for _, group in opinions}) > 1:
            found.append(Disagreement("label", cue_id, opinions))
    for group in project.grouping.all:
        opinions = [(entry.event.analyst, str(entry.value)) for entry in log.entries("interest", group.key)]
        if len({interest for _, interest in opinions}) > 1:
            found.append(Disagreement("interest", group.name, opinions))
    return found


def decide(project: Project, disagreement: Disagreement, choice: str) -> None:
    if disagreement.field == "label":
        project.label(disagreement.subject, choice)
    else:
        project.edit_group(disagreement.subject, interest=choice)
