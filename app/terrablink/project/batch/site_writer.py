"""Storing scored sites in a project's database, each in one transaction. Whatever an analyst has labelled survives.

Only the log and the site at hand are read, so a site costs the same to store however many are there already.
"""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from terrablink.files import replacing
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.inputs import Input, locate_input
from terrablink.project.batch.site_task import ScoredSite
from terrablink.project.log import updates
from terrablink.project.log.event_log import Log
from terrablink.project.log.irreversible_steps import record_irreversible_step
from terrablink.project.storage import coordinates, cue_matching, embedding_files, folder, relocation, repeated_cues
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.site_cues import store_cues_with_tree
from terrablink.project.storage.store import Store
from terrablink.project.storage.unfinished_sites import UnfinishedSites

_DEM_MEMO = "dem"


class SiteWriter:
    """The project that a run writes to, whose lock the caller holds. Its database is made with its first site."""

    def __init__(self, path: Path, analyst: str, dem: Input | None = None) -> None:
        self.path, self.analyst, self._dem = path, analyst, dem
        self.detections: dict[str, Detection] = {}
        self.unfinished = UnfinishedSites()
        self._store: Store | None = None
        self._log, self._log_row = Log(), 0
        self._may_be_undone = folder.is_finished(path)
        """Whether there may be actions from before this run, which an undo could take back in its place."""
        if folder.is_finished(path):
            self.detections = read_detections(path)
            self.unfinished = UnfinishedSites.read(self.store)

    def close(self) -> None:
        if self._store:
            self._store.close()

    @property
    def store(self) -> Store:
        self._store = self._store or Store(self.path / folder.DATABASE)
        return self._store

    def read_log(self) -> Log:
        """The log, with whatever analysts have done since the last call."""
        events, self._log_row = self.store.events(self._log_row)
        self._log.extend(events)
        return self._log

    def read_touched_cues(self, site: str) -> list[StoredCue]:
        """Every cue of a site that the log names."""
        return [cue for cue in self.store.cues(sorted(self._to_own_ids(self.read_log().cues()))) if cue.site == site]

    def _to_own_ids(self, logged_ids: set[str]) -> set[str]:
        aliases = self.store.aliases()
        return {aliases.get(cue_id, cue_id) for cue_id in logged_ids}

    def save_unfinished(self) -> None:
        """Store which sites wait or have failed, if there is a database yet."""
        if self.detections:
            self.unfinished.write(self.store)

    def write(self, scored: ScoredSite, added: Sequence[Acquisition] = ()) -> None:
        """Store a site. `added` are the dates that are news."""
        self.unfinished.note_success(scored.detection.site, scored.detection.survey.files())
        detection = self._write_next(scored, added) if self.detections else self._write_first(scored)
        self.detections[detection.site] = detection
        self._may_be_undone = False

    def _write_first(self, scored: ScoredSite) -> Detection:
        with (
            replacing(self.path / folder.DATABASE) as draft,
            closing(Store(draft, "create")) as store,
            store.transaction(),
        ):
            self._put_site(store, scored)
        return scored.detection

    def _write_next(self, scored: ScoredSite, added: Sequence[Acquisition]) -> Detection:
        """The log is read under the write lock, so a label given during the detection is kept too."""
        store, site = self.store, scored.detection.site
        with store.transaction():
            scored = scored._replace(cues=cue_matching.avoid_clashes(store, site, scored.cues))
            if old := store.detection(site):
                scored = self._carry_over(old, scored, added)
            self._put_site(store, scored)
            repeated_cues.mark_repeated(
                store,
                site,
                self._to_own_ids(self.read_log().cues_in_use()),
                detections=self.detections | {site: scored.detection},
                former_grid=old.survey.grid if old else None,
            )
            if self._may_be_undone:
                step = "Adding dates" if added else "Detecting again" if old else "Adding sites"
                record_irreversible_step(store, self._log, self.analyst, step)
        return scored.detection

    def _carry_over(self, old: Detection, scored: ScoredSite, added: Sequence[Acquisition]) -> ScoredSite:
        """A known site keeps its pixel size, its proposals and the cues that analysts have touched.

        New dates go in the log."""
        detection, grid = scored.detection, scored.detection.survey.grid
        lasting = [*self.read_touched_cues(old.site), *self.store.proposals_at(old.site)]
        touched = embedding_files.convert_cues(list({cue.id: cue for cue in lasting}.values()), old, detection)
        touched = coordinates.reproject_cues(touched, old.survey.grid, grid, self.path.name)
        touched = embedding_files.fill_embeddings(touched, detection, self.path)
        cues = cue_matching.keep_touched(touched, self._resolve_aliases(scored.cues), grid)
        if added:
            known_ids = {cue.id for cue in self.store.bare_cues(old.site)}
            addition = updates.summarise_addition(added, known_ids, touched, cues)
            self.store.append([updates.make_update_event(self._log, self.analyst, old.site, added, addition)])
        pixel_size_m = None if grid.geod else detection.pixel_size_m or old.pixel_size_m
        return scored._replace(detection=replace(detection, pixel_size_m=pixel_size_m), cues=cues)

    def _resolve_aliases(self, cues: list[StoredCue]) -> list[StoredCue]:
        """A cue may be found again under an id that a merge has made another's alias."""
        aliases = self.store.aliases()
        renamed = (cue._replace(id=aliases[cue.id]) if cue.id in aliases else cue for cue in cues)
        return list({cue.id: cue for cue in renamed}.values())

    def _put_site(self, store: Store, scored: ScoredSite) -> None:
        store.put_detection(scored.detection)
        store_cues_with_tree(store, scored.cues, scored.detection)
        store.replace_suspected_clouds(scored.detection.site, scored.cloud_masks)
        self.unfinished.write(store)
        if self._dem is not None:
            store.set_memo(_DEM_MEMO, os.fsencode(locate_input(self._dem).file))


def read_given_dem(project: Path) -> str | None:
    """The last DEM that a project was given. None if it is gone, or is at an address that this user did not give."""
    with closing(Store(project / folder.DATABASE, "read")) as store:
        dem = os.fsdecode(store.memo(_DEM_MEMO) or b"")
    return dem if dem and relocation.is_available(dem) else None


def read_detections(project: Path) -> dict[str, Detection]:
    """A project's sites by name, with their imagery where it lies now. There are none unless it is finished."""
    if not folder.is_finished(project):
        return {}
    with closing(Store(project / folder.DATABASE, "read")) as store:
        stored = store.detections()
    return {
        site: replace(detection, survey=relocation.follow_project(detection, project), folder=str(project))
        for site, detection in stored.items()
    }


def has_unfinished_sites(project: Path) -> bool:
    if not folder.is_finished(project):
        return False
    with closing(Store(project / folder.DATABASE, "read")) as store:
        return bool(UnfinishedSites.read(store).entries)
