"""The cues' outlines in the grid's pixels, each read once."""

from functools import partial

from terrablink.cache import Cache
from terrablink.imagery import vectors
from terrablink.project import Project
from terrablink.view.outline import Outline

_MAX_KEPT = 2048


def _read(project: Project, cue_id: str) -> Outline:
    return Outline(vectors.to_pixels(project.outline(cue_id), None, project.survey.grid))


class Outlines:
    def __init__(self) -> None:
        self._kept: Cache[Outline] = Cache.counting(_MAX_KEPT)

    def of(self, project: Project, cue_id: str) -> Outline:
        """Only for a cue that has a place."""
        return self._kept.get((project.path, project.revision, cue_id), partial(_read, project, cue_id))

    def clear(self) -> None:
        self._kept.clear()
