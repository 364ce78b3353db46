"""What a session keeps of single cues: those picked or on a route, their outlines, and where an undo returns to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from terrablink.cache import Cache
from terrablink.imagery import vectors
from terrablink.project import Event, Project
from terrablink.view.outline import Outline

_MAX_CACHED_OUTLINES = 2048


class MultiSelection(QObject):
    """The cues that are selected together, to be labelled in one step."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._ids: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __contains__(self, cue_id: object) -> bool:
        return cue_id in self._ids

    def set(self, ids: Iterable[str]) -> None:
        wanted = dict.fromkeys(ids)
        if wanted != self._ids:
            self._ids = wanted
            self.changed.emit()

    def clear(self) -> None:
        self.set(())


class Route:
    """Cues that are gone through outside the queue, as in an audit. From one of them, a step goes to the next."""

    def __init__(self) -> None:
        self.sources: list[Callable[[], Sequence[str]]] = []
        """Each gives its cues in order, or none while they are not on show."""

    def list_ahead(self, cue_id: str | None, by: int) -> list[str] | None:
        """Those after a cue, or before it if `by` is negative, nearest first. None if it is on no route."""
        for source in self.sources if cue_id else ():
            if cue_id in (ids := list(dict.fromkeys(source()))[::by]):
                return ids[ids.index(cue_id) + 1 :]
        return None


class OutlineCache:
    """The cues' outlines in the grid's pixels, each read once until it is reshaped."""

    def __init__(self) -> None:
        self._kept: Cache[Outline] = Cache.counting(_MAX_CACHED_OUTLINES)

    def of(self, project: Project, cue_id: str) -> Outline:
        """The cue must have a position, which an example from another project has not."""
        key = project.path, project.revision, cue_id, project.outline_stamp(cue_id)
        return self._kept.get(key, partial(_read_outline, project, cue_id))

    def clear(self) -> None:
        self._kept.clear()


def _read_outline(project: Project, cue_id: str) -> Outline:
    return Outline(vectors.to_pixels(project.outline(cue_id), None, project.site_of(cue_id).survey.grid))


def find_edited_cue(event: Event) -> str | None:
    """The id of the cue that an event edited, if it edited only one. Of a split or a join, it is the one that stays."""
    if event.action == "split":
        return next(edit.key for edit in event.edits if edit.field == "outline")
    for fields in (("outline",), ("label", "later", "note", "removed")):
        if cues := {edit.key for edit in event.edits if edit.field in fields}:
            return cues.pop() if len(cues) == 1 else None
    return None
