"""Merging another analyst's project.

Each copy has its own names for sites and colours for groups, and may have its own ids for cues. A merge translates all
three.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

from msgspec.structs import replace

from terrablink.errors import WouldAddSites
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project.log import updates
from terrablink.project.log.colours import choose_colour
from terrablink.project.log.event_log import EDIT_GROUP
from terrablink.project.log.irreversible_steps import record_irreversible_step
from terrablink.project.log.journal import Journal
from terrablink.project.storage import (
    coordinates,
    cue_matching,
    embedding_files,
    folder,
    repeated_cues,
    site_copies,
    site_cues,
)
from terrablink.project.storage.records import OWN_OUTLINES, Detection, StoredCue
from terrablink.project.storage.site_matching import StoredSites, match_sites
from terrablink.project.storage.stored_events import CUE_FIELDS, Edit, Event
from terrablink.project.storage.unfinished_sites import UnfinishedSites

_OUTLINE_RANKS = {"proposed": 1, "segmented": 2, "forced": 3, "marked": 3}


def merge_project(ours: Journal, other: Path, *, new_sites: bool = False) -> int:
    """Add another project's events to our log, and return how many were new. It is whole or not at all.

    With `new_sites`, its sites that we lack are taken too. `other` is not changed.
    """
    ours.refresh()
    with closing(Journal(other, ours.analyst, "read")) as theirs:
        names, lacking = _match_sites(ours, theirs, new_sites=new_sites)
        with folder.lock_project(ours.path) if lacking else nullcontext():
            if lacking and ours.refresh():  # a detection has just finished
                names, lacking = _match_sites(ours, theirs, new_sites=new_sites)
            planned = site_copies.plan_copies(lacking, other, ours.path, ours.detections)
            with site_copies.receive_files(ours.store, ours.path, planned) as files:
                files.copy(theirs.detections, other)  # before any transaction, so that both can be reviewed meanwhile
                with ours.transaction():
                    count = _Merge(ours, theirs, names, planned).store_all()
                    files.reveal()
    return count


def _match_sites(ours: Journal, theirs: Journal, *, new_sites: bool) -> tuple[dict[str, str], list[Detection]]:
    """Our names for their sites, and those that we lack."""
    their_sites, own_sites = (StoredSites(journal.store, journal.detections) for journal in (theirs, ours))
    names = match_sites(their_sites, own_sites, loosely=not new_sites)
    lacking = [site for site in theirs.detections if site not in names]
    if lacking and not new_sites:
        one = len(lacking) == 1
        raise WouldAddSites(
            f"{theirs.path.name} shows {'another place' if one else 'other places'} than {ours.path.name}: "
            f"{join_names(lacking)}. To take {'it' if one else 'them'} too, allow new sites (--new-sites)."
        )
    return names, [theirs.detections[site] for site in lacking]


class _Merge:
    """The part of a merge that writes to our database. It reads one of their sites at a time."""

    def __init__(
        self, ours: Journal, theirs: Journal, matched: Mapping[str, str], planned: Mapping[str, Detection]
    ) -> None:
        self._ours, self._theirs, self._planned = ours, theirs, planned
        self._names = {**matched, **{site: copy.site for site, copy in planned.items()}}
        """Our name for each of their sites."""
        self._other_ids: dict[str, str] = {}
        """For their ids that mean a cue of another site here."""
        self._colours: dict[tuple[str, str], str] = {}
        """Our colour for each group's key and colour in their log."""

    def store_all(self) -> int:
        """Returns the count of new events."""
        ours, theirs = self._ours, self._theirs
        ours.refresh()
        with theirs.store.transaction(write=False):
            self._refresh_theirs()
            touched = defaultdict(list)
            for cue in theirs.store.cues(sorted(theirs.log.cues())):
                touched[cue.site].append(cue)
            for site in self._names:
                if site in self._planned:
                    self._take_site(site)
                else:
                    self._join_site(site, touched[site])
            events, _ = theirs.store.events()
        known_ids = {event.id for event in ours.log.events}
        events = [event for event in events if event.id not in known_ids]
        self._colours = _match_colours(ours, theirs, events)
        new_events = [replace(event, edits=tuple(map(self._translate, event.edits))) for event in events]
        ours.store.append(new_events)
        ours.refresh()
        if new_events or self._planned:
            self._mark_repeated(new_events)
            record_irreversible_step(ours.store, ours.log, ours.analyst, "Merging a project")
        return len(new_events)

    def _refresh_theirs(self) -> None:
        """They may have labelled meanwhile, but the sites that were matched and copied must be as they were."""
        theirs, revision = self._theirs, self._theirs.revision
        theirs.refresh()
        if self._planned or theirs.detections.keys() != self._names.keys():
            theirs.require_revision(revision)

    def _mark_repeated(self, new_events: Sequence[Event]) -> None:
        """At the new sites, and where labels have come or gone, since a labelled cue is never a repeat."""
        ours = self._ours
        event_ids = {event.target or event.id for event in new_events}
        events = (event for event in ours.log.events if event.id in event_ids)
        named = {edit.key for event in events for edit in event.edits if edit.field in CUE_FIELDS}
        sites = {site for _, site in ours.store.locate_cues(named).values()}
        labelled_ids = ours.log.cues_in_use()
        for site in sorted(sites.union(copy.site for copy in self._planned.values())):
            repeated_cues.mark_repeated(ours.store, site, labelled_ids, detections=ours.detections)
        ours.refresh()

    def _translate(self, edit: Edit) -> Edit:
        if edit.field in CUE_FIELDS:
            edit = replace(edit, key=self._translate_id(edit.key))
        elif edit.field == "colour":
            edit = replace(edit, value=self._colours[edit.key, str(edit.value)])
        elif edit.field == "update" and self._other_ids:
            edit = replace(edit, detail=updates.rename_cues(edit.detail, self._translate_id))
        return replace(edit, site=self._names.get(edit.site, edit.site))

    def _translate_id(self, cue_id: str) -> str:
        return self._other_ids.get(cue_id, cue_id)

    def _adopt(self, cues: Sequence[StoredCue], site: str) -> tuple[list[StoredCue], dict[str, str]]:
        """Their cues of one site, and those cues' aliases, as they are called at our `site`."""
        ids = {cue.id for cue in cues}
        aliases = {alias: cue_id for alias, cue_id in self._theirs.table.aliases.items() if cue_id in ids}
        placed = [cue.id for cue in cues if cue.origin != "example"]  # an example is the same at any site
        self._other_ids |= cue_matching.choose_other_ids(self._ours.store, site, [*placed, *aliases])
        return (
            [cue._replace(id=self._translate_id(cue.id), site=site, repeated=False) for cue in cues],
            {self._translate_id(alias): self._translate_id(cue_id) for alias, cue_id in aliases.items()},
        )

    def _take_site(self, their_site: str) -> None:
        own, other, detection = self._ours.store, self._theirs.store, self._planned[their_site]
        cues, aliases = self._adopt(other.cues_at(their_site), detection.site)
        known_examples = own.locate_cues(cue.id for cue in cues if cue.origin == "example")
        own.put_detection(detection)
        site_cues.store_cues_with_tree(own, [cue for cue in cues if cue.id not in known_examples], detection)
        own.add_aliases(aliases)
        own.replace_suspected_clouds(detection.site, other.suspected_clouds(their_site))
        own.add_coverage(detection.site, other.coverage(their_site))
        if (unfinished := UnfinishedSites.read(own)).discard(detection.site):
            unfinished.write(own)

    def _join_site(self, their_site: str, touched: Sequence[StoredCue]) -> None:
        ours, theirs = self._ours, self._theirs
        own, other = ours.detections[self._names[their_site]], theirs.detections[their_site]
        if other.survey.grid == own.survey.grid:
            ours.store.add_coverage(own.site, theirs.store.coverage(their_site))
        if touched:
            cues, aliases = self._adopt(touched, own.site)
            cues = embedding_files.convert_cues(cues, other, own)
            cues = coordinates.reproject_cues(cues, other.survey.grid, own.survey.grid, theirs.path.name)
            _import_cues(ours, own, embedding_files.fill_embeddings(cues, own, ours.path), aliases)


def _match_colours(ours: Journal, theirs: Journal, new_events: Sequence[Event]) -> dict[tuple[str, str], str]:
    """Our groups keep their colours, unless the colleague has chosen others. Their groups keep those that are free."""
    taken = ours.groups.list_taken_colours()
    matched: dict[tuple[str, str], str] = {}
    choices = (edit for event in new_events if event.action == EDIT_GROUP for edit in event.edits)
    renamed = {edit.key for edit in choices if edit.field == "name"}
    edits = ((event, edit) for event in new_events for edit in event.edits if edit.field == "colour")
    for event, edit in edits:
        key, colour = edit.key, str(edit.value)
        their_group = theirs.groups.with_key(key)
        own_group = ours.groups.find(their_group.name)
        alike = [one.key for one in theirs.groups.all if one.colour == colour and one.key != key]
        if event.action != EDIT_GROUP and ("colour", key) in ours.log.made_with:
            here = str(ours.log.made_with["colour", key])
        elif own_group and own_group.key not in renamed and (event.action != EDIT_GROUP or own_group.colour == colour):
            here = own_group.colour
        elif event.action == EDIT_GROUP and alike:  # they chose to give two groups one colour
            here = matched.get((alike[0], colour), ours.groups.with_key(alike[0]).colour)
        else:
            here = choose_colour(taken, their_group.interest, colour)
        taken.add(matched.setdefault((key, colour), here))
    return matched


def _import_cues(
    ours: Journal, detection: Detection, touched: Sequence[StoredCue], their_aliases: Mapping[str, str]
) -> None:
    """Make each of these ids and aliases resolve to a cue here, directly or by an alias."""
    located = ours.store.locate_cues([*(cue.id for cue in touched), *their_aliases])
    own_ids = {their_id: own_id for their_id, (own_id, _) in located.items()}
    known_by_alias = {their_id: own_ids[alias] for alias, their_id in their_aliases.items() if alias in own_ids}
    aliases = {their_id: own_id for their_id, own_id in known_by_alias.items() if their_id not in own_ids}
    _take_confirmed_outlines(ours, detection, touched)
    if unknown := [cue for cue in touched if cue.id not in own_ids and cue.id not in aliases]:
        named_by_them = {aliases.get(cue.id) or own_ids.get(cue.id, cue.id) for cue in touched}
        aliases |= _add_unknown_cues(ours, detection, unknown, named_by_them)
    for alias, their_id in their_aliases.items():
        if alias not in own_ids:
            aliases[alias] = aliases.get(their_id) or own_ids.get(their_id, their_id)
    if aliases:
        ours.store.add_aliases(aliases)


def _take_confirmed_outlines(ours: Journal, detection: Detection, touched: Sequence[StoredCue]) -> None:
    """A proposal keeps its id as its map changes. One that still waits here becomes what they judged."""
    theirs = {cue.id: cue for cue in touched if cue.proposed_as}
    in_use = ours.log.cues_in_use()
    pairs = ((own, theirs[own.id]) for own in ours.store.cues(cue_id for cue_id in theirs if cue_id not in in_use))
    if changed := [one for own, one in pairs if (one.outline, one.proposed_as) != (own.outline, own.proposed_as)]:
        ours.store.replace_objects(changed)


def _add_unknown_cues(
    ours: Journal, detection: Detection, unknown: Sequence[StoredCue], named_by_them: set[str]
) -> dict[str, str]:
    """Store the cues of another detection, and return aliases for those that match a cue here.

    A matched cue keeps our id if our log names it, and otherwise takes theirs.
    """
    cues, named_by_us = ours.store.cues_at(detection.site), ours.log.cues()

    def may_pair(their_cue: StoredCue, own: StoredCue) -> bool:
        origins = {their_cue.origin, own.origin}
        if own.id in named_by_them or "imported" in origins:
            return False
        if origins.isdisjoint(OWN_OUTLINES):
            return True
        return own.id in in_use and cue_matching.outline_one_thing(their_cue, own)

    aliases, in_use = {}, ours.log.cues_in_use()
    matched = cue_matching.matches(unknown, cues, detection.survey.grid, may_pair)
    for their_cue, at in zip(unknown, matched, strict=True):
        if at is None:
            cues.append(their_cue)
        elif cues[at].id in named_by_us:
            aliases[their_cue.id] = cues[at].id
            if _rank_outline(their_cue) > _rank_outline(cues[at]):
                cues[at] = their_cue._replace(id=cues[at].id)
        else:
            aliases[cues[at].id] = their_cue.id
            cues[at] = cues[at]._replace(id=their_cue.id, x=their_cue.x, y=their_cue.y)
    site_cues.store_cues_with_tree(ours.store, cues, detection)
    return aliases


def _rank_outline(cue: StoredCue) -> tuple[int, bytes]:
    """Of two outlines of one thing, both copies keep the same: a drawn one, else a model's, else the map's."""
    rank = _OUTLINE_RANKS.get(cue.origin, 0)
    return rank, (cue.outline or b"") if rank else b""
