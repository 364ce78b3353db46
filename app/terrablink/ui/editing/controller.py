"""Editing outlines: their vertices, and splitting, joining, squaring and deleting."""

from collections.abc import Callable, Sequence
from functools import partial

import shapely

from terrablink.imagery import vectors
from terrablink.project import Project, Split
from terrablink.ui.canvas.sketch import LineTool
from terrablink.ui.editing.vertex_tool import VertexTool
from terrablink.ui.models.session import NO_FLIGHT
from terrablink.ui.workers import Worker
from terrablink.ui.workspace import Controller, Workspace

MAX_EDITED = 1000
"""The most outlines that the window squares or joins in one step."""

_TOOLS = ("edit", "split")
_SPLIT_HINT = "Drag a line across an outline, or click along it and double-click. Shift-drag pans. Esc ends."


class EditingController(Controller):
    """Edits the outlines of the selected cues. Each step is one undoable event."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._vertex_tool = VertexTool(self.session, self._reshape)
        self._splitting = Worker(self)
        self._splitting.failed.connect(self.session.announced)  # a line that misses is a slip, and needs no dialog
        self.canvas.add_tool(self._vertex_tool)
        self.canvas.add_tool(LineTool("split", _SPLIT_HINT, self._split))
        self.display.loaded.connect(self._release_tool)
        self._chosen_count = 0
        self.session.selection_changed.connect(self._follow_selection)
        self.session.picks.changed.connect(self._follow_selection)

    @property
    def busy(self) -> bool:
        return self._splitting.busy

    def use_tool(self, name: str) -> None:
        """Hidden outlines come back and a flicker stops, since they are about to be edited."""
        self.canvas.toggle_tool(name)
        if self.canvas.tool == name:
            self.display.set(overlays=True)
            self.display.pause()

    def _follow_selection(self) -> None:
        """Which actions are on offer depends on how many outlines are selected."""
        if (count := len(self.session.chosen)) != self._chosen_count:
            self._chosen_count = count
            self.changed.emit()

    def _release_tool(self) -> None:
        if self.canvas.tool in _TOOLS and self.display.project is None:
            self.canvas.use_tool(None)

    def _edit(self, ids: Sequence[str], edit: Callable[[Project], object], message: str = "") -> bool:
        """An edit confirms a proposed object, which the analyst is told."""
        session = self.session
        proposed = session.keep_proposed(ids)
        if not (session.act(edit) and session.project):
            return False
        if groups := {group.name for one in proposed if (group := session.project.standing(one).group)}:
            confirmed = "confirmed" + (f" as {groups.pop()}" if len(groups) == 1 else "")
            message = f"{message or 'Reshaped it'}, {confirmed}"
        if message:
            session.announced.emit(message)
        return True

    def _reshape(self, cue_id: str, outline: shapely.Geometry) -> None:
        self._edit([cue_id], lambda project: project.reshape(cue_id, outline))

    def _get_chosen(self, verb: str, most: int | None = MAX_EDITED) -> list[str]:
        """Nothing if there are too many, and then the analyst is told."""
        ids = self.session.chosen if self.canvas.check_selection_shows() else []
        if most and len(ids) > most:
            self.session.announced.emit(f"The window can {verb} {most:,} outlines at a time. Select fewer.")
            return []
        return ids

    def square(self) -> None:
        if ids := self._get_chosen("square"):
            self._edit(ids, lambda project: project.square(ids), f"Squared {self.session.name_cues(ids)}")

    def join(self) -> None:
        session, ids = self.session, self._get_chosen("join")
        if ids and session.act(lambda project: project.join(ids)) and (project := session.project):
            session.picks.clear()
            session.select(ids[0], NO_FLIGHT)
            standing, parts = project.standing(ids[0]), shapely.get_num_geometries(project.outline(ids[0]))
            into = f" into one {standing.group.name}" if standing.group and standing.labelled else ""
            apart = f", in {parts} parts that lie apart" if parts > 1 else ""
            session.announced.emit(f"Joined {session.name_cues(ids)}{into}{apart}")

    def delete(self) -> None:
        """In the midst of a shape, its last click goes. With the Edit tool, so does a chosen vertex."""
        if (tool := self.canvas.in_hand) and tool.has_work and tool.undo():
            self.canvas.follow_tool()
            return
        if self.canvas.in_hand is self._vertex_tool and self._vertex_tool.delete_vertices():
            return
        session, ids = self.session, self._get_chosen("delete", most=None)
        if not ids:
            return
        if not self.canvas.in_hand:
            session.remove(ids)
        elif session.act(lambda project: project.remove(ids), f"Deleted {session.name_cues(ids)}"):
            session.picks.clear()
            session.select(None, NO_FLIGHT)  # the view stays where the analyst is working

    # Splitting

    def _split(self, line_px: shapely.Geometry) -> None:
        project, site = self.session.project, self.session.site
        if not (project and site):
            return
        if (cue_id := self.canvas.marks.find_crossed(line_px)) is None:
            return
        splitter = project.splitter(cue_id, vectors.to_map(line_px, site.survey.grid))
        self._splitting.add(splitter, partial(self._keep_split, project))

    def _keep_split(self, project: Project, split: Split) -> None:
        session, message = self.session, f"Split it in {len(split.parts) + 1}"
        if session.project is project and project.has_cue(split.cue_id):
            stored = self._edit([split.cue_id], lambda _: project.store_split(split), message)
            if stored and self.canvas.tool == "split" and session.site == project.site_of(split.cue_id):
                session.select(split.cue_id, NO_FLIGHT)
