"""Importing the analyst's own features, to grade them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from terrablink.errors import Error
from terrablink.imagery.own_features import list_layers
from terrablink.project import Grading, ImportedIds, Project, import_into
from terrablink.ui.grading.grade_bar import GradeBar
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import make_subprocess_task
from terrablink.ui.workspace import Controller, Workspace
from terrablink.units import format_count

SAMPLE_SIZE = 30

_TITLE = "Import features"
_FILES = dialogs.VECTOR_FILES.replace(")", " *.zip *.csv)")


class GradingController(Controller):
    """Makes a queue of a vector file's features, and follows their grading."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._state: Grading | None = None
        self._state_of: object = None
        self.bar = GradeBar(self.session, workspace.actions)
        self.session.loaded.connect(self._narrow_to_waiting_features)
        self.session.changed.connect(self._follow)

    @property
    def state(self) -> Grading | None:
        """None while the project has no imported features."""
        project = self.session.project
        if (now := project and (project, project.version)) != self._state_of:
            self._state, self._state_of = project.grading(refresh=False) if project else None, now
        return self._state

    def _follow(self) -> None:
        session = self.session
        self.bar.show_state(self.state)
        found = session.filter.ids
        lists_features = bool(found and session.project and self._are_features(session.project, found))
        if lists_features and not session.count:
            session.leave_found()
            session.announced.emit("Those are graded. Accept the sure predictions, or grade another sample.")
        elif session.filter.imported and (self.state is None or (found and not lists_features)):
            session.set_filter(imported=False)  # it would hide everything

    @staticmethod
    def _are_features(project: Project, ids: Sequence[str]) -> bool:
        return all(project.has_cue(one) and project.cue(one).origin == "imported" for one in ids)

    def _narrow_to_waiting_features(self) -> None:
        """The detector's cues would crowd the view, and follow the last feature unannounced."""
        if self.state and self.state.waiting and not self.session.filter.imported:
            self.session.filter = replace(self.session.filter, imported=True)

    # Importing

    def ask_file(self) -> None:
        dialogs.ask_file(self.window, _TITLE, _FILES, self._ask_layer)

    def _ask_layer(self, path: Path) -> None:
        try:
            layers = list_layers(path)
        except Error as error:
            self.errors.report(str(error))
            return
        if layers:
            dialogs.ask_choice(self.window, _TITLE, "Which layer?", layers, lambda at: self._import(path, layers[at]))
        else:
            self._import(path, None)

    def _import(self, path: Path, layer: str | None) -> None:
        """Where sites have no CRS, the coordinates can only be those of the one on view."""
        if not ((project := self.session.project) and (site := self.session.site)):
            return
        work = partial(import_into, project.path, project.analyst, path, layer, None if site.crs else site.name)
        self.tasks.add(make_subprocess_task(work, "Reading the features"), partial(self._show_imported, project))

    def _show_imported(self, project: Project, imported: ImportedIds) -> None:
        session = self.session
        if session.project is not project:
            return
        project.refresh()
        session.set_listing(None)
        session.set_order("")
        session.set_filter(imported=True)
        if session.count:
            self._begin_grading()
        if "\n" in imported.summary:
            dialogs.inform(self.window, imported.summary)
        else:
            session.announced.emit(imported.summary)

    # Grading

    def list_sample(self) -> None:
        if self.state:
            self.session.list_found(self.state.spread(SAMPLE_SIZE), "features to grade")
            if self.session.filter.ids is not None:
                self._begin_grading()

    def _begin_grading(self) -> None:
        """An idle tool is put down, or it would take the grades' keys. A busy one is not flown away from."""
        if not self.canvas.has_work:
            self.canvas.use_tool(None)
            self.session.select(self.session.id_at(0))

    def ask_to_accept(self) -> None:
        if not (state := self.state):
            return
        predicted = format_count(sum(count.predicted for count in state.counts), "feature")
        grades = ", ".join(f"{count.predicted:,} {count.group.name}" for count in state.counts if count.predicted)
        paragraphs = [
            f"Give {predicted} their predicted grades, without looking at them? That is {grades}.",
            f"Of the {state.teachers:,} that you have graded, {state.left_out_right:,} are predicted rightly from the "
            f"others. Of these predictions, {state.doubtful:,} are doubtful, and so less likely to be right.",
            "Exports mark these grades as accepted, and Undo takes them back.",
        ]
        if state.beyond_reach:
            paragraphs.append(
                f"{state.beyond_reach:,} of them changed much less, or much more, than any that you have graded, so "
                "their predictions may well be wrong. Grade a sample first."
            )

        def accept() -> None:
            self.session.act_and_advance(list(state.waiting), Project.accept_grades, f"Graded {predicted} as predicted")

        dialogs.confirm(self.window, "\n\n".join(paragraphs), "Accept", accept, risky=state.beyond_reach > 0)
