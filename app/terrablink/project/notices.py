"""What an analyst should know about how a detection went."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from terrablink.change.cues import features
from terrablink.change.pipeline.settings import MOST_CUES, MOST_CUES_PER_DATE
from terrablink.imagery.frames import Frame
from terrablink.project.storage import tokens
from terrablink.project.storage.rows import Detection

_MOST_NAMED = 3


def _named(frames: Sequence[Frame]) -> str:
    return ", ".join(frame.title for frame in frames) if len(frames) <= _MOST_NAMED else f"{len(frames)} dates"


def _limits(dates: int) -> str:
    if dates < 3:
        return f"{MOST_CUES_PER_DATE:,} for a pair"
    return f"{MOST_CUES:,} in all, of which each date has a share"


def notices(detection: Detection, project: Path, strongest_kept: float) -> Iterator[str]:
    frames = detection.survey.frames
    yield from detection.survey.notes
    unscored = [frame for frame in frames[1:] if frame.id not in detection.score_maps]
    if unscored:
        yield f"Not scored, for lack of clear ground to compare: {_named(unscored)}."
    if unmeasured := [frame for frame in frames if frame.shift.status == "unmeasurable" and frame not in unscored]:
        yield f"The shift could not be measured, and was left as it is: {_named(unmeasured)}."
    if detection.strongest_dropped:
        yield (
            f"The limit on cues was reached ({_limits(len(frames))}). The strongest "
            f"that was left out scored about {detection.strongest_dropped:.2f}; the strongest kept, "
            f"{strongest_kept:.2f}. To see the weaker ones, detect a smaller area."
        )
    if (archive := tokens.archive_of(detection, project)) and not archive.whole:
        yield "This copy has lost some of the image model's tokens. Detect again to restore them; the labels stay."
    if detection.layout != features.usable(detection.layout):
        yield (
            "Another version of Terrablink measured these cues, and some of its features cannot be used. "
            "Detect again for the best order; the labels stay."
        )
