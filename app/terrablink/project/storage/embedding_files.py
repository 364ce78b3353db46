"""A project's embeddings: their files, and their columns among the features of its cues."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from terrablink.change.cues.features import embedding as group
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.change.embedding_cues import embeddings_at
from terrablink.embeddings import embedding_store
from terrablink.embeddings.embedding_store import EmbeddingRecord, EmbeddingStore
from terrablink.project.storage import folder
from terrablink.project.storage.coordinates import peaks_px
from terrablink.project.storage.records import Detection, StoredCue, unpack_features


def open_store(detection: Detection, project: Path) -> EmbeddingStore | None:
    return (
        EmbeddingStore(detection.embeddings, detection.survey, detection.find_folder(project) / folder.EMBEDDINGS)
        if detection.embeddings
        else None
    )


def convert_features(features: CueFeatures, source: EmbeddingRecord | None, target: Detection) -> CueFeatures:
    """Convert features to another detection's layout. Their embeddings are kept if the same weights made both."""
    result = features.conform(target.layout)
    embeddings = group.of(features)
    if not (embeddings and source and target.embeddings and group.find_group(target.layout)):
        return result
    if source.pin.digest != target.embeddings.pin.digest or source.reduction == target.embeddings.reduction:
        return result
    return group.fill_columns(result, embeddings.rotate(source.reduction, target.embeddings.reduction))


def convert_cues(cues: Sequence[StoredCue], source: Detection, target: Detection) -> list[StoredCue]:
    return _with_features(cues, convert_features(unpack_features(cues, source.layout), source.embeddings, target))


def fill_embeddings(cues: Sequence[StoredCue], detection: Detection, project: Path) -> list[StoredCue]:
    """Fill in the cues' embedding features from the project's files. A cue outside its grid or dates is unchanged."""
    store = open_store(detection, project)
    if not (cues and store and group.find_group(detection.layout)):
        return list(cues)
    grid = detection.survey.grid
    places_px = peaks_px(cues, grid)
    pairs = [_date_pair(cue, store) if grid.holds(*place) else None for cue, place in zip(cues, places_px, strict=True)]
    filled = group.fill_columns(unpack_features(cues, detection.layout), embeddings_at(store, pairs, places_px))
    return [new if pair else old for old, new, pair in zip(cues, _with_features(cues, filled), pairs, strict=True)]


def _date_pair(cue: StoredCue, store: EmbeddingStore) -> tuple[int, int] | None:
    """The indexes of a cue's earlier date, and of the last date on which it grew."""
    before, after = store.index_of.get(cue.before_frame), store.index_of.get(cue.after_frame)
    return None if before is None or after is None else (before, store.index_of.get(cue.until_frame, after))


def _with_features(cues: Sequence[StoredCue], features: CueFeatures) -> list[StoredCue]:
    return [cue._replace(features=blob) for cue, blob in zip(cues, features.pack(), strict=True)]


def remove_unused(detection: Detection, project: Path) -> None:
    """Delete the embedding files that the detection does not name."""
    used = set(detection.embeddings.files.values()) if detection.embeddings else set()
    embeddings = detection.find_folder(project) / folder.EMBEDDINGS
    for file in embeddings.glob(f"*{embedding_store.SUFFIX}"):
        if file.name not in used:
            with suppress(OSError):
                file.unlink()
    with suppress(OSError):  # only if it is empty
        embeddings.rmdir()
