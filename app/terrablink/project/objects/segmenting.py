"""Running a segmenting model over some groups' maps, and logging its outlines as one undoable step.

Only the plain objects that it has not yet looked at are outlined. Each window's candidates are kept on disk until the
step is logged, so a run that was stopped resumes.
"""

import math
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import shapely
from msgspec.structs import replace as replace_fields

from terrablink.embeddings import model_lookup
from terrablink.embeddings.model import SEGMENTER
from terrablink.embeddings.segmenter import Segmenter, load_segmenter
from terrablink.errors import Error
from terrablink.files import replacing, writing
from terrablink.imagery.inputs import Input
from terrablink.imagery.reader import Reader
from terrablink.mapping.segmenting.candidates import CandidateOutlines, PromptedWindow, find_candidates, plan_windows
from terrablink.mapping.segmenting.site_run import SiteRun
from terrablink.progress import Progress, report_part
from terrablink.project import home
from terrablink.project.log.journal import Journal
from terrablink.project.maps import logged_segments
from terrablink.project.maps.group_maps import Maps
from terrablink.project.maps.logged_segments import LoggedRun
from terrablink.project.maps.mosaic import hold_still, walk_sites
from terrablink.project.maps.open_sites import digest_facts
from terrablink.project.storage import folder
from terrablink.project.storage.stored_events import Edit

MAX_WINDOWS = 1000
"""In one run. Each takes two encodings, and up to some thousands of prompts."""

_BATCH_WINDOWS = 9
_CANDIDATES = "candidates"


def segment_objects(journal: Journal, maps: Maps, group: str | None, model: Input, progress: Progress) -> None:
    """With no group, all that are counted. `maps` must be of the journal as it is now.

    Naming a model allows its download. The groups' outlines by any other model are replaced.
    """
    numbers = None if group is None else [maps.get_number(group)]
    if numbers and (named := maps.groups[numbers[0] - 1]).counted is False:
        raise Error(f"{named.name!r} is marked as not counted, so it has no things to outline. Count it first.")
    if not (name := model_lookup.full_name(model)):
        raise Error(f"A segmenting model needs a name, such as {SEGMENTER.suggested}.")
    home.allow_model(name)
    _Segmenting(journal, maps, numbers, name, progress).run()


class _Segmenting:
    """One run. It opens one site at a time."""

    def __init__(self, journal: Journal, maps: Maps, groups: list[int] | None, model: str, progress: Progress) -> None:
        self._journal, self._groups, self._model, self._progress = journal, groups, model, progress
        runs = [run for run in logged_segments.list_runs(journal, maps.groups) if run.site in maps.sites]
        self._superseded = [run for run in runs if self._is_superseded(run)]
        self._holding = [run for run in runs if run not in self._superseded]
        for site in {run.site for run in self._superseded}:
            own = [run for run in self._holding if run.site == site]
            placed = logged_segments.place_runs(journal.log, own, maps.sites.detections[site].survey)
            maps = replace(maps, sites=maps.sites.swap_segments(site, placed))
        self._maps = maps

    @cached_property
    def _segmenter(self) -> Segmenter:
        """It is loaded only if it is needed, so a colleague can repeat the call without it."""
        return load_segmenter(self._model, may_fetch=True, progress=self._progress)

    def _is_superseded(self, run: LoggedRun) -> bool:
        record = logged_segments.read_record(self._journal.log, run)
        is_chosen = self._groups is None or run.group in self._groups
        return is_chosen and record.model != self._model and record.weights != self._segmenter.pin.digest

    def run(self) -> None:
        if not self._holding:
            _ = self._segmenter  # so that a wrong name is refused before any map is traced
        self._maps.require_teachers()
        sites = self._list_sites_to_do()
        edits: list[Edit] = []
        for site, site_progress in walk_sites(sites, self._progress):
            edits += self._outline_site(site, site_progress)
        self._log(edits)
        for site in sites:
            shutil.rmtree(self._find_cache(site), ignore_errors=True)

    def _list_sites_to_do(self) -> list[str]:
        """It refuses as soon as there is too much."""
        sites, window_count = [], 0
        for site, site_progress in walk_sites(list(self._maps.sites), self._progress):
            _, windows = self._plan(site, site_progress)
            sites += [site] * bool(windows)
            if (window_count := window_count + len(windows)) > MAX_WINDOWS:
                raise Error(
                    f"These objects lie in more than {MAX_WINDOWS:,} of the model's windows, which is the limit for "
                    "one run. Choose one group or one site, or detect a smaller area."
                )
        return sites

    def _plan(self, site: str, progress: Progress) -> tuple[SiteRun, list[PromptedWindow]]:
        run = SiteRun(self._maps.share_ground(site, progress), self._groups, progress)
        if not run.wanted:
            return run, []
        return run, plan_windows(run.objects, run.wanted, run.reader, self._segmenter.side_px)

    def _outline_site(self, site: str, progress: Progress) -> Iterator[Edit]:
        run, windows = self._plan(site, hold_still(progress))
        found = (
            self._get_candidates(site, window, run.reader, report_part(progress, done, len(windows)))
            for done, window in enumerate(windows)
        )
        batches = (CandidateOutlines.concatenate(list(islice(found, size))) for size in _size_batches(windows))
        survey, model = self._maps.sites.detections[site].survey, (self._model, self._segmenter.pin.digest)
        return logged_segments.make_edits(site, survey, self._maps.groups, model, run.make_segments(batches))

    def _get_candidates(
        self, site: str, window: PromptedWindow, reader: Reader, progress: Progress
    ) -> CandidateOutlines:
        prompts = window.points.tolist(), window.bounds.tolist(), window.thing_px
        imagery = self._maps.sites.digest_imagery(site)
        digest = digest_facts(imagery, self._segmenter.pin.digest, window.zoom, window.box, window.dates, prompts)
        file = self._find_cache(site) / f"{digest}.npz"
        if (candidates := _read_candidates(file)) is None:
            candidates = find_candidates(window, self._segmenter, reader, progress)
            _write_candidates(candidates, file)
        return candidates

    def _find_cache(self, site: str) -> Path:
        return self._maps.sites.detections[site].find_folder(self._journal.path) / folder.CACHE / _CANDIDATES

    def _log(self, edits: Sequence[Edit]) -> None:
        """Teaching that came meanwhile does no harm, since segments always yield to later teaching."""
        log_edit = self._journal.log.edit
        cleared = [replace_fields(log_edit("segments", run.key, None), site=run.site) for run in self._superseded]
        if edits or cleared:
            self._journal.act("segment", lambda: [*edits, *cleared])


def _size_batches(windows: Sequence[PromptedWindow]) -> Iterator[int]:
    """Even runs of windows of one zoom, since features of different zooms cannot be compared."""
    for _, alike in groupby(windows, lambda window: window.zoom):
        positions = np.arange(len(list(alike)))
        yield from map(len, np.array_split(positions, math.ceil(len(positions) / _BATCH_WINDOWS)))


def _write_candidates(candidates: CandidateOutlines, file: Path) -> None:
    collection = shapely.to_wkb(shapely.GeometryCollection(list(candidates.shapes)))
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        np.savez(draft, np.frombuffer(collection, np.uint8), *candidates[1:])


def _read_candidates(file: Path) -> CandidateOutlines | None:
    """None if there are none, or they are damaged."""
    try:
        with np.load(file) as stored:
            collection, *columns = stored.values()
        return CandidateOutlines(shapely.get_parts(shapely.from_wkb(collection.tobytes())), *columns)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile, shapely.errors.GEOSException):
        return None
