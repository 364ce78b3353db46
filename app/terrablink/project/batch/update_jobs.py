"""The job of each site in an update, from its saved search and its watched folders. Also the jobs of new sites."""

from collections.abc import Iterable, Sequence, Set
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from terrablink import catalogue
from terrablink.catalogue import Finder, Results
from terrablink.errors import Cancelled, Error, WouldConnect
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.areas import AreaFile
from terrablink.imagery.inputs import Input
from terrablink.imagery.places import Place
from terrablink.imagery.sites import make_distinct
from terrablink.progress import Progress, report_part
from terrablink.project import home
from terrablink.project.batch import given_sites
from terrablink.project.batch.given_sites import Choices
from terrablink.project.batch.jobs import NewDates, NewSurvey, SiteJob
from terrablink.project.batch.site_writer import read_detections
from terrablink.project.storage import fingerprints, folder, relocation
from terrablink.project.storage.records import Detection
from terrablink.project.storage.store import Store
from terrablink.project.storage.unfinished_sites import Request, UnfinishedSites
from terrablink.project.watch import fetching, routing, saved_searches, watched_folders
from terrablink.project.watch.arrivals import ByFolder, sort_arrivals
from terrablink.project.watch.saved_searches import SavedSearch

Remarks = list[tuple[str, str]]
"""Sentences, each after the name of its site. That is empty for one that is about no site."""


class UpdateJobs:
    """Lists the jobs, and gathers what they have to say while they run."""

    def __init__(self, path: Path, model: Input | None, *, requester_pays: bool, connect: bool) -> None:
        self._path, self._model = path, model
        self._requester_pays, self._connect = requester_pays, connect
        self.known = read_detections(path)
        with closing(Store(path / folder.DATABASE, "read")) as store:
            self._unfinished = UnfinishedSites.read(store).entries
        self.waiting: Remarks = []
        self.left_out: Remarks = []
        self.failures: Remarks = []
        self._is_of_several = False

    def list_jobs(self, progress: Progress) -> list[SiteJob]:
        """Search and look everywhere first, so that any consent is asked for before anything is fetched."""
        searches = self._read_searches()
        named = self._list_named_retries()
        if not (searches or named or any(watched_folders.list_watched(one.survey) for one in self.known.values())):
            raise Error(f"{self._path.name} has no folder and no saved search to look in. Use `terrablink add`.")
        self._require_leave(searches.values())
        found = self._repeat_searches(searches, progress)
        scenes = [scene for results in found.values() for scene in results.scenes]
        catalogue.require_consent(scenes, requester_pays=self._requester_pays)

        surveys = {site: detection.survey for site, detection in self.known.items()}
        sources = {site: entry.source for site, entry in self._unfinished.items() if entry.source}
        routes = routing.route_new_files(self._path, surveys, sources, progress)
        self.waiting += [("", sentence) for sentence in routes.waiting]

        jobs = [
            SiteJob(site, partial(self._prepare_known, found.get(site), routes.by_site.get(site, {})))
            for site in self.known
        ]
        undetected = {site: results for site, results in found.items() if site not in self.known}
        for site, results in undetected.items():
            if results.scenes or results.failure:
                jobs.append(SiteJob(site, partial(self._prepare_searched, site, results)))
            else:
                self.waiting.append(("", f"{site} has no scene yet."))
        jobs += [
            SiteJob(site, partial(self._prepare_named, site, its), its.inputs[0], its) for site, its in named.items()
        ]
        spoken_for = {Path(one) for request in named.values() for one in request.inputs}
        places = [place for place in routes.new_places if not _lies_in(place, spoken_for)]
        names = make_distinct((place.name for place in places), [*self.known, *undetected, *named])
        for name, place in zip(names, places, strict=True):
            request = self._unfinished[name].request if name in self._unfinished else Request()
            prepare = partial(self._prepare_place, place, routes.given_folders, request)
            jobs.append(SiteJob(name, prepare, place.addresses[0].file, request))
        self._is_of_several = len(jobs) > 1
        return jobs

    def _list_named_retries(self) -> dict[str, Request]:
        """The sites that were given by name and are not detected yet, if their imagery is at hand."""
        requests = {site: entry.request for site, entry in self._unfinished.items() if site not in self.known}
        return {
            site: its for site, its in requests.items() if its.inputs and all(map(relocation.is_available, its.inputs))
        }

    # Searches

    def _read_searches(self) -> dict[str, SavedSearch]:
        """By site. One that cannot be read holds up no other."""
        folders = {detection.find_folder(self._path): site for site, detection in self.known.items()}
        folders |= dict.fromkeys(saved_searches.list_undetected(self._path, self.known), "")
        searches = {}
        for site_folder, site in folders.items():
            try:
                saved = saved_searches.read_search(site_folder)
            except Error as error:
                if len(folders) == 1:
                    raise
                self.failures.append((site, str(error)))
                continue
            if saved and (site or self._is_awaited(saved.site, site_folder)):
                searches[site or saved.site] = saved
        return searches

    def _is_awaited(self, site: str, site_folder: Path) -> bool:
        return site not in self.known and site_folder == folder.find_site_folder(self._path, site)

    def _require_leave(self, searches: Iterable[SavedSearch]) -> None:
        addresses = sorted({saved.search.catalogue for saved in searches})
        if not self._connect and (strange := [address for address in addresses if not home.allowed(address)]):
            what, them = ("a catalogue", "it") if len(strange) == 1 else ("catalogues", "them")
            raise WouldConnect(
                f"{self._path.name} follows {' and '.join(strange)}, {what} that you did not give. "
                f"Allow {them} (--connect)."
            )
        home.allow(addresses)

    def _repeat_searches(self, searches: dict[str, SavedSearch], progress: Progress) -> dict[str, Results]:
        """For a site that has been detected, only the scenes that it lacks."""
        found = {}
        with Finder() as finder:
            for number, (site, saved) in enumerate(searches.items()):
                found[site] = fetching.repeat_search(finder, saved, report_part(progress, number, len(searches)))
                if known := self.known.get(site):
                    found[site] = fetching.leave_out_fetched(found[site], known.find_folder(self._path))
        return found

    # Each site's turn

    def _prepare_known(
        self, results: Results | None, files: ByFolder, known: Detection | None, progress: Progress
    ) -> NewDates | None:
        """What goes wrong here leaves the site as it was, so the project does not count it as undetected."""
        assert known
        if known.is_merged and relocation.list_missing(known.survey):
            self.waiting.append((known.site, "Its imagery did not come with it. Use File > Locate missing imagery."))
            return None
        try:
            return self._gather_dates(known, results, files, progress)
        except Error as error:
            if isinstance(error, Cancelled) or not self._is_of_several:
                raise
            self.failures.append((known.site, str(error)))
            return None

    def _gather_dates(
        self, known: Detection, results: Results | None, files: ByFolder, progress: Progress
    ) -> NewDates | None:
        site, site_folder = known.site, known.find_folder(self._path)
        relocation.require_imagery(known.survey)
        if results:
            fetched = fetching.fetch_scenes(results, site_folder, progress, requester_pays=self._requester_pays)
            self.failures += [(site, sentence) for sentence in fetched.failures]
        files = {**files, **fetching.list_new_scene_files(known.survey, site_folder)}
        found = sort_arrivals(known, files, site_folder / folder.FETCHED, progress)
        if changed := fingerprints.find_changed_images(known.survey, known.fingerprints):
            found.waiting.append(fingerprints.describe_changed(changed))
        self.waiting += [(site, sentence) for sentence in found.waiting]
        self.left_out += [(site, sentence) for sentence in found.left_out]
        return NewDates(found.delivery, found.settled, self._model) if found.delivery else None

    def _prepare_searched(
        self, site: str, results: Results, _: Detection | None, progress: Progress
    ) -> NewSurvey | None:
        site_folder = folder.find_site_folder(self._path, site)
        survey = fetching.fetch_survey(results, site_folder, progress, requester_pays=self._requester_pays)
        return self._choices.apply_to_each(survey)

    def _prepare_place(
        self, place: Place, given_folders: Sequence[Path], request: Request, _: Detection | None, progress: Progress
    ) -> NewSurvey | None:
        survey = given_sites.watch_shared(place.read_survey(progress), place.addresses, given_folders)
        return self._apply_request(request, survey)

    def _prepare_named(self, site: str, request: Request, _: Detection | None, progress: Progress) -> NewSurvey | None:
        return self._apply_request(request, given_sites.read_new_site(site, request.inputs, list(self.known), progress))

    @cached_property
    def _choices(self) -> Choices:
        return Choices.recall(self._path, self.known, self._model)

    def _apply_request(self, request: Request, survey: Survey) -> NewSurvey | None:
        if (file := request.area_file) and not relocation.is_available(file):
            raise Error(f"Its area is in {file}, which is not at hand. Put that back, or detect the site again.")
        if request.area_file is None and request.pixel_size_m is None:
            return self._choices.apply_to_each(survey)  # which reads the DEM once for all
        area = AreaFile(Path(file)) if file else None
        return replace(self._choices, area=area, pixel_size_m=request.pixel_size_m).apply_to_each(survey)


def _lies_in(place: Place, inputs: Set[Path]) -> bool:
    """Whether any of a place's files is one of `inputs`, or lies below one."""
    files = (Path(address.file) for address in place.addresses)
    return any(not inputs.isdisjoint([file, *file.parents]) for file in files)
