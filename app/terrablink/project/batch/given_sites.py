"""The jobs for the imagery that a user gave: sites by name, or files that are sorted into places."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from terrablink.change.settings import Settings
from terrablink.errors import Error
from terrablink.imagery import places, sites
from terrablink.imagery import survey as surveys
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.areas import AreaFile
from terrablink.imagery.delivery import intake
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.imagery.inputs import Input, locate_input, resolve_input
from terrablink.imagery.places import Place
from terrablink.progress import Progress
from terrablink.project import home, image_models
from terrablink.project.batch.jobs import NewDates, NewSurvey, SiteJob
from terrablink.project.batch.site_writer import has_unfinished_sites, read_detections, read_given_dem
from terrablink.project.storage import coordinates
from terrablink.project.storage.records import Detection
from terrablink.project.storage.unfinished_sites import Request
from terrablink.project.watch import watched_folders

Images = Input | Iterable[Input]
Sites = Images | Mapping[str, Images]
"""Imagery of one place or of several, or the imagery of each site by its name."""

_Known = Mapping[str, Detection]


def list_inputs(images: Images) -> list[Input]:
    return [images] if isinstance(images, str | PathLike) else list(images)


def read_whole(images: Sequence[Input], dem: Input | None, progress: Progress) -> Survey:
    """The survey of inputs that are all of one site."""
    return watch_whole(surveys.read_survey(images, dem=dem, progress=progress), images)


def watch_whole(survey: Survey, images: Sequence[Input]) -> Survey:
    """Watch the folders of a site that has them to itself."""
    home.allow(survey.files())
    return watched_folders.start_watching(survey, _list_folders(images))


def watch_shared(survey: Survey, addresses: Iterable[Address], folders: Iterable[Path]) -> Survey:
    """Watch those of the given `folders` that hold a site among others. Only its own `addresses` are noted as seen."""
    home.allow(survey.files())
    files = _list_local(addresses)
    holding = {parent for file in files for parent in file.parents}
    own_folders = tuple(str(folder) for folder in folders if folder in holding)
    return watched_folders.mark_files_seen(replace(survey, folders=own_folders), files)


class _SharedFolders:
    """The folders of several sites. Files that lie there already and are of no site stay ignored.

    The first site in a folder notes those as seen, so that each folder is listed once.
    """

    def __init__(self, given: Sequence[Path], of_sites: Iterable[Address]) -> None:
        self._given, self._listed = given, set[Path]()
        self._of_sites: dict[Path, list[Path]] = defaultdict(list)
        for file in _list_local(of_sites):
            for parent in file.parents:
                self._of_sites[parent].append(file)

    def watch(self, survey: Survey, addresses: Iterable[Address]) -> Survey:
        survey = watch_shared(survey, addresses, self._given)
        watched = {folder.path for folder in watched_folders.list_watched(survey)}
        if watched <= self._listed:
            return survey
        self._listed |= watched
        present = watched_folders.start_watching(survey, map(Path, survey.folders))
        of_sites = (file for folder in watched for file in self._of_sites[folder])
        theirs = watched_folders.mark_files_seen(replace(present, seen_files=()), of_sites).seen_files
        return replace(present, seen_files=tuple(sorted({*present.seen_files} - {*theirs} | {*survey.seen_files})))


def _list_local(addresses: Iterable[Address]) -> set[Path]:
    return {Path(address.file) for address in addresses if not address.remote}


def _list_folders(images: Iterable[Input]) -> list[Path]:
    local = [Path(address.file) for address in map(resolve_input, images) if not address.remote]
    return [path for path in local if path.is_dir()]


@dataclass
class Choices:
    """What the user chose for all the sites of a detection."""

    settings: Settings
    dem: Input | None = None
    area: AreaFile | None = None
    pixel_size_m: float | None = None

    @classmethod
    def recall(cls, project: Path, known: _Known, model: Input | None) -> "Choices":
        """For sites that are added to a project: the settings of its first, and its DEM. `model` is as for `add`."""
        return cls(image_models.rename_model(next(iter(known.values())).settings, model), read_given_dem(project))

    def make_request(self, inputs: Iterable[Input] = ()) -> Request:
        files = tuple(locate_input(one).file for one in inputs)
        return Request(files, locate_input(self.area.path).file if self.area else None, self.pixel_size_m)

    @cached_property
    def shared_dem(self) -> surveys.SharedDem | None:
        return None if self.dem is None else surveys.SharedDem(self.dem)

    def prepare_for_several(self, project: Path, progress: Progress) -> None:
        """Read the DEM and find the image model, so that a fault in either is refused once, and not at every site."""
        _ = self.shared_dem
        image_models.make_job(self.settings, project, None, progress)

    def apply_to_one(self, survey: Survey) -> NewSurvey:
        """For the only site, whose survey has the DEM. A choice that does not suit it is refused."""
        return NewSurvey(self.area.limit(survey) if self.area else survey, self.settings, self.pixel_size_m)

    def apply_to_each(self, survey: Survey) -> NewSurvey | None:
        """For one site of several, which takes what suits it. None if it lies outside the area."""
        if self.area and not self.area.overlaps(survey):
            return None
        if self.dem is not None and self.shared_dem:
            survey = self.shared_dem.attach(survey)
            tiles = (address.file for tile in survey.dem_tiles for address in tile.addresses())
            home.allow([locate_input(self.dem).file, *tiles])
        wanted = self.apply_to_one(survey)
        return wanted._replace(pixel_size_m=None) if survey.grid.geod else wanted


def list_detection_jobs(images: Sites, project: Path, choices: Choices, progress: Progress) -> list[SiteJob]:
    """The jobs of `detect`: each place is a new site, or takes the place of the known site that it shows."""
    if choices.pixel_size_m is not None:
        coordinates.check_metres(choices.pixel_size_m)
    known = read_detections(project)
    if isinstance(images, Mapping):
        named = _check_sites(images, known)
        if len(named) > 1:
            choices.prepare_for_several(project, progress)
        return _list_named_detections(named, choices)
    inputs = list_inputs(images)
    found = places.find_places(inputs, _get_surveys(known), dem=choices.dem, progress=progress)
    if len(found) == 1:
        is_one_of_several = len(known) > 1 or has_unfinished_sites(project)
        name = found[0].name if is_one_of_several else None
        return [SiteJob(name, partial(_prepare_only_place, found[0], inputs, choices))]
    if choices.pixel_size_m is not None and all(place.footprint for place in found):
        raise Error("Every site has a CRS, which gives the size of its pixels. Leave the pixel size out.")
    if area := choices.area:
        found = [place for place in found if place.footprint is None or area.may_overlap(place.footprint)]
    choices.prepare_for_several(project, progress)
    folders = _share_folders(inputs, found)
    return [_make_job(place, partial(_prepare_place, place, folders, choices), choices) for place in found]


def list_addition_jobs(images: Sites, project: Path, model: Input | None, progress: Progress) -> list[SiteJob]:
    """The jobs of `add`: more dates of known sites, and new sites, which take the first one's settings."""
    known = read_detections(project)
    choices = Choices.recall(project, known, model)
    if isinstance(images, Mapping):
        named = _check_sites(images, known)
        home.allow(locate_input(one).file for inputs in named.values() for one in inputs)
        prepare = partial(_prepare_named_addition, list(known), choices, model, len(named) > 1)
        return [
            SiteJob(name, partial(prepare, name, its), locate_input(its[0]).file, choices.make_request(its))
            for name, its in named.items()
        ]
    inputs = list_inputs(images)
    home.allow(locate_input(one).file for one in inputs)  # a colleague may give the project's own again
    found = places.sort_into_sites(inputs, _get_surveys(known), progress)
    if not found:
        raise Error("No image was given, only masks or heights. Give image files, or the folder that holds them.")
    folders = _share_folders(inputs, found)
    return [
        _make_job(place, partial(_prepare_dates, place.read_delivery, model, len(found) > 1), choices)
        if place.is_known
        else _make_job(place, partial(_prepare_place, place, folders, choices), choices)
        for place in found
    ]


def _share_folders(inputs: Sequence[Input], found: Sequence[Place]) -> _SharedFolders:
    return _SharedFolders(_list_folders(inputs), (address for place in found for address in place.addresses))


def _get_surveys(known: _Known) -> dict[str, Survey]:
    return {site: detection.survey for site, detection in known.items()}


def _make_job(
    place: Place, prepare: Callable[[Detection | None, Progress], NewSurvey | NewDates | None], choices: Choices
) -> SiteJob:
    return SiteJob(place.name, prepare, place.addresses[0].file, choices.make_request())


def _prepare_only_place(
    place: Place, inputs: Sequence[Input], choices: Choices, _: Detection | None, progress: Progress
) -> NewSurvey:
    return choices.apply_to_one(watch_whole(place.read_survey(progress, choices.dem), inputs))


def _prepare_place(
    place: Place, folders: _SharedFolders, choices: Choices, _: Detection | None, progress: Progress
) -> NewSurvey | None:
    wanted = choices.apply_to_each(folders.watch(place.read_survey(progress), place.addresses))
    if wanted and len(acquisitions := wanted.survey.acquisitions) < 2:
        raise Error(
            f"{acquisitions[0].name} is the only date of its place, so there is nothing to compare it with. "
            "Give another date of it, or name the site that it belongs to (--site)."
        )
    return wanted


def _prepare_dates(
    read: Callable[[Progress], intake.Delivery],
    model: Input | None,
    is_one_of_several: bool,
    known: Detection | None,
    progress: Progress,
) -> NewDates | None:
    """Of several sites, one that has all of its dates is left alone, so that the same command can be run again."""
    delivery = read(progress)
    if is_one_of_several and known and not surveys.brings_dates(known.survey, delivery):
        return None
    return NewDates(delivery, model=model)


# Sites by name


def _check_sites(images: Mapping[str, Images], known: _Known) -> dict[str, list[Input]]:
    """The inputs of each site. A name that reads like a known site's is that site's."""
    if not images:
        raise Error("No site was given. Give each site's name with its images.")
    sites.check_names(images)
    known_names = {sites.fold_name(site): site for site in known}
    named = {known_names.get(sites.fold_name(name), name): list_inputs(inputs) for name, inputs in images.items()}
    if empty := [name for name, inputs in named.items() if not inputs]:
        raise Error(f"No images were given for {join_names(empty)}. Give some, or leave the site out.")
    return named


def _list_named_detections(named: Mapping[str, Sequence[Input]], choices: Choices) -> list[SiteJob]:
    addresses = {name: list(map(locate_input, inputs)) for name, inputs in named.items()}
    folders = _SharedFolders([], (address for its in addresses.values() for address in its))

    def prepare(name: str, _: Detection | None, progress: Progress) -> NewSurvey | None:
        inputs = named[name]
        if len(named) == 1:
            return choices.apply_to_one(read_whole(inputs, choices.dem, progress))
        survey = surveys.make_survey(intake.read_delivery(inputs, progress, choices.dem))
        has_folders = bool(_list_folders(inputs))
        survey = watch_whole(survey, inputs) if has_folders else folders.watch(survey, addresses[name])
        return choices.apply_to_each(survey)

    return [
        SiteJob(name, partial(prepare, name), addresses[name][0].file, choices.make_request(named[name]))
        for name in named
    ]


def _prepare_named_addition(
    known_names: Sequence[str],
    choices: Choices,
    model: Input | None,
    is_one_of_several: bool,
    name: str,
    inputs: Sequence[Input],
    known: Detection | None,
    progress: Progress,
) -> NewSurvey | NewDates | None:
    if known:
        return _prepare_dates(partial(surveys.read_new_dates, inputs), model, is_one_of_several, known, progress)
    return choices.apply_to_each(read_new_site(name, inputs, known_names, progress))


def read_new_site(name: str, inputs: Sequence[Input], known_names: Sequence[str], progress: Progress) -> Survey:
    """A single date is refused, since it was probably meant for a known site whose name was mistyped."""
    survey = read_whole(inputs, None, progress)
    if len(survey.acquisitions) < 2:
        raise Error(
            f"There is no site {name!r}, and one date is too few to begin one. "
            f"Give two, or name one of: {join_names(known_names)}."
        )
    return survey
