"""Merging another analyst's copy of a project, and listing where the analysts disagree."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from terrablink.errors import Error
from terrablink.project.log.journal import Journal
from terrablink.project.storage import coordinates, cue_matching, embedding_files, relocation, site_cues
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.stored_events import VERDICTS


@dataclass(frozen=True)
class Disagreement:
    """Conflicting opinions on a cue's group, a group's interest, or the answer at a sampled spot."""

    field: Literal["label", "interest", "verdict"]
    subject: str
    """The cue's id, the group's name, or the spot's id."""
    opinions: list[tuple[str, str]]
    """(analyst, group name, interest or answer), oldest first."""


def merge_project(ours: Journal, other: Path, *, new_sites: bool = False) -> int:
    """Add another project's events to our log, and return how many were new. `other` is not changed."""
    with closing(Journal(other, ours.analyst, "read")) as theirs:
        if not _is_same_site(ours, theirs):
            raise Error(f"{theirs.path.name} shows another place than {ours.path.name}. Merge copies of one project.")
        with theirs.store.transaction(write=False):
            theirs.refresh()
            events, _ = theirs.store.events()
            touched = theirs.touched_cues(theirs.get_detection().site)
            coverage = theirs.store.coverage(theirs.get_detection().site)
    with ours.transaction():
        ours.refresh()
        grid, their_grid = ours.get_detection().survey.grid, theirs.get_detection().survey.grid
        touched = embedding_files.convert_cues(touched, theirs.get_detection(), ours.get_detection())
        touched = coordinates.reproject_cues(touched, their_grid, grid, other.name)
        site = ours.get_detection().site
        touched = [cue._replace(site=site) for cue in touched]
        events = [
            replace(event, edits=tuple(replace(e, site=site) if e.site else e for e in event.edits)) for event in events
        ]
        touched = embedding_files.fill_embeddings(touched, ours.get_detection(), ours.path)
        _import_cues(ours, touched, theirs.table.aliases)
        known_ids = {event.id for event in ours.log.events}
        new_events = [event for event in events if event.id not in known_ids]
        ours.store.append(new_events)
        if their_grid == grid:
            ours.store.add_coverage(ours.get_detection().site, coverage)
        ours.refresh()
        if new_events:
            ours.record_irreversible_step("Merging a project")
    return len(new_events)


def _is_same_site(ours: Journal, theirs: Journal) -> bool:
    """By footprints if both are georeferenced, and otherwise by the cues' chips."""
    own, other = ours.get_detection().survey, theirs.get_detection().survey
    if own.grid.crs and other.grid.crs:
        return cue_matching.on_the_same_ground(own, other)
    if own.grid.is_georeferenced != other.grid.is_georeferenced:
        return False
    own_cues, their_cues = (
        ours.store.cues_at(ours.get_detection().site),
        theirs.store.cues_at(theirs.get_detection().site),
    )
    own_chips, their_chips = ({(cue.id, cue.chips) for cue in cues if cue.outline} for cues in (own_cues, their_cues))
    if own_chips & their_chips:
        return True
    if not relocation.list_missing(own):
        return cue_matching.shows_chips(own, their_cues, other)
    if not relocation.list_missing(other):
        return cue_matching.shows_chips(other, own_cues, own)
    raise Error(
        f"Only the imagery can tell whether {theirs.path.name} shows the place of {ours.path.name}, and it is not "
        "at hand. Use File > Locate missing imagery."
    )


def _import_cues(ours: Journal, touched: Sequence[StoredCue], their_aliases: dict[str, str]) -> None:
    """Make every cue id in their log resolve to a cue here, directly or by an alias."""
    table = ours.table
    known_here = {their_id: table.own_id(alias) for alias, their_id in their_aliases.items() if alias in table}
    aliases = {cue.id: known_here[cue.id] for cue in touched if cue.id not in table and cue.id in known_here}
    if unknown := [cue for cue in touched if cue.id not in table and cue.id not in aliases]:
        named_by_them = {aliases.get(cue.id) or table.own_id(cue.id) for cue in touched}
        aliases |= _add_unknown_cues(ours, unknown, named_by_them)
    for alias, their_id in their_aliases.items():
        if alias not in table and (their_id in table or their_id in {cue.id for cue in touched}):
            aliases[alias] = aliases.get(their_id) or table.own_id(their_id)
    if aliases:
        ours.store.add_aliases(aliases)


def _add_unknown_cues(ours: Journal, unknown: Sequence[StoredCue], named_by_them: set[str]) -> dict[str, str]:
    """Store the cues of another detection, and return aliases for those that match a cue here.

    A matched cue keeps our id if our log names it, and otherwise takes theirs.
    """
    cues, named_by_us = ours.store.cues_at(ours.get_detection().site), ours.log.cues()

    def may_pair(their_cue: StoredCue, own: StoredCue) -> bool:
        return own.id not in named_by_them and (own.id in named_by_us or their_cue.origin != "marked")

    aliases = {}
    matched = cue_matching.matches(unknown, cues, ours.get_detection().survey.grid, may_pair)
    for their_cue, at in zip(unknown, matched, strict=True):
        if at is None:
            cues.append(their_cue)
        elif cues[at].id in named_by_us:
            aliases[their_cue.id] = cues[at].id
        else:
            aliases[cues[at].id] = their_cue.id
            cues[at] = cues[at]._replace(id=their_cue.id, x=their_cue.x, y=their_cue.y)
    site_cues.store_cues_with_tree(ours.store, cues, ours.get_detection())
    return aliases


def find_disagreements(journal: Journal) -> list[Disagreement]:
    """List them all. Until one is decided, a cue has its latest label, a group its highest interest, and a spot no
    answer.
    """
    log, groups = journal.log, journal.groups
    found = []
    for cue_id, entries in log.registers["label"].items():
        opinions = [(entry.event.analyst, groups.with_key(str(entry.value)).name) for entry in entries if entry.value]
        if len({group for _, group in opinions}) > 1:
            found.append(Disagreement("label", cue_id, opinions))
    for group in groups.all:
        opinions = [(entry.event.analyst, str(entry.value)) for entry in log.entries("interest", group.key)]
        if len({interest for _, interest in opinions}) > 1:
            found.append(Disagreement("interest", group.name, opinions))
    for spot_id, entries in log.registers["verdict"].items():
        opinions = [(entry.event.analyst, str(entry.value)) for entry in entries if entry.value in VERDICTS]
        if len({answer for _, answer in opinions}) > 1:
            found.append(Disagreement("verdict", spot_id, opinions))
    return found
