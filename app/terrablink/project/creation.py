"""Making a project from imagery, and adding dates to one.

`detect` reads a survey from the files and calls `build`; `add` reads a delivery and calls `extend`. Both end in
`_detect_into`, which runs `change.detect.detect_changes` and stores its result in one transaction. Whatever an analyst
has labelled survives that.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import shapely
from msgspec.structs import replace

from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features import embedding as embedding_features
from terrablink.change.detect import DetectionResult, EarlierDetection, RunOptions, check_detectable, detect_changes
from terrablink.change.detectors import DEFAULT_METHOD
from terrablink.change.settings import Settings, parse_band_list
from terrablink.cores import background_thread
from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.imagery import survey as surveys
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.delivery.intake import Delivery
from terrablink.imagery.inputs import Input, resolve_input
from terrablink.imagery.sites import name_site
from terrablink.progress import Progress, silent
from terrablink.project import home, image_models
from terrablink.project.log import updates
from terrablink.project.log.journal import Journal
from terrablink.project.maps.mapper import find_revisions, total_by_year
from terrablink.project.project import Project, open_project
from terrablink.project.storage import coordinates, cue_matching, embedding_files, fingerprints, folder, relocation
from terrablink.project.storage.records import SITES, Detection, StoredCue, conform_cues
from terrablink.project.storage.site_cues import store_cues_with_tree
from terrablink.project.storage.store import Store
from terrablink.project.watch import watched_folders


def detect(
    images: Input | Iterable[Input] | Mapping[str, Input | Iterable[Input]],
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
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
) -> Project:
    """Find the anomalous changes between `images`, store them in `project`, and open it.

    A detection that was stopped, or failed, resumes. Detecting again into a project keeps every label.
    `pixel_size` is the side of a pixel in metres, for imagery with no CRS. `model` is a vision transformer's
    name on the Hugging Face hub, from which it is downloaded if need be, or its folder.
    """
    settings = Settings(method, parse_band_list(bands), local_adjustment, cloud_masks, image_models.allow_named(model))
    path = Path(project).expanduser().absolute()
    if isinstance(images, Mapping):
        for site, inputs in images.items():
            survey = read_inputs(inputs, dem, aoi, progress)
            build(survey, settings, path, site=site, progress=progress, scheduler=scheduler, analyst=analyst)
        return open_project(path, analyst=analyst)
    survey = read_inputs(images, dem, aoi, progress)
    coordinates.check_pixel_size(pixel_size, survey.grid)
    build(survey, settings, path, progress=progress, scheduler=scheduler, analyst=analyst)
    made = open_project(path, analyst=analyst)
    if pixel_size is not None:
        made.set_pixel_size(pixel_size)
    return made


def add(
    project: Input,
    images: Input | Iterable[Input],
    *,
    model: Input | None = None,
    scheduler: str | None = None,
    analyst: str | None = None,
    progress: Progress = silent,
) -> Project:
    """Add dates to a project and open it. Only they are scored, and every label stays.

    If they enlarge the grid, all the dates are scored again. A project with an image model runs it on them. `model`
    names that same one, to allow its download or to say where it is on this machine.
    """
    images = _as_list(images)
    home.allow(Address(os.fspath(image)).file for image in images)  # a colleague may give the project's own again
    path = folder.find_finished_project(project)
    delivery = surveys.read_new_dates(images, progress)
    # The project is read under the lock, so that a date that was added meanwhile is kept.
    with folder.lock_project(path), closing(Journal(path, analyst or home.analyst())) as journal:
        extend(journal, delivery, RunOptions(progress, scheduler), model=model)
    return open_project(path, analyst=analyst)


def read_inputs(
    images: Input | Iterable[Input], dem: Input | None = None, aoi: Input | None = None, progress: Progress = silent
) -> Survey:
    """The survey of what the user gave, limited to the area in the vector file `aoi`."""
    images = _as_list(images)
    survey = surveys.read_survey(images, dem=dem, progress=progress)
    local = [Path(address.file) for address in map(resolve_input, images) if not address.remote]
    survey = watched_folders.start_watching(survey, [path for path in local if path.is_dir()])
    home.allow(survey.files())
    return survey if aoi is None else limit_by_file(survey, Path(aoi))


def limit_by_file(survey: Survey, path: Path) -> Survey:
    """The survey, cut down to the polygons of a vector file."""
    shapes = [shapely.make_valid(shape) for shape in vectors.read_shapes(path, survey.grid) if shape.area]
    return surveys.limit_to_area(survey, shapely.union_all(shapes), path.name)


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
    """Score a survey into the project at `path`.

    If the survey was edited from the project's own, `known_acquisitions` are the ids of the dates that it had then.
    """
    survey = surveys.place_on_terrain(survey)
    check_detectable(survey, settings)
    options = RunOptions(progress, scheduler, tile_px)
    with folder.lock_project(path):
        if not folder.is_finished(path):
            _detect_into(path, None, site, survey, settings, options)
            return
        with closing(Journal(path, analyst or home.analyst())) as journal:
            if site is not None and site not in journal.detections:
                _detect_into(path, journal, site, survey, settings, options)
                return
            known = journal.get_detection(site)
            stored = known.survey
            if known_acquisitions is not None and not stored.index_of.keys() <= set(known_acquisitions):
                raise Error(f"Dates have been added to {path.name} meanwhile. Open the table of dates again.")
            _require_same_site(journal, known, survey)
            # The files of a date that was dropped stay on record, so that no update brings it back.
            survey = watched_folders.mark_files_seen(survey, watched_folders.list_local_files(stored))
            _detect_into(path, journal, known.site, survey, settings, options)


def extend(
    journal: Journal,
    delivery: Delivery,
    options: RunOptions,
    seen_files: Iterable[Path] = (),
    model: Input | None = None,
    site: str | None = None,
) -> tuple[list[Acquisition], tuple[updates.RevisedTotal, ...]]:
    """Score a delivery into a project whose lock the caller holds.

    Returns the dates that are new or have grown, and the earlier totals that they changed.
    No later update need look at the `seen_files`.
    """
    known = journal.get_detection(site)
    relocation.require_imagery(known.survey)
    survey = watched_folders.mark_files_seen(surveys.extend_survey(known.survey, delivery), seen_files)
    settings = image_models.rename_model(known.settings, model)
    check_detectable(survey, settings)
    home.allow(survey.files())
    unchanged = _unchanged_ids(known.survey, survey)
    earlier = _earlier_detection(journal, known, survey, unchanged)
    added = [acquisition for acquisition in survey.acquisitions if acquisition.id not in unchanged]
    totals = total_by_year(journal, options.progress)
    _detect_into(journal.path, journal, known.site, survey, settings, options, earlier, added)
    revised = find_revisions(totals, total_by_year(journal, options.progress) if totals else ())
    updates.store_revised_totals(journal, added, revised)
    return added, revised


def _detect_into(
    path: Path,
    journal: Journal | None,
    site: str | None,
    survey: Survey,
    settings: Settings,
    options: RunOptions,
    earlier: EarlierDetection | None = None,
    added: Sequence[Acquisition] = (),
) -> None:
    """Run a detection and store it. `journal` is None for a new project."""
    previous = journal.detections.get(site or "") if journal else None
    subfolder = previous.subfolder if previous else folder.name_subfolder(site) if site else ""
    files = path / SITES / subfolder if subfolder else path
    files.mkdir(parents=True, exist_ok=True)
    embedding_job = image_models.make_job(
        settings, files, previous.embeddings if previous else None, options.progress, same_weights=earlier is not None
    )
    with folder.open_checkpoint(files) as checkpoint, background_thread() as beside:
        prints = beside.submit(_take_fingerprints, survey, previous, earlier)
        result = detect_changes(
            survey, settings, checkpoint, folder.overview_file(files), options, earlier, embedding_job
        )
        options.progress("Grouping cues", 0)
        with folder.add_score_maps(files, result.score_maps) as new_maps:
            detection = _describe_detection(
                site or name_site(survey), result, settings, path, _reused_maps(previous, result) | new_maps
            )
            detection = replace(detection, fingerprints=prints.result(), subfolder=subfolder)
            cues = coordinates.to_stored_cues(result.cues, detection)
            if detection.embeddings:
                cues = embedding_files.fill_embeddings(
                    conform_cues(cues, result.layout, detection.layout), detection, path
                )
            if journal is None:
                _store_new(path, detection, cues, result.cloud_masks)
            else:
                _store_again(journal, detection, cues, result.cloud_masks, added)
    folder.remove_unused_score_maps(files, detection.score_maps)
    embedding_files.remove_unused(detection, path)


def _take_fingerprints(
    survey: Survey, previous: Detection | None, earlier: EarlierDetection | None
) -> dict[str, tuple[fingerprints.Fingerprint, ...]]:
    """An image that is not scored again keeps its fingerprints, so that a change to it is still noticed."""
    known = previous.fingerprints if previous else {}
    kept = {one: known[one] for one in earlier.acquisition_ids if one in known} if earlier else {}
    return fingerprints.fingerprint_survey(survey, known) | kept


def _reused_maps(previous: Detection | None, result: DetectionResult) -> dict[str, str]:
    known = previous.score_maps if previous else {}
    return {acquisition_id: name for acquisition_id, name in known.items() if acquisition_id in result.reused}


def _describe_detection(
    site: str, result: DetectionResult, settings: Settings, path: Path, maps: dict[str, str]
) -> Detection:
    layout, now = result.layout, datetime.now(UTC)
    if result.embeddings:
        layout = embedding_features.add_group(layout, result.embeddings.reduction)
    return Detection(
        site,
        result.survey,
        settings,
        maps,
        layout,
        str(path),
        now,
        result.strongest_dropped,
        embeddings=result.embeddings,
    )


def _store_new(path: Path, detection: Detection, cues: list[StoredCue], cloud_masks: dict[str, CloudMask]) -> None:
    with replacing(path / folder.DATABASE) as draft, closing(Store(draft, "create")) as store, store.transaction():
        store.put_detection(detection)
        store_cues_with_tree(store, cues, detection)
        store.replace_suspected_clouds(detection.site, cloud_masks)


def _store_again(
    journal: Journal,
    detection: Detection,
    cues: list[StoredCue],
    cloud_masks: dict[str, CloudMask],
    added: Sequence[Acquisition],
) -> None:
    """The log is read under the write lock, so a label given during the detection is kept too."""
    store, grid = journal.store, detection.survey.grid
    with store.transaction():
        journal.refresh()
        old = journal.detections.get(detection.site, detection)
        touched = embedding_files.convert_cues(journal.touched_cues(old.site), old, detection)
        touched = coordinates.reproject_cues(touched, old.survey.grid, grid, journal.path.name)
        touched = embedding_files.fill_embeddings(touched, detection, journal.path)
        cues = cue_matching.keep_touched(touched, _resolve_aliases(journal, cues), grid)
        store.put_detection(replace(detection, pixel_size_m=None if grid.geod else old.pixel_size_m))
        store_cues_with_tree(store, cues, detection)
        store.replace_suspected_clouds(detection.site, cloud_masks)
        if added:
            addition = updates.summarise_addition(added, journal.table, touched, cues)
            store.append([updates.make_update_event(journal.log, journal.analyst, detection.site, added, addition)])
        journal.record_irreversible_step("Adding dates" if added else "Detecting again")


def _resolve_aliases(journal: Journal, cues: list[StoredCue]) -> list[StoredCue]:
    """A cue may be found again under an id that a merge has made another's alias."""
    renamed = (cue._replace(id=own) if (own := journal.table.own_id(cue.id)) != cue.id else cue for cue in cues)
    return list({cue.id: cue for cue in renamed}.values())


def _earlier_detection(
    journal: Journal, known: Detection, survey: Survey, unchanged: Collection[str]
) -> EarlierDetection:
    layout, load_cues = embedding_features.remove_group(known.layout), partial(_load_detected_cues, journal, known)
    if survey.grid != known.survey.grid:  # scores and cloud masks hold for one grid only
        return EarlierDetection((), layout, load_cues, {}, 0.0)
    return EarlierDetection(
        unchanged, layout, load_cues, journal.store.suspected_clouds(known.site), known.strongest_dropped
    )


def _load_detected_cues(journal: Journal, detection: Detection, acquisition_ids: Collection[str]) -> list[GridCue]:
    survey = detection.survey
    known = {acquisition.id for acquisition in survey.acquisitions}
    detected = (
        cue for cue in journal.store.cues_at(detection.site) if cue.origin == "detected" and cue.before_frame in known
    )
    wanted, layout = [cue for cue in detected if cue.after_frame in acquisition_ids], detection.layout
    return coordinates.to_grid_cues(conform_cues(wanted, layout, embedding_features.remove_group(layout)), survey.grid)


def _unchanged_ids(before: Survey, after: Survey) -> set[str]:
    """A date that has gained a granule is scored again, like a new one."""
    granules = {acquisition.id: acquisition.granules for acquisition in after.acquisitions}
    return {acquisition.id for acquisition in before.acquisitions if acquisition.granules == granules[acquisition.id]}


def _require_same_site(journal: Journal, detection: Detection, survey: Survey) -> None:
    """Labels belong to the ground that they were given on."""
    reviewed = detection.survey
    taught = any(edit.field == "lesson" for event in journal.log.events for edit in event.edits)
    if not (taught or any(cue.outline for cue in journal.touched_cues(detection.site))):
        return
    if reviewed.grid.crs and survey.grid.crs:
        same = cue_matching.on_the_same_ground(reviewed, survey)
    elif reviewed.grid.is_georeferenced == survey.grid.is_georeferenced:
        same = cue_matching.shows_chips(survey, journal.store.cues_at(detection.site), reviewed)
    else:
        same = False
    if not same:
        raise Error(
            f"{journal.path.name} holds a review of another place than {survey.acquisitions[-1].name} shows, or of "
            "other images of these names. Detect into a new project."
        )


def _as_list(images: Input | Iterable[Input]) -> list[Input]:
    return [images] if isinstance(images, str | os.PathLike) else list(images)
