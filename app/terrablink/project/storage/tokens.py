"""A project's tokens: their files, and their columns among the features of its cues."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from terrablink.change.cues.features import tokens as group
from terrablink.change.cues.features.layout import Features
from terrablink.change.pipeline.token_cues import tokens_at
from terrablink.change.vision import token_file
from terrablink.change.vision.archive import Archive, TokenRecord
from terrablink.project.storage import folder
from terrablink.project.storage.placing import peaks_px
from terrablink.project.storage.rows import Detection, StoredCue, features_of


def archive_of(detection: Detection, project: Path) -> Archive | None:
    return Archive(detection.tokens, detection.survey, project / folder.TOKENS) if detection.tokens else None


def carried(features: Features, source: TokenRecord | None, target: Detection) -> Features:
    """In the layout of another detection. Their tokens come along if the same weights made both."""
    result, tokens = features.conformed(target.layout), group.of(features)
    if not (tokens and source and target.tokens and group.group_in(target.layout)):
        return result
    if source.pin.digest != target.tokens.pin.digest or source.reduction == target.tokens.reduction:
        return result
    return group.filled(result, tokens.turned(source.reduction, target.tokens.reduction))


def carried_cues(cues: Sequence[StoredCue], source: Detection, target: Detection) -> list[StoredCue]:
    return _with(cues, carried(features_of(cues, source.layout), source.tokens, target))


def described(cues: Sequence[StoredCue], detection: Detection, project: Path) -> list[StoredCue]:
    """With the tokens of their places. One that lies on none of the project's dates stays as it is."""
    archive = archive_of(detection, project)
    if not (cues and archive and group.group_in(detection.layout)):
        return list(cues)
    places_px, grid = peaks_px(cues, detection.survey.grid), detection.survey.grid
    pairs = [
        _dates_of(cue, archive) if grid.holds(*place) else None for cue, place in zip(cues, places_px, strict=True)
    ]
    filled = group.filled(features_of(cues, detection.layout), tokens_at(archive, pairs, places_px))
    return [new if pair else old for old, new, pair in zip(cues, _with(cues, filled), pairs, strict=True)]


def _dates_of(cue: StoredCue, archive: Archive) -> tuple[int, int] | None:
    """Up to its last stage, if it grew."""
    before, after = archive.index_of.get(cue.before_frame), archive.index_of.get(cue.after_frame)
    return None if before is None or after is None else (before, archive.index_of.get(cue.until_frame, after))


def _with(cues: Sequence[StoredCue], features: Features) -> list[StoredCue]:
    return [cue._replace(features=blob) for cue, blob in zip(cues, features.packed(), strict=True)]


def remove_unused(detection: Detection, project: Path) -> None:
    used = set(detection.tokens.files.values()) if detection.tokens else set()
    for file in (project / folder.TOKENS).glob(f"*{token_file.SUFFIX}"):
        if file.name not in used:
            with suppress(OSError):
                file.unlink()
    with suppress(OSError):  # only if it is empty
        (project / folder.TOKENS).rmdir()
