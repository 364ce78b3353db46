"""Making a project from imagery, and adding dates and sites to one. The work is done by `batch.detect_sites`."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from terrablink.change.detectors import DEFAULT_METHOD, get_detector
from terrablink.change.settings import Settings, parse_band_list
from terrablink.errors import Error
from terrablink.imagery import places
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.areas import AreaFile
from terrablink.imagery.inputs import Input
from terrablink.imagery.places import Place
from terrablink.progress import Progress, silent
from terrablink.project import image_models
from terrablink.project.batch import NewSurvey, SiteJob, detect_sites, given_sites
from terrablink.project.batch.given_sites import Choices, Images, Sites
from terrablink.project.maps import saved_groups
from terrablink.project.project import Project, open_project
from terrablink.project.storage import folder


def detect(
    images: Sites,
    project: Input,
    *,
    dem: Input | None = None,
    method: str = DEFAULT_METHOD,
    bands: str | Iterable[str | int] | None = None,
    aoi: Input | None = None,
    local_adjustment: bool = False,
    cloud_masks: bool = True,
    pixel_size: float | None = None,
    model: Input | None = None,
    groups: Input | None = None,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
    on_stored: Callable[[str], None] | None = None,
) -> Project:
    """Find the anomalous changes between `images`, store them in `project`, and open it.

    Imagery of separate places becomes sites, named by their folders; a mapping gives each site's images by its name.
    A site can be reviewed once it is named to `on_stored`. If some fail, `Error` is raised once the rest are stored.

    A detection that was stopped, or failed, resumes. Detecting again into a project keeps every label.
    `pixel_size` is the side of a pixel in metres, for imagery with no CRS. `model` is a vision transformer's
    name on the Hugging Face hub, from which it is downloaded if need be, or its folder. `groups` is a file of saved
    groups, which is applied at the end.
    """
    path = Path(project).expanduser().absolute()
    get_detector(method)
    groups_file = None if groups is None else Path(groups).expanduser()
    if groups_file:
        saved_groups.read_groups_file(groups_file)
    settings = Settings(method, parse_band_list(bands), local_adjustment, cloud_masks, image_models.allow_named(model))
    choices = Choices(settings, dem, None if aoi is None else AreaFile(Path(aoi)), pixel_size)

    jobs = given_sites.list_detection_jobs(images, path, choices, progress)
    outcome = detect_sites(
        path, jobs, progress=progress, scheduler=scheduler, analyst=analyst, on_stored=on_stored, dem=dem
    )
    if choices.area and not (outcome.failures or outcome.stored or outcome.unchanged):
        raise Error(f"{choices.area.name} holds no polygon that overlaps any of the sites. Give an area within them.")
    if groups_file and (outcome.stored or outcome.unchanged):
        _apply_groups(path, groups_file, analyst)
    outcome.raise_failures()
    return open_project(path, analyst=analyst)


def _apply_groups(path: Path, groups_file: Path, analyst: str | None) -> None:
    with open_project(path, analyst=analyst) as project:
        try:
            project.apply_groups(groups_file)
        except Error as error:
            raise Error(f"{error} The detection is stored in {path.name}, without those groups.") from error


def add(
    project: Input,
    images: Sites,
    *,
    model: Input | None = None,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
    on_stored: Callable[[str], None] | None = None,
) -> Project:
    """Add dates or sites to a project and open it. Only they are scored, and every label stays.

    Images go to the site on whose ground they lie, or that a mapping names. Another place becomes a new site, with the
    settings of the first and the project's DEM. If dates enlarge a site's grid, all its dates are scored again. A
    project with an image model runs it on them. `model` names that same one, to allow its download or to say where it
    is on this machine.
    """
    path = folder.find_finished_project(project)
    jobs = given_sites.list_addition_jobs(images, path, model, progress)
    outcome = detect_sites(path, jobs, progress=progress, scheduler=scheduler, analyst=analyst, on_stored=on_stored)
    outcome.raise_failures()
    return open_project(path, analyst=analyst)


def read_sites(images: Images, dem: Input | None = None, progress: Progress = silent) -> Survey | list[Place]:
    """The survey of what the user gave if it is of one place, and else the places, which are yet to be read."""
    inputs = given_sites.list_inputs(images)
    found = places.find_places(inputs, dem=dem, progress=progress)
    return found if len(found) > 1 else given_sites.watch_whole(found[0].read_survey(progress, dem), inputs)


def limit_by_file(survey: Survey, path: Path) -> Survey:
    """The survey, cut down to the polygons of a vector file."""
    return AreaFile(path).limit(survey)


def build(
    survey: Survey,
    settings: Settings,
    path: Path,
    *,
    site: str | None = None,
    progress: Progress = silent,
    scheduler: str | None = None,
    analyst: str | None = None,
    known_acquisitions: Collection[str] | None = None,
    tile_px: int | None = None,
) -> None:
    """Score a survey into the project at `path`, as one of its sites or as its only one.

    If the survey was edited from the site's own, `known_acquisitions` are the ids of the dates that it had then.
    """
    wanted = NewSurvey(survey, settings, known_acquisitions=known_acquisitions)
    job = SiteJob(site, lambda *_: wanted)
    detect_sites(path, [job], progress=progress, scheduler=scheduler, analyst=analyst, tile_px=tile_px).raise_failures()
