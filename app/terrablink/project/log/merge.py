"""Joining the work of several analysts."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from terrablink.errors import Error
from terrablink.project.log.journal import Journal
from terrablink.project.storage import coordinates, cue_matching, embedding_files, relocation, store
from terrablink.project.storage.events import VERDICTS
from terrablink.project.storage.records import StoredCue


@dataclass(frozen=True)
class Disagreement:
    """About a cue's group, a group's interest, or the answer at a sampled spot."""

    field: Literal["label", "interest", "verdict"]
    subject: str
    """The cue's id, the group's name, or the spot's id."""
    opinions: list[tuple[str, str]]
    """(analyst, group name, interest or answer), oldest first."""


def merge(ours: Journal, other: Path) -> int:
    """Take in another project's log, and return how many events were new. `other` is not changed."""
    with closing(Journal(other, ours.analyst, "read")) as theirs:
        _require_one_site(ours, theirs)
        with theirs.store.transaction(write=False):
            theirs.refresh()
            events, touched, coverage = theirs.store.events()[0], theirs.touched_cues(), theirs.store.coverage()
    try:
        with ours.store.transaction():
            ours.refresh()
            grid, their_grid = ours.detection.survey.grid, theirs.detection.survey.grid
            touched = embedding_files.carried_cues(touched, theirs.detection, ours.detection)
            touched = coordinates.in_crs(touched, their_grid, grid, other.name)
            _take_cues(ours, embedding_files.described(touched, ours.detection, ours.path), theirs.table.aliases)
            known = {event.id for event in ours.log.events}
            new = [event for event in events if event.id not in known]
            ours.store.append(new)
            ours.store.add_coverage(coverage if their_grid == grid else [])
            ours.refresh()
            if new:
                ours.note_fixed_step("Merging a project")
    except BaseException:
        ours.forget_the_unstored()
        raise
    return len(new)


def _require_one_site(ours: Journal, theirs: Journal) -> None:
    if not _one_site(ours, theirs):
        raise Error(f"{theirs.path.name} shows another place than {ours.path.name}. Merge copies of one project.")


def _one_site(ours: Journal, theirs: Journal) -> bool:
    own, other = ours.detection.survey, theirs.detection.survey
    if own.grid.crs and other.grid.crs:
        return cue_matching.on_the_same_ground(own, other)
    if own.grid.placed != other.grid.placed:
        return False
    own_cues, their_cues = ours.store.cues(), theirs.store.cues()
    own_chips, their_chips = ({(cue.id, cue.chips) for cue in cues if cue.outline} for cues in (own_cues, their_cues))
    if own_chips & their_chips:
        return True
    if not relocation.missing(own):
        return cue_matching.shows_chips(own, their_cues, other)
    if not relocation.missing(other):
        return cue_matching.shows_chips(other, own_cues, own)
    raise Error(
        f"Only the imagery can tell whether {theirs.path.name} shows the place of {ours.path.name}, and it is not "
        "at hand. Use File > Locate missing imagery."
    )


def _take_cues(ours: Journal, touched: Sequence[StoredCue], their_aliases: dict[str, str]) -> None:
    """Make every id in their log lead to a cue here, with one cue for each change."""
    table = ours.table
    known_here = {their_id: table.own_id(alias) for alias, their_id in their_aliases.items() if alias in table}
    aliases = {cue.id: known_here[cue.id] for cue in touched if cue.id not in table and cue.id in known_here}
    if strangers := [cue for cue in touched if cue.id not in table and cue.id not in aliases]:
        named_by_them = {aliases.get(cue.id) or table.own_id(cue.id) for cue in touched}
        aliases |= _join_strangers(ours, strangers, named_by_them)
    for alias, their_id in their_aliases.items():
        if alias not in table and (their_id in table or their_id in {cue.id for cue in touched}):
            aliases[alias] = aliases.get(their_id) or table.own_id(their_id)
    if aliases:
        ours.store.add_aliases(aliases)


def _join_strangers(ours: Journal, strangers: Sequence[StoredCue], named_by_them: set[str]) -> dict[str, str]:
    """Store cues of another detection, and return the aliases that this takes.

    A cue here that shows the same change keeps its id if our log names it, and otherwise takes theirs.
    """
    cues, named_by_us = ours.store.cues(), ours.log.cues()

    def may_pair(stranger: StoredCue, own: StoredCue) -> bool:
        return own.id not in named_by_them and (own.id in named_by_us or stranger.origin != "marked")

    aliases, matched = {}, cue_matching.matches(strangers, cues, ours.detection.survey.grid, may_pair)
    for stranger, at in zip(strangers, matched, strict=True):
        if at is None:
            cues.append(stranger)
        elif cues[at].id in named_by_us:
            aliases[stranger.id] = cues[at].id
        else:
            aliases[cues[at].id] = stranger.id
            cues[at] = cues[at]._replace(id=stranger.id, x=stranger.x, y=stranger.y)
    store.store_related(ours.store, cues, ours.detection)
    return aliases


def disagreements(journal: Journal) -> list[Disagreement]:
    """Until one is decided, a cue has its latest label, a group its highest interest, and a spot no answer."""
    log, groups, found = journal.log, journal.groups, []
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
