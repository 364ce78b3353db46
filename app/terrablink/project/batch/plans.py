"""The task that a site's new imagery calls for. What would lose or misplace an analyst's work is refused."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from terrablink.change import preparation
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features import embedding as embedding_features
from terrablink.change.detect import EarlierDetection, check_detectable
from terrablink.change.embedder import EmbeddingJob
from terrablink.change.settings import Settings
from terrablink.errors import Error
from terrablink.imagery import survey as surveys
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.shift import Shift
from terrablink.imagery.sites import name_site
from terrablink.progress import Progress
from terrablink.project import home, image_models
from terrablink.project.batch.jobs import NewDates, NewSurvey
from terrablink.project.batch.site_task import SiteTask
from terrablink.project.batch.site_writer import SiteWriter
from terrablink.project.storage import coordinates, cue_matching, embedding_files, fingerprints, folder, relocation
from terrablink.project.storage.records import Detection, conform_cues
from terrablink.project.storage.store import Store
from terrablink.project.watch import watched_folders


def plan_survey(
    writer: SiteWriter, name: str | None, known: Detection | None, wanted: NewSurvey, progress: Progress
) -> SiteTask:
    """The task of detecting a new site, or a `known` one again. A new one with no name takes the project's root."""
    survey, settings = surveys.place_on_terrain(wanted.survey), wanted.settings
    check_detectable(survey, settings)
    pixel_size_m = coordinates.check_pixel_size(wanted.pixel_size_m, survey.grid)
    if known:
        site, subfolder = known.site, known.subfolder
        _require_same_dates(known, wanted.known_acquisitions, writer.path)
        _require_same_ground(writer, known, survey)
        # The files of a date that was dropped stay on record, so that no update brings it back.
        survey = watched_folders.mark_files_seen(survey, watched_folders.list_local_files(known.survey))
    elif name is None:
        site, subfolder = name_site(survey, writer.path), ""
    else:
        site, subfolder = name, folder.name_subfolder(name)
    embedding_job = _make_embedding_job(writer, known, settings, progress, same_weights=False)
    return SiteTask(site, subfolder, survey, settings, known, embedding_job, pixel_size_m)


def plan_dates(writer: SiteWriter, known: Detection, wanted: NewDates, progress: Progress) -> SiteTask:
    """The task of scoring a delivery into a known site."""
    relocation.require_imagery(known.survey)
    survey = watched_folders.mark_files_seen(surveys.extend_survey(known.survey, wanted.delivery), wanted.seen_files)
    settings = image_models.rename_model(known.settings, wanted.model)
    check_detectable(survey, settings)
    home.allow(survey.files())
    unchanged = _find_unchanged_ids(known.survey, survey)
    return SiteTask(
        known.site,
        known.subfolder,
        survey,
        settings,
        known,
        _make_embedding_job(writer, known, settings, progress, same_weights=True),
        earlier=_recall_detection(writer.store, known, survey, unchanged),
        added=[acquisition for acquisition in survey.acquisitions if acquisition.id not in unchanged],
    )


def is_done(task: SiteTask, project: Path) -> bool:
    """Whether the project holds just what a task would give, with all of its files."""
    known = task.previous
    if known is None or known.settings != task.settings or task.pixel_size_m not in (None, known.pixel_size_m):
        return False
    if _keep_what_is_scored(known.survey) != _keep_what_is_scored(task.survey):
        return False
    if embedding_features.remove_group(known.layout) != preparation.feature_layout(task.survey, task.settings):
        return False
    scores = known.find_folder(project) / folder.SCORES
    embeddings = embedding_files.open_store(known, project)
    return (
        all((scores / Path(name).name).exists() for name in known.score_maps.values())
        and (embeddings is None or embeddings.is_complete)
        and not fingerprints.find_changed_images(known.survey, known.fingerprints)
    )


def _keep_what_is_scored(survey: Survey) -> Survey:
    """A survey without its shifts, its notes and its record of folders."""
    acquisitions = tuple(replace(acquisition, shift=Shift()) for acquisition in survey.acquisitions)
    return replace(survey, acquisitions=acquisitions, notes=(), left_out=(), folders=(), seen_files=())


def _make_embedding_job(
    writer: SiteWriter, known: Detection | None, settings: Settings, progress: Progress, *, same_weights: bool
) -> EmbeddingJob | None:
    """A site with no embeddings yet takes the principal components of another's, so that their cues can be compared."""
    record = known.embeddings if known else None
    if record is None and not same_weights:
        others = (one.embeddings for one in writer.detections.values() if one.settings.model == settings.model)
        record = next((replace(other, files={}) for other in others if other), None)
    return image_models.make_job(settings, writer.path, record, progress, same_weights=same_weights)


def _find_unchanged_ids(before: Survey, after: Survey) -> set[str]:
    """A date that has gained a granule is scored again, like a new one."""
    granules = {acquisition.id: acquisition.granules for acquisition in after.acquisitions}
    return {acquisition.id for acquisition in before.acquisitions if acquisition.granules == granules[acquisition.id]}


def _recall_detection(store: Store, known: Detection, survey: Survey, unchanged: Collection[str]) -> EarlierDetection:
    layout, load_cues = embedding_features.remove_group(known.layout), partial(_load_detected_cues, store, known)
    if survey.grid != known.survey.grid:  # scores and cloud masks hold for one grid only
        return EarlierDetection((), layout, load_cues, {}, 0.0)
    return EarlierDetection(unchanged, layout, load_cues, store.suspected_clouds(known.site), known.strongest_dropped)


def _load_detected_cues(store: Store, detection: Detection, acquisition_ids: Collection[str]) -> list[GridCue]:
    survey, layout = detection.survey, detection.layout
    known = survey.index_of
    detected = (cue for cue in store.cues_at(detection.site) if cue.origin == "detected" and cue.before_frame in known)
    wanted = [cue for cue in detected if cue.after_frame in acquisition_ids]
    return coordinates.to_grid_cues(conform_cues(wanted, layout, embedding_features.remove_group(layout)), survey.grid)


def _require_same_dates(known: Detection, acquisition_ids: Collection[str] | None, project: Path) -> None:
    if acquisition_ids is not None and not known.survey.index_of.keys() <= set(acquisition_ids):
        raise Error(f"Dates have been added to {project.name} meanwhile. Open the table of dates again.")


def _require_same_ground(writer: SiteWriter, known: Detection, survey: Survey) -> None:
    """Labels belong to the ground that they were given on."""
    reviewed = known.survey
    edits = (edit for event in writer.read_log().events for edit in event.edits)
    taught = any(edit.field == "lesson" and edit.site == known.site for edit in edits)
    if not (taught or any(cue.outline for cue in writer.read_touched_cues(known.site))):
        return
    if reviewed.grid.crs and survey.grid.crs:
        same = cue_matching.on_the_same_ground(reviewed, survey)
    elif reviewed.grid.is_georeferenced == survey.grid.is_georeferenced:
        same = cue_matching.shows_chips(survey, writer.store.cues_at(known.site), reviewed)
    else:
        same = False
    if not same:
        raise Error(
            f"{writer.path.name} holds a review of another place than {survey.acquisitions[-1].name} shows, or of "
            "other images of these names. Detect into a new project, or give the place a name of its own (--site)."
        )
