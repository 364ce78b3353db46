"""Scoring one site into its folder, here or on a worker of a cluster. The project's database plays no part."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features import embedding as embedding_features
from terrablink.change.detect import DetectionResult, EarlierDetection, RunOptions, detect_changes
from terrablink.change.embedder import EmbeddingJob
from terrablink.change.settings import Settings
from terrablink.cores import background_thread
from terrablink.files import replacing, writing
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.project.storage import coordinates, embedding_files, fingerprints, folder
from terrablink.project.storage.records import Detection, StoredCue, conform_cues


@dataclass(frozen=True)
class SiteTask:
    """All that the detection of one site depends on."""

    site: str
    subfolder: str
    survey: Survey
    settings: Settings
    previous: Detection | None
    embedding_job: EmbeddingJob | None
    pixel_size_m: float | None = None
    earlier: EarlierDetection | None = None
    added: Sequence[Acquisition] = ()
    """With `earlier`: the dates that are new or have grown."""

    @property
    def is_portable(self) -> bool:
        """Whether it can run away from the project's folder, where the embeddings of earlier dates lie."""
        return not (self.earlier and self.embedding_job)


class ScoredSite(NamedTuple):
    """A site that is ready to be stored."""

    detection: Detection
    cues: list[StoredCue]
    cloud_masks: dict[str, CloudMask]


@contextmanager
def score_site(task: SiteTask, project: Path, options: RunOptions) -> Iterator[ScoredSite]:
    """Score a site, and put its files in place. Until the block has stored it, a later run can resume the work."""
    files = folder.join_subfolder(project, task.subfolder)
    embedding_job = task.embedding_job and replace(task.embedding_job, folder=files / folder.EMBEDDINGS)
    with folder.open_checkpoint(files) as checkpoint, background_thread() as beside:
        prints = beside.submit(_take_fingerprints, task)
        result = detect_changes(
            task.survey, task.settings, checkpoint, folder.overview_file(files), options, task.earlier, embedding_job
        )
        options.progress("Grouping cues", 0)
        with folder.add_score_maps(files, result.score_maps) as new_maps:
            detection = structs.replace(_describe(task, result, project, new_maps), fingerprints=prints.result())
            cues = coordinates.to_stored_cues(result.cues, detection)
            if detection.embeddings:
                cues = conform_cues(cues, result.layout, detection.layout)
                cues = embedding_files.fill_embeddings(cues, detection, project)
            yield ScoredSite(detection, cues, result.cloud_masks)


def _take_fingerprints(task: SiteTask) -> dict[str, tuple[fingerprints.Fingerprint, ...]]:
    """An image that is not scored again keeps its fingerprints, so that a change to it is still noticed."""
    known = task.previous.fingerprints if task.previous else {}
    kept = {one: known[one] for one in task.earlier.acquisition_ids if one in known} if task.earlier else {}
    return fingerprints.fingerprint_survey(task.survey, known) | kept


def _describe(task: SiteTask, result: DetectionResult, project: Path, new_maps: dict[str, str]) -> Detection:
    known_maps = task.previous.score_maps if task.previous else {}
    reused_maps = {one: name for one, name in known_maps.items() if one in result.reused}
    layout = result.layout
    if result.embeddings:
        layout = embedding_features.add_group(layout, result.embeddings.reduction)
    return Detection(
        site=task.site,
        survey=result.survey,
        settings=task.settings,
        score_maps=reused_maps | new_maps,
        layout=layout,
        folder=str(project),
        time=datetime.now(UTC),
        strongest_dropped=result.strongest_dropped,
        pixel_size_m=task.pixel_size_m,
        embeddings=result.embeddings,
        subfolder=task.subfolder,
    )


# On a cluster


class PackedSite(NamedTuple):
    """A scored site with its files, on its way back from a worker."""

    scored: ScoredSite
    files: dict[str, bytes]
    """By their paths within the site's folder."""

    def unpack(self, project: Path) -> ScoredSite:
        """Write the files into a project. One that is there already is a cache, or has the same name and contents."""
        detection = structs.replace(self.scored.detection, folder=str(project))
        for name, contents in self.files.items():
            if (file := detection.find_folder(project) / name).exists():
                continue
            with writing(file):
                file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as draft:
                draft.write_bytes(contents)
        return self.scored._replace(detection=detection)


def pack_task(task: SiteTask) -> SiteTask:
    """The task with the cues of its earlier dates loaded, so that it can be sent to a worker."""
    if task.earlier is None:
        return task
    cues = task.earlier.load_cues(task.earlier.acquisition_ids)
    return replace(task, earlier=replace(task.earlier, load_cues=partial(_select_cues, cues)))


def _select_cues(cues: list[GridCue], acquisition_ids: Collection[str]) -> list[GridCue]:
    """Copies, since a detection alters its cues, and a worker may be given the same task again."""
    return [structs.replace(cue) for cue in cues if cue.after in acquisition_ids]


def score_apart(task: SiteTask, tile_px: int | None, scratch: Path) -> PackedSite:
    """Score a site in an empty folder, as a worker does that cannot see the project's."""
    with score_site(task, scratch, RunOptions(tile_px=tile_px)) as scored:
        site_folder = scored.detection.find_folder(scratch)
    files = filter(Path.is_file, site_folder.rglob("*"))
    return PackedSite(scored, {file.relative_to(site_folder).as_posix(): file.read_bytes() for file in files})
