"""Monitoring: starting a project from a catalogue search, and adding the dates and places that arrive later."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from terrablink import catalogue
from terrablink.catalogue import Results
from terrablink.change.detectors import DEFAULT_METHOD, get_detector
from terrablink.change.settings import Settings
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.imagery.inputs import Input
from terrablink.imagery.sites import UNNAMED, make_distinct
from terrablink.progress import Progress, silent
from terrablink.project import home
from terrablink.project.batch import NewSurvey, Outcome, SiteJob, detect_sites, revisions
from terrablink.project.batch.given_sites import Choices
from terrablink.project.batch.site_writer import read_detections
from terrablink.project.batch.update_jobs import Remarks, UpdateJobs
from terrablink.project.log import updates
from terrablink.project.log.journal import Journal
from terrablink.project.log.updates import RevisedTotal
from terrablink.project.maps.logged_samples import GroupAssessment
from terrablink.project.project import Project, open_project
from terrablink.project.storage import folder
from terrablink.project.storage.records import Detection
from terrablink.project.watch import fetching, saved_searches
from terrablink.units import format_count


def start(
    results: Results,
    project: Input,
    *,
    method: str = DEFAULT_METHOD,
    dem: Input | None = None,
    requester_pays: bool = False,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
    on_stored: Callable[[str], None] | None = None,
) -> Project:
    """Fetch the area of each scene into `project`, find its changes, and open it. A run that was stopped resumes.

    Each site is detected as soon as it is fetched, and is then named to `on_stored`. If some fail, `Error` is raised
    once the rest are stored. One that merely has no scenes yet is in `Project.unfinished_sites`, and waits for updates.
    """
    path = Path(project).expanduser().absolute()
    get_detector(method)
    jobs = _list_search_jobs(results, path, Choices(Settings(method), dem), progress, requester_pays=requester_pays)
    outcome = detect_sites(
        path, jobs, progress=progress, scheduler=scheduler, analyst=analyst, on_stored=on_stored, dem=dem
    )
    _excuse_empty_sites(outcome, jobs, results).raise_failures()
    return open_project(path, analyst=analyst)


def fetch_sites(
    results: Results,
    path: Path,
    *,
    requester_pays: bool = False,
    analyst: str | None = None,
    progress: Progress = silent,
    on_stored: Callable[[str], None] | None = None,
) -> Outcome:
    """As `start` with the usual settings, for a caller that tells of the failures itself."""
    jobs = _list_search_jobs(results, path, Choices(Settings()), progress, requester_pays=requester_pays)
    return detect_sites(path, jobs, progress=progress, analyst=analyst, on_stored=on_stored)


def _list_search_jobs(
    results: Results, path: Path, choices: Choices, progress: Progress, *, requester_pays: bool
) -> list[SiteJob]:
    _require_fetchable(results, requester_pays=requester_pays)

    def prepare_only(_: Detection | None, progress: Progress) -> NewSurvey:
        survey = _fetch_only_site(results, path, choices.dem, progress, requester_pays=requester_pays)
        return choices.apply_to_one(survey)

    def prepare(name: str, own: Results, known: Detection | None, progress: Progress) -> NewSurvey | None:
        site_folder = known.find_folder(path) if known else folder.find_site_folder(path, name)
        fetching.save_search(own, site_folder, name, detected_as="This site" if known else None)
        return choices.apply_to_each(fetching.fetch_survey(own, site_folder, progress, requester_pays=requester_pays))

    known = read_detections(path)
    if not (results.sites or any(detection.subfolder for detection in known.values())):
        return [SiteJob(None, prepare_only)]
    choices.prepare_for_several(path, progress)
    found = results.sites or {_name_only_place(results, known): results}
    names = saved_searches.name_sites(path, known, {name: own.search for name, own in found.items()})
    return [SiteJob(names[name], partial(prepare, names[name], own)) for name, own in found.items()]


def _name_only_place(results: Results, taken: Iterable[str]) -> str:
    places = results.search.places
    return places[0][0] if places else make_distinct([UNNAMED], taken)[0]


def _excuse_empty_sites(outcome: Outcome, jobs: list[SiteJob], results: Results) -> Outcome:
    for job, own in zip(jobs, results.sites.values(), strict=False):
        if job.name and not (own.scenes or own.failure):
            outcome.failures.pop(job.name, None)
    return outcome


def _require_fetchable(results: Results, *, requester_pays: bool) -> None:
    if not results.scenes:
        raise Error(results.why_empty)
    catalogue.require_consent(results.scenes, requester_pays=requester_pays)


def fetch_survey(
    results: Results, path: Path, *, dem: Input | None = None, requester_pays: bool = False, progress: Progress = silent
) -> Survey:
    """Fetch and read the scenes of a single site, for a caller that shows the dates before it detects."""
    _require_fetchable(results, requester_pays=requester_pays)
    with folder.lock_project(path):
        return _fetch_only_site(results, path, dem, progress, requester_pays=requester_pays)


def _fetch_only_site(
    results: Results, path: Path, dem: Input | None, progress: Progress, *, requester_pays: bool
) -> Survey:
    fetching.save_search(results, path, detected_as=path.name if folder.is_finished(path) else None)
    return fetching.fetch_survey(results, path, progress, requester_pays=requester_pays, dem=dem)


@dataclass(frozen=True)
class Update:
    """What one update did. `Project.news` says what is new to an analyst, over all updates.

    In a project of several sites, each sentence begins with the name of its site.
    """

    sites: Mapping[str, tuple[Acquisition, ...]] = field(default_factory=dict)
    """The acquisitions that were added or gained a granule, for each site that has any."""
    new_sites: tuple[str, ...] = ()
    """Those of `sites` that the project did not have before."""
    waiting: tuple[str, ...] = ()
    """A sentence for each thing that the next update will try again."""
    left_out: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    """A sentence for each scene that could not be fetched, and each site that failed. These are tried again too."""
    revised: tuple[RevisedTotal, ...] = ()
    """The earlier totals, by group and year, that the new dates have changed."""
    dependent_sites: tuple[str, ...] = ()
    """The other sites whose earlier totals may have moved. They learn from one of `sites`, or share ground with one."""
    checked: tuple[str, ...] = ()
    """The groups whose estimates now cover only what there was before. `sample(..., extend=True)` extends them."""
    site_count: int = 1
    """Of the whole project."""

    @property
    def dates(self) -> tuple[Acquisition, ...]:
        """Those of all sites, one site after another."""
        return tuple(acquisition for dates in self.sites.values() for acquisition in dates)

    @property
    def about_figures(self) -> list[str]:
        """A sentence for each total and estimate that it has touched."""
        extending = (
            "still holds for the dates that were checked. To cover the new ones, use Extend the check in the Map tab."
        )
        return [
            *(f"Revised: {revision}." for revision in self.revised),
            *describe_dependent_sites(self.dependent_sites),
            *(f"The estimate of {group} {extending}" for group in self.checked),
        ]

    @property
    def about_sites(self) -> list[str]:
        """A sentence for each site with news, if the project has several."""
        if self.site_count == 1:
            return []
        return [
            f"{site}: a new site, with {format_count(len(dates), 'date')}."
            if site in self.new_sites
            else f"{site}: {_list_titles(dates)}."
            for site, dates in self.sites.items()
        ]

    def __str__(self) -> str:
        if not self.sites:
            return "No new dates."
        added = f"Added {format_count(len(self.dates), 'date')}"
        if self.site_count == 1:
            return f"{added}: {_list_titles(self.dates)}."
        return f"{added} at {len(self.sites):,} of {self.site_count:,} sites: {join_names(list(self.sites))}."


def describe_dependent_sites(sites: Sequence[str]) -> list[str]:
    """One sentence, or none."""
    reason = "They learn from a site with new imagery, or share ground with one."
    return [f"Earlier totals may have moved at other sites: {join_names(sites)}. {reason}"] if sites else []


def _list_titles(acquisitions: tuple[Acquisition, ...]) -> str:
    return ", ".join(acquisition.title for acquisition in acquisitions)


def update(
    project: Input,
    *,
    requester_pays: bool = False,
    connect: bool = False,
    model: Input | None = None,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
) -> Update:
    """Add the new dates of every site, and any new places, and keep every label. The project may be open meanwhile.

    A site that fails is named in `Update.failures`, and holds up no other. If it is the only one, `Error` is raised,
    as it is if another detection is at work. It raises `WouldBill` and `WouldConnect` rather than ask.
    `model` is as for `add`.
    """
    path, author = folder.find_finished_project(project), analyst or home.analyst()
    work = UpdateJobs(path, model, requester_pays=requester_pays, connect=connect)
    jobs = work.list_jobs(progress)
    new_sites: dict[str, tuple[Acquisition, ...]] = {}

    def note_stored(site: str) -> None:
        if site not in work.known:
            new_sites[site] = _announce_site(path, author, site)

    outcome = detect_sites(path, jobs, progress=progress, scheduler=scheduler, analyst=author, on_stored=note_stored)
    if not (several := len(jobs) > 1):
        outcome.raise_failures()
    failures = [*work.failures, *((site, str(error)) for site, error in outcome.failures.items())]
    return Update(
        sites={site: tuple(dates) for site, dates in outcome.added.items()} | new_sites,
        new_sites=tuple(new_sites),
        waiting=_name_sites(work.waiting, several=several),
        left_out=_name_sites(work.left_out, several=several),
        failures=_name_sites(failures, several=several),
        revised=tuple(total for totals in outcome.revised.values() for total in totals),
        dependent_sites=revisions.list_dependent_sites(path, author, outcome.stored),
        checked=_list_checked_groups(path, author) if outcome.stored else (),
        site_count=len(work.known) + len(new_sites),
    )


def _announce_site(path: Path, analyst: str, site: str) -> tuple[Acquisition, ...]:
    """Make all the dates of a new site news, since no analyst has asked for it. Returns them."""
    with closing(Journal(path, analyst)) as journal:
        dates = journal.detections[site].survey.acquisitions
        addition = updates.Addition(tuple(acquisition.id for acquisition in dates))
        journal.store.append([updates.make_update_event(journal.log, analyst, site, dates, addition)])
    return dates


def _name_sites(remarks: Remarks, *, several: bool) -> tuple[str, ...]:
    """Begin each sentence with its sites. One that many have in common, as when a server is down, is said once."""
    sites_of: dict[str, list[str]] = defaultdict(list)
    for site, sentence in remarks:
        sites_of[sentence] += [site] if site and several else []
    return tuple(f"{join_names(sites)}: {sentence}" if sites else sentence for sentence, sites in sites_of.items())


def _list_checked_groups(path: Path, analyst: str) -> tuple[str, ...]:
    with closing(Journal(path, analyst)) as journal:
        return tuple(group.name for group in journal.groups.all if GroupAssessment(journal, group).find_chain())
