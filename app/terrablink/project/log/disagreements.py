"""Where merged analysts have given one thing different answers, without seeing each other's."""

from dataclasses import dataclass
from typing import Literal

import shapely

from terrablink.errors import Error
from terrablink.project.log.event_log import Log, LogEntry
from terrablink.project.log.journal import Journal
from terrablink.project.log.outlines import decode_outlines
from terrablink.project.storage.stored_events import VERDICTS, Edit, EditField


@dataclass(frozen=True)
class Disagreement:
    """Conflicting opinions on a cue's group or outline, a group's interest, or the answer at a sampled spot."""

    field: Literal["label", "outline", "interest", "verdict"]
    subject: str
    """The cue's id, the group's name, or the spot's id."""
    opinions: list[tuple[str, str]]
    """(analyst, group name, outline in words, interest or answer), oldest first."""


def find_disagreements(journal: Journal) -> list[Disagreement]:
    """Until one is decided, a cue has its latest label and outline, a group its highest interest, and a spot no
    answer.
    """
    log, groups = journal.log, journal.groups
    found = []
    for cue_id, entries in _list_concurrent(journal, "label"):
        opinions = [(entry.event.analyst, groups.with_key(str(entry.value)).name) for entry in entries if entry.value]
        if len({group for _, group in opinions}) > 1:
            found.append(Disagreement("label", cue_id, opinions))
    for cue_id, _ in _list_concurrent(journal, "outline"):
        if len(outlines := _list_rival_outlines(log, cue_id)) > 1:
            found.append(
                Disagreement("outline", cue_id, [(one.event.analyst, words) for words, one in outlines.items()])
            )
    for group in groups.all:
        opinions = [(entry.event.analyst, str(entry.value)) for entry in log.entries("interest", group.key)]
        if len({interest for _, interest in opinions}) > 1:
            found.append(Disagreement("interest", group.name, opinions))
    for spot_id, entries in _list_concurrent(journal, "verdict"):
        opinions = [(entry.event.analyst, str(entry.value)) for entry in entries if entry.value in VERDICTS]
        if len({answer for _, answer in opinions}) > 1:
            found.append(Disagreement("verdict", spot_id, opinions))
    return found


def _list_concurrent(journal: Journal, field: EditField) -> list[tuple[str, list[LogEntry]]]:
    return [(key, entries) for key, entries in journal.log.registers[field].items() if len(entries) > 1]


def _list_rival_outlines(log: Log, cue_id: str) -> dict[str, LogEntry]:
    """The different outlines that analysts gave a cue without seeing each other's, by a few words for each."""
    distinct = {entry.value: entry for entry in log.entries("outline", cue_id) if entry.value}
    return {f"outline {number}": entry for number, entry in enumerate(distinct.values(), 1)}


def outline_decision_edits(journal: Journal, disagreement: Disagreement, choice: str) -> list[Edit]:
    """Those that settle a disagreement on an outline."""
    if (chosen := _list_rival_outlines(journal.log, disagreement.subject).get(choice)) is None:
        raise Error(f"{choice!r} is none of the outlines in dispute. Take one from the disagreement's opinions.")
    return [journal.cue_edit("outline", disagreement.subject, chosen.value)]


def read_rival_outlines(journal: Journal, cue_id: str) -> dict[str, shapely.Geometry]:
    """In the CRS of the cue's site, by the words that a disagreement has for each."""
    cue = journal.get_cue(cue_id)
    values = {words: str(entry.value) for words, entry in _list_rival_outlines(journal.log, cue.id).items()}
    grid = journal.detections[cue.site].survey.grid
    return {words: decode_outlines([value], grid)[0] for words, value in values.items()}
